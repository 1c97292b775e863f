"""Define the read options. A model saves them, so a file in the same format needs none."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import (
    Any,
    Literal,
    NamedTuple,
    Self,
    SupportsIndex,
    TypedDict,
    get_args,
)

from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer
from pfsa.sequences.binning import MAX_BINS, Bins, SupportsBinning

DEFAULT_BINS = 4

type SymbolUnit = Literal["chars", "words", "lines", "bytes", "templates"]
type NumberMeaning = Literal["labels", "measurements"]
type FormatName = Literal[
    "text", "fasta", "abbadingo", "csv", "jsonl", "json", "fastq", "xes", "wav", "ts"
]
type DecimalSeparator = Literal[".", ","]
type ColumnKey = str | int  # A column's name, or its number from 1.

OPTION_CHOICES = {
    "symbols": get_args(SymbolUnit.__value__),
    "numbers": get_args(NumberMeaning.__value__),
    "format": get_args(FormatName.__value__),
    "decimal": get_args(DecimalSeparator.__value__),
}
LIST_OPTIONS = (
    "missing",
    "metadata_columns",
    "column",
    "group_by",
    "order_by",
    "where",
    "running",
    "end_symbols",
    "long_wait",
)
CONDITION_OPTIONS = ("where", "running")
UNSAVED_OPTIONS = ("bins", "traces", "metadata_columns", "running", "end_symbols")
BOOLEAN_OPTIONS = ("join_lines", "join_files", "traces", "header", "collapse_repeats")
TABLE_OPTIONS = (
    "column",
    "columns",
    "group_by",
    "order_by",
    "time_format",
    "sheet",
    "header",
    "where",
    "count",
)


type BinsLike = SupportsIndex | Iterable[float] | Bins | SupportsBinning
"""A number of bins, their edges, or a `Quantizer`."""


class ReadKeywords(TypedDict, total=False):
    """The keyword arguments of `pfsa.read` and `pfsa.scan`: one for each field of `ReadOptions`."""

    format: FormatName | None
    encoding: str | None
    symbols: SymbolUnit | None
    separator: str | None
    join_lines: bool | None
    join_files: bool | None
    traces: bool | None
    bins: BinsLike | None
    numbers: NumberMeaning | None
    decimal: DecimalSeparator | None
    missing: str | float | Sequence[str | float] | None
    column: ColumnKey | Sequence[ColumnKey] | None
    columns: str | None
    group_by: ColumnKey | Sequence[ColumnKey] | None
    order_by: ColumnKey | Sequence[ColumnKey] | None
    time_format: str | None
    where: str | Sequence[str] | Mapping[str, object] | None
    running: str | Sequence[str] | Mapping[str, object] | None
    end_symbols: str | int | Sequence[str | int] | None
    count: ColumnKey | None
    label: ColumnKey | None
    metadata_columns: ColumnKey | Sequence[ColumnKey] | None
    sheet: str | None
    header: bool | None
    pattern: str | None
    long_wait: float | Sequence[float] | None
    collapse_repeats: bool | None


class LogTemplates(NamedTuple):
    """What `symbols="templates"` learns from a log, and applies to later input."""

    header_pattern: str = ""  # A regular expression for the fields before the message.
    messages: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        try:
            header_pattern = re.compile(fields["header_pattern"]).pattern
            return cls(header_pattern, tuple(map(str, fields["messages"])))
        except re.error, LookupError, TypeError:
            raise InputError("`templates` must be those that a model saved.") from None


@dataclass(frozen=True)
class ReadOptions:
    """The options of `pfsa.read`, which documents each. None or () means inferred."""

    format: str | None = None
    encoding: str | None = None
    symbols: str | None = None
    separator: str | None = None
    join_lines: bool | None = None
    join_files: bool | None = None
    traces: bool | None = None
    bins: BinsLike | None = None
    numbers: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    columns: str | None = None
    group_by: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    time_format: str | None = None
    where: tuple[str, ...] = ()  # Each is COLUMN=VALUE.
    running: tuple[str, ...] = ()  # Each is COLUMN=VALUE.
    end_symbols: tuple[str, ...] = ()
    count: str | None = None
    label: str | None = None
    metadata_columns: tuple[str, ...] = ()  # Never inferred to be the column of symbols.
    sheet: str | None = None
    header: bool | None = None
    pattern: str | None = None
    long_wait: tuple[float, ...] = ()  # In seconds, ascending.
    collapse_repeats: bool | None = None
    templates: LogTemplates | None = None  # Learned, so it has no keyword.

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate and normalise keyword arguments, or the options of a saved model."""
        validated: Json = {}
        for name, value in keywords.items():
            if name not in (names := [field.name for field in fields(cls)]):
                raise InputError(f"{name} is not a read option; choose from {', '.join(names)}.")
            if value is None:
                continue
            if name in OPTION_CHOICES and value not in OPTION_CHOICES[name]:
                choices = " ".join(OPTION_CHOICES[name])
                raise InputError(f"{format_option(name)} must be one of: {choices}; got {value!r}.")
            if name in CONDITION_OPTIONS and isinstance(value, Mapping):
                value = [f"{key}={x}" for key, values in value.items() for x in _as_list(values)]
            if name in LIST_OPTIONS:
                value = tuple(map(str, _as_list(value)))
                value = _parse_wait_thresholds(value) if name == "long_wait" else value
            elif name == "bins" and isinstance(value, int | float | str):
                value = check_integer("bins", value, 2, MAX_BINS)
            elif name == "templates":
                value = LogTemplates.from_json(value)
            elif name != "bins":
                value = bool(value) if name in BOOLEAN_OPTIONS else str(value)
            validated[name] = value
        options = cls(**validated)
        if options.encoding is not None:
            _check_encoding(options.encoding)
        for name in CONDITION_OPTIONS:
            if invalid_conditions := [x for x in getattr(options, name) if x and "=" not in x]:
                raise InputError(
                    f"{format_option(name)} must be COLUMN=VALUE; got {invalid_conditions[0]!r}."
                )
        if options.separator == "":
            raise InputError(
                f"{format_option('separator')} must not be empty;"
                f" {format_option('symbols', 'chars')} reads one symbol per character."
            )
        if options.separator and options.symbols not in (None, "words"):
            raise InputError(
                f"Give {format_option('separator')} or"
                f" {format_option('symbols', options.symbols)}, not both."
            )
        if options.column and options.columns:
            raise InputError(
                f"Give {format_option('column')} or {format_option('columns')}, not both."
            )
        if options.bins is not None and options.numbers == "labels":
            raise InputError(
                f"{format_option('bins')} discretises numeric values, so it cannot be used with"
                f" {format_option('numbers', 'labels')}."
            )
        return options

    @property
    def requests_numeric(self) -> bool:
        return self.bins is not None or self.numbers == "measurements"

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """The column and value of each entry of `where`. An empty entry selects every row."""
        return split_conditions(self.where)

    @property
    def table_options(self) -> list[str]:
        """The names of the specified options that require a table."""
        return [name for name in TABLE_OPTIONS if getattr(self, name) not in (None, ())]

    @property
    def specified_options(self) -> Json:
        """The options that are set."""
        return {
            name: x
            for name, x in vars(self).items()
            if x is not None and (name not in LIST_OPTIONS or x)
        }

    def with_defaults(self, defaults: Self) -> Self:
        """Return these options, with the unset ones taken from `defaults`."""
        return replace(defaults, **self.specified_options)

    def to_json(self) -> Json:
        """Serialise the options that a model saves; its symbol table has `bins` and `traces`."""
        saved = {
            name: list(value) if name in LIST_OPTIONS else value
            for name, value in self.specified_options.items()
            if name not in UNSAVED_OPTIONS
        }
        if len(self.order_by) == 1:
            (saved["order_by"],) = self.order_by
        if self.templates:
            saved["templates"] = self.templates._asdict()
        return saved


