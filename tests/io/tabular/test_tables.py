import gzip
from datetime import datetime, timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import pfsa
from pfsa import InputError

LOG = """case,activity,time,team
b,pay,2024-02-13 10:00:00,red
a,café,2024-01-02 09:00:00,blue
b,café,2023-12-30 23:00:00,red
a,"ship, fast",2024-01-10 09:00:00,blue
"""
CASE_OPTIONS = {"column": "activity", "group_by": "case", "order_by": "time"}
EXPECTED_SEQUENCES = [["café", "pay"], ["café", "ship, fast"]]
FRAME = pd.read_csv(pd.io.common.StringIO(LOG), parse_dates=["time"])


def convert_to_lists(data):
    return [sequence.tolist() for sequence in data]


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        FRAME.to_csv(sep=";").encode("cp1252"),
        FRAME.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
        FRAME.to_csv(quoting=1).encode("utf-8-sig"),
        FRAME.to_json(orient="records", lines=True, date_format="iso"),
        FRAME.to_json(orient="records", indent=2, date_format="iso"),
        gzip.compress(LOG.encode()),
        "Orders, 2024\n\n" + LOG,
        "Orders,,,\n,,,\nwho,what,when,where\n" + LOG + ",,,\n",
        LOG.replace("case,activity", "CASE , Activity ").replace("\nb,café", "\n  \n b, café "),
        LOG.replace("\n", ",\n"),
        LOG.replace("\nb,café", "\ncase,activity,time,team\nb,café"),
    ],
)
def test_event_table_is_independent_of_encoding_and_dialect(read, text):
    assert read(text, **CASE_OPTIONS) == EXPECTED_SEQUENCES


def test_event_table_keeps_ids_times_and_other_columns(saved):
    data = pfsa.read(saved(LOG), label="team", **CASE_OPTIONS)
    assert data.ids.tolist() == ["b", "a"]
    assert [time[:10] for time in data.split(data.time_texts)[0]] == ["2023-12-30", "2024-02-13"]
    assert data.labels.tolist() == data.column("TEAM").tolist() == ["red", "blue"]
    with pytest.raises(InputError, match="'time' changes within a sequence"):
        data.column("time")


def test_data_frame_parquet_and_workbook_give_equal_sequences(tmp_path):
    original = FRAME.copy()
    duckdb.from_df(FRAME).write_parquet(str(tmp_path / "log.parquet"))
    parquet = (tmp_path / "log.parquet").rename(tmp_path / "it's [1]*.parquet")
    FRAME.to_excel(tmp_path / "log.xlsx", startrow=2, startcol=1, index=False)
    categories = FRAME.astype({"activity": "category"}).set_index("time")
    for source in FRAME, categories, parquet, tmp_path / "log.xlsx":
        assert convert_to_lists(pfsa.read(source, **CASE_OPTIONS)) == EXPECTED_SEQUENCES
    assert FRAME.equals(original)


def test_data_frame_keeps_dtypes():
    frame = pd.DataFrame({0: ["1", "NA"], "n": pd.array([0, None]), "on": [True, False]})
    data = pfsa.read(frame, column=[0, "n", "on"])
    actual = [data.sequences(name)[0].tolist() for name in data.channels]
    assert repr(actual) == "[['1', 'NA'], [0, None], [True, False]]"


def test_workbook_with_several_sheets_requires_sheet_or_column(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["notes"])
    sheet = workbook.create_sheet("Data")
    for row in ["state"], [1], [2], [1]:
        sheet.append(row)
    path = tmp_path / "book.xlsx"
    workbook.save(path)
    with pytest.raises(InputError, match=r"`sheet`.*'Data'"):
        pfsa.read(path)
    assert convert_to_lists(pfsa.read(path, sheet="data")) == [[1, 2, 1]]
    assert convert_to_lists(pfsa.read(path, column="state")) == [[1, 2, 1]]


