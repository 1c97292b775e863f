"""Raw logs, long waits and collapsed repeats."""

import logging
import re
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa import InputError
from pfsa.io.formats.log import LinePattern
from pfsa.io.transforms import find_wait_symbol

PATTERN = r"^(?P<time>\S+) (?P<event>\w+) id=(?P<key>\w*)(?: on (?P<host>\w+))?$"
LOG = """\
10:00:00 open id=b on x
10:00:01 open id=a on y
  a stack trace

10:00:02 read id=b on x
10:00:03 read id= on x
10:00:07 read id=b on x
10:02:00 shut id=a on y
"""


def test_pattern_groups_lines_and_counts_skipped_lines(saved):
    with pytest.warns(UserWarning, match="Skipped 2 of 7 lines.*a stack trace"):
        data = pfsa.read(saved(LOG), pattern=PATTERN, label="host")
    assert [x.tolist() for x in data] == [["open", "read", "read"], ["open", "shut"]]
    assert data.ids.tolist() == ["b", "a"]
    assert data.labels.tolist() == ["x", "y"]
    assert data.split(data.time_texts)[1].tolist() == ["10:00:01", "10:02:00"]


def test_parse_line_matches_batch_reader():
    entries = list(filter(None, map(LinePattern(PATTERN).parse_line, LOG.splitlines(True))))
    assert len(entries) == 5
    assert entries[-1] == ("shut", "a", "10:02:00")
    assert LinePattern(r"(?<!x)(?<event>\d)").parse_line("x1 2") == ("2", None, None)


def test_pattern_ignores_ansi_colours_and_nuls(read):
    noisy = LOG.replace("open", "\x1b[1;32mopen\x1b[0m").replace("10:00:07", "\x00\x0010:00:07")
    assert read(noisy, pattern=PATTERN) == read(LOG, pattern=PATTERN)


def test_log_keeps_line_order_without_order_by(read, caplog):
    log = "10 a\n9 b\n11 c\n"
    pattern = r"(?P<time>\d+) (?P<event>.)"
    with caplog.at_level(logging.INFO, "pfsa"):
        assert read(log, pattern=pattern) == [["a", "b", "c"]]
    assert "decreases at 1 " in caplog.text
    assert read(log, pattern=pattern, order_by="time") == [["b", "a", "c"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "(?P<event>zzz)"}, "matches none of the 7 lines"),
        ({"pattern": "(?P<event>"}, "not a regular expression"),
        ({"pattern": ""}, "group named event"),
        ({"pattern": "(?P<event>.)", "long_wait": 1}, "group named time"),
        ({"pattern": "(?P<time>[a-z])(?P<event>.)", "long_wait": 1}, "give `time_format`"),
        ({"pattern": PATTERN, "long_wait": 1, "time_format": "%Q"}, "not a format"),
        ({"pattern": PATTERN, "long_wait": "nan"}, "above 0"),
        ({"pattern": PATTERN, "column": "a"}, "cannot be used with"),
        ({"pattern": PATTERN, "label": "time"}, "changes among"),
        ({"pattern": PATTERN, "label": "absent"}, "no group named"),
        ({"symbols": "words", "long_wait": 1}, "needs timestamps"),
    ],
)
def test_invalid_log_options_raise_input_error(read, options, message):
    with pytest.raises(InputError, match=message):
        read(LOG, **options)


@pytest.mark.parametrize(
    ("first", "later", "seconds"),
    [
        ("2024-02-29 23:59:59,250", "2024-03-01T02:00:01+02:00", 1.75),
        ("Feb 29 23:59:59", "Mar  1 00:00:01", 2),
        ("10/Oct/2023:13:55:36 -0700", "10/Oct/2023:20:55:37 +0000", 1),
        ("081109 235959", "081110 000003", 4),
        ("1700000000.5", "1700000002", 1.5),
    ],
)
def test_log_timestamps_are_parsed(saved, first, later, seconds):
    data = pfsa.read(saved(f"{first} a\n{later} b\n"), pattern=r"(?P<time>.+) (?P<event>\w)")
    assert np.diff(data.metadata.seconds()) == [seconds]


