"""Estimate an upper limit of the entropy in transitions that are too rare to be observed.

With M(v) the expected probability mass still unseen after v draws, the entropy in nats is the sum
of M(v) / v over all v. A sample of size n gives the terms below n without bias (Zhang 2012). The
numbers of transitions seen once, twice and three times give M, its slope and its curvature at n,
from which the other terms are extrapolated as M(n·(1 + x)) = M(n)·(1 + x·slope / shape)^-shape.
An infinite shape is a uniform tail (Chao, Wang and Jost 2013), and shape = slope is a power law.
"""

import numpy as np
lazy from scipy.special import digamma, hyp2f1

from pfsa._utils.arrays import Array, Floats, Ints

MAX_SHAPE = 50.0  # A uniform tail in effect, and within the accurate range of hyp2f1.


def estimate_unseen_entropy(counts: Ints, weights: Floats, z: float) -> float:
    """Estimate the bits that the Miller-Madow correction omits, at the normal quantile `z`.

    `counts` are those of observed transitions; `weights` is the stationary probability of one
    observation of each.
    """
    entropy_nats = weights @ (counts * (np.log(counts) - digamma(counts)) - 0.5)
    counts_of_counts: Array = np.bincount(counts.clip(max=4), minlength=4)[1:4]
    if counts_of_counts[0]:
        poisson_margins = [z, -z, z] * np.sqrt(counts_of_counts)
        singletons, doubletons, tripletons = counts_of_counts + poisson_margins
        doubletons = max(doubletons, 0) + 1
        unseen_mass = weights[counts == 1].mean() * singletons
        slope = 2 * doubletons / singletons
        curvature = 6 * (tripletons + z**2) / singletons
        inverse_shape = np.clip(curvature / slope**2 - 1, 1 / MAX_SHAPE, None)
        shape = max(1 / inverse_shape, min(slope, MAX_SHAPE))
        entropy_nats += unseen_mass * hyp2f1(shape, 1, shape + 1, 1 - slope / shape) / shape
    return float(entropy_nats / np.log(2))
