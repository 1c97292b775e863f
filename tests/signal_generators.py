"""Generate signals and logs for the estimators' tests."""

import numpy as np
from scipy.signal import lfilter

BURN_IN_LENGTH = 50


def generate_resonant_noise(rng, pitch, n=256):
    """Filter white noise through a resonator at `pitch` radians per sample."""
    noise = rng.normal(size=n + BURN_IN_LENGTH)
    return lfilter([1], [1, -1.8 * np.cos(pitch), 0.81], noise)[BURN_IN_LENGTH:]


def generate_two_pitch_examples(rng, each=12, n=256):
    """Return `each` signals of length `n` per class, and their labels."""
    labels = np.tile(["low", "high"], each)
    signals = [generate_resonant_noise(rng, 0.5 if label == "low" else 0.8, n) for label in labels]
    return np.array(signals), labels


def generate_switching_symbols(rng, rate, n=200):
    return np.cumsum(rng.random(n) < rate) % 3


def generate_job_trace(rng, files=None):
    """Return a trace that opens, reads and closes `files` files, in a random interleaving."""
    events = ["start"]
    n_unopened = rng.integers(1, 5) if files is None else files
    n_open = 0
    while n_unopened or n_open:
        enabled_events = ["open"] if n_unopened else []
        if n_open:
            enabled_events += ["read", "close"]
        event = str(rng.choice(enabled_events))
        if event == "open":
            n_unopened -= 1
            n_open += 1
        elif event == "close":
            n_open -= 1
        events.append(event)
    return [*events, "done"]


def generate_noisy_sine(rng, n, period=50):
    return np.sin(2 * np.pi * np.arange(n) / period) + 0.1 * rng.normal(size=n)


def generate_checksum_sequences(rng, labels, length=60):
    """Generate bits with occasional checksums: 2 + the parity of the label and the latest bits."""
    symbols = np.empty((len(labels), length), int)
    parity = np.zeros(len(labels), int)
    for t in range(length):
        is_checksum = rng.random(len(labels)) < 0.1
        bits = rng.integers(2, size=len(labels))
        symbols[:, t] = np.where(is_checksum, 2 + (parity ^ labels), bits)
        parity = np.where(is_checksum, 0, parity ^ bits)
    return symbols
