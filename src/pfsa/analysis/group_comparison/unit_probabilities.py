"""Estimate each unit's transition probabilities on a machine, and their weights.

Units differ, so two visits of one unit to a state have an intraclass correlation ρ, and v visits
are worth v / (1 + (v − 1)·ρ) independent ones: similar units are weighted by their amount of data,
and dissimilar units equally. Only `compute_group_means` depends on the group labels, which keeps
the permutation test exact.
"""

import numpy as np
from scipy.sparse import csc_array

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.measures.subject_counts import SubjectCounts
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.dirichlet import compute_log_bayes_factors

# Within these limits the Dirichlet distribution is numerically stable.
MIN_CORRELATION = 1e-7
MAX_CORRELATION = 0.99


class UnitProbabilities:
    """The relative frequency of each transition in each unit. A pair is a (unit, state) pair."""

    def __init__(self, model: PFSA, data: EncodedSequences, unit_index: Ints) -> None:
        counts = SubjectCounts(model.edges, model.scorer, data, unit_index)
        self.model = model
        self.n_units = int(unit_index.max()) + 1
        self.subject_counts = counts
        self.probabilities = counts.counts / counts.pair_counts[counts.pair_index]
        out_degrees = sum_by_group(model.edges.state, counts.pooled_probability > 0)
        self.degrees_of_freedom = (out_degrees - 1).clip(0)
        self.intraclass_correlation = self._estimate_intraclass_correlation()
        correlation = self.intraclass_correlation[counts.state_of_pair]
        self.effective_visits = counts.pair_counts / (1 + (counts.pair_counts - 1) * correlation)

    def select_testable_edges(self, max_edges: int) -> tuple[Ints, int]:
        """Select the most frequent edges on which units can differ, and count the omitted ones."""
        counts = self.subject_counts
        pooled = counts.pooled_probability
        edges = np.flatnonzero((pooled > 0) & (pooled < 1))
        edge_counts = sum_by_group(counts.edge_index, counts.counts, len(pooled))[edges]
        selected = edges[np.argsort(-edge_counts, kind="stable")[:max_edges]]
        return np.sort(selected), max(len(edges) - max_edges, 0)

    def build_tables(self, edges: Ints, pair_weights: Floats) -> tuple[Floats, Floats]:
        """Build dense tables of the probabilities and of `pair_weights`, by [unit, edge]."""
        counts = self.subject_counts
        edge_states = self.model.edges.state
        probabilities = csc_array(
            (self.probabilities, (counts.subject_index, counts.edge_index)),
            shape=(self.n_units, len(edge_states)),
        )
        weights = csc_array(
            (pair_weights, (counts.subject_of_pair, counts.state_of_pair)),
            shape=(self.n_units, self.model.n_states),
        )
        return probabilities[:, edges].toarray("C"), weights[:, edge_states[edges]].toarray("C")

    def compute_group_means(self, is_member: Ints) -> Floats:
        """Compute each edge's weighted mean over a group's units; NaN if none visited its state."""
        counts = self.subject_counts
        edge_states = self.model.edges.state
        n_edges = len(edge_states)
        weights = self.effective_visits * is_member[counts.subject_of_pair]
        totals = sum_by_group(counts.state_of_pair, weights, self.model.n_states)[edge_states]
        weighted_sums = sum_by_group(
            counts.edge_index, self.probabilities * weights[counts.pair_index], n_edges
        )
        means: Floats = np.divide(weighted_sums, totals, np.full(n_edges, np.nan), where=totals > 0)
        return means

    def compute_log_bayes_factor(self) -> float:
        """Compute the log Bayes factor, in nats, of per-unit against pooled probabilities."""
        counts = self.subject_counts
        concentrations = 1 / self.intraclass_correlation[counts.state_of_pair] - 1
        means = counts.pooled_probability[counts.edge_index]
        log_factors = compute_log_bayes_factors(
            counts.pair_index, counts.counts, means, concentrations
        )
        state_log_factors = sum_by_group(counts.state_of_pair, log_factors, self.model.n_states)
        # Each ρ is a parameter, with a penalty of one nat.
        return float((state_log_factors - 1).clip(0).sum())

    def _estimate_intraclass_correlation(self) -> Floats:
        """Estimate each state's ρ from the overdispersion of Pearson's chi-squared statistic."""
        counts = self.subject_counts
        n_states = self.model.n_states
        ratios = counts.counts * self.probabilities / counts.pooled_probability[counts.edge_index]
        ratio_sums = sum_by_group(counts.state_of_pair[counts.pair_index], ratios, n_states)
        chi_squared = ratio_sums - counts.state_counts
        squared_visits = sum_by_group(counts.state_of_pair, counts.pair_counts**2, n_states)
        weighted_mean_visits = squared_visits / counts.state_counts.clip(1)
        null_mean = counts.subjects_per_state - 1
        excess = chi_squared / self.degrees_of_freedom.clip(1) - null_mean
        max_excess = counts.state_counts - weighted_mean_visits - null_mean
        correlation: Floats = (excess / max_excess.clip(1)).clip(MIN_CORRELATION, MAX_CORRELATION)
        return correlation
