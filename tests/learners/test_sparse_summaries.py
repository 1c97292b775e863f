"""A summary with few words gives a model or an `InputError`, and the search terminates."""

import numpy as np
import pytest

import pfsa


def create_summary(length, words, counts, alphabet, traces):
    fields = {"alphabet": list(alphabet), "traces": traces, "bins": None, "reading": {}}
    return pfsa.Summary.from_json(fields | {"length": length, "words": words, "counts": counts})


def test_search_terminates_when_window_starts_in_merged_state():
    words = [50, 51, 52, 57, 60, 63, 65, 67, 68, 69, 72, 77, 78, 90, 93, 95]
    counts = [5, 10, 5, 10, 5, 5, 10, 5, 5, 5, 5, 10, 5, 5, 5, 5]
    assert pfsa.learn(create_summary(2, words, counts, "abcdef", True), max_states=3).n_states <= 3


@pytest.mark.parametrize(
    ("length", "word", "traces", "message"),
    [(1, 2, False, "length 2 or more"), (2, 4, True, "No symbol follows")],
)
def test_crissis_rejects_summary_of_one_ngram(length, word, traces, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.crissis(create_summary(length, [word], [5], "a", traces))


def test_dmarkov_default_history_is_below_summary_length():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        traces = [rng.integers(4, size=rng.integers(1, 9)).tolist() for _ in range(5)] * 6
        assert pfsa.dmarkov(pfsa.summarise(traces, 2, traces=True)).origin["history"] < 2
