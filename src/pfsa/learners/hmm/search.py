"""Search for the HMM with the best penalised likelihood, by rounds of splitting and merging.

A round splits states, refits, and merges back those that did not help. The spare states are what
lets EM leave a poor optimum. Two families compete: tied models, which are ordinary HMMs, and those
whose transitions depend on the symbol. The first rounds use a subsample.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.formatting import format_count
from pfsa._utils.progress import report_progress
from pfsa._utils.simd import N_LANES
from pfsa.learners.hmm.em import EMTrainer, HMMFit
from pfsa.learners.hmm.split_merge import merge_states, split_states
from pfsa.learners.hmm.training_data import TrainingData
from pfsa.learners.mdl.budget import WorkBudget

MAX_WORK = 1.6e10  # The default budget.
FIRST_SAMPLE_SIZE = 1 << 15
SAMPLE_GROWTH = 3
COARSE_GAIN = 0.02  # Of the loss. While a round gains more, the sample does not grow.
MAX_NEW_STATES = 24  # In one round, before the size is rounded up.
SPLIT_ITERATIONS = 3
ROUND_ITERATIONS = 5
FINAL_WORK = 2e9
MIN_ROUND_GAIN = 0.02  # Of the penalty.
MAX_FAILED_ROUNDS = 2
MAX_REFITS = 4
HISTORY_LENGTH = 8


@dataclass
class _Family:
    best: HMMFit
    last_gain: float = np.inf  # In nats per code.


class HMMSearch:
    """The state of a search, which the caller advances with `run_round` until `is_finished`."""

    def __init__(
        self, data: TrainingData, max_states: int, rng: np.random.Generator, budget: WorkBudget
    ) -> None:
        self.data = data
        self.max_states = max_states
        self.rng = rng
        self.budget = budget
        self.trainer = self._create_trainer(FIRST_SAMPLE_SIZE)
        uniform = np.ones((data.n_events, 1, 1), np.float32)
        one_state = self.trainer.fit_batch(uniform, True, 2)
        self._families = [_Family(one_state), _Family(one_state._replace(is_tied=False))]
        self._n_failed_rounds = 0
        self._is_coarse = True
        self.last_gain = np.inf  # The largest of a family in the last round, in nats per code.
        self.history: deque[HMMFit] = deque(maxlen=HISTORY_LENGTH)  # The latest fits.

    @property
    def best(self) -> HMMFit:
        """The best model so far. A tied model wins a tie."""
        return max((family.best for family in self._families), key=lambda fit: fit.score)

    @property
    def has_converged(self) -> bool:
        return self._n_failed_rounds >= MAX_FAILED_ROUNDS

    @property
    def is_finished(self) -> bool:
        return self.has_converged or self.budget.is_exhausted

    def run_round(self) -> None:
        """Try to improve each family that would take the lead if its last gain recurred."""
        report_progress(f"Fitting an HMM of {format_count(self.best.n_states, 'state')}")
        if not self._is_coarse:
            self._grow_sample(SAMPLE_GROWTH * len(self.trainer.codes))
        n_codes = len(self.trainer.codes)
        initial = self.best
        self.last_gain = 0.0
        for family in self._families:
            # A model with fewer parameters than the leader can also gain by adding some.
            slack = family.last_gain * n_codes + max(initial.penalty - family.best.penalty, 0)
            if family.best.score + slack >= initial.score and not self.budget.is_exhausted:
                proposal = self._split_and_merge(family.best)
                family.last_gain = max(proposal.score - family.best.score, 0) / n_codes
                family.best = proposal if family.last_gain else family.best
                self.last_gain = max(self.last_gain, family.last_gain)
        if self.best is not initial and not self.budget.is_stopped():
            self._convert_leader()
        gain = self.best.score - initial.score
        self._is_coarse = gain > -COARSE_GAIN * initial.log_likelihood
        has_failed = n_codes == self.data.n_codes and gain <= MIN_ROUND_GAIN * initial.penalty
        self._n_failed_rounds = self._n_failed_rounds + 1 if has_failed else 0

    def finish(self, min_states: int = 1) -> HMMFit:
        """Fit the best model to convergence on the whole sample, with at least `min_states`."""
        if not self.budget.is_stopped():
            self.trainer = self._create_trainer(self.data.n_codes)
        best = self.best._replace(counts=self.trainer.rescale_counts(self.best.counts))
        if best.n_states < min_states:
            best = self._refit(split_states(best, min_states, self.rng), best.is_tied)
        best = self.trainer.converge(best.counts, best.is_tied, FINAL_WORK)
        # Some redundant states show only at convergence. Users read those of a small tied model.
        if best.is_tied and min_states < best.n_states <= N_LANES:
            merged = merge_states(self.trainer, best, self.max_states)
            if merged is not best:
                return self.trainer.converge(merged.counts, merged.is_tied, FINAL_WORK)
        return best

    def _split_and_merge(self, fit: HMMFit) -> HMMFit:
        counts = split_states(fit, self._choose_split_size(fit), self.rng)
        split = self._refit(counts, fit.is_tied)
        merged = merge_states(self.trainer, split, self.max_states)
        merged = self.trainer.fit_batch(merged.counts, fit.is_tied, ROUND_ITERATIONS)
        self.history += [split, merged]
        return merged

    def _choose_split_size(self, fit: HMMFit) -> int:
        """Choose the number of states after a split.

        In a dense model, states overlap and a merge needs a long refit, so it grows in small steps.
        """
        n_states = fit.n_states
        if fit.is_dense and (2 * n_states > N_LANES or self._n_failed_rounds):
            return n_states + max(n_states // 3, 1)
        min_size = n_states + min(0.75 * n_states, MAX_NEW_STATES)
        return math.ceil(min_size / N_LANES) * N_LANES  # Padding would cost as much as states.

    def _refit(self, counts: Array, is_tied: bool) -> HMMFit:
        """Run stepwise and then batch EM, and repeat both while that improves a dense model."""
        fits: list[HMMFit] = []
        while True:
            counts = self.trainer.fit_stepwise(counts, is_tied, self.rng)
            fit = self.trainer.fit_batch(counts, is_tied, SPLIT_ITERATIONS)
            gain = fit.log_likelihood - fits[-1].log_likelihood if fits else np.inf
            fits.append(fit)
            counts = fit.counts
            # A model that fills its lanes was split in order to be merged, not to be kept.
            is_improving = (
                fit.is_dense and fit.n_states != N_LANES and gain > MIN_ROUND_GAIN * fit.penalty
            )
            if not is_improving or len(fits) == MAX_REFITS or self.budget.is_exhausted:
                return max(fits, key=lambda fit: fit.log_likelihood)

    def _convert_leader(self) -> None:
        """Offer the best model to the other family, since both may need the same states."""
        leader = self.best
        (other,) = (family for family in self._families if family.best.is_tied != leader.is_tied)
        converted = self.trainer.fit_batch(leader.counts, other.best.is_tied, 2)
        # A smaller model is a different line of search, which only a new leader replaces.
        incumbent = leader if other.best.n_states < leader.n_states else other.best
        if converted.score > incumbent.score:
            other.best = converted

    def _grow_sample(self, n_codes: int) -> None:
        if len(self.trainer.codes) == self.data.n_codes:
            return
        self.trainer = self._create_trainer(n_codes)
        leader = self.best
        for family in self._families:
            n_iterations = SPLIT_ITERATIONS if family.best is leader else 2
            counts = self.trainer.rescale_counts(family.best.counts)
            family.best = self.trainer.fit_batch(counts, family.best.is_tied, n_iterations)

    def _create_trainer(self, n_codes: int) -> EMTrainer:
        # A subsample of most of the data would save little.
        n_codes = n_codes if 1.5 * n_codes < self.data.n_codes else self.data.n_codes
        return EMTrainer(self.data.subsample_codes(n_codes), self.data.has_end, self.budget)
