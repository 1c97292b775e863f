"""Every route reads the same sequences and times from the same data."""

import bz2
import gzip
import io
import lzma
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from small_partitions import use_small_partitions

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.io.live_timestamps import IncrementalTimestampParser
from pfsa.io.log_entries import create_line_parser

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDED = settings(max_examples=20, derandomize=True, deadline=None, database=None)
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
LABELS = ["open", "read", "é", "中文", "7", "log in"]
START_TIME = datetime(2023, 2, 27, 23, 59)
TIME_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %H:%M:%S", "%b %d %H:%M:%S"]
LOG_PATTERN = r"(?P<time>.+) <(?P<key>\w+)> (?P<event>.+)"


class Storage(NamedTuple):
    """The properties of a file that must not affect its result."""

    compression: str
    newline: str
    encoding: str
    partition_size: int


STORAGES = st.builds(
    Storage,
    compression=st.sampled_from(list(COMPRESSORS)),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    partition_size=st.integers(5, 40),
)
SEQUENCES = st.lists(
    st.lists(st.sampled_from(LABELS), min_size=2, max_size=8), min_size=2, max_size=12
)


def decode_sequences(data):
    """Return the sequences that a learner receives, as text, with None for a missing value."""
    encoded = encode_for_learning(data).load_into_memory()
    labels = dict(enumerate(map(str, encoded.symbol_table.alphabet)))
    return [
        list(map(labels.get, encoded.codes[start : start + length].tolist()))
        for start, length in zip(encoded.starts, encoded.lengths, strict=True)
    ]


def compute_intervals(data):
    """Return the seconds between the consecutive events of each sequence."""
    seconds = np.split(data.metadata.seconds(), np.cumsum(data.lengths)[:-1])
    return [np.diff(x).round(3).tolist() for x in seconds]


@contextmanager
def create_file_readers(text, name, storage):
    """Yield a reader for each route from a file with `text`; each takes the read options."""
    content = text.replace("\n", storage.newline).encode(storage.encoding)
    compressed_content = COMPRESSORS[storage.compression](content)
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        use_small_partitions(patch, storage.partition_size, boundary_search_bytes=24)
        path = Path(directory, name)
        path.write_bytes(content)
        compressed_path = Path(directory, name + storage.compression)
        compressed_path.write_bytes(compressed_content)

        def read_standard_input(**options):
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compressed_content)))
            return pfsa.read("-", **options)

        yield {
            "whole file": lambda **options: pfsa.read(path, **options),
            "standard input": read_standard_input,
            "compressed": lambda **options: pfsa.read(compressed_path, **options),
            "partitions": lambda **options: pfsa.scan(path, **options),
            "compressed partitions": lambda **options: pfsa.scan(compressed_path, **options),
        }


def assert_table_routes_match(frame, storage, expected, **options):
    with create_file_readers(frame.to_csv(index=False), "data.csv", storage) as readers:
        for route, read in readers.items():
            assert decode_sequences(read(**options)) == expected, route
        with tempfile.TemporaryDirectory() as directory:
            frame.to_parquet(path := Path(directory, "data.parquet"))
            assert decode_sequences(pfsa.scan(path, **options)) == expected, "Parquet partitions"
    assert decode_sequences(pfsa.read(frame, **options)) == expected, "data frame"
    dask_frame = dd.from_pandas(frame, npartitions=3)
    assert decode_sequences(pfsa.scan(dask_frame, **options)) == expected, "Dask"


@SEEDED
@given(SEQUENCES, st.sampled_from([",", "\t", " > ", "--"]), st.booleans(), STORAGES)
def test_routes_agree_on_lines_of_symbols(sequences, separator, traces, storage):
    text = "".join(separator.join(sequence) + "\n" for sequence in sequences)
    options = {"separator": separator.strip(" "), "format": "text", "traces": traces}
    with create_file_readers(text, "data.txt", storage) as readers:
        for route, read in readers.items():
            assert decode_sequences(read(**options)) == sequences, route


