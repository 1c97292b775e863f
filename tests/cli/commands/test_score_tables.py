"""Test `pfsa states`, `pfsa score --per-sequence` and their Python equivalents."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa

import pfsa
from pfsa.analysis import score_tables

MARKOV_OPTIONS = "--method", "dmarkov", "--history", 1
LOG_OPTIONS = "--column", "event", "--group-by", "case", "--order-by", "at"
LOG = "case,at,event\nx,2,b\ny,7,a\nx,1,a\nx,3,\nx,4,b\ny,8,new\n"
SPECIAL_SYMBOLS = ["<script>", '"', "[/red]", "node", "=1+1", "a,b", "x;=1", "\x1b[2J"]


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn_model(data, *options):
    assert (
        run_pfsa("learn", "-", *MARKOV_OPTIONS, *options, "-o", "model.json", stdin=data).status
        == 0
    )
    return pfsa.load("model.json")


def run_table_command(*arguments, stdin):
    return pd.read_csv(io.StringIO(run_pfsa(*arguments, "model.json", "-", stdin=stdin).out))


@pytest.mark.filterwarnings("ignore:The model has never seen")
def test_states_table_includes_ids_and_times():
    model = learn_model(LOG.replace("new", "b"), *LOG_OPTIONS, "--traces")
    actual = run_table_command("states", stdin=LOG)
    traces = [["a", "b", None, "b"], ["a", "new"]]
    assert list(actual) == ["id", "position", "time", "symbol", "state", "surprise"]
    assert "".join(actual["id"]) == "xxxxxyyy"
    assert actual["time"].tolist() == [1, 2, 3, 4, 4, 7, 8, 8]
    assert " ".join(actual["symbol"].fillna("-")) == "a b - b <end> a new <end>"
    np.testing.assert_allclose(actual["surprise"], np.concatenate([*map(model.surprise, traces)]))
    assert actual["state"][:4].tolist() == model.states(traces[0]).tolist()
    lines = run_pfsa("states", "model.json", "-", "--json", stdin=LOG).out.splitlines()
    assert [json.loads(line)["surprise"] is None for line in lines] == [0, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("traces", [False, True])
def test_per_sequence_equals_scoring_each_sequence(traces, monkeypatch):
    monkeypatch.setattr(score_tables, "BATCH_CELLS", 20)
    data = [pfsa.process("even").sample(n, seed=n).tolist() for n in (50, 9, 0, 30, 1)]
    data[0][20] = None
    model = pfsa.dmarkov(data, history=2, traces=traces)
    actual = pfsa.per_sequence(model, data)
    position_table = pfsa.per_position(model, data)
    assert actual["length"].tolist() == [50, 9, 0, 30, 1]
    assert actual["bits"].tolist() == pytest.approx(
        [np.nansum(model.surprise(sequence)) for sequence in data]
    )
    assert position_table["surprise"].mean() == pytest.approx(model.log_loss(data))
    known_states = position_table.dropna().query("id == 1 and state >= 0")["state"]
    occupancy = np.bincount(known_states, minlength=model.n_states) / len(known_states)
    assert actual.filter(like="state_").iloc[0].tolist() == pytest.approx(occupancy)


def test_per_sequence_command_matches_data_frame_result():
    log = "case,at,event,kind\nx,2,b,k\ny,7,a,m\nx,1,a,k\ny,9,a,m\n"
    model = learn_model(log, *LOG_OPTIONS, "--label", "kind")
    actual = run_table_command("score", "--per-sequence", stdin=log)
    assert actual.iloc[1, :5].tolist() == ["y", "m", 7, 9, 2]
    frame = pfsa.per_sequence(model, pd.read_csv(io.StringIO(log)))
    pd.testing.assert_frame_equal(frame.astype({"start": int, "end": int}), actual)


def test_states_table_includes_values_and_repeats():
    numbers = "0.5\n0.6\n9.5\n0.7\n9.1\n9.2\n"
    learn_model(numbers, "--bins", 2, "--collapse-repeats")
    actual = run_table_command("states", stdin=numbers)[["value", "repeats", "symbol"]]
    assert actual.to_numpy().tolist() == [[0.5, 2, 0], [9.5, 1, 1], [0.7, 1, 0], [9.1, 2, 1]]


def test_states_table_escapes_special_symbols():
    data = json.dumps(SPECIAL_SYMBOLS * 2)
    learn_model(data)
    expected = [*SPECIAL_SYMBOLS[:4], "'=1+1", "a,b", "x;=1", r"\x1b[2J"]
    assert run_table_command("states", stdin=data)["symbol"].tolist() == expected * 2
    lines = run_pfsa("states", "model.json", "-", "--json", stdin=data).out.splitlines()
    assert [json.loads(line)["symbol"] for line in lines] == SPECIAL_SYMBOLS * 2


def test_count_words_accepts_a_path(tmp_path):
    (tmp_path / "data.txt").write_text("abab")
    assert pfsa.count_words(tmp_path / "data.txt", 2).count("ab") == 2
