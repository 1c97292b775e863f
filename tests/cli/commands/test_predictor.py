"""Test `pfsa predictor`."""

import json
from pathlib import Path

import pytest
from mealy_oracles import HIDDEN, TWO_BIT_COUNTER

import pfsa
from pfsa.cli.app import main


@pytest.fixture(autouse=True)
def _enter_data_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("loop.txt").write_text("TTN" * 400)
    HIDDEN.save("machine.json")
    TWO_BIT_COUNTER.save("counter.json")


def test_predictor_from_data_is_printed_and_saved(capsys):
    assert main(["predictor", "loop.txt", "--states", "3", "-o", "p.json"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1] == ["1", "0.3333", "proved", "best"]
    assert lines[4] == ["unlimited", "0.0000", "Bayes", "error"]
    assert pfsa.load("p.json").error("TTN" * 400) < 0.01


@pytest.mark.parametrize(("name", "method_name"), [("p.py", "to_python"), ("p.h", "to_c")])
def test_predictor_from_saved_machine_exports_code(capsys, name, method_name):
    assert main(f"predictor machine.json --states 2 --horizon 8 --json -o {name}".split()) == 0
    last_point = json.loads(capsys.readouterr().out)["curve"][-1]
    predictor = pfsa.Predictor.from_json(last_point["predictor"])
    assert last_point["error"] == pytest.approx(pfsa.average_error(predictor, HIDDEN, 8))
    assert Path(name).read_text() == getattr(predictor, method_name)()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("loop.txt --states 100", "from 1 to 64"),
        ("loop.txt --states 2 -o p.rs", ".json, .py, .c or .h"),
        ("machine.json --states 2 -o machine.json", "overwrite"),
        ("counter.json --states 2", "needs one machine"),
        ("absent.txt --states 2", "absent.txt"),
    ],
)
def test_invalid_usage_is_rejected(capsys, arguments, message):
    assert main(["predictor", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
