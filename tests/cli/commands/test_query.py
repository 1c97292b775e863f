import io
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from event_logs import generate_log, read_log

import pfsa
from pfsa.automata import queries


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("query")
    log = generate_log(100)
    pfsa.dmarkov(read_log(log), 2).save(directory / "model.json")
    prefixes = log[log.groupby("case").cumcount() <= log.case % 6]
    prefixes.to_csv(directory / "open.csv", index=False)
    return directory / "model.json", directory / "open.csv"


@pytest.mark.parametrize("horizon", [None, 2])
def test_columns_match_the_methods_with_one_factorization(files, horizon):
    options = [
        "--reach",
        "revise",
        "--first-passage",
        "revise",
        "--expected-counts",
        "--remaining-time",
    ]
    options += ["--horizon", horizon] if horizon else []
    with mock.patch.object(queries, "AbsorbingChain", wraps=queries.AbsorbingChain) as solver:
        result = run_pfsa("query", *files, *options)
    assert solver.call_count == (1 if horizon else 2)
    table = pd.read_csv(io.StringIO(result.out))
    model = pfsa.load(files[0])
    data = pfsa.read(files[1], like=model)
    for index, (case, times) in enumerate(
        zip(data.sequences()[:12], data.split(data.times), strict=False)
    ):
        expected = [
            model.compute_reach_probability("revise", case, horizon),
            model.compute_first_passage_time("revise", case),
            model.compute_first_passage_time("revise", case, conditional=True),
            *model.compute_expected_counts(case, horizon),
            model.predict_remaining_time(case, times)[-1],
            *np.array(model.predict_remaining_time_interval(case, times))[:, -1],
        ]
        np.testing.assert_allclose(table.iloc[index, 2:-1].astype(float), expected, atol=1e-6)


def test_words_are_lists_in_json_and_text_in_csv(files):
    arguments = "query", *files, "--continuations", 2, "--samples", 1
    rows = list(map(json.loads, run_pfsa(*arguments, "--json").out.splitlines()))
    assert rows[0]["continuation_1"] == ["check", "approve"]
    assert all(row["sample_1"][0] == "check" for row in rows if row["length"] == 1)
    assert {"continuation_1": [], "continuation_2": None}.items() <= rows[5].items()
    table = pd.read_csv(io.StringIO(run_pfsa(*arguments, "--horizon", 1).out))
    assert table.continuation_1[0] == table.sample_1[0] == "check"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give a query"),
        (["--reach", 7], "'7' is not in"),
        (["--samples", 1], "need --horizon"),
        (["--remaining-time"], "traces with times"),
        (["--reach", 1], "sequence 2: the symbol at position 2"),
    ],
)
def test_invalid_query_is_rejected(options, message):
    result = run_pfsa("query", "even", "-", *options, stdin="0 1 1\n0 1 0\n")
    assert result.status == 2
    assert message in result.err


def test_ensemble_is_rejected_by_the_name_of_its_argument():
    ensemble_path = Path(__file__).parents[2] / "saved/ensemble_with_hmm.json"
    result = run_pfsa("query", ensemble_path, "-", "--expected-counts", stdin="0 1\n")
    assert result.err.startswith("Error: MODEL must be a single machine")


def test_show_ranks_transitions_by_waiting_time(files):
    lines = run_pfsa("show", files[0]).out.splitlines()
    header = next(index for index, line in enumerate(lines) if "Waiting for" in line)
    assert lines[header + 1].split()[1:3] == ["check", "approve"]


def test_show_gives_figures_for_the_horizon_of_fixed_length_sequences(tmp_path):
    source = pfsa.PFSA([[0, 1], [-1, 1]], [[0.9, 0.1], [0, 1]], "ab", start=0)
    sequences = [source.sample(12, seed).tolist() for seed in range(200)]
    pfsa.dmarkov(sequences, 1).save(tmp_path / "model.json")
    measures = json.loads(run_pfsa("show", tmp_path / "model.json", "--json").out)["measures"]
    expected = np.mean([[x.count("a"), x.count("b")] for x in sequences], axis=0)
    assert measures["expected_counts"] == pytest.approx(expected, rel=0.05)
    assert measures["entropy_rate"] is None
    assert measures["entropy_per_step"] > 0.2
    assert "12 steps" in run_pfsa("show", tmp_path / "model.json").out
    ragged_model = pfsa.dmarkov([[*sequences[0], "b"], sequences[1][:-1], *sequences], 1)
    assert "sequence_length" not in ragged_model.origin
