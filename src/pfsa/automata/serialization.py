"""Convert an automaton's arrays to and from JSON. Kernels do not check bounds, so loading does."""

import numpy as np

from pfsa._utils.arrays import Array, compute_row_splits, row_splits_to_row_ids
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.automata.backoff import BackoffModel
from pfsa.automata.edges import ROW_TOLERANCE, Edges


def serialize_edges(edges: Edges) -> Json:
    return {
        "state": edges.state.tolist(),
        "symbol": edges.symbol.tolist(),
        "target": edges.target.tolist(),
        "probability": edges.probability.tolist(),
    }


def deserialize_edges(fields: Json, n_symbols: int, is_deterministic: bool = True) -> Edges:
    edges = Edges(
        state=parse_array(fields["state"], int),
        symbol=parse_array(fields["symbol"], int),
        target=parse_array(fields["target"], int),
        probability=parse_array(fields["probability"], float),
    )
    return edges.check_consistency(
        min(edges.n_states, len(edges.state)), n_symbols, is_deterministic
    )


def serialize_backoff_model(model: BackoffModel) -> Json:
    return {
        "row": row_splits_to_row_ids(model.row_splits).tolist(),
        "symbol": model.symbol.tolist(),
        "weight": model.weight.tolist(),
        "escape": model.escape.tolist(),
        "parent": model.parent.tolist(),
    }


def deserialize_backoff_model(fields: Json, n_states: int, n_symbols: int) -> BackoffModel:
    row = parse_array(fields["row"], int)
    symbol = parse_array(fields["symbol"], int)
    parent = parse_array(fields["parent"], int)
    weight = parse_array(fields["weight"], float)
    escape = parse_array(fields["escape"], float)
    n_rows = len(escape)
    is_valid = (
        len(row) == len(symbol) == len(weight)
        and n_states <= n_rows == len(parent)
        and ((row >= 0) & (row < n_rows)).all()
        and ((symbol >= 0) & (symbol < n_symbols) & (weight >= 0)).all()
        and ((parent >= -1) & (parent < n_rows) & (escape >= 0)).all()
        and (np.diff(row * n_symbols + symbol) > 0).all()
        and (abs(np.bincount(row, weight, n_rows) + escape - 1) < ROW_TOLERANCE).all()
        and _is_forest(parent)
    )
    if not is_valid:
        raise InputError("The smoothing is not a tree of distributions.")
    return BackoffModel(
        row_splits=compute_row_splits(row, n_rows),
        symbol=symbol,
        weight=weight,
        escape=escape,
        parent=parent,
        n_symbols=n_symbols,
    )


def _is_forest(parent: Array) -> bool:
    """Check by pointer jumping that `parent` has no cycle."""
    ancestor = np.append(parent, -1)
    for _ in range(len(parent).bit_length()):
        ancestor = ancestor[ancestor]
    return bool((ancestor == -1).all())
