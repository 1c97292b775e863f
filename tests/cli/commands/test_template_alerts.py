"""Test `pfsa anomalies` on a raw log without a pattern, and the grouping of live alerts."""

import json
import random

import pytest
from command_line import run_pfsa

import pfsa
from pfsa.cli import alert_printer

NEW_MESSAGES = {
    50: "disk 1 is full",
    60: "disk 2 is full",
    70: "lost the link",
    90: "disk 1 is full",
}


def write_log(path, n_lines, replacements, seed):
    rng = random.Random(seed)
    messages = [rng.choice(["sent 12 bytes", "read 7 rows"]) for _ in range(n_lines)]
    lines = [
        f"Jan  5 10:00:{i % 60:02} web app[{i}]: {replacements.get(i, message)}"
        for i, message in enumerate(messages)
    ]
    path.write_text("\n".join(lines))
    return lines


@pytest.fixture
def options(tmp_path):
    """The options that score new.log with a detector of a normal log."""
    write_log(tmp_path / "normal.log", 2000, {}, 0)
    model_path = tmp_path / "model.json"
    run_pfsa("anomalies", tmp_path / "normal.log", "--symbols", "templates", "-o", model_path)
    return "anomalies", "-m", model_path, tmp_path / "new.log"


def test_each_new_kind_of_line_alarms_in_batch_and_live_until_an_update(options):
    lines = write_log(options[-1], 300, NEW_MESSAGES, 1)
    expected = [lines[index] for index in NEW_MESSAGES]
    batch_alarms = json.loads(run_pfsa(*options, "--json").out)["alarms"]
    live_alerts = list(map(json.loads, run_pfsa(*options, "--follow").out.splitlines()))
    assert [x["line"] for x in batch_alarms] == [x["line"] for x in live_alerts] == expected
    assert [x["came"] for x in batch_alarms] == [x["came"] for x in live_alerts]

    _, *rows = run_pfsa(*options).out.splitlines()
    assert [row.split()[0] for row in rows] == ["3", "1"]
    assert rows[1].endswith(lines[70])

    assert run_pfsa(*options, "--update").status == 0
    write_log(options[-1], 300, {10: "disk 9 is full", 200: "out of memory"}, 2)
    causes = [x["cause"] for x in json.loads(run_pfsa(*options, "--json").out)["alarms"]]
    assert [x for x in causes if "new kind" in x] == ["new kind of line: out of memory"]


def test_update_from_another_format_keeps_the_read_options(options, tmp_path):
    lines = write_log(options[-1], 300, {50: "disk 1 is full"}, 1)
    table = tmp_path / "export.csv"
    table.write_text("host,template\n" + "web,sent <#> bytes\n" * 3)
    assert run_pfsa(*options[:-1], table, "--column", "template", "--update").status == 0
    alarms = json.loads(run_pfsa(*options, "--json").out)["alarms"]
    assert [x["line"] for x in alarms] == [lines[50]]


def test_update_from_a_separately_read_log_keeps_the_known_templates(options):
    write_log(options[-1], 100, dict.fromkeys(range(100), "lost the link"), 1)
    detector = pfsa.load(options[2])
    known_messages = detector.reading_["templates"]["messages"]
    detector.partial_fit(pfsa.read(options[-1], symbols="templates"))
    assert list(detector.reading_["templates"]["messages"]) == [*known_messages, "lost the link"]


def test_group_repeats_counts_every_live_alert(options):
    write_log(options[-1], 300, NEW_MESSAGES, 1)
    output = run_pfsa(*options, "--follow", "--group-repeats", 600).out
    alerts = [(x["position"], x["count"]) for x in map(json.loads, output.splitlines())]
    assert alerts == [(50, 1), (70, 1), (90, 2)]


def test_repeats_are_printed_when_their_window_ends(capsys, monkeypatch):
    monkeypatch.setattr(alert_printer, "monotonic", iter([0, 5, 11, 12]).__next__)
    printer = alert_printer.AlertPrinter(10)
    counts = []
    for n_alerts in 2, 3, 0, 1:
        printer.print_alerts([{"cause": "timeout"}] * n_alerts)
        counts.append([json.loads(x)["count"] for x in capsys.readouterr().out.splitlines()])
    assert counts == [[1], [], [4], [1]]
