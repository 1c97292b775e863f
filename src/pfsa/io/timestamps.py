"""Infer the format of timestamps and parse them with DuckDB, for tables, logs and live input.

A candidate is one interpretation of all the texts: a time format, or the decimal separator of plain
numbers. The first text selects the candidates, and later texts eliminate them.
"""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Literal, NamedTuple

import duckdb
import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.connection import get_database, quote_sql_string
from pfsa.io.number_syntax import is_number
from pfsa.io.options import ReadOptions
from pfsa.io.timestamp_formats import (
    END_OF_DAY_FORMAT,
    ISO_DATE_FORMAT,
    KNOWN_FORMATS,
    LEADING_YEAR_PATTERN,
    MINUTES_FORMAT,
    SECONDS_PER_DAY,
    UNAMBIGUOUS_FORMATS,
    ClockFormat,
    expand_format,
    find_clock_format,
    get_period_seconds,
    may_match,
)

PARSE_FAILED = np.iinfo(np.int64).min
YEAR_1000_SECONDS = -30_610_224_000  # An earlier year is a misparsed two-digit one.
YEAR_1990_SECONDS = 631_152_000
YEAR_2000_SECONDS = 946_684_800
YEAR_2100_SECONDS = 4_102_444_800
MAX_TIMESTAMP_LENGTH = 100
MAX_CLOCK_FORMATS = 32  # Each is tried on every text that the earlier ones do not match.

DECIMAL_SEPARATORS = (".", ",")
NUMBER_SQL = r"""coalesce(try_cast({0} AS DOUBLE), if(
    regexp_full_match({0}, ' *[-+]?[1-9]\d?\d?(,\d\d\d)+(\.\d*)? *'),
    try_cast(replace({0}, ',', '') AS DOUBLE), NULL))"""
ELAPSED_PATTERN = r" *(-?\d+ days?,? \+?)?-?\d+:\d\d(:\d\d([.,]\d+)?)? *"
ELAPSED_SQL = f"""if(regexp_full_match(x, '{ELAPSED_PATTERN}'),
    epoch_us(try_cast(replace(replace(x, ', ', ' '), ',', '.') AS INTERVAL)), NULL)"""
MINUTES_SQL = rf"""if(regexp_full_match(x, ' *\d+:[0-5]\d([.,]\d+)? *'),
    try((1e6 * (60 * split_part(x, ':', 1)::DOUBLE
        + replace(split_part(x, ':', 2), ',', '.')::DOUBLE))::BIGINT), {ELAPSED_SQL})"""


