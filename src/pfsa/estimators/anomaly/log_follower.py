"""Online anomaly detection on the lines of a live log.

A trace ends after an idle timeout, measured by a monotonic clock that advances while the caller
waits for lines, and with the timestamps of the lines. Processing time does not count, so a backlog
ends no trace early. A jump of more than the idle timeout counts only if the next timestamp confirms
it, so one wrong timestamp ends no trace either.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.online import OnlineDetector
from pfsa.io.dataset import Dataset
from pfsa.io.event_order import compute_interval
from pfsa.io.formats.log import LogEntry
from pfsa.io.live_timestamps import IncrementalTimestampParser
from pfsa.io.log_entries import create_line_parser
from pfsa.io.options import ReadOptions
from pfsa.io.transforms import find_wait_symbol
from pfsa.sequences.symbol_table import Label

MIN_DEFAULT_IDLE_TIMEOUT_SECONDS = 60.0
MAX_OPEN_TRACES = 200_000
MAX_LINE_LENGTH = 1000  # The characters of a line that are kept for an alert.

# A line's number, text and timestamp. One is built per line, and a NamedTuple is slower to build.
LogLine = tuple[int, str, str | None]
EMPTY_LINE: LogLine = (0, "", None)
END_SENTINEL = (LogEntry("", None, None), EMPTY_LINE, nan)  # Follows the last parsed line.


class Alert(NamedTuple):
    """An alarm, with the log line that caused it."""

    key: str | None
    line_number: int
    line: str  # Of the peak event; the trace's last line if the peak is its end.
    time: str | None
    end_reason: str | None  # "idle", "input" or "overflow"; None while the trace is open.
    alarm: Alarm


@dataclass(eq=False, slots=True)
class _Trace:
    """An open trace. It hashes by identity, so a reused `key` starts a distinct trace."""

    key: str | None
    last_active_seconds: float = 0.0  # On the monotonic clock.
    last_timestamp: float = nan
    last_event: Label | None = None
    last_line: LogLine = EMPTY_LINE


type _TaggedEvent = tuple[_Trace, object, LogLine, float]  # A key, event, tag and timestamp.


class LogFollower:
    """Converts log lines to alerts, one for each anomalous trace.

    If `idle_timeout` is None, it is `MIN_DEFAULT_IDLE_TIMEOUT_SECONDS`, and timestamps do not
    advance the clock.
    """

    def __init__(
        self,
        detector: OnlineDetector,
        read_options: ReadOptions,
        idle_timeout: float | None,
        max_open: int,
    ) -> None:
        self.idle_timeout = idle_timeout or MIN_DEFAULT_IDLE_TIMEOUT_SECONDS
        self.n_lines = 0
        self.n_skipped = 0
        self.n_traces = 0
        self._detector = detector
        self._read_options = read_options
        self._max_open = max_open
        self._uses_timestamps = idle_timeout is not None
        self._parse_line = create_line_parser(read_options)
        self._timestamp_parser = IncrementalTimestampParser(read_options)
        self._labels: dict[str, Label | None] = {str(label): label for label in detector.alphabet}
        self._labels |= dict.fromkeys(["", *read_options.missing])
        self._open_traces: dict[str | None, _Trace] = {}  # The least recently active first.
        self._clock_seconds = 0.0
        self._log_time = nan  # The timestamp that corresponds to `_clock_seconds`.
        self._unconfirmed_trace: _Trace | None = None  # Of the last line, if its time jumped.

    @property
    def seconds_until_timeout(self) -> float:
        """The waiting time after which the least recently active trace ends."""
        oldest = next(iter(self._open_traces.values()), None)
        if oldest is None:
            return inf
        return max(oldest.last_active_seconds + self.idle_timeout - self._clock_seconds, 0)

    def update(self, lines: list[str], waited_seconds: float = 0.0) -> list[Alert]:
        """Process the `lines`, if any, that arrived after `waited_seconds`."""
        if self._open_traces:
            self._clock_seconds += waited_seconds
            self._log_time += waited_seconds
        events, expired_traces = self._extract_events(lines)
        alarms = self._detector.update(*zip(*events, strict=True)) if events else []
        alerts = [_build_alert(alarm, None) for alarm in alarms]
        for trace in list(takewhile(self._is_expired, self._open_traces.values())):
            expired_traces.append(self._open_traces.pop(trace.key))
        alerts += self._end_traces(expired_traces, "idle")
        n_excess = len(self._open_traces) - self._max_open
        if n_excess > 0:
            warnings.warn(
                f"Over {self._max_open:,} traces are open, so the longest idle are ended early:"
                f" raise {format_option('max_open')} or lower {format_option('idle')}.",
                stacklevel=2,
            )
            keys = list(islice(self._open_traces, n_excess))
            alerts += self._end_traces([self._open_traces.pop(key) for key in keys], "overflow")
        return alerts

    def close(self) -> list[Alert]:
        """End every open trace, at the end of the input."""
        traces = list(self._open_traces.values())
        self._open_traces = {}
        return self._end_traces(traces, "input")

    def _is_expired(self, trace: _Trace) -> bool:
        return self._clock_seconds - trace.last_active_seconds > self.idle_timeout

    def _extract_events(self, lines: list[str]) -> tuple[list[_TaggedEvent], list[_Trace]]:
        """Return the events in `lines`, and the traces that expired before their key recurred."""
        events: list[_TaggedEvent] = []
        expired_traces = []
        wait_thresholds = self._read_options.long_wait
        collapse_repeats = self._read_options.collapse_repeats
        entries = chain(self._parse_lines(lines), [END_SENTINEL])
        period = self._timestamp_parser.period_seconds
        for (entry, line, timestamp), (_, _, next_timestamp) in pairwise(entries):
            is_accepted = not self._uses_timestamps or self._advance_clock(
                timestamp, next_timestamp
            )
            trace = self._open_traces.pop(entry.key, None)
            if trace is None or self._is_expired(trace):
                if trace:
                    expired_traces.append(trace)
                trace = _Trace(entry.key)
                self.n_traces += 1
            if not is_accepted:
                self._unconfirmed_trace = trace
            event = self._labels.get(entry.event, entry.event)
            if wait_thresholds:
                wait_seconds = compute_interval(trace.last_timestamp, timestamp, period)
                if wait_symbol := find_wait_symbol(wait_seconds, wait_thresholds):
                    events.append((trace, wait_symbol, line, timestamp))
                    trace.last_event = wait_symbol
            if not collapse_repeats or event is None or event != trace.last_event:
                events.append((trace, event, line, timestamp))
            trace.last_active_seconds = self._clock_seconds
            trace.last_timestamp = timestamp
            trace.last_event = event
            trace.last_line = line
            self._open_traces[entry.key] = trace
        return events, expired_traces

    def _parse_lines(self, lines: list[str]) -> Iterator[tuple[LogEntry, LogLine, float]]:
        """List the entry, line and timestamp in seconds of each line that contains an event."""
        entries = []
        log_lines = []
        for line_number, text in enumerate(lines, self.n_lines + 1):
            if (entry := self._parse_line(text)) is None:
                self._record_skipped_line(line_number, text)
                continue
            entries.append(entry)
            log_lines.append((line_number, text[:MAX_LINE_LENGTH], entry.time))
        self.n_lines += len(lines)
        timestamps: dict[str | None, float] = {}
        if self._uses_timestamps or self._read_options.long_wait:
            texts = list(dict.fromkeys(entry.time for entry in entries if entry.time))
            timestamps.update(zip(texts, self._timestamp_parser.parse_seconds(texts), strict=True))
        return zip(entries, log_lines, [timestamps.get(x.time, nan) for x in entries], strict=True)

    def _advance_clock(self, timestamp: float, next_timestamp: float) -> bool:
        """Advance to `timestamp`; return False if it is a jump that is not confirmed yet."""
        if isnan(timestamp) or (timestamp == self._log_time and not self._unconfirmed_trace):
            return True
        period = self._timestamp_parser.period_seconds
        if trace := self._unconfirmed_trace:
            self._unconfirmed_trace = None
            if compute_interval(trace.last_timestamp, timestamp, period) >= -self.idle_timeout:
                self._set_log_time(trace.last_timestamp)
                trace.last_active_seconds = self._clock_seconds
        is_jump = not compute_interval(self._log_time, timestamp, period) <= self.idle_timeout
        if (
            is_jump
            and not compute_interval(timestamp, next_timestamp, period) >= -self.idle_timeout
        ):
            return False
        self._set_log_time(timestamp)
        return True

    def _set_log_time(self, timestamp: float) -> None:
        period = self._timestamp_parser.period_seconds
        elapsed_seconds = compute_interval(self._log_time, timestamp, period)
        if elapsed_seconds > 0:
            self._clock_seconds += elapsed_seconds
        if not elapsed_seconds <= 0:  # NaN before the first timestamp.
            self._log_time = timestamp

    def _record_skipped_line(self, line_number: int, text: str) -> None:
        if not text.strip():
            return
        if not self.n_skipped:
            log_info(
                f"Skipping lines that contain no event, such as line {line_number:,}:"
                f" {text[:100]!r}."
            )
        self.n_skipped += 1

    def _end_traces(self, traces: list[_Trace], end_reason: str) -> list[Alert]:
        results = self._detector.end(traces) if traces else []
        return [_build_alert(result.alarm, end_reason) for result in results if result.alarm]


def compute_default_idle_timeout(data: Dataset) -> float | None:
    """Compute twice the longest wait within a trace, in seconds; None without timestamps."""
    timestamps = data.metadata.seconds()
    if timestamps is None:
        if data.time_texts is not None:
            warnings.warn(
                f"Times such as {data.time_texts[0]!r} are unreadable without"
                f" {format_option('time_format')}, so the detector has no idle timeout.",
                stacklevel=3,
            )
        return None
    trace_ids = np.arange(len(data)).repeat(data.lengths)
    waits = np.diff(timestamps)[np.diff(trace_ids) == 0]
    max_wait = float(np.r_[waits, data.read_options.long_wait, 0].max())
    return max(2 * max_wait, MIN_DEFAULT_IDLE_TIMEOUT_SECONDS)


def _build_alert(alarm: Alarm, end_reason: str | None) -> Alert:
    line_number, text, time = alarm.tag or alarm.item.last_line
    return Alert(
        key=alarm.item.key,
        line_number=line_number,
        line=text,
        time=time,
        end_reason=end_reason,
        alarm=alarm,
    )
