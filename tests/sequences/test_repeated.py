"""Sequences with multiplicities, compared with their stored copies."""

from collections import Counter

import numpy as np
import pytest
from small_partitions import assert_same_data

from pfsa.learners.model_selection import split_held_out
from pfsa.sequences import encoded, repeated
from pfsa.sequences.encoding import encode_sequences
from pfsa.sequences.repeated import repeat_sequences, shuffle_copies


@pytest.fixture(autouse=True)
def use_small_partitions(monkeypatch):
    monkeypatch.setattr(encoded, "CHUNK_SIZE", 2048)
    monkeypatch.setattr(repeated, "CHUNK_SIZE", 100)
    monkeypatch.setattr(repeated, "MAX_CACHED_CODES", 0)


def count_sequences(data):
    spans = zip(data.starts, data.lengths, strict=True)
    return Counter(tuple(data.codes[start : start + length].tolist()) for start, length in spans)


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_generated_copies_equal_stored_copies(traces, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.permutation([0, 1, 3, 7, 150])
    rows = [rng.choice(["a", "b", None], length).tolist() for length in lengths]
    counts = rng.permutation([1, 2, 5, 90, 700])
    copies = [row for row, count in zip(rows, counts, strict=True) for _ in range(count)]
    expected = encode_sequences(copies, traces)
    actual = repeat_sequences(encode_sequences(rows, traces), counts)
    assert_same_data(actual, expected)
    shuffled = shuffle_copies(actual)
    assert_same_data(shuffled, shuffle_copies(actual).load_into_memory())
    assert count_sequences(shuffled) == count_sequences(expected)


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_held_out_split_has_a_fifth_of_each_frequent_row_and_of_the_rare_rows(is_in_memory):
    rows = [[0], [1, 1], *([2, index] for index in range(1000))]
    data = repeat_sequences(encode_sequences(rows, True), np.array([30_000, 9000] + [1] * 1000))
    data = data.load_into_memory() if is_in_memory else data
    _, held_out = split_held_out(shuffle_copies(data))
    assert held_out.has_stated_counts
    assert np.bincount(held_out.codes[held_out.starts]) == pytest.approx([6000, 1800, 200], rel=0.2)
