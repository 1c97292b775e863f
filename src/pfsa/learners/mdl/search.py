"""The MDL search: grow a machine on ever larger samples, and challenge it with EM restarts.

Batch local search does most of the work, at a bounded cost per symbol. Restarts and counters find
what it misses: states that no short history reveals.
"""

from collections.abc import Iterable
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints, as_readonly
from pfsa._utils.deadline import Deadline
from pfsa._utils.progress import report_progress
from pfsa._utils.threads import map_in_threads
from pfsa.automata.transition_counting import count_table_transitions
from pfsa.learners.mdl.batch_search import contract_machine, grow_machine
from pfsa.learners.mdl.budget import WorkBudget, WorkRate
from pfsa.learners.mdl.kernels import PSEUDOCOUNT, SegmentedSample
from pfsa.learners.mdl.local_search import (
    MIN_GAIN_NATS,
    evaluate_neighbors,
    hill_climb,
    shrink_to_size,
)
from pfsa.learners.mdl.modular_counters import fit_noisy_cycle, fit_symbol_counters
from pfsa.learners.mdl.objective import (
    MAX_STATES,
    MdlCandidate,
    MdlObjective,
    build_segmented_sample,
)
from pfsa.learners.mdl.regimes import find_regime_scores, fit_counters
from pfsa.learners.mdl.residual_test import (
    MIN_EVIDENCE_NATS,
    choose_path_depth,
    compute_residual_evidence,
    has_residual_dependence,
)
from pfsa.learners.mdl.restarts import Restart
from pfsa.learners.mdl.schedule import (
    EXACT_WORK,
    MIN_BREAKTHROUGH_GAIN,
    PROBE_WORK,
    SCORE_TOLERANCE_NATS,
    RestartPlan,
    RestartSchedule,
)
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_codes

SAMPLE_SYMBOLS_PER_EDGE = 200  # The sample size per edge of the largest HMM so far.
MIN_SAMPLE_SIZE = 1 << 14
MAX_SAMPLE_SIZE = 1 << 25
SAMPLE_GROWTH_FACTOR = 4
BATCH_GROWTH_FACTOR = 8
MAX_CHEAP_PASS_SIZE = 1 << 21  # Up to this length, every residual test uses all the data.
GROWTH_WORK = WorkRate(fixed=6e7, per_symbol=700)  # On each sample.
POLISH_WORK = WorkRate(fixed=2e7, per_symbol=50)  # For hill climbing on each sample.
COUNTER_WORK = WorkRate(fixed=5e7, per_symbol=100)
MIN_HIDDEN_EVIDENCE = 0.01  # As a fraction of the gain over one state.
MIN_CYCLE_SIZE = 8  # A noisy cycle gives local search at least this many states, or EM finds it.
REGIME_SAMPLE_SIZE = 1 << 17
MAX_COMPARED_STATES = 64  # The neighbours of a larger approximation are costly and say little.
AMBIGUITY_THRESHOLD_NATS = 3.0  # Below this log Bayes factor (about 20:1) the choice is ambiguous.


class FullDataEvaluation(NamedTuple):
    """A table's counts and residual test on all the data."""

    targets: Ints
    counts: Ints
    has_residual_dependence: bool


