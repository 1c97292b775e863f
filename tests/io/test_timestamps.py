"""Test the order and the intervals of events, in tables, raw logs and live input."""

import re
from datetime import datetime, timedelta
from itertools import batched

import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa import InputError
from pfsa.estimators.anomaly.log_follower import LogFollower
from pfsa.io.event_order import compute_interval
from pfsa.io.live_timestamps import IncrementalTimestampParser
from pfsa.io.options import ReadOptions
from pfsa.io.timestamp_formats import (
    DAY_DIRECTIVE,
    HOURS_FORMAT,
    KNOWN_FORMATS,
    MINUTES_FORMAT,
)

PATTERN = r"(?P<time>.+)\|(?P<key>\w+)\|(?P<event>\w+)"
CLOCK_FORMATS = [" %H:%M:%S", "T%H:%M:%S.%fZ", ", %I:%M %p", ":%H:%M:%S +0100", " %H:%M:%S,%f BST"]


def format_table(times, header="time"):
    """Name the events a, b, c and so on, in the order of `times`."""
    rows = [f"{time}\t{event}\n" for time, event in zip(times, "abcdefgh", strict=False)]
    return f"{header}\tevent\n{''.join(rows)}"


@pytest.fixture
def read_times(saved):
    def read(times, **options):
        path = saved(format_table(times), "a.tsv")
        data = pfsa.read(path, column="event", order_by="time", **options)
        return "".join(next(iter(data))), np.diff(data.metadata.seconds()).round(6).tolist()

    return read


@pytest.mark.parametrize(
    ("times", "order", "intervals"),
    [
        (["Feb 01 00:00:00", "Jan 31 23:00:00", "Jan 30 23:00:00"], "cba", [86400, 3600]),
        (["Dec 31 23:59:00", "Jan  1 00:00:00"], "ab", [60]),
        (["2024-03-31 03:00:00 BST", "2024-03-31 02:01:00 BST"], "ba", [3540]),
        (["2024-03-31 02:01:00 Europe/London", "2024-03-31 00:59:00 GMT"], "ba", [120]),
        (["Tue Mar  5 10:00:09 EST 2024", "Tue Mar  5 10:00:00 EST 2024"], "ba", [9]),
        (["23:59:00", "00:00:30", "23:59:30"], "acb", [30, 60]),
        (["00:00:30", "00:00:00", "23:59:30"], "cba", [30, 30]),
        (["23:59:00", "125:15:00", "24:10:00"], "acb", [660, 363_900]),
        (["1 days 00:00:01", "0 days 23:59:59.5"], "ba", [1.5]),
        (["0:59.5", "61:00.5"], "ab", [3601]),
        (["2024-03-10 15:40:54.000000200", "2024-03-10 15:40:54.0000001"], "ba", [0]),
        (["1500-01-02", "1500-01-01 12:00"], "ba", [43200]),
        (["2024-01-01 24:00:00", "2024-01-02 00:00:09", "2024-01-01 23:24:00"], "cab", [2160, 9]),
        (["1,000,000", "999"], "ba", [999_001]),
        (["2,5", "10"], "ab", [7.5]),
        *(([1_700_000_002 * 10**n, 1_700_000_000 * 10**n], "ba", [2]) for n in (0, 3, 6, 9)),
    ],
)
def test_times_give_the_order_and_the_intervals(read_times, times, order, intervals):
    assert read_times(times) == (order, intervals)


@pytest.mark.parametrize(
    ("times", "options", "advice", "expected"),
    [
        (["1,000", "999"], {}, {"decimal": "."}, ("ba", [1])),
        (["1.000", "999"], {}, {"decimal": ","}, ("ba", [1])),
        (["Feb 01", "Jan 31"], {}, {"time_format": "%b %d"}, ("ba", [86400])),
        (["0:05", "0:15"], {"long_wait": 999}, {"time_format": "%M:%S"}, ("ab", [10])),
        (["0:05", "0:15"], {"long_wait": 999}, {"time_format": "%H:%M"}, ("ab", [600])),
        (["21:00:00", "06:00:00"], {}, {"time_format": "%H:%M"}, ("ba", [54000])),
    ],
)
@pytest.mark.filterwarnings("ignore:The times name no day")
def test_ambiguous_times_are_refused_with_correct_advice(
    read_times, times, options, advice, expected
):
    ((name, value),) = advice.items()
    with pytest.raises(InputError, match=f"{name}.*{re.escape(repr(value))}"):
        read_times(times, **options)
    assert read_times(times, **options, **advice) == expected


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-03-31 00:59:00 GMT", "2024-03-31 02:01:00 BST"], "row 2 .* UTC offset"),
        (["13/01/2024", "01/13/2024"], "row 2"),
        (["1", "NaN"], "row 2"),
    ],
)
def test_inconsistent_times_are_refused(read_times, times, message):
    with pytest.raises(InputError, match=message):
        read_times(times)


