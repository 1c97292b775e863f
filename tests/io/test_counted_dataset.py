"""A table with a `count` column, compared with the table in which its rows are repeated."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa

import pfsa
from pfsa.io.chunked import scanning
from pfsa.io.dataset import decode_values
from pfsa.io.windows import split_into_windows
from pfsa.sequences import partitioned, repeated

PATHS = pd.DataFrame(
    {
        "path": ["a b b c", "z", "a c", "c NA a", "b a b"],
        "n": [60, 0, 25, 1, 40],
        "group": ["x", "x", "y", "x", "y"],
    }
)


def read_counted(frame=PATHS, **options):
    return pfsa.read(frame, column="path", symbols="words", count="n", **options)


def read_expanded(frame=PATHS, **options):
    copies = frame.loc[frame.index.repeat(frame["n"])].reset_index(drop=True)
    return pfsa.read(copies, column="path", symbols="words", **options)


def list_sequences(data):
    return [sequence.tolist() for sequence in data]


@pytest.fixture(params=["cached", "generated"])
def _use_both_representations(request, monkeypatch):
    if request.param == "generated":
        monkeypatch.setattr(repeated, "MAX_CACHED_CODES", 0)


def test_dataset_behaves_as_if_the_rows_were_repeated():
    actual = pickle.loads(pickle.dumps(read_counted(label="group", missing="NA")))
    expected = read_expanded(label="group", missing="NA")
    assert repr(actual) == repr(expected)
    assert len(actual) == len(expected) == 126
    assert list_sequences(actual) == list_sequences(actual.sequences()) == list_sequences(expected)
    for name in ("ids", "lengths", "labels"):
        assert getattr(actual, name).tolist() == getattr(expected, name).tolist()
    assert actual.column("group").tolist() == expected.column("group").tolist()
    windows = [split_into_windows(data, 2).data for data in (actual, expected)]
    assert np.array_equal(*(decode_values(data.values) for data in windows))


@pytest.mark.usefixtures("_use_both_representations")
@pytest.mark.parametrize("traces", [False, True])
def test_counts_and_scores_equal_those_of_the_copies(traces):
    counted = read_counted(traces=traces, label="group")
    expanded = read_expanded(traces=traces, label="group")
    model = pfsa.dmarkov(expanded, 1)
    assert np.array_equal(pfsa.dmarkov(counted, 1).counts, model.counts)
    assert model.log_loss(counted) == pytest.approx(model.log_loss(expanded))
    for build_table in (pfsa.per_sequence, pfsa.per_position):
        pd.testing.assert_frame_equal(build_table(model, counted), build_table(model, expanded))
    with pytest.raises(pfsa.InputError, match="the data holds 126"):
        model.predict_proba(counted)


@pytest.mark.usefixtures("_use_both_representations")
def test_contrast_pairs_each_copy_with_the_group_of_its_row():
    results = [
        pfsa.contrast(data, data.labels, independent=True, permutations=99)
        for data in (read(traces=True, label="group") for read in (read_counted, read_expanded))
    ]
    assert str(results[0]) == str(results[1])


@pytest.mark.usefixtures("_use_both_representations")
def test_anomaly_detector_scores_each_copy():
    detector = pfsa.AnomalyDetector().fit(read_counted(traces=True))
    expected = detector.score_samples(read_expanded(traces=True))
    assert np.array_equal(detector.score_samples(read_counted(traces=True)), expected)


def test_bins_are_quantiles_of_the_copies():
    frame = pd.DataFrame({"path": ["0.5 1.5 2.5 3.5", "7.5 8.5 9.5 9.75"], "n": [20, 1]})
    actual = pfsa.dmarkov(read_counted(frame, bins=2), 0)
    assert actual.symbol_table.bins.edges == (2.5,)


def test_learn_keeps_stated_counts_that_resemble_duplicates():
    rng = np.random.default_rng(0)
    paths = [" ".join(rng.choice(list("ab"), 40)) for _ in range(12)]
    frame = pd.DataFrame({"path": paths, "n": 3})
    assert pfsa.learn(read_expanded(frame), max_states=1).counts.sum() == 12 * 40
    assert pfsa.learn(read_counted(frame), max_states=1).counts.sum() == 3 * 12 * 40


def test_large_counts_are_learned_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(partitioned, "MAX_EXPANDED_SIZE", 1000)
    frame = pd.DataFrame({"path": ["a b b c", "a c", "d"], "n": [10**6, 10**6, 10**5]})
    data = read_counted(frame, traces=True)
    model = pfsa.learn(data)
    probabilities = frame["n"] / frame["n"].sum()
    expected_bits = -frame["n"] @ np.log2(probabilities) / (frame["n"] @ [5, 3, 2])
    assert model.log_loss(data) == pytest.approx(expected_bits, rel=1e-3)
    for expand in (lambda: data.ids, data.sequences, lambda: pfsa.per_sequence(model, data)):
        with pytest.raises(pfsa.InputError, match=r"every copy in memory.*the limit is 1,000"):
            expand()


@pytest.mark.parametrize("method", ["auto", "dmarkov", "cssr", "crissis"])
def test_commands_count_every_file_without_expanding_it(tmp_path, monkeypatch, method):
    monkeypatch.setattr(scanning, "MIN_CHUNKED_BYTES", 0)
    monkeypatch.setattr(repeated, "MAX_CACHED_CODES", 0)
    monkeypatch.setattr(partitioned, "MAX_EXPANDED_SIZE", 10)
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    paths[0].write_text("path,n\na>b>a,200\nb>a,100\n")
    paths[1].write_text("path,n\na>b,7\n")
    model_path = tmp_path / "model.json"
    options = ["--column", "path", "--separator", ">", "--count", "n", "--method", method]
    assert run_pfsa("learn", *paths, *options, "-o", model_path).status == 0
    assert json.loads(run_pfsa("score", model_path, *paths, "--json").out)["symbols"] == 814


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "-o", "report.html"],
        ["contrast", "--by", "group"],
        ["classify", "--train", "paths.csv", "--label", "group"],
    ],
)
def test_in_memory_commands_check_the_total_size_first(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    PATHS.assign(n=10**8).to_csv("paths.csv", index=False)
    options = ["--column", "path", "--symbols", "words", "--count", "n"]
    result = run_pfsa(arguments[0], "paths.csv", *arguments[1:], *options)
    assert result.status == 2
    assert "1,800,000,000 events and sequences; the limit is 50,000,000" in result.err


def test_transforms_apply_to_every_copy(monkeypatch):
    actual = read_counted(collapse_repeats=True)
    expected = read_expanded(collapse_repeats=True)
    assert list_sequences(actual) == list_sequences(expected)
    assert actual.repeats.tolist() == expected.repeats.tolist()
    monkeypatch.setattr(partitioned, "MAX_EXPANDED_SIZE", 0)
    events = pd.DataFrame(
        {"case": [1, 1, 2, 2], "time": [0, 90, 0, 1], "event": list("abab"), "n": [2, 2, 1, 1]}
    )
    data = pfsa.read(
        events, column="event", group_by="case", order_by="time", long_wait=60, count="n"
    )
    assert list_sequences(data) == [["a", "wait>60", "b"]] * 2 + [["a", "b"]]


def test_reading_stores_no_copies():
    frame = pd.DataFrame({"path": ["a b", "b"], "n": [10**9, 1]})
    read_counted()  # Load the modules before tracing.
    tracemalloc.start()
    data = read_counted(frame, traces=True)
    assert repr(data).startswith("1,000,000,001 traces, 2,000,000,001 symbols")
    assert next(iter(data)).tolist() == ["a", "b"]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10**7


@pytest.mark.parametrize("count", [10**10, 2**40])
def test_total_above_the_limit_is_refused(count):
    with pytest.raises(pfsa.InputError, match=r"count.*the limit is 10,000,000,000"):
        read_counted(pd.DataFrame({"path": ["a b c", "b c a"], "n": count}))
