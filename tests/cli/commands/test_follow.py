"""Test `pfsa anomalies --follow`."""

import json
import subprocess
import sys
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from signal_generators import generate_job_trace

import pfsa
from pfsa.estimators.anomaly.log_follower import LogFollower
from pfsa.io import tail
from pfsa.io.options import ReadOptions

PATTERN = r"^(?P<time>\S+) (?P<key>\S+): (?P<event>\w+)"
NORMAL_TRACE = ["start", "open", "read", "close", "done"]
FAULTY_TRACES = [
    ["start", "open"],
    ["start", "open", "panic", "close", "done"],
    [*NORMAL_TRACE[:2], *NORMAL_TRACE[1:]],
]


def interleave_traces(rng, traces, stalled=()):
    """Space events about 1 s apart. The traces in `stalled` delay their last event by 30 s."""
    rows = []
    for i, trace in enumerate(traces):
        times = rng.uniform(0, 300) + rng.uniform(0.5, 1.5, len(trace)).cumsum()
        times[-1] += 30 * (i in stalled)
        rows += [
            (round(time, 3), f"job{i}", event) for time, event in zip(times, trace, strict=True)
        ]
    return pd.DataFrame(sorted(rows), columns=["time", "job", "event"])


def write_table(table, path):
    if path.suffix == ".csv":
        table.to_csv(path, sep=";", index=False)
    elif path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        path.write_text(
            "".join(f"{time} {key}: {event}\n" for time, key, event in table.to_numpy())
        )
    return path


def collect_alerts(*arguments):
    status, out, err = run_pfsa("anomalies", "--follow", *arguments)
    assert status == 0, err
    return [json.loads(line) for line in out.splitlines()]


@pytest.fixture(scope="module")
def normal_table():
    rng = np.random.default_rng(1)
    return interleave_traces(rng, [generate_job_trace(rng) for _ in range(500)])


@pytest.fixture(scope="module")
def model_path(normal_table, tmp_path_factory):
    log_path = write_table(normal_table, tmp_path_factory.mktemp("following") / "normal.log")
    assert (
        run_pfsa(
            "anomalies", log_path, "--pattern", PATTERN, "-o", log_path.with_name("m.json")
        ).status
        == 0
    )
    return log_path.with_name("m.json")


@pytest.fixture
def create_follower(model_path):
    def create(idle=10, max_open=100):
        return LogFollower(
            pfsa.load(model_path).watch(), ReadOptions(pattern=PATTERN), idle, max_open
        )

    return create


def format_lines(key, events, time=0):
    return [f"{time} {key}: {event}" for event in events]


@pytest.mark.parametrize("extra_options", [[], ["--long-wait", 10], ["--collapse-repeats"]])
@pytest.mark.parametrize("suffix", [".log", ".csv", ".jsonl"])
def test_live_alerts_match_batch_alarms(normal_table, tmp_path, monkeypatch, suffix, extra_options):
    rng = np.random.default_rng(2)
    model_path = tmp_path / "m.json"
    new = interleave_traces(
        rng,
        [NORMAL_TRACE, *FAULTY_TRACES, *(generate_job_trace(rng) for _ in range(100))],
        stalled=[0],
    )
    table = ["--traces", "--column", "event", "--group-by", "job", "--order-by", "time"]
    options = [
        *extra_options,
        "--false-alarms",
        0.1,
        *(table if suffix != ".log" else ["--pattern", PATTERN]),
    ]
    run_pfsa(
        "anomalies",
        write_table(normal_table, tmp_path / f"normal{suffix}"),
        "-o",
        model_path,
        *options,
    )
    log_path = write_table(new, tmp_path / f"new{suffix}")
    batch = json.loads(run_pfsa("anomalies", "-m", model_path, log_path, "--json").out)["alarms"]
    monkeypatch.setattr(tail, "BUFFER_SIZE", 300)
    alerts = {alert["key"]: alert for alert in collect_alerts("-m", model_path, log_path)}
    assert sorted(alerts) == sorted(alarm["id"] for alarm in batch) and len(alerts) > 4
    assert ("job0" in alerts) == ("--long-wait" in extra_options)
    for alarm in batch:
        alert = alerts[alarm["id"]]
        assert alert["line"] == log_path.read_text().splitlines()[alert["line_number"] - 1]
        assert alert["key"] in alert["line"] and alert["score"] <= alarm["score"]
        if alert["ended"]:
            assert (alert["score"], alert["reason"]) == (alarm["score"], alarm["reason"])
            assert float(alert["time"]) == float(alarm["time"])


