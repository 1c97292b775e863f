"""Test `pfsa learn`, `score`, `predict` and `sample`."""

import gzip
import json

import numpy as np
import pytest
from command_line import run_pfsa

import pfsa

MARKOV_OPTIONS = "--method", "dmarkov", "--history", 1
SPECIAL_SYMBOLS = ["<script>", '"', "[/red]", "node", "=1+1", "\x1b[2J"]


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_uniform_model(alphabet, traces=False):
    n_events = len(alphabet) + traces
    model = pfsa.PFSA(
        [[0] * len(alphabet) + ([-1] if traces else [])],
        [[1 / n_events] * n_events],
        alphabet,
        traces=traces,
    )
    model.save("model.json")
    return model


def test_sample_learn_and_score_recover_the_entropy_rate():
    data = run_pfsa("sample", "even", "-n", 20_000).out
    zipped = gzip.compress(data.encode())
    status, out, err = run_pfsa(
        "learn", "-", "--method", "crissis", "-o", "model.json", stdin=zipped
    )
    assert status == 0
    assert "2 states" in out
    assert "1 sequence, 20,000 symbols, alphabet of 2" in err
    score = json.loads(run_pfsa("score", "model.json", "-", "--json", stdin=data).out)
    assert score["bits_per_symbol"] == pfsa.load("model.json").log_loss(data.strip())
    assert score["bits_per_symbol"] == pytest.approx(2 / 3, abs=0.02)


def test_learn_json_equals_the_saved_model(tmp_path):
    out = run_pfsa(
        "learn", "-", *MARKOV_OPTIONS, "--json", "-o", "model.json", stdin="abbab" * 9
    ).out
    assert json.loads(out) == json.loads((tmp_path / "model.json").read_text())


def test_explain_lists_the_steps():
    data = run_pfsa("sample", "even", "-n", 5000).out
    steps = pfsa.crissis(data.strip(), explain=True).origin["steps"]
    assert run_pfsa("learn", "-", "--method", "crissis", "--explain", stdin=data).out.startswith(
        "\n".join(steps)
    )


def test_alphabet_option_adds_unobserved_symbols():
    run_pfsa(
        "learn", "-", *MARKOV_OPTIONS, "--alphabet", "1,2,10", "-o", "model.json", stdin="1 2 2 1"
    )
    assert pfsa.load("model.json").alphabet == [1, 2, 10]


def test_learn_does_not_overwrite_its_input(tmp_path):
    (tmp_path / "data.txt").write_text("abab")
    assert run_pfsa("learn", "data.txt", "-o", "./data.txt").status == 2
    assert (tmp_path / "data.txt").read_text() == "abab"


@pytest.mark.parametrize("method", [MARKOV_OPTIONS, ("--method", "crissis"), ()])
@pytest.mark.parametrize("data", ["a", "ab", "a" * 99, "?"])
def test_constant_and_short_data_give_a_model_or_an_error(method, data):
    status, out, err = run_pfsa("learn", "-", *method, "--missing", "?", stdin=data)
    assert ("state" in out) if status == 0 else err.splitlines()[-1].startswith("Error: ")


def test_score_reuses_saved_read_options():
    log = "id,at,event\n1,2,b\n1,1,a\n2,1,a\n2,5,b\n"
    options = "--group-by", "id", "--order-by", "at", "--traces"
    run_pfsa("learn", "-", *MARKOV_OPTIONS, *options, "-o", "model.json", stdin=log)
    score = json.loads(run_pfsa("score", "model.json", "-", "--json", stdin=log).out)
    assert (score["symbols"], score["ends"]) == (4, 2)
    assert score["bits"] == pytest.approx(6 * pfsa.load("model.json").log_loss([["a", "b"]]))


def test_predict_forecasts_each_sequence():
    model = pfsa.PFSA([[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]], "AC")
    model.save("model.json")
    fasta = ">odd\nAC\n>even\nACC\n"
    rows = run_pfsa("predict", "model.json", "-", stdin=fasta).out.splitlines()
    assert [row.split(None, 2) for row in rows[1:]] == [
        ["odd", "1", "C (1)"],
        ["even", "1", "A (0.5), C (0.5)"],
    ]
    lines = run_pfsa(
        "predict", "model.json", "-", "--steps", 3, "--json", stdin=fasta
    ).out.splitlines()
    assert json.loads(lines[0])["probabilities"] == model.forecast("AC", steps=3).tolist()


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize(
    "alphabet",
    [
        [0, 1],
        ["é", "b"],
        [-1, 5, 1000],
        list(range(40)),
        ["in", "out"],
        ["log in", "a,b"],
        ["NA", 1],
        ["1", 1],
        ["1.5", "007"],
        [" ", ">"],
        [True, False],
        SPECIAL_SYMBOLS,
    ],
)
def test_sample_reads_back_to_the_same_symbols(tmp_path, alphabet, traces):
    model = save_uniform_model(alphabet, traces)
    for length, flags in (1, []), (3, []), (200, []), (200, ["--json"]):
        expected = model.sample(length, seed=3) if traces else [model.sample(length, seed=3)]
        out = run_pfsa("sample", "model.json", "-n", length, "--seed", 3, *flags).out
        (tmp_path / "sample").write_text(out, "utf-8")
        for data in pfsa.read("sample"), pfsa.read("sample", like=model):
            assert data.traces == traces
            assert [list(map(str, sequence)) for sequence in data] == [
                list(map(str, sequence)) for sequence in expected
            ]


def test_samples_of_binned_and_byte_models_score_at_the_entropy_rate():
    numbers = "\n".join(map(str, np.random.default_rng(0).normal(size=300).cumsum()))
    for data, options in (numbers, ["--bins", 3]), (b"\xff\xff\0\n" * 9, ["--symbols", "bytes"]):
        run_pfsa("learn", "-", *MARKOV_OPTIONS, *options, "-o", "model.json", stdin=data)
        model = pfsa.load("model.json")
        sample = run_pfsa("sample", "model.json", "-n", 3000).out.encode(errors="surrogateescape")
        score = json.loads(run_pfsa("score", "model.json", "-", "--json", stdin=sample).out)
        assert score["symbols"] == 3000
        assert score["bits_per_symbol"] == pytest.approx(model.entropy_rate(), abs=0.15)


def test_terminal_output_escapes_control_characters():
    data = json.dumps(SPECIAL_SYMBOLS * 9)
    outcomes = [
        run_pfsa("learn", "-", *MARKOV_OPTIONS, "-o", "model.json", stdin=data),
        run_pfsa("predict", "model.json", "-", "--top", 6, stdin=data),
        run_pfsa("score", "model.json", "-", stdin=json.dumps(["node", "\x1b]0;x"])),
        run_pfsa("learn", "\x1b[2J"),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 2]
    assert all("\x1b" not in outcome.out + outcome.err for outcome in outcomes)
    assert all(label in outcomes[1].out for label in SPECIAL_SYMBOLS[:-1])
