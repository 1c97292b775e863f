"""Cells that each contain a sequence, and several columns that form one symbol."""

import json

import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa import InputError
from pfsa.cli.app import main

SEQUENCES = [["Paid Search", "café", "it's"], ["café"], ["it's", "it's", "Paid Search", "café"]]


def format_csv(cells):
    return pd.DataFrame({"id": range(len(cells)), "path": cells}).to_csv(index=False)


@pytest.mark.parametrize("separator", [" > ", "-", "|", " → ", ", ", "::"])
def test_separator_splits_cells(read, separator):
    text = format_csv([separator.join(x) for x in SEQUENCES])
    assert read(text, "paths.csv", separator=separator.strip()) == SEQUENCES


def test_separator_reads_numbers_and_missing_values(read):
    text = format_csv(["1-2-", "2--1", "1-?-2"])
    actual = read(text, "paths.csv", separator="-", missing="?")
    assert actual == [[1, 2], [2, None, 1], [1, None, 2]]


@pytest.mark.parametrize(
    ("cells", "separator", "options"),
    [
        (["ad > shop"] * 3, ">", {}),
        (["a -> b -> a -> b -> a"] * 3, "->", {}),
        (["A-A-B", "A-B-B", "B-A-A"], "-", {}),
        (["A-A-B", "A-B"], "-", {}),
        (["a,b,c", "b,a", "c,a,b"], ",", {}),
        (["a|b", "b|a"], "|", {"traces": True}),
        (["a b", "b a"], " ", {"group_by": "id"}),
    ],
)
def test_unsplit_cells_are_refused_with_options_that_resolve_them(read, cells, separator, options):
    text = format_csv(cells)
    with pytest.raises(InputError, match="symbols='lines'") as error:
        read(text, "paths.csv", **options)
    assert f"separator={separator!r}" in str(error.value)
    expected = [[x.strip() for x in cell.split(separator)] for cell in cells]
    assert read(text, "paths.csv", separator=separator, **options) == expected
    actual = read(text, "paths.csv", symbols="lines", **options)
    assert [x for sequence in actual for x in sequence] == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["user-log-in", "user-log-out", "admin-log-in"],
        ["GET /a/b", "GET /b/a", "PUT /a"],
        ["<start>", "<stop>", "x>5"],
        ["(0, 1)", "(1, 0)", "(1, 1)"],
        ["[INFO]", "[WARN]", "[Not set]"],
    ],
)
def test_labels_with_punctuation_stay_whole(read, cells):
    assert read(format_csv(cells), "events.csv") == [cells]


@pytest.mark.parametrize(
    "format_list",
    [
        repr,
        json.dumps,
        lambda x: repr(tuple(x)),
        lambda x: str(np.array(x)),
        lambda x: repr(list(np.array(x))),
        lambda x: f"[{','.join(map(str, x))}]",
        lambda x: f"{{{','.join(map(str, x))}}}",
    ],
)
@pytest.mark.parametrize("sequences", [SEQUENCES, [[1, 20], [], [3]]])
def test_list_cells_are_sequences(read, format_list, sequences):
    assert read(format_csv(list(map(format_list, sequences))), "lists.csv") == sequences


@pytest.mark.parametrize("convert", [list, tuple, np.array])
def test_data_frame_lists_are_sequences(convert):
    frame = pd.DataFrame({"path": list(map(convert, SEQUENCES))})
    assert [x.tolist() for x in pfsa.read(frame)] == SEQUENCES


@pytest.mark.parametrize(
    "cell", ["[1 2 ... 8 9]", "['a', 'b", "[[1, 2], [3]]", "[('a', 1), ('b', 2)]"]
)
def test_abbreviated_or_nested_list_is_refused(read, cell):
    with pytest.raises(InputError, match="not a complete list"):
        read(format_csv([cell, "[1, 2]"]), "lists.csv")


def test_model_applies_its_separator_to_later_tables(saved, read):
    data = pfsa.read(saved(format_csv(["a>b", "b>a"]), "train.csv"), separator=">", traces=True)
    model = pfsa.dmarkov(data, history=1)
    for options in {}, {"column": "PATH"}:
        assert read(format_csv(["a>a", "b"]), "test.csv", like=model, **options) == [[*"aa"], ["b"]]


def test_command_line_advice_quotes_the_separator(saved, capsys):
    assert main(["learn", str(saved(format_csv(["a > b"] * 3), "paths.csv"))]) == 2
    assert "--separator '>'" in capsys.readouterr().err


def test_categorical_columns_form_compound_symbols(saved):
    path = saved("step,code\npack,1\npack,1\npack,2\nship,\nship,1\n", "log.csv")
    data = pfsa.read(path, column=["step", "code"])
    assert next(iter(data)).tolist() == ["pack+1", "pack+1", "pack+2", None, "ship+1"]
    assert data.sequences("code")[0].tolist() == [1, 1, 2, None, 1]
    model = pfsa.dmarkov(data, history=0)
    assert model.alphabet == ["pack+1", "pack+2", "ship+1"]
    assert next(iter(pfsa.read(path, like=model))).tolist() == next(iter(data)).tolist()
    collapsed = pfsa.read(path, column=["step", "code"], collapse_repeats=True)
    assert next(iter(collapsed)).tolist() == ["pack+1", "pack+2", None, "ship+1"]


def test_compound_symbols_that_collide_are_refused(read):
    with pytest.raises(InputError, match=r"same symbol, 'a\+b\+c'"):
        read("x,y\na+b,c\na,b+c\n", "log.csv", column=["x", "y"])


def test_numeric_columns_are_not_combined(read):
    with pytest.raises(InputError, match="one column"):
        read("x,y\na,0.5\nb,1.5\n", "log.csv", column=["x", "y"])


@pytest.mark.parametrize("rare_value", [0.4, "x"])
def test_object_column_is_typed_from_all_its_cells(rare_value):
    cells = [1] * 5000
    cells[1234] = rare_value
    data = pfsa.read(pd.DataFrame({"x": pd.Series(cells, dtype=object)}))
    assert next(iter(data))[1234] == rare_value


def test_data_frame_may_have_interval_categories():
    frame = pd.DataFrame({"event": [*"ab"], "band": pd.cut([1, 3], [0, 2, 4])})
    assert next(iter(pfsa.read(frame, column="event"))).tolist() == ["a", "b"]
    assert next(iter(pfsa.read(frame, column="band"))).tolist() == ["(0, 2]", "(2, 4]"]
    assert isinstance(frame.band[0], pd.Interval)


@pytest.mark.parametrize(("options", "expected"), [({}, None), ({"decimal": ","}, ",")])
def test_only_a_specified_decimal_separator_is_saved(saved, options, expected):
    data = pfsa.read(saved("t;v\n1;0,5\n2;0,25\n", "signal.csv"), **options)
    assert data.read_options.to_json().get("decimal") == expected