@pytest.mark.parametrize(
    "format_time",
    [
        *(
            lambda t, pattern=pattern: t.strftime(pattern)
            for pattern in [
                "%Y-%m-%dT%H:%M:%SZ",
                "%Y-%m-%d %H:%M:%S +0100",
                "%Y-%m-%d %H:%M:%S,123",
                "%Y/%m/%d %H:%M",
                "%d/%m/%Y %H:%M",
                "%d.%m.%Y %H:%M:%S",
                "%m/%d/%y %I:%M %p",
                "%d-%b-%Y %H:%M",
                "%B %d, %Y %H:%M",
                "%d/%b/%Y:%H:%M:%S +0000",
            ]
        ),
        lambda t: f"{t.month}/{t.day}/{t.year} {t.hour}:00".removesuffix(" 0:00"),
        lambda t: (t - datetime(2023, 12, 25)) / timedelta(days=1),
        lambda t: 1_700_000_000_000_000_000 + (t - datetime(2023, 1, 1)) // timedelta(hours=9),
    ],
)
def test_order_by_sorts_timestamps_chronologically(read, format_time):
    times = [datetime(2023, 12, 20) + timedelta(hours=9 * i) for i in range(60)]
    rows = [f"e{i};{format_time(times[i])}\n" for i in np.random.default_rng(0).permutation(60)]
    actual = read("event;at\n" + "".join(rows), column="event", order_by="at")
    assert actual == [[f"e{i}" for i in range(60)]]


@pytest.mark.parametrize(
    "times", [("2024-01-01 12:00:00+05:30", "2024-01-01 08:00:00+00:00"), ("9:30", "10:00")]
)
def test_order_by_parses_utc_offsets_and_times_of_day(read, times):
    assert read(f"e,at\nlate,{times[1]}\nearly,{times[0]}\n", order_by="at") == [["early", "late"]]


def test_ambiguous_dates_require_time_format(read):
    text = "e,at\nx,01/02/2024\ny,02/01/2024\n"
    with pytest.raises(InputError, match="`time_format` to '%d/%m/%Y' or '%m/%d/%Y'"):
        read(text, order_by="at")
    assert read(text, order_by="at", time_format="%d/%m/%Y") == [["y", "x"]]
    assert read(text.replace("02/01", "01/01"), order_by="at") == [["y", "x"]]


