"""Branch and bound over transition tables.

A partial table already assigns some histories of the history graph to states. A state makes one
prediction for all of its histories, so the error of every completion is at least the graph's base
error plus each state's minimum total regret. The search branches on the unassigned transition with
the most pending probability. Its target is a used state or one new state, so tables that are equal
up to renumbering are visited once.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.prediction.search.history_graph import HistoryGraph

N_SHARDS = 8  # Fixed, so that the result does not depend on the number of threads.
MAX_SPLIT_DEPTH = 12
MAX_PENDING = 1 << 17
MIN_REGRET_FRACTION = 3e-3  # Of cutoff minus base error. Mass that adds less is not propagated.
UNASSIGNED = -1

# Probability mass at a node. `link` is the state in `queue`, and the next list entry in `pending`.
ENTRY_DTYPE = np.dtype([("node", np.uint32), ("link", np.uint32), ("mass", np.float64)])
# `regret` is for predicting the cell's symbol. `last_entry` heads its pending list, or is 0.
CELL_DTYPE = np.dtype([("regret", np.float64), ("mass", np.float64), ("last_entry", np.int64)])
FRAME_DTYPE = np.dtype(
    [
        ("bound", np.float64),
        ("cell", np.int64),  # The branching variable.
        ("n_used_states", np.int64),
        ("pending_start", np.int64),  # The cell's entries in `pending`, shortest history first.
        ("pending_stop", np.int64),
        ("is_complete", np.int64),  # Whether every history is accounted for.
    ]
)


class SearchStack(NamedTuple):
    """The state of a depth-first search. A cell is state * n_symbols + symbol."""

    depth: Ints  # One element; -1 once the search is finished.
    table: Ints  # By cell.
    frames: Array  # By depth.
    cells: Array  # By [depth, cell].
    min_regret: Floats  # By [depth, state].
    pending: Array  # Mass that has reached an unassigned cell.
    queue: Array
    queue_index: Array  # By [node, state]; may be stale.
    node_mass: Floats  # By node; all zero between steps.


class SearchShard:
    """One partition of the search tree: the subtrees whose hash equals `shard_index`."""

    def __init__(self, graph: HistoryGraph, n_states: int, shard_index: int) -> None:
        n_nodes, n_symbols = graph.child.shape
        n_cells = n_states * n_symbols
        self._graph = graph
        self._shard_index = shard_index
        self._table_shape = n_states, n_symbols
        self._split_depth = min(n_cells // 2, MAX_SPLIT_DEPTH)
        initial_row = np.where(graph.symbol_occurs, UNASSIGNED, 0)
        self._stack = SearchStack(
            depth=np.zeros(1, np.int64),
            table=np.append(np.tile(initial_row, n_states), UNASSIGNED),
            frames=np.zeros(n_cells + 2, FRAME_DTYPE),
            cells=np.zeros((n_cells + 2, n_cells), CELL_DTYPE),
            min_regret=np.zeros((n_cells + 2, n_states)),
            pending=np.zeros(MAX_PENDING + n_nodes * (n_cells + 1), ENTRY_DTYPE),
            queue=np.zeros(n_nodes * n_states + 1, ENTRY_DTYPE),
            queue_index=np.zeros((n_nodes, n_states), np.uint32),
            node_mass=np.zeros(n_nodes),
        )
        # The empty history is pending at one extra cell, whose only target is state 0.
        root = self._stack.frames[0]
        root["bound"] = graph.base_error
        root["cell"] = n_cells
        root["pending_start"] = 1
        root["pending_stop"] = 2
        root["is_complete"] = graph.is_complete
        self._stack.pending[1]["mass"] = 1.0

    @property
    def is_finished(self) -> bool:
        return bool(self._stack.depth[0] < 0)

    def find_candidates(self, cutoff: float, max_work: int, max_tables: int) -> Array:
        """Resume the search, and return up to `max_tables` tables with a bound below `cutoff`."""
        graph = self._graph
        n_states, n_symbols = self._table_shape
        tables = np.empty((max_tables, n_states * n_symbols), np.uint8)
        max_regret = max(graph.regret.max(), 1e-100)
        min_mass = MIN_REGRET_FRACTION * (cutoff - graph.base_error) / max_regret
        n_tables = _resume_search(
            graph,
            self._stack,
            self._split_depth,
            self._shard_index,
            cutoff,
            min_mass,
            max_work,
            tables,
        )
        return tables[:n_tables].reshape(n_tables, n_states, n_symbols)


@inner_kernel
def _resume_search(
    graph: HistoryGraph,
    stack: SearchStack,
    split_depth: int,
    shard_index: int,
    cutoff: float,
    min_mass: float,
    remaining_work: int,
    tables: Array,
) -> int:
    depth = stack.depth[0]
    n_tables = 0
    n_states = stack.min_regret.shape[1]
    while depth >= 0 and remaining_work > 0 and n_tables < len(tables):
        frame = stack.frames[depth]
        stack.table[frame.cell] += 1
        max_target = min(frame.n_used_states, n_states - 1)
        if stack.table[frame.cell] > max_target or frame.bound >= cutoff:
            stack.table[frame.cell] = UNASSIGNED
            depth -= 1
            continue
        if depth == split_depth and _hash_table(stack.table) % N_SHARDS != shard_index:
            continue
        work = _propagate_histories(graph, stack, depth, cutoff, min_mass)
        remaining_work -= work + 2 + len(stack.table) // 4
        if stack.frames[depth + 1].bound >= cutoff:
            continue
        if _select_branching_cell(graph, stack, depth + 1):
            depth += 1
        elif depth >= split_depth or shard_index == 0:
            for cell in range(tables.shape[1]):
                tables[n_tables, cell] = max(stack.table[cell], 0)
            n_tables += 1
    stack.depth[0] = depth
    return n_tables


@inner_kernel
def _propagate_histories(
    graph: HistoryGraph, stack: SearchStack, depth: int, cutoff: float, min_mass: float
) -> int:
    """Fill the next frame by propagating mass through the new transition, and return the work."""
    n_symbols = graph.child.shape[1]
    table = stack.table
    queue = stack.queue
    pending = stack.pending
    frame = stack.frames[depth]
    cells = stack.cells[depth + 1]
    min_regret = stack.min_regret[depth + 1]
    for cell in range(len(cells)):
        cells[cell] = stack.cells[depth, cell]
    for state in range(len(min_regret)):
        min_regret[state] = stack.min_regret[depth, state]
    bound = frame.bound
    cursor = frame.pending_start
    n_pending = frame.pending_stop
    is_complete = frame.is_complete
    head = int64(0)  # Typed, or `_enqueue_mass` is compiled for the literal too.
    tail = int64(0)
    while bound < cutoff and (cursor < frame.pending_stop or head < tail):
        # Shorter histories go first, so that all mass at one node and state is merged.
        if cursor < frame.pending_stop and (
            head == tail or graph.depth[pending[cursor].node] <= graph.depth[queue[head].node]
        ):
            entry = pending[cursor]
            target = table[frame.cell]
            tail = _enqueue_mass(stack, head, tail, int64(entry.node), target, entry.mass)
            cursor += 1
            continue
        node = queue[head].node
        state = queue[head].link
        mass = queue[head].mass
        head += 1
        state_regret = np.inf
        for symbol in range(n_symbols):
            cell = cells[state * n_symbols + symbol]
            target = table[state * n_symbols + symbol]
            cell.regret += mass * graph.regret[node, symbol]
            state_regret = min(state_regret, cell.regret)
            child = graph.child[node, symbol]
            flow = mass * graph.probability[node, symbol]
            if child < 0:
                continue
            if flow < min_mass or n_pending >= MAX_PENDING:
                is_complete = 0
            elif target == UNASSIGNED:
                pending[n_pending].node = child
                pending[n_pending].link = cell.last_entry
                pending[n_pending].mass = flow
                cell.last_entry = n_pending
                cell.mass += flow
                n_pending += 1
            else:
                tail = _enqueue_mass(stack, head, tail, child, target, flow)
        bound += state_regret - min_regret[state]
        min_regret[state] = state_regret
    next_frame = stack.frames[depth + 1]
    next_frame.bound = bound
    next_frame.pending_stop = n_pending
    next_frame.is_complete = is_complete
    next_frame.n_used_states = max(frame.n_used_states, table[frame.cell] + 1)
    return int(head * n_symbols)


@inner_kernel
def _enqueue_mass(
    stack: SearchStack, head: int, tail: int, node: int, state: int, mass: float
) -> int:
    """Add `mass` to the entry for `node` and `state`, or append one, and return the new tail."""
    index = stack.queue_index[node, state]
    entry = stack.queue[index]
    if head <= index < tail and entry.node == node and entry.link == state:
        entry.mass += mass
        return tail
    entry = stack.queue[tail]
    stack.queue_index[node, state] = tail
    entry.node = node
    entry.link = state
    entry.mass = mass
    return tail + 1


@inner_kernel
def _select_branching_cell(graph: HistoryGraph, stack: SearchStack, depth: int) -> bool:
    """Select the unassigned cell with most pending mass and sort its entries; False if none."""
    frame = stack.frames[depth]
    cells = stack.cells[depth]
    max_mass = -1.0
    for cell in range(frame.n_used_states * graph.child.shape[1]):
        is_eligible = stack.table[cell] == UNASSIGNED and (
            cells[cell].last_entry or not frame.is_complete
        )
        if is_eligible and cells[cell].mass > max_mass:
            frame.cell = cell
            max_mass = cells[cell].mass
    if max_mass < 0:
        return False
    link = cells[frame.cell].last_entry
    node_start = len(stack.node_mass)
    node_stop = 0
    while link:
        entry = stack.pending[link]
        stack.node_mass[entry.node] += entry.mass
        link = entry.link
        node_start = min(node_start, entry.node)
        node_stop = max(node_stop, entry.node + 1)
    frame.pending_start = frame.pending_stop
    for node in range(node_start, node_stop):
        if stack.node_mass[node]:
            stack.pending[frame.pending_stop].node = node
            stack.pending[frame.pending_stop].mass = stack.node_mass[node]
            stack.node_mass[node] = 0.0
            frame.pending_stop += 1
    return True


@inner_kernel
def _hash_table(table: Ints) -> int:
    """Compute a polynomial hash with the constants of the MINSTD generator."""
    digest = 0
    for target in table:
        digest = (digest * 48271 + target + 2) % 2147483647
    return digest
