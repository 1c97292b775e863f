"""`pfsa anomalies --follow`: score a log as it is written."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.cli.alert_printer import AlertPrinter
from pfsa.cli.options import InputOptions, declare_option, get_specified_options
lazy from pfsa._utils.serialization import Json
lazy from pfsa.estimators.anomaly.alarm import Alarm
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.estimators.anomaly.log_follower import MAX_OPEN_TRACES, Alert, LogFollower
lazy from pfsa.estimators.anomaly.online import OnlineDetector
lazy from pfsa.io.options import ReadOptions
lazy from pfsa.io.schema import ReferenceSchema
lazy from pfsa.io.tail import tail_lines


@dataclass(frozen=True)
class FollowOptions:
    follow: Annotated[
        bool,
        declare_option(
            "Score a log's lines as they arrive, and print JSON alerts.", None, "--follow"
        ),
    ] = False
    idle: Annotated[
        float | None,
        declare_option("With --follow, end a trace after this idle timeout.", "SECONDS"),
    ] = None
    max_open: Annotated[
        int | None, declare_option("With --follow, keep at most N traces open (200,000).", "N")
    ] = None
    group_repeats: Annotated[
        float | None,
        declare_option("With --follow, count an alert's repeats for this long.", "SECONDS"),
    ] = None

    def check_options(self, files: list[Path]) -> None:
        if not self.follow and {self.idle, self.max_open, self.group_repeats} != {None}:
            raise InputError("--idle, --max-open and --group-repeats require --follow.")
        if self.follow and len(files) > 1:
            raise InputError("--follow reads one input; `tail -qF A B |` joins several.")
        for flag, seconds in ("--idle", self.idle), ("--group-repeats", self.group_repeats):
            if seconds is not None and not seconds > 0:
                raise InputError(f"{flag} must be a number of seconds above 0, not {seconds:g}.")
        if self.max_open is not None:
            check_integer("--max-open", self.max_open, 1)

    def follow_log(
        self, detector: AnomalyDetector, input_options: InputOptions, files: list[Path]
    ) -> int:
        """Print the alerts of the log until it ends, and return their number."""
        follower = self._create_follower(detector, input_options)
        log_info(
            f"Following the log. A trace ends after {follower.idle_timeout:g} s without events"
            " (--idle)."
        )
        path = files[0] if files else Path("-")
        encoding = input_options.encoding or detector.symbol_table.read_options.get("encoding")
        batches = tail_lines(path, lambda: follower.seconds_until_timeout, encoding)
        with closing(AlertPrinter(self.group_repeats)) as printer:
            for lines, elapsed_seconds in batches:
                printer.print_alerts(map(_serialize_alert, follower.update(lines, elapsed_seconds)))
            printer.print_alerts(map(_serialize_alert, follower.close()))
        n_alerts = printer.alert_count
        if follower.n_skipped and not follower.n_traces:
            raise InputError(
                f"Found no event with a key in {format_count(follower.n_lines, 'line')}."
            )
        summary = f"{format_count(n_alerts, 'alert')} in {format_count(follower.n_traces, 'trace')}"
        log_info(
            f"{summary}; skipped {follower.n_skipped:,} of"
            f" {format_count(follower.n_lines, 'line')}."
        )
        return n_alerts

    def _create_follower(
        self, detector: AnomalyDetector, input_options: InputOptions
    ) -> LogFollower:
        online_detector = detector.watch()
        assert isinstance(online_detector, OnlineDetector)
        schema = ReferenceSchema.from_reference(detector)
        user_options = resolve_line_options(schema, input_options)
        read_options = schema.merge_saved_options(user_options, user_options.pattern is None)
        idle_timeout = self.idle or detector.idle_
        max_open = self.max_open or MAX_OPEN_TRACES
        return LogFollower(online_detector, read_options, idle_timeout, max_open)


def resolve_line_options(schema: ReferenceSchema, input_options: InputOptions) -> ReadOptions:
    """Return the user's read options, with the pattern and the templates that apply."""
    keywords = get_specified_options(input_options)
    user_options = schema.resolve_templates(ReadOptions.from_keywords(keywords))
    return replace(user_options, pattern=schema.resolve_pattern(user_options))


def serialize_alarm(alarm: Alarm) -> Json:
    """Return the JSON fields that batch alarms and live alerts have in common."""
    expected = [
        {"symbol": symbol, "chance": probability} for symbol, probability in alarm.expected.items()
    ]
    return {
        "score": alarm.score,
        "expected": expected,
        "came": alarm.came,
        "reason": alarm.reason,
        "cause": alarm.cause,
    }


def _serialize_alert(alert: Alert) -> Json:
    return {
        "key": alert.key,
        "time": alert.time,
        "line_number": alert.line_number,
        "line": alert.line.rstrip(),
        "position": alert.alarm.position,
        "ended": alert.end_reason,
    } | serialize_alarm(alert.alarm)
