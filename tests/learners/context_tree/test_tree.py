"""Growing the tree of contexts."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from text_generators import encode_data, sample_unsegmented_text

from pfsa.learners.context_tree import tree
from pfsa.learners.context_tree.tree import grow_context_tree
from pfsa.learners.one_state import fit_one_state_model

texts = st.text("abc", min_size=2, max_size=40).filter(lambda text: len(set(text)) > 1)


def decode_contexts(contexts):
    """Map each row except row 0 to its word of codes."""
    rows = contexts.rows
    words = {1: ()}
    for row, symbol, target in zip(rows.row, rows.symbol, contexts.target, strict=True):
        if row and contexts.prefix[target] == row:
            words.setdefault(target, (*words[row], symbol))
    return words


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(texts, st.integers(1, 3))
def test_counts_parents_and_targets_match_naive_search(text, min_count):
    data = encode_data(text)
    codes = tuple(data.codes)
    contexts = grow_context_tree(data, fit_one_state_model(data), min_count)
    words = decode_contexts(contexts)
    rows = contexts.rows
    word_to_row = {word: row for row, word in words.items()}

    def find_longest_suffix(word):
        return next(word_to_row[word[i:]] for i in range(len(word) + 1) if word[i:] in word_to_row)

    assert len(word_to_row) == len(rows.parent) - 1
    for row, word in words.items():
        positions = [i for i in range(len(word), len(codes)) if codes[i - len(word) : i] == word]
        is_in_row = rows.row == row
        counts = dict(zip(rows.symbol[is_in_row], contexts.counts[is_in_row], strict=True))
        assert counts == Counter(codes[i] for i in positions)
        assert rows.parent[row] == (find_longest_suffix(word[1:]) if word else 0)
        assert list(contexts.target[is_in_row]) == [
            find_longest_suffix((*word, symbol)) for symbol in rows.symbol[is_in_row]
        ]
    assert rows.direct_counts.sum() == len(codes)


def test_no_context_crosses_a_gap():
    data = encode_data([list("ab"), list("ab"), list("ab")])
    assert (1, 0) not in decode_contexts(
        grow_context_tree(data, fit_one_state_model(data), 1)
    ).values()


@pytest.mark.parametrize("max_entries", [100, 1000])
def test_most_frequent_contexts_are_kept_within_max_entries(monkeypatch, max_entries):
    monkeypatch.setattr(tree, "MAX_ENTRIES", max_entries)
    data = encode_data(sample_unsegmented_text(2000))
    contexts = grow_context_tree(data, fit_one_state_model(data), 1)
    assert max_entries / 2 < len(contexts.counts) <= max_entries
    assert (np.bincount(data.codes).argmax(),) in decode_contexts(contexts).values()
