"""Group events into sequences and sort each sequence by time, for tables and logs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_row_offsets
from pfsa._utils.jit import kernel
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, warn_user
from pfsa._utils.times import convert_to_seconds
from pfsa._utils.validation import InputError
from pfsa.io.options import ReadOptions
from pfsa.io.timestamp_formats import (
    HOURS_FORMAT,
    ISO_DATE_FORMAT,
    LEAP_YEAR_SECONDS,
    MINUTES_FORMAT,
    SECONDS_PER_DAY,
)
from pfsa.io.timestamps import DECIMAL_SEPARATORS, YEAR_2000_SECONDS, Timestamps

LEAP_DAY_START_SECONDS = YEAR_2000_SECONDS + (31 + 28) * SECONDS_PER_DAY
MARCH_START_SECONDS = LEAP_DAY_START_SECONDS + SECONDS_PER_DAY
MAX_BACKWARD_FRACTION = 1 / 12  # Of the period. A longer step backwards is a rollover.
MIN_SHUFFLED_FRACTION = 1 / 4  # Of the steps that go backwards; a half in random order.
MAX_INSERTION_SORT_SIZE = 128


class Grouping(NamedTuple):
    """Groups in order of first appearance. Rows with equal times keep the order of the file."""

    order: Ints  # Row indices, sorted by group.
    sizes: Ints
    time_format: str | None = None
    times: Array | None = None  # Of each row in `order`, as in `Dataset.times`.


def group_by_key(keys: Ints) -> Grouping:
    """Group the rows by `keys`, which are numbered from 0 in order of first appearance."""
    sizes = np.bincount(keys)
    return Grouping(_counting_sort(keys, compute_row_offsets(sizes)), sizes)


def rank_by_first_appearance(keys: Ints) -> Ints:
    """Renumber non-negative `keys` from 0, in order of first appearance."""
    if keys.max(initial=0) > 4 * len(keys):
        keys = np.unique_inverse(keys).inverse_indices
    return _renumber_keys(keys, np.full(keys.max(initial=0) + 1, -1, np.int32))


def compute_interval(earlier: Any, later: Any, period_seconds: int) -> Any:
    """Compute `later - earlier` in seconds (floats or arrays), across midnight and New Year."""
    interval = later - earlier
    if not period_seconds:
        return interval
    if period_seconds == LEAP_YEAR_SECONDS:  # 29 February counts only if a timestamp falls on it.
        skips_forward = (earlier < LEAP_DAY_START_SECONDS) & (later >= MARCH_START_SECONDS)
        skips_back = (later < LEAP_DAY_START_SECONDS) & (earlier >= MARCH_START_SECONDS)
        interval -= SECONDS_PER_DAY * skips_forward
        interval += SECONDS_PER_DAY * (skips_back & (interval > -2 * SECONDS_PER_DAY))
    n_periods = (interval + MAX_BACKWARD_FRACTION * period_seconds) // period_seconds
    return interval - period_seconds * n_periods


def apply_timestamps(
    grouping: Grouping,
    candidates: dict[str, Timestamps],
    options: ReadOptions,
    tiebreakers: Sequence[dict[str, Timestamps]] = (),
) -> Grouping:
    """Add the rows' times to `grouping`, and with `order_by`, sort by them and then `tiebreakers`.

    Raise `InputError` if the `candidates` give different sequences.
    """
    results = {
        name: _order_by_candidate(grouping, name, x, options, tiebreakers)
        for name, x in candidates.items()
    }
    (first_name, first), *others = results.items()
    for name, other in others:
        intervals_differ = options.long_wait and np.ptp(other.seconds - first.seconds) > 1e-6
        if intervals_differ or not np.array_equal(other.order, first.order):
            raise _create_ambiguity_error(first_name, name)
    # Among formats that agree on the order, swapping day and month gives the longer time span.
    result = first
    if others:
        result = results[
            min(results, key=lambda x: (x == MINUTES_FORMAT, np.ptp(results[x].seconds)))
        ]
    is_worth_saving = not (others or candidates[first_name].period_seconds) and first_name not in (
        *DECIMAL_SEPARATORS,
        HOURS_FORMAT,
        ISO_DATE_FORMAT,
    )
    time_format = options.time_format or (first_name if is_worth_saving and first_name else None)
    if options.order_by and result.n_ties and not tiebreakers:
        log_info(f"Rows with equal times keep the order of the file ({result.n_ties:,} of them).")
    return Grouping(result.order, grouping.sizes, time_format, result.times)


class _OrderedRows(NamedTuple):
    order: Ints
    times: Array
    n_ties: int

    @property
    def seconds(self) -> Floats:
        return convert_to_seconds(self.times)


def _create_ambiguity_error(first_name: str, second_name: str) -> InputError:
    option = format_option("decimal" if first_name in DECIMAL_SEPARATORS else "time_format")
    return InputError(
        f"The times match formats that give different orders or intervals: set {option} to"
        f" '{first_name}' or '{second_name}'."
    )


def _order_by_candidate(
    grouping: Grouping,
    time_format: str,
    timestamps: Timestamps,
    options: ReadOptions,
    tiebreakers: Sequence[dict[str, Timestamps]],
) -> _OrderedRows:
    order = grouping.order
    sizes = grouping.sizes
    is_same_group = np.ones(len(order) - 1, np.bool_)
    is_same_group[compute_row_offsets(sizes)[1:] - 1] = False
    ticks = timestamps.ticks.take(order)
    if timestamps.period_seconds:
        seconds = ticks / timestamps.ticks_per_second
        days = _count_rollover_days(
            seconds, is_same_group, timestamps.period_seconds, time_format, options
        )
        ticks += days * SECONDS_PER_DAY * timestamps.ticks_per_second
    if options.order_by:
        order = order.copy()
        if tiebreakers:
            positions = _sort_by_tiebreakers(grouping, tiebreakers)
            order = order[positions]
            ticks = ticks[positions]
        _sort_segments(ticks, order, sizes)
    n_ties = np.count_nonzero((ticks[1:] == ticks[:-1]) & is_same_group)
    return _OrderedRows(order, timestamps.convert_ticks(ticks), int(n_ties))


def _sort_by_tiebreakers(grouping: Grouping, tiebreakers: Sequence[dict[str, Timestamps]]) -> Ints:
    """Return the indices into `grouping.order` that sort each group by `tiebreakers`."""
    positions = np.arange(len(grouping.order))
    for candidates in reversed(tiebreakers):
        rows = grouping.order[positions]
        results = {name: positions.copy() for name in candidates}
        for name, result in results.items():
            _sort_segments(candidates[name].ticks[rows], result, grouping.sizes)
        (first_name, positions), *others = results.items()
        for name, other in others:
            if not np.array_equal(other, positions):
                raise _create_ambiguity_error(first_name, name)
    return positions


def _count_rollover_days(
    seconds: Floats,
    is_same_group: Array,
    period_seconds: int,
    time_format: str,
    options: ReadOptions,
) -> Any:
    """Count the days to add to each time, so that its sequence continues across the period."""
    steps = np.diff(seconds) * is_same_group
    intervals = compute_interval(seconds[:-1], seconds[1:], period_seconds) * is_same_group
    wraps = intervals[abs(intervals - steps) > period_seconds / 2]
    is_sorted = steps.min(initial=0) >= 0
    is_rollover_certain = abs(wraps).max(initial=0) <= MAX_BACKWARD_FRACTION * period_seconds
    if not options.order_by or (is_rollover_certain and not (is_sorted and len(wraps))):
        days = np.r_[0, np.round((intervals - steps) / SECONDS_PER_DAY).cumsum()].astype(np.int64)
        group_starts = np.maximum.accumulate(np.arange(len(days)) * np.r_[0, ~is_same_group])
        return days - days[group_starts]
    is_shuffled = intervals.max() > period_seconds / 2 and np.count_nonzero(
        steps < 0
    ) >= MIN_SHUFFLED_FRACTION * np.count_nonzero(steps)
    unit = "day" if period_seconds == SECONDS_PER_DAY else "year"
    if not (is_sorted or is_shuffled or options.time_format):
        option = format_option("time_format", time_format or "%H:%M:%S")
        raise InputError(
            f"The times name no {unit} and go backwards, so either a new {unit} starts or the rows"
            f" are unsorted: omit {format_option('order_by')} to keep the order of the file, or"
            f" give {option} to sort them as one {unit}."
        )
    if not is_sorted:
        warn_user(f"The times name no {unit}, so they were sorted as those of one {unit}.")
    is_after_leap_day = seconds >= MARCH_START_SECONDS
    has_leap_day = (seconds[~is_after_leap_day] >= LEAP_DAY_START_SECONDS).any()
    return 0 if has_leap_day else -is_after_leap_day.astype(np.int64)


def _sort_segments(keys: Array, values: Ints, sizes: Ints) -> None:
    """Sort each segment of `keys` and `values` by `keys`, stably and in place."""
    _insertion_sort_short_segments(keys, values, sizes)
    is_long = sizes > MAX_INSERTION_SORT_SIZE
    for start, size in zip(compute_row_offsets(sizes)[is_long], sizes[is_long], strict=True):
        segment = slice(start, start + size)
        order = keys[segment].argsort(kind="stable")
        keys[segment] = keys[segment][order]
        values[segment] = values[segment][order]


@kernel
def _insertion_sort_short_segments(keys: Array, values: Ints, sizes: Ints) -> None:
    start = 0
    for size in sizes:
        if size <= MAX_INSERTION_SORT_SIZE:
            for i in range(start + 1, start + size):
                key = keys[i]
                value = values[i]
                j = i
                while j > start and keys[j - 1] > key:
                    keys[j] = keys[j - 1]
                    values[j] = values[j - 1]
                    j -= 1
                keys[j] = key
                values[j] = value
        start += size


@kernel
def _renumber_keys(keys: Ints, ranks: Array) -> Ints:
    result = np.empty_like(keys)
    n_distinct = 0
    for row, key in enumerate(keys):
        if ranks[key] < 0:
            ranks[key] = n_distinct
            n_distinct += 1
        result[row] = ranks[key]
    return result


@kernel
def _counting_sort(keys: Ints, offsets: Ints) -> Ints:
    """Return the indices that sort `keys` stably. Each key starts at `offsets[key]`."""
    order = np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        order[offsets[key]] = row
        offsets[key] += 1
    return order
