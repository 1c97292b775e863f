"""Time every public function and command at 1%, 10% and 100% of its input size.

    pip install aalpy emic hmmlearn pandas sofic vlmc
    python benchmarks/everything.py [WORD...]

Each WORD selects the jobs whose name contains it. Times are warm wall times, and a command's
include start-up. A job without a peer is compared with one `np.bincount` over `size` bytes.
"""

import sys
import tempfile
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import inputs
import numpy as np
from jobs import CALLS, COMMANDS
from measuring import (
    is_selected,
    measure_peak_bytes,
    measure_process_peak_bytes,
    print_table,
    time_call,
)

COMMAND_SIZE = 10**6
HEADINGS = ["Job", "Size", "1% of size, ms", "Full size, ms", "Growth at 10×", "Peak MB"]


def time_warm_call(call):
    """Return the seconds of `call`. Only fast calls are repeated: slow ones gain little."""
    _, seconds = time_call(call)
    if seconds <= 3:
        _, seconds = time_call(call, repeats=2 if seconds > 0.3 else 5)
    return seconds


def format_cells(name, size, durations, peak_bytes):
    hundredth_seconds, tenth_seconds, full_seconds = durations
    milliseconds = (
        f"{1e3 * seconds:,.{1 if seconds < 0.01 else 0}f}"
        for seconds in (hundredth_seconds, full_seconds)
    )
    growth = full_seconds / tenth_seconds
    return [f"`{name}`", f"{size:,}", *milliseconds, f"{growth:.1f}", f"{peak_bytes / 1e6:,.0f}"]


def compare_with_baseline(job, data, seconds):
    if job.peer:
        speedup = time_warm_call(job.peer.build_call(data)) / seconds
        return f"{speedup:,.{2 if speedup < 10 else 0}f}× as fast as {job.peer.name}"
    if job.size >= 10**6:
        ratio = seconds / time_warm_call(partial(np.bincount, inputs.sample_codes(job.size)))
        return f"{ratio:,.{1 if ratio < 10 else 0}f} bincounts"
    return ""


def measure_job(job):
    job.run(job.make_input(job.size // 100))  # Compilation is not timed.
    durations = []
    for size in job.size // 100, job.size // 10, job.size:
        data = job.make_input(size)
        durations.append(time_warm_call(partial(job.run, data)))
    comparison = compare_with_baseline(job, data, durations[-1])
    peak_bytes = measure_peak_bytes(partial(job.run, data))
    return [*format_cells(job.name, job.size, durations, peak_bytes), comparison]


def run_command(command, size):
    """Run `command` on the files of this `size`, and return its peak memory in bytes."""
    pfsa_command = [sys.executable, "-m", "pfsa", *command.format(n=size).split()]
    return measure_process_peak_bytes(pfsa_command, str(size))


def measure_command(command):
    sizes = COMMAND_SIZE // 100, COMMAND_SIZE // 10, COMMAND_SIZE
    for size in sizes:
        directory = Path(str(size))
        if not directory.exists():
            directory.mkdir()
            inputs.write_files(size, directory)
    run_command(command, sizes[0])  # Compilation is not timed.
    durations = []
    for size in sizes:
        peak_bytes, seconds = time_call(partial(run_command, command, size))
        durations.append(seconds)
    return format_cells("pfsa " + command.format(n="N"), COMMAND_SIZE, durations, peak_bytes)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = [job for job in CALLS if is_selected(job.name)]
    commands = [command for command in COMMANDS if is_selected(f"pfsa {command}")]
    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
        print_table([*HEADINGS, "Comparison"], map(measure_job, jobs))
        print_table(HEADINGS, map(measure_command, commands))
