"""Generate small machines, and compute reference values for them by brute force."""

from itertools import product

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

import pfsa

quickly = settings(max_examples=30, deadline=None, derandomize=True, database=None)
TRACE_MACHINE = pfsa.PFSA([[1, 0], [1, -1]], [[0.5, 0.3, 0.2], [0.4, 0, 0.6]], "ab", traces=True)


@st.composite
def draw_machine(draw, most=4):
    """Draw a machine of up to `most` states.

    It may be incomplete, non-minimal, periodic, reducible or disconnected.
    """
    n_states = draw(st.integers(1, most))
    n_symbols = draw(st.integers(2, 3))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    weights = rng.integers(0, 3, (n_states, n_symbols))
    weights[weights.sum(1) == 0, 0] = 1
    return pfsa.PFSA(
        rng.integers(0, n_states, (n_states, n_symbols)), weights / weights.sum(1, keepdims=True)
    )


def compute_forward_vector(model, word, initial=None):
    """Return the joint probability of `word`, given as codes, and each final state."""
    forward = model.stationary() if initial is None else initial
    for code in word:
        joint = forward * model.probabilities[:, code]
        forward = np.bincount(model.transitions[joint > 0, code], joint[joint > 0], model.n_states)
    return forward


def enumerate_words(model, length):
    return product(range(len(model.alphabet)), repeat=length)


def compute_word_probabilities(model, length, initial=None):
    return np.array(
        [
            compute_forward_vector(model, word, initial).sum()
            for word in enumerate_words(model, length)
        ]
    )


def compute_entropy(probabilities):
    positive = np.array([p for p in probabilities if p > 0])
    return float(-positive @ np.log2(positive))


def sample_subjects(model, n, length, spread, rng, change=0.0):
    """Sample `n` subjects of a binary machine, each with its own shifts in P(1 | state)."""
    shifts = spread * rng.normal(size=(n, model.n_states)) + change
    one_probabilities = (model.probabilities[:, 1] + shifts).clip(0.01, 0.99)
    sources = (pfsa.PFSA(model.transitions, np.c_[1 - p, p]) for p in one_probabilities)
    return [source.sample(length, seed=int(rng.integers(1 << 32))) for source in sources]
