"""Insert symbols for long intervals, collapse runs of equal symbols, and censor running traces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pfsa._utils.arrays import Floats, Ints, compute_row_offsets
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.io.compound_symbols import COMPOUND_DELIMITER
from pfsa.io.dataset import ChannelValues, Dataset
from pfsa.io.ragged import find_missing_values, select_event_metadata
from pfsa.sequences.binning import Bins
from pfsa.sequences.factorization import Factorized, factorize_values, take_values

TOLERANCE_SECONDS = 5e-7  # Twice the rounding error of a Unix time in a float.


def _format_wait_symbol(threshold: float) -> str:
    return f"wait>{threshold:.12g}"


def find_wait_symbol(interval: float, thresholds: Sequence[float]) -> str | None:
    """Return the symbol for the largest of `thresholds` that `interval` exceeds, if any."""
    exceeded = [threshold for threshold in thresholds if interval > threshold + TOLERANCE_SECONDS]
    return _format_wait_symbol(exceeded[-1]) if exceeded else None


def insert_wait_symbols(data: Dataset, seconds: Floats) -> Dataset:
    """Insert a symbol before each event that follows a long interval, with that event's time."""
    values = data.values
    thresholds = data.read_options.long_wait
    if not isinstance(values, Factorized):
        raise InputError(
            f"{format_option('long_wait')} inserts symbols, so it cannot be used with numeric data."
        )
    intervals = np.diff(seconds, prepend=seconds[:1])
    intervals[_find_sequence_starts(data)] = 0
    n_exceeded = np.searchsorted(np.add(thresholds, TOLERANCE_SECONDS), intervals)
    late_indices = np.flatnonzero(n_exceeded)
    n_labels = len(values.uniques)
    codes = values.map_codes(list(range(n_labels)), np.uint32)
    labels = [*values.uniques.values(), *map(_format_wait_symbol, thresholds)]
    factorized = factorize_values(
        np.insert(codes, late_indices, n_labels + n_exceeded[late_indices] - 1)
    )
    log_info(f"Inserted a symbol for each long wait ({len(late_indices):,} of them).")
    values = Factorized(factorized.codes, {code: labels[code] for code in factorized.uniques})
    return _replace_events(data, values, np.arange(len(codes)).repeat(1 + (n_exceeded > 0)))


def collapse_runs(data: Dataset, bins: Bins | None) -> Dataset:
    """Keep the first event of each run of equal symbols or bins, and every missing value."""
    values = data.values
    if isinstance(values, Factorized):
        codes = values.map_codes(
            factorize_values(list(values.uniques.values())).codes.tolist(), np.uint32
        )
    elif bins is None or bins.max_lookback:
        raise InputError(
            f"{format_option('collapse_repeats')} cannot be used with bins of differences."
        )
    else:
        codes = bins.discretize_values(values, data.lengths)
        # Keep the bin edges that were fitted before the runs were collapsed.
        data = replace(data, read_options=replace(data.read_options, bins=bins))
    is_run_start = find_missing_values(values)
    is_run_start[1:] |= codes[1:] != codes[:-1]
    is_run_start[_find_sequence_starts(data)] = True
    run_starts = np.flatnonzero(is_run_start)
    log_info(f"Collapsed the repeats, which left {len(run_starts):,} of {len(values):,} events.")
    collapsed = _replace_events(data, take_values(values, run_starts), run_starts)
    return replace(collapsed, repeats=np.diff(run_starts, append=len(values)))


def censor_running_traces(data: Dataset) -> Dataset:
    """Append a missing value to each running trace, so that no state is credited with its end."""
    if data.running is None:
        return data
    last_indices = (data.lengths.cumsum() - 1)[data.running & (data.lengths > 0)]
    values = data.values
    last_indices = last_indices[~find_missing_values(values)[last_indices]]
    source_indices = np.insert(np.arange(len(values)), last_indices, last_indices)
    if isinstance(values, Factorized):
        labels = [*values.uniques.values(), None]
        codes = values.map_codes(list(range(len(values.uniques))), np.uint32)
        factorized = factorize_values(np.insert(codes, last_indices + 1, len(values.uniques)))
        values = Factorized(factorized.codes, {code: labels[code] for code in factorized.uniques})
    else:
        values = np.insert(values, last_indices + 1, np.nan)
    return replace(
        _replace_events(data, values, source_indices),
        channels={COMPOUND_DELIMITER.join(data.channels): values},
        repeats=None if data.repeats is None else data.repeats[source_indices],
    )


def _find_sequence_starts(data: Dataset) -> Ints:
    return compute_row_offsets(data.lengths)[data.lengths > 0]


def _replace_events(data: Dataset, values: ChannelValues, source_indices: Ints) -> Dataset:
    """Replace the events with `values`; event i gets the metadata of `source_indices[i]`."""
    return replace(
        data,
        channels=dict.fromkeys(data.channels, values),
        lengths=np.diff(source_indices.searchsorted(data.lengths.cumsum()), prepend=0),
        metadata=select_event_metadata(data.metadata, source_indices),
    )
