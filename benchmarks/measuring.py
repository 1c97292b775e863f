"""Timing, command-line selection and Markdown output for the benchmarks."""

import math
import os
import subprocess
import sys
import time
import tracemalloc
from itertools import chain

# A child's peak memory includes its parent's, so a small process launches the command.
LAUNCHER_SCRIPT = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def time_call(call, repeats=1, clock=time.perf_counter, max_total_seconds=math.inf):
    """Return the result of `call` and its minimum duration in seconds over `repeats` runs."""
    durations = []
    while len(durations) < repeats and sum(durations) < max_total_seconds:
        start_time = clock()
        result = call()
        durations.append(clock() - start_time)
    return result, min(durations)


def time_wall_and_cpu(call, cpu_clock):
    """Return the wall seconds and the CPU seconds of one run of `call`."""
    (_, wall_seconds), cpu_seconds = time_call(lambda: time_call(call), clock=cpu_clock)
    return wall_seconds, cpu_seconds


def get_child_cpu_seconds():
    """Return the CPU time of the child processes that have been waited for."""
    times = os.times()
    return times.children_user + times.children_system


def get_total_cpu_seconds():
    """Return the CPU time of this process and its finished children."""
    times = os.times()
    return times.user + times.system + get_child_cpu_seconds()


def measure_peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def measure_process_peak_bytes(command, directory=None):
    """Run `command` in `directory`, and return its peak resident memory."""
    launcher_command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *command]
    process = subprocess.run(launcher_command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return 1024 * int(process.stdout)


def is_selected(name):
    """Return whether `name` contains a command-line argument, or there are no arguments."""
    return not sys.argv[1:] or any(word in name for word in sys.argv[1:])


def print_table(headings, rows, right_aligned=()):
    """Print a Markdown table row by row. `right_aligned` holds column indices."""
    separator = ["---:" if column in right_aligned else "---" for column in range(len(headings))]
    for row in chain([headings, separator], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def print_selected_tables(*generators):
    """Print the table of each `measure_NAME` whose NAME is on the command line, or all tables.

    Each generator yields its headings, then its rows.
    """
    for generate_rows in generators:
        if generate_rows.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
            rows = generate_rows()
            print_table(next(rows), rows)
