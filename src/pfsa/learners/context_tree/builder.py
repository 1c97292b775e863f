"""Build a large machine from counted edges between rows that back off to their parents."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_row_splits
from pfsa._utils.jit import inner_kernel
from pfsa.automata.backoff import BackoffModel
from pfsa.learners.context_tree.kneser_ney import (
    build_backoff_counts,
    build_backoff_smoothing,
    compute_leave_one_out_loss,
    evaluate_kneser_ney,
)
from pfsa.models.construction import TransitionCounts, build_model_from_counts
from pfsa.models.pfsa import PFSA
from pfsa.sequences.symbol_table import SymbolTable


class BackoffAutomatonBuilder(NamedTuple):
    """Edges sorted by state and symbol. States are rows; a row without edges only backs off."""

    state: Ints
    symbol: Ints
    target: Ints
    counts: Ints  # The number of times that each edge was traversed.
    parent: Ints  # By row, as in `BackoffCounts`.
    smoothing_parameters: Floats  # By row: its discount, concentration and exponent.
    n_events: int
    start: int  # The row in which streams start, or -1.

    def count_visits(self) -> Floats:
        return np.bincount(self.state, self.counts, len(self.parent)).astype(np.float64)

    @property
    def n_states(self) -> int:
        return int(np.count_nonzero(self.count_visits()))

    def compute_singletons_per_state(self) -> float:
        """Estimate (Good-Turing) the new symbols per state in as much data again."""
        return int(np.count_nonzero(self.counts == 1)) / self.n_states

    def find_most_probable_edges(self) -> Ints:
        """Return each row's most frequent edge; undefined for a row without edges."""
        row_starts = compute_row_splits(self.state, len(self.parent))[:-1]
        by_count = np.lexsort((-self.counts, self.state))
        edges: Ints = by_count[row_starts.clip(max=len(self.state) - 1)]
        return edges

    def select(self, edges: Array) -> BackoffAutomatonBuilder:
        return self._replace(
            state=self.state[edges],
            symbol=self.symbol[edges],
            target=self.target[edges],
            counts=self.counts[edges],
        )

    def merge_rows(self, representative: Ints) -> BackoffAutomatonBuilder:
        """Merge each row into `representative[row]`, which must not exceed it.

        Of the edges that then share a state and a symbol, the first determines the target.
        """
        is_representative = representative == np.arange(len(representative))
        new_index = np.append((is_representative.cumsum() - 1)[representative], -1)
        keys = new_index[self.state] * self.n_events + self.symbol
        keys, first_edges, new_edges = np.unique(keys, return_index=True, return_inverse=True)
        return BackoffAutomatonBuilder(
            state=keys // self.n_events,
            symbol=keys % self.n_events,
            target=new_index[self.target[first_edges]],
            counts=np.bincount(new_edges, self.counts).astype(np.int64),
            parent=new_index[self.parent[is_representative]],
            smoothing_parameters=self.smoothing_parameters.compress(is_representative, 1),
            n_events=self.n_events,
            start=int(new_index[self.start]),
        )

    def trim_unused(self) -> BackoffAutomatonBuilder:
        """Keep only the observed edges, between reachable states."""
        return self.select(self.counts > 0).redirect_dead_ends().drop_initial_transients()

    def redirect_dead_ends(self) -> BackoffAutomatonBuilder:
        """Redirect edges into non-states to the nearest ancestor state, else the most visited."""
        visits = self.count_visits()
        is_state = visits > 0
        ancestor = find_nearest_kept_ancestors(self.parent, is_state)
        substitute = np.append(
            np.where(is_state[ancestor], ancestor, visits.argmax()), visits.argmax()
        )
        return self._replace(target=substitute[self.target])

    def drop_initial_transients(self) -> BackoffAutomatonBuilder:
        """Remove the states that are visited only at the start of a stream or after a gap."""
        if self.start >= 0:
            return self
        is_kept = np.ones(len(self.state), np.bool_)
        while not (is_reachable := np.isin(self.state, self.target[is_kept])[is_kept]).all():
            is_kept[is_kept] = is_reachable
        return self.select(is_kept) if 2 * self.counts[is_kept].sum() > self.counts.sum() else self


def build_backoff_model(builder: BackoffAutomatonBuilder, symbol_table: SymbolTable) -> PFSA:
    """Build the PFSA whose forecasts back off through the rows of `builder`."""
    edges = TransitionCounts(
        state=builder.state, symbol=builder.symbol, target=builder.target, counts=builder.counts
    )
    model, states = build_model_from_counts(symbol_table, edges, {}, builder.start)
    rows = build_backoff_counts(
        builder.state, builder.symbol, builder.counts, builder.parent, builder.n_events
    )
    row_smoothing = build_backoff_smoothing(rows, builder.smoothing_parameters)
    order = np.append(states, np.setdiff1d(rows.row, states))
    new_index = np.full(len(builder.parent) + 1, -1)
    new_index[order] = np.arange(len(order))
    entries = new_index[rows.row].argsort(kind="stable")
    smoothing = BackoffModel(
        row_splits=compute_row_splits(new_index[rows.row[entries]], len(order)),
        symbol=row_smoothing.symbol[entries],
        weight=row_smoothing.weight[entries],
        escape=row_smoothing.escape[order],
        parent=new_index[builder.parent[order]],
        n_symbols=builder.n_events,
    )
    return PFSA.from_parts(symbol_table, model.edges, model.start, model.counts, smoothing)


def estimate_optimism(builder: BackoffAutomatonBuilder) -> float:
    """Return the smoothed leave-one-out loss minus the training loss, in nats."""
    rows = build_backoff_counts(
        builder.state, builder.symbol, builder.counts, builder.parent, builder.n_events
    )
    terms = evaluate_kneser_ney(rows, builder.smoothing_parameters)
    log_likelihood = float(rows.direct_counts @ np.log(terms.probability))
    return compute_leave_one_out_loss(rows, terms) + log_likelihood


def find_nearest_kept_ancestors(parent: Ints, is_kept: Array) -> Ints:
    """Map each node of a forest to the nearest kept or root node among itself and its ancestors."""
    ancestors = np.arange(len(parent))
    _fill_kept_ancestors(parent, is_kept, ancestors)
    return ancestors


@inner_kernel
def _fill_kept_ancestors(parent: Ints, is_kept: Array, ancestors: Ints) -> None:
    for node in range(len(parent)):
        if not is_kept[node] and parent[node] >= 0:
            ancestors[node] = ancestors[parent[node]]
