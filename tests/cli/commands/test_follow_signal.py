import json

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from signal_generators import generate_noisy_sine


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_table(rng, length):
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-01-01", periods=length, freq="min").astype(str),
            "flow": generate_noisy_sine(rng, length),
            "valve": rng.choice(["open", "shut"], length),
        }
    )


def run_follow(*arguments):
    result = run_pfsa("anomalies", "-m", "model.json", "--follow", *arguments)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_live_alerts_match_batch_alarms(rng, suffix):
    generate_table(rng, 1500).to_csv("normal.csv", index=False)
    table = generate_table(rng, 2000)[["valve", "time", "flow"]]
    table.loc[400:460, "flow"] = 0.5
    table.loc[900, "flow"] = np.nan
    table.loc[1300, "flow"] = 1e9
    table.to_csv("recent.csv", index=False)
    table.to_json("recent.jsonl", orient="records", lines=True)
    options = "--column flow --column valve --order-by time --per 7d -o model.json"
    assert "per 10,080 samples" in run_pfsa("anomalies", "normal.csv", *options.split()).err
    batch = json.loads(run_pfsa("anomalies", "-m", "model.json", "recent.csv", "--json").out)
    alerts = run_follow(f"recent.{suffix}")
    assert [alert["cause"] for alert in alerts] == [
        "constant in channel flow",
        "out of range in channel flow",
    ]
    for alert, alarm in zip(alerts, batch["alarms"], strict=True):
        assert all(alert[key] == alarm[key] for key in ("position", "time", "channel", "reason"))
    assert alerts[1]["line_number"] == (1302 if suffix == "csv" else 1301)


def test_plain_numbers_are_followed_shown_and_updated(rng, tmp_path):
    np.savetxt("normal.txt", rng.random(500))
    (tmp_path / "recent.txt").write_text("0.5\nNA\nerror\n1e6\n")
    run_pfsa("anomalies", "normal.txt", "-o", "model.json")
    assert [alert["position"] for alert in run_follow("recent.txt")] == [3]
    command = ["anomalies", "-m", "model.json"]
    assert run_pfsa(*command, "--follow", "recent.txt", "--fail-on-alarm").status == 1
    assert "only to traces" in run_pfsa(*command, "--follow", "recent.txt", "--idle", 5).err
    np.savetxt("more.txt", rng.random(200))
    run_pfsa(*command, "--update", "more.txt", "--per", 5000)
    text = run_pfsa("show", "model.json").out
    assert "700 normal samples" in text and "0.01 per 5,000 samples" in text


def test_each_key_is_a_recording(rng):
    def generate_rows(length):
        return pd.DataFrame({"pump": ["a", "b"] * length, "flow": rng.random(2 * length)})

    generate_rows(300).to_csv("normal.csv", index=False)
    table = generate_rows(100)
    table.loc[101, "flow"] = 1e6
    table.to_csv("recent.csv", index=False)
    run_pfsa(
        "anomalies", "normal.csv", "--column", "flow", "--group-by", "pump", "-o", "model.json"
    )
    assert [(x["key"], x["position"]) for x in run_follow("recent.csv")] == [("b", 50)]
    table.to_csv("headerless.csv", index=False, header=False)
    result = run_pfsa("anomalies", "-m", "model.json", "--follow", "headerless.csv")
    assert result.status == 2 and "Found no sample in 200 lines" in result.err
