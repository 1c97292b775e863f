"""Measure how learning scales with the file size and with the number of Dask workers.

    python benchmarks/scaling.py [GIGABYTES]

It writes text of the process H, by default 2 GB and a tenth of that, to a temporary directory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from distributed import Client, LocalCluster
from measuring import print_table, time_wall_and_cpu

import pfsa
from pfsa._inputs.dispatch import encode_for_learning

H = pfsa.process("H")
PARITY = pfsa.PFSA([[0, 1], [1, 0]], [[0.49, 0.51], [0.51, 0.49]], ["0", "1"], start=0)
SEGMENT_LENGTH = 1 << 20
SUFFIX_LENGTH = 5000
POLL_INTERVAL_SECONDS = 0.02
# As docs/large-data.md advises: under Dask's own setting, every buffer needs a new mmap.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "268435456"}
LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


class PassCost(NamedTuple):
    wall_seconds: float
    bytes_sent: int
    cpu_seconds: float  # Of the client and the scheduler.


def write_h_stream(path, n_bytes):
    """Write one continuous stream: each segment runs from state 0 to its last visit to state 0."""
    source = pfsa.PFSA(H.transitions, H.probabilities, start=0)
    with path.open("wb") as file:
        while file.tell() < n_bytes:
            symbols = source.sample(SEGMENT_LENGTH, seed=file.tell())
            last_visit = np.flatnonzero(H.states(symbols[-SUFFIX_LENGTH:]) == 0)[-1]
            stop = SEGMENT_LENGTH - SUFFIX_LENGTH + last_visit
            file.write((symbols[:stop].astype(np.uint8) + ord("0"))[: n_bytes - file.tell()])


def copy_prefix(source_path, target_path, n_bytes):
    with source_path.open("rb") as file:
        target_path.write_bytes(file.read(n_bytes))


def measure_learn_command(path):
    """Return a table row: size, wall and CPU time, peak private memory, and recovery of H."""
    start_time = time.perf_counter()
    peak_bytes = 0
    command = [sys.executable, "-m", "pfsa", "learn", str(path), "--json"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    while process.status() != psutil.STATUS_ZOMBIE:
        memory = process.memory_info()
        peak_bytes = max(peak_bytes, memory.rss - getattr(memory, "shared", 0))
        time.sleep(POLL_INTERVAL_SECONDS)
    wall_seconds = time.perf_counter() - start_time
    cpu_times = process.cpu_times()
    stdout, _ = process.communicate()
    model = pfsa.PFSA.from_json(json.loads(stdout))
    return (
        f"{path.stat().st_size / 1e9:g} GB",
        f"{wall_seconds:.1f}",
        f"{cpu_times.user + cpu_times.system:.1f}",
        f"{peak_bytes / 1e6:.0f} MB",
        "yes" if np.array_equal(model.transitions, H.transitions) else "NO",
    )


def count_loopback_bytes():
    interfaces = psutil.net_io_counters(pernic=True)
    return sum(
        counters.bytes_sent for name, counters in interfaces.items() if name.startswith("lo")
    )


def measure_pass(call):
    bytes_before = count_loopback_bytes()
    wall_seconds, cpu_seconds = time_wall_and_cpu(call, time.process_time)
    return PassCost(wall_seconds, count_loopback_bytes() - bytes_before, cpu_seconds)


def measure_cluster_passes(path, n_workers):
    """Return the cost of each kind of pass, from the faster of two runs."""
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        data = encode_for_learning(pfsa.scan(path, scheduler=client))
        model = pfsa.learn(data)
        passes = {
            "Indexing": lambda: pfsa.scan(path, scheduler=client),
            "Count words of 12": lambda: pfsa.count_words(data, 12),
            "Score": lambda: model.log_loss(data),
            "Score, never synchronising": lambda: PARITY.log_loss(data),
            "`learn`, after indexing": lambda: pfsa.learn(data),
        }
        return {name: min(measure_pass(call), measure_pass(call)) for name, call in passes.items()}


def format_speedup_rows(serial_costs, parallel_costs):
    for name, serial in serial_costs.items():
        parallel = parallel_costs[name]
        yield (
            name,
            f"{serial.wall_seconds:.2f} s",
            f"{parallel.wall_seconds:.2f} s",
            f"{serial.wall_seconds / parallel.wall_seconds:.2f}",
            f"{parallel.bytes_sent / 1e6:.1f} MB",
            f"{parallel.cpu_seconds:.2f} s",
        )


def main(n_bytes):
    with tempfile.TemporaryDirectory() as directory:
        large_path = Path(directory, "large.txt")
        small_path = Path(directory, "small.txt")
        write_h_stream(large_path, n_bytes)
        copy_prefix(large_path, small_path, n_bytes // 10)
        measure_learn_command(small_path)  # Compilation is not timed.
        headings = "File", "Seconds", "CPU seconds", "Private memory", "Finds H"
        rows = map(measure_learn_command, [small_path, large_path])
        print_table(headings, rows, right_aligned=range(4))
        os.environ.update(MALLOC_ENVIRONMENT)
        serial_costs = measure_cluster_passes(large_path, n_workers=1)
        parallel_costs = measure_cluster_passes(large_path, n_workers=2)
    columns = "One worker", "Two", "Speed-up", "Network traffic", "CPU of client and scheduler"
    headings = f"Over {n_bytes / 1e9:g} GB", *columns
    rows = format_speedup_rows(serial_costs, parallel_costs)
    print_table(headings, rows, right_aligned=range(1, 6))


if __name__ == "__main__":
    main(int(float(sys.argv[1] if sys.argv[1:] else 2) * 1e9))
