"""Define the measures of a `PFSA` that are public functions rather than methods."""

from pfsa._utils.validation import InputError, check_open_probability
from pfsa.automata.minimization import find_causal_states
from pfsa.measures.divergence import compute_mean_divergence
from pfsa.measures.sample_complexity import estimate_sample_size
from pfsa.models.pfsa import PFSA, check_pfsa


def distance(a: PFSA, b: PFSA) -> float:
    """Compute the mean Jensen-Shannon divergence between the forecasts of two models.

    Each model generates half of the data. The result is symmetric, but does not satisfy the
    triangle inequality. Symbols are matched by label, and 1 matches "1".

    Parameters
    ----------
    a : PFSA
        The first model.
    b : PFSA
        The second model. Its alphabet may differ.

    Returns
    -------
    float
        Bits per symbol: 0 for the same process, and 1 for models with no symbol in common.

    Raises
    ------
    InputError
        If only one is a model of traces, or their product automaton has over 10,000,000
        transitions.
    """
    a = check_pfsa(a, "a")
    b = check_pfsa(b, "b")
    if a.traces != b.traces:
        raise InputError("A model of traces cannot be compared with a model of a stream.")
    causal_a = find_causal_states(a.edges, a.stationary())
    causal_b = find_causal_states(b.edges, b.stationary())
    divergence_under_a = compute_mean_divergence(causal_a, a.symbol_table, causal_b, b.symbol_table)
    divergence_under_b = compute_mean_divergence(causal_b, b.symbol_table, causal_a, a.symbol_table)
    return (divergence_under_a + divergence_under_b) / 2


def data_needed(model: PFSA, confidence: float = 0.9) -> int:
    """Estimate the sample size from which `learn` recovers the structure of a model.

    The estimate is for the minimal form of the model, without smoothing. It is not a bound.

    Parameters
    ----------
    model : PFSA
        The source, with at most 500 causal states.
    confidence : float, default 0.9
        The required probability of recovery, strictly between 0 and 1.

    Returns
    -------
    int
        The number of symbols, to two significant digits. The end of a trace counts as a symbol.

    Raises
    ------
    InputError
        If `model` is too large, has several recurrent classes, or has states that no feasible
        sample distinguishes.
    """
    model = check_pfsa(model)
    confidence = check_open_probability("confidence", confidence)
    causal = find_causal_states(model.edges, model.stationary())
    return estimate_sample_size(causal, model.symbol_table.n_events, confidence)
