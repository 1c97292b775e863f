"""The table of states and their transitions, which the report and `pfsa show` both format."""

from collections.abc import Iterator
from typing import NamedTuple

from pfsa.measures.confidence import compute_edge_intervals
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.delays import tabulate_delays
from pfsa.models.pfsa import PFSA
from pfsa.models.text import (
    compute_state_occupancy,
    find_most_probable_edges,
    find_most_visited_states,
    format_state_labels,
)
from pfsa.sequences.label_formatting import format_code


class TransitionEntry(NamedTuple):
    code: int
    target: int | None  # None for the end of a trace.
    probability: float
    interval: tuple[float, float] | None  # None if the model has no counts.


class StateEntry(NamedTuple):
    state: int
    occupancy: float
    transitions: list[TransitionEntry]  # The most probable ones, in the order of the alphabet.
    omitted_count: int


def tabulate_states(model: PFSA, states: list[int], max_transitions: int) -> Iterator[StateEntry]:
    """Yield an entry for each of `states`."""
    edges = model.edges
    occupancy = compute_state_occupancy(model)
    bounds = None if model.counts is None else compute_edge_intervals(model.edges, model.counts)
    for state in states:
        indices, omitted_count = find_most_probable_edges(model, state, max_transitions)
        transitions = [
            TransitionEntry(
                code=edges.symbol[index],
                target=None
                if edges.symbol[index] == model.symbol_table.end_code
                else edges.target[index],
                probability=edges.probability[index],
                interval=(bounds[0][index], bounds[1][index]) if bounds else None,
            )
            for index in indices
        ]
        yield StateEntry(
            state=state,
            occupancy=occupancy[state],
            transitions=transitions,
            omitted_count=omitted_count,
        )


def format_state_rows(model: PFSA, max_states: int, max_transitions: int) -> list[list[str]]:
    """Format a header and the most probable transitions of the most visited states."""
    states = find_most_visited_states(model, max_states).tolist()
    entries = tabulate_states(model, states, max_transitions)
    rows = [["State", "Occupancy", "Reached by", "Symbol", "Next", "Probability", "95% interval"]]
    for entry, name in zip(entries, format_state_labels(model, states), strict=True):
        state_cells = [str(entry.state), f"{entry.occupancy:.1%}", name]
        for transition in entry.transitions:
            symbol = format_code(model.symbol_table, transition.code)
            target = "" if transition.target is None else str(transition.target)
            interval = " to ".join(map(_format_probability, transition.interval or ()))
            rows.append(
                [
                    *state_cells,
                    symbol,
                    target,
                    _format_probability(transition.probability),
                    interval,
                ]
            )
            state_cells = ["", "", ""]
        if entry.omitted_count:
            rows.append([*state_cells, f"and {entry.omitted_count:,} more", "", "", ""])
    return [row[:-1] for row in rows] if model.counts is None else rows


def generate_edge_rows(model: AutomatonModel) -> Iterator[list[object]]:
    """Yield the CSV header, then a row for every transition."""
    edges = model.edges
    labels = [*model.alphabet, "<end>"]
    occupancy = compute_state_occupancy(model).tolist()
    header: list[object] = ["state", "share", "symbol", "next", "probability"]
    columns = [edges.state, edges.symbol, edges.target, edges.probability]
    if isinstance(model, PFSA) and model.counts is not None:  # An HMM has only expected counts.
        header += ["low", "high"]
        columns += compute_edge_intervals(edges, model.counts)
    if isinstance(model, PFSA):
        delay_columns = tabulate_delays(model.delays)
        header += delay_columns
        columns += delay_columns.values()
    yield header
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for state, symbol, target, *values in rows:
        next_state = None if symbol == model.symbol_table.end_code else target
        yield [state, occupancy[state], labels[symbol], next_state, *values]


def _format_probability(probability: float) -> str:
    """Format with three decimals, unless that would round a positive value to 0."""
    return f"{probability:.1g}" if 0 < probability < 0.0005 else f"{probability:.3f}"