def test_anomalous_event_alerts_immediately_and_once(create_follower):
    follower = create_follower()
    (alert,) = follower.update(["noise", *format_lines("a", ["start", "open", "panic"], 7)])
    assert (alert.key, alert.line_number, alert.line) == ("a", 4, "7 a: panic")
    assert (alert.time, alert.end_reason) == ("7", None)
    assert set(alert.alarm.expected) == {"open", "read", "close"}
    assert follower.update(format_lines("a", ["panic"], 8)) + follower.close() == []
    assert (follower.n_lines, follower.n_skipped, follower.n_traces) == (5, 1, 1)


def test_idle_timeout_ends_a_trace(create_follower):
    follower = create_follower()
    assert (
        follower.update(format_lines("a", FAULTY_TRACES[0]) + format_lines("b", NORMAL_TRACE))
        + follower.update([], 9)
        == []
    )
    assert follower.seconds_until_timeout == 1
    (alert,) = follower.update([], 1.5)
    assert (alert.line, alert.end_reason, alert.alarm.came) == ("0 a: open", "idle", None)
    assert follower.seconds_until_timeout == np.inf


def test_timestamps_end_a_trace_and_release_its_key(create_follower):
    text = (
        format_lines("a", NORMAL_TRACE)
        + format_lines("b", FAULTY_TRACES[0])
        + format_lines("a", NORMAL_TRACE, 11)
    )
    follower = create_follower()
    assert [
        (alert.key, alert.end_reason) for alert in follower.update(text) + follower.close()
    ] == [("b", "idle")]
    untimed = create_follower(idle=None)
    assert {alert.key for alert in untimed.update(text) + untimed.close()} == {"a", "b"}


def test_invalid_and_unordered_timestamps_do_not_split_traces(create_follower):
    follower = create_follower()
    times = [50, 3, "soon", 55, 56]
    with pytest.warns(UserWarning, match="'soon'"):
        alerts = follower.update(
            [f"{time} a: {event}" for time, event in zip(times, NORMAL_TRACE, strict=True)]
        )
    assert alerts + follower.close() == []


def test_max_open_limits_the_open_traces(create_follower):
    follower = create_follower(max_open=3)
    with pytest.warns(UserWarning, match="max_open"):
        alerts = [
            alert for i in range(50) for alert in follower.update(format_lines(i, FAULTY_TRACES[0]))
        ]
    assert [(alert.key, alert.end_reason) for alert in alerts] == [
        (str(i), "overflow") for i in range(47)
    ]
    assert len(follower.close()) == 3 and len(follower._detector._rows) <= 8


def test_default_idle_timeout_covers_training_intervals(tmp_path):
    table = pd.DataFrame(
        [(time, i, event) for i in range(9) for time, event in [(i, "a"), (100 * i, "b")]]
    )
    run_pfsa(
        "anomalies",
        write_table(table, tmp_path / "a.log"),
        "--pattern",
        PATTERN,
        "-o",
        tmp_path / "m",
    )
    assert pfsa.load(tmp_path / "m").idle_ == 2 * (800 - 8)


def test_invalid_utf8_and_control_bytes_are_escaped(model_path, tmp_path):
    log_path = tmp_path / "odd.log"
    log_path.write_bytes(b"x" * 300_000 + b"\n\n1 \xe9\x1b[2J: done\r\n2 \xc3\xbc: done")
    assert "\x1b" not in run_pfsa("anomalies", "--follow", "-m", model_path, log_path).out
    alerts = {
        alert["key"]: alert["line_number"] for alert in collect_alerts("-m", model_path, log_path)
    }
    assert alerts == {"é\x1b[2J": 3, "ü": 4}


