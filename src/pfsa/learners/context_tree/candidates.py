"""Build the candidate machines: the pruning paths of plain and state-conditioned context trees."""

import math
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.deadline import Deadline
from pfsa._utils.progress import report_progress
from pfsa.automata.edges import Edges
from pfsa.automata.transition_counting import compute_smoothed_losses
from pfsa.learners.context_tree.builder import (
    BackoffAutomatonBuilder,
    build_backoff_model,
)
from pfsa.learners.context_tree.counting import recount_edges
from pfsa.learners.context_tree.merging import (
    iterate_merge_path,
)
from pfsa.learners.context_tree.pruning import (
    PrunedTree,
    build_pruned_automaton,
    iterate_pruning_path,
)
from pfsa.learners.context_tree.size_criterion import SizeCriterion
from pfsa.learners.context_tree.tree import CountedContextTree, grow_context_tree
from pfsa.learners.one_state import fit_one_state_model
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences

OPTIMISM_FACTOR = 0.8  # The search's selection bias, as a fraction of the edges' code length.
MAX_STATES = 50_000
MAX_CONTEXTS_PER_DEPTH = 1 << 17  # Rarer contexts are skipped.
INITIAL_CONTEXTS_PER_DEPTH = 1 << 10
MAX_GAIN_PER_EVENT_NATS = 1.5  # Few contexts gain more, so rarer ones cannot pay their penalty.
MIN_REFINEMENT_RATIO = 2 / 3  # A tree is regrown only if its minimum count falls to this fraction.
OUTCLASSED_LOSS_RATIO = 0.92  # A root is abandoned once plain contexts reach this fraction.
ROOT_SIZE_TOLERANCE = 1.25
HIGH_PENALTY_NATS = 20.0
MAX_ROOT_SOURCE_STATES = 2048  # Of the machine that is merged down to find a root.
SOURCE_SIZE_FACTOR = 4  # A machine merged down to `max_states` is at most this much larger.


class PrunedMachine(NamedTuple):
    """One machine on the pruning path of a context tree."""

    contexts: CountedContextTree
    smoothing_parameters: Floats
    pruned: PrunedTree
    loss: float  # The estimated generalisation loss, in nats per event.
    max_states: int | None = None  # The size to merge down to.

    @property
    def n_states(self) -> int:
        return self.pruned.n_states

    def create_builder(self, full_data: EncodedSequences | None = None) -> BackoffAutomatonBuilder:
        builder = build_pruned_automaton(self.contexts, self.smoothing_parameters, self.pruned)
        if full_data is not None:
            builder = recount_edges(builder, self.contexts.root, full_data)
        return builder.trim_unused()


def estimate_selection_bias(machine: Edges | BackoffAutomatonBuilder) -> float:
    """Estimate the optimism, in nats, from selecting the edges on the training data."""
    return OPTIMISM_FACTOR * len(machine.state) * math.log(machine.n_states)


def _estimate_penalized_loss(builder: BackoffAutomatonBuilder) -> float:
    _, left_out_loss = compute_smoothed_losses(builder.state, builder.symbol, builder.counts)
    return left_out_loss + estimate_selection_bias(builder)


