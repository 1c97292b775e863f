"""Test `pfsa classify` and `pfsa anomalies`."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from signal_generators import (
    generate_job_trace,
    generate_noisy_sine,
    generate_resonant_noise,
    generate_two_pitch_examples,
)

import pfsa
from pfsa.cli.app import main


@pytest.fixture
def run_command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        actual_status = main(command.split())
        out, err = capsys.readouterr()
        assert actual_status == status, err
        return err if status else out

    return run


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def write_log(name, traces):
    events = [
        (f"job{i}", time, event)
        for i, trace in enumerate(traces)
        for time, event in enumerate(trace)
    ]
    table = pd.DataFrame(events, columns=["job", "time", "event"])
    table.sort_values("time", kind="stable").to_csv(name, index=False)


def test_classify_windows_with_one_file_per_class(run_command, rng):
    for name, frequency in ("healthy", 0.5), ("worn", 0.8), ("new", 0.8):
        np.save(f"{name}.npy", generate_resonant_noise(rng, frequency, 3000))
    assert "2 classes; 100.0%" in run_command(
        "classify healthy.npy worn.npy --window 256 -o m.json"
    )
    rows = parse_csv(run_command("classify -m m.json new.npy --window 1000"))
    assert [(row["start"], row["label"]) for row in rows] == [
        (str(start), "worn") for start in (0, 1000, 2000)
    ]


def test_classify_table_with_label_column(run_command, rng):
    for name in "train.csv", "test.csv":
        signals, labels = generate_two_pitch_examples(rng)
        table = pd.DataFrame(signals).add_prefix("t")
        table.assign(kind=np.where(labels == "low", "=low", "high")).to_csv(name, index=False)
    options = "--columns t0:t255 --label kind"
    assert json.loads(run_command(f"classify train.csv {options} -o m.json --json"))["transitions"]
    assert json.loads(run_command("classify -m m.json test.csv --json"))["accuracy"] == 1
    assert (
        parse_csv(run_command(f"classify --train train.csv test.csv {options}"))[0]["label"]
        == "'=low"
    )


def test_anomalies_reuses_training_read_options(run_command, rng, tmp_path):
    write_log("normal.csv", [generate_job_trace(rng) for _ in range(300)])
    write_log("new.csv", [generate_job_trace(rng), ["start", "open", "panic", "close", "done"]])
    run_command(
        "anomalies normal.csv --traces --column event --group-by job --order-by time -o m.json"
    )
    (alarm,) = json.loads(run_command("anomalies -m m.json new.csv --json"))["alarms"]
    assert (alarm["id"], str(alarm["time"]), alarm["came"]) == ("job1", "2", "panic")
    assert "new event panic: expected " in run_command("anomalies -m m.json new.csv")
    assert [
        row["anomalous"] for row in parse_csv(run_command("anomalies -m m.json new.csv --scores"))
    ] == ["0", "1"]
    assert parse_csv(run_command("anomalies -m m.json new.csv --profile"))[-1]["position"] == "5"
    with pytest.warns(UserWarning, match="panic"):
        assert pfsa.load("m.json").predict(tmp_path / "new.csv").tolist() == [1, -1]


def write_traces(name, traces):
    Path(name).write_text("".join(f"{trace}\n" for trace in traces))


def test_anomalies_groups_repeats_and_sets_the_exit_status(run_command):
    write_traces("normal.txt", ["open read close", "open close"] * 50)
    write_traces("new.txt", ["open read", "open close", "open read", "read close"])
    run_command("anomalies normal.txt --traces -o m.json")
    rows = [line.split() for line in run_command("anomalies -m m.json new.txt").splitlines()]
    assert [(row[0], row[4]) for row in rows] == [
        ("count", "reason"),
        ("2", "ended"),
        ("1", "started"),
    ]
    assert len(run_command("anomalies -m m.json new.txt --ungrouped").splitlines()) == 4
    for options in "", "--scores", "--top 1":
        run_command(f"anomalies -m m.json new.txt --fail-on-alarm {options}", status=1)
        run_command(f"anomalies -m m.json normal.txt --fail-on-alarm {options}")


def test_anomalies_update_without_known_symbols_keeps_the_model(run_command):
    write_traces("normal.txt", ["open read close", "open close"] * 50)
    write_traces("raw.log", [f"INFO worker {index} started" for index in range(20)])
    run_command("anomalies normal.txt --traces -o m.json")
    saved = Path("m.json").read_text()
    error = run_command("anomalies -m m.json --update raw.log", status=2)
    assert "raw.log has none of the symbols of m.json" in error
    assert Path("m.json").read_text() == saved


def test_anomalies_update_accepts_new_events_and_show_describes_the_detector(run_command):
    write_traces("normal.txt", ["open read close", "open close"] * 50)
    write_traces("new.txt", ["open write write close"] * 10)
    run_command("anomalies normal.txt --traces -o m.json")
    run_command("anomalies -m m.json new.txt --update -o copy.json")
    assert run_command("anomalies -m m.json new.txt")
    assert not run_command("anomalies -m copy.json new.txt normal.txt")
    run_command("anomalies -m m.json new.txt --update")
    assert Path("m.json").read_text() == Path("copy.json").read_text()
    assert "from 110 normal" in run_command("show m.json")
    summary = json.loads(run_command("show m.json --json"))
    assert {"symbol": "write", "count": 2} in summary["max_counts"]
    assert "write" in run_command("show m.json --dot")


def test_anomalies_finds_outliers_in_one_unlabelled_log(run_command):
    write_traces("log.txt", ["open read close", "open close"] * 150 + ["open read"])
    (alarm,) = json.loads(run_command("anomalies log.txt --traces --json"))["alarms"]
    assert alarm["cause"] == "ended after read"


def test_anomalies_locates_a_shift_in_multichannel_data(run_command, rng):
    for name, length in ("normal.csv", 5000), ("new.csv", 1000):
        table = pd.DataFrame(
            {"level": generate_noisy_sine(rng, length), "mode": rng.choice(["a", "b"], length)}
        )
        table.loc[500:599, "level"] += 2 * (length == 1000)
        table.to_csv(name, index=False)
    command = "anomalies --train normal.csv new.csv --column level --column mode"
    assert "in channel level" in run_command(command)
    assert (
        450
        < np.argmax([float(row["score"]) for row in parse_csv(run_command(f"{command} --profile"))])
        < 650
    )


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("anomalies a.npy", "-o MODEL"),
        ("anomalies a.npy -o a.npy", "overwrite"),
        ("anomalies a.npy -o x.json --false-alarms 2", "between 0 and 1"),
        ("anomalies -m m.json a.npy --false-alarms 0.1", "for training"),
        ("anomalies -m m.json a.npy --scores --json", "one of"),
        ("anomalies a.npy --update", "needs -m MODEL"),
        ("anomalies -m m.json a.npy --update --top 3", "only trains"),
        ("show m.json --dot", "an anomaly detector"),
        ("classify -m m.json a.npy", "no Classifier"),
        ("classify a.npy", "--label"),
        ("classify a.npy b.npy --window 999", "as long as the window"),
    ],
)
def test_invalid_usage_is_rejected(run_command, rng, command, expected_message):
    for name in "ab":
        np.save(name, rng.random(200))
    run_command("anomalies a.npy -o m.json")
    assert expected_message in run_command(command, status=2)
