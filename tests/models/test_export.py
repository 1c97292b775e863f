import json

import numpy as np
import pytest
from hypothesis import given
from small_machines import TRACE_MACHINE, draw_machine, quickly

import pfsa
from pfsa.report.model_statistics import format_measure_rows

H = pfsa.process("H")
CSSR_DOT = """digraph ./runs/a-1 {
node [shape = circle];
0 -> 0 [label = "x: 0.3333   "];
0 -> 10 [label = "y: 0.6666   "];
10 -> 0 [label = "y: 1        "];
}"""
TRANSCSSR_DOT = r"""digraph  {
node
[shape = circle];
A -> A [label = "x|0:0.3333333\l"];
A -> B [label = "y|0:0.6666667\l"];
B -> A [label = "y|0:1.0\l"];
}"""


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, name="machine.dot"):
        (tmp_path / name).write_text(text)
        return pfsa.load(tmp_path / name)

    return write_and_load


@pytest.mark.parametrize("text", [CSSR_DOT, TRANSCSSR_DOT, CSSR_DOT.replace("\n", "\r\n")])
def test_load_reads_cssr_and_transcssr_files(load_text, text):
    model = load_text(text)
    assert model.alphabet == ["x", "y"]
    assert model.transitions.tolist() == [[0, 1], [-1, 0]]
    np.testing.assert_allclose(model.probabilities, [[1 / 3, 2 / 3], [0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no transitions"),
        ("digraph { a -> b; }", "line 1 is not a transition"),
        (CSSR_DOT[:-1], "truncated"),
        (CSSR_DOT.replace("0.6666", "0.5"), "state 0 sum to 0.83"),
        (CSSR_DOT.replace("x:", "y:"), "two transitions for one symbol"),
        (CSSR_DOT.replace("0 -> 10", "0 -> 7"), "state 7 has no outgoing transition"),
        (TRANSCSSR_DOT.replace("x|0", "x|1"), "several input symbols"),
    ],
)
def test_load_rejects_invalid_dot_file(load_text, text, message):
    with pytest.raises(pfsa.InputError, match=message):
        load_text(text)


def test_to_dot_round_trips_a_stream_model(load_text):
    model = pfsa.random_machine(12, 3)
    restored = load_text(pfsa.to_dot(model))
    np.testing.assert_array_equal(restored.transitions, model.transitions)
    np.testing.assert_allclose(restored.probabilities, model.probabilities, atol=2e-4)


def test_to_dot_escapes_labels_and_marks_start_state():
    import pygraphviz

    model = pfsa.PFSA([[0, 0]], [[0.5, 0.5]], ['"];x->y[a="', "\\N<b>&lt;"])
    graph = pygraphviz.AGraph(string=pfsa.to_dot(model))
    assert graph.nodes() == ["0"]
    assert graph.edges() == [("0", "0")]
    assert pygraphviz.AGraph(string=pfsa.to_dot(TRACE_MACHINE)).has_edge("start", "0")


def test_to_pandas_has_one_row_per_transition():
    frame = TRACE_MACHINE.refit(TRACE_MACHINE.sample(200)).to_pandas()
    assert frame["symbol"].isna().tolist() == [False, False, True, False, True]
    assert frame["count"][frame["target"].isna()].sum() == 200
    assert frame["probability"].between(frame["low"], frame["high"]).all()


def test_to_networkx_has_transitions_and_end_probabilities():
    graph = TRACE_MACHINE.to_networkx()
    assert sorted(graph.edges(keys=True)) == [(0, 0, "b"), (0, 1, "a"), (1, 1, "a")]
    assert dict(graph.nodes(data="end")) == {0: 0.2, 1: 0.6}


@quickly
@given(draw_machine())
def test_any_model_formats_without_nan_and_round_trips_json(model):
    assert "nan" not in str(format_measure_rows(model)) + repr(model)
    restored = pfsa.PFSA.from_json(json.loads(json.dumps(model.to_json())))
    np.testing.assert_array_equal(restored.probabilities, model.probabilities)


@pytest.mark.parametrize(("source", "n"), [(H, 2000), (TRACE_MACHINE, 300)])
def test_save_preserves_rivals(source, n, tmp_path):
    data = source.sample(n)
    pfsa.learn(data, traces=source.traces).save(tmp_path / "model.json")
    model = pfsa.load(tmp_path / "model.json")
    log_bayes_factors = [log_bayes_factor for _, log_bayes_factor in model.rivals]
    assert log_bayes_factors == sorted(log_bayes_factors) != []
    for runner_up, _ in model.rivals:
        assert runner_up.transitions.tolist() != model.transitions.tolist()
        assert runner_up.refit(data).log_loss(data) == pytest.approx(model.log_loss(data), rel=0.3)
    assert source.rivals == []


@pytest.mark.parametrize(
    "overrides", [{"edges": None}, {"kind": "load"}, {"origin": {"rivals": [{"gap": 1}]}}]
)
def test_load_rejects_corrupted_model(load_text, tmp_path, overrides):
    path = tmp_path / "valid.json"
    H.save(path)
    corrupted = json.dumps(json.loads(path.read_text()) | overrides)
    with pytest.raises(pfsa.InputError, match=r"is damaged|does not know"):
        load_text(corrupted, "corrupted.json")
