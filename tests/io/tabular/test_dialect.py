import numpy as np
import openpyxl
import pandas as pd
import pytest

import pfsa

BY_CASE = {"column": "event", "group_by": "case"}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "options", "expected", "message"),
    [
        ("id,20,21,22\np1,0,0,1\np2,0,1,2\n", {"columns": "2:4"}, [[0, 0, 1], [0, 1, 2]], "header"),
        ("10,20,30\n0,0,1\n1,1,0\n", {"columns": "1:3"}, [[0, 0, 1], [1, 1, 0]], "header"),
        ("who,5,9\nann,a,b\nbob,b,b\n", {"columns": "2:3"}, [[*"ab"], [*"bb"]], "header"),
        ('e\tnote\na\t"\nb\tok\nc\t"\nd\tok\n', {"column": "e"}, [[*"abcd"]], "quotation"),
        ('e\tnote\na\t"x\nb\t5"\n', {"column": "note"}, [['"x', '5"']], "quotation"),
        ("case,event\n1,a\n\ufeffcase,event\n2,b\n", BY_CASE, [["a"], ["b"]], "repeat"),
        ("t,x\n1,0.5\nt,x\n2,0.25\n", {}, [[0.5, 0.25]], "repeat"),
        ("case,event\n1,a\n,\n1,b\n", BY_CASE, [["a", "b"]], "empty rows"),
        ("x\n0.5\n\n1.5\n0.5\n", {"column": "x"}, [[0.5, 1.5, 0.5]], "empty rows"),
        ("day,x\nMon,0.5\nTue,1\n,\nTotal,1.5\n,\n", {"column": "x"}, [[0.5, 1]], "total"),
        ("t,x\ns,°C\n0,1.5\n1,0.5\n", {}, [[1.5, 0.5]], "units.*'°C'"),
        ("site,x\n,m/s\na,1.5\nb,2.5\n", {"column": "x"}, [[1.5, 2.5]], "units"),
        ("site,x\n[-],[V]\na,1.5\nb,2.5\n", {"column": "x"}, [[1.5, 2.5]], "units"),
        ("t,x\nTS,V\n,Avg\n2024-01-01,1.5\n2024-01-02,2\n", {"column": "x"}, [[1.5, 2]], "units"),
    ],
)
def test_dropped_or_reinterpreted_row_warns(read, text, options, expected, message):
    with pytest.warns(UserWarning, match=message) as records:
        assert read(text, "data.csv", **options) == expected
    assert len(records) == 1


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("p0,0,1,2\np1,0,0,1\np2,2,1,0\n", {"columns": "2:4"}, [[0, 1, 2], [0, 0, 1], [2, 1, 0]]),
        ("1,2.5,7\n2,1.5,0\n3,0.5,0\n", {"column": 2}, [[2.5, 1.5, 0.5]]),
        ('e\tnote\na\t"Save" pressed\nb\t"ok"\n', {"column": "note"}, [['"Save" pressed', "ok"]]),
        ("x,y\na,b\n,\n\nc,d\n,\n", {"column": "x"}, [["a", None, "c"]]),
        ("x\ty\tz\na\tb\tc\n\t\nd\te\tf\n", {"column": "x"}, [["a", None, "d"]]),
        ("n,stage\n,W\n1,1\n2,2\n", {"column": "stage"}, [["W", "1", "2"]]),
        ("x,y\n?,?\n1,2\n3,4\n", {"column": "x", "missing": "?"}, [[None, 1, 3]]),
        ('{"e":"a","E":"x"}\n{"e":"b","E":"y"}\n', {"column": "E"}, [["x", "y"]]),
        ('{"e":"a","E":"x"}\n{"e":"b"}\n', {"column": "e"}, [["a", "b"]]),
        ('{"Event":"a","n":1}\n{"event":"b","n":2}\n', {"column": "event"}, [["a", "b"]]),
    ],
)
def test_data_rows_are_kept(read, text, options, expected):
    assert read(text, "data.csv", **options) == expected


@pytest.mark.parametrize("quote_mode", [0, 1])
def test_quoted_tsv_round_trips(read, quote_mode):
    choices = ["a", 'say "b"', '"c" d', "e\tf", "g\nh", '"', "i\n\tj", 'k\n"l']
    frame = pd.DataFrame(np.random.default_rng(0).choice(choices, (60, 3)), columns=[*"xyz"])
    text = frame.to_csv(sep="\t", index=False, quoting=quote_mode)
    assert read(text, "data.tsv", column="y", symbols="lines") == [frame.y.tolist()]


def test_parquet_orders_by_nanoseconds_in_utc(read):
    times = pd.to_datetime([2, 1], unit="ns", utc=True)
    content = pd.DataFrame({"time": times, "event": ["b", "a"]}).to_parquet()
    assert read(content, "log.parquet", column="event", order_by="time") == [["a", "b"]]


@pytest.mark.parametrize(
    ("rows", "merged_ranges", "options", "expected"),
    [
        ([[None, "x", "y"], [None, "a", "b"], [None, "c", "d"]], [], {"column": 2}, [["a", "c"]]),
        ([[None, 0], [None, 1], [None, 1]], [], {}, [[0, 1, 1]]),
        (
            [[None, "Orders"], [None, "case", "event"], [None, 1, "a"], [None, None, "b"]],
            ["B1:C1", "B3:B4"],
            BY_CASE,
            [["a", "b"]],
        ),
        (
            [["Title"], ["id", "p", "q", "r"], ["x", "a", None, "b"], ["y", "b", "a", "a"]],
            ["A1:D1", "B3:C3"],
            {"columns": "p:r"},
            [[*"aab"], [*"baa"]],
        ),
    ],
)
def test_workbook_cells_keep_their_positions(tmp_path, rows, merged_ranges, options, expected):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for merged_range in merged_ranges:
        workbook.active.merge_cells(merged_range)
    workbook.save(tmp_path / "book.xlsx")
    assert [x.tolist() for x in pfsa.read(tmp_path / "book.xlsx", **options)] == expected


@pytest.mark.parametrize(
    ("content", "column", "header", "expected"),
    [
        ("ann,start\nbob,go\ncy,go\n", 2, False, ["start", "go", "go"]),
        ("start\ngo\ngo\n", None, False, ["start", "go", "go"]),
        ("id,go\nann,go\nbob,stop\n", 2, True, ["go", "stop"]),
        ("7\n1\n0\n", None, True, [1, 0]),
    ],
)
def test_header_option_overrides_inference(saved, read, content, column, header, expected):
    assert read(content, "data.csv", column=column, symbols="lines") != [expected]
    data = pfsa.read(saved(content, "data.csv"), column=column, header=header)
    assert [x.tolist() for x in data] == [expected]
    assert read(content, "data.csv", like=pfsa.dmarkov(data, 0)) == [expected]
