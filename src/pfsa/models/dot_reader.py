"""Read the DOT files that CSSR and transCSSR write.

Their first line is not valid DOT, so DOT parsers reject them. Both write one edge per line,
labelled `symbol: probability` or `symbol|input:probability`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import sum_by_group
from pfsa._utils.serialization import PathLike
from pfsa._utils.validation import InputError
from pfsa.automata.edges import Edges
from pfsa.models.pfsa import PFSA
from pfsa.sequences.symbol_table import SymbolTable

ROW_SUM_TOLERANCE = 0.015  # The files round their probabilities.
EDGE_PATTERN = re.compile(
    r'\s*"?(?P<source>\w+)"?\s*->\s*"?(?P<target>\w+)"?\s*'
    r'\[\s*label\s*=\s*"(?P<label>(?:[^"\\]|\\.)*)"[^>]*'
)
LABEL_LINE_PATTERN = re.compile(
    r"(?P<symbol>.+?)(?:\|(?P<input>[^|]))?: *(?P<probability>\d+(?:\.\d*)?(?:[eE][-+]?\d+)?) *"
)


class _Transition(NamedTuple):
    source: str
    symbol: str
    target: str
    probability: float


def read_dot(path: PathLike) -> PFSA:
    """Read a model of a stream. Symbols are strings, and `origin["names"]` has the state names."""
    try:
        return _build_model(list(_parse_transitions(Path(path).read_text("utf-8-sig", "replace"))))
    except InputError as error:
        raise InputError(f"{path} is not a machine from CSSR or transCSSR: {error}.") from None


def _parse_transitions(text: str) -> Iterator[_Transition]:
    input_symbols = set()
    for line_number, line in enumerate(text.split("\n"), 1):
        if "->" not in line or (line.startswith("digraph") and line.rstrip().endswith("{")):
            continue
        edge = EDGE_PATTERN.fullmatch(line)
        for label_line in _split_label(edge["label"] if edge else ""):
            entry = LABEL_LINE_PATTERN.fullmatch(label_line)
            if not (edge and entry):
                raise InputError(
                    f"line {line_number} is not a transition with a symbol and a probability"
                )
            input_symbols.add(entry["input"])
            yield _Transition(
                source=edge["source"],
                symbol=entry["symbol"],
                target=edge["target"],
                probability=float(entry["probability"]),
            )
        if len(input_symbols) > 1:
            raise InputError("it has several input symbols, and transducers are not supported")
    if input_symbols and not text.rstrip().endswith("}"):
        raise InputError("it is truncated")


def _split_label(label: str) -> list[str]:
    """Unescape a DOT label and split it into lines."""
    text = re.sub(r"\\(.)", lambda match: "\n" if match[1] in "nlr" else match[1], label)
    return text.replace("&amp;", "&").rstrip("\n").split("\n")


def _build_model(transitions: list[_Transition]) -> PFSA:
    if not transitions:
        raise InputError("it has no transitions")
    sources, labels, targets, probabilities = zip(*transitions, strict=True)
    names = sorted(set(sources), key=lambda name: (len(name), name))
    if dead_ends := set(targets) - set(names):
        raise InputError(f"state {min(dead_ends)} has no outgoing transition")
    symbol_table = SymbolTable(tuple(sorted(set(labels))))
    name_to_state = {name: state for state, name in enumerate(names)}
    state = np.array([name_to_state[name] for name in sources])
    target = np.array([name_to_state[name] for name in targets])
    symbol = np.array([symbol_table.label_to_code[label] for label in labels])
    probability = np.array(probabilities)

    keys, order, key_counts = np.unique(
        state * symbol_table.n_events + symbol, return_index=True, return_counts=True
    )
    if key_counts.max() > 1:
        name = names[keys[key_counts.argmax()] // symbol_table.n_events]
        raise InputError(f"state {name} has two transitions for one symbol")
    row_sums = sum_by_group(state, probability)
    worst = abs(row_sums - 1).argmax()
    if abs(row_sums[worst] - 1) > ROW_SUM_TOLERANCE:
        raise InputError(f"the probabilities of state {names[worst]} sum to {row_sums[worst]:g}")
    edges = Edges(
        state=state[order],
        symbol=symbol[order],
        target=target[order],
        probability=(probability / row_sums[state])[order],
    )
    return PFSA.from_parts(symbol_table, edges, origin={"method": "imported", "names": names})