class MdlSearch:
    """The search state. `run` sets `best`, and the `runners_up` scored on the same sample."""

    def __init__(
        self, data: EncodedSequences, max_states: int | None, seed: int, deadline: Deadline
    ) -> None:
        self.data = data
        self.rng = np.random.default_rng(seed)
        self.max_states = min(max_states or MAX_STATES, MAX_STATES)
        self.has_converged = False
        self.work_budget = WorkBudget(inf, deadline)
        self.n_events = data.symbol_table.n_events
        self.end_code = data.symbol_table.end_code
        self.schedule = RestartSchedule(len(data), self.n_events, self.max_states)
        self.sample_size = 0
        self.best = MdlCandidate.create_one_state(self.n_events)
        self.runners_up: list[MdlCandidate] = []
        self._full_evaluation: FullDataEvaluation | None = None

    def run(self) -> None:
        try:
            self._grow_sample(MIN_SAMPLE_SIZE)
            if self.best.n_states >= MIN_CYCLE_SIZE:
                self._adopt_best_proposal(
                    filter(None, [fit_noisy_cycle(self.objective, self.max_states)])
                )
            while not self.work_budget.is_stopped() and self._run_step():
                report_progress(
                    f"Searching; the best model has {self.best.n_states} states",
                    len(self.objective.sample.codes) / (len(self.data) + MIN_SAMPLE_SIZE),
                )
            if not self.work_budget.is_stopped():
                self._try_regime_counters()
                if self.best.n_states == 1:
                    self._try_symbol_counters()
            if not self.has_converged and self.best.n_states <= MAX_COMPARED_STATES:
                self.runners_up += evaluate_neighbors(self.objective, self.best, self.max_states)
        finally:
            self.work_budget.cancelled.set()  # After Ctrl-C, this stops the other thread.

    @property
    def has_all_data(self) -> bool:
        return self.sample_size >= len(self.data)

    def evaluate_on_full_data(self) -> FullDataEvaluation:
        """Evaluate the best candidate on all the data. The result is cached."""
        if self._full_evaluation is None or not np.array_equal(
            self._full_evaluation.targets, self.best.targets
        ):
            self._full_evaluation = self._count_full_data()
        return self._full_evaluation

    def _run_step(self) -> bool:
        """Run restarts or enlarge the sample. Return False once neither is worthwhile."""
        evidence = self._compute_sample_evidence()
        has_dependence = evidence > MIN_EVIDENCE_NATS or (
            len(self.data) <= MAX_CHEAP_PASS_SIZE
            and self.evaluate_on_full_data().has_residual_dependence
        )
        rate = EXACT_WORK if not has_dependence or self._is_hidden(evidence) else PROBE_WORK
        max_work = self.schedule.compute_remaining_work(len(self.objective.sample.codes), rate)
        is_improvable = has_dependence and self.best.n_states < self.max_states
        if (is_improvable or not self.schedule.is_confirmed(self.best)) and (
            plans := self.schedule.plan_round(self.best, is_improvable, max_work)
        ):
            self._run_round(plans, max_work)
            return True
        if has_dependence:
            required_size = SAMPLE_SYMBOLS_PER_EDGE * self.n_events * 2 * self.max_states
            needs_data = is_improvable or self.sample_size < required_size
            if not (needs_data and self._can_grow_sample()):
                return False
            self._grow_sample(SAMPLE_GROWTH_FACTOR * self.sample_size)
        elif self._is_sample_sufficient():
            self.has_converged = True
        else:
            self.schedule.batch_scale *= BATCH_GROWTH_FACTOR
            self._grow_sample(BATCH_GROWTH_FACTOR * self.sample_size)
        return not self.has_converged

    def _try_regime_counters(self) -> None:
        """Try saturating counters, if symbol frequencies change slowly."""
        scores = find_regime_scores(subsample_codes(self.data, REGIME_SAMPLE_SIZE), self.end_code)
        if scores is None:
            return
        self._grow_sample(REGIME_SAMPLE_SIZE)
        self.work_budget.allow_work(COUNTER_WORK.compute_work(len(self.objective.sample.codes)))
        roots = [MdlCandidate.create_one_state(self.n_events)]
        if self.best.n_states > 1:
            roots.append(self.best)
        self._adopt_best_proposal(
            chain.from_iterable(
                fit_counters(self.objective, root, scores, self.max_states) for root in roots
            )
        )

    def _try_symbol_counters(self) -> None:
        """Try modular counters on a long prefix: separate segments would have unknown phases."""
        (codes,) = self.data.read_spans([(0, min(len(self.data), MAX_CHEAP_PASS_SIZE))])
        if (codes == self.data.symbol_table.missing_code).all():
            return
        sample = build_segmented_sample(as_readonly(codes), self.data.symbol_table)
        objective = MdlObjective(sample, self.n_events, self.work_budget)
        one_state = objective.evaluate_candidate(self.best.targets, self.best.counts)
        counters = [
            counter
            for counter in fit_symbol_counters(objective, one_state.counts.sum(0))
            if counter.n_states <= self.max_states
            and counter.description_length < one_state.description_length
        ]
        if counters:
            self.objective = objective
            self.sample_size = len(codes)
            self.best = one_state
            self.runners_up = []
            self._adopt_best_proposal(counters)

    def _adopt_best_proposal(self, proposals: Iterable[MdlCandidate]) -> None:
        """Hill-climb from the best of `proposals`, if it beats the best candidate."""
        proposal = min(proposals, key=_get_length, default=self.best)
        if proposal.description_length < self.best.description_length - MIN_GAIN_NATS:
            self.runners_up.append(self.best)
            self.work_budget.allow_work(COUNTER_WORK.compute_work(len(self.objective.sample.codes)))
            self.best = hill_climb(self.objective, proposal, self.max_states)

    def _count_full_data(self) -> FullDataEvaluation:
        targets = self.best.targets
        counts = self.best.counts
        if self.has_all_data:
            return FullDataEvaluation(
                targets, counts, self._compute_sample_evidence() > MIN_EVIDENCE_NATS
            )
        smoothed_counts = counts + PSEUDOCOUNT
        depth = choose_path_depth(targets, len(self.data))
        probabilities = smoothed_counts / smoothed_counts.sum(1, keepdims=True)
        prior = smoothed_counts.sum(1) / smoothed_counts.sum()
        full_counts, path_counts = count_table_transitions(
            self.data, targets, probabilities, prior, depth
        )
        # In short sequences the state is rarely known; the sample's counts are then larger.
        full_counts = np.where(
            full_counts.sum(1, keepdims=True) > counts.sum(1, keepdims=True), full_counts, counts
        )
        # The sample did not determine the target of an edge that it lacks.
        has_unsampled_edge = full_counts[counts == 0].any()
        has_dependence = bool(has_unsampled_edge) or has_residual_dependence(
            targets, path_counts, self.end_code
        )
        return FullDataEvaluation(targets, np.maximum(full_counts, counts > 0), has_dependence)

    def _compute_sample_evidence(self) -> float:
        depth = choose_path_depth(self.best.targets, len(self.objective.sample.codes))
        return compute_residual_evidence(
            self.best.targets, self.objective.count_edge_paths(self.best, depth), self.end_code
        )

    def _is_hidden(self, evidence: float) -> bool:
        """Test for the signature of a hidden machine, once a larger sample is unavailable.

        Local search then explains little of the data, and leaves comparably strong `evidence`.
        """
        gain = self.objective.compute_total_gain(self.best)
        return (
            not self._can_grow_sample()
            and self.objective.is_mostly_unexplained(self.best)
            and evidence > MIN_HIDDEN_EVIDENCE * gain
        )

    def _is_sample_sufficient(self) -> bool:
        """Add the best candidate's neighbours to `runners_up`, and decide whether to stop."""
        self.runners_up += evaluate_neighbors(self.objective, self.best, self.max_states)
        if not self._can_grow_sample():
            return True
        if any(
            MIN_GAIN_NATS
            < abs(other.description_length - self.best.description_length)
            < AMBIGUITY_THRESHOLD_NATS
            for other in self.runners_up
        ):
            return False
        return (
            self.best.n_states == self.max_states
            or not self.evaluate_on_full_data().has_residual_dependence
        )

    def _can_grow_sample(self) -> bool:
        return not self.has_all_data and self.sample_size < MAX_SAMPLE_SIZE

    def _grow_sample(self, size: int) -> None:
        """Switch to a sample of at least `size` codes, and search locally on it."""
        if size > self.sample_size and self._can_grow_sample():
            size = max(size, SAMPLE_GROWTH_FACTOR * self.sample_size)
            size = min(len(self.data) if 2 * size > len(self.data) else size, MAX_SAMPLE_SIZE)
            self.sample_size = size
            self.objective = MdlObjective(self._draw_sample(size), self.n_events, self.work_budget)
            self.runners_up = []
            self.best = self.objective.evaluate_candidate(self.best.targets, self.best.counts)
            previous = self.best
            self._search_locally()
            # A sudden gain where a smaller sample showed little reveals a hidden machine.
            self.schedule.has_breakthrough |= (
                previous.n_states > 1
                and self.objective.is_mostly_unexplained(previous)
                and self.best.description_length
                < (1 - 2 * MIN_BREAKTHROUGH_GAIN) * previous.description_length
            )

    def _draw_sample(self, size: int) -> SegmentedSample:
        codes = subsample_codes(self.data, size)
        while (codes == self.data.symbol_table.missing_code).all():
            size *= BATCH_GROWTH_FACTOR
            codes = subsample_codes(self.data, size)
        return build_segmented_sample(codes, self.data.symbol_table)

    def _search_locally(self) -> None:
        """Grow the best candidate, beyond `max_states` and back, and then hill-climb."""
        budget = self.work_budget
        n_codes = len(self.objective.sample.codes)
        budget.allow_work(GROWTH_WORK.compute_work(n_codes))
        grown = grow_machine(self.objective, self.best, 2 * self.max_states + 8)
        budget.allow_work(POLISH_WORK.compute_work(n_codes))
        grown = contract_machine(self.objective, grown)
        grown = shrink_to_size(self.objective, grown, self.max_states)
        self.best = min(self.best, grown, key=_get_length)
        if self.has_all_data or self.schedule.size_index >= 0:  # Or else a restart follows anyway.
            budget.allow_work(POLISH_WORK.compute_work(n_codes))
            self.best = hill_climb(self.objective, self.best, self.max_states)

    def _create_restart(self, plan: RestartPlan, max_work: float) -> Restart:
        size = self.schedule.batch_scale * SAMPLE_SYMBOLS_PER_EDGE * self.n_events * plan.n_states
        self._grow_sample(size)
        sample = self.objective.sample
        if SAMPLE_GROWTH_FACTOR * size < len(sample.codes):
            sample = self._draw_sample(size)
        return Restart(
            plan=plan,
            codes=subsample_codes(self.data, min(BATCH_GROWTH_FACTOR * size, MAX_SAMPLE_SIZE)),
            objective=MdlObjective(sample, self.n_events, self.work_budget.fork(max_work)),
            max_states=self.max_states,
            rng=self.rng.spawn(1)[0],
        )

    def _run_round(self, plans: list[RestartPlan], max_work: float) -> None:
        """Run the restarts in threads, and search locally from any improvement."""
        restarts = [self._create_restart(plan, max_work) for plan in plans]
        results = list(map_in_threads(Restart.run, restarts))
        initial_work = self.work_budget.consumed_work
        previous = self.best
        optima = [
            self.objective.evaluate_candidate(optimum.targets, optimum.counts)
            for _, optimum in results
        ]
        for candidate in optima:
            if candidate.description_length < self.best.description_length - MIN_GAIN_NATS:
                self.best, candidate = candidate, self.best
            self.runners_up.append(candidate)
        if self.best.description_length < previous.description_length - SCORE_TOLERANCE_NATS:
            self._search_locally()
        gain = previous.description_length - self.best.description_length
        self.schedule.consumed_work += self.work_budget.consumed_work - initial_work
        self.schedule.consumed_work += sum(run.objective.budget.consumed_work for run in restarts)
        self.schedule.exploration_candidate = results[0].determinized
        total_gain = self.objective.compute_total_gain(self.best)
        self.schedule.record_round(previous, optima[0], gain, total_gain)


def _get_length(candidate: MdlCandidate) -> float:
    return candidate.description_length
