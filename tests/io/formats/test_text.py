import gzip
import logging
import re

import numpy as np
import pytest

import pfsa
from pfsa import InputError
from pfsa.io import source
from pfsa.io.formats import tokenizer

LONG_LINE = "ab" * 25
WORDS = "café thé €\nthé thé\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0110", {}, [list("0110")]),
        (f"{LONG_LINE}\nba\n{LONG_LINE}", {}, [list(LONG_LINE), list("ba"), list(LONG_LINE)]),
        ("ab\nba\n", {"join_lines": True}, [list("abba")]),
        ("ab\nba\n", {"symbols": "chars"}, [["a", "b"], ["b", "a"]]),
        ("a b\n", {"symbols": "chars"}, [["a", " ", "b"]]),
        ("αβ😀α\n", {}, [list("αβ😀α")]),
        ("ab\nba\n", {"symbols": "lines"}, [["ab", "ba"]]),
        ("ab\nba\n", {"symbols": "words"}, [["ab", "ba"]]),
        ("log in\n\nlog out\n", {"symbols": "lines"}, [["log in", "log out"]]),
        ("in  out in\nout\n", {}, [["in", "out", "in"], ["out"]]),
        ("a,b,,a\nb,a,,\n", {}, [["a", "b", None, "a"], ["b", "a"]]),
        ("log in, log out, log in\n", {}, [["log in", "log out", "log in"]]),
        ('"a","b","a"\n', {}, [["a", "b", "a"]]),
        ("a\nb\na\n", {}, [["a", "b", "a"]]),
        ("1\n5\n1000\n5.0\nNA\n", {}, [[1, 5, 1000, 5, None]]),
        ("1.5\n-2e-1\n", {}, [[1.5, -0.2]]),
        ("1,5\n2\n-0,25\n", {}, [[1.5, 2, -0.25]]),
        ("1,5 2,25\n0,5 1\n", {}, [[1.5, 2.25], [0.5, 1]]),
        ("1,234\n2\n", {"decimal": "."}, [[1234, 2]]),
        ("1,234\n2\n", {"decimal": ","}, [[1.234, 2]]),
        ("1.1\n1.10\n", {"numbers": "labels"}, [["1.1", "1.10"]]),
        ("007 7 007\n", {}, [["007", "7", "007"]]),
        ("9007199254740993 1\n", {}, [[9007199254740993, 1]]),
        ("if null else\n", {}, [["if", "null", "else"]]),
        ("a?b", {"missing": "?"}, [["a", None, "b"]]),
        ("1 -9 2", {"missing": -9}, [[1, None, 2]]),
        ("volts\n1.5\n2.5\n0.5\n", {}, [[1.5, 2.5, 0.5]]),
        ("a\0\xff", {"symbols": "bytes"}, [[97, 0, 195, 191]]),
    ],
)
def test_read_infers_symbol_unit_and_type(read, text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    "content",
    [
        WORDS.replace("\n", "\r\n"),
        WORDS.replace("\n", "\r"),
        WORDS.replace("\n", " \t\n\n"),
        WORDS.replace("é", "e\u0301"),
        WORDS.replace(" ", "\xa0"),
        WORDS.strip(),
        WORDS.encode("utf-8-sig"),
        WORDS.encode("utf-16"),
        WORDS.encode("cp1252"),
        gzip.compress(WORDS.encode("utf-16"), mtime=0),
    ],
)
def test_text_is_independent_of_encoding_and_line_endings(read, content):
    assert read(content) == [["café", "thé", "€"], ["thé", "thé"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open\nclose\n", "`symbols='lines'`.*`symbols='chars'`"),
        ("0110\n101\n", "`symbols='lines'`.*`symbols='chars'`"),
        ("".join(f"{i}\n" for i in range(33)), "`bins`.*`numbers='labels'`"),
        ("1,234\n2\n", "`decimal=','`"),
        ("1.5 2.5 3.5 4.5 oops 5.5", "'oops' is a non-numeric token"),
        ("1.5\n2,5\n", "decimal point and some a decimal comma"),
        (" \n\n", "empty"),
        ("a\0b", "`symbols='bytes'`"),
        (bytes(range(128, 256))[1:], "not text"),
        (gzip.compress(b"ab" * 99, mtime=0)[:-6], "truncated"),
        ("<?xml version='1.0'?>\n<log/>", "XML"),
    ],
)
def test_invalid_or_ambiguous_text_raises_input_error(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "options", [{"colum": "x"}, {"symbols": "x"}, {"bins": 1}, {"column": "x"}]
)
def test_read_rejects_invalid_options(read, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read("abab", **options)


@pytest.mark.parametrize(
    ("missing_token", "delimiter", "decimal_separator"),
    [("nan", "  ", "."), ("NA", ",", "."), ("?", ";", ","), ("", ",", ".")],
)
def test_rows_of_floats_round_trip_exactly(saved, missing_token, delimiter, decimal_separator):
    numbers = np.random.default_rng(0).normal(size=(3, 6000))
    numbers[2, 7] = np.nan
    text = "\n".join(delimiter.join(map(repr, row)) for row in numbers.tolist())
    text = text.replace("nan", missing_token).replace(".", decimal_separator)
    np.testing.assert_array_equal(list(pfsa.read(saved(text), missing="?")), numbers)


def test_long_column_of_floats_round_trips_exactly(read):
    numbers = np.random.default_rng(0).normal(size=20_000).tolist()
    text = "".join(f" {number}\n" for number in numbers)
    assert read(text + "\n  \n1\n") == [[*numbers, 1]]
    with pytest.raises(InputError, match="'1 2' is a non-numeric token"):
        read(text + "1 2\n")


@pytest.mark.parametrize("token", ["1e", "1e+", "e5", "-", "1.5.2", "2-"])
def test_malformed_number_in_long_column_is_rejected(read, token):
    with pytest.raises(InputError, match="non-numeric token"):
        read("".join(f"{i % 100}.0625\n" for i in range(40_000)) + token)


def test_label_option_takes_class_from_first_word(saved):
    data = pfsa.read(saved("2.0 0.5 0.25\n1.0 0.5\n"), label=1)
    assert data.labels.tolist() == [2, 1]
    assert [x.tolist() for x in data] == [[0.5, 0.25], [0.5]]


def test_similar_labels_warn(read):
    with pytest.warns(UserWarning, match="'open' and 'Open"):
        assert read("open shut Open.") == [["open", "shut", "Open."]]


def test_read_logs_summary(saved, caplog):
    with caplog.at_level(logging.INFO, "pfsa"):
        pfsa.read(saved("a b ?\nb\n"), missing="?")
    assert "one symbol per word" in caplog.text
    assert "2 sequences, 3 symbols, alphabet of 2 ('a' 'b'), 1 missing." in caplog.text


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_read_rejects_file_over_size_limit(read, monkeypatch, compress):
    monkeypatch.setattr(source, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="exceeds the limit"):
        read(compress(b"ab" * 501))


@pytest.mark.parametrize(
    ("delimiter", "decimal"), [("\n", "."), ("  ", ","), (";", ","), (", ", "."), ("|", ".")]
)
def test_numbers_of_any_precision_equal_float(saved, monkeypatch, delimiter, decimal):
    monkeypatch.setattr(tokenizer, "TOKENIZER_BLOCK_SIZE", 10_000)
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=40_000) * 10.0 ** generator.integers(-5, 9, 40_000)
    tokens = [f"{x:.{i % 20}{'ffe'[i % 3]}}" for i, x in enumerate(numbers)]
    tokens[-6:] = ["-.5", "+7", "5.", "inf", "1e-320", "0" * 30 + "1.5"]
    tokens += ["9007199254740993", "4503599627370497.5", "9999999999999999999", "2.5E+1"]
    path = saved(delimiter.join(tokens).replace(".", decimal))
    data = pfsa.read(path, separator="|" if delimiter == "|" else None)
    assert data.values.tolist() == list(map(float, tokens))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("# epoch length 30 s\n#\nW\nN1\n", {"symbols": "lines"}, [["W", "N1"]]),
        ("#volts\n1.5\n# restart\n2.5\n", {}, [[1.5, 2.5]]),
        ("# t v\n0 0.5\n1 1.5\n", {"column": 2}, [[0.5, 1.5]]),
        ("# key of D\nC# D\nD E\n", {}, [["C#", "D"], ["D", "E"]]),
        ("a b\n# second run\nb a\n", {}, [["a", "b"], ["b", "a"]]),
    ],
)
def test_comment_lines_are_skipped_with_warning(read, text, options, expected):
    with pytest.warns(UserWarning, match="comment line"):
        assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "unit"),
    [("#..#\n.##.\n", "chars"), ("# a b\n# b a\n", "words"), ("# a\na #\n", "words")],
)
def test_hash_symbol_is_not_comment(read, text, unit):
    split_line = list if unit == "chars" else str.split
    assert read(text, symbols=unit) == list(map(split_line, text.splitlines()))


