"""Time `pfsa.read` against pandas on each file format, and the start-up of the command line.

    python benchmarks/reading.py [WORD...]

Each WORD selects the rows whose name contains it. The files are generated: 100 MB of each text
format, event logs of ten million rows, a raw log of a million lines, and 1,000 small CSV files.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from measuring import (
    get_total_cpu_seconds,
    is_selected,
    measure_process_peak_bytes,
    print_table,
    time_call,
    time_wall_and_cpu,
)

import pfsa

TEXT_BYTES = 100_000_000
N_ROWS = 10_000_000
N_SMALL_FILES = 1000
SMALL_FILES_ROW = f"{N_SMALL_FILES:,} small CSV files"
EVENT_LOG_OPTIONS = {"column": "activity", "group_by": "case_id", "order_by": "time"}
RAW_LOG_PATTERN = r"(?P<time>\S+ \S+) INFO \[(?P<key>\w+)\] (?P<event>\w+)"


class Case(NamedTuple):
    write_file: Callable
    read_options: dict
    read_with_pandas: Callable | None


def write_text(tokens, separator, tokens_per_line, path, header=""):
    """Write random tokens. Repeating one megabyte speeds up writing and does not affect reading."""
    sample = np.random.default_rng(0).choice(tokens, 10**6 // (len(tokens[-1]) + len(separator)))
    lines = [
        separator.join(sample[start : start + tokens_per_line])
        for start in range(0, len(sample), tokens_per_line)
    ]
    block = "\n".join(lines) + "\n"
    path.write_text(header + block * round(TEXT_BYTES / len(block)))


def write_numbers(path):
    query = f"SELECT round(hash(i) % 2000000 / 1e4 - 100, 4) FROM range({TEXT_BYTES // 8}) t(i)"
    duckdb.sql(f"COPY ({query}) TO '{path}' (HEADER false)")


def write_event_log(path):
    """Write half a million cases, with the rows in random order."""
    duckdb.sql(f"""COPY (
        SELECT 'case-' || hash(i) % 500000 AS case_id, 'activity ' || hash(-i) % 30 AS activity,
        TIMESTAMP '2024-01-01' + to_seconds(hash(i, 1) % 30000000) AS time FROM range({N_ROWS}) t(i)
    ) TO '{path}'""")


def write_raw_log(path):
    """Write a million lines, ten per second, from ten thousand requests."""
    duckdb.sql(f"""COPY (
        SELECT TIMESTAMP '2024-01-01' + to_seconds(i // 10) || ' INFO [r' || hash(i) % 10000
        || '] event' || hash(-i) % 30 FROM range({N_ROWS // 10}) t(i)
    ) TO '{path}' (FORMAT csv, HEADER false)""")


def encode_column(column):
    codes, _ = pd.factorize(column)
    return codes


def parse_raw_log(path):
    frame = pd.Series(path.read_text().splitlines()).str.extract(RAW_LOG_PATTERN)
    return frame.apply(encode_column).sort_values("key", kind="stable")


def factorize_characters(path):
    return pd.factorize(np.frombuffer(path.read_bytes().replace(b"\n", b""), np.uint8))


def factorize_words(path):
    return pd.factorize(np.array(path.read_text().split(), object))


def read_event_log(path):
    frame = pd.read_csv(path, parse_dates=["time"])
    for name in "case_id", "activity":
        frame[name] = encode_column(frame[name])
    return frame.sort_values(["case_id", "time"])


LONG_WORDS = [f"event{i}" for i in range(1000)]
SHORT_WORDS = [str(i) for i in range(30)]
CASES = {
    "characters.txt": Case(partial(write_text, ["0", "1"], "", 10**6), {}, factorize_characters),
    "genome.fa": Case(
        partial(write_text, list("ACGT"), "", 70, header=">genome\n"), {}, factorize_characters
    ),
    "words.txt": Case(partial(write_text, LONG_WORDS, " ", 20), {}, factorize_words),
    "short-words.txt": Case(partial(write_text, SHORT_WORDS, " ", 20), {}, factorize_words),
    "numbers.txt": Case(write_numbers, {}, partial(pd.read_csv, header=None)),
    "log.csv": Case(write_event_log, EVENT_LOG_OPTIONS, read_event_log),
    "log.parquet": Case(write_event_log, EVENT_LOG_OPTIONS, None),
    "raw.log": Case(write_raw_log, {"pattern": RAW_LOG_PATTERN}, parse_raw_log),
}


def measure_row(name, call, baseline=None, repeats=3):
    """Return the wall and CPU time of the fastest run, the baseline's CPU time and the ratio."""
    runs = [time_wall_and_cpu(call, get_total_cpu_seconds) for _ in range(repeats)]
    wall_seconds, cpu_seconds = min(runs)
    baseline_cells = "", ""
    if baseline:
        _, baseline_seconds = time_call(baseline, clock=get_total_cpu_seconds)
        baseline_cells = f"{baseline_seconds:.2f}", f"{baseline_seconds / cpu_seconds:.1f}"
    return name, f"{wall_seconds:.2f}", f"{cpu_seconds:.2f}", *baseline_cells, ""


def measure_small_files(directory):
    """Read event logs of 20 rows each, in a new process so that its peak memory is theirs."""
    rng = np.random.default_rng(0)
    for file_index in range(N_SMALL_FILES):
        rows = [
            f"case-{file_index}-{i % 2},activity {rng.integers(30)},2024-01-01 10:00:{i:02}\n"
            for i in range(20)
        ]
        (directory / f"{file_index}.csv").write_text("case_id,activity,time\n" + "".join(rows))
    script = f"import glob, pfsa; pfsa.read(sorted(glob.glob('*.csv')), **{EVENT_LOG_OPTIONS})"
    peaks = []

    def read_files():
        peaks.append(measure_process_peak_bytes([sys.executable, "-c", script], directory))

    *cells, _ = measure_row(SMALL_FILES_ROW, read_files, repeats=2)
    return *cells, f"{min(peaks) / 1e6:.0f}"


def generate_rows(directory):
    small_path = directory / "small.txt"
    small_path.write_text("".join(map(str, pfsa.process("even").sample(10_000))))
    for arguments in ["--help"], ["learn", str(small_path), "--method", "crissis"]:
        name = f"pfsa {arguments[0]}"
        if is_selected(name):
            command = [sys.executable, "-m", "pfsa", *arguments]
            run_command = partial(subprocess.run, command, check=True, capture_output=True)
            yield measure_row(name, run_command, repeats=5)
    for name in filter(is_selected, CASES):
        case = CASES[name]
        path = directory / name
        case.write_file(path)
        read_file = partial(pfsa.read, path, **case.read_options)
        baseline = partial(case.read_with_pandas, path) if case.read_with_pandas else None
        yield measure_row(name, read_file, baseline, repeats=1 if case.read_options else 3)
        path.unlink()
    if is_selected(SMALL_FILES_ROW):
        yield measure_small_files(directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        headings = "Job", "Seconds", "CPU seconds", "pandas, CPU seconds", "Ratio", "Peak MB"
        print_table(headings, generate_rows(Path(temp_directory)), right_aligned=range(1, 6))
