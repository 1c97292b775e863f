"""Test that no command overwrites an unrelated file or ignores an option."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from command_line import COMMAND_NAMES, run_pfsa

import pfsa
from pfsa.cli import app
from pfsa.cli.commands.classify import ClassSource, _derive_class_labels
from pfsa.cli.parsing import parse_integer

DATA = "aab" * 200 + "\n"
CONTRAST = "contrast groups.csv --column event --group-by id --by arm --permutations 19 -m ab.json"
OUTPUT_COMMANDS = [
    "learn data.txt --method dmarkov --history 1 -o out.txt",
    "summarise data.txt -o out.json",
    "show even -o out.svg",
    "show even -o out.png",
    "show even -o out.pdf",
    "report data.txt -m ab.json -o out.html",
    "predictor even -k 1 -o out.json",
    "predictor even -k 1 -o out.h",
    "predictor even -k 1 -o out.py",
    "anomalies data.txt -o out.json",
    "classify groups.csv --column event --group-by id --label arm -o out.json",
    f"{CONTRAST} --subject id --diagram out.svg",
]


@pytest.fixture(autouse=True)
def _enter_data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.txt").write_text(DATA)
    rows = [
        f"{i},{'xy'[i % 2]},{event}" for i in range(12) for event in ("aabb", "abab")[i % 2] * 5
    ]
    Path("groups.csv").write_text("\n".join(["id,arm,event", *rows]))
    pfsa.dmarkov("aabbab" * 20, 1).save("ab.json")


@pytest.mark.parametrize("command", OUTPUT_COMMANDS)
def test_output_replaces_only_the_same_kind_unless_forced(command):
    arguments = command.split()
    output = Path(arguments[-1])
    pfsa.Mealy.shift().save(output)
    for content in (output.read_text(), DATA):
        output.write_text(content)
        status, out, err = run_pfsa(*arguments)
        assert (status, out, err.count("\n"), output.read_text()) == (2, "", 1, content)
        assert "--force" in err
    assert run_pfsa(*arguments, "--force").status == 0
    assert output.read_bytes() != DATA.encode()
    assert run_pfsa(*arguments).status == 0


def test_output_replaces_an_empty_file():
    Path("out.json").touch()
    assert run_pfsa("summarise", "data.txt", "-o", "out.json").status == 0


def test_force_does_not_replace_an_input():
    Path("link.txt").hardlink_to("data.txt")
    assert "also an input" in run_pfsa("learn", "data.txt", "-o", "link.txt", "--force").err
    run_pfsa("summarise", "data.txt", "-o", "site.json")
    result = run_pfsa("summarise", "data.txt", "--like", "site.json", "-o", "site.json", "--force")
    assert "also an input" in result.err
    command = [sys.executable, "-m", "pfsa", "learn", "-", "-o", "data.txt", "--force"]
    with Path("data.txt").open() as file:
        assert subprocess.run(command, stdin=file, capture_output=True).returncode == 2
    assert Path("data.txt").read_text() == DATA


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        (f"{CONTRAST} --by id", "--by"),
        ("learn data.txt -o a.json --output=b.json", "--output"),
        ("sample even -n5 --length 6", "--length"),
        ("learn data.txt --traces --no-traces", "--traces"),
    ],
)
def test_repeated_option_is_rejected(command, flag):
    status, out, err = run_pfsa(*command.split())
    assert (status, out) == (2, "")
    assert flag in err
    assert "given 2 times" in err


def test_repeatable_option_and_plain_flag_may_repeat():
    arguments = "score ab.json data.txt --missing x --missing y --json --json"
    assert run_pfsa(*arguments.split()).status == 0


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_every_integer_option_rejects_a_fraction(command):
    for option in typer.main.get_command(app._build_app()).commands[command].params:
        if option.metavar in ("N", "K"):
            assert "'1e-1' is not an integer" in run_pfsa(command, option.opts[0], "1e-1").err


def test_integer_option_accepts_scientific_notation():
    assert (
        run_pfsa("sample", "even", "-n", "1.5e3").out == run_pfsa("sample", "even", "-n", 1500).out
    )
    assert parse_integer("9007199254740993e1") == 90071992547409930


@pytest.mark.parametrize("text", ["1.5", "nan", "snan", "inf", "1e999999999", "", "ten"])
def test_integer_option_rejects_other_text(text):
    status, out, err = run_pfsa("sample", "even", "-n", text)
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_classify_requires_class_by_for_ambiguous_directories():
    paths = [Path(name) for name in ("old/a.npy", "old/b.npy", "new/c.npy")]
    for frequency, path in enumerate(paths, 1):
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.sin(0.3 * frequency * np.arange(400)))
    assert "--class-by" in run_pfsa("classify", *paths, "--window", 100).err
    assert (
        "3 classes" in run_pfsa("classify", *paths, "--window", 100, "--class-by", "filename").out
    )


@pytest.mark.parametrize(
    ("names", "class_by", "expected"),
    [
        ("d/a.npy d/b.npy", None, "a b"),
        ("run.a run.b other.a", None, "run.a run.b other.a"),
        ("good/x.npy bad/x.npy", None, "good bad"),
        ("a.npy d/b.npy", None, "a b"),
        ("old/a.npy old/b.npy new/c.npy", ClassSource.directory, "old old new"),
        ("old/a.npy old/b.npy new/a.npy", ClassSource.filename, "a b a"),
    ],
)
def test_derive_class_labels_uses_file_or_directory_names(names, class_by, expected):
    assert (
        _derive_class_labels([Path(name) for name in names.split()], class_by) == expected.split()
    )


@pytest.mark.parametrize("options", ["-o a.h --prefix 1a", "-o a.py --prefix a", "--prefix a"])
def test_invalid_prefix_is_rejected_before_reading_data(options):
    assert "prefix" in run_pfsa("predictor", "absent.txt", "-k", 1, *options.split()).err


def test_wildcard_in_a_file_argument_is_expanded(tmp_path):
    for day in (1, 2):
        (tmp_path / f"day{day}.txt").write_text("ab" * 40 + "\n")
    result = run_pfsa("learn", tmp_path / "day*.txt", "--method", "dmarkov")
    assert result.status == 0
    assert "2 sequences" in result.err