class Timestamps(NamedTuple):
    ticks: Array
    ticks_per_second: int
    period_seconds: int = 0  # After which timestamps without a date or a year repeat.
    kind: Literal["date", "duration", "number"] = "number"
    origin_seconds: int = 0  # The time that stands for a duration of 0.

    def convert_ticks(self, ticks: Array) -> Array:
        """Convert `ticks` of this unit to datetime64, timedelta64 or plain numbers."""
        is_unix_time = YEAR_1990_SECONDS <= ticks[0] / self.ticks_per_second < YEAR_2100_SECONDS
        if self.kind == "number" and not is_unix_time:
            return ticks
        unit, resolution = ("ns", 10**9) if self.ticks_per_second == 10**9 else ("us", 10**6)
        if ticks.dtype.kind != "f":
            ticks = ticks.astype(np.int64, copy=False)
        scaled = ticks * (resolution // self.ticks_per_second) - self.origin_seconds * resolution
        type_name = "timedelta64" if self.kind == "duration" else "datetime64"
        return np.asarray(scaled.round(), np.int64).view(f"{type_name}[{unit}]")

    @property
    def is_valid(self) -> Array:
        min_ticks = YEAR_1000_SECONDS * 10**6 if self.ticks_per_second == 10**6 else PARSE_FAILED
        is_valid: Array = self.ticks > min_ticks
        return is_valid


class TextColumn(NamedTuple):
    """The texts to parse, as the SQL column `x`."""

    evaluate: Callable[[str], Array]  # Evaluates a SQL expression for each row.
    get_text: Callable[[int], str]


class TimestampError(InputError):
    """A text that no candidate parses."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def create_text_column(texts: list[str]) -> TextColumn:
    # DuckDB takes one string faster than a list. JSON may hold line breaks and lone surrogates.
    joined = "\n".join([x.replace("\n", " ") for x in texts]).encode(errors="replace").decode()

    def evaluate(expression: str) -> Array:
        query = f"SELECT {expression} AS result FROM unnest(string_split($1, chr(10))) AS texts(x)"
        try:
            return np.asarray(
                get_database().cursor().execute(query, [joined]).fetchnumpy()["result"]
            )
        except duckdb.InterruptException, RuntimeError:  # How DuckDB reports Ctrl-C.
            raise KeyboardInterrupt from None

    return TextColumn(evaluate, texts.__getitem__)


def infer_ticks_per_second(number: float) -> int:
    """Return the unit in which `number` is a Unix time between 1990 and 2100, or else 1."""
    units = (10**3, 10**6, 10**9)
    return next((x for x in units if YEAR_1990_SECONDS <= number / x < YEAR_2100_SECONDS), 1)


class TimestampParser:
    """Parser of numbers, of `options.time_format`, and of the known formats."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._candidates: list[str] = []
        self._clocks: list[ClockFormat] = []
        self._mixed_formats: list[str] = []  # Of texts that differ from the first.
        self._is_elapsed = False
        self._first_text = ""

    def parse_column(self, column: TextColumn) -> dict[str, Timestamps]:
        """Parse `column` with each candidate that matches all rows, or raise `TimestampError`."""
        row = 0
        while self.add_example(text := column.get_text(row)):
            results = self.apply_candidates(column)
            matching = {name: x for name, x in results.items() if x.is_valid.all()}
            if matching:
                return self._discard_implausible(matching, column)
            row = max(int(x.is_valid.argmin()) for x in results.values())
        raise TimestampError(self.describe_failure(text), row)

    def apply_candidates(self, column: TextColumn) -> dict[str, Timestamps]:
        return {name: self._apply_candidate(name, column) for name in self._candidates}

    def discard_candidate(self, name: str) -> None:
        self._candidates.remove(name)

    def add_example(self, text: str) -> bool:
        """Extend the formats so that they may match `text`; return whether they changed."""
        text = text.strip()
        if len(text) > MAX_TIMESTAMP_LENGTH or self._has_other_zone(text):
            return False
        clock = find_clock_format(text)
        if clock and clock not in self._clocks and len(self._clocks) < MAX_CLOCK_FORMATS:
            self._clocks.append(clock)
            if self._add_formats(text) or self._find_matching(self._candidates, text):
                return True
            self._clocks.pop()
            return False
        return self._add_formats(text)

    def describe_failure(self, text: str) -> str:
        """Return the reason why `text` is not parsed, as a clause."""
        if not text.strip():
            return "the cell is empty"
        if self._has_other_zone(text):
            return (
                f"{text[:40]!r} has another time zone than earlier times, and an abbreviation may"
                " have several meanings: replace each with its UTC offset, such as +01:00"
            )
        option = format_option("time_format")
        if self._options.time_format:
            return f"{text[:40]!r} does not match {option} {self._options.time_format!r}"
        if self._candidates and text.strip() != self._first_text:
            return f"{text[:40]!r} is not a time in the format of {self._first_text[:40]!r}"
        return f"{text[:40]!r} is not a number or in a known timestamp format: give {option}"

    def _has_other_zone(self, text: str) -> bool:
        clocks = [*self._clocks, find_clock_format(text)]
        return len({clock.zone for clock in clocks if clock and clock.zone}) > 1

    def _add_formats(self, text: str) -> bool:
        is_duration = re.fullmatch(ELAPSED_PATTERN, text) and not re.match(
            r"([01]?\d|2[0-3]):", text
        )
        starts_elapsed = bool(is_duration) and not self._is_elapsed
        if not self._candidates:
            self._first_text = text
            self._is_elapsed = starts_elapsed
            self._candidates = self._select_candidates(text)
            return bool(self._candidates)
        if self._candidates[0] in DECIMAL_SEPARATORS:
            return False
        period_seconds = get_period_seconds(self._candidates[0])
        if period_seconds == SECONDS_PER_DAY and starts_elapsed:
            self._is_elapsed = True
            return True
        if period_seconds or is_number(text):
            return False
        new_formats = [
            x for x in UNAMBIGUOUS_FORMATS if x not in self._candidates + self._mixed_formats
        ]
        matching = self._find_matching(new_formats, text)[:1]
        self._mixed_formats += matching
        return bool(matching)

    def _select_candidates(self, text: str) -> list[str]:
        time_format = self._options.time_format
        if time_format and self._find_matching([time_format], text):
            return [time_format]
        if is_number(text):
            return list(DECIMAL_SEPARATORS)
        if year := LEADING_YEAR_PATTERN.match(text):  # No other known format can match.
            return [ISO_DATE_FORMAT.replace("-", year[1])]
        formats = KNOWN_FORMATS
        if time_format:  # A model's saved format only settles the order of numeric fields.
            formats = [x for x in formats if x in UNAMBIGUOUS_FORMATS or "%b" in x]
        if text.count(":") > 1:
            formats = [x for x in formats if x != MINUTES_FORMAT]
        return self._find_matching(formats, text)

    def _find_matching(self, formats: list[str], text: str) -> list[str]:
        """List the `formats` that match `text`, in one query."""
        formats = [x for x in formats if x == self._options.time_format or may_match(x, text)]
        if not formats or not re.search(r"\w", text):
            return []
        selection = ", ".join(self._build_seconds_sql(x) for x in formats)
        try:
            (seconds,) = create_text_column([text]).evaluate(f"[{selection}]")
        except duckdb.Error:
            raise InputError(
                f"{format_option('time_format')} {self._options.time_format!r} is not a format"
                " such as %d/%m/%Y."
            ) from None
        return [x for x, value in zip(formats, seconds, strict=True) if value > YEAR_1000_SECONDS]

    def _build_seconds_sql(self, time_format: str) -> str:
        sql, ticks_per_second = self._build_sql(time_format, [])
        return f"coalesce({sql} / {ticks_per_second}, {YEAR_1000_SECONDS})"

    def _build_sql(self, time_format: str, mixed_formats: list[str]) -> tuple[str, int]:
        """Return the SQL that parses `x` into ticks, and the ticks per second."""
        period_seconds = get_period_seconds(time_format)
        if time_format.startswith(MINUTES_FORMAT):
            return MINUTES_SQL, 10**6
        if period_seconds == SECONDS_PER_DAY and self._is_elapsed:
            return f"({ELAPSED_SQL} + {YEAR_2000_SECONDS * 10**6})", 10**6
        formats = [x for y in (time_format, *mixed_formats) for x in expand_format(y, self._clocks)]
        text_sql = "x"
        if period_seconds:  # A leap year has every day that a log can name.
            text_sql = "'2000 ' || x"
            formats = [f"%Y {x}" for x in formats]
        # Within one call, DuckDB applies the UTC offset of a row to later rows that have none.
        calls = [
            f"try_strptime({text_sql}, [{', '.join(map(quote_sql_string, group))}])"
            for _, group in groupby(formats or ["%%"], lambda x: "%z" in x)
        ]
        parsed = f"coalesce({', '.join(calls)})"
        has_nanoseconds = any("%n" in x for x in formats)
        ticks_per_second = 10**9 if has_nanoseconds else 10**6
        sql = f"try(epoch_ns({parsed}))" if has_nanoseconds else f"epoch_us({parsed})"
        if any(END_OF_DAY_FORMAT in x for x in formats):
            day_ticks = SECONDS_PER_DAY * ticks_per_second
            sql = f"({sql} + if(regexp_matches(x, '[ T]24:'), {day_ticks}, 0))"
        return sql, ticks_per_second

    def _apply_candidate(self, name: str, column: TextColumn) -> Timestamps:
        if name in DECIMAL_SEPARATORS:
            sql = NUMBER_SQL.format("x" if name == "." else "translate(x, ',.', '.,')")
            digits = re.match(r"\d*", self._first_text)
            ticks_per_second = infer_ticks_per_second(float((digits and digits[0]) or 0))
            if re.fullmatch(r"\d{16,19}", self._first_text):  # A float would round it.
                sql = "try_cast(x AS BIGINT)"
            sql = f"if(isfinite({sql}), {sql}, NULL)"
            period_seconds = 0
        else:
            sql, ticks_per_second = self._build_sql(name, self._mixed_formats)
            period_seconds = 0 if self._is_elapsed else get_period_seconds(name)
        ticks = column.evaluate(f"coalesce({sql}, ({PARSE_FAILED})::BIGINT)")
        timestamps = Timestamps(ticks, ticks_per_second, period_seconds)
        if name in DECIMAL_SEPARATORS:
            return timestamps
        if name.startswith(MINUTES_FORMAT):
            return timestamps._replace(kind="duration")
        if get_period_seconds(name):
            return timestamps._replace(kind="duration", origin_seconds=YEAR_2000_SECONDS)
        return timestamps._replace(kind="date")

    def _discard_implausible(
        self, matching: dict[str, Timestamps], column: TextColumn
    ) -> dict[str, Timestamps]:
        """Choose the decimal separator, unless it is in doubt: 1.234 next to 987 may mean 1234."""
        if tuple(matching) != DECIMAL_SEPARATORS:
            return matching
        if not np.array_equal(matching["."].ticks, matching[","].ticks):
            if decimal := self._options.decimal:
                return {decimal: matching[decimal]}
            if column.evaluate(r"regexp_matches(x, ',|^\d\d\d$')").any():
                return matching
        return {".": matching["."]}
