import numpy as np
import pytest

from pfsa._utils.arrays import as_readonly
from pfsa.sequences.lagged_ngrams import INVALID_KEY, append_digits, count_keys

BASE = 4


@pytest.mark.parametrize("fill_value", [INVALID_KEY, BASE - 1])
@pytest.mark.parametrize("delay", [0, 1, 5])
def test_append_digits_extends_given_states_within_each_sequence(delay, fill_value):
    rng = np.random.default_rng(0)
    lengths = np.array([30, 2, 0, 9])
    codes = rng.integers(-1, BASE - 1, lengths.sum())
    keys = rng.integers(-1, 5, lengths.sum())
    offsets = np.concatenate([np.arange(length) for length in lengths])
    expected = []
    for index, state in enumerate(keys):
        is_present = offsets[index] >= delay and codes[index - delay] >= 0
        digit = codes[index - delay] if is_present else fill_value
        expected.append(INVALID_KEY if INVALID_KEY in (state, digit) else state * BASE + digit)
    append_digits(keys, as_readonly(codes), as_readonly(lengths), delay, BASE, fill_value)
    assert keys.tolist() == expected


def test_count_keys_accumulates_and_skips_invalid_keys():
    counts = np.array([10, 0, 0, 0])
    count_keys(np.array([2, INVALID_KEY, 0, 2]), counts)
    assert counts.tolist() == [11, 0, 2, 0]
