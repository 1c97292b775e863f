"""Attribution of a classifier's margins to channels, lags and n-grams.

The contribution of an n-gram to a class is its weight times the difference between the square root
of its frequency in that class and the mean over the classes. The contributions sum to the margin
of a typical example of the class.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.validation import InputError
from pfsa.estimators.classification.features import FeatureGroup, SaxFeatures
from pfsa.estimators.classification.linear_model import LinearModel
from pfsa.estimators.classification.sax import BIN_NAMES, NGRAM_LENGTH
from pfsa.models.construction import build_model_from_counts
from pfsa.models.markov_chain import build_markov_chain
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.multichannel.lagged_features import LaggedNgramSpec
from pfsa.sequences.label_formatting import format_label
from pfsa.sequences.symbol_table import SymbolTable

MAX_LISTED = 5  # Transitions per class; also channels and lags in the summary.
NOMINAL_SAMPLE_SIZE = 1_000_000  # Converts frequencies to counts.


class _NgramDistribution(NamedTuple):
    """One class's n-gram frequencies for the spec at `spec_index` of a feature group."""

    group: FeatureGroup
    spec_index: int
    frequencies: Array


@dataclass(frozen=True)
class TransitionContribution:
    """An n-gram that is more or less frequent in one class than in the others.

    Attributes
    ----------
    label : hashable
        The class label.
    channel : str, int or tuple
        The channel name, or a pair of names for an n-gram over two channels.
    feature_name : str
        The discretised quantity, such as "value" or "change".
    lag : int
        The spacing of the symbols, in samples.
    word : tuple of str
        The n-gram: the context symbols, then the next symbol.
    frequency : float
        The relative frequency of the n-gram in the class.
    elsewhere : float
        Its mean relative frequency in the other classes.
    margin_fraction : float
        Its contribution as a fraction of the class's margin.
    """

    label: Any
    channel: Any
    feature_name: str
    lag: int
    word: tuple[str, ...]
    frequency: float
    elsewhere: float
    margin_fraction: float
    _distribution: _NgramDistribution = field(repr=False, compare=False)

    def __str__(self) -> str:
        *context, symbol = self.word
        transition = f"{', '.join(context)} -> {symbol}" if context else symbol
        return (
            f"{_format_name(self.label)}: {transition} is {self.frequency:.1%} of the steps,"
            f" against {self.elsewhere:.1%}"
            f" (channel {_format_name(self.channel)}, lag {self.lag}, {self.feature_name})"
        )

    def machine(self) -> PFSA:
        """Build the Markov chain of the class's n-gram frequencies for this feature and lag.

        Returns
        -------
        PFSA
            A model of every `lag`-th symbol or bin index.

        Raises
        ------
        InputError
            If the n-gram spans two channels.
        """
        group, spec_index, frequencies = self._distribution
        if isinstance(group, SaxFeatures):
            base = len(BIN_NAMES)
            symbol_table = SymbolTable(tuple(range(base)))
            ngram_length = NGRAM_LENGTH
            ngrams: Ints = np.arange(len(frequencies))
        else:
            spec = group.specs[spec_index].ngram
            base = spec.target.n_symbols
            symbol_table = _build_symbol_table(spec)
            ngram_length = len(spec.lags)
            ngrams = group.vocabularies[spec_index]
        counts = np.round(frequencies * NOMINAL_SAMPLE_SIZE).astype(np.int64)
        _, edges = build_markov_chain(base**ngram_length + ngrams, counts, base, ngram_length - 1)
        provenance: Provenance = {"method": "dmarkov", "history": ngram_length - 1}
        return build_model_from_counts(symbol_table, edges, provenance)[0]


class Explanation(NamedTuple):
    """The features that separate a classifier's classes.

    Attributes
    ----------
    channels : dict
        The fraction of the margins that each channel or pair of channels gives, largest first.
    lags : dict of int to float
        The fraction of the margins that each lag gives, largest first.
    transitions : list of TransitionContribution
        For each class, up to five n-grams with the largest contributions, largest first.
    """

    channels: dict[Any, float]
    lags: dict[int, float]
    transitions: list[TransitionContribution]

    def __str__(self) -> str:
        top_by_class = {_format_name(x.label): x for x in reversed(self.transitions)}
        lines = [
            f"Channels: {_format_fractions(self.channels)}",
            f"Lags: {_format_fractions(self.lags)}",
            *map(str, reversed(top_by_class.values())),
        ]
        return "\n".join(lines)


def build_explanation(
    groups: list[FeatureGroup], classes: Array, model: LinearModel
) -> Explanation:
    """Compute each feature's contribution to each class, and sum them by channel and by lag."""
    frequencies = model.class_frequencies
    sqrt_frequencies = np.sqrt(frequencies.astype(np.float64))
    contributions = model.weights.T * (sqrt_frequencies - sqrt_frequencies.mean(0))
    # A block is the range of feature columns that belongs to one n-gram spec.
    blocks = [(group, i) for group in groups for i in range(len(group.feature_counts))]
    block_splits = np.cumsum([0, *(size for group in groups for size in group.feature_counts)])
    block_contributions = np.add.reduceat(contributions.sum(0), block_splits[:-1]).clip(0)
    block_fractions = block_contributions / max(block_contributions.sum(), 1e-30)
    channels = Counter[Any]()
    lags = Counter[Any]()
    for (group, spec_index), fraction in zip(blocks, block_fractions, strict=True):
        description = group.describe_feature(spec_index, 0)
        channels.update({description.channel: float(fraction)})
        lags.update({description.lag: float(fraction)})

    transitions = []
    other_class_frequencies = (frequencies.sum(0) - frequencies) / (len(classes) - 1)
    for class_index, label in enumerate(classes.tolist()):
        class_contributions = contributions[class_index]
        n_listed = min(MAX_LISTED, (class_contributions > 0).sum())
        for column in np.argsort(-class_contributions, kind="stable")[:n_listed]:
            block = int(block_splits.searchsorted(column, "right")) - 1
            start, stop = block_splits[block : block + 2]
            group, spec_index = blocks[block]
            description = group.describe_feature(spec_index, column - start)
            block_frequencies = frequencies[class_index, start:stop]
            transition = TransitionContribution(
                label=label,
                channel=description.channel,
                feature_name=description.feature_name,
                lag=description.lag,
                word=description.ngram,
                frequency=float(frequencies[class_index, column]),
                elsewhere=max(float(other_class_frequencies[class_index, column]), 0),
                margin_fraction=float(class_contributions[column] / class_contributions.sum()),
                _distribution=_NgramDistribution(group, spec_index, block_frequencies),
            )
            transitions.append(transition)
    return Explanation(dict(channels.most_common()), dict(lags.most_common()), transitions)


def _build_symbol_table(spec: LaggedNgramSpec) -> SymbolTable:
    target = spec.target
    if any(lag.discretized_channel != target for lag in spec.lags):
        raise InputError("The n-gram spans two channels, and a PFSA models only one.")
    return target.channel.symbol_table or SymbolTable(
        tuple(range(target.n_symbols)), bins=target.bins
    )


def _format_fractions(fractions: dict[Any, float]) -> str:
    largest = list(fractions.items())[:MAX_LISTED]
    return ", ".join(f"{_format_name(name)} ({fraction:.0%})" for name, fraction in largest)


def _format_name(name: Any) -> str:
    return " and ".join(map(_format_name, name)) if isinstance(name, tuple) else format_label(name)
