import re
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_machines import draw_machine, quickly

import pfsa
from pfsa.plotting.context_flows import compute_edge_frequencies
from pfsa.plotting.merged_graph import MergedGraphBuilder


@st.composite
def draw_irreducible_model(draw):
    """Draw a PFSA or an HMM, of a stream or of traces, whose symbols differ in frequency."""
    n_states = draw(st.sampled_from([1, 5, 15, 60, 400]))
    n_symbols = draw(st.sampled_from([2, 5, 12, 40]))
    traces = draw(st.booleans())
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    weights = rng.random((n_states, n_symbols + traces)) ** 8 / np.arange(1, 1 + n_symbols + traces)
    probabilities = (weights + 1e-6) / (weights + 1e-6).sum(1, keepdims=True)
    alphabet = [f"s{code:02}" for code in range(n_symbols)]
    if n_states <= 60 and draw(st.booleans()):
        transitions = rng.dirichlet([0.2] * n_states, n_states)
        return pfsa.HMM(transitions, probabilities, alphabet, traces=traces)
    targets = rng.integers(0, n_states, (n_states, n_symbols))
    targets[:, 0] = np.roll(np.arange(n_states), -1)
    return pfsa.PFSA(targets, probabilities, alphabet, traces=traces)


def sample_songs(n_songs, rng):
    """After a, one b leads to d, and 4 to 12 of them lead to c and f."""

    def sample_phrase():
        return "abd" if rng.random() < 0.3 else "a" + "b" * rng.integers(4, 13) + "cf"

    return ["".join(sample_phrase() for _ in range(rng.geometric(0.3))) for _ in range(n_songs)]


@settings(quickly, max_examples=20)
@given(draw_irreducible_model(), st.sampled_from([None, 0.3]))
def test_diagram_is_connected_and_shows_every_frequent_symbol(model, min_probability):
    diagram = pfsa.draw(model, min_probability=min_probability)
    graph = nx.DiGraph([(edge.tail, edge.head) for edge in diagram.edges])
    graph.add_nodes_from(node.name for node in diagram.nodes)
    if model.traces:
        assert {"start", "end"} <= set(graph)
        graph.add_edge("end", "start")
    assert nx.is_strongly_connected(graph)
    texts = [item for node in diagram.nodes for item in node.items]
    texts += [line for edge in diagram.edges for line in edge.label_lines]
    flows = model.stationary()[model.edges.state] * model.edges.probability
    totals = np.bincount(model.edges.symbol, flows)[: len(model.alphabet)]
    expected = {model.alphabet[code] for code in np.flatnonzero(totals >= 0.01 * totals.sum())}
    assert expected <= set(re.findall(r"s\d\d", " ".join(texts)))


@quickly
@given(draw_machine(most=8), st.integers(1, 5), st.sampled_from([None, 0]))
def test_any_machine_is_merged_within_max_states(model, max_states, start):
    model = pfsa.PFSA(model.transitions, model.probabilities, start=start)
    diagram = pfsa.draw(model, max_states)
    nodes = [node for node in diagram.nodes if not node.is_marker]
    assert 1 <= len(nodes) <= max_states
    assert sum(node.occupancy for node in nodes) == pytest.approx(1, abs=0.05)


def test_flows_match_a_count_of_contexts_in_the_data():
    songs = sample_songs(3000, np.random.default_rng(0))
    model = pfsa.dmarkov([song.replace("dabd", "dabe") for song in songs], 5, traces=True)
    builder = MergedGraphBuilder(model, compute_edge_frequencies(model), 20, 1e-4)
    assert max(map(len, builder.masses)) > 2
    counts = Counter()
    for trace in model.sample(3000):
        history = (builder.flows.boundary_class,)
        tail = "start"
        for symbol_class in map(builder.class_names.index, trace):
            if not builder.flows.is_in_run(history, symbol_class):
                history += (symbol_class,)
            suffixes = [context for context in builder.names if history[-len(context) :] == context]
            head = builder.names[max(suffixes, key=len)]
            counts[tail, head] += 1
            tail = head
        counts[tail, "end"] += 1
    for edge in builder.build_graph({}).edges:
        expected = counts[edge.tail, edge.head] / counts.total()
        assert edge.frequency == pytest.approx(expected, abs=0.002)


def test_runs_and_chains_are_contracted():
    model = pfsa.dmarkov(sample_songs(500, np.random.default_rng(0)), 12, traces=True)
    diagram = pfsa.draw(model)
    assert {node.items for node in diagram.nodes} == {
        ("start",),
        ("a", "b"),
        ("b ×3–11", "c", "f"),
        ("d",),
        ("end",),
    }


def test_small_model_that_only_counts_a_run_is_contracted():
    model = pfsa.dmarkov([f"a{'b' * length}c" for length in range(4, 10)], 9, traces=True)
    assert model.n_states < 20
    assert ("a", "b ×4–9", "c") in {node.items for node in pfsa.draw(model).nodes}


def test_symbol_is_split_where_its_history_predicts():
    model = pfsa.dmarkov("".join(np.random.default_rng(0).choice(["axb", "cxd"], 2000)), 8)
    nodes = pfsa.draw(model).nodes
    assert {node.items for node in nodes} == {("a", "x", "b"), ("c", "x", "d")}


def test_rare_first_and_last_symbols_have_their_own_nodes():
    rng = np.random.default_rng(0)
    rare_symbols = "cdefghijklmnopqrstuv"
    probabilities = [0.42, 0.42] + [0.008] * 20
    bodies = rng.choice([*"ab", *rare_symbols], (30, 300), p=probabilities)
    model = pfsa.dmarkov([["S", *body, "E"] for body in bodies], 1, traces=True)
    assert {"S", "E"} <= {item for node in pfsa.draw(model).nodes for item in node.items}


def test_very_long_run_has_the_quantiles_of_a_geometric_distribution():
    model = pfsa.PFSA([[0, 1], [0, 2], [0, 2]], [[0.5, 0.5]] + [[1e-4, 1 - 1e-4]] * 2, "ab")
    assert "b ×513–29,956" in [item for node in pfsa.draw(model, 2).nodes for item in node.items]


def test_recordings_of_a_stream_have_a_start_and_an_end():
    songs = [list(f"S{song}E") for song in sample_songs(200, np.random.default_rng(0))]
    model = pfsa.dmarkov(songs, 6)
    diagram = pfsa.draw(model)
    symbols = {node.name: node.items[-1] for node in diagram.nodes}
    (last_edge,) = [edge for edge in diagram.edges if edge.head == "end"]
    assert (symbols[last_edge.tail], "start" in symbols) == ("E", True)
    assert last_edge.probability == pytest.approx(1)


def test_transient_states_and_an_endless_run_are_drawn():
    targets = [[min(state + 1, 39), 39] for state in range(40)]
    model = pfsa.PFSA(targets, [[0.9, 0.1]] * 39 + [[0, 1]], "ab", start=0)
    expected = {("start",), ("a ×1–29",), ("b repeated",)}
    assert {node.items for node in pfsa.draw(model).nodes} == expected
