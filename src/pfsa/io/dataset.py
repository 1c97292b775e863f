"""Define `Dataset`, the result of `pfsa.read`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import overload

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_row_offsets, concatenate_ranges
from pfsa._utils.formatting import format_count
from pfsa._utils.validation import InputError
from pfsa.io.compound_symbols import combine_channels
from pfsa.io.metadata import LazyMetadata, fetch_subset, store_result
from pfsa.io.options import ReadOptions, split_conditions
from pfsa.sequences.factorization import Factorized, factorize_values, take_values
from pfsa.sequences.symbol_table import Label, is_missing, sort_labels

MAX_LISTED_LABELS = 8

ChannelValues = Factorized | Floats  # Categorical (None is missing) or numeric (NaN is missing).


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Sequences read from files or data frames, with their ids, times and class labels.

    Every learner and model accepts a dataset. Iteration yields each sequence as an array, and
    `len` is the number of sequences. Indexing with a slice, indices or a boolean mask gives the
    dataset of those sequences. Numeric values are stored raw; a learner discretises them
    with `read_options.bins`. A dataset owns its data: it pickles, and later changes to its files
    do not affect it. With the `count` option, it behaves as if each row were repeated, but stores
    the row once.

    Attributes
    ----------
    channels : dict of str to Factorized or ndarray
        The concatenated sequences of each column that was read.
    lengths : ndarray of shape (n_sequences,)
        The number of events in each sequence.
    read_options : ReadOptions
        The options of `pfsa.read`, including those inferred from the data.
    description : str
        How the input was read, such as "text, one symbol per line".
    metadata : LazyMetadata
        The fetchers behind `ids`, `times`, `labels` and `column`.
    repeats : ndarray of shape (n_events,) or None
        With `collapse_repeats`, the run length of each symbol.
    """

    channels: dict[str, ChannelValues]
    lengths: Ints
    read_options: ReadOptions
    description: str
    metadata: LazyMetadata = field(default_factory=LazyMetadata)
    repeats: Ints | None = None

    @cached_property
    def values(self) -> ChannelValues:
        """The concatenated sequences of the only channel, or of several as compound symbols.

        Returns
        -------
        Factorized or ndarray of shape (n_events,)
            Categorical values as codes and unique labels, or numeric values as floats.

        Raises
        ------
        InputError
            If the dataset has several channels, and one is numeric.
        """
        return _reduce_to_one_channel(self.channels)

    @property
    def shape(self) -> tuple[int]:
        """The number of sequences. With it, scikit-learn splits a dataset into datasets.

        Returns
        -------
        tuple of int
        """
        return (len(self),)

    @property
    def traces(self) -> bool:
        """Whether each sequence has a start and an end.

        Returns
        -------
        bool
        """
        return bool(self.read_options.traces)

    @property
    def is_numeric(self) -> bool:
        """Whether any channel is numeric rather than categorical.

        Returns
        -------
        bool
        """
        return not all(isinstance(x, Factorized) for x in self._get_stored_channels().values())

    @cached_property
    def ids(self) -> Array:
        """The id of each sequence.

        Returns
        -------
        ndarray of shape (n_sequences,)
            The name of its group, record or file, or else its number from 1.
        """
        ids = self.metadata.ids()
        return np.arange(1, len(self.lengths) + 1) if ids is None else ids

    @cached_property
    def times(self) -> Array | None:
        """The time of each event.

        Dates and Unix times are datetime64, in UTC if they name a zone. Elapsed times, and times
        that name no day or no year, are timedelta64. Other numbers stay numbers.

        Returns
        -------
        ndarray of shape (n_events,) or None
            Concatenated over the sequences (see `split`); None without readable timestamps.
        """
        return self.metadata.times()

    @cached_property
    def lines(self) -> Array | None:
        """The original line of each event, if the events are message templates.

        Returns
        -------
        ndarray of shape (n_events,) or None
            Concatenated over the sequences (see `split`); None without `symbols="templates"`.
        """
        return self.metadata.lines()

    @cached_property
    def time_texts(self) -> Array | None:
        """The timestamp of each event, as written in the file.

        Returns
        -------
        ndarray of str, of shape (n_events,), or None
            Concatenated over the sequences (see `split`); None if the data has no timestamps.
        """
        return self.metadata.time_texts()

    @cached_property
    def running(self) -> Array | None:
        """Whether each trace is still running, by the options `running` and `end_symbols`.

        Returns
        -------
        ndarray of bool, of shape (n_sequences,), or None
            None without those options.
        """
        options = self.read_options
        if not (options.running or options.end_symbols):
            return None
        is_running = np.zeros(len(self), np.bool_)
        for name, value in split_conditions(options.running):
            is_running |= _match_texts(self.column(name), {value})
        if options.end_symbols:
            is_complete = self.lengths > 0
            last_values = decode_values(self.values)[self.lengths.cumsum()[is_complete] - 1]
            is_complete[self.lengths > 0] = _match_texts(last_values, set(options.end_symbols))
            is_running |= ~is_complete
        return is_running

    @cached_property
    def labels(self) -> Array | None:
        """The class label of each sequence.

        Returns
        -------
        ndarray of shape (n_sequences,) or None
            The labels that the `label` option selects; None without that option.
        """
        return self.metadata.labels()

    def column(self, name: str) -> Array:
        """Return each sequence's value in another column of the table.

        Parameters
        ----------
        name : str
            The name of a column, or of a group in a log's `pattern`.

        Returns
        -------
        ndarray of shape (n_sequences,)

        Raises
        ------
        InputError
            If there is no such column, or its value changes within a sequence.
        """
        return self.metadata.column(name)

    def split(self, flat: Array) -> list[Array]:
        """Split an array with one entry per event into one array per sequence.

        Parameters
        ----------
        flat : ndarray of shape (n_events,)
            For example, `times` or `repeats`.

        Returns
        -------
        list of ndarray
            Views of `flat`, with the sizes in `lengths`.
        """
        return [flat[start:stop] for start, stop in pairwise([0, *self.lengths.cumsum().tolist()])]

    def sequences(self, channel: str | None = None) -> list[Array]:
        """Return the sequences of one channel.

        Parameters
        ----------
        channel : str, optional
            A key of `channels`. By default, the sequences are those of `values`.

        Returns
        -------
        list of ndarray
            Labels, with None for a missing value; or floats, with NaN.
        """
        return self.split(decode_values(self.values if channel is None else self.channels[channel]))

    def parse_labels(self, tokens: list[str]) -> list[Label]:
        """Convert strings, such as command-line arguments, to labels of this dataset.

        Parameters
        ----------
        tokens : list of str
            The labels as text.

        Returns
        -------
        list of labels
            For each token, the label with that text. An unknown token stays a string, unless it
            is an integer and the data is numeric or has integer labels.
        """
        values = _reduce_to_one_channel(self._get_stored_channels())
        labels = values.uniques.values() if isinstance(values, Factorized) else [0]
        has_integers = any(type(label) is int for label in labels)
        token_to_label = {str(label): label for label in labels if label is not None}
        return [
            token_to_label.get(x, int(x) if has_integers and x.removeprefix("-").isdecimal() else x)
            for x in tokens
        ]

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, key: int) -> Array: ...

    @overload
    def __getitem__(self, key: slice | list[int] | Array) -> Dataset: ...

    def __getitem__(self, key: int | slice | list[int] | Array) -> Array | Dataset:
        rows = np.arange(len(self))[key]
        if rows.ndim == 0:
            return decode_values(self[rows[None]].values)
        lengths = self.lengths[rows]
        events = concatenate_ranges(compute_row_offsets(self.lengths)[rows], lengths)
        metadata = LazyMetadata(
            ids=store_result(self.ids[rows]),
            labels=partial(fetch_subset, rows, self.metadata.labels),
            column=partial(fetch_subset, rows, self.metadata.column),
            times=partial(fetch_subset, events, self.metadata.times),
            lines=partial(fetch_subset, events, self.metadata.lines),
            time_texts=partial(fetch_subset, events, self.metadata.time_texts),
        )
        channels = {name: take_values(values, events) for name, values in self.channels.items()}
        repeats = None if self.repeats is None else self.repeats[events]
        return Dataset(channels, lengths, self.read_options, self.description, metadata, repeats)

    def __iter__(self) -> Iterator[Array]:
        return iter(self.sequences())

    def __repr__(self) -> str:
        noun = "trace" if self.traces else "sequence"
        channels = self._get_stored_channels()
        contents = [self._describe_channel(values) for values in channels.values()]
        if len(contents) > 1:
            contents = [f"{name}: {x}" for name, x in zip(channels, contents, strict=True)]
        return f"{format_count(len(self), noun)}, {'; '.join(contents)}"

    def _get_stored_channels(self) -> dict[str, ChannelValues]:
        """Return channels with the same names, types and unique values, at no cost."""
        return self.channels

    def _describe_channel(self, values: ChannelValues) -> str:
        if isinstance(values, Factorized):
            missing_codes = [code for code, label in values.uniques.items() if label is None]
            n_missing = sum(int(np.count_nonzero(values.codes == code)) for code in missing_codes)
        else:
            n_missing = int(np.count_nonzero(np.isnan(values)))
        return describe_contents(values, len(values), n_missing)


