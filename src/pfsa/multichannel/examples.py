"""Parsing and encoding of multichannel examples, with numeric or categorical channels."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, Self, Unpack

import numpy as np

from pfsa._inputs.dispatch import is_path_input, read_input
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Ints, as_readonly
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset
from pfsa.io.dataset_encoding import match_file_labels
from pfsa.io.dtypes import is_numeric_data
from pfsa.io.input_warnings import reject_file_names
from pfsa.io.options import ReadKeywords
from pfsa.sequences.encoding import MAX_ALPHABET_SIZE, convert_to_floats, encode_with_symbol_table
from pfsa.sequences.factorization import Factorized, factorize_values
from pfsa.sequences.shapes import RaggedArray, parse_sequences
from pfsa.sequences.symbol_table import SymbolTable, as_label, check_alphabet, sort_labels
lazy from pfsa.io.schema import ReadReference

MAX_CHANNELS = 128
NUMBER_KINDS = ("measurements", "labels")

type NumberKind = Literal["measurements", "labels"]
type NumberKinds = NumberKind | Sequence[NumberKind | None]  # For all channels, or for each.

ChannelName = str | int  # Unnamed channels are numbered from 0.
RawChannels = dict[ChannelName, RaggedArray]  # The concatenated examples of each channel.


class ChannelValues(NamedTuple):
    """The concatenated examples of one channel: floats (NaN if missing) or codes (-1)."""

    values: Array
    lengths: Ints

    def slice_examples(self, start: int, stop: int) -> ChannelValues:
        """Return the examples with indices from `start` up to `stop`."""
        offset = int(self.lengths[:start].sum())
        lengths = self.lengths[start:stop]
        return ChannelValues(self.values[offset : offset + lengths.sum()], lengths)

    def select(self, mask: Array) -> ChannelValues:
        """Return the examples where `mask` is True."""
        return ChannelValues(self.values[np.repeat(mask, self.lengths)], self.lengths[mask])


@dataclass(frozen=True)
class Channel:
    """One variable of the data. It is categorical if it has a `symbol_table`, else numeric."""

    name: ChannelName
    symbol_table: SymbolTable | None

    def encode(self, examples: RaggedArray) -> ChannelValues:
        """Convert `examples` to floats or codes. Unseen labels share one extra code."""
        lengths = examples.lengths.astype(np.int64)
        if self.symbol_table is None:
            return ChannelValues(as_readonly(convert_to_floats(examples.values)), lengths)
        values = examples.values
        if isinstance(values, Factorized):  # Only a file gives factorized values.
            values = match_file_labels(self.symbol_table, values)
        concatenated = RaggedArray(values, lengths.sum(keepdims=True))
        codes = encode_with_symbol_table(self.symbol_table, concatenated).codes
        n_labels = len(self.symbol_table.alphabet)
        return ChannelValues(np.append(np.arange(n_labels), [-1, n_labels])[codes], lengths)

    def add_labels(self, examples: RaggedArray) -> Channel:
        """Return the channel whose alphabet also has the labels of `examples`."""
        if self.symbol_table is None:
            return self
        values = examples.values
        if isinstance(values, Factorized):
            values = match_file_labels(self.symbol_table, values)
        labels = [x for x in factorize_values(values).uniques.values() if x is not None]
        alphabet = sort_labels([*self.symbol_table.alphabet, *map(as_label, labels)])
        return Channel(self.name, SymbolTable(alphabet))

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "alphabet": self.symbol_table and list(self.symbol_table.alphabet),
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        (name,) = check_alphabet([fields["name"]])
        labels = fields["alphabet"]
        return cls(name, None if labels is None else SymbolTable(check_alphabet(labels)))


def read_if_path(
    data: SequenceData, like: ReadReference | None = None, **options: Unpack[ReadKeywords]
) -> SequenceData:
    """Read `data` if it is a path or a list of paths; otherwise return it as a container."""
    if hasattr(data, "nnz"):
        raise InputError("A sparse matrix is not supported: convert it with its `toarray` method.")
    if hasattr(data, "__array__") and not isinstance(data, Sized):
        data = np.asarray(data)
    if isinstance(data, np.ndarray) and data.dtype.kind == "c":
        raise InputError("Complex data not supported: pass its modulus, or its parts as channels.")
    reject_file_names(data)
    if is_path_input(data):
        return read_input(data, like, **options)
    return list(data) if isinstance(data, Iterator) else data


def split_channels(data: Any) -> RawChannels:
    """Regroup examples by channel. An example is a sequence, or a table, dict or list of them."""
    if isinstance(data, Dataset):
        is_multichannel = len(data.channels) > 1
        return {
            name if is_multichannel else 0: RaggedArray(values, data.lengths)
            for name, values in data.channels.items()
        }
    if hasattr(data, "columns"):
        data = data.to_numpy()
    if isinstance(data, str | bytes | Mapping) or not np.iterable(data):
        raise InputError(f"The data must list the examples; got a {type(data).__name__}.")
    if isinstance(data, np.ndarray) and data.ndim in (2, 3) and len(data):
        array = data if data.ndim == 3 else data[:, None]
        n_channels = array.shape[1]
        _check_channel_count(n_channels)
        return {i: _concatenate_examples(array[:, i]) for i in range(n_channels)}
    examples = [_split_example(example) for example in data]
    if not examples:
        raise InputError("The data contains no examples.")
    names = examples[0].keys()
    _check_channel_count(len(names))
    for index, example in enumerate(examples):
        if example.keys() != names:
            raise InputError(f"Example {index} does not have the same channels as the first.")
    return {name: _concatenate_examples([example[name] for example in examples]) for name in names}


def split_table(table: Any) -> RawChannels:
    """Split one recording, a data frame or an array with a column per channel, into channels."""
    columns = _get_columns(table) if hasattr(table, "columns") else dict(enumerate(table.T))
    if not columns:
        raise InputError("The table has no columns.")
    return {name: _concatenate_examples([column]) for name, column in columns.items()}


def infer_channels(raw_channels: RawChannels, numbers: NumberKinds | None = None) -> list[Channel]:
    """Infer each channel's type and alphabet. `numbers` overrides the type of numeric data."""
    n_channels = len(raw_channels)
    kinds = [numbers] * n_channels if numbers is None or isinstance(numbers, str) else numbers
    if not (
        isinstance(kinds, Sequence)
        and len(kinds) == n_channels
        and all(kind in (None, *NUMBER_KINDS) for kind in kinds)
    ):
        raise InputError(
            f"{format_option('numbers')} must be 'measurements' or 'labels', or a list with one"
            f" of these per channel; got {numbers!r}."
        )
    return [
        Channel(name, _infer_symbol_table(examples.values, kind))
        for (name, examples), kind in zip(raw_channels.items(), kinds, strict=True)
    ]