def test_long_wait_inserts_symbols_and_is_saved(saved):
    data = pfsa.read(saved(LOG), pattern=PATTERN, long_wait=[60, 2], traces=True)
    expected = [["open", "read", "wait>2", "read"], ["open", "wait>60", "shut"]]
    assert [x.tolist() for x in data] == expected
    assert data.time_texts[2:4].tolist() == ["10:00:07"] * 2
    assert [find_wait_symbol(x, [2, 60]) for x in (2, 5, 119)] == [None, "wait>2", "wait>60"]
    model = pfsa.PFSA.from_json(pfsa.dmarkov(data, history=1).to_json())
    assert model.log_loss(saved(LOG)) == model.log_loss(expected)


def test_long_wait_applies_to_tables(read):
    table = "at,e\n2024-01-01 00:00:09,c\n2024-01-01 00:00:00,a\n2024-01-01 00:00:01,b\n"
    assert read(table, order_by="at", long_wait=1) == [["a", "b", "wait>1", "c"]]
    with pytest.raises(InputError, match="`time_format`"):
        read("at,e\n01/01/2024,a\n01/02/2024,b\n", order_by="at", long_wait=1e5)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("ab", max_size=8), min_size=1, max_size=4))
def test_collapse_repeats_matches_groupby(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "runs.fa"
    path.write_text("".join(f">x\n{record}\n" for record in records))
    data = pfsa.read(path, collapse_repeats=True)
    expected = [[(x, len(list(run))) for x, run in groupby(record.upper())] for record in records]
    pairs = zip(data, data.split(data.repeats), strict=True)
    assert [list(zip(*pair, strict=True)) for pair in pairs] == expected


def test_collapse_repeats_is_saved_and_stops_at_missing_values(saved):
    data = pfsa.read(saved("aab?bbba"), collapse_repeats=True, missing="?")
    model = pfsa.PFSA.from_json(pfsa.dmarkov(data, history=1).to_json())
    assert next(iter(data)).tolist() == ["a", "b", None, "b", "a"]
    assert model.log_loss(saved("n,x\n1,a\n2,a\n3,b\n")) == model.log_loss("ab")


def test_collapse_repeats_fits_bins_before_collapsing(saved):
    numbers = np.random.default_rng(0).normal(size=300).cumsum()
    path = saved("\n".join(map(repr, numbers.tolist())))
    model = pfsa.dmarkov(pfsa.read(path, bins=3, collapse_repeats=True), history=1)
    assert model.symbol_table.bins == pfsa.dmarkov(numbers, history=1, bins=3).symbol_table.bins
    assert (model.probabilities > 0).sum(1).max() <= 2
    bin_indices = np.digitize(numbers, model.symbol_table.bins.edges)
    assert len(model.surprise(path)) == 1 + np.count_nonzero(np.diff(bin_indices))


@pytest.mark.parametrize("run", [r"\S+", r"\w*", r"[^] ]+", ".+?"])
def test_leading_run_is_anchored_without_changing_matches(run):
    pattern = rf"(?P<time>{run}) \[(?P<event>\w+)"
    regex = LinePattern(pattern).regex
    assert "(?<!" in regex.pattern
    for characters in np.random.default_rng(0).choice([*"ab ", " ["], (300, 9)):
        line = "".join(characters)
        assert regex.findall(line)[:1] == re.findall(pattern, line)[:1]


@pytest.mark.filterwarnings("error")
def test_no_warning_if_all_lines_match(read):
    assert read("a open\nb shut\n", pattern=r" (?P<event>\w+)") == [["open", "shut"]]


@pytest.mark.parametrize("options", [{}, {"order_by": "time"}])
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["23:59:50", "00:00:40"], ["a", "wait>30", "b"]),
        (["23:59:59", "00:00:01"], ["a", "b"]),
        (["Dec 31 23:59:50", "Jan  1 00:00:40"], ["a", "wait>30", "b"]),
        (["Feb 28 23:59:59", "Mar  1 00:00:01"], ["a", "b"]),
    ],
)
def test_waits_span_midnight_and_new_year(read, times, expected, options):
    log = f"{times[0]} a\n{times[1]} b\n"
    assert read(log, pattern=r"(?P<time>.+) (?P<event>\w)", long_wait=30, **options) == [expected]
