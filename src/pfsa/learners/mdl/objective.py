"""The MDL objective: the description length of a transition table on a sample of the data."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.learners.mdl import kernels
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.learners.mdl.description_length import compute_description_length
from pfsa.sequences.symbol_table import SymbolTable

MAX_STATES = 256
SMALL_GAIN = 0.2  # Over one state, as a fraction of the description length.
WORK_PER_OUTPUT_CELL = 30
WORK_PER_TABLE_CELL = 50
WORK_PER_PASS = 12_000  # The fixed work of one pass.
NO_COST_TO_GO = np.empty((0, 0))


class MdlCandidate(NamedTuple):
    """A complete table by [state, event], with its score. End edges lead to the start state."""

    description_length: float
    targets: Ints
    counts: Ints

    @classmethod
    def create_one_state(cls, n_events: int) -> MdlCandidate:
        """Create an unscored one-state candidate."""
        return cls(np.inf, np.zeros((1, n_events), np.int64), np.ones((1, n_events), np.int64))

    @property
    def n_states(self) -> int:
        return int(np.count_nonzero(self.counts.any(1)))

    @property
    def n_edges(self) -> int:
        return int(np.count_nonzero(self.counts))

    def drop_unvisited_states(self) -> MdlCandidate:
        """Remove unvisited states, and redirect their incoming edges to the most visited state."""
        visits = self.counts.sum(1)
        is_visited = visits > 0
        new_index = is_visited.cumsum() - 1
        new_index[~is_visited] = new_index[visits.argmax()]
        return MdlCandidate(
            self.description_length, new_index[self.targets[is_visited]], self.counts[is_visited]
        )


def build_segmented_sample(codes: Array, symbol_table: SymbolTable) -> kernels.SegmentedSample:
    """Split `codes` at gaps. The first segment is kept even if empty, since it starts a trace."""
    gap_indices = np.flatnonzero(codes == symbol_table.missing_code)
    bounds = np.column_stack([np.append(0, gap_indices + 1), np.append(gap_indices, len(codes))])
    is_kept = (bounds[:, 0] < bounds[:, 1]) | (bounds[:, 0] == 0)
    return kernels.SegmentedSample(codes, bounds[is_kept], len(symbol_table.alphabet))


class MdlObjective:
    """Evaluates tables on one sample and charges the work to one budget. Not thread-safe."""

    def __init__(self, sample: kernels.SegmentedSample, n_events: int, budget: WorkBudget) -> None:
        self.sample = sample
        self.budget = budget
        self.n_events = n_events
        self.end_code = sample.n_symbols
        self._workspace = kernels.allocate_table_workspace(MAX_STATES, n_events)

    def evaluate_candidate(self, targets: Ints, approximate_counts: Ints) -> MdlCandidate:
        """Score `targets`. `approximate_counts` is used to infer each segment's start state."""
        counts = np.zeros(targets.shape, np.int64)
        start_cost = self._run_pass(targets, approximate_counts, 0, counts.ravel(), NO_COST_TO_GO)
        return MdlCandidate(
            start_cost + compute_description_length(counts, self.end_code), targets, counts
        )

    def compute_total_gain(self, candidate: MdlCandidate) -> float:
        """Return the nats that `candidate` saves over one state."""
        pooled_counts = candidate.counts.sum(0, keepdims=True)
        one_state_length = compute_description_length(pooled_counts, self.end_code)
        return one_state_length - candidate.description_length

    def is_mostly_unexplained(self, candidate: MdlCandidate) -> bool:
        """Return whether `candidate` compresses the sample little better than one state."""
        return self.compute_total_gain(candidate) < SMALL_GAIN * candidate.description_length

    def count_edge_paths(self, candidate: MdlCandidate, depth: int) -> Ints:
        """Return the counts by [state, symbol, next `depth` codes]."""
        path_counts = np.zeros(
            (*candidate.targets.shape, candidate.targets.shape[1] ** depth), np.int64
        )
        self.budget.consume_work(WORK_PER_OUTPUT_CELL * path_counts.size)
        self._run_pass(
            candidate.targets, candidate.counts, depth, path_counts.ravel(), NO_COST_TO_GO
        )
        return path_counts

    def estimate_redirect_costs(self, candidate: MdlCandidate) -> Floats:
        """Estimate, by [edge, state], the added nats if the edge led to that state."""
        cost_to_go = np.zeros((candidate.targets.size, len(candidate.targets)))
        self.budget.consume_work(WORK_PER_OUTPUT_CELL * cost_to_go.size)
        self._run_pass(candidate.targets, candidate.counts, 0, np.empty(0, np.int64), cost_to_go)
        redirect_costs: Floats = cost_to_go - np.take_along_axis(
            cost_to_go, candidate.targets.reshape(-1, 1), 1
        )
        return redirect_costs

    def _run_pass(
        self,
        targets: Ints,
        approximate_counts: Ints,
        depth: int,
        path_counts: Ints,
        cost_to_go: Floats,
    ) -> float:
        n_codes = len(self.sample.codes)
        n_segments = len(self.sample.bounds)
        start_scoring_steps = len(targets) * (8 * n_segments + min(n_codes, 24 * n_segments))
        self.budget.consume_work(
            WORK_PER_PASS
            + WORK_PER_TABLE_CELL * targets.size
            + 2 * start_scoring_steps
            + n_codes * (2 + cost_to_go.shape[1])
        )
        return kernels.evaluate_table(
            self.sample,
            targets,
            approximate_counts,
            self._workspace,
            depth,
            path_counts,
            cost_to_go,
        )
