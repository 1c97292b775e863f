"""Generate the moves of the local search, each type in order of estimated gain.

A move is applied to the current candidate, which earlier moves may have changed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective
from pfsa.learners.mdl.residual_test import choose_path_depth, iterate_history_statistics

TableProposal = tuple[Ints, Ints]  # Targets and approximate counts.
SearchMove = Callable[[MdlCandidate], TableProposal | None]

CLONES_PER_DEPTH = 8
MAX_MOVES = 512  # Of one type, for one estimate of the costs.


class History(NamedTuple):
    """A state and the word that followed it."""

    gain: float  # The nats that a dedicated state would save, less a penalty for those before it.
    state: int
    word: list[int]


def generate_redirect_moves(
    candidate: MdlCandidate, redirect_costs: Floats, end_code: int
) -> Iterator[SearchMove]:
    """Yield moves that retarget one edge. End edges move together, which changes the start."""
    n_states, n_events = candidate.targets.shape
    costs = redirect_costs.reshape(n_states, n_events, n_states).copy()
    is_observed = candidate.counts > 0
    if end_code < n_events:
        costs[0, end_code] = costs[:, end_code].sum(0)
        is_observed[:, end_code] = np.arange(n_states) == 0
    costs[~is_observed[:, :, None] | (candidate.targets[:, :, None] == np.arange(n_states))] = (
        np.inf
    )
    for state, symbol, target in _iterate_by_cost(costs):
        yield partial(_redirect_edge, slice(None) if symbol == end_code else state, symbol, target)


def generate_merge_moves(candidate: MdlCandidate, redirect_costs: Floats) -> Iterator[SearchMove]:
    """Yield moves that redirect all incoming edges of one state to another state."""
    for state, other_state in _iterate_by_cost(compute_merge_costs(candidate, redirect_costs)):
        yield partial(merge_states, state, other_state)


def compute_merge_costs(candidate: MdlCandidate, redirect_costs: Floats) -> Floats:
    """Sum, by [state, other state], the costs of redirecting the state's incoming edges."""
    n_states = len(candidate.targets)
    pairs = candidate.targets.reshape(-1, 1) * n_states + np.arange(n_states)
    costs = sum_by_group(pairs.ravel(), redirect_costs.ravel(), n_states**2).reshape(n_states, -1)
    np.fill_diagonal(costs, np.inf)
    return costs


def generate_clone_moves(
    candidate: MdlCandidate, objective: MdlObjective, max_states: int
) -> Iterator[SearchMove]:
    """Yield moves that give one history dedicated copies of the states on its path."""
    count_per_depth = CLONES_PER_DEPTH + len(candidate.targets) // 2
    for history in rank_histories(candidate, objective, count_per_depth):
        yield partial(clone_path, history, objective.end_code, max_states)


def rank_histories(
    candidate: MdlCandidate,
    objective: MdlObjective,
    count_per_depth: int,
    min_gain: float = -np.inf,
) -> list[History]:
    """List the `count_per_depth` best histories of each length, in descending order of gain."""
    n_states, n_events = candidate.targets.shape
    path_counts = objective.count_edge_paths(
        candidate, choose_path_depth(candidate.targets, len(objective.sample.codes))
    )
    state_penalty = np.log(n_states + 1) * np.count_nonzero(candidate.counts) / n_states
    histories = []
    for statistics in iterate_history_statistics(
        candidate.targets, path_counts, objective.end_code
    ):
        gains = statistics.gains - 2 * state_penalty * (statistics.depth - 1)
        eligible = np.flatnonzero(gains > min_gain)
        selected = eligible[(-gains[eligible]).argsort(kind="stable")[:count_per_depth]]
        paths = np.unravel_index(selected, (n_states,) + (n_events,) * statistics.depth)
        histories += [
            History(gain=gain, state=state, word=word)
            for gain, (state, *word) in zip(
                gains[selected].tolist(), np.transpose(paths).tolist(), strict=True
            )
        ]
    return sorted(histories, key=lambda history: -history.gain)


def _iterate_by_cost(costs: Floats) -> Iterator[tuple[int, ...]]:
    """Iterate over the indices of the MAX_MOVES lowest finite `costs`, in ascending order."""
    flat_costs = costs.ravel()
    rank = min(MAX_MOVES, costs.size - 1)
    max_cost = np.partition(flat_costs, rank)[rank]
    indices = np.flatnonzero((flat_costs <= max_cost) & (flat_costs < np.inf))
    order = indices[flat_costs[indices].argsort(kind="stable")[:MAX_MOVES]]
    return zip(*(axis.tolist() for axis in np.unravel_index(order, costs.shape)), strict=True)


def _redirect_edge(
    states: int | slice, symbol: int, target: int, candidate: MdlCandidate
) -> TableProposal:
    targets = candidate.targets.copy()
    targets[states, symbol] = target
    return targets, candidate.counts


def merge_states(state: int, other_state: int, candidate: MdlCandidate) -> TableProposal | None:
    if not (candidate.counts[state].any() and candidate.counts[other_state].any()):
        return None
    targets = candidate.targets.copy()
    counts = candidate.counts.copy()
    targets[other_state] = np.where(
        counts[state] > counts[other_state], targets[state], targets[other_state]
    )
    targets[targets == state] = other_state
    counts[other_state] += counts[state]
    counts[state] = 0
    return targets, counts


def clone_path(
    history: History, end_code: int, max_states: int, candidate: MdlCandidate
) -> TableProposal | None:
    state = history.state
    word = history.word
    n_states = len(candidate.targets)
    if n_states + len(word) > max_states:
        return None
    new_rows = np.zeros((len(word), candidate.targets.shape[1]), np.int64)
    targets = np.vstack([candidate.targets, new_rows])
    counts = np.vstack([candidate.counts, new_rows])
    for clone, symbol in enumerate(word, n_states):
        original = targets[state, symbol]
        fraction = min(counts[state, symbol] / (counts[original].sum() + 1), 0.5)
        targets[clone] = targets[original]
        counts[clone] = fraction * counts[original]
        counts[original] -= counts[clone]
        targets[slice(None) if symbol == end_code else state, symbol] = clone
        state = clone
    return targets, counts
