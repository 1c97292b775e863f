"""Partition the rows of count tables into groups, by splitting and merging pairs of groups.

A split is accepted if its log Bayes factor exceeds the description length of its labels. Memory
that the contexts miss inflates the variance of the counts, and would pass for structure. So the
counts are divided by their dispersion, as in a quasi-likelihood, which is measured along the
direction of the split, between rows that have the same label.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Protocol

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_dense_ranks
from pfsa._utils.progress import report_progress
from pfsa.analysis.regimes.count_tables import CountTable

MIN_GAIN_NATS = 5.0
N_POWER_ITERATIONS = 12
MIN_SIMILARITY = 0.5
MAX_EM_ITERATIONS = 12
MAX_ROUNDS = 3


class LabelModel(Protocol):
    """How the binary labels of some rows depend on each other. Arrays are by row."""

    @property
    def fit_weights(self) -> Floats:
        """1 for the rows that estimate the distributions of two groups, and otherwise 0."""

    @property
    def split_weights(self) -> Floats:
        """The same for a new split, which may trust fewer rows."""

    @property
    def smoothing_widths(self) -> list[int]:
        """The arguments of `smooth_scores`, one for each initialisation of a split."""

    def smooth_scores(self, scores: Floats, width: int) -> Floats:
        """Average the `scores` over rows that probably have the same label."""

    def estimate_dispersion(self, scores: Floats, variances: Floats, labels: Array) -> float:
        """Estimate the ratio of the variance of `scores` to their nominal `variances`."""

    def assign_labels(self, log_ratios: Floats) -> Array:
        """Find the most probable labels from the log likelihood ratios of True to False."""

    def compute_label_cost(self, labels: Array) -> float:
        """Compute the description length of `labels`, in nats."""


@dataclass(frozen=True)
class Split:
    """Two groups of rows, and the evidence that they differ in one table."""

    rows: Ints
    labels: Array  # Boolean, for each of `rows`.
    table_index: int
    cell_log_ratios: Floats
    dispersion: float
    evidence: float
    gain: float  # The evidence less the cost of the labels.


class Bisector:
    """Splits and compares groups of the rows of `tables`."""

    def __init__(
        self,
        tables: list[CountTable],
        create_label_model: Callable[[Ints], LabelModel],
        rng: np.random.Generator,
    ) -> None:
        self.tables = tables
        self._create_label_model = create_label_model
        self._rng = rng
        self._splits: dict[bytes, list[Split]] = {}
        self.accepted_splits: list[Split] = []

    def find_groups(self, max_groups: int) -> Ints:
        """Label each row with its group, for the number of groups that the evidence supports."""
        groups: Ints = np.zeros(self.tables[0].counts.shape[0], np.int64)
        for _ in range(MAX_ROUNDS):
            n_groups = groups.max() + 1
            while groups.max() + 1 < max_groups:
                split = max(self._list_splits(groups), key=lambda x: x.gain, default=None)
                if split is None or split.gain < MIN_GAIN_NATS:
                    break
                self._apply_split(groups, split)
            if groups.max() + 1 == n_groups:
                break
            groups = self._refit_pairs(groups)
        return groups

    def force_groups(self, n_groups: int) -> Ints:
        """Label each row with one of `n_groups` groups, or of fewer if the rest are identical."""
        groups: Ints = np.zeros(self.tables[0].counts.shape[0], np.int64)
        while groups.max() + 1 < n_groups and (splits := self._list_splits(groups)):
            self._apply_split(groups, max(splits, key=lambda split: split.evidence))
        return groups

    def compare_groups(self, groups: Ints, first: int, second: int) -> Split:
        """Compare two groups in the table that separates them best. True labels the `second`."""
        rows = np.flatnonzero((groups == first) | (groups == second))
        label_model = self._create_label_model(rows)
        splits = (
            fitter.evaluate_labels(groups[rows] == second)
            for fitter in self._iterate_fitters(rows, label_model, label_model.fit_weights)
        )
        return max(splits, key=lambda split: split.evidence)

    def _apply_split(self, groups: Ints, split: Split) -> None:
        groups[split.rows[split.labels]] = groups.max() + 1
        self.accepted_splits.append(split)

    def _list_splits(self, groups: Ints) -> list[Split]:
        report_progress(f"Splitting {groups.max() + 1} groups")
        splits = []
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            if (key := rows.tobytes()) not in self._splits:
                self._splits[key] = list(self._propose_splits(rows))
            splits += self._splits[key]
        return splits

    def _propose_splits(self, rows: Ints) -> Iterator[Split]:
        label_model = self._create_label_model(rows)
        for fitter in self._iterate_fitters(rows, label_model, label_model.split_weights):
            for width in label_model.smoothing_widths:
                candidates = map(fitter.refine_labels, fitter.initialize_labels(width, self._rng))
                yield from map(fitter.evaluate_labels, filter(_has_both_labels, candidates))

    def _refit_pairs(self, groups: Ints) -> Ints:
        """Reassign the rows of each pair of groups, and merge the pairs that do not differ."""
        for first, second in combinations(range(groups.max() + 1), 2):
            if first not in groups or second not in groups:
                continue
            split = self.compare_groups(groups, first, second)
            label_model = self._create_label_model(split.rows)
            table = self.tables[split.table_index].select_rows(split.rows)
            fitter = _PairFitter(
                table, split.table_index, split.rows, label_model, label_model.fit_weights
            )
            refined = fitter.evaluate_labels(fitter.refine_labels(split.labels))
            best = max(refined, split, key=lambda split: split.gain)
            groups[best.rows] = np.where(best.labels & (best.gain >= MIN_GAIN_NATS), second, first)
        return compute_dense_ranks(groups)

    def _iterate_fitters(
        self, rows: Ints, label_model: LabelModel, weights: Floats
    ) -> Iterator[_PairFitter]:
        for index, table in enumerate(self.tables):
            yield _PairFitter(table.select_rows(rows), index, rows, label_model, weights)


@dataclass(frozen=True)
class _PairFitter:
    """Fits two distributions to the selected `rows` of one table."""

    table: CountTable
    table_index: int
    rows: Ints
    label_model: LabelModel
    weights: Floats

    def initialize_labels(self, width: int, rng: np.random.Generator) -> list[Array]:
        """Split by the first principal component, and by similarity to the most deviant row.

        A rare group adds too little variance for the first.
        """
        table = self.table
        smooth = partial(self.label_model.smooth_scores, width=width)
        totals = table.sum_rows(self.weights)
        probabilities = table.normalize_counts(totals)
        sizes = smooth(table.counts.sum(1)).clip(1)

        def project_rows(row_weights: Floats) -> Floats:
            loadings = table.sum_rows(row_weights * self.weights) / (totals + totals.mean() + 1)
            loadings -= table.sum_by_context(loadings * probabilities)
            scores = smooth(table.counts @ loadings * self.weights)
            return scores / float(np.abs(scores).max() or 1)

        component = smooth(rng.standard_normal(len(self.rows)))
        for _ in range(N_POWER_ITERATIONS):
            component = project_rows(component / sizes)
        deviances = table.max_log_likelihoods - table.counts @ np.log(probabilities)
        deviances = smooth(deviances * self.weights)
        similarities = project_rows(smooth(1.0 * (deviances == deviances.max())))
        return [component > 0, similarities > MIN_SIMILARITY]

    def refine_labels(self, labels: Array) -> Array:
        """Run hard EM from `labels`."""
        group_counts = self._count_groups(labels)
        _, concentration = self.table.compute_evidence(group_counts)
        for _ in range(MAX_EM_ITERATIONS):
            if not _has_both_labels(labels):
                break
            log_ratios, dispersion = self._fit_log_ratios(labels, group_counts, concentration)
            previous = labels
            labels = self.label_model.assign_labels(self.table.counts @ log_ratios / dispersion)
            if np.array_equal(labels, previous):
                break
            group_counts = self._count_groups(labels)
        return labels

    def evaluate_labels(self, labels: Array) -> Split:
        group_counts = self._count_groups(labels)
        evidence, concentration = self.table.compute_evidence(group_counts)
        log_ratios, dispersion = self._fit_log_ratios(labels, group_counts, concentration)
        if dispersion > 1:
            evidence, _ = self.table.compute_evidence(group_counts / dispersion)
        return Split(
            rows=self.rows,
            labels=labels,
            table_index=self.table_index,
            cell_log_ratios=log_ratios,
            dispersion=dispersion,
            evidence=evidence,
            gain=evidence - self.label_model.compute_label_cost(labels),
        )

    def _count_groups(self, labels: Array) -> Floats:
        return self.table.sum_rows(np.array([~labels, labels]) * self.weights)

    def _fit_log_ratios(
        self, labels: Array, group_counts: Floats, concentration: float
    ) -> tuple[Floats, float]:
        """Return each cell's log probability ratio, and the dispersion of its sums over rows."""
        table = self.table
        first, second = table.estimate_log_probabilities(group_counts, concentration)
        log_ratios = second - first
        means = table.sum_by_context(log_ratios * table.normalize_counts(group_counts.sum(0)))
        residuals = log_ratios - means
        dispersion = self.label_model.estimate_dispersion(
            table.counts @ residuals, table.counts @ residuals**2, labels
        )
        return log_ratios, max(dispersion, table.min_dispersion)


def _has_both_labels(labels: Array) -> bool:
    return bool(labels.any() and not labels.all())
