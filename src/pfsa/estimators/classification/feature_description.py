"""What the two kinds of feature group share: descriptions, intervals and normalisation."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.serialization import parse_array
from pfsa._utils.validation import InputError
from pfsa.multichannel.examples import ChannelName

type Interval = tuple[float, float]  # The start and the stop, as fractions of an example.

FULL_INTERVAL = (0.0, 1.0)
HALF_INTERVALS = ((0.0, 0.5), (0.25, 0.75), (0.5, 1.0))


class FeatureDescription(NamedTuple):
    """The n-gram that one column of the feature matrix counts."""

    channel: ChannelName | tuple[ChannelName, ChannelName]
    feature_name: str
    lag: int
    ngram: tuple[str, ...]


def format_interval(interval: Interval) -> str:
    """Format `interval` as the suffix of a feature name."""
    start, stop = interval
    return "" if interval == FULL_INTERVAL else f", from {start:.0%} to {stop:.0%} of the length"


def parse_interval(values: object) -> Interval:
    """Restore and validate a saved interval."""
    start, stop = parse_array(values, float).tolist()
    if not 0 <= start < stop <= 1:
        raise InputError(f"An interval must lie within [0, 1]; got [{start}, {stop}].")
    return start, stop


def normalize_counts(counts: Array, totals: Array) -> Array:
    """Divide `counts` by `totals`; NaN where an example is too short to contain an n-gram."""
    frequencies: Array = counts / np.where(totals > 0, totals, np.float32(np.nan))
    return frequencies
