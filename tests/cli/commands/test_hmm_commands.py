"""Test that each command which takes a saved model accepts an HMM, or says what to do instead."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from command_line import run_pfsa

import pfsa

MODEL = pfsa.HMM([[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]], "ab")
TEXT = "".join(MODEL.sample(300))


@pytest.fixture(autouse=True)
def _enter_data_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    MODEL.save("hmm.json")
    Path("data.txt").write_text(TEXT)


def read_output(arguments):
    result = run_pfsa(*arguments.split())
    assert result.status == 0, result.err
    return result.out


def read_rows(arguments):
    return list(csv.DictReader(read_output(arguments).splitlines()))


def test_score_predict_and_sample_match_library():
    score = json.loads(read_output("score hmm.json data.txt --json"))
    assert score["bits_per_symbol"] == pytest.approx(MODEL.log_loss(TEXT))
    forecast = json.loads(read_output("predict hmm.json data.txt --steps 2 --json"))
    np.testing.assert_allclose(forecast["probabilities"], MODEL.forecast(TEXT, 2))
    assert "".join(read_output("sample hmm.json -n 300").split()) == TEXT


def test_learn_saves_hmm_with_requested_state_count():
    output = read_output("learn data.txt --method hmm --states 2 -o learned.json")
    assert output.startswith("HMM of a stream, with 2 states")
    assert pfsa.load("learned.json", pfsa.HMM).log_loss(TEXT) < 1


def test_states_are_viterbi_path():
    expected = MODEL.decode_states(TEXT)
    assert [int(row["state"]) for row in read_rows("states hmm.json data.txt")] == list(expected)
    (row,) = read_rows("score hmm.json data.txt --per-sequence")
    assert float(row["state_1"]) == pytest.approx(expected.mean(), abs=1e-4)


def test_show_prints_tables_edges_and_graph():
    assert read_output("show hmm.json") == f"{MODEL!r}\n"
    assert "1 more state, with 33.3% of the steps" in read_output("show hmm.json --states 1")
    fields = json.loads(read_output("show hmm.json --json"))
    np.testing.assert_allclose(fields["emissions"], MODEL.emissions)
    assert len(read_rows("show hmm.json --csv")) == 8
    assert '0 -> 1 [label="a: 0.07\\nb: 0.03"]' in read_output("show hmm.json --dot")


def test_predictor_takes_hmm_as_source():
    result = json.loads(read_output("predictor hmm.json --states 2 --json"))
    assert result["floor"] == pytest.approx(pfsa.error_bounds(MODEL), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("show hmm.json data.txt", "pfsa score"),
        ("learn data.txt --states 2", "--states: give --method hmm"),
        ("learn data.txt --method hmm --states 0", "--states must"),
        ("anomalies data.txt -m hmm.json", "to train one"),
    ],
)
def test_unsupported_command_says_what_to_do(arguments, advice):
    result = run_pfsa(*arguments.split())
    assert result.status == 2
    assert advice in result.err
