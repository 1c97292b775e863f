from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pfsa.io.dataset import decode_values
from pfsa.io.formats import tokenizer

FRAGMENTS = ["a", "b", "é", "longer-than-eight", " ", "\t", ",", "\n"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(
    lambda fragments: "".join(fragments) + "\n"
)
hypothesis_settings = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def assert_rows_equal(actual, expected_rows):
    values, lengths = actual
    assert decode_values(values).tolist() == [word for row in expected_rows for word in row]
    assert lengths.tolist() == list(map(len, expected_rows))


@hypothesis_settings
@given(texts, st.integers(1, 100))
def test_tokenize_words_matches_str_split_for_any_block_size(text, block_size):
    lines = text.split("\n")[:-1]
    with mock.patch.object(tokenizer, "TOKENIZER_BLOCK_SIZE", block_size):
        assert_rows_equal(tokenizer.tokenize_words(text.encode()), [line.split() for line in lines])
        fields = [[x.strip() or None for x in line.split(",")] for line in lines]
        assert_rows_equal(tokenizer.tokenize_words(text.encode(), ","), fields)
        assert_rows_equal(
            tokenizer.tokenize_words(text.encode(), "\n"), [[x.strip() or None for x in lines]]
        )


@hypothesis_settings
@given(texts)
def test_tokenize_characters_matches_stripped_lines(text):
    assert_rows_equal(
        tokenizer.tokenize_characters(text.encode()), [x.strip() for x in text.split("\n")[:-1]]
    )


def test_tokenize_words_resolves_hash_collisions():
    # Thue-Morse words of this length collide under any polynomial hash modulo 2**64.
    word = "".join("ab"[i.bit_count() % 2] for i in range(2048))
    complement = word.translate(str.maketrans("ab", "ba"))
    assert_rows_equal(
        tokenizer.tokenize_words(f"{word} {complement} {word}\n".encode()),
        [[word, complement, word]],
    )


def test_tokenize_words_extends_vocabulary_across_blocks():
    words = [f"w{i}" for i in np.random.default_rng(0).integers(0, 3000, 20_000)]
    with mock.patch.object(tokenizer, "TOKENIZER_BLOCK_SIZE", 500):
        assert_rows_equal(tokenizer.tokenize_words(" ".join(words).encode() + b"\n"), [words])
