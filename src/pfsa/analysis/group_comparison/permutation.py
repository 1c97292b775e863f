"""Test many probabilities at once for group differences, by permutation.

The statistic of a probability is a weighted analysis of variance within blocks. The maximum of the
statistics detects one large difference, and their sum many small ones; the same permutations
calibrate the more extreme of the two. The p-value of each probability is adjusted by Westfall and
Young's step-down method, and is never below the global p-value.
"""

import numpy as np
from scipy.sparse import csr_array

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.progress import report_progress
from pfsa.analysis.group_comparison.design import StudyDesign

BATCH_CELLS = 1 << 19  # Cells of the largest array for one batch of permutations.
TIE_FACTOR = 1 - 1e-9  # Statistics that differ only by rounding count as ties.


def run_permutation_test(
    design: StudyDesign, probabilities: Floats, weights: Floats, n_permutations: int, seed: int
) -> tuple[float, Floats]:
    """Compute the global p-value, and the adjusted one of each column of [unit, column] tables."""
    if not probabilities.size:
        return 1.0, np.empty(0)
    statistic = PermutationStatistic(design, probabilities, weights)
    rng = np.random.default_rng(seed)
    observed = statistic(design.group_index[None])
    order = observed[0].argsort(kind="stable")
    thresholds = TIE_FACTOR * observed[0, order]
    global_statistics = [np.c_[observed.max(1), observed.sum(1)]]
    exceedance_counts = np.ones(len(order))
    batch_size = 1 + BATCH_CELLS // max(probabilities.shape)
    for n_completed in range(0, n_permutations, batch_size):
        report_progress("Permuting the subjects", n_completed / n_permutations)
        permuted = statistic(
            design.permute_groups(min(batch_size, n_permutations - n_completed), rng)
        )
        global_statistics.append(np.c_[permuted.max(1), permuted.sum(1)])
        exceedance_counts += (np.maximum.accumulate(permuted[:, order], 1) >= thresholds).sum(0)
    ranks = [
        np.sort(values).searchsorted(TIE_FACTOR * values)
        for values in np.concatenate(global_statistics).T
    ]
    max_ranks = np.maximum(*ranks)
    p_value = float((max_ranks >= max_ranks[0]).mean())
    adjusted = np.empty(len(order))
    adjusted[order[::-1]] = np.maximum.accumulate(exceedance_counts[::-1]) / (n_permutations + 1)
    return p_value, adjusted.clip(p_value)


class PermutationStatistic:
    """The sum over the groups of each one's squared sum of residuals, divided by its variance."""

    def __init__(self, design: StudyDesign, probabilities: Floats, weights: Floats) -> None:
        block_index = design.block_index
        unit_counts = design.unit_counts
        block_indicator = csr_array(
            (np.ones(len(block_index)), (block_index, np.arange(len(block_index))))
        )
        relative_weights = weights / (block_indicator @ weights).clip(1e-300)[block_index]
        deviations = (
            probabilities - (block_indicator @ (relative_weights * probabilities))[block_index]
        )
        self.residuals = weights * deviations * (abs(deviations) > 1e-12)
        # A unit's squared residual keeps one outlier from appearing as a group effect. The square
        # that its weight predicts gives power for a small group. The variance averages the two.
        squares = self.residuals**2
        block_sizes = unit_counts.sum(1)[block_index, None]
        predicted_squares = relative_weights * (block_indicator @ squares)[block_index]
        self.variances = (squares + predicted_squares) * block_sizes / (block_sizes - 1).clip(1)
        # The second of two groups would repeat the statistic of the first.
        n_tested_groups = 1 if len(design.group_names) == 2 else len(design.group_names)
        self.expected_membership = (unit_counts[block_index] / block_sizes).T[:n_tested_groups]

    def __call__(self, labels: Ints) -> Floats:
        """Compute the statistics by [labelling, column] from groups by [labelling, unit]."""
        total = np.zeros((len(labels), self.residuals.shape[1]))
        for group, expected in enumerate(self.expected_membership):
            centered_membership = (labels == group) - expected
            variances = centered_membership**2 @ self.variances / 2 + 1e-300
            total += (centered_membership @ self.residuals) ** 2 / variances
        return total
