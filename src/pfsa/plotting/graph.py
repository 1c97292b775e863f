"""The graph of a diagram, and the two simplifications that apply to any such graph."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

START = "start"
END = "end"
MIN_CHAIN_PROBABILITY = 0.95
MIN_MAIN_PROBABILITY = 0.25  # A more probable edge is among the last to be omitted.
WEIGHT_DISCOUNT = 0.3  # A rare edge must have that much more of the waiting time to be drawn.


@dataclass(frozen=True)
class DiagramNode:
    name: str
    items: tuple[str, ...]  # Its text: a history, the symbols of a chain, or a state's emissions.
    caption: str = ""
    occupancy: float = 0.0
    state_occupancy: Mapping[int, float] = field(default_factory=dict)  # Of the states in it.

    @property
    def is_marker(self) -> bool:
        return self.name in (START, END)


@dataclass(frozen=True)
class DiagramEdge:
    tail: str
    head: str
    label_lines: list[str]
    probability: float  # Given that the tail is left.
    frequency: float  # The fraction of all steps.
    weight: float  # The quantity that the line width shows.
    is_required: bool = False
    color: str | None = None


class Graph(NamedTuple):
    nodes: list[DiagramNode]
    edges: list[DiagramEdge]
    omitted_edges: list[DiagramEdge]


class Reachability:
    """A directed graph that changes between queries for a path."""

    def __init__(self, arcs: Iterable[tuple[str, str]] = ()) -> None:
        self.successors: dict[str, set[str]] = defaultdict(set)
        for tail, head in arcs:
            self.successors[tail].add(head)

    def has_path(self, source: str, target: str) -> bool:
        visited = {source}
        stack = [source]
        while stack and target not in visited:
            unvisited = self.successors[stack.pop()] - visited
            visited |= unvisited
            stack += unvisited
        return target in visited


def build_graph(nodes: Iterable[DiagramNode], edges: list[DiagramEdge]) -> Graph:
    """Add the markers that `edges` refer to."""
    names = {name for edge in edges for name in (edge.tail, edge.head)}
    markers = [DiagramNode(name, (name,)) for name in (START, END) if name in names]
    return Graph([*markers, *nodes], edges, [])


def prune_edges(graph: Graph, min_probability: float, min_fraction: float, max_edges: int) -> Graph:
    """Omit the improbable edges, the light ones, and the lightest beyond `max_edges`.

    `min_fraction` is of the total weight or frequency, and does not apply to a node's main edges.
    An edge stays if its head has no other path from its tail. A trace's end leads to the start, so
    every node remains on a path from the start to the end.
    """
    arcs = [(edge.tail, edge.head) for edge in graph.edges]
    reachability = Reachability([*arcs, (END, START)])
    total_weight = sum(edge.weight for edge in graph.edges) or 1
    total_frequency = sum(edge.frequency for edge in graph.edges) or 1

    def get_priority(edge: DiagramEdge) -> tuple[bool, bool, float]:
        is_main = edge.probability >= MIN_MAIN_PROBABILITY
        fraction = max(
            edge.frequency / total_frequency, WEIGHT_DISCOUNT * edge.weight / total_weight
        )
        is_eligible = edge.probability >= min_probability and (is_main or fraction >= min_fraction)
        return is_eligible, is_main, fraction

    kept = []
    omitted: list[DiagramEdge] = []
    for edge in sorted(graph.edges, key=get_priority):
        is_eligible, *_ = get_priority(edge)
        is_surplus = len(graph.edges) - len(omitted) > max_edges
        if not edge.is_required and (is_surplus or not is_eligible):
            reachability.successors[edge.tail].discard(edge.head)
            if reachability.has_path(edge.tail, edge.head):
                omitted.append(edge)
                continue
            reachability.successors[edge.tail].add(edge.head)
        kept.append(edge)
    return Graph(graph.nodes, kept[::-1], omitted)


def contract_chains(graph: Graph) -> Graph:
    """Merge each node into its predecessor, if each of the two nearly always implies the other."""
    out_degree = Counter(edge.tail for edge in graph.edges)
    in_degree = Counter(edge.head for edge in graph.edges)
    inflow: dict[str, float] = defaultdict(float)
    for edge in graph.edges + graph.omitted_edges:
        inflow[edge.head] += edge.frequency
    chains = {node.name: [node] for node in graph.nodes}
    first_name = {name: name for name in chains}
    edges = []
    for edge in graph.edges:
        is_link = (
            out_degree[edge.tail] == in_degree[edge.head] == 1
            and edge.probability >= MIN_CHAIN_PROBABILITY
            and edge.frequency >= MIN_CHAIN_PROBABILITY * inflow[edge.head]
            and {edge.tail, edge.head}.isdisjoint((START, END))
            and first_name[edge.tail] != edge.head  # The last edge of a cycle becomes a loop.
            and edge.color is None
        )
        if is_link:
            chain = chains[first_name[edge.tail]]
            chain += chains.pop(edge.head)
            first_name |= {node.name: chain[0].name for node in chain}
        else:
            edges.append(edge)
    return Graph(
        nodes=[_merge_nodes(chain) for chain in chains.values()],
        edges=[replace(edge, tail=first_name[edge.tail]) for edge in edges],
        omitted_edges=graph.omitted_edges,
    )


def _merge_nodes(chain: list[DiagramNode]) -> DiagramNode:
    state_occupancy: dict[int, float] = defaultdict(float)
    for node in chain:
        for state, occupancy in node.state_occupancy.items():
            state_occupancy[state] += occupancy
    return replace(
        chain[0],
        items=tuple(item for node in chain for item in node.items),
        occupancy=sum(node.occupancy for node in chain),
        state_occupancy=dict(state_occupancy),
    )
