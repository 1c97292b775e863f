"""Kernels that update the sufficient statistics of traces, one event at a time.

The statistics of a trace are one row of floats: the columns below, then the event counts. Complete
and interleaved traces pass through the same kernel, so their scores are identical.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.automata.backoff import find_backoff_entry
from pfsa.estimators.anomaly.trace_transitions import SurprisalTables

(
    STATE_COLUMN,
    POSITION_COLUMN,
    LAST_CODE_COLUMN,
    TOTAL_SURPRISAL_COLUMN,
    SQUARED_SURPRISAL_COLUMN,
    EXCESS_SURPRISAL_COLUMN,  # Over the entropies of the states.
    UNSEEN_COUNT_COLUMN,  # Of events that have no count in their state.
    PEAK_SURPRISAL_COLUMN,
    BURST_RATIO_COLUMN,
    RATE_RATIO_COLUMN,
    RATE_WINDOW_COLUMN,  # The index of the window that had that ratio.
    LAST_SECONDS_COLUMN,
) = range(12)
# The first of the columns that locate the peak, the burst and the highest rate.
PEAK_LOCATION_COLUMN = 12
BURST_LOCATION_COLUMN = 16
RATE_LOCATION_COLUMN = 20
POSITION_OFFSET, STATE_OFFSET, CODE_OFFSET, PREVIOUS_CODE_OFFSET = range(4)
# The time constants of the exponentially weighted counts of recent events.
WINDOW_SECONDS = (0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0, 604_800.0)
N_WINDOWS = len(WINDOW_SECONDS)
FIRST_WINDOW_COLUMN = 24
FIRST_COUNT_COLUMN = FIRST_WINDOW_COLUMN + N_WINDOWS

MAX_EXCESS_BITS = 4.0  # One improbable event counts as the peak, and not again as drift.
BURST_PSEUDOCOUNT = 3  # Added to both counts of a ratio, since small counts vary widely.


class CountTables(NamedTuple):
    """How events are counted. A count index is a column's offset from `FIRST_COUNT_COLUMN`."""

    code_to_count_index: Ints
    max_counts: Floats  # By count index: the largest count in a normal trace.
    max_window_counts: Floats  # By window: the normal limit of the count of recent events.
    typical_length: int  # The mean length of a normal trace, including its end.


class EventScores(NamedTuple):
    """The per-event output of `score_trace_events`."""

    surprisals: Floats  # In bits.
    entries: Ints  # The entry that scored the event, or -1.
    is_peak: Array  # Whether the event has its trace's highest discounted surprisal so far.
    is_burst: Array  # Whether its count has its trace's highest ratio to `max_counts`, above 1.
    is_fast: Array  # The same, for the counts of recent events and `max_window_counts`.


@inner_kernel
def score_trace_events(
    tables: SurprisalTables,
    count_tables: CountTables,
    rows: Floats,
    slots: Ints,
    codes: Ints,
    seconds: Floats,
    out: EventScores,
) -> None:
    """Append event `codes[i]` to the trace in `rows[slots[i]]`, and write its scores to `out`.

    The maximum surprisal grows with the number of events, so surprisals are discounted at
    positions beyond the typical length. An event whose `seconds` is NaN has no rate.
    """
    missing_code = len(count_tables.code_to_count_index) - 2
    for i in range(len(codes)):
        row = rows[slots[i]]
        code = codes[i]
        row[POSITION_COLUMN] += 1
        out.is_peak[i] = False
        out.is_burst[i] = False
        out.is_fast[i] = not np.isnan(seconds[i]) and _update_rate(
            row, count_tables.max_window_counts, code, seconds[i]
        )
        if code == missing_code:
            row[STATE_COLUMN] = tables.root_row
            row[LAST_CODE_COLUMN] = code
            out.surprisals[i] = np.nan
            out.entries[i] = -1
            continue
        state = int64(row[STATE_COLUMN])
        entry = find_backoff_entry(tables.backoff, state, code)
        source = tables.source[entry] if entry >= 0 else -1
        # Of the rows that have no count of the event, the last has the most data: use it.
        surprisal = 0.0
        ancestor = state
        while ancestor != source:
            surprisal = tables.unseen_event_bits[ancestor]
            ancestor = tables.backoff.parent[ancestor]
        next_state = tables.root_row
        entropy = tables.entropy[tables.root_row]
        if entry >= 0:
            surprisal = max(surprisal, tables.surprisals[entry])
            next_state = tables.target[entry]
            entropy = tables.entropy[source]
        discounted_surprisal = surprisal
        if row[POSITION_COLUMN] > count_tables.typical_length:
            discounted_surprisal -= np.log2(row[POSITION_COLUMN] / count_tables.typical_length)
        if discounted_surprisal > row[PEAK_SURPRISAL_COLUMN]:
            out.is_peak[i] = True
            row[PEAK_SURPRISAL_COLUMN] = discounted_surprisal
            _record_location(row, PEAK_LOCATION_COLUMN, code)
        count_index = count_tables.code_to_count_index[code]
        count = row[FIRST_COUNT_COLUMN + count_index] + 1
        max_count = count_tables.max_counts[count_index]
        if count > max_count:
            ratio = (count + BURST_PSEUDOCOUNT) / (max_count + BURST_PSEUDOCOUNT)
            if ratio > row[BURST_RATIO_COLUMN]:
                out.is_burst[i] = True
                row[BURST_RATIO_COLUMN] = ratio
                _record_location(row, BURST_LOCATION_COLUMN, code)
        row[FIRST_COUNT_COLUMN + count_index] = count
        row[STATE_COLUMN] = next_state
        row[LAST_CODE_COLUMN] = code
        row[TOTAL_SURPRISAL_COLUMN] += surprisal
        row[SQUARED_SURPRISAL_COLUMN] += surprisal**2
        row[EXCESS_SURPRISAL_COLUMN] += min(surprisal - entropy, MAX_EXCESS_BITS)
        row[UNSEEN_COUNT_COLUMN] += source != state
        out.surprisals[i] = surprisal
        out.entries[i] = entry


