"""The tail distribution of a statistic's maximum, from its maxima over held-out normal segments.

A maximum over a segment absorbs the dependence between nearby positions. Its logarithm is fitted by
a Gumbel distribution, whose scale is called the spread here. That gives a power-law tail, with the
inverse of the spread as its exponent. A threshold lies beyond the few dozen observed maxima, so
each kind of statistic has a `TailPrior` for that extrapolation.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa.stats.tail import TailDistribution

GUMBEL_STD = np.pi / np.sqrt(6)
OUTLIER_BITS = 12  # A maximum is an outlier if this improbable for the training data as a whole.
MIN_SEGMENTS = 4
RANK_MARGIN_BITS = 2


class TailPrior(NamedTuple):
    """The conversion of an observed spread to that of the tail."""

    drift: float  # The spread due to changes over time that the training data does not show.
    factor: float | None = None  # For a bounded statistic, whose tail is lighter than a power law.
    min_spread: float = 0.0
    max_spread: float = np.inf

    def adjust_spread(self, spread: float) -> float:
        spread = max(spread, self.min_spread)
        # The error of the estimate grows with the spread, and an underestimate raises the false
        # positive rate more than an overestimate lowers it. So a heavy tail gets a margin.
        spread *= 1 + spread if self.factor is None else self.factor
        return min(float(np.hypot(spread, self.drift)), self.max_spread)


def estimate_spread(maxima: Floats) -> float:
    """Estimate the Gumbel scale of the logarithms of `maxima`, by the method of moments."""
    return float(np.log(maxima).std() / GUMBEL_STD)


def drop_rare_event(maxima: Floats, prior: TailPrior) -> Floats:
    """Drop the largest of the consecutive `maxima` and its neighbours, where they are outliers.

    Only one event is dropped: what occurs twice in the normal data will occur again.
    """
    is_near_peak = abs(np.arange(len(maxima)) - maxima.argmax()) <= 1
    if np.count_nonzero(~is_near_peak) < MIN_SEGMENTS:
        return maxima
    bits = fit_maximum_tail(maxima[~is_near_peak], prior)(maxima)
    kept: Floats = maxima[~is_near_peak | (bits < np.log2(len(maxima)) + OUTLIER_BITS)]
    return kept


def fit_maximum_tail(maxima: Floats, prior: TailPrior) -> TailDistribution:
    """Fit the tail, with no observed maximum much less probable than its rank implies."""
    spread = estimate_spread(maxima)
    location = np.log(maxima).mean() - np.euler_gamma * spread
    spread = prior.adjust_spread(spread)
    ranks = np.append(2 ** np.arange(len(maxima).bit_length()), len(maxima))
    quantiles, indices = np.unique(np.sort(maxima)[-ranks], return_index=True)
    fitted_bits = (np.log(quantiles) - location) / (spread * np.log(2))
    empirical_bits = np.log2(len(maxima) / ranks[indices]) + RANK_MARGIN_BITS
    bits = np.minimum(fitted_bits, empirical_bits)
    return TailDistribution.from_power_law(quantiles, bits, exponent=1 / spread)
