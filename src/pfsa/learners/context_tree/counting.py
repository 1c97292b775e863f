"""Count all the data on the contexts that were selected from a subsample."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numba import int64

from pfsa._utils.arrays import Array, Ints, merge_sparse_counts
from pfsa._utils.jit import inner_kernel
from pfsa.automata.backoff import BackoffModel, build_unsmoothed_model, find_backoff_entry
from pfsa.automata.base_scorer import allocate_output_buffers
from pfsa.automata.scorer import Scorer
from pfsa.learners.context_tree.builder import BackoffAutomatonBuilder
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import Chunk, EncodedSequences

MAX_NEW_EDGES = 1 << 18  # Edges absent from the subsample; the rarest beyond this are dropped.


class _EdgeCounts(NamedTuple):
    """The counts of the builder's edges, and the keys and counts of edges that it lacks."""

    counts: Ints
    new_keys: Ints
    new_counts: Ints


def recount_edges(
    builder: BackoffAutomatonBuilder, root: PFSA, data: EncodedSequences
) -> BackoffAutomatonBuilder:
    """Replace the counts of `builder` with those of all of `data`.

    An edge absent from the subsample gets the target of the nearest ancestor row's edge.
    """
    builder = _add_missing_symbols(builder)
    n_edges = len(builder.state)
    backoff_model = build_unsmoothed_model(
        len(builder.parent), builder.state, builder.symbol, np.empty(0), builder.n_events
    )
    scorer = root.scorer if root.n_states > 1 else None
    task = partial(_count_batch, backoff_model._replace(parent=builder.parent), builder, scorer)
    totals = reduce(_merge_edge_counts, data.map_batches(task))
    state = np.append(builder.state, totals.new_keys // n_edges)
    builder = builder.select(np.append(np.arange(n_edges), totals.new_keys % n_edges))
    builder = builder._replace(state=state, counts=np.append(totals.counts, totals.new_counts))
    return builder.select(np.lexsort((builder.symbol, state)))


def _add_missing_symbols(builder: BackoffAutomatonBuilder) -> BackoffAutomatonBuilder:
    """Give row 0 an edge with target -1 for each symbol absent from the subsample."""
    observed_symbols = builder.symbol[builder.state == 0]
    missing_symbols = np.setdiff1d(np.arange(builder.n_events), observed_symbols)
    indices = observed_symbols.searchsorted(missing_symbols)
    return builder._replace(
        state=np.insert(builder.state, indices, 0),
        symbol=np.insert(builder.symbol, indices, missing_symbols),
        target=np.insert(builder.target, indices, -1),
        counts=np.insert(builder.counts, indices, 0),
    )


def _merge_edge_counts(left: _EdgeCounts, right: _EdgeCounts) -> _EdgeCounts:
    keys, counts = merge_sparse_counts(
        (left.new_keys, left.new_counts), (right.new_keys, right.new_counts)
    )
    kept_indices = np.argsort(-counts, kind="stable")[:MAX_NEW_EDGES]
    return _EdgeCounts(left.counts + right.counts, keys[kept_indices], counts[kept_indices])


def _count_batch(
    backoff_model: BackoffModel,
    builder: BackoffAutomatonBuilder,
    root: Scorer | None,
    chunks: Iterable[Chunk],
) -> _EdgeCounts:
    return reduce(
        _merge_edge_counts, (_count_chunk(backoff_model, builder, root, chunk) for chunk in chunks)
    )


def _count_chunk(
    backoff_model: BackoffModel, builder: BackoffAutomatonBuilder, root: Scorer | None, chunk: Chunk
) -> _EdgeCounts:
    root_states = np.zeros(len(chunk.codes), np.int64)
    counts = np.zeros(len(builder.counts), np.int64)
    if root is not None:
        root.filter_codes(
            root.create_belief(), chunk.codes, 0, allocate_output_buffers(states=root_states)
        )
    new_keys = np.empty_like(root_states)
    n_new = _traverse_contexts(
        backoff_model, builder, chunk.codes, chunk.overlap, root_states, counts, new_keys
    )
    return _EdgeCounts(counts, *np.unique(new_keys[:n_new], return_counts=True))


@inner_kernel
def _traverse_contexts(
    backoff_model: BackoffModel,
    builder: BackoffAutomatonBuilder,
    codes: Array,
    overlap: int,
    root_states: Ints,
    counts: Ints,
    new_keys: Ints,
) -> int:
    """Count the traversed edges, and return the number of entries written to `new_keys`.

    The key of a missing edge encodes its row and the ancestor's edge.
    """
    target = builder.target
    row = 0 if overlap else builder.start
    n_new = 0
    for position in range(len(codes)):
        if row <= 0:
            row = root_states[position] + 1
        edge = find_backoff_entry(backoff_model, row, int64(codes[position]))
        if edge >= 0 and row > 0 and position >= overlap:
            if edge >= backoff_model.row_splits[row]:
                counts[edge] += 1
            else:
                new_keys[n_new] = row * len(target) + edge
                n_new += 1
        row = target[edge] if edge >= 0 else builder.start
    return n_new
