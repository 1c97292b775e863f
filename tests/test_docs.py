"""Run the examples of each page, in order, in one empty directory."""

import doctest
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import pfsa

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE_PATTERN = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND_PATTERN = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LINK_PATTERN = re.compile(r"\]\((?!\w+:)([^)#]+)[^)]*\)")
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

parametrize_by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@parametrize_by_page
def test_examples_print_documented_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {}
    for language, block in EXAMPLE_PATTERN.findall(page.read_text("utf-8")):
        if language == "python":
            namespace = run_python(block, namespace, page)
        else:
            run_commands(block)


@parametrize_by_page
def test_link_targets_exist(page):
    targets = LINK_PATTERN.findall(EXAMPLE_PATTERN.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def run_python(block, namespace, page):
    test = doctest.DocTestParser().get_doctest(block, namespace, page.name, None, 0)
    failures = []
    assert test.examples, f"A Python example needs >>> to run:\n{block}"
    runner = doctest.DocTestRunner(verbose=False, optionflags=DOCTEST_FLAGS)
    runner.run(test, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    return test.globs


def run_commands(block):
    for command, expected in COMMAND_PATTERN.findall(block):
        process = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
        assert process.returncode == 0, f"{command}\n{process.stderr}"
        assert doctest.OutputChecker().check_output(expected, process.stdout, DOCTEST_FLAGS), (
            f"{command}\n{process.stdout}"
        )


def test_reference_lists_every_public_name():
    documented_names = re.findall(r"`(\w+)`", (ROOT / "docs/reference.md").read_text("utf-8"))
    assert set(pfsa.__all__) - set(documented_names) == set()


def test_api_reference_matches_the_docstrings():
    generate_page = runpy.run_path(str(ROOT / "docs/generate_api.py"))["generate_page"]
    assert (ROOT / "docs/api.md").read_text("utf-8") == generate_page(), "Run `make api`."
