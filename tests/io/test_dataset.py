"""A Dataset owns its data, and reading leaves no copy of it on disk."""

import copy
import gzip
import io
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa.io import connection
from pfsa.io.chunked import scanning

FRAME = pd.DataFrame({"key": list("xxy"), "at": [1, 9, 3], "event": list("aba"), "c": list("ppq")})
TABLE_OPTIONS = {"column": "event", "group_by": "key", "order_by": "at", "label": "c"}
LOG_OPTIONS = {"pattern": r"(?P<key>\w),(?P<time>\d),(?P<event>\w),(?P<c>\w)", "label": "c"}
CSV = FRAME.to_csv(index=False).encode()


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


FILES = {
    "a.csv": (CSV, TABLE_OPTIONS),
    "waits.csv.gz": (gzip.compress(CSV, mtime=0), TABLE_OPTIONS | {"long_wait": 5}),
    "a.jsonl": (FRAME.to_json(orient="records", lines=True), TABLE_OPTIONS),
    "a.parquet": (FRAME.to_parquet(), TABLE_OPTIONS),
    "a.xlsx": (capture_bytes(lambda file: FRAME.to_excel(file, index=False)), TABLE_OPTIONS),
    "a.log": (CSV, LOG_OPTIONS | {"collapse_repeats": True}),
    "a.fasta": (">x\nACGT\n>y\nGG\n", {}),
    "a.txt": ("p a b\nq b a\n", {"label": "1"}),
    "a.dat": ("2 2\n1 2 0 1\n0 1 1\n", {}),
    "a.npy": (capture_bytes(lambda file: np.save(file, np.linspace(0, 1, 9))), {}),
    "a.bin": (b"\1\2\1\2", {"symbols": "bytes"}),
}


def list_contents(data):
    arrays = [*data, data.ids, data.times, data.time_texts, data.labels]
    if data.read_options.label == "c":
        arrays.append(data.column("key"))
    return [None if array is None else array.tolist() for array in arrays]


@pytest.mark.parametrize(("name", "file_count"), [*((name, 1) for name in FILES), ("a.csv", 2)])
def test_dataset_and_its_copies_survive_overwritten_file(saved, name, file_count):
    content, options = FILES[name]
    paths = [saved(content, name)] * file_count
    expected = list_contents(pfsa.read(paths, **options))
    data = pfsa.read(paths, **options)
    paths[0].write_bytes(bytes(len(content)))
    assert list_contents(pickle.loads(pickle.dumps(copy.deepcopy(data)))) == expected
    assert list_contents(data) == expected


def test_dataset_survives_modified_data_frame():
    frame = FRAME.copy()
    data = pfsa.read(frame, **TABLE_OPTIONS)
    frame.loc[:, "key"] = "z"
    assert pickle.loads(pickle.dumps(data)).ids.tolist() == data.ids.tolist() == ["x", "y"]


def test_parquet_file_over_snapshot_limit_is_refused_once_changed(saved, monkeypatch):
    monkeypatch.setattr(connection, "MAX_SNAPSHOT_BYTES", 10)
    data = pfsa.read(saved(FRAME.to_parquet(), "a.parquet"), **TABLE_OPTIONS)
    assert data.ids.tolist() == ["x", "y"]
    saved(FRAME[:2].to_parquet(), "a.parquet")
    with pytest.raises(pfsa.InputError, match="has changed since"):
        data.column("c")


def test_scan_refuses_file_with_swapped_labels(saved, monkeypatch):
    monkeypatch.setattr(scanning, "MIN_CHUNKED_BYTES", 0)
    paths = [saved('["a", "a", "b"]\n', name) for name in ("1.jsonl", "2.jsonl")]
    data = pfsa.scan(paths)
    saved('["b", "b", "a"]\n', "1.jsonl")
    with pytest.raises(pfsa.InputError, match="changed"):
        pfsa.dmarkov(data, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="Temporary files have names elsewhere.")
def test_dataset_survives_fork_and_sigterm_leaves_no_file(saved, tmp_path):
    saved(gzip.compress(b"abba" * 10_000), "large.txt.gz")
    (temporary_directory := tmp_path / "temporary").mkdir()
    script = f"""
import os, signal, sys, pfsa
from pfsa.io.connection import SqlTable
from pfsa.io.chunked import indexing, scanning
data = pfsa.read("-", **{TABLE_OPTIONS})
child = os.fork()
assert data.ids.tolist() == ["x", "y"]
if not child:
    sys.exit()
assert os.wait()[1] == 0 and data.column("c").tolist() == ["p", "q"]
scanning.MIN_CHUNKED_BYTES = 64
indexing.PARTITION_SIZE = 64
# Terminate with a table and a decompressed copy open.
indexing.index_partitions = lambda *_: data.time_texts
SqlTable.fetch_arrays = lambda *_: signal.raise_signal(signal.SIGTERM)
pfsa.scan("large.txt.gz")
"""
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, input=CSV, cwd=tmp_path, env=environment, timeout=120)
    assert result.returncode == -signal.SIGTERM
    assert not list(temporary_directory.iterdir())
