"""Cost-complexity pruning of a context tree.

A context's gain is the nats that its events save over its nearest kept ancestor. A kept context
needs all its prefixes, so each is evaluated together with its extensions: a chain of states with no
gain is kept if the gain of its last state exceeds their total penalty. The penalty per state rises
from almost zero, and contexts are pruned, until only the root states remain.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, sum_by_group
from pfsa._utils.jit import inner_kernel
from pfsa.learners.context_tree.builder import BackoffAutomatonBuilder, find_nearest_kept_ancestors
from pfsa.learners.context_tree.kneser_ney import evaluate_rows_as_leaves
from pfsa.learners.context_tree.tree import CountedContextTree

MIN_STATE_PENALTY = 1 / 64
PENALTY_GROWTH_FACTOR = 2**0.25
RESYNCHRONIZATION_NATS = 0.15  # The cost of resynchronising after a missing edge.
SELECTION_BIAS = 0.3  # In events: the optimism of a context that was selected for its gain.


class PrunedTree(NamedTuple):
    kept_rows: Ints
    n_states: int
    loss: float  # Leave-one-out, in nats per event.


class _KeptContexts(NamedTuple):
    """The contexts that remain, renumbered so that each step costs less than the last."""

    original_row: Ints
    prefix: Ints
    row: Ints  # This and the following are by entry.
    parent_entry: Ints
    counts: Ints
    direct_counts: Floats
    score: Floats  # The log probability by which gains are measured.
    left_out_score: Floats

    def compute_gains(self) -> Floats:
        """Return the nats that each row saves over its parent. Row 0 has none, and is arbitrary."""
        gains = self.counts * (self.score - self.score[self.parent_entry])
        return sum_by_group(self.row, gains, len(self.prefix))

    def select_rows(self, is_kept: Array) -> _KeptContexts:
        """Keep the rows of a mask. The others' events go to their nearest kept ancestors."""
        is_kept_entry = is_kept[self.row]
        entries = is_kept_entry.nonzero()[0]
        ancestor = find_nearest_kept_ancestors(self.parent_entry, is_kept_entry)
        new_entry = np.append((is_kept_entry.cumsum() - 1)[ancestor], -1)
        new_row = is_kept.cumsum() - 1
        return _KeptContexts(
            original_row=self.original_row[is_kept],
            prefix=new_row[self.prefix[is_kept]],
            row=new_row[self.row[entries]],
            parent_entry=new_entry[self.parent_entry[entries]],
            counts=self.counts[entries],
            direct_counts=sum_by_group(new_entry[:-1], self.direct_counts, len(entries)),
            score=self.score[entries],
            left_out_score=self.left_out_score[entries],
        )

    def summarize(self) -> PrunedTree:
        counts = self.direct_counts
        event_count = counts.sum()
        n_states = int(np.count_nonzero(np.diff(self.row[counts > 0]))) + 1
        resynchronization_cost = RESYNCHRONIZATION_NATS * np.count_nonzero(counts == 1)
        loss = (resynchronization_cost - (counts * self.left_out_score).sum()) / event_count
        loss *= 1 + SELECTION_BIAS * n_states / event_count
        return PrunedTree(kept_rows=self.original_row, n_states=n_states, loss=loss)


def iterate_pruning_path(
    contexts: CountedContextTree, smoothing_parameters: Floats
) -> Iterator[PrunedTree]:
    """Yield successively smaller trees as the state penalty rises."""
    rows = contexts.rows
    leaf_terms = evaluate_rows_as_leaves(rows, smoothing_parameters, contexts.counts)
    left_out_score = np.log(leaf_terms.left_out_probability)
    kept = _KeptContexts(
        original_row=np.arange(len(rows.parent)),
        prefix=contexts.prefix,
        row=rows.row,
        parent_entry=rows.parent_entry,
        counts=contexts.counts,
        direct_counts=rows.direct_counts,
        # The training score is optimistic, and the leave-one-out score is noisy, so average them.
        score=(np.log(leaf_terms.probability) + left_out_score) / 2,
        left_out_score=left_out_score,
    )
    penalty = MIN_STATE_PENALTY
    n_fixed_rows = contexts.n_roots + 1
    gains = kept.compute_gains()
    previous_size = len(gains) + 1
    while previous_size > n_fixed_rows:
        is_kept = np.ones(len(gains), np.bool_)
        _prune_rows(kept.prefix, n_fixed_rows, gains - penalty, is_kept)
        if (size := int(np.count_nonzero(is_kept))) < previous_size:
            previous_size = size
            kept = kept.select_rows(is_kept)
            gains = kept.compute_gains()
            yield kept.summarize()
        penalty *= PENALTY_GROWTH_FACTOR


def build_pruned_automaton(
    contexts: CountedContextTree, smoothing_parameters: Floats, pruned: PrunedTree
) -> BackoffAutomatonBuilder:
    """Build the kept contexts, each with the events that reach it, which may be none."""
    rows = contexts.rows
    is_kept = np.zeros(len(contexts.prefix), np.bool_)
    is_kept[pruned.kept_rows] = True
    counts = sum_by_group(
        find_nearest_kept_ancestors(rows.parent_entry, is_kept[rows.row]),
        rows.direct_counts,
        len(rows.direct_counts),
    ).astype(np.int64)
    has_start = is_kept[contexts.start] or contexts.root.start is not None
    start = contexts.start if has_start and not contexts.root.traces else -1
    builder = BackoffAutomatonBuilder(
        state=rows.row,
        symbol=rows.symbol,
        target=contexts.target,
        counts=counts,
        parent=rows.parent,
        smoothing_parameters=smoothing_parameters,
        n_events=rows.n_events,
        start=start,
    )
    return builder.select(is_kept[rows.row]).merge_rows(
        find_nearest_kept_ancestors(rows.parent, is_kept)
    )


@inner_kernel
def _prune_rows(prefix: Ints, n_fixed_rows: int, net_gain: Floats, is_kept: Array) -> None:
    for row in range(len(is_kept) - 1, n_fixed_rows - 1, -1):
        if net_gain[row] > 0:
            net_gain[prefix[row]] += net_gain[row]
    for row in range(n_fixed_rows, len(is_kept)):
        is_kept[row] = net_gain[row] > 0 and is_kept[prefix[row]]
