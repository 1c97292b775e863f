"""Estimate the differences between groups, with confidence intervals."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from pfsa._utils.arrays import Floats
from pfsa.analysis.group_comparison.design import StudyDesign

CONFIDENCE_LEVEL = 0.95
MAX_MARGIN = 2  # Extends the interval of any difference of probabilities to [-1, 1].


class EffectSizes(NamedTuple):
    """The difference and its confidence interval, by column."""

    difference: Floats
    low: Floats
    high: Floats


def estimate_effect_sizes(
    design: StudyDesign, probabilities: Floats, weights: Floats, means: Floats
) -> EffectSizes:
    """Estimate the second of two groups minus the first, or else the highest minus the lowest.

    `means` is by [group, column]. The variance is a cluster-robust estimate from the influence of
    each subject on the difference, so a subject in both groups gives a paired comparison.
    """
    columns = np.arange(means.shape[1])
    if len(means) > 2:
        reference_group = np.nan_to_num(means, nan=2).argmin(0)
        comparison_group = np.nan_to_num(means, nan=-1).argmax(0)
    else:
        reference_group = np.zeros_like(columns)
        comparison_group = np.ones_like(columns)
    influence = np.zeros(probabilities.shape)
    group_sizes = []
    for sign, group in (-1, reference_group), (1, comparison_group):
        group_weights = weights * (design.group_index[:, None] == group)
        leverage = group_weights / group_weights.sum(0).clip(1e-300)
        residuals = probabilities - means[group, columns]
        # The HC2 correction: a unit's leverage on the mean shrinks its residual.
        influence += sign * leverage * residuals / np.sqrt((1 - leverage).clip(1e-9))
        group_sizes.append(np.count_nonzero(group_weights, 0))
    n_units = len(probabilities)
    subject_indicator = csr_array((np.ones(n_units), (design.subject_index, np.arange(n_units))))
    standard_error = np.sqrt(((subject_indicator @ influence) ** 2).sum(0))
    degrees_of_freedom = np.minimum(*group_sizes) - 1
    margin = stdtrit(degrees_of_freedom.clip(1), (1 + CONFIDENCE_LEVEL) / 2) * standard_error
    margin[degrees_of_freedom < 1] = MAX_MARGIN
    difference = means[comparison_group, columns] - means[reference_group, columns]
    return EffectSizes(
        difference, low=(difference - margin).clip(-1), high=(difference + margin).clip(max=1)
    )