def split_conditions(conditions: Iterable[str]) -> list[tuple[str, str]]:
    """Split each non-empty condition COLUMN=VALUE into its column and value."""
    pairs = (condition.split("=", 1) for condition in conditions if condition)
    return [(column.strip(), value.strip()) for column, value in pairs]


def normalize_column_name(name: str) -> str:
    """Fold the case and whitespace of a column name."""
    return " ".join(name.split()).casefold()


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this rejects codecs such as base64.
    except LookupError, ValueError:
        raise InputError(
            f"{format_option('encoding')} must name a text encoding, such as utf-8 or cp1252;"
            f" got {encoding!r}."
        ) from None


def find_column(names: list[str], name: str) -> int | None:
    """Return the index of the column with this name (in any case) or else this number."""
    normalized_name = normalize_column_name(name)
    matches = [i for i, x in enumerate(names) if x == name] or [
        i for i, x in enumerate(names) if normalize_column_name(x) == normalized_name
    ]
    if len(matches) > 1:
        numbers = " or ".join(str(i + 1) for i in matches[:5])
        raise InputError(f"Several columns are named {name!r}: give the number, {numbers}.")
    if not matches and re.fullmatch(r"-?[1-9]\d{0,8}", name) and abs(int(name)) <= len(names):
        return int(name) - 1 if int(name) > 0 else len(names) + int(name)
    return matches[0] if matches else None


def _parse_wait_thresholds(values: tuple[str, ...]) -> tuple[float, ...]:
    with suppress(ValueError):
        thresholds = sorted(set(map(float, values)))
        if all(0 < threshold < math.inf for threshold in thresholds):
            return tuple(thresholds)
    raise InputError(
        f"{format_option('long_wait')} must be a number of seconds above 0;"
        f" got {', '.join(values)}."
    )
