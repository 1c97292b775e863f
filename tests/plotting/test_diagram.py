import io
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from command_line import run_pfsa
from event_logs import HOUR, generate_log, read_log
from matplotlib.image import imread

import pfsa

SPECIAL_SYMBOLS = [
    "<script>",
    '"',
    "[/red]",
    "node",
    "=1+1",
    "$x$",
    "&lt;",
    "\\N",
    "\x1b[31m",
    "睡眠",
]


def extract_svg_texts(svg):
    return [
        element.text
        for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def build_ring_model(n_states):
    """Build a cycle in which each state may reset to 0. State q has occupancy about 0.1 * 0.9^q."""
    return pfsa.PFSA(
        [[0, (state + 1) % n_states] for state in range(n_states)], [[0.1, 0.9]] * n_states, "ab"
    )


def test_small_model_is_drawn_in_full_with_histories():
    diagram = pfsa.draw(pfsa.process("even"))
    expected = ["0", "01", "0: 0.5", "1: 0.5", "1: 1", "state 0", "state 1"]
    assert sorted(extract_svg_texts(diagram.svg())) == expected
    assert diagram.notes == []


def test_edge_width_shows_frequency_not_probability():
    model = pfsa.PFSA([[0, 1], [0, -1]], [[0.9, 0.1], [1, 0]], "ab")
    widths = re.findall(r"fill: none; stroke: #\w+; stroke-width: ([\d.]+)", model._repr_svg_())
    assert sorted(map(float, widths)) == pytest.approx([1.5, 1.5, 3.5])


@pytest.mark.parametrize(("orientation", "is_wide"), [("horizontal", True), ("vertical", False)])
def test_orientation_sets_the_direction(orientation, is_wide):
    model = pfsa.dmarkov(["abcd"], 1, traces=True)
    svg = ElementTree.fromstring(pfsa.draw(model, orientation=orientation).svg())
    *_, width, height = map(float, svg.get("viewBox").split())
    assert (width > height) == is_wide
    assert ("rankdir=LR" in pfsa.to_dot(model, orientation=orientation)) == is_wide


@pytest.mark.parametrize("max_states", [None, 5])
def test_delays_replace_probabilities_and_set_the_widths(max_states):
    log = generate_log(200)
    model = pfsa.dmarkov(read_log(log), 1)
    diagram = pfsa.draw(model, max_states, delays=True)
    names = {node.name: node.items[0] for node in diagram.nodes}
    approvals = [edge for edge in diagram.edges if names[edge.head] == "approve"]
    assert max(diagram.edges, key=lambda edge: edge.weight) in approvals
    expected = model.delays.format_delay(HOUR * log.hours.diff()[log.activity == "approve"].mean())
    assert [edge.label_lines for edge in approvals] == [[expected]]
    assert f"approve: {expected}" in pfsa.to_dot(model, delays=True)


def test_merged_diagram_draws_rare_highlighted_edges_with_their_histories():
    colors = {(19, "b"): "red", (3, "a"): "red"}
    labels = {(19, "b"): "0.2 → <b>0.4"}
    diagram = pfsa.draw(build_ring_model(500), 5, highlight=colors, labels=labels)
    assert sorted(edge.label_lines for edge in diagram.edges if edge.color) == [
        ["after a b×19", "b: 0.2 → <b>0.4"],
        ["after abbb", "a: 0.1"],
    ]
    assert "#ff0000" in diagram.svg()


def test_hidden_states_are_labelled_with_the_symbols_that_lead_to_them():
    symbol_table = pfsa.HMM([[1]], [[0.5, 0.3, 0.2]], "abc").symbol_table
    weights = np.array([[[6, 0], [6, 0]], [[3, 1], [3, 0]], [[0, 9], [0, 9]]], np.float64)
    diagram = pfsa.draw(pfsa.HMM.from_weights(symbol_table, weights))
    assert [node.items for node in diagram.nodes] == [("a | b",), ("c",)]


def test_trace_model_has_start_and_end_nodes():
    model = pfsa.PFSA([[1], [-1]], [[1, 0], [0, 1]], ["go"], traces=True)
    svg = pfsa.draw(model, labels={(1, None): "always"}).svg()
    assert {"start", "end", "go", "always"} <= set(extract_svg_texts(svg))


@pytest.mark.parametrize("symbol", SPECIAL_SYMBOLS)
def test_special_symbol_is_rendered_as_text(symbol, capfd):
    with matplotlib.rc_context({"text.usetex": True}):
        svg = pfsa.PFSA([[0]], [[1]], [symbol])._repr_svg_()
    assert extract_svg_texts(svg) == [
        f"{symbol if symbol.isprintable() else repr(symbol)}: 1",
        "state 0",
    ]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"max_states": 0}, "max_states"),
        ({"max_states": 101}, "max_states"),
        ({"orientation": "LR"}, "`orientation` must be 'horizontal' or 'vertical'"),
        ({"min_probability": 2}, "min_probability"),
        ({"delays": True}, "learned from data with times"),
        ({"labels": {(1, 0): ""}}, "State 1 in `labels` has no transition for 0"),
        ({"highlight": {(0, 0): "?"}}, "`highlight` is not a colour"),
    ],
)
def test_draw_rejects_invalid_options(options, expected_message):
    with pytest.raises(pfsa.InputError, match=expected_message):
        pfsa.draw(pfsa.process("even"), **options)


def test_show_saves_each_image_format(tmp_path):
    model = tmp_path / "model.json"
    build_ring_model(30).save(model)
    for name in "m.svg", "m.PNG", "m.pdf":
        outcome = run_pfsa("show", model, "--states", 3, "-o", tmp_path / name)
        assert (outcome.status, outcome.out) == (0, "")
        assert "30 states, drawn as 2 nodes" in outcome.err
    assert "b ×1–29" in extract_svg_texts((tmp_path / "m.svg").read_bytes())
    assert imread(io.BytesIO((tmp_path / "m.PNG").read_bytes())).std() > 0.05
    assert (tmp_path / "m.pdf").read_bytes().startswith(b"%PDF")
    saved = model.read_bytes()
    assert ".svg, .png or .pdf" in run_pfsa("show", model, "-o", model).err
    assert model.read_bytes() == saved


def test_min_probability_keeps_the_transitions_that_connect_the_diagram():
    model = pfsa.PFSA([[0, 1, 0], [1, 0, 1]], [[0.994, 0.001, 0.005]] * 2, "abc")
    assert len(pfsa.draw(model, min_probability=0.01).edges) == 4
    model = pfsa.PFSA([[(q + 1) % 4, q] for q in range(4)], [[0.999, 0.001]] * 4, "ab")
    assert len(pfsa.draw(model).edges) == 8
    diagram = pfsa.draw(model, min_probability=0.01)
    assert [edge.label_lines for edge in diagram.edges] == [["a: 0.999"]] * 4
    assert diagram.notes == ["Not drawn: 4 less frequent transitions, with 0.1% of the steps."]


def test_show_passes_the_diagram_options(tmp_path):
    model = tmp_path / "model.json"
    pfsa.dmarkov(read_log(generate_log(50)), 1).save(model)
    options = "--orientation", "vertical", "--delays", "--min-probability", 0.5
    assert "mean delays" in run_pfsa("show", model, *options, "-o", tmp_path / "m.svg").err
    dot = run_pfsa("show", model, *options, "--dot").out
    assert ("rankdir=TB" in dot, " h" in dot, "reject" in dot) == (True, True, False)
    assert "need -o or --dot" in run_pfsa("show", model, "--delays").err
    assert "--min-probability" in run_pfsa("show", model, "--dot", "--min-probability", 2).err
