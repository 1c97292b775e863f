"""Grow the tree of recurring contexts.

A context is a state of the `root` machine, followed by the symbols observed since that state. With
a one-state root, contexts are n-gram histories of any length. Contexts are extended forwards, one
symbol at a time, so they are prefix-closed, and the longest matching context is the state of a
deterministic machine. A context's parent is its longest proper suffix in the tree. A context with
the same occurrences as its parent is not extended, since its subtree would duplicate the parent's.
That keeps the number of contexts linear in the data length, as in a suffix automaton.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pfsa._utils.arrays import Array, Floats, Ints, find_sorted_indices
from pfsa._utils.jit import inner_kernel
from pfsa.learners.context_tree.kneser_ney import (
    COARSE_FIT,
    BackoffCounts,
    StoppingRule,
    fit_smoothing_parameters,
)
from pfsa.learners.initial_state import has_many_streams
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences

MAX_DEPTH = 1024
LONG_CONTEXT_LENGTH = 16
MIN_COVERAGE = 0.8  # The fraction of events at which the root's state must be known.
MAX_VISITED_POSITIONS = 1 << 28  # Summed over all depths.
MAX_ENTRIES = 1 << 19  # Pairs of a context and a symbol, of some 400 bytes each while fitted.


class CountedContextTree(NamedTuple):
    """The counts of the contexts. A row is a context; an entry is a row and a next symbol.

    Row 0 pools all the data, the root's states come next, and then contexts by length.
    """

    rows: BackoffCounts
    counts: Ints  # By entry: its events, with those of longer contexts.
    target: Ints  # By entry: the next context, or -1 where the root has no edge.
    prefix: Ints  # By row: the context without its last symbol.
    depth: Ints  # By row: the length of its context.
    root: PFSA
    start: int  # The row in which sequences start, or -1.

    @property
    def n_roots(self) -> int:
        return self.root.n_states

    def count_visits(self) -> Floats:
        """Count the occurrences of each context."""
        return np.bincount(self.rows.row, self.counts, len(self.prefix)).astype(np.float64)

    def has_sufficient_coverage(self, sample: EncodedSequences) -> bool:
        """Return whether the root's state is known at enough events to represent `sample`."""
        return bool(
            self.rows.direct_counts.sum()
            > MIN_COVERAGE * np.count_nonzero(sample.codes < self.rows.n_events)
        )

    def fit_smoothing(self, stopping_rule: StoppingRule = COARSE_FIT) -> Floats:
        """Fit each row's smoothing from its depth, its visits and its relation to its parent."""
        parent = self.rows.parent.clip(0)
        depth = self.depth
        log_visits = np.log(self.count_visits().clip(1))
        log_depth_gap = np.log((depth - depth[parent]).clip(1))
        covariates = np.array(
            [log_visits.clip(max=6) - 1, log_visits[parent] - log_visits, log_depth_gap]
        )
        return fit_smoothing_parameters(self.rows, depth, covariates, stopping_rule)


