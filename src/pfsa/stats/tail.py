"""Tail probabilities and thresholds of anomaly scores, estimated from held-out normal data."""

from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError

N_FOLDS = 5
MIN_SCALE = 0.05  # If normal scores are constant, a small excess is already improbable.
MIN_QUANTILE_COUNT = 4  # The scores at or above the highest quantile, if the sample allows it.
MIN_EXCEEDANCES = 12
THRESHOLD_MARGIN = 1e-9  # Keeps rounding error from turning a tie into an alarm.


class TailDistribution(NamedTuple):
    """The survival function of normal scores, as -log2 of the tail probability.

    It is interpolated between quantiles. Above the highest, it is a generalised Pareto tail fitted
    to the largest scores: nearly exponential if they are many, and heavier if they are too few to
    determine the rate.
    """

    quantiles: Floats
    neg_log2_probabilities: Floats  # By quantile.
    scale: float  # The mean excess of the largest scores.
    n_exceedances: float  # The number of those scores, which is the exponent of the tail.

    @classmethod
    def fit(cls, normal_scores: Floats) -> Self:
        """Estimate the quantiles at tail probabilities 1, 1/2, 1/4, ... and the tail above them."""
        sorted_scores = np.sort(normal_scores)
        n_scores = len(sorted_scores)
        exponents = np.arange(max(int(np.log2(n_scores / MIN_QUANTILE_COUNT)), 1) + 1)
        quantiles = np.unique(sorted_scores[n_scores - np.maximum(n_scores >> exponents, 1)])
        tail_counts = n_scores - sorted_scores.searchsorted(quantiles)
        n_exceedances = min(max(int(np.sqrt(n_scores)), MIN_EXCEEDANCES), n_scores // 2)
        scale = float(sorted_scores[-n_exceedances:].mean() - sorted_scores[-n_exceedances - 1])
        return cls(
            quantiles=quantiles,
            neg_log2_probabilities=np.log2((n_scores + 1) / tail_counts),
            scale=max(scale, MIN_SCALE),
            n_exceedances=n_exceedances,
        )

    @classmethod
    def from_power_law(cls, quantiles: Floats, bits: Floats, exponent: float) -> Self:
        """Build a distribution whose tail beyond the positive `quantiles` falls as x^-exponent."""
        return cls(quantiles, bits, float(quantiles[-1]) / exponent, exponent)

    def __call__(self, scores: Floats) -> Floats:
        """Compute -log2 of the tail probability of each score."""
        excess = np.maximum(scores - self.quantiles[-1], 0) / self.scale
        upper_tail = self.n_exceedances * np.log2(1 + excess / self.n_exceedances)
        lower_tail = np.minimum(scores - self.quantiles[0], 0)
        interpolated: Floats = np.interp(scores, self.quantiles, self.neg_log2_probabilities)
        result: Floats = interpolated + upper_tail + lower_tail
        return result

    def to_json(self) -> Json:
        return {
            "scores": self.quantiles.tolist(),
            "bits": self.neg_log2_probabilities.tolist(),
            "scale": self.scale,
            "support": self.n_exceedances,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        tail = cls(
            quantiles=parse_array(fields["scores"], float),
            neg_log2_probabilities=parse_array(fields["bits"], float),
            scale=float(fields["scale"]),
            n_exceedances=float(fields["support"]),
        )
        has_quantiles = len(tail.quantiles) == len(tail.neg_log2_probabilities) > 0
        if not (has_quantiles and tail.scale > 0 and tail.n_exceedances > 0):
            raise InputError("The tail distribution of the scores is malformed.")
        return tail


def compute_default_false_positive_rate(n_normal: int, min_rate: float = 0.002) -> float:
    """Choose a rate high enough that a few outliers among normal items do not mask anomalies."""
    return float(np.clip(4 / n_normal, min_rate, 0.01))


def compute_threshold(normal_scores: Floats, false_positive_rate: float) -> float:
    """Compute the score that a new normal item exceeds with at most `false_positive_rate`.

    If the sample is too small to contain that quantile, it is extrapolated from the maximum.
    """
    rank = false_positive_rate * (len(normal_scores) + 1)  # Counted from the largest score.
    if rank >= 1:
        return float(np.sort(normal_scores)[-int(rank)]) + THRESHOLD_MARGIN
    return float(normal_scores.max() - TailDistribution.fit(normal_scores).scale * np.log(rank))