@inner_kernel
def _update_rate(row: Floats, max_counts: Floats, code: int, seconds: float) -> bool:
    """Count an event in each window; return whether that gives the trace's highest ratio."""
    counts = row[FIRST_WINDOW_COLUMN:FIRST_COUNT_COLUMN]
    _add_to_windows(counts, seconds - row[LAST_SECONDS_COLUMN])
    row[LAST_SECONDS_COLUMN] = seconds
    is_highest = False
    for window in range(N_WINDOWS):
        ratio = (counts[window] + BURST_PSEUDOCOUNT) / (max_counts[window] + BURST_PSEUDOCOUNT)
        if ratio > row[RATE_RATIO_COLUMN]:
            is_highest = True
            row[RATE_RATIO_COLUMN] = ratio
            row[RATE_WINDOW_COLUMN] = window
            _record_location(row, RATE_LOCATION_COLUMN, code)
    return is_highest


@inner_kernel
def _add_to_windows(counts: Floats, elapsed_seconds: float) -> None:
    # With the absolute value, a timestamp that is out of order does not look simultaneous.
    for window in range(N_WINDOWS):
        counts[window] = counts[window] * np.exp(-abs(elapsed_seconds) / WINDOW_SECONDS[window]) + 1


@inner_kernel
def fill_peak_counts(seconds: Floats, lengths: Ints, counts: Floats, out: Floats) -> None:
    """Raise `out[t, w]` to the highest count of trace t in window w. `counts` is scratch space."""
    start = 0
    for t in range(len(lengths)):
        counts.fill(0)
        last_seconds = 0.0
        for i in range(start, start + lengths[t]):
            if not np.isnan(seconds[i]):
                _add_to_windows(counts, seconds[i] - last_seconds)
                last_seconds = seconds[i]
                for window in range(N_WINDOWS):
                    out[t, window] = max(out[t, window], counts[window])
        start += lengths[t]


@inner_kernel
def _record_location(row: Floats, column: int, code: int) -> None:
    row[column + POSITION_OFFSET] = row[POSITION_COLUMN] - 1
    row[column + STATE_OFFSET] = row[STATE_COLUMN]
    row[column + CODE_OFFSET] = code
    row[column + PREVIOUS_CODE_OFFSET] = row[LAST_CODE_COLUMN]


@inner_kernel
def fill_mahalanobis_distances(rows: Floats, precision: Array, out: Floats) -> None:
    """Write each row's squared distance, counts · precision · counts, to `out`.

    Unlike a BLAS product, the order of summation does not depend on the number of rows.
    """
    for t in range(len(rows)):
        counts = rows[t, FIRST_COUNT_COLUMN:]
        total = 0.0
        for i in range(len(counts)):
            if counts[i]:
                for j in range(len(counts)):
                    total += counts[i] * precision[i, j] * counts[j]
        out[t] = max(total, 0.0)
