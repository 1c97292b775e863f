"""The cache of beliefs after short n-grams changes no score."""

from itertools import product

import numpy as np
import pytest

import pfsa
from pfsa.automata import suffix_replay

SOURCE = pfsa.random_machine(9, 3)


@pytest.mark.parametrize("history", [6, 8])
def test_prefix_cache_does_not_change_surprisals(history, monkeypatch):
    data = np.where(np.arange(3000) % 500 == 7, np.nan, SOURCE.sample(3000, seed=1))
    chain = pfsa.dmarkov(SOURCE.sample(5000), history=history)
    assert chain.scorer.tables.prefix_cache.length > 1
    monkeypatch.setattr(suffix_replay, "MAX_CACHE_ENTRIES", 0)
    uncached = pfsa.PFSA.from_json(chain.to_json())
    assert uncached.scorer.tables.prefix_cache.length == 0
    assert chain.surprise(data) == pytest.approx(uncached.surprise(data), nan_ok=True)


@pytest.mark.parametrize("traces", [False, True])
def test_cached_beliefs_match_the_forward_filter(traces):
    data = SOURCE.sample(6000)
    chain = pfsa.dmarkov(data.reshape(-1, 60) if traces else data, history=7, traces=traces)
    automaton = chain.scorer.tables.automaton
    cache = chain.scorer.tables.prefix_cache
    assert cache.length > 1
    matrices = [automaton.build_matrix(symbol) for symbol in range(automaton.n_symbols)]
    for index, ngram in enumerate(product(range(automaton.n_symbols), repeat=cache.length)):
        expected = np.eye(1, automaton.n_states, automaton.n_states - 1).ravel()
        for symbol in ngram:
            expected = expected @ matrices[symbol]
        entries = slice(cache.row_splits[index], cache.row_splits[index + 1])
        assert cache.state[entries].tolist() == expected.nonzero()[0].tolist()
        assert cache.mass[entries] == pytest.approx(expected[expected > 0] / expected.sum())
