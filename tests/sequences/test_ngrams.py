from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_machines import quickly

import pfsa
from pfsa.sequences import encoded, ngrams


def count_naively(lists, length, traces):
    counts = Counter()
    for symbols in lists:
        events = ["missing" if x is None else x for x in symbols]
        if traces:
            events.append(None)
        for size, start in product(range(1, length + 1), range(len(events))):
            word = tuple(events[start : start + size])
            if len(word) == size and "missing" not in word:
                counts[word] += 1
    return counts


@pytest.mark.parametrize("max_dense_keys", [0, ngrams.MAX_DENSE_KEYS])
@quickly
@given(
    lists=st.lists(st.lists(st.sampled_from([*"aaabbc", None]), max_size=40), max_size=4),
    length=st.integers(1, 4),
    traces=st.booleans(),
    chunk_size=st.integers(3, 100),
)
def test_count_words_matches_a_sliding_window(max_dense_keys, lists, length, traces, chunk_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoded, "CHUNK_SIZE", chunk_size)
        patch.setattr(ngrams, "MAX_DENSE_KEYS", max_dense_keys)
        lists = [["a"], *lists]
        actual = pfsa.count_words(lists, length, traces=traces)
    expected = count_naively(lists, length, traces)
    for size in range(length):
        for word in product("abc", repeat=size):
            future_counts = {(x,): expected[*word, x] for x in [*"abc", None]}
            assert {x: actual.count([*word, *x]) for x in future_counts} == future_counts
            frequencies = {
                x: n / sum(future_counts.values()) for x, n in future_counts.items() if n
            }
            assert actual.derived_frequencies(word) == frequencies


@pytest.mark.parametrize(("n_symbols", "length"), [(2, 61), (3, 39), (300, 7)])
def test_keys_of_maximum_length_do_not_overflow(n_symbols, length):
    data = [*range(n_symbols), *[n_symbols - 1] * 100]
    counts = pfsa.count_words(data, length)
    assert counts.count(data[-length:]) == 102 - length
    assert counts.count(data[:length]) == 1
    with pytest.raises(pfsa.InputError, match=f"from 1 to {length},"):
        pfsa.count_words(data, length + 1)


def test_derived_frequencies_support_multi_symbol_futures():
    frequencies = pfsa.count_words("abcabbabc", 3).derived_frequencies("a", future=2)
    assert frequencies == {("b", "b"): 1 / 3, ("b", "c"): 2 / 3}


def test_count_parses_a_digit_string_as_integers():
    assert pfsa.count_words(np.array([0, 1, 0, 1]), 2).count("01") == 2


def test_truncate_ngrams_matches_direct_counting():
    data = pfsa.process("H").sample(500)
    actual = pfsa.count_words(data, 6).truncate_ngrams(3)
    expected = pfsa.count_words(data, 3)
    assert np.array_equal(actual.longest_ngrams, expected.longest_ngrams)


def test_ngram_counts_reject_invalid_queries_and_too_many_ngrams(monkeypatch):
    counts = pfsa.count_words("abab", 2)
    with pytest.raises(pfsa.InputError, match="up to 2 symbols"):
        counts.derived_frequencies("ab")
    with pytest.raises(pfsa.InputError, match="must be a list"):
        counts.count(1)
    monkeypatch.setattr(ngrams, "MAX_DISTINCT_NGRAMS", 5)
    with pytest.raises(pfsa.InputError, match="over 5 words"):
        pfsa.count_words("abcdefgh", 2)
