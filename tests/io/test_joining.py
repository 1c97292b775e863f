"""Several files: sequences that span them, and files without rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa import InputError

CASE_OPTIONS = {"column": "event", "group_by": "case"}
DAILY_TABLES = ["case,event\n1,open\n1,shut\n2,open\n", "event,case\nshut,2\nopen,3\n"]


@pytest.fixture
def save_files(saved):
    return lambda texts, suffix="csv": [saved(x, f"{i}.{suffix}") for i, x in enumerate(texts)]


def convert_to_lists(data):
    return [sequence.tolist() for sequence in data]


def test_shared_id_is_refused_with_options_that_resolve_it(save_files):
    paths = save_files(DAILY_TABLES)
    with pytest.raises(InputError, match=r"'2' occurs in both.*files=True.*files=False"):
        pfsa.read(paths, **CASE_OPTIONS)
    separate = pfsa.read(paths, join_files=False, **CASE_OPTIONS)
    assert convert_to_lists(separate) == [["open", "shut"], ["open"], ["shut"], ["open"]]
    joined = pfsa.read(paths, join_files=True, **CASE_OPTIONS)
    assert convert_to_lists(joined) == [["open", "shut"], ["open", "shut"], ["open"]]
    assert joined.ids.tolist() == ["1", "2", "3"]
    model = pfsa.dmarkov(joined, history=0)
    assert convert_to_lists(pfsa.read(paths, like=model)) == convert_to_lists(joined)


def test_joined_files_equal_one_file(save_files):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"case": rng.integers(0, 20, 200), "event": rng.choice([*"abc"], 200)})
    frame["team"] = frame.case % 3
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(200) * 9, "h")
    frame["time"] = times.strftime("%d/%m/%Y %H:%M")
    blocks = [frame, frame[:70], frame[70:150], frame[150:]]
    whole, *parts = save_files([block.to_csv(index=False) for block in blocks])
    options = CASE_OPTIONS | {"order_by": "time", "label": "team", "long_wait": 1e6}
    expected = pfsa.read(whole, **options)
    actual = pickle.loads(pickle.dumps(pfsa.read(parts, join_files=True, **options)))
    assert convert_to_lists(actual) == convert_to_lists(expected)
    for name in "ids", "times", "labels":
        assert getattr(actual, name).tolist() == getattr(expected, name).tolist()


def test_dates_of_all_files_determine_the_order(save_files):
    dates = {"c": "13/02/2024", "b": "01/02/2024", "a": "02/01/2024"}
    paths = save_files([f"case,event,day\n1,{event},{day}\n" for event, day in dates.items()])
    data = pfsa.read(paths, join_files=True, order_by="day", **CASE_OPTIONS)
    assert convert_to_lists(data) == [["a", "b", "c"]]


def test_rotated_logs_are_joined_in_time_order(save_files):
    paths = save_files(["2024-05-02 r1 shut\n", "2024-05-01 r1 open\n"], "log")
    pattern = r"(?P<time>\S+) (?P<key>\S+) (?P<event>\S+)"
    with pytest.raises(InputError, match="'r1' occurs in both"):
        pfsa.read(paths, pattern=pattern)
    assert convert_to_lists(pfsa.read(paths, pattern=pattern, join_files=True)) == [
        ["open", "shut"]
    ]


def test_files_without_ids_are_joined_if_each_is_one_sequence(save_files):
    data = pfsa.read(save_files(["ab", "ba"], "txt"), join_files=True)
    assert convert_to_lists(data) == [[*"abba"]]
    with pytest.raises(InputError, match="one sequence per file"):
        pfsa.read(save_files(["a b\nb a\n", "b b\n"], "txt"), join_files=True)


def test_label_must_agree_across_joined_files(save_files):
    paths = save_files(["case,event,team\n1,a,red\n", "case,event,team\n1,b,blue\n"])
    with pytest.raises(InputError, match="changes within a joined sequence"):
        pfsa.read(paths, join_files=True, label="team", **CASE_OPTIONS)


@pytest.mark.parametrize("options", [{}, {"column": "event"}])
@pytest.mark.parametrize("empty_text", ["n,event\n", ""])
def test_table_without_rows_is_skipped_among_others(save_files, empty_text, options):
    paths = save_files([empty_text, "n,event\n1,a\n2,b\n"])
    with pytest.warns(UserWarning, match=r"Skipped 1 of 2 files.*0\.csv"):
        assert convert_to_lists(pfsa.read(paths, **options)) == [["a", "b"]]
    with pytest.raises(InputError, match=r"no rows|empty"):
        pfsa.read(paths[:1] * 2, **options)


def test_counts_of_several_files_are_concatenated(save_files):
    paths = save_files(["path,n\na>b,2\n", "path,n\nb,3\n"])
    data = pfsa.read(paths, separator=">", count="n")
    assert convert_to_lists(data) == [["a", "b"]] * 2 + [["b"]] * 3


def test_joined_files_are_ordered_by_several_columns(save_files):
    header = "case,event,date,time,step\n"
    first_rows = "1,c,2024-03-01,23:00:00,2\n1,d,2024-03-02,01:00:00,1\n"
    second_rows = "1,a,2024-03-01,22:00:00,9\n1,b,2024-03-01,23:00:00,1\n"
    paths = save_files([header + first_rows, header + second_rows])
    data = pfsa.read(paths, join_files=True, order_by=["date", "time", "step"], **CASE_OPTIONS)
    assert convert_to_lists(data) == [[*"abcd"]]
