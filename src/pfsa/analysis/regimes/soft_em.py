"""Refine the clusters of sequences by EM, on a tempered sum of the likelihoods of several tables.

With a large alphabet, a sequence's own counts would hold it in its current cluster. So the E-step
scores each sequence under the estimates from all the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pfsa._utils.arrays import Floats, row_splits_to_row_ids, sum_by_group
from pfsa.analysis.regimes.count_tables import CountTable

MAX_ITERATIONS = 30
TOLERANCE = 1e-3  # Of the mean absolute change of a sequence's probabilities.


class EmResult(NamedTuple):
    probabilities: Floats  # By [cluster, sequence].
    log_likelihood: float  # Leave-one-out.


class ComponentTable:
    """A table with one row per sequence, whose counts are divided by their dispersion."""

    def __init__(self, table: CountTable, dispersion: float, memberships: Floats) -> None:
        self.table = table
        self.dispersion = dispersion
        group_counts = table.sum_rows(memberships) / dispersion
        _, self._concentration = table.compute_evidence(group_counts)
        self._prior_counts = self._concentration * table.normalize_counts(group_counts.sum(0))
        self._cell_counts = table.counts / dispersion
        self._context_counts = table.count_contexts() / dispersion

    def score_left_out(self, memberships: Floats) -> Floats:
        """Compute log likelihoods by [cluster, sequence], each without that sequence's counts."""
        numerators = _sum_left_out_logs(self._cell_counts, self._prior_counts, memberships)
        denominators = _sum_left_out_logs(self._context_counts, self._concentration, memberships)
        return numerators - denominators

    def estimate_cell_scores(self, memberships: Floats) -> Floats:
        """Estimate the tempered log probabilities by [cluster, cell]."""
        group_counts = self.table.sum_rows(memberships) / self.dispersion
        estimates = self.table.estimate_log_probabilities(group_counts, self._concentration)
        return estimates / self.dispersion


def run_em(tables: list[ComponentTable], memberships: Floats) -> EmResult:
    """Run EM from the `memberships` by [cluster, sequence]."""
    for _ in range(MAX_ITERATIONS):
        previous = memberships
        scores = np.sum([table.score_left_out(memberships) for table in tables], 0)
        memberships, log_likelihood = compute_posteriors(scores, memberships.sum(1))
        if np.abs(memberships - previous).sum(0).mean() < TOLERANCE:
            break
    return EmResult(memberships, log_likelihood)


def compute_posteriors(scores: Floats, cluster_sizes: Floats) -> EmResult:
    """Apply Bayes' rule to the log likelihoods `scores`, by [cluster, sequence]."""
    log_joint = scores + np.log((cluster_sizes + 1) / (cluster_sizes + 1).sum())[:, None]
    log_marginals = np.logaddexp.reduce(log_joint)
    return EmResult(np.exp(log_joint - log_marginals), float(log_marginals.sum()))


def _sum_left_out_logs(counts: csr_array, prior: Floats | float, memberships: Floats) -> Floats:
    """Sum count * log(prior + the cluster's count without this row) over the columns of a row."""
    row_ids = row_splits_to_row_ids(counts.indptr)
    sums = np.empty(memberships.shape)
    for cluster, weights in enumerate(memberships):
        totals = weights @ counts + prior
        remainders = totals[counts.indices] - weights[row_ids] * counts.data
        terms = counts.data * np.log(remainders.clip(np.finfo(float).tiny))
        sums[cluster] = sum_by_group(row_ids, terms, len(weights))
    return sums
