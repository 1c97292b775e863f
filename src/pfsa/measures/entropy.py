"""Compute the entropy rate, statistical complexity, excess entropy and block entropies, in bits.

With S the causal state and h the entropy rate, I(S; X₀…X_L₋₁) = H(L) − L·h, and the excess entropy
is its limit. It is accumulated one symbol at a time over the mixed states: the beliefs about the
state after each word. The entropy of a belief bounds all later terms that descend from it. If there
are too many beliefs, similar ones are merged: that can only raise the sum, and by no more than the
entropy that merging adds. So both bounds are rigorous.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_dense_ranks,
    compute_row_splits,
    merge_sparse_counts,
    row_splits_to_row_ids,
    sum_by_group,
)
from pfsa._utils.hashing import hash_sets
from pfsa.automata.edges import Edges
from pfsa.automata.minimization import CausalStates
from pfsa.automata.weighted import build_automaton
lazy from pfsa.automata.belief_expansion import build_forward_operator, expand_beliefs

TOLERANCE_BITS = 1e-4  # A value whose error may be larger comes with a warning.
MIN_RESIDUAL_BITS = 1e-9  # The entropy of the state at which the sum has converged.
MAX_BELIEF_ENTRIES = 30_000  # The non-zero entries of all beliefs at one word length.
STEP_OVERHEAD_EDGES = 800  # The fixed cost of one step.
MAX_GRID_RESOLUTION = 1e5  # Cells per axis of the grid on which beliefs are merged.


class EntropyBounds(NamedTuple):
    """Rigorous bounds on an information measure.

    Attributes
    ----------
    low : float
        The lower bound, in bits.
    high : float
        The upper bound, in bits.
    """

    low: float
    high: float

    @property
    def midpoint(self) -> float:
        """The mean of the two bounds."""
        return (self.low + self.high) / 2

    @property
    def is_tight(self) -> bool:
        """Whether `midpoint` is within 0.0001 bits of both bounds."""
        return self.high - self.low <= 2 * TOLERANCE_BITS


class _InformationStep(NamedTuple):
    """The sum after L symbols."""

    information: EntropyBounds  # On I(S; X₀…X_L₋₁).
    residual_entropy: float  # The maximum that later symbols can add.


class _Beliefs(NamedTuple):
    """The joint distribution of the belief and the state, in coordinate format."""

    belief: Ints
    state: Ints
    mass: Floats

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> _Beliefs:
        belief = row_splits_to_row_ids(matrix.indptr)
        return cls(belief, matrix.indices.astype(np.int64), matrix.data)

    def compute_weighted_entropies(self) -> Floats:
        """Compute the entropy of each belief, times its probability."""
        belief_mass = sum_by_group(self.belief, self.mass)
        terms = _compute_entropy_terms(self.mass, belief_mass[self.belief])
        return sum_by_group(self.belief, terms)

    def select(self, mask: Array) -> _Beliefs:
        """Select beliefs by a mask, and renumber them."""
        is_kept = mask[self.belief]
        new_index = mask.cumsum() - 1
        return _Beliefs(new_index[self.belief[is_kept]], self.state[is_kept], self.mass[is_kept])


def compute_entropy_rate(edges: Edges, stationary: Floats) -> float:
    """Compute the conditional entropy of the next symbol, given the state."""
    probability = edges.probability
    surprisal = -np.log2(probability, np.zeros(len(probability)), where=probability > 0)
    return float(stationary[edges.state] @ (probability * surprisal)) + 0.0  # Never -0.0.


def compute_statistical_complexity(causal: CausalStates) -> float:
    """Compute the entropy of the causal states."""
    return float(_compute_entropy_terms(causal.stationary).sum())


def bound_excess_entropy(causal: CausalStates, effort: int = 1) -> EntropyBounds:
    """Bound the excess entropy. A larger `effort` tightens the bounds."""
    low = 0.0
    high = compute_statistical_complexity(causal)
    entry_limits = [MAX_BELIEF_ENTRIES // 30, MAX_BELIEF_ENTRIES // 6, MAX_BELIEF_ENTRIES * effort]
    for max_entries in entry_limits:
        if max_entries and high - low > TOLERANCE_BITS:
            for step in _iterate_information_bounds(causal, max_entries):
                low = max(low, step.information.low)
                high = min(high, step.information.high + step.residual_entropy)
    return EntropyBounds(min(low, high), high)


def bound_crypticity(causal: CausalStates) -> EntropyBounds:
    """Bound the statistical complexity minus the excess entropy."""
    complexity = compute_statistical_complexity(causal)
    excess = bound_excess_entropy(causal)
    return EntropyBounds(max(complexity - excess.high, 0), max(complexity - excess.low, 0))


def bound_block_entropies(
    causal: CausalStates, entropy_rate: float, max_length: int
) -> list[EntropyBounds]:
    """Bound the entropy of the words of each length from 0 to `max_length`."""
    steps = list(islice(_iterate_information_bounds(causal, MAX_BELIEF_ENTRIES), max_length + 1))
    last = steps[-1]
    limit = EntropyBounds(last.information.low, last.information.high + last.residual_entropy)
    information = [step.information for step in steps] + [limit] * (max_length + 1 - len(steps))
    return [
        EntropyBounds(bounds.low + length * entropy_rate, bounds.high + length * entropy_rate)
        for length, bounds in enumerate(information)
    ]


def _iterate_information_bounds(
    causal: CausalStates, max_entries: int
) -> Iterator[_InformationStep]:
    """Yield the bounds for L = 0, 1, … until they converge or the work budget is exhausted."""
    edges, stationary = causal
    n_states = len(stationary)
    n_events = int(edges.symbol.max()) + 1
    operator = build_forward_operator(build_automaton(stationary, *edges, n_events))
    emission_entropy = sum_by_group(edges.state, _compute_entropy_terms(edges.probability))
    out_degree = np.bincount(edges.state)
    max_work = 200 * max(max_entries, 2000)
    max_edges_per_step = max(16 * max_entries, len(edges.state))
    max_merged_entries = max(max_entries, n_states)

    beliefs = _Beliefs(np.zeros(n_states, np.int64), np.arange(n_states), stationary)
    entropies = beliefs.compute_weighted_entropies()
    information = 0.0
    lower_bound = 0.0
    merging_error = 0.0
    pruning_error = 0.0
    resolution = MAX_GRID_RESOLUTION
    work = 0
    while True:
        residual_entropy = float(entropies.sum())
        bounds = EntropyBounds(lower_bound, max(lower_bound, information + pruning_error))
        yield _InformationStep(bounds, residual_entropy)
        tolerance = max(MIN_RESIDUAL_BITS, (merging_error + pruning_error) / 50)
        if residual_entropy <= tolerance or work > max_work:
            return

        # Expand the beliefs with the highest entropy per edge, and prune the others.
        costs = sum_by_group(beliefs.belief, out_degree[beliefs.state])
        order = np.argsort(-entropies / costs)
        is_expanded = entropies > 0
        is_expanded[order[costs[order].cumsum() > max_edges_per_step]] = False
        pruning_error += float(entropies[~is_expanded].sum())
        belief, state, mass = beliefs.select(is_expanded)
        row_splits = compute_row_splits(belief, int(is_expanded.sum()))
        matrix = csr_array((mass, state, row_splits), (len(row_splits) - 1, n_states))
        children = expand_beliefs(operator, matrix)
        parent_entropy = _compute_entropy_terms(sum_by_group(belief, mass)).sum()
        symbol_entropy = _compute_entropy_terms(children.mass).sum() - parent_entropy
        information += float(symbol_entropy - mass @ emission_entropy[state])
        lower_bound = max(lower_bound, information - merging_error)

        # Merge the children on the finest grid that keeps them within the limit.
        unmerged = _Beliefs.from_matrix(children.beliefs)
        unmerged_entropies = unmerged.compute_weighted_entropies()
        unmerged = unmerged.select(unmerged_entropies > 0)
        resolution = min(1.3 * resolution, MAX_GRID_RESOLUTION)
        beliefs = _merge_similar_beliefs(unmerged, resolution, n_states)
        while len(beliefs.mass) > max_merged_entries:
            resolution /= 1.2 if resolution < 30 else 1.2 * len(beliefs.mass) / max_merged_entries
            beliefs = _merge_similar_beliefs(unmerged, resolution, n_states)
        entropies = beliefs.compute_weighted_entropies()
        merging_error += max(float(entropies.sum() - unmerged_entropies.sum()), 0)
        work += STEP_OVERHEAD_EDGES + int(out_degree[state].sum())


def _merge_similar_beliefs(beliefs: _Beliefs, resolution: float, n_states: int) -> _Beliefs:
    """Merge the beliefs whose square roots are in one cell of a grid, finer for probable ones."""
    belief, state, mass = beliefs
    belief_mass = sum_by_group(belief, mass)
    n_beliefs = len(belief_mass)
    relative_mass = belief_mass * n_beliefs / belief_mass.sum()
    belief_resolution = resolution * 2 ** np.floor(np.log2(relative_mass + 1e-300) / 4)
    cell = np.rint(np.sqrt(mass / belief_mass[belief]) * belief_resolution[belief]).astype(np.int64)
    hashes = hash_sets(belief[cell > 0], (cell * n_states + state)[cell > 0], n_beliefs)
    merged_belief = compute_dense_ranks(hashes)[belief]
    keys, merged_mass = merge_sparse_counts((merged_belief * n_states + state, mass))
    return _Beliefs(keys // n_states, keys % n_states, merged_mass)


def _compute_entropy_terms(mass: Floats, total: Floats | float = 1.0) -> Floats:
    """Compute −mass · log₂(mass / total), which is 0 where `mass` is 0."""
    probability = np.divide(mass, total, np.ones(len(mass)), where=mass > 0)
    terms: Floats = 0.0 - mass * np.log2(probability.clip(max=1))
    return terms
