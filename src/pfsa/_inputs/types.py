"""The types of the arguments that many public functions share."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Protocol, runtime_checkable

from pfsa.io.options import BinsLike
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import Label, SymbolTable

__all__ = ["BinsLike", "SequenceData", "SupportsEncoding"]


@runtime_checkable
class SupportsEncoding(Protocol):
    """Data that is not in memory and encodes itself: a lazy dataset or a summary."""

    def encode_for_learning(
        self, traces: bool, alphabet: Iterable[Label] | None, bins: BinsLike | None
    ) -> EncodedSequences: ...

    def encode_for_scoring(self, symbol_table: SymbolTable) -> EncodedSequences: ...


type SequenceData = Iterable[Any] | PathLike[str] | SupportsEncoding | EncodedSequences
"""One sequence or several: strings, lists, arrays, a `Dataset`, paths, or the result of `scan`."""
