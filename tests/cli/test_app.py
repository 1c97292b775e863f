import io
import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from command_line import COMMAND_NAMES, run_pfsa

import pfsa
from pfsa.cli import app, console
from pfsa.cli.writers import escape_csv_cell, print_json, write_csv

PFSA_COMMAND = [sys.executable, "-m", "pfsa"]


def test_help_lists_commands_without_heavy_imports():
    code = "import sys; from pfsa.cli.app import main; main(['--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert set(COMMAND_NAMES) <= set(output.split())
    assert not {"numpy", "numba", "duckdb", "scipy", "sklearn"} & set(output.split())


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_every_command_has_help(command):
    usage = run_pfsa(command, "--help").out.splitlines()[0]
    assert usage.startswith(f"Usage: pfsa {command}")
    assert usage.count("...") <= 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["learn"], "Missing argument"),
        (["learn", "-", "--bogus"], "No such option"),
        (["learn", "-", "--bins", "x"], "--bins"),
        (["learn", "-", "--method", "best"], "crissis"),
        (["learn", "absent.txt"], "absent.txt: No such file"),
        (["learn", "."], "directory"),
        (["learn", "-"], "standard input: The input is empty"),
        (["learn", "-", "--history", "3"], "auto does not take --history"),
        (["learn", "-", "--method", "crissis", "--max-states", "3"], "does not take --max-states"),
        (["learn", "-", "--method", "dmarkov", "--history", "1", "--explain"], "--explain"),
        (["learn", "-", "-o", "absent/model.json"], "cannot be saved"),
        (["score", __file__, "-"], "not a saved model"),
        (["score", "m", "-", "--per-sequence", "--scheduler", "x"], "cannot be combined with"),
        (["sample", "no-such-process"], "even"),
        (["sample", "even", "-n", "-1"], "must be an integer"),
    ],
)
def test_usage_error_prints_one_line_and_exits_with_2(arguments, expected_message):
    status, out, err = run_pfsa(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert expected_message in err


@pytest.mark.parametrize("exit_cause", ["pipe", "interrupt"])
def test_broken_pipe_and_interrupt_exit_without_traceback(exit_cause):
    command = [*PFSA_COMMAND, "sample", "even", "-n", "5000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        if exit_cause == "pipe":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        err = process.stderr.read().decode()
    assert process.returncode == (
        app.EXIT_BROKEN_PIPE if exit_cause == "pipe" else app.EXIT_INTERRUPTED
    )
    assert all(line.startswith("Compiling") for line in err.split("\n") if line)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_appears_only_on_a_terminal(monkeypatch, is_terminal):
    stderr = io.StringIO()
    monkeypatch.setattr(stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(console, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with console.display_messages():
        pfsa._utils.progress.report_progress("[/red] work", 0.5)
    assert ("[/red] work" in stderr.getvalue() and "50%" in stderr.getvalue()) == is_terminal


def test_print_json_converts_numpy_and_non_finite_values(capsys):
    print_json({"x": np.array([1.5, np.inf]), "n": np.int64(2), "text": "\x1b"})
    assert json.loads(capsys.readouterr().out) == {"x": [1.5, None], "n": 2, "text": "\x1b"}


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_escape_csv_cell_escapes_formulas(text):
    assert escape_csv_cell(text).startswith("'")


def test_write_csv_keeps_numbers_and_escapes_text(capsys):
    write_csv([["-1.5", -2, float("nan"), 'a "b", c', "<script>", "\x1b[2J"]])
    assert capsys.readouterr().out == '-1.5,-2,,"a ""b"", c",<script>,\\x1b[2J\n'


def test_reading_plain_text_does_not_import_duckdb(tmp_path):
    (tmp_path / "data.txt").write_text("ab" * 40 + "\n")
    code = "import sys, pfsa; pfsa.read('data.txt'); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "pfsa.io.reader" in output.split()
    assert "duckdb" not in output.split()
