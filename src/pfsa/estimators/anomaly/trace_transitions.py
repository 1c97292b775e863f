"""The transitions of a learned machine, with their counts in the normal traces.

A row is a state, or a node that states back off to. An entry is an event in a row: an edge of the
state, or of any state that backs off to the row. After an event for which its state has no count, a
trace continues at the target of the nearest row's entry. So a trace is always in a single row,
where the forward filter would replay its suffix and keep a belief over many states.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import (
    Floats,
    Ints,
    argmax_by_group,
    as_readonly,
    find_sorted_indices,
    sum_by_group,
)
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.automata.backoff import BackoffModel, build_unsmoothed_model
from pfsa.models.pfsa import PFSA


class Entries(NamedTuple):
    """The entries of a machine, sorted by row and symbol."""

    row: Ints
    symbol: Ints
    target: Ints  # The state's own edge decides; otherwise the most frequent edge of the entry.
    parent_entry: Ints  # The entry of the same symbol in the parent row, or -1.
    parent_row: Ints  # By row.

    @classmethod
    def from_machine(cls, machine: PFSA) -> Self:
        assert machine.smoothing and machine.counts is not None
        parent_row = machine.smoothing.parent
        n_events = machine.symbol_table.n_events
        edge_indices, rows = map(
            np.concatenate, zip(*_iter_ancestors(machine.edges.state, parent_row), strict=True)
        )
        keys = rows * n_events + machine.edges.symbol[edge_indices]
        is_own_edge = rows == machine.edges.state[edge_indices]
        selected = argmax_by_group(
            keys, np.where(is_own_edge, np.inf, machine.counts[edge_indices])
        )
        row, symbol = np.divmod(keys[selected], n_events)
        return cls(
            row=row,
            symbol=symbol,
            target=machine.edges.target[edge_indices[selected]],
            parent_entry=find_sorted_indices(keys[selected], parent_row[row] * n_events + symbol),
            parent_row=parent_row,
        )

    def pool_counts(self, direct_counts: Ints) -> Ints:
        """Add the count of each entry to the entries that it backs off to."""
        counts = np.zeros(len(self.row))
        for indices, ancestors in _iter_ancestors(np.arange(len(counts)), self.parent_entry):
            counts += sum_by_group(ancestors, direct_counts[indices], len(counts))
        return counts.astype(np.int64)


class SurprisalTables(NamedTuple):
    """The entries of positive count, as arrays for the kernel."""

    backoff: BackoffModel  # Its weights are the relative frequencies.
    source: Ints  # By entry, like `target` and `surprisals`.
    target: Ints
    surprisals: Floats
    unseen_event_bits: Floats  # By row: the surprisal of an event that has no count in it.
    entropy: Floats  # By row.
    root_row: int  # The row of a trace whose state is unknown.


@dataclass(frozen=True, eq=False)
class CountedMachine:
    """A machine of traces with a count for each entry."""

    machine: PFSA
    entries: Entries
    counts: Ints

    @classmethod
    def from_machine(cls, machine: PFSA) -> Self:
        """Give each entry a count of 1, so that `surprisal_tables` has them all."""
        entries = Entries.from_machine(machine)
        return cls(machine, entries, np.ones(len(entries.row), np.int64))

    @cached_property
    def start_state(self) -> int:
        return int(np.argmax(self.machine.start))  # type: ignore[arg-type]

    @cached_property
    def surprisal_tables(self) -> SurprisalTables:
        is_counted = self.counts > 0
        counts = self.counts[is_counted]
        row = self.entries.row[is_counted]
        parent_row = self.entries.parent_row
        n_rows = len(parent_row)
        row_counts = sum_by_group(row, counts, n_rows)
        probability = counts / row_counts[row]
        surprisals = -np.log2(probability)
        # Good-Turing: the fraction of singletons estimates the probability of an unseen event.
        n_singletons = sum_by_group(row, counts == 1, n_rows)
        backoff = build_unsmoothed_model(
            n_rows,
            row,
            as_readonly(self.entries.symbol[is_counted]),
            as_readonly(probability),
            self.machine.symbol_table.n_events,
        )
        *_, (_, root_rows) = _iter_ancestors(np.array([self.start_state]), parent_row)
        return SurprisalTables(
            backoff=backoff._replace(parent=as_readonly(parent_row)),
            source=as_readonly(row),
            target=as_readonly(self.entries.target[is_counted]),
            surprisals=as_readonly(surprisals),
            unseen_event_bits=as_readonly(np.log2((row_counts + 1) / (n_singletons + 0.5))),
            entropy=as_readonly(sum_by_group(row, probability * surprisals, n_rows)),
            root_row=int(root_rows[0]),
        )

    @cached_property
    def event_counts(self) -> Floats:
        """The count of each event, by code."""
        entries = self.entries
        root_counts = self.counts * (entries.parent_entry < 0)
        return sum_by_group(entries.symbol, root_counts, self.machine.symbol_table.n_events)

    def to_json(self) -> Json:
        return {"machine": self.machine.to_json(), "counts": self.counts.tolist()}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        machine = PFSA.from_json(fields["machine"])
        if not (machine.traces and machine.counts is not None and machine.smoothing):
            raise InputError("`machine` must be a learned model of traces.")
        entries = Entries.from_machine(machine)
        counts = parse_array(fields["counts"], int)
        if counts.shape != entries.row.shape or counts.min() < 0 or not counts.any():
            raise InputError("`counts` must have a non-negative integer per entry, not all 0.")
        return cls(machine, entries, counts)


def _iter_ancestors(nodes: Ints, parent: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield (indices into `nodes`, their ancestors) for each generation, from `nodes` upwards."""
    indices = np.arange(len(nodes))
    while len(nodes):
        yield indices, nodes
        has_parent = parent[nodes] >= 0
        indices = indices[has_parent]
        nodes = parent[nodes[has_parent]]
