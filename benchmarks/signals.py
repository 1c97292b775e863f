"""Compare the anomaly detector's accuracy and CPU time with the matrix profile (stumpy).

    python benchmarks/signals.py [DATA]

It needs `pip install stumpy`. Without DATA only generated signals are used. DATA is a directory
with ucr/internal_bleeding.csv, nab/ (nyc_taxi.csv.gz and windows.json) and hdfs/ (train.txt.gz and
labelled.csv.gz). All tools use every core, and times exclude compilation.
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import stumpy
from measuring import get_child_cpu_seconds, print_table, time_call
from scipy.signal import lfilter

import pfsa

RNG = np.random.default_rng(0)
HDFS_ANOMALY_RATE = 0.029  # Of the whole log; the labelled sample is balanced.
LOG_PATTERN = r"^(?P<time>\S+) INFO event (?P<event>\d+) of (?P<key>\S+)"
N_LOG_COPIES = 4  # Of the labelled traces, in the log for `--follow`.


def compare_calls(name, peer_name, pfsa_call, peer_call):
    pfsa_score, pfsa_seconds = time_call(pfsa_call, 3, time.process_time, max_total_seconds=1)
    peer_score, peer_seconds = time_call(peer_call, 3, time.process_time, max_total_seconds=1)
    times = f"{pfsa_seconds:.3f}", f"{peer_seconds:.3f}", f"{peer_seconds / pfsa_seconds:.1f}"
    return name, peer_name, pfsa_score, peer_score, *times


def compare_detectors(name, normal, signal, events, exclusion_zone, window):
    """Count the `events` (start, stop) that contain a top peak. Only stumpy is given `window`."""
    starts, stops = events.T

    def count_detections(scores):
        is_detected = np.zeros(len(events), bool)
        for _ in events:
            peak = np.argmax(scores)
            is_detected |= (starts <= peak) & (peak <= stops)
            scores[max(peak - exclusion_zone, 0) : peak + exclusion_zone] = -np.inf
        return f"{is_detected.sum()} of {len(events)}"

    def run_stumpy():
        distances = stumpy.stump(signal, window, normal, ignore_trivial=False)[:, 0]
        return count_detections(np.pad(distances.astype(float), window // 2))

    def run_pfsa():
        return count_detections(pfsa.AnomalyDetector().fit(normal).profile(signal))

    return compare_calls(name, "stumpy", run_pfsa, run_stumpy)


def generate_resonant_noise(frequency, length):
    return lfilter([1], [1, -1.8 * np.cos(frequency), 0.81], RNG.normal(size=length))


def compare_on_generated_signals():
    normal = generate_resonant_noise(0.5, 20_000)
    signal = generate_resonant_noise(0.5, 50_000)
    signal[30_000:30_400] = generate_resonant_noise(0.9, 400)
    events = np.array([[29_900, 30_500]])
    yield compare_detectors(
        "generated change", normal, signal, events, exclusion_zone=100, window=256
    )


def measure_false_positive_rates():
    """Yield the fraction of normal items that is flagged, over ten detectors."""
    yield "Normal data", "Flagged at 0.05", "Flagged at 0.002"
    for name, shape, item_length in [
        ("300 windows of 200", (300, 200), 200),
        ("one recording of 20,000, items of 500", (20_000,), 500),
        ("one recording of 2,000, items of 2,000", (2000,), 2000),
    ]:
        scores = []
        for _ in range(10):
            train = generate_resonant_noise(0.5, np.prod(shape)).reshape(shape)
            test = generate_resonant_noise(0.5, 100_000).reshape(-1, item_length)
            scores += pfsa.AnomalyDetector().fit(train).anomaly_score(test).tolist()
        yield name, *(f"{np.mean(scores > -np.log2(rate)):.3f}" for rate in (0.05, 0.002))


def compare_on_ucr(directory):
    path = directory / "internal_bleeding.csv"
    _, values, is_anomaly = np.loadtxt(path, delimiter=",", skiprows=1).T
    normal, signal = np.split(values, [1200])
    event = np.flatnonzero(is_anomaly)[[0, -1]] - len(normal) + [-100, 100]
    yield compare_detectors("bleeding", normal, signal, event[None], exclusion_zone=100, window=184)


def compare_on_taxi(directory):
    times, values = np.loadtxt(directory / "nyc_taxi.csv.gz", str, delimiter=",", skiprows=1).T
    normal, signal = np.split(values.astype(float), [5000])
    event_times = json.loads((directory / "windows.json").read_text())["nyc_taxi.csv"]
    indices = times.astype("datetime64[s]").searchsorted(np.array(event_times, "datetime64[s]"))
    events = indices - len(normal)
    yield compare_detectors("taxi", normal, signal, events, exclusion_zone=144, window=48)


def read_gzip_lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def measure_hdfs(directory):
    normal = [line.split() for line in read_gzip_lines(directory / "train.txt.gz")]
    rows = [line.split(",") for line in read_gzip_lines(directory / "labelled.csv.gz")[1:]]
    traces = [events.split() for events, *_ in rows]
    is_anomaly = np.array([label == "1" for _, label, *_ in rows])
    detector = pfsa.AnomalyDetector(traces=True).fit(normal)
    is_flagged = detector.predict(traces) < 0
    recall = is_flagged[is_anomaly].mean()
    false_positive_rate = is_flagged[~is_anomaly].mean()
    true_positives = recall * HDFS_ANOMALY_RATE
    false_positives = false_positive_rate * (1 - HDFS_ANOMALY_RATE)
    f1 = 2 * true_positives / (true_positives + HDFS_ANOMALY_RATE + false_positives)
    yield "HDFS", "Result"
    yield "F1, recall, false alarms", f"{f1:.3f}, {recall:.3f}, {false_positive_rate:.4f}"
    with tempfile.TemporaryDirectory() as temp_directory:
        model_path = Path(temp_directory, "model.json")
        detector.save(model_path)
        yield from measure_follow(
            model_path, traces * N_LOG_COPIES, np.tile(is_flagged, N_LOG_COPIES)
        )


def generate_log_lines(traces):
    """Interleave traces that start within an hour, with events about two seconds apart."""
    events = []
    for key, trace in enumerate(traces):
        times = RNG.uniform(0, 3600) + RNG.exponential(2, len(trace)).cumsum()
        events += zip(times.tolist(), [key] * len(trace), trace, strict=True)
    start = datetime(2026, 1, 1)
    return [
        f"{start + timedelta(seconds=seconds):%FT%T.%f} INFO event {event} of {key}\n"
        for seconds, key, event in sorted(events)
    ]


def measure_follow(model_path, traces, is_flagged):
    """Compare `pfsa anomalies --follow` with the batch result `is_flagged`, and time it."""
    lines = generate_log_lines(traces)
    options = ["-m", model_path, "--follow", "--pattern", LOG_PATTERN, "--idle", "60"]
    command = [sys.executable, "-m", "pfsa", "anomalies", *options]

    def run_command(stdin):
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)

    _, startup_seconds = time_call(lambda: run_command(lines[0]), 2, get_child_cpu_seconds)
    process, seconds = time_call(lambda: run_command("".join(lines)), 1, get_child_cpu_seconds)
    keys = [int(json.loads(line)["key"]) for line in process.stdout.splitlines()]
    n_mismatches = (np.bincount(keys, minlength=len(traces)) != is_flagged).sum()
    throughput = len(lines) / (seconds - startup_seconds)
    yield "Live decisions that differ from batch", f"{n_mismatches} of {len(traces):,}"
    yield "Lines per CPU second, after start-up", f"{throughput:,.0f}"
    yield f"The same, with the {startup_seconds:.1f} s of start-up", f"{len(lines) / seconds:,.0f}"


def compile_kernels():
    signals = RNG.normal(size=(8, 100))
    pfsa.AnomalyDetector().fit(signals).profile(signals[0])
    pfsa.AnomalyDetector(traces=True).fit(["ab"] * 9).predict(["ab"])
    stumpy.stump(signals[0], 10, signals[1], ignore_trivial=False)


def compare_with_peers(data_directory):
    yield "Data", "Peer", "pfsa", "The peer", "pfsa, s", "The peer, s", "Speed-up"
    yield from compare_on_generated_signals()
    if data_directory:
        yield from compare_on_ucr(data_directory / "ucr")
        yield from compare_on_taxi(data_directory / "nab")


def main(data_directory):
    warnings.simplefilter("ignore")
    compile_kernels()
    tables = [compare_with_peers(data_directory)]
    if data_directory:
        tables.append(measure_hdfs(data_directory / "hdfs"))
    tables.append(measure_false_positive_rates())
    for rows in tables:
        print_table(next(rows), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
