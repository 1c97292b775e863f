import math

import numpy as np
import pytest

from pfsa.estimators.classification import sax
from pfsa.estimators.classification.sax_specs import build_sax_specs
from pfsa.multichannel.examples import ChannelValues


def count_reference_ngrams(signal, spec):
    if len(signal) <= spec.span:
        return np.zeros(64)
    if not spec.is_local:
        signal = np.pad((signal - signal.mean()) / signal.std(), spec.span // 2, "edge")
    values = np.convolve(signal, np.ones(spec.window_size) / spec.window_size, "valid")
    for _ in range(spec.differences):
        values = values[spec.step :] - values[: -spec.step]
    start, stop = np.multiply(spec.interval, len(values) - 2 * spec.lag)
    values = values[int(start) : math.ceil(stop) + 2 * spec.lag]
    if spec.is_local:
        n_blocks = max(len(values) // max(sax.BLOCK_SIZE, 4 * spec.lag), 1)
        blocks = np.split(values, np.arange(1, n_blocks) * len(values) // n_blocks)
        values = np.concatenate([(x - x.mean()) / abs(x - x.mean()).mean() for x in blocks])
    symbols = np.searchsorted(spec.edges, values - 1e-10).tolist()
    trigrams = zip(symbols, symbols[spec.lag :], symbols[2 * spec.lag :], strict=False)
    return np.bincount([16 * a + 4 * b + c for a, b, c in trigrams], minlength=64)


def join_signals(signals):
    values = np.concatenate(signals)
    values.flags.writeable = False
    return ChannelValues(values, np.array([len(signal) for signal in signals]))


@pytest.mark.parametrize("is_positional", [False, True])
def test_count_sax_ngrams_matches_reference(rng, is_positional):
    signals = [rng.normal(size=length) for length in [1100, 0, 3, 40]]
    specs = build_sax_specs(join_signals([rng.normal(size=200)]), 160, is_positional)
    expected = [[count_reference_ngrams(signal, spec) for spec in specs] for signal in signals]
    np.testing.assert_array_equal(sax.count_sax_ngrams(join_signals(signals), specs), expected)


def test_interval_refers_to_the_example_despite_missing_values(rng):
    signal = rng.normal(size=202)
    signal[20:60] = np.nan
    specs = [sax.SaxSpec(1, 0, 1, 1, interval=interval) for interval in [(0, 0.5), (0.5, 1)]]
    counts = sax.count_sax_ngrams(join_signals([signal]), specs)
    assert counts.sum(2).tolist() == [[18 + 40, 100]]