@pytest.mark.parametrize(
    ("time_format", "times"),
    [
        ("%d/%m/%Y", ["01/02/2024 00:00:00", "31/01/2024 23:59"]),
        ("%d/%m/%Y", ["2024-02-01T00:00:00", "2024-01-31T23:59:00"]),
        ("%F %T", ["2024-02-01 00:00:00", "2024-01-31 23:59:00"]),
        ("%b %y", ["Feb 01 00:00:00", "Jan 31 23:59:00"]),
    ],
)
def test_saved_time_formats_apply(read_times, time_format, times):
    assert read_times(times, time_format=time_format) == ("ba", [60])


def test_shuffled_times_of_day_are_sorted_with_a_warning(read_times):
    with pytest.warns(UserWarning, match="one day"):
        assert read_times(["14:00:00", "09:00:00", "22:00:00", "01:00:00"])[0] == "dbac"


@pytest.mark.parametrize("convert_date", [str, lambda x: pd.to_datetime(x, dayfirst=True)])
def test_date_and_time_columns_form_one_timestamp(convert_date):
    frame = pd.DataFrame(
        {
            "date": list(map(convert_date, ["14/03/2024", "13/03/2024", "13/03/2024"])),
            "time": ["00:00:40", "23:59:50", "23:59:50"],
            "index": [0, 10, 9],
            "event": [*"cba"],
        }
    )
    data = pfsa.read(frame, column="event", order_by=["date", "time", "index"], long_wait=30)
    assert next(iter(data)).tolist() == ["a", "b", "wait>30", "c"]
    assert data.times[-1] == np.datetime64("2024-03-14T00:00:40")


def test_several_sort_keys_match_pandas():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (900, 5)), columns=[*"gxyze"])
    frame["g"] = frame.g.clip(0, 1) + (frame.index < 30) * 2  # Short and long groups.
    groups = frame.groupby("g", sort=False)
    expected = [x.sort_values([*"xyz"], kind="stable").e.tolist() for _, x in groups]
    data = pfsa.read(frame, column="e", group_by="g", order_by=[*"xyz"])
    assert [x.tolist() for x in data] == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_durations_have_their_unit(tmp_path, unit):
    durations = pd.to_timedelta([0, 1, 41], unit="s").as_unit(unit)
    pd.DataFrame({"event": [*"abc"], "time": durations}).to_parquet(tmp_path / "a.parquet")
    data = pfsa.read(tmp_path / "a.parquet", column="event", order_by="time", long_wait=30)
    assert next(iter(data)).tolist() == ["a", "b", "wait>30", "c"]
    assert data.times[-1] == np.timedelta64(41, "s")
    pd.DataFrame({"event": ["d"], "time": durations[:1]}).to_parquet(tmp_path / "b.parquet")
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    joined = pfsa.read(paths, column="event", order_by="time", long_wait=30, join_files=True)
    assert next(iter(joined)).tolist() == ["a", "d", "b", "wait>30", "c"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["2024-05-01T10:00+02:00", "2024-05-01T10:00Z"],
            "M8[m] 2024-05-01T08:00 2024-05-01T10:00",
        ),
        (["13 Jan 1960", "2 Feb 1960"], "M8[D] 1960-01-13 1960-02-02"),
        (["1714557600", "1714557600.5"], "M8[ms] 2024-05-01T10:00 2024-05-01T10:00:00.5"),
        ([1714557600000, 1714557600500], "M8[ms] 2024-05-01T10:00 2024-05-01T10:00:00.5"),
        (pd.to_datetime(["2024-05-01", "2024-05-02"]), "M8[D] 2024-05-01 2024-05-02"),
        (["23:59:00", "00:01:00"], "m8[m] 1439 1441"),
        (["25:00:00", "26:00:00"], "m8[h] 25 26"),
        (["0.5", "7"], "f8 0.5 7"),
    ],
)
def test_times_are_typed(cells, expected):
    dtype, *values = expected.split()
    expected_times = np.array(values * 2, dtype)
    frame = pd.DataFrame({"case": [*"xxyy"], "event": [*"abab"], "time": [*cells, *cells]})
    data = pfsa.read(frame, column="event", group_by="case", order_by="time", traces=True)
    assert data.times.dtype.kind == expected_times.dtype.kind
    assert np.array_equal(data.times, expected_times)
    model = pfsa.dmarkov(data, 1)
    assert np.array_equal(pfsa.per_position(model, data).time, expected_times[[0, 1, 1] * 2])
    assert np.array_equal(pfsa.per_sequence(model, data).start, expected_times[::2])


