"""Write a `PFSA` or an `HMM` in Graphviz's DOT language."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import (
    InputError,
    check_boolean,
    check_integer,
    check_mapping,
    check_probability,
)
from pfsa.models.automaton_model import AutomatonModel, check_automaton_model
from pfsa.models.delays import Delays
from pfsa.models.text import find_most_visited_states
from pfsa.models.timing_methods import TimingMixin
from pfsa.sequences.label_formatting import END_TEXT, format_code

RANK_DIRECTIONS = {"horizontal": "LR", "vertical": "TB"}
DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " "})


def to_dot(
    model: AutomatonModel,
    max_states: int | None = None,
    least: float = 0.0,
    names: Mapping[int, str] | None = None,
    *,
    orientation: str = "horizontal",
    delays: bool = False,
) -> str:
    """Format a model as a Graphviz graph.

    All transitions from one state to another are one edge, whose label lists their symbols and
    probabilities. A state in which a trace can end has a double outline.

    Parameters
    ----------
    model : PFSA or HMM
        The model to format.
    max_states : int, optional
        Include only this many of the most visited states. By default, include all.
    least : float, default 0.0
        The minimum probability of a transition that is included.
    names : mapping of int to str, optional
        A second line for the label of each listed state.
    orientation : {"horizontal", "vertical"}, default "horizontal"
        The direction of the layout.
    delays : bool, default False
        Label each transition with its mean delay in place of its probability.

    Returns
    -------
    str
        The graph in the DOT language.
    """
    model = check_automaton_model(model)
    n_shown = model.n_states if max_states is None else check_integer("max_states", max_states, 1)
    min_probability = check_probability("least", least)
    direction = RANK_DIRECTIONS[check_orientation(orientation)]
    edge_delays = check_delays(model, delays)
    captions = {
        check_integer("A key of names", state): str(name)
        for state, name in check_mapping("names", names).items()
        if name is not None
    }
    states = np.sort(find_most_visited_states(model, n_shown))
    edges = model.edges
    is_end = edges.symbol == model.symbol_table.end_code
    is_shown = np.isin(edges.state, states) & (np.isin(edges.target, states) | is_end)
    is_shown &= (edges.probability > 0) & (edges.probability >= min_probability)

    node_labels = {state: [str(state)] for state in states.tolist()}
    for state, label in node_labels.items():
        if captions.get(state):
            label.append(captions[state])
    edge_labels = defaultdict(list)
    final_states = set()
    mean_delays = [] if edge_delays is None else edge_delays.mean.tolist()
    columns = (column[is_shown].tolist() for column in (np.arange(len(is_shown)), *edges))
    for index, state, code, target, probability in zip(*columns, strict=True):
        if code == model.symbol_table.end_code:
            node_labels[state].append(f"{END_TEXT}: {probability:.4g}")
            final_states.add(state)
        else:
            symbol_text = format_code(model.symbol_table, code)
            value = f"{probability:.4g}"
            if edge_delays is not None:
                value = edge_delays.format_delay(mean_delays[index])
            edge_labels[state, target].append(f"{symbol_text}: {value}" if value else symbol_text)

    lines = [
        f"rankdir={direction};",
        "node [shape=ellipse];" if captions else "node [shape=circle];",
    ]
    for state, label in node_labels.items():
        outline = ", peripheries=2" if state in final_states else ""
        lines.append(f"{state} [label={_quote_label(label)}{outline}];")
    if model.traces:
        start = model.automaton.start
        start_states = states[start[states] > 0].tolist()
        lines += ["start [shape=point];"] if start_states else []
        for state in start_states:
            attributes = f' [label="{start[state]:.4g}"]' if start[state] < 1 else ""
            lines.append(f"start -> {state}{attributes};")
    for (state, target), label in edge_labels.items():
        lines.append(f"{state} -> {target} [label={_quote_label(label)}];")
    return "digraph pfsa {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def check_orientation(orientation: object) -> str:
    if not isinstance(orientation, str) or orientation not in RANK_DIRECTIONS:
        raise InputError(
            f"{format_option('orientation')} must be 'horizontal' or 'vertical', not"
            f" {orientation!r}."
        )
    return orientation


def check_delays(model: AutomatonModel, delays: object) -> Delays | None:
    """Return the delays of `model` if the option `delays` requests them."""
    if not check_boolean("delays", delays):
        return None
    if not isinstance(model, TimingMixin) or model.delays is None:
        raise InputError(
            f"{format_option('delays', True)} needs a PFSA that was learned from data with times:"
            f" read the data with {format_option('order_by')}."
        )
    return model.delays


def _quote_label(lines: list[str]) -> str:
    """Join `lines` into one DOT string that Graphviz renders literally."""
    return '"' + "\\n".join(line.translate(DOT_ESCAPES) for line in lines) + '"'