def decode_values(values: ChannelValues) -> Array:
    """Convert a channel to a plain array of labels or floats."""
    if not isinstance(values, Factorized):
        return values
    uniques = list(values.uniques.values())
    types = set(map(type, uniques))
    has_native_dtype = (
        types == {bool} or types == {float} or (types == {int} and max(map(abs, uniques)) < 1 << 63)
    )
    lookup_table = np.array(uniques, None if has_native_dtype else object)
    return lookup_table.take(values.map_codes(list(range(len(uniques))), np.uint32))


def _match_texts(values: Array, texts: set[str]) -> Array:
    """Return whether each value is written as one of `texts`. A missing value is empty."""

    def is_match(value: object) -> bool:
        if isinstance(value, bool):
            return str(value).lower() in map(str.lower, texts)
        return ("" if is_missing(value) else str(value)) in texts

    factorized = factorize_values(values)
    return factorized.map_codes(list(map(is_match, factorized.uniques.values())), np.uint8) > 0


def _reduce_to_one_channel(channels: dict[str, ChannelValues]) -> ChannelValues:
    if len(channels) == 1:
        return next(iter(channels.values()))
    categorical = [values for values in channels.values() if isinstance(values, Factorized)]
    if len(categorical) < len(channels):
        raise InputError(f"Numeric data must have one column; got {len(channels)}.")
    return combine_channels(categorical)


def describe_contents(values: ChannelValues, size: int, n_missing: int) -> str:
    """Summarise a channel of `size` events that has the unique values of `values`."""
    if isinstance(values, Factorized):
        alphabet = sort_labels(values.uniques.values())
        preview = [
            repr(x[:17] + "..." if isinstance(x, str) and len(x) > 20 else x)
            for x in alphabet[:MAX_LISTED_LABELS]
        ]
        if len(alphabet) > MAX_LISTED_LABELS:
            preview.append("...")
        summary = format_count(size - n_missing, "symbol")
        summary += f", alphabet of {len(alphabet):,} ({' '.join(preview)})"
    else:
        summary = format_count(size - n_missing, "numeric value")
    return f"{summary}, {n_missing:,} missing"