def list_format_cases():
    """Yield a `time_format`, a function that formats a time, and the length of a normal wait."""
    for index, date in enumerate(KNOWN_FORMATS):
        full_format = date.replace("%z", "+0100")
        wait = timedelta(minutes=1)
        if date == MINUTES_FORMAT:
            wait = timedelta(seconds=1)
        elif "%H" not in date and DAY_DIRECTIVE.search(date):
            full_format += CLOCK_FORMATS[index % len(CLOCK_FORMATS)]
        elif "%H" not in date:
            wait = timedelta(days=30.5)
        yield pytest.param(date, lambda x, y=full_format: x.strftime(y), wait, id=full_format)
    for unit in 1, 10**3, 10**6, 10**9:
        yield None, lambda x, y=unit: str(int(x.timestamp()) * y), timedelta(minutes=1)
    yield (
        HOURS_FORMAT,
        lambda x: f"{x.hour + 24 * (x.year - 2023)}:{x:%M:%S}",
        timedelta(minutes=1),
    )


@pytest.fixture(scope="module")
def detector():
    return pfsa.AnomalyDetector(traces=True).fit([["open", "close"]] * 50)


@pytest.mark.filterwarnings("ignore:The model has never seen")
@pytest.mark.parametrize(("time_format", "format_time", "wait"), list(list_format_cases()))
def test_batch_and_follow_give_the_same_times_and_alerts(
    saved, detector, time_format, format_time, wait
):
    start = datetime(2023, 12, 15) if wait.days else datetime(2023, 12, 31, 23, 58)
    events = [(0, "x", "open"), (1, "x", "close"), (1, "y", "open"), (9, "y", "close")]
    times = [format_time(start + n_waits * wait) for n_waits, _, _ in events]
    lines = [f"{time}|{key}|{event}" for time, (_, key, event) in zip(times, events, strict=True)]
    options = {"time_format": time_format, "long_wait": 5 * wait.total_seconds()}
    table_options = {"column": "event", "group_by": "key", "order_by": "time"}
    parser = IncrementalTimestampParser(ReadOptions(time_format=time_format))
    seconds = np.array(
        [x for batch in batched(times, 2, strict=True) for x in parser.parse_seconds(list(batch))]
    )
    intervals = compute_interval(seconds[::2], seconds[1::2], parser.period_seconds)
    assert intervals == pytest.approx(np.array([1, 8]) * wait.total_seconds(), rel=0.03)
    for header, layout in ([], {"pattern": PATTERN}), (["time|key|event"], table_options):
        data = pfsa.read(saved("\n".join(header + lines)), traces=True, **options, **layout)
        assert np.diff(data.metadata.seconds())[::2].tolist() == intervals.tolist()
        assert detector.predict(data).tolist() == [1, -1]
        follower = LogFollower(detector.watch(), data.read_options, 1e9, 9)
        assert [x.key for x in follower.update(header + lines) + follower.close()] == ["y"]


def test_follow_joins_date_and_time_columns(detector):
    options = {"column": "e", "group_by": "k", "order_by": ["d", "t"], "long_wait": 30}
    follower = LogFollower(detector.watch(), ReadOptions.from_keywords(options), 1e9, 9)
    lines = ["d,t,k,e", "2024-01-01,10:00:00,x,open", "2024-01-01,10:01:00,x,close"]
    assert [x.key for x in follower.update(lines) + follower.close()] == ["x"]


@pytest.mark.parametrize("batch_size", [1, 9])
def test_live_timestamps_survive_invalid_texts_and_ambiguous_dates(batch_size):
    parser = IncrementalTimestampParser(ReadOptions())
    texts = ["404", "-", "02/11/2024 23:00", "02/12/2024 23:00", "9:99", "02/13/2024 23:00"]
    with pytest.warns(UserWarning, match="unreadable"):
        batches = batched(texts, batch_size, strict=False)
        seconds = np.array([x for batch in batches for x in parser.parse_seconds(list(batch))])
    assert np.isnan(seconds[[1, 4]]).all()
    assert np.diff(seconds[[2, 3, 5]]).tolist() == [86400, 86400]