def test_alerts_are_flushed_and_a_broken_pipe_exits(model_path):
    command = [
        sys.executable,
        "-m",
        "pfsa",
        "anomalies",
        "-m",
        model_path,
        "--follow",
        "--idle",
        "0.1",
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        print("1 a: start", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["ended"] == "idle"
        process.stdout.close()
        print("2 b: start", file=process.stdin, flush=True)
        assert process.wait() == 141 and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("-m MODEL a.log --follow --pattern (?P<event>z)", "no event with a key in 1 line"),
        ("-m MODEL a.log --follow --column event", "--group-by"),
        ("-m MODEL absent.log --follow", "No such file"),
        ("-m MODEL a.log a.log --follow", "one input"),
        ("-m MODEL a.log --follow --idle 0", "above 0"),
        ("-m MODEL a.log --follow --scores", "one of"),
        ("-m MODEL a.log --idle 3", "require --follow"),
        ("-m MODEL", "data files"),
        ("a.log --follow", "-m MODEL"),
    ],
)
def test_invalid_usage_is_rejected(model_path, tmp_path, monkeypatch, options, expected_message):
    monkeypatch.chdir(tmp_path)
    Path("a.log").write_text("1 a: start\n")
    status, _, err = run_pfsa(
        "anomalies", *(model_path if token == "MODEL" else token for token in options.split())
    )
    assert status == 2 and expected_message in err


@pytest.mark.parametrize(
    ("start", "time_format"),
    [
        ("2024-12-25 10:00", "%d/%m/%Y %H:%M:%S"),
        ("2024-02-01 23:55", "%m/%d/%Y %I:%M %p"),  # The day and the month are ambiguous.
        ("2024-12-25 10:00", "%B %d, %Y, %H:%M"),
    ],
)
def test_follow_and_batch_read_the_same_timestamps(tmp_path, start, time_format):
    def write_timestamps(name, waits):
        rows = [
            (
                f"k{i}",
                (pd.Timestamp(start) + pd.Timedelta(seconds=time)).strftime(time_format),
                event,
            )
            for i, wait in enumerate(waits)
            for time, event in [(0, "open"), (wait, "close")]
        ]
        pd.DataFrame(rows, columns=["k", "t", "e"]).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    options = {"column": "e", "group_by": "k", "order_by": "t", "traces": True}
    normal_table = write_timestamps("normal.csv", [600] * 50)
    assert pfsa.AnomalyDetector().fit(pfsa.read(normal_table, **options)).idle_ == 1200
    options["time_format"] = "%m/%d/%Y" if "%p" in time_format else None
    detector = pfsa.AnomalyDetector().fit(pfsa.read(normal_table, long_wait=3600, **options))
    detector.save(tmp_path / "model.json")
    new = write_timestamps("new.csv", [600, 7200])
    assert detector.predict(new).tolist() == [1, -1]
    assert [
        alert["key"] for alert in collect_alerts("-m", tmp_path / "model.json", "--idle", 1e5, new)
    ] == ["k1"]


def create_open_close_follower(**options):
    detector = pfsa.AnomalyDetector(traces=True).fit([["open", "close"]] * 50)
    return LogFollower(detector.watch(), ReadOptions(pattern=PATTERN, **options), 60, 100)


@pytest.mark.parametrize("batch_size", [1, 100])
def test_one_future_timestamp_ends_no_trace_and_later_timestamps_count(batch_size):
    follower = create_open_close_follower()
    log_lines = ["0 a: open", "1 b: open", "9000000 c: open", "2 a: close", "3 c: close"]
    log_lines += ["100 d: open", "101 d: close"]
    alerts = [
        alert
        for batch in batched(log_lines, batch_size, strict=False)
        for alert in follower.update(batch)
    ]
    assert [(alert.key, alert.end_reason) for alert in alerts + follower.close()] == [("b", "idle")]


def test_live_wait_spans_midnight():
    follower = create_open_close_follower(long_wait=(30,))
    log_lines = ["23:59:50 a: open", "23:59:59 b: open", "00:00:01 b: close", "00:00:40 a: close"]
    assert [alert.key for alert in follower.update(log_lines) + follower.close()] == ["a"]
