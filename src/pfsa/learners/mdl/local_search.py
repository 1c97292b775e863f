"""Hill climbing: apply moves that reduce the description length until none does."""

from collections.abc import Iterable
from itertools import islice

from pfsa.learners.mdl.batch_search import iterate_smaller_machines
from pfsa.learners.mdl.neighborhood import (
    SearchMove,
    generate_clone_moves,
    generate_merge_moves,
    generate_redirect_moves,
)
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective

MIN_GAIN_NATS = 0.01  # A smaller gain is rounding error.
MAX_NON_IMPROVING_STEPS = 8  # Per type of move; one more is allowed for every two states.
MAX_SINGLE_MERGES = 8  # Any earlier merges are applied in batches.


def hill_climb(objective: MdlObjective, candidate: MdlCandidate, max_states: int) -> MdlCandidate:
    """Return a local optimum, or the best candidate when the budget is exhausted."""
    while not objective.budget.is_exhausted:
        candidate = candidate.drop_unvisited_states()
        previous = candidate
        redirect_costs = objective.estimate_redirect_costs(candidate)
        candidate = _apply_improving_moves(
            objective,
            candidate,
            generate_redirect_moves(previous, redirect_costs, objective.end_code),
        )
        candidate = _apply_improving_moves(
            objective, candidate, generate_merge_moves(previous, redirect_costs)
        )
        if candidate is previous:
            candidate = _apply_improving_moves(
                objective, candidate, generate_clone_moves(candidate, objective, max_states)
            )
        if candidate is previous:
            break
    candidate = candidate.drop_unvisited_states()
    return objective.evaluate_candidate(candidate.targets, candidate.counts).drop_unvisited_states()


def shrink_to_size(
    objective: MdlObjective, candidate: MdlCandidate, max_states: int
) -> MdlCandidate:
    """Apply the lowest-cost merges until at most `max_states` states remain."""
    candidate = candidate.drop_unvisited_states()
    for smaller in iterate_smaller_machines(objective, candidate, max_states + MAX_SINGLE_MERGES):
        candidate = smaller
    while len(candidate.targets) > max_states:
        merge_moves = islice(
            generate_merge_moves(candidate, objective.estimate_redirect_costs(candidate)),
            1 if objective.budget.is_exhausted else MAX_NON_IMPROVING_STEPS,
        )
        # Delete the merged state first: a segment could start in it and so keep it indefinitely.
        proposals = (
            MdlCandidate(candidate.description_length, *proposal).drop_unvisited_states()
            for move in merge_moves
            if (proposal := move(candidate))
        )
        merged_candidates = (
            objective.evaluate_candidate(proposal.targets, proposal.counts)
            for proposal in proposals
        )
        candidate = min(merged_candidates, key=lambda merged: merged.description_length)
        candidate = candidate.drop_unvisited_states()
    return candidate


def evaluate_neighbors(
    objective: MdlObjective, candidate: MdlCandidate, max_states: int
) -> list[MdlCandidate]:
    """Evaluate the highest-ranked moves of each type."""
    redirect_costs = objective.estimate_redirect_costs(candidate)
    moves_by_type = (
        generate_redirect_moves(candidate, redirect_costs, objective.end_code),
        generate_merge_moves(candidate, redirect_costs),
        generate_clone_moves(candidate, objective, max_states),
    )
    return [
        neighbor
        for moves in moves_by_type
        for neighbor in _evaluate_moves(
            objective, candidate, islice(moves, MAX_NON_IMPROVING_STEPS)
        )
    ]


def _evaluate_moves(
    objective: MdlObjective, candidate: MdlCandidate, moves: Iterable[SearchMove]
) -> list[MdlCandidate]:
    return [
        objective.evaluate_candidate(*proposal) for move in moves if (proposal := move(candidate))
    ]


def _apply_improving_moves(
    objective: MdlObjective, candidate: MdlCandidate, moves: Iterable[SearchMove]
) -> MdlCandidate:
    failure_count = 0
    max_failures = MAX_NON_IMPROVING_STEPS + len(candidate.targets) // 2
    for move in moves:
        if failure_count == max_failures or objective.budget.is_exhausted:
            break
        if proposal := move(candidate):
            neighbor = objective.evaluate_candidate(*proposal)
            if neighbor.description_length < candidate.description_length - MIN_GAIN_NATS:
                candidate = neighbor
                failure_count = 0
            else:
                failure_count += 1
    return candidate
