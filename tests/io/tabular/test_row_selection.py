"""The `where` and `count` options."""

import io

import pandas as pd
import pytest

import pfsa
from pfsa import InputError
from pfsa.io.detection import read_frame
from pfsa.io.log_entries import create_line_parser
from pfsa.io.options import ReadOptions
from pfsa.io.schema import ReferenceSchema

LOG = """case,event,status,site
2,walk,START,x
1,rest,START,x
1,rest,STOP,x
,noise,,x
1,run,RESUME,y
1,jump,START,y
"""


def read_counts(columns, **options):
    options = ReadOptions.from_keywords({"column": "path", "count": "n"} | options)
    return read_frame(pd.DataFrame(columns), options, ReferenceSchema()).counts.tolist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("Status = START", ["walk", "rest", "jump"]),
        (["status=START", "status=RESUME"], ["walk", "rest", "run", "jump"]),
        (["status=START", "site=y"], ["jump"]),
        ({"status": ["STOP", "RESUME"], "case": 1}, ["rest", "run"]),
        ("status=", ["noise"]),
    ],
)
def test_where_selects_rows(read, where, expected):
    assert read(LOG, "log.csv", column="event", where=where) == [expected]


def test_where_applies_to_ids_and_labels(saved):
    options = {"column": "event", "group_by": "case", "label": "site"}
    data = pfsa.read(
        saved(LOG, "log.csv"), where=["status=STOP", "status=RESUME", "site=y"], **options
    )
    assert data.ids.tolist() == ["1"]
    assert data.labels.tolist() == ["y"]


@pytest.mark.parametrize("where", ["flag=True", "level=2", "code=7", "day=2024-01-02"])
def test_where_compares_typed_cells_by_value(where):
    days = pd.to_datetime(["2024-01-01", "2024-01-02"])
    columns = {"flag": [False, True], "level": [1.5, 2.0], "code": [6, 7], "day": days}
    data = pfsa.read(pd.DataFrame({"event": ["a", "b"]} | columns), column="event", where=where)
    assert next(iter(data)).tolist() == ["b"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("status", "COLUMN=VALUE"),
        ("state=START", "No column is named 'state'"),
        ("status=start", "No row matches.*'START', 'STOP'"),
        ("status=' OR ''='", "No row matches"),
    ],
)
def test_invalid_where_raises_input_error(read, where, message):
    with pytest.raises(InputError, match=message):
        read(LOG, "log.csv", column="event", where=where)


def test_saved_where_applies_to_tables_that_have_its_column(saved, read):
    data = pfsa.read(saved(LOG, "log.csv"), column="event", where="status=START")
    model = pfsa.dmarkov(data, history=0)
    assert read(LOG, "new.csv", like=model) == [["walk", "rest", "jump"]]
    assert read(LOG, "new.csv", like=model, where="status=STOP") == [["rest"]]
    assert len(read(LOG, "new.csv", like=model, where="")[0]) == 6
    assert read("n,event\n1,rest\n2,walk\n", "new.csv", like=model) == [["rest", "walk"]]


def test_counts_follow_the_order_of_sequences_and_omit_zeros():
    columns = {"path": ["a>b", "b", "a"], "n": [2.0, 0.0, 1200.0], "rank": [3, 2, 1]}
    assert read_counts(columns, separator=">", order_by="rank") == [1200, 2]
    columns = {"path": [*"abb"], "n": [5, 3, 5], "case": [*"xyx"]}
    assert read_counts(columns, group_by="case") == [5, 3]


@pytest.mark.parametrize("count", [-1, 0.5, None, "many", float("inf"), 1e30])
def test_invalid_count_raises_input_error(count):
    with pytest.raises(InputError, match=r"`count` needs integers.*'n'"):
        read_counts({"path": ["a>b"], "n": [count]}, separator=">")


@pytest.mark.parametrize(
    ("options", "message"), [({}, "give `separator`"), ({"group_by": "case"}, "changes within")]
)
def test_count_must_belong_to_whole_sequences(options, message):
    with pytest.raises(InputError, match=message):
        read_counts({"path": [*"ab"], "n": [1, 2], "case": [*"xx"]}, **options)


@pytest.mark.parametrize("is_json", [False, True])
def test_line_parser_selects_and_combines_cells_like_read(read, is_json):
    frame = pd.read_csv(io.StringIO(LOG)).assign(case=1)
    text = frame.to_json(orient="records", lines=True) if is_json else frame.to_csv(index=False)
    options = {"column": ["event", "status"], "group_by": "case", "where": "site=x"}
    parse_line = create_line_parser(ReadOptions.from_keywords(options))
    events = [entry.event or None for entry in map(parse_line, text.splitlines()) if entry]
    assert [events] == read(text, **options) == [["walk+START", "rest+START", "rest+STOP", None]]
