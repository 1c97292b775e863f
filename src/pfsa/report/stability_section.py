"""Build the report's section on the stability of the machine."""

from pfsa.analysis.stability import describe_stability, estimate_stability, format_stability_rows
from pfsa.models.pfsa import PFSA
from pfsa.report.context import StabilityContext
from pfsa.sequences.encoded import EncodedSequences

# These bound the work, so that the result rarely depends on the timeout.
N_SUBSAMPLES = 5
MAX_SYMBOLS = 1_000_000


def build_stability_context(
    model: PFSA, data: EncodedSequences, max_states: int | None, timeout: float, seed: int
) -> StabilityContext | str:
    if model.origin.get("method") != "auto":
        return "The report estimates stability only for a machine of the default method."
    if data.n_symbols > MAX_SYMBOLS:
        return f"The report omits this estimate for more than {MAX_SYMBOLS:,} symbols."
    stability = estimate_stability(
        model, data, n_subsamples=N_SUBSAMPLES, max_states=max_states, seconds=timeout, seed=seed
    )
    header, *rows = format_stability_rows(stability)
    return StabilityContext(summary=describe_stability(stability), header=header, rows=rows)
