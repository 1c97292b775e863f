"""`pfsa anomalies --follow` with a detector of recordings: score a signal as it is written."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.alert_printer import AlertPrinter
from pfsa.cli.commands.follow import FollowOptions, resolve_line_options, serialize_alarm
from pfsa.cli.options import InputOptions
lazy from pfsa._utils.serialization import Json
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.estimators.anomaly.series_detector import SeriesDetector
lazy from pfsa.estimators.anomaly.signal_follower import (
    MAX_OPEN_RECORDINGS,
    SignalAlert,
    SignalFollower,
)
lazy from pfsa.io.options import ReadOptions
lazy from pfsa.io.schema import ReferenceSchema
lazy from pfsa.io.tail import tail_lines


def follow_signal(
    detector: AnomalyDetector,
    follow_options: FollowOptions,
    input_options: InputOptions,
    files: list[Path],
) -> int:
    """Print the alerts of the signal until it ends, and return their number."""
    if follow_options.idle is not None:
        raise InputError("--idle applies only to traces, and this detector has recordings.")
    series_detector = detector.detector_
    assert isinstance(series_detector, SeriesDetector)
    read_options = _resolve_read_options(detector, input_options)
    follower = SignalFollower(
        partial(series_detector.create_online_detector, detector.threshold_),
        detector.channels_,
        read_options,
        follow_options.max_open or MAX_OPEN_RECORDINGS,
    )
    rate_length = series_detector.rate_length or series_detector.model.n_samples
    log_info(
        f"Following the signal, with {2**-detector.threshold_:.2g} false alarms per"
        f" {format_count(rate_length, 'sample')}."
    )
    path = files[0] if files else Path("-")
    with closing(AlertPrinter(follow_options.group_repeats)) as printer:
        for lines, _ in tail_lines(path, lambda: inf, read_options.encoding):
            printer.print_alerts(map(_serialize_alert, follower.update(lines)))
        printer.print_alerts(map(_serialize_alert, follower.close()))
    n_alerts = printer.alert_count
    if follower.n_lines and not follower.n_samples:
        raise InputError(
            f"Found no sample in {format_count(follower.n_lines, 'line')}: a table must start with"
            " its header, or have --column with a column number."
        )
    log_info(f"{format_count(n_alerts, 'alert')} in {format_count(follower.n_samples, 'sample')}.")
    return n_alerts


def _resolve_read_options(detector: AnomalyDetector, input_options: InputOptions) -> ReadOptions:
    """Complete the user's options with those of the training file, or with the channel names."""
    schema = ReferenceSchema.from_reference(detector)
    user_options = resolve_line_options(schema, input_options)
    saved_options = schema.read_options
    is_table = user_options.pattern is None and bool(
        user_options.column or (saved_options.column and not user_options.symbols)
    )
    options = schema.merge_saved_options(user_options, is_table)
    names = tuple(str(channel.name) for channel in detector.channels_)
    if len(names) > 1 and not options.column:
        return replace(options, column=names)
    return (
        options if is_table else replace(options, symbols=options.symbols or saved_options.symbols)
    )


def _serialize_alert(alert: SignalAlert) -> Json:
    return {
        "key": alert.key,
        "time": alert.time,
        "line_number": alert.line_number,
        "position": alert.alarm.position,
        "line": alert.line.rstrip(),
        "channel": alert.alarm.channel,
    } | serialize_alarm(alert.alarm)
