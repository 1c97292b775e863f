"""Measure held-out log loss, model size and fitting time on real sequences, against other tools.

    pip install aalpy hmmlearn vlmc
    python benchmarks/real_data.py DIRECTORY [WORD...]

DIRECTORY holds the files of `DATASETS`; docs/real-data.md gives their sources. Each WORD selects
the data sets whose name contains it. Seconds are CPU time, summed over threads.
"""

import gzip
import multiprocessing
import re
import resource
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table
from real_peers import (
    Evaluation,
    evaluate_alergia,
    evaluate_hmmlearn,
    evaluate_kneser_ney,
    evaluate_vlmc,
    time_cpu,
)

import pfsa

LEARNERS = pfsa.learn, pfsa.learn_ensemble
MAX_PEER_SECONDS = 20
MAX_PEER_BYTES = 3 << 30


class Dataset(NamedTuple):
    filename: str
    parse: Callable  # Maps the file's lines to sequences.
    traces: bool = False


def parse_prose(lines):
    return [" ".join(re.findall("[a-z]+", " ".join(lines).lower()))]


def discretize_into_octiles(lines):
    values = np.array(lines, float)
    return [np.quantile(values, np.linspace(0, 1, 9)[1:-1]).searchsorted(values)]


def parse_sleep_stages(lines):
    return [line.split(",")[1].replace("?", "") for line in lines[1:]]


def parse_spice(lines):
    return [line.split()[1:] for line in lines[1:] if line.strip()]


DATASETS = {
    "Phage DNA": Dataset("lambda_virus.fa", lambda lines: ["".join(lines[1:])]),
    "Pewee": Dataset("pewee.txt", lambda lines: ["".join(lines)]),
    "Laser": Dataset("laser.txt", discretize_into_octiles),
    "Sleep": Dataset("sleep_stages.csv", parse_sleep_stages),
    "English": Dataset("alice29.txt", parse_prose),
    "Finch": Dataset("finch_songs.txt", lambda lines: [x[1:-1] for x in lines], traces=True),
    "HDFS": Dataset("hdfs/train.txt.gz", lambda lines: [x.split() for x in lines], traces=True),
    "SPiCe 1": Dataset("spice/1.spice.train.gz", parse_spice, traces=True),
    "SPiCe 4": Dataset("spice/4.spice.train", parse_spice, traces=True),
    "SPiCe 8": Dataset("spice/8.spice.train.gz", parse_spice, traces=True),
    "SPiCe 9": Dataset("spice/9.spice.train.gz", parse_spice, traces=True),
    "SPiCe 11": Dataset("spice/11.spice.train.gz", parse_spice, traces=True),
}


def load_train_test_split(path, parse):
    """Return the first 80% of the data and the rest, as codes, and the alphabet size."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rt", encoding="latin-1") as file:
        sequences = [list(sequence) for sequence in parse(file.read().splitlines())]
    labels, codes = np.unique([x for sequence in sequences for x in sequence], return_inverse=True)
    if len(sequences) == 1:
        train, test = np.split(codes, [4 * len(codes) // 5])
        return [train], [test], len(labels)
    encoded = np.split(codes, np.cumsum(list(map(len, sequences)))[:-1])
    n_train = 4 * len(sequences) // 5
    return encoded[:n_train], encoded[n_train:], len(labels)


def evaluate_pfsa(learn, train, test, **options):
    model, seconds = time_cpu(lambda: learn(train, **options))
    if isinstance(model, pfsa.Ensemble):
        n_contexts = sum(len(tree.backoff_model.escape) - 1 for tree in model.trees)
        size = model.machine.n_states + n_contexts
    else:
        size = model.n_states
    return Evaluation(model.log_loss(test), size, seconds)


def evaluate_in_subprocess(evaluate, *arguments):
    """Return the result of `evaluate`, or None if it failed or exceeded a resource limit."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(
        target=run_with_limits, args=(sender, evaluate, arguments)
    )
    child.start()
    child.join()
    return receiver.recv() if receiver.poll() else None


def run_with_limits(sender, evaluate, arguments):
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_PEER_SECONDS, MAX_PEER_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_PEER_BYTES, MAX_PEER_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sender.send(evaluate(*arguments))


def format_evaluation(result):
    return f"{result.log_loss:.3f} / {result.size:,} / {result.seconds:.1f}" if result else "-"


def measure_dataset(directory, name):
    dataset = DATASETS[name]
    train, test, n_symbols = load_train_test_split(directory / dataset.filename, dataset.parse)
    options = {"traces": dataset.traces, "alphabet": range(n_symbols)}
    results = [evaluate_pfsa(learn, train, test, **options) for learn in LEARNERS]
    if dataset.traces:  # The peers need an explicit end symbol.
        train = [np.append(trace, n_symbols) for trace in train]
        test = [np.append(trace, n_symbols) for trace in test]
        n_symbols += 1
    results.append(evaluate_kneser_ney(train, test, n_symbols))
    for evaluate in evaluate_vlmc, evaluate_hmmlearn, evaluate_alergia:
        results.append(evaluate_in_subprocess(evaluate, train, test, n_symbols))
    return [name, f"{sum(map(len, train)):,}", *map(format_evaluation, results)]


def main(directory, *words):
    text = " ".join(str(n * n) for n in range(300))
    for learn in LEARNERS:  # Compilation and loading are not timed.
        learn(text).log_loss(text)
    names = [name for name in DATASETS if not words or any(word in name for word in words)]
    tools = ["`learn`", "Ensemble", "Kneser-Ney", "vlmc", "hmmlearn", "Alergia"]
    print_table(["Data", "Events", *tools], map(partial(measure_dataset, Path(directory)), names))


if __name__ == "__main__":
    main(*sys.argv[1:])