@pytest.mark.parametrize(
    "text", ["a b  # first run\nb a\n", "1.5 # volts\n2.5\n3.5 # sensor moved\n"]
)
def test_inline_comment_is_rejected_unless_read_as_words(read, text):
    with pytest.raises(InputError, match=r"may be a comment.*`symbols='words'`"):
        read(text)
    assert "#" in read(text, symbols="words", numbers="labels")[0]


def test_hash_among_recurring_words_is_a_symbol(read):
    assert read("a b # b a\nb a # a\n") == [[*"ab#ba"], [*"ba#a"]]


@pytest.mark.parametrize(
    ("separator", "padding"), [(">", " "), ("->", ""), ("→", " "), ("-", ""), ("|", "")]
)
def test_joined_symbols_need_separator(read, separator, padding):
    rows = [["ad", "ad", "shop"], ["shop", "ad"]]
    text = "\n".join(f"{padding}{separator}{padding}".join(row) for row in rows)
    with pytest.raises(InputError, match=re.escape(f"`separator={separator!r}`")):
        read(text)
    assert read(text, separator=separator) == rows
    assert read(text, "paths.csv", separator=separator) == rows


@pytest.mark.parametrize("options", [{}, {"numbers": "labels"}, {"symbols": "words"}])
def test_label_track_error_names_its_column(read, options):
    labels = ["speech", "door slam", "speech", "music"] * 3
    text = "".join(f"{i}.25\t{i}.75\t{label}\n" for i, label in enumerate(labels))
    with pytest.raises(InputError, match=r"`column=3` for one symbol per row from that column\."):
        read(text, **options)
    assert read(text, column=3) == [labels]


def test_time_column_is_not_read_as_values(read):
    text = "".join(f"0.{i} {i % 3}.5\n" for i in range(9))
    with pytest.raises(InputError, match="`column=2`"):
        read(text)
    assert read(text, column=2) == [[0.5, 1.5, 2.5] * 3]
    assert len(read(text, symbols="words")) == 9
