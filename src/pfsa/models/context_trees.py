"""Combine a `PFSA`, context trees and an `HMM` into the experts of an ensemble."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.automata import serialization
from pfsa.automata.backoff import BackoffModel, concatenate_backoff_models
from pfsa.automata.code_matrices import CodeMatrices, build_rows
from pfsa.automata.fixed_share import UNKNOWN_ROW, Experts
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA


class ContextTreeExpert(NamedTuple):
    """A context tree with one row of `backoff_model` per context.

    Row 0 is the root of the back-off hierarchy. Row 1 is the empty context or, if
    `is_state_conditioned`, row 1 + q is the empty context in state q of the ensemble's machine.
    """

    backoff_model: BackoffModel
    target: Ints  # By entry: the next row, or UNKNOWN_ROW.
    start: int  # The row at the start of a sequence, or UNKNOWN_ROW.
    is_state_conditioned: bool

    @property
    def n_rows(self) -> int:
        return len(self.backoff_model.escape)

    def to_json(self) -> Json:
        return {
            "rows": serialization.serialize_backoff_model(self.backoff_model),
            "target": self.target.tolist(),
            "start": self.start,
            "rooted": self.is_state_conditioned,
        }

    @classmethod
    def from_json(cls, fields: Json, machine: PFSA) -> ContextTreeExpert:
        is_state_conditioned = bool(fields["rooted"])
        target = parse_array(fields["target"], int)
        min_rows = 1 + (machine.n_states if is_state_conditioned else 1)
        backoff_model = serialization.deserialize_backoff_model(
            fields["rows"], min_rows, machine.symbol_table.n_events
        )
        start = int(parse_array([fields["start"]], int)[0])
        rows = np.append(target, start)
        is_out_of_range = (rows < UNKNOWN_ROW) | (rows >= len(backoff_model.escape))
        if len(target) != len(backoff_model.symbol) or is_out_of_range.any():
            raise InputError("A context tree has a transition to a context that does not exist.")
        return cls(
            backoff_model=backoff_model,
            target=target,
            start=start,
            is_state_conditioned=is_state_conditioned,
        )


def build_experts(
    machine: PFSA,
    trees: Sequence[ContextTreeExpert],
    hmm: HMM | None,
    prior: Floats,
    switch_probability: float,
) -> Experts:
    """Concatenate the rows of `machine` and of `trees` into one back-off forest."""
    tables = machine.scorer.tables
    machine_rows = _insert_prior_row(tables.backoff_model, machine.n_states, tables.prior_forecast)
    forest = concatenate_backoff_models([machine_rows, *(tree.backoff_model for tree in trees)])
    tree_offsets = np.cumsum([len(machine_rows.escape), *(tree.n_rows for tree in trees)])[:-1]
    machine_targets = np.full(len(machine_rows.symbol), UNKNOWN_ROW)
    tree_targets = [
        np.where(tree.target < 0, UNKNOWN_ROW, tree.target + offset)
        for tree, offset in zip(trees, tree_offsets, strict=True)
    ]
    start_rows = np.array([tree.start for tree in trees], np.int64)
    return Experts(
        automaton=tables.automaton,
        backoff_model=forest,
        target=np.concatenate([machine_targets, *tree_targets]),
        start_rows=np.where(start_rows < 0, UNKNOWN_ROW, start_rows + tree_offsets),
        fallback_rows=tree_offsets + 1,
        is_rooted=np.array([tree.is_state_conditioned for tree in trees], np.bool_),
        prior=prior,
        switch_probability=switch_probability,
        end_code=machine.symbol_table.end_code,
        monitor=tables.monitor,
        hmm_matrices=_build_empty_matrices() if hmm is None else hmm.scorer.matrices,
        hmm_emissions=np.empty((0, 0)) if hmm is None else hmm.scorer.emissions.copy(),
    )


def _build_empty_matrices() -> CodeMatrices:
    indices = np.empty(0, np.int64)
    rows = build_rows(indices, indices, np.empty(0), 0)
    return CodeMatrices(rows=rows, n_states=0, n_codes=0, fallback=indices)


def _insert_prior_row(model: BackoffModel, n_states: int, prior_forecast: Floats) -> BackoffModel:
    """Insert a row for the forecast of the prior belief, after the rows of the states."""
    splits = model.row_splits
    offset = splits[n_states]
    n_symbols = model.n_symbols
    unknown_probability = prior_forecast[-1]
    return BackoffModel(
        row_splits=np.append(splits[: n_states + 1], splits[n_states:] + n_symbols),
        symbol=np.insert(model.symbol, offset, np.arange(n_symbols)),
        weight=np.insert(model.weight, offset, prior_forecast[:-1] - unknown_probability),
        escape=np.insert(model.escape, n_states, unknown_probability * n_symbols),
        parent=np.insert(model.parent + (model.parent >= n_states), n_states, -1),
        n_symbols=n_symbols,
    )
