"""The frequencies of lagged n-grams of labels, or of bins that all examples share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Array, Ints, compute_ragged_indices, find_sorted_indices
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError, check_integer
from pfsa.estimators.classification.feature_description import (
    FULL_INTERVAL,
    HALF_INTERVALS,
    FeatureDescription,
    Interval,
    format_interval,
    normalize_counts,
    parse_interval,
)
from pfsa.multichannel.examples import Channel
from pfsa.multichannel.lagged_features import DiscretizedChannel, LaggedNgramSpec, NgramExtractor
from pfsa.sequences.lagged_ngrams import INVALID_KEY

MAX_NGRAMS = 4096  # The vocabulary of a spec holds its most frequent n-grams.
MIN_NGRAMS = 256  # Up to this size, it also holds those that occur once.
CONTEXT_LENGTHS = (0, 1, 2, 3, 4, 6)
SKIP_GRAM_DELAYS = (2, 3, 4, 8, 16)
MAX_SKIP_GRAM_LABELS = 32  # With more, pairs at one exact distance are too rare to help.
MAX_GAP = 7
END_INTERVALS = ((0.0, 0.125), (0.0, 0.25), (0.75, 1.0), (0.875, 1.0))


class NgramSpec(NamedTuple):
    """A lagged n-gram, and the positions at which it is counted."""

    ngram: LaggedNgramSpec
    interval: Interval = FULL_INTERVAL
    max_gap: int = 0  # The first symbol may lie up to this many positions earlier than its lag.

    def iter_ngrams(self, extractor: NgramExtractor) -> Iterator[Ints]:
        """Yield, for each gap, the n-gram that ends at each position; -1 if it is not counted."""
        first, *others = self.ngram.lags
        for gap in range(self.max_gap + 1):
            lags = first._replace(delay=first.delay + gap), *others
            ngrams = extractor.extract_ngrams(LaggedNgramSpec(lags))
            if self.interval != FULL_INTERVAL:
                ngrams[~_is_in_interval(extractor.get_lengths(self.ngram), self.interval)] = (
                    INVALID_KEY
                )
            yield ngrams


@dataclass(frozen=True, eq=False)
class NgramFeatures:
    """The frequencies of lagged n-grams, with a sorted vocabulary for each spec."""

    specs: list[NgramSpec]
    vocabularies: list[Ints]

    @classmethod
    def fit(cls, specs: list[NgramSpec], extractor: NgramExtractor) -> Self:
        """Build the vocabulary of each spec, and drop the specs that yield no n-gram."""
        vocabularies = {}
        for spec in dict.fromkeys(specs):
            ngrams = np.concatenate([x[x >= 0] for x in spec.iter_ngrams(extractor)])
            uniques, counts = np.unique(ngrams, return_counts=True)
            if len(uniques):
                size = np.clip(np.count_nonzero(counts > 1), MIN_NGRAMS, MAX_NGRAMS)
                vocabularies[spec] = np.sort(uniques[np.argsort(-counts, kind="stable")[:size]])
        return cls(list(vocabularies), list(vocabularies.values()))

    @property
    def feature_counts(self) -> list[int]:
        """The number of features of each spec."""
        return [len(vocabulary) for vocabulary in self.vocabularies]

    def compute_frequencies(self, extractor: NgramExtractor) -> Array:
        """Compute the relative frequencies, with shape (n_examples, n_features)."""
        lengths = extractor.get_lengths(self.specs[0].ngram)
        example_ids = np.repeat(np.arange(len(lengths)), lengths)
        blocks = []
        for spec, vocabulary in zip(self.specs, self.vocabularies, strict=True):
            n_features = len(vocabulary)
            n_columns = n_features + 2  # Out-of-vocabulary n-grams, then invalid ones.
            counts = np.zeros((len(lengths), n_columns), np.float32)
            for ngrams in spec.iter_ngrams(extractor):
                columns = find_sorted_indices(vocabulary, ngrams, n_features + (ngrams < 0))
                keys = example_ids * n_columns + columns
                counts += np.bincount(keys, minlength=counts.size).reshape(counts.shape)
            totals = counts[:, :-1].sum(1, keepdims=True)
            blocks.append(normalize_counts(counts[:, :n_features], totals))
        return np.hstack(blocks)

    def describe_feature(self, spec_index: int, ngram_index: int) -> FeatureDescription:
        spec = self.specs[spec_index]
        lags = spec.ngram.lags
        names = tuple(dict.fromkeys(lag.discretized_channel.channel.name for lag in lags))
        feature_names = dict.fromkeys(lag.discretized_channel.feature_name for lag in lags)
        gap_text = f", up to {spec.max_gap} skipped" if spec.max_gap else ""
        return FeatureDescription(
            channel=names[0] if len(names) == 1 else (names[0], names[1]),
            feature_name=" and ".join(feature_names) + gap_text + format_interval(spec.interval),
            lag=min((lag.delay for lag in lags if lag.delay), default=1),
            ngram=spec.ngram.decode_ngram(self.vocabularies[spec_index][ngram_index]),
        )

    def to_json(self) -> Json:
        return {
            "machines": [spec.ngram.to_json() for spec in self.specs],
            "intervals": [list(spec.interval) for spec in self.specs],
            "max_gaps": [spec.max_gap for spec in self.specs],
            "words": [vocabulary.tolist() for vocabulary in self.vocabularies],
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel]) -> Self:
        rows = zip(fields["machines"], fields["intervals"], fields["max_gaps"], strict=True)
        specs = [
            NgramSpec(
                ngram=LaggedNgramSpec.from_json(lags, channels),
                interval=parse_interval(interval),
                max_gap=check_integer("max_gaps", max_gap, 0, MAX_GAP),
            )
            for lags, interval, max_gap in rows
        ]
        vocabularies = [parse_array(ngrams, int) for ngrams in fields["words"]]
        if not vocabularies or not all(
            0 <= vocabulary.min() <= vocabulary.max() < spec.ngram.n_ngrams
            for spec, vocabulary in zip(specs, vocabularies, strict=True)
        ):
            raise InputError("`words` is empty or has an n-gram that is out of range.")
        return cls(specs, vocabularies)


def build_categorical_specs(channel: Channel, is_positional: bool) -> list[NgramSpec]:
    """Build unigrams by interval; or else contiguous n-grams, skip-grams and gapped pairs."""
    discretized = DiscretizedChannel(channel)
    if is_positional:
        unigram = LaggedNgramSpec.from_delays(discretized)
        return [NgramSpec(unigram, interval) for interval in HALF_INTERVALS + END_INTERVALS]
    n_labels = max(discretized.n_symbols - 1, 2)
    contiguous = [
        LaggedNgramSpec.from_delays(discretized, *range(1, length + 1))
        for length in CONTEXT_LENGTHS
        if length <= 2 or n_labels ** (length + 1) <= MAX_NGRAMS
    ]
    delays = SKIP_GRAM_DELAYS if n_labels <= MAX_SKIP_GRAM_LABELS else ()
    skip_grams = [LaggedNgramSpec.from_delays(discretized, delay) for delay in delays]
    gapped_pair = NgramSpec(LaggedNgramSpec.from_delays(discretized, 1), max_gap=MAX_GAP)
    return [*map(NgramSpec, contiguous + skip_grams), gapped_pair]


def _is_in_interval(lengths: Ints, interval: Interval) -> Array:
    """Return whether each position overlaps `interval` of its example."""
    example_ids, positions = compute_ragged_indices(lengths)
    start, stop = np.multiply.outer(interval, lengths)[:, example_ids]
    mask: Array = (start < positions + 1) & (positions < stop)
    return mask