def grow_context_tree(
    sample: EncodedSequences,
    root: PFSA,
    min_count: int,
    max_depth: int = MAX_DEPTH,
    keep_rare_long_contexts: bool = True,
) -> CountedContextTree:
    """Find the contexts that occur at least `min_count` times.

    If they exceed MAX_ENTRIES, the most frequent are kept. A rare long context only memorises a
    repeated segment, so without `keep_rare_long_contexts` it needs one more occurrence for each
    doubling of its length from LONG_CONTEXT_LENGTH on.
    """
    symbol_table = sample.symbol_table
    n_roots = root.n_states
    n_events = symbol_table.n_events
    end_code = symbol_table.end_code if symbol_table.traces else -1
    has_start = root.start is not None or (n_roots == 1 and has_many_streams(sample))
    codes, positions, row_splits = _group_positions_by_state(sample, root, has_start)
    initial_root_row = 1 + (0 if root.start is None else int(root.start.argmax()))
    start = n_roots + 1 if has_start else -1
    unigram_counts = np.bincount(codes, minlength=n_events)[:n_events]
    observed_symbols = unigram_counts.nonzero()[0]
    entries = _GrowableTable(4)  # Key, count, parent entry, target.
    contexts = _GrowableTable(5)  # Parent, prefix, depth, visits, distinct next symbols.
    entries.append_rows(
        observed_symbols,
        unigram_counts[observed_symbols],
        -1,
        np.where(observed_symbols == end_code, start, -1),
    )
    contexts.append_rows(-1, -1, -1, [len(positions) + 1], len(observed_symbols))
    parents = np.zeros(n_roots, np.int64)
    prefixes = np.zeros(n_roots, np.int64)
    begin = row_splits[:-2]
    stop = row_splits[1:-1]
    buffer = positions.copy()
    n_visited_positions = 0
    subgroups = np.empty((3, len(positions)), np.int64)
    scratch = np.zeros((2, n_events + 1), np.int64)
    for depth in range(max_depth + 1):
        n_subgroups = _split_groups(codes, positions, buffer, begin, stop, scratch, subgroups)
        positions, buffer = buffer, positions
        n_visited_positions += int((stop - begin).sum())
        key, offset, count = subgroups[:, subgroups[0, :n_subgroups].argsort(kind="stable")]
        group, symbol = np.divmod(key, n_events)
        row = group + contexts.size
        group_visits = np.bincount(group, count, len(begin))
        group_support_sizes = np.bincount(group, minlength=len(begin))
        contexts.append_rows(parents, prefixes, depth, group_visits, group_support_sizes)
        keys, counts, _, targets = entries.get_columns()
        parent_entry = keys.searchsorted(parents[group] * n_events + symbol)
        target = targets[parent_entry] if depth else _find_root_targets(root, key)
        *_, visits, support_sizes = contexts.get_columns()
        required_count = min_count
        if not keep_rare_long_contexts:
            required_count += (depth // LONG_CONTEXT_LENGTH).bit_length()
        is_extended = (
            (visits[row] < visits[parents[group]])
            & (count >= required_count)
            & (counts[parent_entry] > 1)
        )
        is_extended &= (
            (target >= 0)
            & (symbol != end_code)
            & (depth < max_depth and n_visited_positions < MAX_VISITED_POSITIONS)
        )
        # Half of the remaining capacity is reserved for longer contexts.
        capacity = (MAX_ENTRIES - entries.size - n_subgroups) // 2
        is_extended[is_extended] = _select_most_frequent(
            count[is_extended],
            np.minimum(count[is_extended], support_sizes[target[is_extended]]),
            capacity,
        )
        parents = target[is_extended]
        prefixes = row[is_extended]
        begin = offset[is_extended]
        stop = (offset + count)[is_extended]
        if has_start and not depth:  # The start of a sequence is a context of length 1.
            parents = np.append(initial_root_row, parents)
            prefixes = np.append(initial_root_row, prefixes)
            begin = np.append(row_splits[-2], begin)
            stop = np.append(row_splits[-1], stop)
        target[is_extended] = contexts.size + np.arange(len(begin) - is_extended.sum(), len(begin))
        entries.append_rows(
            row * n_events + symbol,
            count,
            parent_entry,
            np.where(symbol == end_code, start, target),
        )
        if not len(begin):
            break
    key, count, parent_entry, target = map(np.copy, entries.get_columns())
    parent, prefix, depths = map(np.copy, contexts.get_columns()[:3])
    child_counts = np.bincount(parent_entry + 1, count, len(parent_entry) + 1)[1:]
    direct_counts = count - child_counts.astype(np.float64)
    rows = BackoffCounts(
        row=key // n_events,
        symbol=key % n_events,
        parent_entry=parent_entry,
        direct_counts=direct_counts,
        parent=parent,
        n_events=n_events,
    )
    return CountedContextTree(
        rows=rows, counts=count, target=target, prefix=prefix, depth=depths, root=root, start=start
    )


def _select_most_frequent(count: Ints, cost: Ints, capacity: int) -> Array:
    """Select items in descending order of `count` while their total `cost` fits `capacity`."""
    if cost.sum() <= capacity:
        return np.ones(len(count), np.bool_)
    order = np.argsort(-count, kind="stable")
    is_selected = np.empty(len(count), np.bool_)
    is_selected[order] = cost[order].cumsum() <= capacity
    return is_selected


def _group_positions_by_state(
    sample: EncodedSequences, root: PFSA, has_start: bool
) -> tuple[Array, Array, Ints]:
    """Return the codes, the positions grouped by root state, and the row splits of the groups.

    A code at an unknown state becomes `missing_code`. The last group holds the sequence starts.
    """
    missing_code = sample.symbol_table.missing_code
    n_roots = root.n_states
    states = root.scorer.compute_states(sample) if n_roots > 1 else np.zeros(len(sample), np.int64)
    codes = np.where(states < 0, missing_code, sample.codes)
    codes = np.append(codes, missing_code).astype(np.int32)
    known_positions = np.flatnonzero(codes != missing_code)
    # NumPy uses radix sort for small integers.
    states = states[known_positions].astype(np.min_scalar_type(n_roots))
    starts = known_positions[:0]
    if has_start:
        starts = known_positions[
            (known_positions == 0)
            | (sample.codes[known_positions - 1] == sample.symbol_table.end_code)
        ]
    positions = np.append(known_positions[states.argsort(kind="stable")], starts).astype(np.uint32)
    return codes, positions, np.cumsum([0, *np.bincount(states, minlength=n_roots), len(starts)])


def _find_root_targets(root: PFSA, keys: Ints) -> Ints:
    edge_keys = root.edges.state * root.symbol_table.n_events + root.edges.symbol
    edge = find_sorted_indices(edge_keys, keys)
    return np.where(edge >= 0, root.edges.target[edge] + 1, -1)


class _GrowableTable:
    """Integer columns with amortised appending."""

    def __init__(self, n_columns: int) -> None:
        self._cells = np.empty((n_columns, 1024), np.int64)
        self.size = 0

    def append_rows(self, *columns: ArrayLike) -> None:
        stop = self.size + np.broadcast(*columns).size
        if stop > self._cells.shape[1]:
            old_cells = self.get_columns()
            self._cells = np.empty((len(columns), 2 * stop), np.int64)
            self._cells[:, : self.size] = old_cells
        for cells, column in zip(self._cells, columns, strict=True):
            cells[self.size : stop] = column
        self.size = stop

    def get_columns(self) -> Ints:
        return self._cells[:, : self.size]


@inner_kernel
def _split_groups(
    codes: Array,
    positions: Array,
    out: Array,
    begin: Ints,
    stop: Ints,
    scratch: Ints,
    subgroups: Ints,
) -> int:
    """Counting-sort each group of positions by its next code, and advance them by one.

    Each subgroup except that of `missing_code` gets a column of `subgroups`: its key, offset and
    size. Return the number of subgroups.
    """
    histogram = scratch[0]
    distinct_codes = scratch[1]
    missing_code = scratch.shape[1] - 1
    n_subgroups = 0
    for group in range(len(begin)):
        members = positions[begin[group] : stop[group]]
        n_distinct = 0
        for position in members:
            code = np.uint32(codes[position])
            if histogram[code] == 0:
                distinct_codes[n_distinct] = code
                n_distinct += 1
            histogram[code] += 1
        offset = begin[group]
        for code in distinct_codes[:n_distinct]:
            if code != missing_code:
                subgroups[0, n_subgroups] = group * missing_code + code
                subgroups[1, n_subgroups] = offset
                subgroups[2, n_subgroups] = histogram[code]
                n_subgroups += 1
            count = histogram[code]
            histogram[code] = offset  # From here on, the write offset of this code.
            offset += count
        for position in members:
            code = np.uint32(codes[position])
            out[np.uint64(histogram[code])] = position + 1
            histogram[code] += 1
        for code in distinct_codes[:n_distinct]:
            histogram[code] = 0
    return n_subgroups
