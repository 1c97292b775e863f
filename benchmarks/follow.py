"""Measure `pfsa anomalies --follow` on a generated log, beside a loop that only matches its lines.

Run `python benchmarks/follow.py`. Rates are per CPU second, after start-up.
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from measuring import get_child_cpu_seconds, measure_process_peak_bytes, print_table, time_call

N_REQUESTS = 40_000
MESSAGES = [
    "accepted a connection from 10.2.{0}.{0}:50{0}",
    "authorised the token {0}f3 in {0} ms",
    "queried the table orders_{0} and read {0} rows",
    "answered with {0} KB after {0} ms",
]
PREFIX_PATTERN = r"^(?P<time>\S+) \S+ req=(?P<key>\d+) "
OPTIONS = {
    "A pattern": ["--pattern", PREFIX_PATTERN + r"(?P<event>\w+)"],
    "Templates": ["--symbols", "templates"],
    "Both": ["--symbols", "templates", "--pattern", PREFIX_PATTERN + "(?P<event>.+)"],
}


def write_log(path, n_requests):
    events = []
    for request in range(n_requests):
        steps = [0, 1, *[2] * random.randint(1, 3), 3]
        events += [(request + 20 * (i + random.random()), request, x) for i, x in enumerate(steps)]
    with path.open("w") as file:
        for tick, request, step in sorted(events):
            timestamp = datetime(2030, 1, 1) + timedelta(seconds=tick / 20)
            message = MESSAGES[step].format(random.randrange(256))
            file.write(f"{timestamp:%FT%T.%f} INFO req={request} {message}\n")
    return path


def measure_options(options, normal_path, log_paths):
    """Return the lines per CPU second, and the peak bytes on each log, the shortest first."""
    command = [sys.executable, "-m", "pfsa", "anomalies"]
    model_path = normal_path.with_suffix(".json")
    subprocess.run([*command, normal_path, *options, "-o", model_path], check=True)
    commands = [[*command, "-m", model_path, "--follow", path] for path in log_paths]
    measure_process_peak_bytes(commands[0])  # Compiles the kernels.
    (short_bytes, short_seconds), (long_bytes, long_seconds) = (
        time_call(lambda x=x: measure_process_peak_bytes(x), 2, get_child_cpu_seconds)
        for x in commands
    )
    short_count, long_count = (path.read_bytes().count(b"\n") for path in log_paths)
    return (long_count - short_count) / (long_seconds - short_seconds), short_bytes, long_bytes


def generate_rows(directory):
    normal_path = write_log(directory / "normal.log", 4000)
    log_paths = [write_log(directory / f"{n}.log", n) for n in (N_REQUESTS, 4 * N_REQUESTS)]
    lines = log_paths[0].read_text().splitlines()
    search = re.compile(OPTIONS["A pattern"][1]).search
    _, seconds = time_call(lambda: [search(x).groups() for x in lines], 3, time.process_time)
    for name, options in OPTIONS.items():
        rate, *peak_bytes = measure_options(options, normal_path, log_paths)
        megabytes = [f"{x / 1e6:.0f}" for x in peak_bytes]
        yield name, f"{rate:,.0f}", f"{len(lines) / seconds / rate:.0f}", *megabytes


if __name__ == "__main__":
    random.seed(0)
    headings = "Events from", "Lines per second", "Times the loop", "MB, 200,000 lines", "800,000"
    with tempfile.TemporaryDirectory() as name:
        print_table(headings, generate_rows(Path(name)), right_aligned=range(1, 5))
