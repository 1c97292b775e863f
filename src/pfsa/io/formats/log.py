"""Read raw logs: a regular expression extracts the event, key and time of each line."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints, compute_row_offsets
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, report_progress, warn_user
from pfsa._utils.validation import InputError
from pfsa.io.dataset import decode_values
from pfsa.io.dtypes import parse_class_labels, parse_numeric_tokens
from pfsa.io.event_order import Grouping, apply_timestamps, group_by_key
from pfsa.io.metadata import LazyMetadata, store_result
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile
from pfsa.io.source import NormalizedText
from pfsa.io.timestamps import TimestampError, TimestampParser, create_text_column
from pfsa.sequences.factorization import Factorized, factorize_values, take_values

LOG_BLOCK_SIZE = 1 << 22
CONTROL_CODE_PATTERN = re.compile(r"\x1b\[[\d;]*[mK]|\x00+")  # ANSI colours, and NULs from a crash.
# A pattern that starts with a repeated character class, which may open a named group.
LEADING_RUN_PATTERN = re.compile(
    r"((?:\(\?[a-z]+\))?(?:\(\?P<\w+>)?)(\\[dswDSW]|\.|\[\^?+\]?+(?:\\.|[^]\\])*\])(?=[+*])"
)
BACKREFERENCE_PATTERN = re.compile(r"\(\?P=|\\[1-9]")


class LogEntry(NamedTuple):
    event: str
    key: str | None  # None where the pattern has no such group.
    time: str | None  # Unparsed; see `TimestampParser`.


class LinePattern:
    """A regular expression with the named group `event`, and optionally `key` and `time`.

    It may match anywhere in a line. A line is skipped if any of those groups is empty.
    """

    def __init__(self, pattern: str) -> None:
        try:  # Most other tools write a named group without the P.
            self.regex = re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", pattern))
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"{format_option('pattern')} is not a regular expression: {error}."
            ) from None
        self.regex = re.compile(_anchor_leading_run(self.regex.pattern))
        self.group_names = list(self.regex.groupindex)
        if "event" not in self.group_names:
            raise InputError(
                rf"{format_option('pattern')} needs a group named event, such as (?P<event>\w+)."
            )
        self.has_key = "key" in self.group_names
        self.has_time = "time" in self.group_names
        self._entry_groups = [
            name if name in self.group_names else "event" for name in LogEntry._fields
        ]

    def match_line(self, line: str) -> re.Match[str] | None:
        """Match a line without its terminator; return None if the line is to be skipped."""
        match = self.regex.search(
            CONTROL_CODE_PATTERN.sub("", line) if "\x1b" in line or "\0" in line else line
        )
        return match if match and all(match.group(*self._entry_groups)) else None

    def parse_line(self, line: str) -> LogEntry | None:
        """Parse a line; return None if it is to be skipped."""
        if (match := self.match_line(line.rstrip())) is None:
            return None
        event, key, time = match.group(*self._entry_groups)
        return LogEntry(event, key if self.has_key else None, time if self.has_time else None)


def _anchor_leading_run(pattern: str) -> str:
    """Make a leading run such as `\\S+` match only from its first character.

    The leftmost match starts there anyway, and retrying from each later one takes quadratic time.
    """
    match = LEADING_RUN_PATTERN.match(pattern)
    if not match or BACKREFERENCE_PATTERN.search(pattern):
        return pattern
    return f"{match[1]}(?<!{match[2]}){pattern[match.end(1) :]}"


def read_log(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    """Read one sequence per key. Without `order_by`, events stay in line order, as if live."""
    pattern = LinePattern(str(options.pattern))
    _check_options(pattern, options)
    cells, lines = _extract_groups(text, pattern, keep_lines=bool(options.templates))
    n_events = len(cells["event"])
    keys = cells["key"].codes.astype(np.int64) if pattern.has_key else np.zeros(n_events, np.int64)
    grouping = group_by_key(keys)
    if pattern.has_time:
        grouping = _apply_log_times(grouping, cells["time"], options)
        options = replace(options, time_format=grouping.time_format or options.time_format)
    order = grouping.order
    lengths = grouping.sizes
    groups = _NamedGroups(cells=cells, order=order, lengths=lengths, label=options.label)
    metadata = LazyMetadata(
        ids=groups.get_ids,
        time_texts=groups.get_time_texts,
        labels=groups.get_labels,
        column=groups.get_column,
        lines=store_result(np.array(lines, object)[order] if lines else None),
        times=store_result(grouping.times),
    )
    if not options.requests_numeric:
        options = options.with_defaults(ReadOptions(numbers="labels"))
    events = parse_numeric_tokens(factorize_values(take_values(cells["event"], order)), options)
    description = "a log"
    if pattern.has_key:
        description += ", one sequence per key"
    if options.order_by:
        description += ", ordered by time"
    return ParsedFile(
        channels={"": events},
        lengths=lengths,
        read_options=options,
        description=description,
        metadata=metadata,
    )


@dataclass(frozen=True)
class _NamedGroups:
    """The text of the pattern's groups by line, and the lines of each sequence."""

    cells: dict[str, Factorized]
    order: Ints
    lengths: Ints
    label: str | None

    def get_ids(self) -> Array | None:
        if "key" not in self.cells:
            return None
        return decode_values(self.cells["key"]).take(self.order[compute_row_offsets(self.lengths)])

    def get_time_texts(self) -> Array | None:
        return decode_values(self.cells["time"]).take(self.order) if "time" in self.cells else None

    def get_labels(self) -> Array | None:
        return self.get_column(str(self.label)) if self.label in self.cells else None

    def get_column(self, name: str) -> Array:
        if name not in self.cells:
            raise InputError(f"{format_option('pattern')} has no group named {name!r}.")
        codes = self.cells[name].codes[self.order]
        starts = compute_row_offsets(self.lengths)
        if (codes != codes[starts].repeat(self.lengths)).any():
            raise InputError(f"The group {name!r} changes among the lines of one key.")
        return parse_class_labels(take_values(self.cells[name], self.order[starts]))