def test_grouping_matches_pandas_stable_sort():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 9, (500, 4)), columns=["a", "b", "time", "event"])
    groups = frame.groupby(["a", "b"], sort=False)
    expected = [group.sort_values("time", kind="stable").event.tolist() for _, group in groups]
    assert convert_to_lists(pfsa.read(frame, group_by=["a", "b"], order_by="time")) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "id,t:1,t:2,t:3\nx,a,,b\ny,b,NA,\nz,a\n",
            {"columns": "t:1:t:3"},
            [["a", None, "b"], ["b"], ["a"]],
        ),
        ("id,2001,2002\nx,a,b\ny,b,b\n", {"columns": "2001:2002"}, [["a", "b"], ["b", "b"]]),
        ("n,state\n1,on\n2,\n3,off\n", {}, [["on", None, "off"]]),
        ("time,x\n2024-01-01,0.5\n2024-01-02,0.25\n", {}, [[0.5, 0.25]]),
        ("state\nstart\non\noff\non\n", {}, [["start", "on", "off", "on"]]),
        (
            "My title\n\nstate\nswitch on\nswitch off\nswitch on\n",
            {},
            [["switch on", "switch off", "switch on"]],
        ),
        ("n;x\n1;1,500\n2;2,250\n", {}, [[1.5, 2.25]]),
        ("x\n1,5\n2,25\n0,5\n", {}, [[1.5, 2.25, 0.5]]),
        ("n,ion\n1,NA\n2,K\n", {"missing": ""}, [["NA", "K"]]),
        ("sep=,\n# Source: a lab\nstate\non\noff\non\n", {}, [["on", "off", "on"]]),
        ("day,x\n31.01.2024,a\n01.02.2024,b\n", {}, [["a", "b"]]),
        ("day,x\nMon,0.5\nTue,1\nTotal,1.5\n", {"column": "x"}, [[0.5, 1]]),
        ("id,a,b\nunit,,\nx,on,off\n", {"columns": "a:b"}, [["on", "off"]]),
        ("n;x\n1;1.500\n2;950\n3;7\n", {"decimal": ","}, [[1500, 950, 7]]),
        ("7,a\n3,b\n", {"column": 2}, [["a", "b"]]),
        ("a,b\nb,a\n", {"symbols": "words"}, [["a", "b"], ["b", "a"]]),
        ("n,run\n1,1 2 1\n2,2 2 3\n", {}, [[1, 2, 1], [2, 2, 3]]),
        ("n,run\n1,ab\n2,b\n", {"symbols": "chars"}, [["a", "b"], ["b"]]),
        ("g,run\nx,ab\ny,c\nx,d\n", {"symbols": "chars", "group_by": "g"}, [[*"abd"], ["c"]]),
        ('{"run": ["a", "b"]}\n{"run": []}\n', {}, [["a", "b"], []]),
        ('{"e": "a"}\n{"e": 1}\n{}\n', {}, [["a", "1", None]]),
        ("t  x\n1  a\n2 b\n", {"column": "x"}, [["a", "b"]]),
    ],
)
def test_read_infers_table_layout(read, text, options, expected):
    assert read(text, "data.csv", **options) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LOG, {}, "`column`.*'case', 'activity', 'time', 'team'"),
        (LOG, {"column": "event"}, "No column is named 'event'"),
        (LOG, {"column": "activity", "label": "kind"}, "No column is named 'kind'"),
        (LOG, {"columns": "activity"}, "not FIRST:LAST"),
        (LOG + ",pay,2024-01-01,red\n", CASE_OPTIONS, "row 5 of column 'case'"),
        (LOG + "a,pay,,red\n", CASE_OPTIONS, "row 5 of column 'time', the cell is empty"),
        (LOG + "a,pay,soon,red\n", CASE_OPTIONS, "row 5 of column 'time', 'soon'"),
        (LOG + "a,pay\n", CASE_OPTIONS, "Row 5 .* fewer"),
        (LOG + 'a,"pay,2024-01-01,red\n', CASE_OPTIONS, "quotation mark"),
        (LOG, CASE_OPTIONS | {"time_format": "%Q"}, "not a format"),
        ("case,activity,time\n", CASE_OPTIONS, "no rows"),
        ("x,x\na,b\n", {"column": "x"}, "Several columns"),
        ("7,a\n3,a\n", {}, "no header"),
        ("time,x\n2024-01-02,a\n2024-01-01,b\n", {}, "`order_by`"),
        ('{"a": 1}\n{"a": ', {}, "JSON"),
        (b"PAR1\x15broken", {}, "Parquet"),
        (b"PK\x03\x04broken", {}, "zip data is corrupt"),
    ],
)
def test_invalid_table_raises_input_error(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, "data.csv", **options)


def test_column_name_is_not_executed_as_sql(read):
    name = 'x\'); DROP TABLE cached; -- "{0}" ?'
    frame = pd.DataFrame({name: ["a", "b"], "select": [2, 1]})
    for text in frame.to_csv(index=False), frame.to_json(orient="records", lines=True):
        assert read(text, column=name, order_by="select") == [["b", "a"]]


def test_read_rejects_header_without_rows(read):
    with pytest.raises(InputError, match="no rows"):
        read("night,stages\n", "x.csv")


def test_data_frame_floats_are_read_exactly():
    numbers = np.random.default_rng(0).normal(size=200)
    numbers[5] = np.nan
    np.testing.assert_array_equal(pfsa.read(pd.DataFrame({"x": numbers})).values, numbers)


@pytest.mark.parametrize("csv_options", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "#N/A"}])
def test_csv_floats_round_trip_exactly(saved, csv_options):
    numbers = np.random.default_rng(0).normal(size=200)
    numbers[5] = np.nan
    path = saved(pd.DataFrame({"x": numbers}).to_csv(**csv_options), "x.csv")
    np.testing.assert_array_equal(pfsa.read(path).values, numbers)