def encode_channels(channels: list[Channel], raw_channels: RawChannels) -> list[ChannelValues]:
    """Encode the data of each channel."""
    matched = match_channels(channels, raw_channels)
    return [channel.encode(examples) for channel, examples in zip(channels, matched, strict=True)]


def match_channels(channels: list[Channel], raw_channels: RawChannels) -> list[RaggedArray]:
    """Find the data of each channel, by name if both sides have names, else by order."""
    names = [channel.name for channel in channels]
    if len(raw_channels) != len(names):
        raise InputError(
            f"The data has {format_count(len(raw_channels), 'channel')}"
            f" and the training data had {len(names)}."
        )
    if set(raw_channels) == set(names):
        return [raw_channels[name] for name in names]
    if list(range(len(names))) not in (names, list(raw_channels)):
        raise InputError(
            f"The data has the channels {list(raw_channels)} and the training data had {names}."
        )
    return list(raw_channels.values())


def has_known_symbols(channels: list[Channel], raw_channels: RawChannels) -> bool:
    """Return whether some channel is numeric, or its data has a label of its alphabet."""
    for channel, examples in zip(channels, match_channels(channels, raw_channels), strict=True):
        if channel.symbol_table is None:
            return True
        alphabet = channel.symbol_table.alphabet
        codes = Channel(channel.name, SymbolTable(alphabet)).encode(examples).values
        if ((codes >= 0) & (codes < len(alphabet))).any():
            return True
    return False


def has_equal_lengths(channel_values: list[ChannelValues]) -> bool:
    """Return whether all channels of each example have the same length."""
    return all(np.array_equal(x.lengths, channel_values[0].lengths) for x in channel_values)


def is_sequence(value: object) -> bool:
    """Return whether `value` is a sized container other than a string."""
    is_sized = isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str | bytes)


def _split_example(example: Any) -> dict[ChannelName, Any]:
    """Split one example into its channels."""
    if isinstance(example, np.str_):  # From an array of strings; unlike `str`, it has `ndim` 0.
        return {0: str(example)}
    if hasattr(example, "columns") or isinstance(example, Mapping):
        return _get_columns(example)
    if not isinstance(example, Sized) or getattr(example, "ndim", 1) not in (1, 2):
        raise InputError("Each example must be a sequence, or a list or table of channels.")
    if isinstance(example, list | tuple) and len(example) <= MAX_CHANNELS:
        is_nested = any(map(is_sequence, example))  # One of the channels may be a string.
    else:
        is_nested = is_sequence(next(iter(example), None))  # type: ignore[call-overload]
    return dict(enumerate(example)) if is_nested else {0: example}


def _get_columns(table: Any) -> dict[ChannelName, Any]:
    """Return the columns of a data frame or a mapping, by channel name."""
    keys = list(getattr(table, "columns", table))
    columns = {key if isinstance(key, int) else str(key): table[key] for key in keys}
    if len(columns) < len(keys):
        raise InputError(f"Each channel must have a distinct name; got {keys}.")
    return columns


def _check_channel_count(n_channels: int) -> None:
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise InputError(
            f"An example must have 1 to {MAX_CHANNELS} channels, not {n_channels:,};"
            " in an array, time is the last axis."
        )


def _concatenate_examples(sequences: Any) -> RaggedArray:
    if isinstance(sequences, list):
        sequences = [x.tolist() if np.ma.isMaskedArray(x) else x for x in sequences]
    values, lengths = parse_sequences(sequences, traces=True)
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if isinstance(values, list) and set(map(type, values)) <= {float, np.float64, np.float32}:
        values = np.array(values, np.float64)
    return RaggedArray(values, lengths)


def _infer_symbol_table(values: Any, kind: str | None) -> SymbolTable | None:
    """Build the symbol table of categorical `values`; return None if they are numeric."""
    if kind != "labels" and isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return None
    factorized = factorize_values(values)
    uniques = [x for x in factorized.uniques.values() if x is not None]
    integers_are_labels = isinstance(values, Factorized | bytes)
    has_only_numbers = all(isinstance(x, Real) for x in uniques)
    if has_only_numbers and is_numeric_data(factorized, kind, integers_are_labels):
        return None
    alphabet = sort_labels(map(as_label, uniques))
    if not 1 <= len(alphabet) <= MAX_ALPHABET_SIZE:
        raise InputError(
            f"A channel must have 1 to {MAX_ALPHABET_SIZE:,} symbols; got {len(alphabet):,}."
        )
    return SymbolTable(alphabet)
