"""Pearson's chi-squared test of homogeneity for two samples."""

from collections.abc import Mapping

lazy from scipy.special import chdtrc

from pfsa._utils.jit import inner_kernel

MIN_EXPECTED_COUNT = 5
YATES_CORRECTION = 0.5


@inner_kernel
def compute_pearson_term(
    count: float, pooled_count: float, fraction: float, correction: float = 0.0
) -> float:
    """Compute the contribution of one outcome to Pearson's statistic for two samples.

    The outcome occurs `count` times in the first sample and `pooled_count` times in both. The first
    sample is `fraction` of both. `correction` is the continuity correction.
    """
    deviation = max(abs(count - fraction * pooled_count) - correction, 0.0)
    return deviation**2 / (fraction * (1 - fraction) * pooled_count)


def compute_homogeneity_p_value(
    first_counts: Mapping[int, int], second_counts: Mapping[int, int]
) -> float:
    """Compute the p-value of the hypothesis that two histograms have the same distribution.

    Outcomes too rare for the test are merged into one cell, which gets Yates's correction.
    """
    first_size = sum(first_counts.values())
    second_size = sum(second_counts.values())
    total_size = first_size + second_size
    fraction = first_size / total_size
    min_pooled_count = MIN_EXPECTED_COUNT * total_size / min(first_size, second_size)
    statistic = 0.0
    n_cells = 0
    rare_count = 0
    rare_pooled_count = 0
    for outcome in first_counts.keys() | second_counts.keys():
        count = first_counts.get(outcome, 0)
        pooled_count = count + second_counts.get(outcome, 0)
        if pooled_count >= min_pooled_count:
            statistic += compute_pearson_term(count, pooled_count, fraction, 0.0)
            n_cells += 1
        else:
            rare_count += count
            rare_pooled_count += pooled_count
    if rare_pooled_count:
        statistic += compute_pearson_term(rare_count, rare_pooled_count, fraction, YATES_CORRECTION)
        n_cells += 1
    return float(chdtrc(n_cells - 1, statistic)) if n_cells > 1 else 1.0
