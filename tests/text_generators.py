"""Generate text-like data that no small machine models."""

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning


def sample_words(n, seed=0, vocabulary=80, letters=8):
    """Sample `n` Zipf-distributed words from a lexicon that does not depend on `seed`."""
    lexicon_rng = np.random.default_rng(1)
    lexicon = [
        lexicon_rng.integers(letters, size=lexicon_rng.integers(3, 8)) for _ in range(vocabulary)
    ]
    weights = 1 / np.arange(1, vocabulary + 1)
    indices = np.random.default_rng(seed).choice(vocabulary, n, p=weights / weights.sum())
    return [lexicon[i] for i in indices]


def sample_unsegmented_text(n_words, seed=0):
    """Concatenate sampled words without separators."""
    return np.concatenate(sample_words(n_words, seed))


def encode_data(data, traces=False):
    return encode_for_learning(data, traces, None, None)