def build_pruning_paths(
    sample: EncodedSequences,
    base: PFSA,
    criterion: SizeCriterion,
    max_states: int | None,
    deadline: Deadline,
) -> list[list[PrunedMachine]]:
    """Build the candidates of plain contexts, and those of state-conditioned contexts.

    Both start from the frequent contexts. The better one is regrown with rarer contexts while the
    state penalty at its selected size is low enough for them to be kept.
    """
    lowest_count = 2 + len(sample) // MAX_CONTEXTS_PER_DEPTH
    min_count = max(len(sample) // INITIAL_CONTEXTS_PER_DEPTH, lowest_count)
    paths = [_build_pruning_path(sample, fit_one_state_model(sample), min_count, deadline)]
    if base.n_states == 1 and paths[0]:  # The MDL search skips large alphabets.
        base = _merge_into_root(paths[0], sample, deadline)
    if base.n_states > 1:
        paths.append(_build_pruning_path(sample, base, min_count, deadline))
    paths = list(filter(None, paths))
    while paths and min_count > lowest_count and not deadline.is_expired():
        best = criterion.select_machine([machine for path in paths for machine in path])
        useful_count = _estimate_useful_count(best, criterion, max_states)
        if useful_count > MIN_REFINEMENT_RATIO * min_count:
            break
        # Among so many contexts the root's advantage may vanish, so both trees are regrown.
        is_final = useful_count <= 4 * lowest_count
        min_count = lowest_count if is_final else int(useful_count)
        for index, path in enumerate(paths):
            contexts = path[0].contexts
            is_outclassed = _get_min_loss(paths[0]) < OUTCLASSED_LOSS_RATIO * _get_min_loss(path)
            if (is_final or contexts is best.contexts) and not is_outclassed:
                paths[index] = (
                    _build_pruning_path(sample, contexts.root, min_count, deadline) or path
                )
    return paths


def _get_min_loss(path: list[PrunedMachine]) -> float:
    return min(machine.loss for machine in path)


def _estimate_useful_count(
    best: PrunedMachine, criterion: SizeCriterion, max_states: int | None
) -> float:
    """Estimate the occurrences below which a context cannot pay for its state."""
    n_states = min(best.n_states, SOURCE_SIZE_FACTOR * (max_states or MAX_STATES))
    penalty = criterion.compute_state_penalty(best.loss, n_states)
    n_roots = best.contexts.n_roots
    # Where even the frequent contexts add nothing to the root, rare ones cannot pay a high penalty.
    if (
        n_roots > 1
        and best.n_states < ROOT_SIZE_TOLERANCE * n_roots
        and penalty > HIGH_PENALTY_NATS
    ):
        return math.inf
    return penalty / MAX_GAIN_PER_EVENT_NATS


def _merge_into_root(
    plain_path: list[PrunedMachine], sample: EncodedSequences, deadline: Deadline
) -> PFSA:
    """Merge a pruned tree down to a small machine, on whose states contexts can be conditioned."""
    eligible = (machine for machine in plain_path if machine.n_states <= MAX_ROOT_SOURCE_STATES)
    builder = min(eligible, key=lambda machine: machine.loss).create_builder()
    root_builder = min(iterate_merge_path(builder, 1, deadline), key=_estimate_penalized_loss)
    return build_backoff_model(root_builder, sample.symbol_table)


def _build_pruning_path(
    sample: EncodedSequences, root: PFSA, min_count: int, deadline: Deadline
) -> list[PrunedMachine]:
    """Build the candidates for `root`, from the largest to the smallest."""
    if deadline.is_expired():
        return []
    report_progress("Fitting the context tree")
    contexts = grow_context_tree(sample, root, min_count, keep_rare_long_contexts=False)
    if not contexts.has_sufficient_coverage(sample):
        return []
    smoothing_parameters = contexts.fit_smoothing()
    covered_count = contexts.rows.direct_counts.sum()
    unsynchronized_costs = _compute_unsynchronized_costs(root, sample)
    extra_loss = estimate_selection_bias(root.edges) + unsynchronized_costs.sum()
    event_count = covered_count + len(unsynchronized_costs)
    return [
        PrunedMachine(
            contexts=contexts,
            smoothing_parameters=smoothing_parameters,
            pruned=pruned,
            # Rounding can make a loss of 0 negative.
            loss=max((pruned.loss * covered_count + extra_loss) / event_count, 0),
        )
        for pruned in iterate_pruning_path(contexts, smoothing_parameters)
        if pruned.n_states <= MAX_STATES
    ]


def _compute_unsynchronized_costs(root: PFSA, sample: EncodedSequences) -> Floats:
    """Return the nats of each event at which the root's state, and so the context, is unknown."""
    surprisal_bits = root.scorer.compute_surprisals(sample)[root.scorer.compute_states(sample) < 0]
    surprisal_nats: Floats = surprisal_bits[~np.isnan(surprisal_bits)] * math.log(2)
    return surprisal_nats