@settings(SEEDED, max_examples=40)
@given(
    st.sampled_from(["a b", "a\nb", "1\n2", "1.5\n2", ">x\nACGT"]),
    st.lists(
        st.sampled_from(
            ["a", "N", "1", "07", "2.5", "NA", " ", ",", "\n", "\n\n", "\n#", "\n>", "é"]
        ),
        min_size=15,
    ),
    st.sampled_from([None, "chars", "words", "lines"]),
    STORAGES,
)
def test_routes_agree_on_arbitrary_text_or_all_reject_it(start, fragments, symbols, storage):
    results = {}
    with create_file_readers(start + "".join(fragments), "data.txt", storage) as readers:
        for route, read in readers.items():
            try:
                results[route] = decode_sequences(read(symbols=symbols))
            except pfsa.InputError:
                results[route] = None
    assert results == dict.fromkeys(results, results["whole file"])


@settings(SEEDED, max_examples=5)
@given(SEQUENCES, st.booleans(), st.booleans(), STORAGES)
@example([["7", "7"], ["7", "7"], ["7", "open"]], False, True, Storage(".gz", "\n", "utf-8", 5))
def test_routes_agree_on_tables_with_a_sequence_per_row(sequences, as_lists, selects_rows, storage):
    cells = sequences if as_lists else [" > ".join(sequence) for sequence in sequences]
    statuses = ["failed" if i < len(cells) // 2 else "done" for i in range(len(cells))]
    assert_table_routes_match(
        pd.DataFrame({"path": cells, "status": statuses}),
        storage,
        sequences[len(cells) // 2 :] if selects_rows else sequences,
        column="path",
        separator=None if as_lists else ">",
        where="status=done" if selects_rows else None,
    )


@settings(SEEDED, max_examples=5)
@given(st.lists(st.sampled_from([*LABELS, "?"]), min_size=4, max_size=30), STORAGES)
def test_routes_agree_on_a_column_with_missing_values(events, storage):
    events = ["open", *events]
    frame = pd.DataFrame({"step": range(len(events)), "event": events})
    expected = [[None if event == "?" else event for event in events]]
    assert_table_routes_match(frame, storage, expected, column="event", missing="?")


def follow_lines(lines, read_options):
    """Return the events of each key and their intervals, as the parsers of `--follow` give them."""
    entries = list(filter(None, map(create_line_parser(read_options), lines)))
    timestamps = IncrementalTimestampParser(read_options).parse_seconds([x.time for x in entries])
    events = defaultdict(list)
    seconds = defaultdict(list)
    for entry, timestamp in zip(entries, timestamps, strict=True):
        events[entry.key].append(entry.event)
        seconds[entry.key].append(timestamp)
    return list(events.values()), [np.diff(x).round(3).tolist() for x in seconds.values()]


@settings(SEEDED, max_examples=10)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["c1", "c2", "c3"]), st.sampled_from(LABELS), st.integers(0, 40_000)
        ),
        min_size=4,
        max_size=20,
    ),
    st.sampled_from(TIME_FORMATS),
    st.sampled_from(["data.csv", "data.jsonl", "data.log"]),
    STORAGES,
)
def test_routes_agree_on_the_events_and_times_of_a_log(rows, time_format, name, storage):
    frame = pd.DataFrame([("c1", "open", 0), *rows], columns=["case", "event", "wait"])
    frame["seconds"] = frame.wait.cumsum()
    frame["time"] = [format(START_TIME + timedelta(seconds=x), time_format) for x in frame.seconds]
    cases = [case for _, case in frame.groupby("case", sort=False)]
    expected = [x.event.tolist() for x in cases], [np.diff(x.seconds).tolist() for x in cases]
    frame = frame[["time", "case", "event"]]
    options = {"column": "event", "group_by": "case", "order_by": "time"}
    data = pfsa.read(frame, **options)
    assert (decode_sequences(data), compute_intervals(data)) == expected, "data frame"
    if name == "data.log":
        text = "".join(f"{x.time} <{x.case}> {x.event}\n" for x in frame.itertuples())
        options = {"pattern": LOG_PATTERN}
    elif name == "data.csv":
        text = frame.to_csv(index=False)
    else:
        text = frame.to_json(orient="records", lines=True)
    with create_file_readers(text, name, storage) as readers:
        for route, read in readers.items():
            data = read(**options)
            assert (decode_sequences(data), compute_intervals(data)) == expected, route
    assert follow_lines(text.splitlines(), data.read_options) == expected, "--follow"
