"""Build a `PFSA` with canonically numbered states from transition counts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import Array, Ints, compute_row_splits, find_sorted_indices, sum_by_group
from pfsa.automata.edges import Edges
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import SymbolTable
lazy from pfsa.stats.stationary import find_recurrent_classes


class TransitionCounts(NamedTuple):
    """The count of each transition in the data, sorted by state and then by symbol."""

    state: Ints
    symbol: Ints
    target: Ints
    counts: Ints

    def select(self, selection: Array) -> TransitionCounts:
        """Select transitions by a mask or by indices."""
        return TransitionCounts._make(column[selection] for column in self)


def extract_transition_counts(targets: Ints, counts: Ints) -> TransitionCounts:
    """Extract the observed transitions from two tables indexed by [state, symbol]."""
    state, symbol = counts.nonzero()
    return TransitionCounts(
        state=state, symbol=symbol, target=targets[state, symbol], counts=counts[state, symbol]
    )


def build_model_from_counts(
    symbol_table: SymbolTable, edges: TransitionCounts, origin: Provenance, start: int = -1
) -> tuple[PFSA, Ints]:
    """Build the model of the observed transitions. Also return each state's original index.

    The end of a trace must lead to the start state; for streams, `start` is optional. Any other
    transition to -1, or to a state with no outgoing count, is redirected to the most visited state.
    """
    state, symbol, target, counts = edges.select(edges.counts > 0)
    # The extra last entry stays 0 and is the one that a target of -1 reads.
    visits = sum_by_group(state, counts, max(state.max(), target.max()) + 2)
    target = np.where(visits[target] > 0, target, visits.argmax())
    if symbol_table.traces:
        start_states = target[symbol == symbol_table.end_code][:1].tolist()
    else:
        start_states = state[state == start][:1].tolist()

    original_index = _find_canonical_order(state, symbol, target, visits, start_states)
    n_states = len(original_index)
    new_index = np.zeros(len(visits), np.int64)
    new_index[original_index] = np.arange(n_states)
    unsorted_edges = Edges(
        state=new_index[state],
        symbol=symbol.astype(np.int64),
        target=new_index[target],
        probability=counts / visits[state],
    )
    order = unsorted_edges.state.argsort(kind="stable")
    model = PFSA.from_parts(
        symbol_table,
        Edges._make(column[order] for column in unsorted_edges),
        start=np.eye(1, n_states)[0] if symbol_table.traces or start_states else None,
        counts=counts[order],
        origin=origin,
    )
    return model, original_index


def copy_with_provenance(model: PFSA, origin: Provenance) -> PFSA:
    """Make a shallow copy of `model` with another `origin`."""
    return PFSA.from_parts(
        model.symbol_table, model.edges, model.start, model.counts, model.smoothing, origin
    )


def remove_transient_states(edges: TransitionCounts) -> TransitionCounts:
    """Keep only the transitions of the recurrent states, if they have over half of the counts."""
    edges = edges.select(edges.counts > 0)
    internal = edges.select(find_sorted_indices(edges.state, edges.target) >= 0)
    n_states = int(edges.state[-1]) + 1
    row_splits = compute_row_splits(internal.state, n_states)
    weights = internal.counts.astype(np.float64)
    graph = csr_array((weights, internal.target, row_splits), (n_states, n_states))
    graph.sum_duplicates()
    recurrent_states = np.sort(np.concatenate(find_recurrent_classes(graph)))
    recurrent = edges.select(find_sorted_indices(recurrent_states, edges.state) >= 0)
    return recurrent if 2 * recurrent.counts.sum() > edges.counts.sum() else edges


def _find_canonical_order(
    state: Ints, symbol: Ints, target: Ints, visits: Array, start_states: list[int]
) -> Ints:
    """List the visited states in breadth-first order.

    The root is the start state, or else the state that gives the lexicographically smallest
    transition table, so the order depends only on the structure. The more visited state wins a tie.
    If the queue is exhausted early, the search resumes from the most visited remaining state.
    """
    row_splits = compute_row_splits(state, len(visits)).tolist()
    transitions = list(zip(symbol.tolist(), target.tolist(), strict=True))
    states_by_visits = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)].tolist()

    def iterate_rows(numbering: dict[int, int]) -> Iterator[list[tuple[int, int]]]:
        """Yield the rows of the renumbered table, and extend `numbering` in place."""
        queue = list(numbering)
        remaining_roots = iter(states_by_visits)
        for source in queue:
            row = transitions[row_splits[source] : row_splits[source + 1]]
            successors = dict.fromkeys(successor for _, successor in row)
            queue += [successor for successor in successors if successor not in numbering]
            if source == queue[-1] and len(queue) < len(states_by_visits):
                queue.append(next(root for root in remaining_roots if root not in numbering))
            for index in range(len(numbering), len(queue)):
                numbering[queue[index]] = index
            yield [(code, numbering[successor]) for code, successor in row]

    # The first entry of the table already excludes most roots.
    first_entries = []
    for root in states_by_visits:
        code, successor = transitions[row_splits[root]]
        first_entries.append((code, successor != root))
    roots = start_states or _select_minima(states_by_visits, first_entries)
    numberings = [{root: 0} for root in roots]
    searches = [(numbering, iterate_rows(numbering)) for numbering in numberings]
    for _ in states_by_visits:
        searches = _select_minima(searches, [next(rows) for _, rows in searches])
    best_numbering, _ = searches[0]
    return np.array(list(best_numbering))


def _select_minima[Item](items: list[Item], keys: list[Any]) -> list[Item]:
    """Select the items whose key is the minimum."""
    min_key = min(keys)
    return [item for item, key in zip(items, keys, strict=True) if key == min_key]
