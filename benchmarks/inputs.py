"""Generate benchmark inputs of many types. Each function takes the number of symbols, `length`."""

from functools import cache

import numpy as np

import pfsa

H = pfsa.process("H")
SMALL_MACHINE = pfsa.random_machine(9, 3, seed=7)
LARGE_MACHINE = pfsa.random_machine(3000, 5, seed=7)
NON_SYNCHRONIZING_MACHINE = pfsa.PFSA(
    [[0, 1], [1, 2], [2, 0]], [[0.8, 0.2], [0.5, 0.5], [0.3, 0.7]]
)
TRACE_MACHINE = pfsa.PFSA(
    [[1, 2, 0], [1, 2, 3], [0, 3, -1], [3, -1, 1]],
    [[0.7, 0.2, 0.1, 0], [0.3, 0.4, 0.3, 0], [0.2, 0.7, 0, 0.1], [0.2, 0, 0.2, 0.6]],
    ["open", "read", "write"],
    traces=True,
)
MEAN_TRACE_LENGTH = 7


@cache
def sample_codes(length, source=SMALL_MACHINE):
    return source.sample(length, seed=length).astype(np.uint8)


def sample_h(length):
    return sample_codes(length, H)


def sample_non_synchronizing(length):
    return sample_codes(length, NON_SYNCHRONIZING_MACHINE)


def sample_large_machine(length):
    return sample_codes(length, LARGE_MACHINE)


def sample_int64(length):
    return sample_codes(length).astype(np.int64)


def sample_text(length):
    return (sample_codes(length) + ord("a")).tobytes().decode()


def sample_words(length):
    return " ".join(np.array(["north", "south", "west"])[sample_codes(length)]).split()


def sample_series(length):
    import pandas as pd

    return pd.Series(sample_words(length))


def sample_short_sequences(length):
    return list(sample_codes(length).reshape(-1, 50))


def sample_traces(length):
    traces = TRACE_MACHINE.sample(length // MEAN_TRACE_LENGTH, seed=length)
    return [trace.tolist() for trace in traces]


def sample_large_alphabet(length):
    """Sample up to 5,000 Zipf-distributed symbols, with first-order dependence."""
    rng = np.random.default_rng(length)
    symbols = rng.zipf(1.3, length) % 5000
    return np.where(rng.random(length) < 0.5, symbols, (np.roll(symbols, 1) * 7 + 3) % 5000)


def sample_signal(length, period=37.0):
    rng = np.random.default_rng(length)
    return np.sin(2 * np.pi * np.arange(length) / period) + 0.4 * rng.normal(size=length)


def sample_labelled_signals(length):
    """Return signals of 200 samples in two classes, and their labels."""
    signals = np.vstack(
        [sample_signal(length // 2, period).reshape(-1, 200) for period in (20.0, 24.0)]
    )
    return signals, np.arange(len(signals)) < len(signals) / 2


def sample_channels(length):
    return [sample_codes(length), np.roll(sample_codes(length), 2), sample_h(length)]


def sample_groups(length):
    return sample_codes(length).reshape(20, -1), np.arange(20) % 2


def write_files(length, directory):
    """Write the files that the commands are timed on."""
    (directory / "data.txt").write_text(sample_text(length))
    lines = (
        f"{i},{'ab'[i % 2]},{event}\n"
        for i, trace in enumerate(sample_traces(length))
        for event in trace
    )
    (directory / "log.csv").write_text("job,site,event\n" + "".join(lines))
    signals, labels = sample_labelled_signals(length)
    np.savetxt(directory / "signals.tsv", np.c_[labels, signals], "%.3f", "\t")
    pfsa.learn(sample_text(min(length, 10**5))).save(directory / "model.json")
