"""Learn a large machine from a context tree, where a small one leaves residual dependence.

Recurring contexts are counted, smoothed towards their suffixes and pruned; similar states are then
merged. This is tried with plain contexts and with contexts conditioned on the small machine's
state, and `SizeCriterion` selects among the pruned trees and the small machine.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pfsa._utils.deadline import Deadline
from pfsa._utils.progress import report_progress
from pfsa.learners.context_tree.builder import (
    build_backoff_model,
    estimate_optimism,
)
from pfsa.learners.context_tree.candidates import (
    PrunedMachine,
    build_pruning_paths,
    estimate_selection_bias,
)
from pfsa.learners.context_tree.merging import (
    merge_similar_states,
    merge_to_size,
)
from pfsa.learners.context_tree.residual_test import (
    estimate_generalization_loss,
    has_informative_contexts,
)
from pfsa.learners.context_tree.size_criterion import SizeCriterion
from pfsa.learners.duplicates import drop_one_duplicate
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_sequences

MIN_TESTABLE_LENGTH = 8192  # On less data the residual test has low power, and the tree is cheap.
MIN_GAIN_NATS = 6.0  # Required for contexts to replace the small machine.
MAX_SINGLETON_RATE = 0.1  # Below this, nearly all edges have been observed.
OVERSIZE_FACTORS = 1, 2, 4, 32  # Merging down to `max_states` starts from these multiples of it,
MAX_EXCESS_STATES = 512  # but from at most this many additional states.


class _BaseMachine(NamedTuple):
    n_states: int
    loss: float


def refine_with_context_tree(
    data: EncodedSequences, base: PFSA, max_states: int | None, deadline: Deadline
) -> PFSA:
    """Return a clearly better machine of at most `max_states` states, or else `base` itself."""
    sample = drop_one_duplicate(subsample_sequences(data))
    if deadline.is_expired() or (
        len(sample) > MIN_TESTABLE_LENGTH and not has_informative_contexts(sample, base)
    ):
        return base
    base_loss, event_count = estimate_generalization_loss(base, sample)
    base_loss = max(
        base_loss + (estimate_selection_bias(base.edges) - MIN_GAIN_NATS) / event_count, 0
    )
    criterion = SizeCriterion.from_loss(base_loss, event_count)
    pruning_paths = build_pruning_paths(sample, base, criterion, max_states, deadline)
    machines: list[_BaseMachine | PrunedMachine] = [_BaseMachine(base.n_states, base_loss)]
    machines += [machine for path in pruning_paths for machine in path if machine.loss < base_loss]
    best = criterion.select_machine(machines)
    if isinstance(best, _BaseMachine):
        return base
    if max_states is not None and best.n_states > max_states:
        merged_candidates = (
            candidate
            for path in pruning_paths
            for candidate in _iterate_merged_candidates(path, max_states, sample, deadline)
        )
        merged = min(merged_candidates, key=lambda candidate: candidate.loss, default=None)
        if merged is None or merged.loss >= base_loss:
            return base
        best = merged
    report_progress("Merging states")
    builder = best.create_builder(
        data if len(sample) < len(data) and not deadline.is_expired() else None
    )
    if (
        target_size := best.max_states or max_states
    ) is not None and builder.n_states > target_size:
        builder = merge_to_size(builder, target_size)
    else:
        state_penalty = criterion.compute_state_penalty(best.loss, best.n_states)
        if builder.compute_singletons_per_state() < MAX_SINGLETON_RATE:
            # Each state then needs evidence, as in the MDL search.
            state_penalty = max(state_penalty, math.log(event_count))
        builder = merge_similar_states(builder, state_penalty, deadline)
    model = build_backoff_model(builder, base.symbol_table)
    is_new = model.edges.structure_key != base.edges.structure_key
    is_new |= (model.start is None) != (base.start is None)
    is_new |= best.n_states == 1  # Its fitted smoothing alone lowers the loss, on sparse counts.
    return model if is_new and model.n_states <= (max_states or math.inf) else base


def _iterate_merged_candidates(
    path: list[PrunedMachine], max_states: int, sample: EncodedSequences, deadline: Deadline
) -> Iterator[PrunedMachine]:
    """Yield candidates to merge down to `max_states`, each with its loss after merging."""
    limits = {
        min(factor * max_states, max_states + MAX_EXCESS_STATES) for factor in OVERSIZE_FACTORS
    }
    indices = {sum(candidate.n_states > limit for candidate in path) for limit in limits}
    for index in sorted(indices, reverse=True):
        for candidate in path[index : index + 1]:
            if candidate.n_states > max_states and deadline.is_expired():
                return
            yield from _score_sizes(candidate, max_states, sample)


def _score_sizes(
    candidate: PrunedMachine, max_states: int, sample: EncodedSequences
) -> Iterator[PrunedMachine]:
    """Yield `candidate` merged to `max_states`, then to smaller sizes while the loss falls."""
    builder = merge_to_size(candidate.create_builder(), max_states)
    penalty = estimate_selection_bias(candidate.contexts.root.edges)
    previous_loss = math.inf
    while builder.n_states <= max_states:
        model = build_backoff_model(builder, sample.symbol_table)
        total_bits, event_count = model.scorer.compute_total_bits(sample)
        loss = (total_bits * math.log(2) + estimate_optimism(builder) + penalty) / event_count
        if loss >= previous_loss:
            return
        yield candidate._replace(loss=loss, max_states=max_states)
        previous_loss = loss
        max_states = 2 * builder.n_states // 3
        builder = merge_to_size(builder, max(max_states, 1))
