"""Record what a learned model keeps of its data besides the symbols: the length and the times."""

from functools import partial
from typing import cast

import numpy as np

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData, SupportsEncoding
from pfsa._utils.arrays import Ints, row_splits_to_row_ids, sum_by_group
from pfsa._utils.progress import log_info
from pfsa.automata.backoff import BackoffModel
from pfsa.io.counted_dataset import CountedDataset, get_rows
from pfsa.io.dataset import Dataset
from pfsa.models.timing_methods import TimingMixin, fit_timing
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.ngrams import SummarizedSequences

MIN_EQUAL_SEQUENCES = 8  # Fewer sequences may have one length by coincidence.


def record_data_statistics[Model: TimingMixin](
    model: Model, data: SequenceData, sequences: EncodedSequences
) -> Model:
    """Complete the new `model`, which was learned from `data` encoded as `sequences`."""
    if isinstance(data, Dataset) and get_rows(data).running is not None:
        model = _remove_censored_ends(model, data)
    if (length := find_fixed_length(sequences)) is not None:
        model.origin = model.origin | {"sequence_length": length}
    if isinstance(data, Dataset):
        fit_timing(model, data)
    elif (
        isinstance(data, SupportsEncoding)
        and model.traces
        and model.symbol_table.read_options.get("order_by")
    ):
        log_info("The data was not loaded into memory, so the model has no delays.")
    return model


def _remove_censored_ends[Model: TimingMixin](model: Model, data: Dataset) -> Model:
    """Remove the ends of running traces from the counts and the forecasts.

    Such an end follows a missing value, after which a learner may count from a default state.
    """
    rows = get_rows(data)
    encoded = encode_for_scoring(model.symbol_table, rows)
    last_states = model.scorer.compute_states(encoded)[encoded.starts + encoded.lengths]
    is_complete = ~np.asarray(rows.running) & (last_states >= 0)
    weights = is_complete * (data.counts if isinstance(data, CountedDataset) else 1)
    end_counts = sum_by_group(last_states.clip(0), weights, model.n_states).astype(np.int64)
    edges = model.edges
    end_code = model.symbol_table.end_code
    old_counts = cast(Ints, model.counts)
    is_end = edges.symbol == end_code
    counts = np.where(is_end, np.minimum(old_counts, end_counts[edges.state]), old_counts)
    # A state that only censored ends visit must keep its one edge.
    counts = np.where(sum_by_group(edges.state, counts)[edges.state] > 0, counts, old_counts)
    visits = sum_by_group(edges.state, counts)[edges.state]
    probability = np.divide(counts, visits, out=edges.probability.copy(), where=visits > 0)

    smoothing = cast(BackoffModel, model.smoothing)
    end_scale = np.ones(len(smoothing.escape))
    end_scale[edges.state[is_end]] = (counts / old_counts.clip(1))[is_end]
    row_ids = row_splits_to_row_ids(smoothing.row_splits)
    weight = smoothing.weight * np.where(smoothing.symbol == end_code, end_scale[row_ids], 1)
    row_totals = sum_by_group(row_ids, weight, len(end_scale)) + smoothing.escape
    return model.from_parts(
        model.symbol_table,
        edges._replace(probability=probability),
        model.start,
        counts,
        smoothing._replace(
            weight=weight / row_totals[row_ids], escape=smoothing.escape / row_totals
        ),
        model.origin,
    )


def find_fixed_length(data: EncodedSequences) -> int | None:
    """Find the length that all the sequences have, if any, in bounded memory."""
    if isinstance(data, SummarizedSequences) or data.n_sequences < MIN_EQUAL_SEQUENCES:
        return None
    # No separator follows the last stream.
    period, remainder = divmod(len(data) + (not data.symbol_table.traces), data.n_sequences)
    is_periodic = partial(_has_periodic_separators, period, data.symbol_table.end_code)
    return period - 1 if not remainder and all(data.map_chunks(is_periodic)) else None


def _has_periodic_separators(period: int, separator: int, chunk: Chunk) -> bool:
    first_separator = chunk.overlap + (period - 1 - chunk.offset) % period
    return bool((chunk.codes[first_separator::period] == separator).all())
