"""Decide which restarts to run, and when to stop.

Restarts are expensive and seldom beat local search on real data. So they get little work unless
there is evidence that an exact machine exists.
"""

from bisect import bisect_left
from math import log2, sqrt
from typing import NamedTuple

from pfsa.learners.mdl.budget import WorkRate
from pfsa.learners.mdl.objective import MAX_STATES, MdlCandidate
from pfsa.learners.mdl.stepwise_em import estimate_em_work

HMM_SIZES = 16, 32, 48, 64, 96, 128, 192, MAX_STATES
PROBE_WORK = WorkRate(fixed=6e7, per_symbol=60)  # Without evidence.
EXACT_WORK = WorkRate(fixed=1e9, per_symbol=200)  # With evidence.
BREAKTHROUGH_WORK = WorkRate(fixed=2e9, per_symbol=2000)  # Once a hidden structure was found.
MIN_BREAKTHROUGH_GAIN = 0.03  # As a fraction of the description length.
MIN_PROGRESS_GAIN = 0.1  # Of the gain over one state. Such a restart refunds half of the work.
SUFFICIENT_SYMBOLS_PER_EDGE = 25_000  # A negative residual test then needs no confirmation.
SCORE_TOLERANCE_NATS = 1.0  # One table's score varies with its approximate counts.
BATCH_CELLS_PER_STATE = 16  # With fewer HMM edges per state sought, batches grow,
MAX_BATCH_FACTOR = 4  # by at most this factor: their noise would hide its weakest states.


class RestartPlan(NamedTuple):
    initial_candidate: MdlCandidate | None  # None means random initialisation.
    n_states: int  # Of the HMM.
    batch_scale: int


class RestartSchedule:
    """The history of the rounds. Each explores and, if affordable, refits the best candidate."""

    def __init__(self, n_codes: int, n_events: int, max_states: int) -> None:
        self.n_codes = n_codes
        self.n_events = n_events
        max_hmm_size = min(sqrt(n_codes / n_events / 2), 2 * max_states + 15)
        self.hmm_sizes = [size for size in HMM_SIZES if size <= max_hmm_size] or [HMM_SIZES[0]]
        self.batch_scale = 1
        self.size_index = -1  # Into `hmm_sizes`, for the latest round; -1 before the first.
        self.consumed_work = 0.0
        self.has_breakthrough = False
        self.non_improving_rounds = 0  # Rounds since the last improvement.
        self.rediscovery_count = 0  # Those in which exploration found the best score again.
        self.exploration_candidate: MdlCandidate | None = None  # Where exploration continues.

    def compute_remaining_work(self, sample_size: int, rate: WorkRate) -> float:
        """Return the work left at `rate`, which a breakthrough overrides."""
        rate = BREAKTHROUGH_WORK if self.has_breakthrough else rate
        return rate.compute_work(sample_size) - self.consumed_work

    def is_confirmed(self, best: MdlCandidate) -> bool:
        """Return whether enough restarts rediscovered `best` or failed to beat it."""
        required_count = min(self._compute_log2_data_deficit(best), best.n_states + 1)
        return self.size_index >= 0 and (
            self.rediscovery_count >= required_count
            or self.non_improving_rounds >= 3 * required_count
        )

    def plan_round(
        self, best: MdlCandidate, is_improvable: bool, max_work: float
    ) -> list[RestartPlan]:
        """Plan the restarts that fit in `max_work`, which may be none. Exploration comes first.

        While `is_improvable`, it uses a larger HMM once the smaller ones have consumed as much.
        """
        n_sought = max(best.n_states, HMM_SIZES[0]) if is_improvable else best.n_states
        plans = [
            RestartPlan(best, size, self._choose_batch_scale(size, n_sought))
            for size in self.hmm_sizes
        ]
        costs = [estimate_em_work(plan.n_states, self.n_events, plan.batch_scale) for plan in plans]
        max_index = len(plans) - 1
        sufficient_index = min(bisect_left(self.hmm_sizes, 1.25 * best.n_states), max_index)
        if is_improvable:
            max_cost = min(max_work, PROBE_WORK.fixed + self.consumed_work / 2)
            index = min(self.size_index + 1, bisect_left(costs, max_cost) - 1)
            index = max(index, self.size_index, 0)
        else:
            is_sparse = self._compute_log2_data_deficit(best) > 2
            index = max(sufficient_index, min(int(is_sparse), max_index))
        if costs[index] > max_work:
            return []
        exploration_start = self.exploration_candidate if index == self.size_index else None
        exploration = plans[index]._replace(initial_candidate=exploration_start)
        refit_index = max(sufficient_index, index - 2)
        is_first = self.size_index < 0
        can_refit = not is_first and costs[index] + costs[refit_index] <= max_work
        self.size_index = index
        if can_refit:
            return [exploration, plans[refit_index]]
        return [exploration if is_improvable or is_first else plans[index]]

    def record_round(
        self, previous: MdlCandidate, explored: MdlCandidate, gain: float, total_gain: float
    ) -> None:
        """Record that a round beat `previous` by `gain` nats, and one state by `total_gain`."""
        self.non_improving_rounds += 1
        if abs(explored.description_length - previous.description_length) < SCORE_TOLERANCE_NATS:
            self.rediscovery_count += 1
            self.exploration_candidate = None  # Only an independent rediscovery is evidence.
        if gain > SCORE_TOLERANCE_NATS:
            self.non_improving_rounds = 0
            self.rediscovery_count = 0
            self.has_breakthrough |= gain > MIN_BREAKTHROUGH_GAIN * previous.description_length
            if gain > MIN_PROGRESS_GAIN * total_gain:
                self.consumed_work /= 2

    def _choose_batch_scale(self, hmm_size: int, n_sought: int) -> int:
        if hmm_size <= n_sought:  # Such an HMM only looks for a simpler structure.
            return self.batch_scale
        factor = BATCH_CELLS_PER_STATE * n_sought // (hmm_size * self.n_events)
        return max(self.batch_scale, min(factor, MAX_BATCH_FACTOR))

    def _compute_log2_data_deficit(self, best: MdlCandidate) -> float:
        """Return the doublings of the data needed to reach SUFFICIENT_SYMBOLS_PER_EDGE."""
        return log2(SUFFICIENT_SYMBOLS_PER_EDGE * best.n_edges / self.n_codes)
