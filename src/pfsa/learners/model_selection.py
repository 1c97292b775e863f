"""Split off held-out data, and select a history length on it."""

from collections.abc import Callable

import numpy as np

from pfsa._utils.validation import InputError
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import CHUNK_SIZE, EncodedSequences
from pfsa.sequences.ngrams import get_max_ngram_length

HELD_OUT_FRACTION = 0.2
MIN_SPLIT_LENGTH = 200  # Of `try_split_held_out`.
MAX_ORDER = 12
MAX_NON_IMPROVING_STEPS = 3  # Consecutive orders without improvement that end the search.
MIN_GAIN_BITS = 3.0  # Over all the held-out data, for a longer history to be selected.


def split_held_out(
    data: EncodedSequences, fraction: float = HELD_OUT_FRACTION
) -> tuple[EncodedSequences, EncodedSequences]:
    """Split off the last `fraction` of `data`, without splitting a trace."""
    split_index = round(len(data) * (1 - fraction))
    if data.symbol_table.traces:
        split_index = _find_trace_start(data, min(split_index, len(data) - 1))
        if split_index >= len(data):
            raise InputError("The data must contain at least two traces to hold one out.")
    elif not 0 < split_index < len(data):
        raise InputError(f"The data is too short to hold out a fraction of {fraction:g}.")
    return data.slice_codes(0, split_index), data.slice_codes(split_index, len(data))


def try_split_held_out(
    sample: EncodedSequences, fraction: float
) -> tuple[EncodedSequences, EncodedSequences | None]:
    """Split off the last `fraction`, or return `sample` and None if no usable split exists."""
    if len(sample) >= MIN_SPLIT_LENGTH and (
        sample.n_sequences > 1 or not sample.symbol_table.traces
    ):
        training, held_out = split_held_out(sample, fraction)
        if 2 * training.n_symbols > sample.n_symbols and held_out.n_symbols:
            return training, held_out
    return sample, None


def _find_trace_start(data: EncodedSequences, position: int) -> int:
    """Find the start of the trace at `position`, or of the second trace if it is the first."""
    backward_spans = [
        (max(stop - CHUNK_SIZE, 0), stop, -1) for stop in range(position, 0, -CHUNK_SIZE)
    ]
    forward_spans = [
        (start, min(start + CHUNK_SIZE, len(data)), 0)
        for start in range(position, len(data), CHUNK_SIZE)
    ]
    for start, stop, nearest_index in backward_spans + forward_spans:
        (codes,) = data.read_spans([(start, stop)])
        ends = np.flatnonzero(codes == data.symbol_table.end_code)
        if len(ends):
            return start + int(ends[nearest_index]) + 1
    return len(data)


def refit_if_synchronized(machine: PFSA, data: EncodedSequences) -> PFSA:
    """Refit `machine` on `data`, unless its state is rarely known there."""
    is_synchronized = 2 * machine.scorer.count_edges(data).sum() > len(data)
    return machine.refit(data) if is_synchronized else machine


def select_history_length(
    learner: Callable[[EncodedSequences, int], PFSA], data: EncodedSequences
) -> int:
    """Select the history length with which `learner` has the lowest held-out loss."""
    try:
        training, held_out = split_held_out(data)
        best_order, _ = search_markov_orders(
            fit_order=lambda history: learner(training, history).scorer.compute_total_bits(
                held_out
            )[0],
            get_loss=float,
            max_order=min(MAX_ORDER, get_max_ngram_length(data) - 1),
            min_gain=MIN_GAIN_BITS,
        )
    except InputError:  # The data is too short to split.
        return 0
    return best_order


def search_markov_orders[Result](
    fit_order: Callable[[int], Result],
    get_loss: Callable[[Result], float],
    max_order: int = MAX_ORDER,
    min_gain: float = 0.0,
) -> tuple[int, list[Result]]:
    """Return the best order, and the result of each evaluated order from 0 upwards.

    An order becomes the best if it lowers the loss by more than `min_gain`.
    """
    best_order = 0
    results = [fit_order(0)]
    for order in range(1, max_order + 1):
        try:
            results.append(fit_order(order))
        except InputError:  # The data is too short for this order, or holds too many histories.
            break
        if get_loss(results[order]) < get_loss(results[best_order]) - min_gain:
            best_order = order
        elif order - best_order >= MAX_NON_IMPROVING_STEPS:
            break
    return best_order, results
