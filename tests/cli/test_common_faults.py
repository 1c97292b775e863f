"""Test, through the command line, for faults that are common in sequence-modelling tools."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from command_line import run_pfsa

import pfsa

MARKOV_OPTIONS = "--method", "dmarkov", "--history", 1
TEXT = "".join(map(str, pfsa.process("even").sample(3000)))


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn_model(data, *options):
    assert (
        run_pfsa("learn", "-", *(options or MARKOV_OPTIONS), "-o", "model.json", stdin=data).status
        == 0
    )
    return pfsa.load("model.json")


def score_data(data):
    result = run_pfsa("score", "model.json", "-", "--json", stdin=data)
    return json.loads(result.out), result.err


def test_unseen_symbol_has_finite_surprisal_and_warns_once():
    learn_model(TEXT)
    score, err = score_data("01x1x0")
    assert math.isfinite(score["bits"])
    assert [line for line in err.splitlines() if "Warn" in line] == [
        "Warning: The model has never seen 'x'."
    ]


def test_integer_symbols_are_labels_not_indices():
    assert learn_model("1 5 1000 " * 30).probabilities.shape == (3, 3)


@pytest.mark.parametrize("data", ["a b a b a\n" * 30, "a b a ? a b a ? " * 30])
def test_no_transition_crosses_a_line_end_or_missing_value(data):
    model = learn_model(data, *MARKOV_OPTIONS, "--missing", "?")
    assert model.forecast(["b", "a"])[0, 0] < 0.05
    assert model.probabilities.max(1).min() == 1


def test_tied_values_merge_bins_and_scoring_reuses_them():
    model = learn_model("0\n0\n0\n0\n0\n0\n1.5\n2.5\n" * 20, *MARKOV_OPTIONS, "--bins", 8)
    assert model.alphabet == [0, 1, 2]
    assert score_data("0\n1.5\n2.5\n")[0]["bits"] == score_data("-7\n1.6\n99\n")[0]["bits"]


@pytest.mark.parametrize("dtype", ["i1", "u8", ">i4", "f4", "f8"])
def test_array_dtype_does_not_change_the_model(tmp_path, dtype):
    np.save("data.npy", np.array(list(map(int, TEXT)), dtype))
    model = pfsa.dmarkov(tmp_path / "data.npy", history=2)
    assert (model.probabilities == pfsa.dmarkov(TEXT, history=2).probabilities).all()


def test_predict_proba_is_causal():
    model = learn_model(TEXT)
    assert (model.predict_proba(TEXT)[:51] == model.predict_proba(TEXT[:50])).all()


def test_online_score_equals_batch_score():
    stream = learn_model(TEXT).stream()
    total_bits = sum(
        stream.update(TEXT[start : start + 7]).sum() for start in range(0, len(TEXT), 7)
    )
    assert score_data(TEXT)[0]["bits"] == pytest.approx(total_bits)


def test_long_score_is_in_bits_and_does_not_underflow():
    pfsa.PFSA([[0, 0]], [[0.5, 0.5]]).save("model.json")
    out = run_pfsa("score", "model.json", "-", stdin=TEXT * 1000).out
    assert out == "1.0000 bits per symbol (3,000,000.0 bits over 3,000,000 symbols)\n"


def test_results_are_reproducible():
    assert (
        run_pfsa("learn", "-", "--json", stdin=TEXT).out
        == run_pfsa("learn", "-", "--json", stdin=TEXT).out
    )
    assert run_pfsa("sample", "even").out == run_pfsa("sample", "even").out
    assert run_pfsa("sample", "even").out != run_pfsa("sample", "even", "--seed", 1).out


def test_stationary_distribution_of_periodic_and_reducible_models():
    assert learn_model("abc" * 99).stationary() == pytest.approx([1 / 3] * 3)
    reducible = pfsa.PFSA([[0, -1], [-1, 1]], [[1, 0], [0, 1]], start=[0.2, 0.8])
    assert reducible.stationary() == pytest.approx([0.2, 0.8])


def test_saved_model_gives_identical_surprisals():
    assert (learn_model(TEXT).surprise(TEXT) == pfsa.dmarkov(TEXT, history=1).surprise(TEXT)).all()


def test_only_the_first_run_compiles_and_logs_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "data.txt").write_text("abab")
    code = "import logging, pfsa; logging.basicConfig(level='INFO'); pfsa.read('data.txt')"
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True) for _ in range(2)]
    assert [(run.returncode, b"Compiling" in run.stderr) for run in runs] == [(0, True), (0, False)]


def test_learn_gives_one_state_for_iid_noise():
    noise = "".join(np.random.default_rng(0).choice(list("abc"), 5000))
    assert learn_model(noise, "--method", "auto").n_states == 1


def test_unnormalized_row_error_names_the_state(tmp_path):
    learn_model(TEXT)
    fields = json.loads((tmp_path / "model.json").read_text())
    fields["edges"]["probability"][-1] /= 2
    (tmp_path / "model.json").write_text(json.dumps(fields))
    status, _, err = run_pfsa("score", "model.json", "-", stdin=TEXT)
    assert status == 2
    assert "damaged" in err
    assert " 1 " in err


def test_crissis_rejects_excessive_history():
    status, _, err = run_pfsa("learn", "-", "--method", "crissis", "--history", 9999, stdin=TEXT)
    assert status == 2
    assert "history" in err
