"""Grow a machine by applying many moves for each pass over the sample.

As in Lloyd's algorithm, an iteration splits states, reassigns every edge to its best target, and
merges the states that stayed similar. Splits are not required to pay for themselves: a new state
pays only after other edges are redirected to it. An iteration costs a few passes and can add half
as many states again, whereas hill climbing needs a pass for each move.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa.learners.mdl.kernels import PSEUDOCOUNT
from pfsa.learners.mdl.neighborhood import (
    History,
    SearchMove,
    clone_path,
    compute_merge_costs,
    merge_states,
    rank_histories,
)
from pfsa.learners.mdl.objective import MAX_STATES, MdlCandidate, MdlObjective

MIN_NEW_STATES = 4  # Per iteration, and at least the fraction below of the current states.
NEW_STATE_FRACTION = 0.5
MIN_HISTORY_GAIN_NATS = 3.0  # Growth ends when no history gains more than noise does.
MIN_REDIRECT_GAIN_NATS = 0.5
BACKTRACKING_FACTOR = 3  # A batch that does not improve the score is retried this much smaller.
MAX_ATTEMPTS = 4  # Per batch.
MIN_RELATIVE_GAIN = 0.002  # Of an iteration, as a fraction of the total gain over one state.
FAST_RELATIVE_GAIN = 0.025
MIN_TOTAL_GAIN_NATS = 100.0
MAX_NON_IMPROVING_STEPS = 2
MERGE_CANDIDATES = 4  # Per state: the partners for which the pooled likelihood is computed.
SHRINK_FRACTION = 0.2  # Of the states, per step of `iterate_smaller_machines`.


def grow_machine(objective: MdlObjective, candidate: MdlCandidate, max_states: int) -> MdlCandidate:
    """Return the best candidate once iterations stop improving it or the budget is exhausted.

    Real data has diminishing returns. A hidden machine has increasing ones, since its states become
    useful together, so an iteration that still gains fast renews the budget.
    """
    best = candidate = candidate.drop_unvisited_states()
    non_improving_steps = 0
    budget = objective.budget
    allowance = budget.max_work - budget.consumed_work
    while non_improving_steps < MAX_NON_IMPROVING_STEPS and not budget.is_exhausted:
        for _ in range(1 + non_improving_steps):  # More splits escape a cycle of split and merge.
            histories = rank_histories(candidate, objective, 4 * candidate.n_states + 8, min_gain=0)
            if not histories or histories[0].gain < MIN_HISTORY_GAIN_NATS:
                return min(best, candidate, key=lambda machine: machine.description_length)
            candidate = _split_states(objective, candidate, histories, min(max_states, MAX_STATES))
            redirect_costs = objective.estimate_redirect_costs(candidate)
            candidate = _redirect_edges(
                objective, candidate, redirect_costs
            ).drop_unvisited_states()
        candidate = _contract_once(objective, candidate)
        gain = best.description_length - candidate.description_length
        if gain > 0:
            best = candidate
        relative_gain = gain / max(objective.compute_total_gain(best), MIN_TOTAL_GAIN_NATS)
        non_improving_steps = 0 if relative_gain > MIN_RELATIVE_GAIN else non_improving_steps + 1
        if relative_gain > FAST_RELATIVE_GAIN and objective.is_mostly_unexplained(best):
            budget.allow_work(allowance)
    return best


def contract_machine(objective: MdlObjective, candidate: MdlCandidate) -> MdlCandidate:
    """Redirect edges and merge states while that removes a state and the budget lasts."""
    candidate = candidate.drop_unvisited_states()
    previous_size = MAX_STATES + 1
    while len(candidate.targets) < previous_size and not objective.budget.is_exhausted:
        previous_size = len(candidate.targets)
        candidate = _contract_once(objective, candidate)
    return candidate


def iterate_smaller_machines(
    objective: MdlObjective, candidate: MdlCandidate, min_states: int
) -> Iterator[MdlCandidate]:
    """Yield ever smaller machines, by the cheapest merges, down to `min_states`."""
    candidate = candidate.drop_unvisited_states()
    while (n_states := len(candidate.targets)) > min_states:
        redirect_costs = objective.estimate_redirect_costs(candidate)
        moves = _list_merges(candidate, redirect_costs, max_cost=np.inf)
        n_moves = min(max(int(SHRINK_FRACTION * n_states), 1), n_states - min_states)
        candidate = _apply_moves(objective, candidate, moves[:n_moves]).drop_unvisited_states()
        candidate = _redirect_edges(
            objective, candidate, objective.estimate_redirect_costs(candidate)
        ).drop_unvisited_states()
        yield candidate


def _split_states(
    objective: MdlObjective, candidate: MdlCandidate, histories: list[History], max_states: int
) -> MdlCandidate:
    """Clone the paths of the most informative histories, which end in different states."""
    n_states = len(candidate.targets)
    limit = min(n_states + max(MIN_NEW_STATES, int(NEW_STATE_FRACTION * n_states)), max_states)
    # The few states of a small machine must be split several times to reach the limit.
    remaining_splits = np.full(n_states, 1 + 2 * MIN_NEW_STATES // n_states)
    cloned_edges = set()
    moves = []
    for history in histories:
        end_state = history.state
        for symbol in history.word:
            end_state = candidate.targets[end_state, symbol]
        first_edge = history.state, history.word[0]
        is_free = remaining_splits[end_state] and first_edge not in cloned_edges
        if is_free and n_states + len(history.word) <= limit:
            remaining_splits[end_state] -= 1
            cloned_edges.add(first_edge)
            n_states += len(history.word)
            moves.append(partial(clone_path, history, objective.end_code, limit))
    return _apply_moves(objective, candidate, moves).drop_unvisited_states()


def _contract_once(objective: MdlObjective, candidate: MdlCandidate) -> MdlCandidate:
    redirect_costs = objective.estimate_redirect_costs(candidate)
    merges = _list_merges(candidate, redirect_costs, max_cost=0.0)
    candidate = _redirect_edges(objective, candidate, redirect_costs)
    for size in _iterate_batch_sizes(len(merges)):
        merged = _apply_moves(objective, candidate, merges[:size])
        if merged.description_length < candidate.description_length:
            return merged.drop_unvisited_states()
    return candidate.drop_unvisited_states()


def _redirect_edges(
    objective: MdlObjective, candidate: MdlCandidate, redirect_costs: Floats
) -> MdlCandidate:
    """Move edges to their best targets: all, or else those with the largest estimated gains."""
    best_targets = redirect_costs.argmin(1)
    costs = redirect_costs.min(1).reshape(candidate.targets.shape)
    costs[:, objective.end_code :] = 0  # End edges lead to the start state.
    edges = costs.argsort(None, kind="stable")
    for size in _iterate_batch_sizes(np.count_nonzero(costs < -MIN_REDIRECT_GAIN_NATS)):
        targets = candidate.targets.copy()
        targets.flat[edges[:size]] = best_targets[edges[:size]]
        redirected = objective.evaluate_candidate(targets, candidate.counts)
        if redirected.description_length < candidate.description_length:
            return redirected
    return candidate


def _iterate_batch_sizes(n_moves: int | np.intp) -> Iterator[int]:
    sizes = (int(n_moves) // BACKTRACKING_FACTOR**attempt for attempt in range(MAX_ATTEMPTS))
    return filter(None, sizes)


def _list_merges(
    candidate: MdlCandidate, redirect_costs: Floats, max_cost: float
) -> list[SearchMove]:
    """List merges of disjoint pairs by their estimated change in the description length."""
    n_states = len(candidate.targets)
    all_costs = compute_merge_costs(candidate, redirect_costs)
    partners = all_costs.argsort(1, kind="stable")[:, : min(MERGE_CANDIDATES, n_states - 1)]
    costs = np.take_along_axis(all_costs, partners, 1)
    costs -= _estimate_pooling_gains(candidate.counts, partners)
    merged_states: set[int] = set()
    moves: list[SearchMove] = []
    for index in costs.argsort(None, kind="stable")[: np.count_nonzero(costs < max_cost)].tolist():
        pair = index // partners.shape[1], int(partners.flat[index])
        if merged_states.isdisjoint(pair):
            merged_states.update(pair)
            moves.append(partial(merge_states, *pair))
    return moves


def _estimate_pooling_gains(counts: Ints, partners: Ints) -> Floats:
    """Return, by [state, partner], the nats that a merge saves beyond redirecting its edges.

    The partner's probabilities are refitted to the pooled counts, and shared edges are stored once.
    """
    pooled = counts[:, None] + counts[partners]
    refit_gain = pooled * (_compute_surprisals(counts)[partners] - _compute_surprisals(pooled))
    n_shared = np.count_nonzero(np.minimum(counts[:, None], counts[partners]), axis=2)
    visits = np.minimum(counts.sum(1)[:, None], counts.sum(1)[partners])
    parameter_cost = np.log(visits / n_shared.clip(1) + 1) / 2
    gains: Floats = refit_gain.sum(2) + n_shared * np.log(len(counts))
    gains += (n_shared - 1).clip(0) * parameter_cost
    return gains


def _compute_surprisals(counts: Ints) -> Floats:
    smoothed = counts + PSEUDOCOUNT
    surprisals: Floats = np.log(smoothed.sum(-1, keepdims=True) / smoothed)
    return surprisals


def _apply_moves(
    objective: MdlObjective, candidate: MdlCandidate, moves: Sequence[SearchMove]
) -> MdlCandidate:
    n_states = len(candidate.targets)
    for move in moves:
        if proposal := move(candidate):
            candidate = MdlCandidate(np.inf, *proposal)
    if len(candidate.targets) == n_states:
        # Delete merged states first: a segment could start in one and so keep it indefinitely.
        candidate = candidate.drop_unvisited_states()
    return objective.evaluate_candidate(candidate.targets, candidate.counts)
