"""Compute the distribution of run lengths, in the data and under the model.

Both are survival curves: entry k − 1 is the fraction of runs of length at least k. The data's is
the Kaplan-Meier estimate, in which a run that ends at a missing value or at the end of a stream is
right-censored. A run whose start was not observed is excluded.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.text import compute_state_occupancy
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_codes

MAX_SAMPLE_SIZE = 1 << 22
# The model's curve is truncated at either limit.
MAX_RUN_LENGTH = 50_000
MAX_EDGE_VISITS = 30_000_000


class RunLengthCurves(NamedTuple):
    code: int
    run_count: int
    observed: Floats
    predicted: Floats | None
    geometric: Floats  # For a continuation probability that is independent of the length.


def compute_run_length_curves(
    model: AutomatonModel, data: EncodedSequences, max_symbols: int, repeats: Ints | None = None
) -> list[RunLengthCurves]:
    """Compute the curves of the `max_symbols` symbols that repeat most often.

    If runs were collapsed, `repeats` gives their lengths. The model then predicts no curve.
    """
    symbol_table = data.symbol_table
    missing_code = symbol_table.missing_code
    if repeats is not None:
        ends = data.lengths.cumsum()
        codes = data.codes.repeat(np.insert(repeats, ends, 1)[: len(data)])
        data = EncodedSequences(
            codes, np.diff(np.append(0, repeats.cumsum())[ends], prepend=0), symbol_table
        )
    leading_code = symbol_table.end_code if symbol_table.traces else missing_code
    codes = np.concatenate([[leading_code], subsample_codes(data, MAX_SAMPLE_SIZE), [missing_code]])
    boundaries = np.flatnonzero(np.diff(codes)) + 1
    starts = boundaries[:-1]
    stops = boundaries[1:]
    has_observed_start = (codes[starts] < symbol_table.end_code) & (
        codes[starts - 1] != missing_code
    )
    run_codes = codes[starts][has_observed_start]
    lengths = (stops - starts)[has_observed_start]
    is_uncensored = codes[stops][has_observed_start] != missing_code
    repeat_counts = sum_by_group(run_codes, lengths - 1)
    n_curves = min(max_symbols, np.count_nonzero(repeat_counts))
    curves = []
    for code in np.argsort(-repeat_counts, kind="stable")[:n_curves]:
        has_code = run_codes == code
        observed, continuation = _estimate_survival(lengths[has_code], is_uncensored[has_code])
        predicted = _compute_survival(model, code, len(observed)) if repeats is None else None
        curves.append(
            RunLengthCurves(
                code=code,
                run_count=has_code.sum(),
                observed=observed,
                predicted=predicted,
                geometric=np.power(continuation, np.arange(len(observed))),
            )
        )
    return curves


def _estimate_survival(lengths: Ints, is_uncensored: Ints) -> tuple[Floats, float]:
    """Return the Kaplan-Meier curve and the pooled probability that a run continues."""
    # scipy.stats.ecdf would add a second of imports to the report.
    n_longer = np.bincount(lengths)[::-1].cumsum()[::-1][2:]  # Than 1, than 2, and so on.
    n_ended = sum_by_group(lengths, is_uncensored)[1:]
    continuation = n_longer.sum() / (n_longer.sum() + n_ended.sum())
    return np.append(1, np.cumprod(n_longer / (n_longer + n_ended[:-1]))), continuation


def _compute_survival(model: AutomatonModel, code: int, max_length: int) -> Floats:
    """Compute the model's survival curve for the runs of the symbol `code`."""
    edges = model.edges
    has_code = edges.symbol == code
    frequency = compute_state_occupancy(model)[edges.state] * edges.probability
    mass_after_other_symbol = sum_by_group(edges.target, frequency * ~has_code, model.n_states)
    # Only the states with an edge for the symbol matter. An extra index absorbs all the others.
    states, source_index = np.unique(edges.state[has_code], return_inverse=True)
    target = edges.target[has_code]
    probability = edges.probability[has_code]
    next_index = np.where(np.isin(target, states), states.searchsorted(target), len(states))
    mass = mass_after_other_symbol[states]
    curve = np.zeros(min(max_length, MAX_RUN_LENGTH, 2 + MAX_EDGE_VISITS // (len(target) + 1)))
    for step in range(len(curve)):
        edge_mass = mass[source_index] * probability
        curve[step] = edge_mass.sum()
        mass = sum_by_group(next_index, edge_mass, len(states) + 1)
    return curve / curve[0] if curve[0] else curve
