"""Interleave policy iteration, annealing and branch and bound for one number of states.

Time slices are measured in estimated work, so the clock decides only when the search stops.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.threads import map_in_threads
from pfsa.prediction.search.annealing import anneal_tables
from pfsa.prediction.search.branch_and_bound import N_SHARDS, SearchShard
from pfsa.prediction.search.history_graph import MAX_PROOF_CELLS
from pfsa.prediction.search.objective import (
    ERROR_TOLERANCE,
    TIME_SLICE,
    compute_error_rates,
    swap_initial_states,
)
from pfsa.prediction.search.policy_iteration import iterate_policy
from pfsa.prediction.search.problem import Relaxation, SearchProblem

NODE_COST = 8  # Of propagating one history, in estimated nanoseconds.
HEURISTIC_STEPS_PER_ROUND = 2  # A round has one step of branch and bound.
MAX_EVALUATION_COST = 10 * TIME_SLICE
LOWER_BOUND_INTERVAL = 10  # Rounds.


class SolverPortfolio:
    """The incumbent `table` with its `predictions` and `error`, and a `lower_bound` on any error.

    `previous` is the portfolio for one state fewer, and None for one state.
    """

    def __init__(
        self, problem: SearchProblem, n_states: int, previous: SolverPortfolio | None = None
    ) -> None:
        self._problem = problem
        self._n_states = n_states
        self.lower_bound = problem.compute_lower_bound(n_states)
        self.table = np.zeros((n_states, problem.n_symbols), np.uint8)
        self.predictions = np.zeros(n_states, np.int64)
        self.error = np.inf
        if previous:
            self.table[:-1] = previous.table
            self.predictions[:-1] = previous.predictions
            self.error = previous.error
        else:  # There is only one table of one state.
            self._update_incumbent(self.table[None])
            self.lower_bound = self.error
        self._candidates = [self.table, self.table]  # The latest from each heuristic solver.
        self._evaluated = {self.table.tobytes()}
        self._steps = self._schedule_solvers()

    @property
    def is_proved(self) -> bool:
        return self.error <= self.lower_bound + ERROR_TOLERANCE

    def load_kernels(self) -> None:
        """Load or compile the kernels, so that this does not count towards the timeout."""
        next(anneal_tables(self._problem.coarse_objective, self.table[None]))
        next(iterate_policy(self._problem.coarse_objective, self.table))
        SearchShard(self._problem.relaxations[0].graph, 1, 0).find_candidates(0.0, 0, 0)

    def run_step(self) -> None:
        next(self._steps)

    def evaluate_candidates(self) -> None:
        """Evaluate the latest tables of the heuristic solvers exactly, each at most once."""
        tables = self._candidates
        if self._problem.objective.estimate_cost(self._n_states) > MAX_EVALUATION_COST:
            sample_errors = self._problem.sample_objective.compute_errors(np.array(tables))
            tables = [tables[sample_errors.argmin()]]
        for table in tables:
            if table.tobytes() not in self._evaluated:
                self._evaluated.add(table.tobytes())
                self._update_incumbent(table[None])

    def _schedule_solvers(self) -> Iterator[None]:
        problem = self._problem
        initial_table = problem.build_initial_table(self._n_states).astype(np.uint8)
        cost = problem.objective.estimate_cost(self._n_states)
        if cost < MAX_EVALUATION_COST:
            self._update_incumbent(initial_table[None])
            yield
        is_cheap = cost < 4 * problem.coarse_objective.estimate_cost(self._n_states)
        annealing_objective = problem.objective if is_cheap else problem.coarse_objective
        annealing = anneal_tables(annealing_objective, np.array([self.table, initial_table]))
        policy_iteration = iterate_policy(problem.sample_objective, self.table)
        optimality_proof = self._prove_optimality()
        bound_proof = self._raise_lower_bound()
        for round_number in count(1):
            # An expensive objective is evaluated rarely, so the heuristics keep most of the time.
            for _ in range(HEURISTIC_STEPS_PER_ROUND + int(cost / TIME_SLICE)):
                self._candidates = [next(policy_iteration), next(annealing)]
                yield
            self.evaluate_candidates()
            yield
            if self.table.size <= MAX_PROOF_CELLS:
                is_bound_round = round_number % LOWER_BOUND_INTERVAL == 0
                yield next(bound_proof if is_bound_round else optimality_proof, None)

    def _update_incumbent(self, tables: Array) -> None:
        cutoffs = np.full(len(tables), self.error)
        frequencies = self._problem.objective.compute_frequencies(tables, cutoffs)
        errors = compute_error_rates(frequencies)
        best = int(errors.argmin())
        if errors[best] < self.error - ERROR_TOLERANCE / 2:
            self.table = tables[best].copy()
            self.error = float(errors[best])
            self.predictions = frequencies[best].argmax(1)

    def _prove_optimality(self) -> Iterator[None]:
        for relaxation in self._problem.relaxations:
            yield from self._prove_lower_bound(relaxation, np.inf)

    def _raise_lower_bound(self) -> Iterator[None]:
        """Prove increasing lower bounds. A low target prunes most of the search tree."""
        relaxation = self._problem.relaxations[0]
        if not relaxation.graph.regret.any():
            return
        base_error = relaxation.graph.base_error
        for fraction in np.geomspace(1 / 64, 1, 13)[:-1]:
            target_bound = base_error + fraction * (self.error - base_error)
            if target_bound > self.lower_bound:
                yield from self._prove_lower_bound(relaxation, target_bound)

    def _prove_lower_bound(self, relaxation: Relaxation, target_bound: float) -> Iterator[None]:
        """Solve `relaxation`, or prove that no table is below `target_bound` and the incumbent."""
        objective = relaxation.objective
        shards = [SearchShard(relaxation.graph, self._n_states, i) for i in range(N_SHARDS)]
        cost = objective.estimate_cost(self._n_states)
        max_tables = objective.batch_size * max(int(TIME_SLICE / cost / objective.batch_size), 1)
        # Expensive batches are evaluated one per step, so that the search can stop between them.
        is_expensive = max_tables * cost > MAX_EVALUATION_COST
        # The best table of a renewal relaxation may need another initial state on the source.
        initial_states = np.arange(1 if objective is self._problem.objective else self._n_states)
        while shards:
            cutoff = min(target_bound, self.error) - ERROR_TOLERANCE / 2
            search_shard = partial(
                SearchShard.find_candidates,
                cutoff=cutoff,
                max_work=int(TIME_SLICE / NODE_COST),
                max_tables=max_tables,
            )
            tables = np.concatenate(list(map_in_threads(search_shard, shards)))
            batches = [tables[i : i + max_tables] for i in range(0, len(tables), max_tables)]
            evaluate = partial(objective.compute_errors, cutoffs=cutoff)
            results = map(evaluate, batches) if is_expensive else map_in_threads(evaluate, batches)
            for batch, errors in zip(batches, results, strict=True):
                if errors.min() < min(target_bound, self.error) - ERROR_TOLERANCE / 2:
                    target_bound = float(errors.min())
                    copies = np.tile(batch[errors.argmin()], (len(initial_states), 1, 1))
                    self._update_incumbent(swap_initial_states(copies, initial_states))
                if is_expensive:
                    yield
            shards = [shard for shard in shards if not shard.is_finished]
            if shards:
                yield
        self.lower_bound = max(self.lower_bound, min(target_bound, self.error))