def _check_options(pattern: LinePattern, options: ReadOptions) -> None:
    for name in ("format", "symbols", "join_lines", "column", "columns", "group_by", "sheet"):
        if name in options.specified_options:
            raise InputError(
                f"{format_option(name)} cannot be used with {format_option('pattern')}."
            )
    if options.order_by not in ((), ("time",)):
        raise InputError(
            f"With {format_option('pattern')}, {format_option('order_by')} can only be time."
        )
    if (options.order_by or options.long_wait) and not pattern.has_time:
        raise InputError(
            f"{format_option('order_by')} and {format_option('long_wait')} need a group named time"
            f" in {format_option('pattern')}."
        )


def _extract_groups(
    text: NormalizedText, pattern: LinePattern, keep_lines: bool
) -> tuple[dict[str, Factorized], list[str]]:
    """Factorize each named group over the matching lines, and list those lines if `keep_lines`."""
    matching_lines: list[str] = []
    text_to_code: dict[str, dict[str, int]] = {
        name: defaultdict(count().__next__) for name in pattern.group_names
    }
    codes = {name: array("I") for name in pattern.group_names}
    n_lines = 0
    first_skipped = None
    for lines in _iterate_line_blocks(text):
        results = list(map(pattern.match_line, lines))
        matches = list(filter(None, results))
        if first_skipped is None and len(matches) < len(lines):
            first_skipped = lines[results.index(None)][:100]
        for name, group_codes in codes.items():
            group_codes.extend(
                map(text_to_code[name].__getitem__, [match[name] for match in matches])
            )
        if keep_lines:
            matching_lines += [match.string for match in matches]
        n_lines += len(lines)
    if not n_lines:
        raise InputError("The input is empty.")
    n_matched = len(codes["event"])
    if not n_matched:
        raise InputError(
            f"{format_option('pattern')} matches none of the {n_lines:,} lines; the first is"
            f" {first_skipped!r}."
        )
    if n_skipped := n_lines - n_matched:
        suffix = "" if first_skipped is None else f"; the first is {first_skipped!r}"
        warn_user(
            f"Skipped {n_skipped:,} of {n_lines:,} lines that {format_option('pattern')} does not"
            f" match{suffix}."
        )
    cells = {
        name: Factorized(np.asarray(codes[name]), dict(enumerate(text_to_code[name])))
        for name in pattern.group_names
    }
    return cells, matching_lines


def _iterate_line_blocks(text: NormalizedText) -> Iterator[list[str]]:
    """Yield the non-blank lines, in blocks of about `LOG_BLOCK_SIZE` bytes."""
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + LOG_BLOCK_SIZE) + 1 or len(text)
        yield list(filter(None, map(str.rstrip, text[start:stop].decode().split("\n"))))
        start = stop
        report_progress("Matching the lines", start / len(text))


def _apply_log_times(grouping: Grouping, times: Factorized, options: ReadOptions) -> Grouping:
    """Add the times of the lines to `grouping`, unless they are invalid but unused."""
    parser = TimestampParser(options)
    try:
        candidates = parser.parse_column(create_text_column(list(times.uniques.values())))
    except TimestampError as error:
        if options.order_by or options.long_wait:
            raise InputError(f"In the group named time, {error}.") from None
        return grouping
    candidates = {name: x._replace(ticks=x.ticks[times.codes]) for name, x in candidates.items()}
    grouping = apply_timestamps(grouping, candidates, options)
    parsed_times = np.asarray(grouping.times)
    is_decreasing = parsed_times[1:] < parsed_times[:-1]
    is_decreasing[compute_row_offsets(grouping.sizes)[1:] - 1] = False
    if is_decreasing.any():
        log_info(
            f"The timestamp decreases at {is_decreasing.sum():,} of the lines;"
            f" {format_option('order_by', 'time')} sorts them."
        )
    return grouping
