"""Map the labels of a user's data to the integer codes that kernels read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_list
from pfsa.sequences.binning import Bins

Label = str | int


@dataclass(frozen=True)
class SymbolTable:
    """Code i is alphabet[i]; then follow the end code (traces only), missing and unknown codes."""

    alphabet: tuple[Label, ...]
    traces: bool = False
    bins: Bins | None = None
    read_options: Json = field(default_factory=dict, compare=False)  # If read from a file.

    @property
    def end_code(self) -> int:
        """The code of the end of a trace. For streams it equals `missing_code`."""
        return len(self.alphabet)

    @cached_property
    def n_events(self) -> int:
        """The number of events: the symbols and, for traces, the end."""
        return len(self.alphabet) + self.traces

    @property
    def missing_code(self) -> int:
        return self.n_events

    @property
    def unknown_code(self) -> int:
        return self.n_events + 1

    @cached_property
    def dtype(self) -> type[np.integer[Any]]:
        return np.uint8 if self.unknown_code < 256 else np.uint32

    @cached_property
    def label_to_code(self) -> dict[Label | None, int]:
        return {None: self.missing_code} | {label: code for code, label in enumerate(self.alphabet)}

    @cached_property
    def labels(self) -> Array:
        """The alphabet as an array, of objects unless a native dtype preserves every label."""
        array = np.array(self.alphabet)
        typed_labels = [(type(label), label) for label in self.alphabet]
        is_lossless = [(type(label), label) for label in array.tolist()] == typed_labels
        return array if is_lossless else np.array(self.alphabet, object)

    @cached_property
    def is_character_alphabet(self) -> bool:
        """Whether a string is a sequence of these symbols."""
        return self.has_single_character_labels and all(
            isinstance(label, str) for label in self.alphabet
        )

    @cached_property
    def is_digit_alphabet(self) -> bool:
        """Whether a string of digits is a sequence of these symbols, which are integers."""
        return not self.bins and set(self.alphabet) <= set(range(10))

    @cached_property
    def has_single_character_labels(self) -> bool:
        return all(len(str(label)) == 1 for label in self.alphabet)

    def is_symbol(self, codes: Array) -> Array:
        """Return whether each code is a symbol, known or not, rather than an end or a gap."""
        mask: Array = (codes < self.end_code) | (codes == self.unknown_code)
        return mask

    def encode_word(self, word: Any) -> list[int]:
        """Encode a word. None is the end of a trace, and an unknown label is `missing_code`."""
        mapping = self.label_to_code | {None: self.end_code}
        if isinstance(word, str):  # So that "011" also denotes the integers 0, 1, 1.
            mapping = {str(label): code for code, label in enumerate(self.alphabet)} | mapping
        values = check_list("A word", word)
        return [mapping.get(as_label(value), self.missing_code) for value in values]

    def to_json(self) -> Json:
        return {
            "alphabet": list(self.alphabet),
            "traces": self.traces,
            "bins": self.bins and self.bins.to_json(),
            "reading": self.read_options,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        alphabet = check_alphabet(fields["alphabet"])
        if alphabet != sort_labels(alphabet):
            raise InputError("The alphabet is not sorted.")
        bins = Bins.from_json(fields["bins"]) if fields["bins"] else None
        return cls(alphabet, bool(fields["traces"]), bins, dict(fields["reading"]))


def as_label(value: object) -> Label | None:
    """Convert a value to a built-in Python label, or to None if it is missing."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, str | int):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        if np.isnan(value):
            return None
        if value.is_integer():
            return int(value)
        raise InputError(
            f"The value {value} is not an integer, so it cannot be a symbol: give"
            f" {format_option('bins')} to discretise the data."
        )
    raise InputError(f"A symbol is a string, an integer or a boolean, not {type(value).__name__}.")


def is_missing(value: object) -> bool:
    """Return whether a value is None, or a NaN, NA or NaT of any library."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def sort_labels(labels: Iterable[Label | None]) -> tuple[Label, ...]:
    """Sort the distinct labels, with integers before strings."""
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    return tuple(sorted(distinct, key=lambda label: (isinstance(label, str), label)))


def check_alphabet(alphabet: Any) -> tuple[Label, ...]:
    """Validate a user's alphabet, and return its labels in their original order."""
    if not np.iterable(alphabet):
        raise InputError(f"{format_option('alphabet')} must list the symbols, not {alphabet!r}.")
    values = [as_label(value) for value in alphabet]
    labels = tuple(label for label in dict.fromkeys(values) if label is not None)
    if len(labels) < len(values):
        raise InputError(
            f"{format_option('alphabet')} must list each symbol once, and no missing value."
        )
    return labels


def build_column_symbol_table(
    alphabet: Any, n_symbols: int, traces: bool
) -> tuple[SymbolTable, Ints]:
    """Build the symbol table for a user's table, and find the table's column for each code."""
    labels = check_alphabet(
        range(n_symbols) if alphabet is None else check_list("alphabet", alphabet)
    )
    if len(labels) != n_symbols:
        raise InputError(
            f"{format_option('alphabet')} has {len(labels)} symbols and the tables {n_symbols}."
        )
    symbol_table = SymbolTable(sort_labels(labels), traces)
    codes = [*map(symbol_table.label_to_code.__getitem__, labels), symbol_table.end_code]
    return symbol_table, np.argsort(codes[: symbol_table.n_events])
