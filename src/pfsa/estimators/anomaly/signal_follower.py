"""Online anomaly detection on the lines of a live signal, with one recording for each key."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.log_follower import MAX_LINE_LENGTH
from pfsa.estimators.anomaly.new_templates import name_new_template
from pfsa.estimators.anomaly.series_online import OnlineSeriesDetector
from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS
from pfsa.io.log_entries import RowParser, create_line_parser
from pfsa.io.number_syntax import parse_number
from pfsa.io.options import ReadOptions, find_column
from pfsa.multichannel.examples import Channel

MAX_OPEN_RECORDINGS = 1000

type _Sample = tuple[tuple[str, ...], str | None, str | None]  # The cells, the key and the time.


class SignalAlert(NamedTuple):
    """An alarm, with the origin of the sample at its position."""

    key: str | None
    line_number: int
    line: str
    time: str | None
    alarm: Alarm


class SignalFollower:
    """Converts lines to alerts. A line that has no sample, such as a header, is skipped."""

    def __init__(
        self,
        create_detector: Callable[[], OnlineSeriesDetector],
        channels: list[Channel],
        read_options: ReadOptions,
        max_open: int,
    ) -> None:
        if read_options.collapse_repeats or read_options.long_wait or read_options.count:
            raise InputError("To follow a recording, each value must be one sample of it.")
        if max(len(read_options.column), 1) != len(channels):
            raise InputError(
                f"Give {format_option('column')} once for each of the detector's channels:"
                f" {', '.join(str(channel.name) for channel in channels)}."
            )
        self.n_lines = 0
        self.n_samples = 0
        self._create_detector = create_detector
        self._max_open = max_open
        self._parse_line = _create_sample_parser(read_options)
        self._converters = [_create_cell_converter(channel, read_options) for channel in channels]
        # As in a file, columns are matched to channels by name if they can be, or else by order.
        indices = [find_column(list(read_options.column), str(x.name)) for x in channels]
        is_named = all(isinstance(x.name, str) for x in channels) and None not in indices
        self._column_indices = [x or 0 for x in indices] if is_named else range(len(channels))
        self._detectors: dict[str | None, OnlineSeriesDetector] = {}  # The least recent first.

    def update(self, lines: list[str]) -> list[SignalAlert]:
        """Process the `lines` that have arrived."""
        rows = defaultdict(list)
        tags = defaultdict(list)
        for line_number, line in enumerate(lines, self.n_lines + 1):
            for cells, key, time in self._parse_line(line):
                rows[key].append(cells)
                tags[key].append((line_number, line[:MAX_LINE_LENGTH], time, cells[0]))
        self.n_lines += len(lines)
        alerts = []
        for key, key_rows in rows.items():
            self.n_samples += len(key_rows)
            samples = {
                i: [convert(cells[index]) for cells in key_rows]
                for i, (index, convert) in enumerate(
                    zip(self._column_indices, self._converters, strict=True)
                )
            }
            detector = self._detectors.pop(key, None) or self._create_detector()
            self._detectors[key] = detector
            alerts += [_build_alert(key, alarm) for alarm in detector.update(samples, tags[key])]
            if len(self._detectors) > self._max_open:
                warn_user(
                    f"Over {self._max_open:,} recordings are open, so the longest idle are ended"
                    f" early: raise {format_option('max_open')}."
                )
                alerts += self._end_recording(next(iter(self._detectors)))
        return alerts

    def close(self) -> list[SignalAlert]:
        """End every recording, at the end of the input."""
        return [alert for key in list(self._detectors) for alert in self._end_recording(key)]

    def _end_recording(self, key: str | None) -> list[SignalAlert]:
        return [_build_alert(key, alarm) for alarm in self._detectors.pop(key).end()]


def _create_sample_parser(options: ReadOptions) -> Callable[[str], list[_Sample]]:
    if options.pattern is not None:
        parse_entry = create_line_parser(options)
        return lambda line: [((x.event,), x.key, x.time)] if (x := parse_entry(line)) else []
    if options.column:
        parse_columns = RowParser(options).parse_columns
        return lambda line: [(x[0], x[1] or None, x[2])] if (x := parse_columns(line)) else []

    def split_line(line: str) -> list[_Sample]:
        tokens = [line.strip()]
        if options.symbols == "chars":
            tokens = list(line.rstrip("\r\n"))
        elif options.separator:
            tokens = [token.strip() for token in line.split(options.separator)]
        elif options.symbols == "words":
            tokens = (line if options.decimal == "," else line.replace(",", " ")).split()
        return [((token,), None, None) for token in tokens if token]

    return split_line


def _create_cell_converter(channel: Channel, options: ReadOptions) -> Callable[[str], object]:
    missing_tokens = {"", *(options.missing or DEFAULT_MISSING_TOKENS)}
    if channel.symbol_table:
        labels: dict[str, object] = dict.fromkeys(missing_tokens)
        labels |= {str(label): label for label in channel.symbol_table.alphabet}
        return lambda cell: labels.get(cell, cell)

    def convert_number(cell: str) -> float:
        if cell not in missing_tokens:
            with suppress(ValueError):
                return float(parse_number(cell, options.decimal or "."))
            warn_user("Values that are not numbers are treated as missing.")
        return float("nan")

    return convert_number


def _build_alert(key: str | None, alarm: Alarm) -> SignalAlert:
    line_number, line, time, cell = alarm.tag
    alarm = name_new_template(alarm, cell)
    return SignalAlert(key=key, line_number=line_number, line=line, time=time, alarm=alarm)
