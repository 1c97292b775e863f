"""Read options: their keywords, their saved keys, and their names in messages."""

import json
from dataclasses import fields

import pytest

import pfsa
from pfsa.io.options import ReadKeywords, ReadOptions

SAVED_OPTIONS = {
    "format": "csv",
    "encoding": "cp1252",
    "symbols": "words",
    "separator": ">",
    "join_lines": False,
    "join_files": True,
    "numbers": "measurements",
    "decimal": ",",
    "missing": ["?", "-"],
    "column": ["event"],
    "columns": "2:5",
    "group_by": ["case", "site"],
    "order_by": "time",
    "time_format": "%d/%m/%Y",
    "where": ["status=done"],
    "count": "n",
    "label": "class",
    "sheet": "Data",
    "header": False,
    "pattern": "(?P<event>.)",
    "long_wait": [1.5, 60.0],
    "collapse_repeats": True,
}
UNSAVED_OPTIONS = {
    "running": "a=b",
    "end_symbols": "c",
    "bins": 3,
    "traces": True,
    "metadata_columns": ["team"],
}


@pytest.mark.parametrize("excluded_key", ["column", "columns"])  # They are mutually exclusive.
def test_saved_keys_match_format_version_1(excluded_key):
    expected = {key: value for key, value in SAVED_OPTIONS.items() if key != excluded_key}
    actual = ReadOptions.from_keywords(expected | UNSAVED_OPTIONS).to_json()
    assert json.dumps(actual) == json.dumps(expected)
    assert ReadOptions().to_json() == {}


def test_keywords_fields_and_docstring_list_the_same_options():
    keywords = (SAVED_OPTIONS | UNSAVED_OPTIONS).keys()
    field_names = {field.name for field in fields(ReadOptions)} - {"templates"}
    assert keywords == ReadKeywords.__optional_keys__ == field_names
    assert all(f"\n{keyword} : " in pfsa.read.__doc__ for keyword in keywords)


@pytest.mark.parametrize("function", [pfsa.read, pfsa.scan])
def test_misspelled_option_raises_input_error(function, saved):
    with pytest.raises(pfsa.InputError, match=r"grup_by is not a read option.*group_by"):
        function(saved("abab"), grup_by="case")


def test_error_for_a_path_names_the_functions_that_take_the_option(saved):
    with pytest.raises(pfsa.InputError, match=r"(?s)`symbols='lines'`.*pfsa\.read"):
        pfsa.learn(saved("open\nclose\n"))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_saved_encoding_applies_unless_a_file_is_utf8(saved, read, encoding):
    text = "да нет\nнет да\n"
    model = pfsa.dmarkov(pfsa.read(saved(text.encode("cp1251")), encoding="cp1251"), history=0)
    assert read(text.encode(encoding), like=model) == [["да", "нет"], ["нет", "да"]]
