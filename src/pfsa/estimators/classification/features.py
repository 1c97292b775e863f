"""The classifier's features: relative n-gram frequencies, in groups that are selected together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.estimators.classification.feature_description import (
    FULL_INTERVAL,
    FeatureDescription,
    normalize_counts,
    parse_interval,
)
from pfsa.estimators.classification.ngram_features import (
    NgramFeatures,
    NgramSpec,
    build_categorical_specs,
)
from pfsa.estimators.classification.sax import (
    BIN_NAMES,
    N_NGRAMS,
    NGRAM_LENGTH,
    NORMAL_QUARTILES,
    SaxSpec,
    count_sax_ngrams,
)
from pfsa.estimators.classification.sax_specs import build_sax_specs
from pfsa.multichannel.examples import Channel, ChannelValues, has_equal_lengths
from pfsa.multichannel.lagged_features import (
    DiscretizedChannel,
    Lag,
    LaggedNgramSpec,
    NgramExtractor,
    select_channel_pairs,
)
from pfsa.sequences.binning import Bins

MAX_SAX_FILTERS = 160  # Over all channels.
MIN_SAX_FILTERS_PER_CHANNEL = 6
MAX_SAX_SPAN = 1 << 20  # The limit of a saved window size, step or lag.
MAX_PAIRED_SYMBOLS = 64  # Channels with larger alphabets are not paired.
N_AMPLITUDE_BINS = 8


@dataclass(frozen=True, eq=False)
class SaxFeatures:
    """The frequencies of the SAX trigrams of one numeric channel."""

    channel: Channel
    specs: list[SaxSpec]

    @property
    def feature_counts(self) -> list[int]:
        """The number of features of each spec."""
        return [N_NGRAMS] * len(self.specs)

    def compute_frequencies(self, extractor: NgramExtractor) -> Array:
        """Compute the relative frequencies, with shape (n_examples, n_features)."""
        counts = count_sax_ngrams(extractor.channel_values[self.channel.name], self.specs)
        return normalize_counts(counts, np.einsum("ijk->ij", counts)[..., None]).reshape(
            len(counts), -1
        )

    def describe_feature(self, spec_index: int, ngram_index: int) -> FeatureDescription:
        spec = self.specs[spec_index]
        bin_indices = np.unravel_index(ngram_index, [len(BIN_NAMES)] * NGRAM_LENGTH)
        return FeatureDescription(
            channel=self.channel.name,
            feature_name=spec.feature_name,
            lag=spec.lag,
            ngram=tuple(BIN_NAMES[index] for index in bin_indices),
        )

    def to_json(self) -> Json:
        return {
            "channel": self.channel.name,
            "waveforms": [[x.window_size, x.differences, x.step, x.lag] for x in self.specs],
            "is_local": [spec.is_local for spec in self.specs],
            "intervals": [list(spec.interval) for spec in self.specs],
            "edges": [list(spec.edges) for spec in self.specs],
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel]) -> Self:
        (channel,) = (x for x in channels if x.name == fields["channel"] and not x.symbol_table)
        columns = (fields[key] for key in ("waveforms", "is_local", "intervals", "edges"))
        specs = [
            SaxSpec(*parse_array(waveform, int).tolist())._replace(
                is_local=bool(is_local),
                interval=parse_interval(interval),
                edges=tuple(parse_array(edges, float).reshape(len(BIN_NAMES) - 1).tolist()),
            )
            for waveform, is_local, interval, edges in zip(*columns, strict=True)
        ]
        if not specs or not all(map(_is_valid_sax_spec, specs)):
            raise InputError("`waveforms` has an invalid window size, order, step or lag.")
        return cls(channel, specs)


FeatureGroup = SaxFeatures | NgramFeatures


def build_channel_groups(
    channels: list[Channel], channel_values: list[ChannelValues], is_positional: bool
) -> list[FeatureGroup]:
    """Build a group per channel: label n-grams if it is categorical, else SAX trigrams.

    They are counted in intervals if `is_positional`, and otherwise in the whole example.
    """
    extractor = NgramExtractor(channels, channel_values)
    groups: list[FeatureGroup] = []
    max_filters = max(MAX_SAX_FILTERS // len(channels), MIN_SAX_FILTERS_PER_CHANNEL)
    for channel, values in zip(channels, channel_values, strict=True):
        if channel.symbol_table:
            specs = build_categorical_specs(channel, is_positional)
            groups.append(NgramFeatures.fit(specs, extractor))
        else:
            groups.append(SaxFeatures(channel, build_sax_specs(values, max_filters, is_positional)))
    return [group for group in groups if group.feature_counts]


def build_channel_pair_groups(
    channels: list[Channel], channel_values: list[ChannelValues]
) -> list[FeatureGroup]:
    """Build one group of joint bigrams of channel pairs, on labels or signs of differences."""
    sign_bins = Bins((0.0,), differences=1)
    discretized = [DiscretizedChannel(x, None if x.symbol_table else sign_bins) for x in channels]
    is_aligned = has_equal_lengths(channel_values)
    eligible = [x for x in discretized if is_aligned and x.n_symbols <= MAX_PAIRED_SYMBOLS]
    specs = [
        NgramSpec(LaggedNgramSpec((Lag(first, 1), Lag(second, 1), Lag(first, 0), Lag(second, 0))))
        for first, second in select_channel_pairs(eligible)
    ]
    group = NgramFeatures.fit(specs, NgramExtractor(channels, channel_values))
    return [group] if group.feature_counts else []


def build_amplitude_groups(
    channels: list[Channel], channel_values: list[ChannelValues]
) -> list[FeatureGroup]:
    """Build a group per numeric channel: unigrams and bigrams on bins common to all examples."""
    extractor = NgramExtractor(channels, channel_values)
    groups: list[FeatureGroup] = []
    for channel, (values, lengths) in zip(channels, channel_values, strict=True):
        if channel.symbol_table:
            continue
        specs = []
        for differences in (0, 1):
            if np.isfinite(Bins((), differences).compute_differences(values, lengths)).any():
                bins = Bins.from_values(values, lengths, N_AMPLITUDE_BINS, differences=differences)
                discretized = DiscretizedChannel(channel, bins)
                specs.append(NgramSpec(LaggedNgramSpec.from_delays(discretized)))
                specs.append(NgramSpec(LaggedNgramSpec.from_delays(discretized, 1)))
        groups.append(NgramFeatures.fit(specs, extractor))
    return [group for group in groups if group.feature_counts]


def parse_feature_group(fields: Json, channels: list[Channel]) -> FeatureGroup:
    """Restore and validate a saved feature group."""
    group_class = SaxFeatures if "waveforms" in fields else NgramFeatures
    return group_class.from_json(fields, channels)


def migrate_feature_group(fields: Json) -> Json:
    """Add the fields that a group of format version 1 lacks, with the values that it implies."""
    if "waveforms" in fields:
        n_specs = len(fields["waveforms"])
        added: Json = {"is_local": [True] * n_specs, "edges": [NORMAL_QUARTILES] * n_specs}
    else:
        n_specs = len(fields["machines"])
        added = {"max_gaps": [0] * n_specs}
    return fields | added | {"intervals": [FULL_INTERVAL] * n_specs}


def _is_valid_sax_spec(spec: SaxSpec) -> bool:
    spans = (spec.window_size, spec.step, spec.lag)
    return 0 <= spec.differences <= 2 and all(1 <= span <= MAX_SAX_SPAN for span in spans)
