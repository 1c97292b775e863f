"""Limits on the rate of a trace's events, from the timestamps of the training traces.

The rate is an exponentially weighted count of the recent events, in each of `WINDOW_SECONDS`. Like
a burst, it is scored by its ratio to the largest normal count.
"""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Floats, Ints, as_readonly
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.times import convert_to_seconds
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly.trace_kernels import BURST_PSEUDOCOUNT, N_WINDOWS, fill_peak_counts
from pfsa.estimators.anomaly.trace_screening import MIN_NORMAL_FREQUENCY, find_separated_values
from pfsa.io.dataset import Dataset
from pfsa.stats.tail import compute_threshold

MIN_RATE_LIMIT = 2.0


class RateLimits(NamedTuple):
    """The normal rates of events, and the excess over them that raises an alarm."""

    max_counts: Floats  # By window: the count that nearly all normal traces stay within.
    limit: float  # The ratio to `max_counts` at which the score reaches the threshold.

    @classmethod
    def fit(cls, seconds: Floats, lengths: Ints, false_positive_rate: float) -> Self:
        """Fit to traces of `lengths` events, whose concatenated timestamps are `seconds`."""
        peaks = compute_peak_counts(seconds, lengths)
        # A few fast traces in the training data set neither the normal counts nor the limit.
        n_rare = min(ceil(MIN_NORMAL_FREQUENCY * len(peaks)), len(peaks) - 1)
        max_counts = np.sort(peaks, axis=0)[-n_rare - 1]
        ratios = (peaks + BURST_PSEUDOCOUNT) / (max_counts + BURST_PSEUDOCOUNT)
        log_ratios = np.log2(ratios.max(1))
        log_ratios[find_separated_values(log_ratios)] = 0
        # Fewer traces than this cannot raise the limit: their tail is too uncertain.
        false_positive_rate = max(false_positive_rate, 1 / len(peaks))
        limit = 2 ** compute_threshold(log_ratios, false_positive_rate)
        return cls(max_counts, max(limit, MIN_RATE_LIMIT))

    def merge(self, other: Self) -> Self:
        """Combine two limits into one that accepts what either accepts."""
        max_counts = np.maximum(self.max_counts, other.max_counts)
        return type(self)(max_counts, max(self.limit, other.limit))

    def to_json(self) -> Json:
        return {"max_counts": self.max_counts.tolist(), "limit": self.limit}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        max_counts = parse_array(fields["max_counts"], float)
        limit = float(fields["limit"])
        if not (max_counts.shape == (N_WINDOWS,) and (max_counts >= 0).all() and limit > 1):
            raise InputError(
                f"`rates` must have {N_WINDOWS} non-negative `max_counts` and a `limit` above 1."
            )
        return cls(max_counts, limit)


def get_timestamps(data: Dataset) -> Floats | None:
    """Get the time of each event in seconds; None if there is none, or it is a row number."""
    times = data.times
    if times is None:
        return None
    is_row_number = times.dtype.kind in "iuf" and np.median(np.diff(np.sort(times), prepend=0)) == 1
    return None if is_row_number else convert_to_seconds(times)


def compute_peak_counts(seconds: Floats, lengths: Ints) -> Floats:
    """Compute the highest count of each trace in each window."""
    peaks = np.zeros((len(lengths), N_WINDOWS))
    lengths = as_readonly(lengths.astype(np.int64))
    fill_peak_counts(as_readonly(seconds), lengths, np.empty(N_WINDOWS), peaks)
    return peaks
