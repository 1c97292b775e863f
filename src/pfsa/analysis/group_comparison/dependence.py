"""Test whether sequences without named subjects are independent.

Sequences of one subject share its probabilities. That shows as similarity between neighbours in
the input or, in any order, as more variance within a group than sampling explains. Independent
subjects give such variance too, so it counts only where a few subjects could explain the result.
"""

import numpy as np
from scipy.fft import dct
from scipy.special import betaincc, chdtrc, stdtr
from scipy.stats import rankdata

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.analysis.group_comparison.design import StudyDesign
from pfsa.analysis.group_comparison.unit_probabilities import UnitProbabilities

DEPENDENCE_ALPHA = 0.01  # The significance level of each test for dependence.
MAX_SERIAL_EDGES = 64  # The most frequent edges, on which neighbours are compared.
ASSUMED_SUBJECT_COUNT = 4  # Per group: the minimum with which a permutation test reaches 0.05.


class GroupResiduals:
    """Each sequence's count of each of `edges`, minus its expected count in its group."""

    def __init__(self, estimate: UnitProbabilities, edges: Ints, design: StudyDesign) -> None:
        probabilities, visits = estimate.build_tables(edges, estimate.subject_counts.pair_counts)
        self.masks = [design.group_index == group for group in range(len(design.group_names))]
        self.visits = visits
        self.edge_counts = (probabilities * visits).sum(0)
        self.totals = self._sum_by_group(visits).clip(1)
        self.means = self._sum_by_group(probabilities * visits) / self.totals
        self.residuals = visits * (probabilities - self.means[design.group_index])

    def check_serial_independence(self) -> None:
        """Raise if neighbouring sequences of a group are more similar than distant ones."""
        if self._compute_serial_p_value() < DEPENDENCE_ALPHA:
            raise _build_error("Neighbouring sequences of a group are more alike than distant ones")

    def check_difference_is_robust(self, alpha: float) -> None:
        """Raise if the within-group variance, if due to a few subjects, explains the effect."""
        bernoulli = self.means * (1 - self.means)
        squared_visits = self._sum_by_group(self.visits**2)
        squares = (self.residuals**2).sum(0)
        expected = (bernoulli * (self.totals - squared_visits / self.totals)).sum(0)
        variance = 2 * bernoulli**2 * squared_visits + bernoulli * (1 - 6 * bernoulli) * self.totals
        # Satterthwaite's approximation: a scaled chi-squared variable with these two moments.
        scale = variance.sum(0).clip(1e-9) / (2 * expected.clip(1e-9))
        p_values = chdtrc((expected / scale).clip(1), squares / scale)
        # The probabilities of one state sum to 1, so the tests come in nearly identical pairs.
        test_count = max(len(squares) / 2, 1)
        if p_values.min(initial=1) * test_count >= DEPENDENCE_ALPHA:
            return
        subject_variance = (squares - expected).clip(0) / squared_visits.sum(0).clip(1)
        mean_variance = bernoulli / self.totals + subject_variance / ASSUMED_SUBJECT_COUNT
        differences = abs(self.means[:, None] - self.means)
        errors = np.sqrt(mean_variance[:, None] + mean_variance)
        is_observed = self.totals > 1
        scores = differences / errors.clip(1e-9) * (is_observed[:, None] & is_observed)
        group_count = len(self.masks)
        p_value = 2 * stdtr(group_count * (ASSUMED_SUBJECT_COUNT - 1), -scores.max())
        if p_value * test_count * group_count * (group_count - 1) / 2 > alpha:
            raise _build_error(
                "Sequences vary so much within a group that a few subjects with several sequences"
                " each could explain the difference between the groups"
            )

    def _compute_serial_p_value(self) -> float:
        """Test the energy of the lowest 1/2, 1/4, ... of the frequencies along each group's order.

        For exchangeable sequences the spectrum is flat, so that fraction has a beta distribution,
        with Box's correction of the degrees of freedom (dof) for correlated columns.
        """
        columns = np.argsort(-self.edge_counts, kind="stable")[:MAX_SERIAL_EDGES]
        scores = self.residuals[:, columns] / np.sqrt(self.visits[:, columns].clip(1))
        divisors = 2 ** np.arange(1, len(scores).bit_length())
        low_energy = np.zeros(len(divisors))
        low_dof = np.zeros(len(divisors))
        total_dof = 0.0
        for mask in self.masks:
            ranks = rankdata(scores[mask].round(9), axis=0)
            spectrum = dct(ranks - ranks.mean(0), axis=0, norm="ortho")[1:]
            energy = np.append(0, (spectrum**2).sum(1).cumsum())
            if energy[-1] > 0:
                dimension = energy[-1] ** 2 / ((spectrum.T @ spectrum) ** 2).sum()
                cutoffs = len(spectrum) // divisors
                low_energy += dimension * len(spectrum) * energy[cutoffs] / energy[-1]
                low_dof += dimension * cutoffs
                total_dof += dimension * len(spectrum)
        dof = low_dof[low_dof > 0]
        fractions = (low_energy[low_dof > 0] / total_dof).clip(max=1)
        p_values = betaincc(dof / 2, (total_dof - dof) / 2, fractions)
        return float(p_values.min(initial=1) * max(len(p_values), 1))

    def _sum_by_group(self, table: Floats) -> Floats:
        return np.array([table[mask].sum(0) for mask in self.masks])


def _build_error(evidence: str) -> InputError:
    return InputError(
        f"{evidence}: name each sequence's subject with {format_option('subjects')}, or state that"
        f" the sequences are independent with {format_option('independent', True)}."
    )
