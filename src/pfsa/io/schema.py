"""Derive from a model's training data how a new file is to be read."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.io.counted_dataset import get_rows
from pfsa.io.dataset import Dataset
from pfsa.io.options import LogTemplates, ReadOptions, normalize_column_name
from pfsa.io.source import InputSource
from pfsa.sequences.binning import Bins
from pfsa.sequences.factorization import Factorized
from pfsa.sequences.symbol_table import SymbolTable

NON_LOG_OPTIONS = {"format", "symbols", "column", "columns", "group_by", "separator"}
WHOLE_LINE_PATTERN = "(?P<event>.+)"
FORMAT_INDEPENDENT_OPTIONS = ("missing", "numbers", "decimal", "long_wait", "collapse_repeats")


@runtime_checkable
class HasSymbolTable(Protocol):
    """A model, an estimator or a summary."""

    @property
    def symbol_table(self) -> SymbolTable | None: ...


type ReadReference = HasSymbolTable | SymbolTable | Dataset | Json
"""What `like` accepts: a model, its symbol table, data read before, or saved read options."""


@dataclass(frozen=True)
class ReferenceSchema:
    """The read options and value types of the reference that was passed as `like`."""

    read_options: ReadOptions = field(default_factory=ReadOptions)
    label_strings: frozenset[str] = frozenset()  # Empty for numeric data.
    is_numeric: bool = False
    traces: bool | None = None
    bins: Bins | None = None

    @classmethod
    def from_reference(cls, like: ReadReference | None) -> Self:
        """Build the schema of a model, a symbol table, a dataset or saved read options."""
        if isinstance(like, HasSymbolTable):
            like = like.symbol_table
        if isinstance(like, SymbolTable):
            return cls(
                read_options=ReadOptions.from_keywords(like.read_options),
                label_strings=frozenset(() if like.bins else map(str, like.alphabet)),
                is_numeric=bool(like.bins),
                traces=like.traces,
                bins=like.bins,
            )
        if isinstance(like, Dataset):
            channels = get_rows(like).channels
            categorical = [x for x in channels.values() if isinstance(x, Factorized)]
            labels = {x for values in categorical for x in values.uniques.values() if x is not None}
            return cls(
                read_options=ReadOptions.from_keywords(like.read_options.to_json()),
                label_strings=frozenset(map(str, labels)),
                is_numeric=not categorical,
                traces=like.traces,
                bins=like.read_options.bins if isinstance(like.read_options.bins, Bins) else None,
            )
        if not isinstance(like, dict | None):
            raise InputError(f"`like` must be a model or a Dataset; got {type(like).__name__}.")
        return cls(ReadOptions.from_keywords(like or {}))

    def open_source(
        self, path: Path, user_options: ReadOptions, name: str | None = None
    ) -> InputSource:
        """Open `path` in the user's encoding, else the saved one unless it is evidently UTF-8."""
        source = InputSource(path, name)
        source.encoding = user_options.encoding
        if not source.encoding and self.read_options.encoding:
            text = codecs.getincrementaldecoder("utf-8")("replace").decode(source.leading_bytes)
            if text.isascii() or "\ufffd" in text:
                source.encoding = self.read_options.encoding
        return source

    def resolve_templates(self, user_options: ReadOptions) -> ReadOptions:
        """Translate `symbols="templates"` to the options that read each message as one symbol."""
        if user_options.symbols != "templates":
            return user_options
        templates = self.read_options.templates or LogTemplates()
        options = replace(user_options, symbols=None, templates=templates)
        pattern = self.resolve_pattern(options)
        if pattern is None and options.with_defaults(self.read_options).table_options:
            return replace(options, symbols="lines", numbers="labels")
        return replace(options, pattern=pattern or WHOLE_LINE_PATTERN)

    def resolve_pattern(self, user_options: ReadOptions) -> str | None:
        """Return the user's log pattern, or else the saved one unless an option excludes it."""
        if (
            user_options.pattern is not None
            or user_options.specified_options.keys() & NON_LOG_OPTIONS
        ):
            return user_options.pattern
        return self.read_options.pattern

    def merge_table_options(
        self, user_options: ReadOptions, find_column: Callable[[str], int | None]
    ) -> ReadOptions:
        """Merge the saved options, but `where` and `count` only if the table has their columns."""
        saved = self.read_options
        where = [f"{name}={x}" for name, x in saved.conditions if find_column(name) is not None]
        has_counts = saved.count and find_column(saved.count) is not None
        saved = replace(saved, where=tuple(where), count=saved.count if has_counts else None)
        return replace(self, read_options=saved).merge_saved_options(user_options, is_table=True)

    def merge_saved_options(self, user_options: ReadOptions, is_table: bool) -> ReadOptions:
        """Complete `user_options` with the saved options that apply to this type of file."""
        saved = self.read_options
        is_log = user_options.pattern is not None
        was_log = saved.pattern is not None
        if is_log != was_log or is_table != (bool(saved.table_options) and not was_log):
            saved = ReadOptions(
                **{name: getattr(saved, name) for name in FORMAT_INDEPENDENT_OPTIONS}
            )
        elif not is_table:
            saved = replace(saved, symbols=None)  # Only a hint: the text may have another unit.
        elif user_options.column or user_options.columns:
            has_same_column = [*map(normalize_column_name, user_options.column)] == [
                *map(normalize_column_name, saved.column)
            ]
            separator = saved.separator if has_same_column else None
            saved = replace(saved, column=(), columns=None, symbols=None, separator=separator)
            saved = saved if has_same_column else replace(saved, templates=None)
        if user_options.symbols not in (None, "words"):
            saved = replace(saved, separator=None)
        if user_options.separator:
            saved = replace(saved, symbols=None)
        if user_options.bins is not None:
            saved = replace(saved, numbers=None)
        return user_options.with_defaults(replace(saved, traces=self.traces, format=None))
