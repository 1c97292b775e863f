"""Convert a `PFSA` to pandas and NetworkX objects. Neither library is a dependency of pfsa."""

from typing import Any

lazy import networkx as nx
lazy import pandas as pd

from pfsa.models.delays import tabulate_delays
from pfsa.models.timing_methods import TimingMixin
lazy from pfsa.measures.confidence import compute_edge_intervals


def build_data_frame(model: TimingMixin) -> pd.DataFrame:
    """Build the result of `PFSA.to_pandas`."""
    columns = _build_edge_columns(model)
    if model.traces:  # Nullable dtypes keep integers from becoming floats beside missing values.
        columns |= {name: pd.array(columns[name]) for name in ("symbol", "target")}
    return pd.DataFrame(columns)


def build_networkx_graph(model: TimingMixin) -> nx.MultiDiGraph:
    """Build the result of `PFSA.to_networkx`."""
    graph = nx.MultiDiGraph()
    columns = _build_edge_columns(model)
    end_attribute = {"end": 0.0} if model.traces else {}
    for state, occupancy in enumerate(model.stationary().tolist()):
        graph.add_node(state, share=occupancy, **end_attribute)
    if model.traces:
        graph.graph["start"] = int(model.automaton.start.argmax())
    for values in zip(*columns.values(), strict=True):
        attributes = dict(zip(columns, values, strict=True))
        state = attributes.pop("state")
        target = attributes.pop("target")
        if target is None:
            graph.nodes[state]["end"] = attributes["probability"]
        else:
            graph.add_edge(state, target, attributes["symbol"], **attributes)
    return graph


def _build_edge_columns(model: TimingMixin) -> dict[str, list[Any]]:
    """Tabulate the edges of positive probability. A trace's end has no symbol and no target."""
    edges = model.edges
    arrays = {
        "state": edges.state,
        "symbol": edges.symbol,
        "target": edges.target,
        "probability": edges.probability,
    }
    if model.counts is not None:
        low, high = compute_edge_intervals(edges, model.counts)
        arrays |= {"count": model.counts, "low": low, "high": high}
    arrays |= tabulate_delays(model.delays)
    columns = {name: array[edges.probability > 0].tolist() for name, array in arrays.items()}
    codes = columns["symbol"]
    labels = [*model.alphabet, None]
    columns["symbol"] = [labels[code] for code in codes]
    columns["target"] = [
        None if code == model.symbol_table.end_code else target
        for code, target in zip(codes, columns["target"], strict=True)
    ]
    return columns
