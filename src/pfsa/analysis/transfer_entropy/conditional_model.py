"""A model of one stream whose state includes lagged symbols of other streams."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, Ints, find_sorted_indices
from pfsa._utils.formatting import format_count
from pfsa._utils.serialization import Json, Serializable, parse_array
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.backoff import build_unigram_backoff, fill_symbol_probabilities
from pfsa.multichannel.discretization import DiscreteSeries, Discretizer, LaggedInput
from pfsa.multichannel.examples import Channel, ChannelName
from pfsa.multichannel.lagged_features import DiscretizedChannel
from pfsa.sequences.binning import MAX_LAG, Bins
from pfsa.sequences.label_formatting import format_label
from pfsa.sequences.symbol_table import Label


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalMachine(Serializable):
    """A machine for one stream, whose state consists of lagged symbols of several streams.

    `pfsa.learn_conditional` creates instances.

    Attributes
    ----------
    discretizer : Discretizer
        The alphabet or the bins of each stream.
    target : int
        The index of the predicted stream.
    lagged_inputs : tuple of (int, int)
        The stream index and the lag of each symbol in a state.
    contexts : ndarray of shape (n_states, n_inputs)
        The code of each input in each state. The rows are sorted.
    counts : ndarray of shape (n_states, n_symbols)
        The count of each symbol of the target in each state.
    gain : float
        The transfer entropy from the other streams, in bits per symbol.
    """

    discretizer: Discretizer
    target: int
    lagged_inputs: tuple[LaggedInput, ...]
    contexts: Ints
    counts: Ints
    gain: float

    @property
    def inputs(self) -> list[tuple[ChannelName, int]]:
        """The stream name and the lag of each symbol in a state."""
        return [
            (self.discretizer.discretized_channels[stream].channel.name, lag)
            for stream, lag in self.lagged_inputs
        ]

    @property
    def alphabet(self) -> list[Label]:
        """The symbols of the target, or its bin indices if it is numeric."""
        return self._get_labels(self.target)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.counts)

    @cached_property
    def states(self) -> list[tuple[Label | None, ...]]:
        """The symbols at the `inputs` in each state; None if missing or before the start."""
        labels = [[*self._get_labels(stream), None] for stream, _ in self.lagged_inputs]
        return [
            tuple(map(list.__getitem__, labels, row, strict=True)) for row in self.contexts.tolist()
        ]

    @cached_property
    def probabilities(self) -> Floats:
        """The relative frequencies, of shape (n_states, n_symbols)."""
        frequencies: Floats = self.counts / self.counts.sum(1, keepdims=True)
        return frequencies

    def predict_proba(self, streams: SequenceData) -> Floats:
        """Predict the distribution of each symbol of the target.

        Parameters
        ----------
        streams : list, dict, array, data frame or Dataset
            The same streams as in the training data, of any common length.

        Returns
        -------
        ndarray of shape (length, n_symbols)
            Row i is the smoothed distribution of symbol i, given the past of all streams.
        """
        return self._smoothed_probabilities[
            self._find_states(self.discretizer.transform(streams)), :-1
        ]

    def surprise(self, streams: SequenceData) -> Floats:
        """Compute the surprisal of each symbol of the target.

        Parameters
        ----------
        streams : list, dict, array, data frame or Dataset
            The same streams as in the training data, of any common length.

        Returns
        -------
        ndarray of shape (length,)
            The surprisal in bits, or NaN where the target is missing.
        """
        data = self.discretizer.transform(streams)
        symbols = data.channel_values[self.target].values
        probabilities = self._smoothed_probabilities[self._find_states(data), symbols]
        return np.where(symbols < 0, np.nan, -np.log2(probabilities))

    def log_loss(self, streams: SequenceData) -> float:
        """Compute the mean surprisal of the target.

        Parameters
        ----------
        streams : list, dict, array, data frame or Dataset
            The same streams as in the training data, of any common length.

        Returns
        -------
        float
            The log loss in bits per symbol.
        """
        surprisals = self.surprise(streams)
        if np.isnan(surprisals).all():
            raise InputError("The data holds no symbols.")
        return float(np.nanmean(surprisals))

    def to_json(self) -> Json:
        """Serialise the machine.

        Returns
        -------
        dict
            The JSON fields that `from_json` reads.
        """
        discretized_channels = self.discretizer.discretized_channels
        return {
            "streams": [
                item.channel.to_json() | {"bins": item.bins and item.bins.to_json()}
                for item in discretized_channels
            ],
            "target": self.target,
            "sources": [list(lagged_input) for lagged_input in self.lagged_inputs],
            "contexts": self.contexts.ravel().tolist(),
            "counts": self.counts.ravel().tolist(),
            "gain": self.gain,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        """Deserialise a machine.

        Parameters
        ----------
        fields : dict
            The result of `to_json`.

        Returns
        -------
        ConditionalMachine
            The machine.
        """
        discretized_channels = []
        for stream in fields["streams"]:
            channel = Channel.from_json(stream)
            bins = None if channel.symbol_table else Bins.from_json(stream["bins"])
            discretized_channels.append(DiscretizedChannel(channel, bins))
        discretizer = Discretizer(discretized_channels)
        max_index = len(discretized_channels) - 1
        target = check_integer("target", fields["target"], 0, max_index)
        lagged_inputs = tuple(
            (check_integer("stream", stream, 0, max_index), check_integer("lag", lag, 1, MAX_LAG))
            for stream, lag in fields["sources"]
        )
        counts = parse_array(fields["counts"], int).reshape(-1, discretizer.alphabet_sizes[target])
        contexts = parse_array(fields["contexts"], int).reshape(len(counts), len(lagged_inputs))
        max_codes = [discretizer.alphabet_sizes[stream] for stream, _ in lagged_inputs]
        is_in_range = (contexts >= 0) & (contexts <= max_codes)
        if counts.min() < 0 or not counts.any(1).all() or not is_in_range.all():
            raise InputError("The states or their counts are malformed.")
        return cls(
            discretizer=discretizer,
            target=target,
            lagged_inputs=lagged_inputs,
            contexts=contexts,
            counts=counts,
            gain=float(fields["gain"]),
        )

    def __repr__(self) -> str:
        name = format_label(self.discretizer.discretized_channels[self.target].channel.name)
        inputs = ", ".join(f"{format_label(stream)} at lag {lag}" for stream, lag in self.inputs)
        states = format_count(self.n_states, "state")
        return (
            f"Machine for {name} given {inputs or 'nothing'}: {states};"
            f" the other streams add {self.gain:.3f} bits per symbol"
        )

    @cached_property
    def _smoothed_probabilities(self) -> Floats:
        """The smoothed table, with an extra row and column for an unseen state and label."""
        n_states, n_symbols = self.counts.shape
        state, symbol = self.counts.nonzero()
        backoff_model = build_unigram_backoff(
            n_states, state, symbol, self.counts[state, symbol], n_symbols
        )
        rows, symbols = np.indices((n_states + 1, n_symbols + 1)).reshape(2, -1)
        probabilities = np.empty(len(rows))
        fill_symbol_probabilities(backoff_model, rows, symbols, probabilities)
        return probabilities.reshape(n_states + 1, n_symbols + 1)

    def _find_states(self, data: DiscreteSeries) -> Ints:
        """Find the state at each position, or -1, by matching prefixes of the sorted contexts."""
        states: Ints = np.zeros(len(data.channel_values[0].values), np.int64)
        prefixes = np.zeros(self.n_states, np.int64)
        for lagged_input, codes in zip(self.lagged_inputs, self.contexts.T, strict=True):
            base = data.append_input(states, lagged_input)
            prefix_keys, prefixes = np.unique(prefixes * base + codes, return_inverse=True)
            states = find_sorted_indices(prefix_keys, states)
        return states

    def _get_labels(self, stream: int) -> list[Label]:
        discretized = self.discretizer.discretized_channels[stream]
        symbol_table = discretized.channel.symbol_table
        return list(symbol_table.alphabet if symbol_table else range(discretized.n_symbols))
