"""Evaluate other tools' models on real sequences.

Sequences are arrays of codes below `n_symbols`, and a trace's last code is its end symbol.
"""

import sys
import time
from itertools import product
from typing import NamedTuple

import numpy as np
from measuring import time_call

MAX_ORDER = 10  # The n-gram's history length, and vlmc's default.
DISCOUNTS = 0.5, 0.7, 0.85, 0.95
CONCENTRATIONS = 0, 1, 5, 30, 300
N_HIDDEN_STATES = 16
SEGMENT_LENGTH = 50
UNIGRAM_WEIGHT = 0.01


class Evaluation(NamedTuple):
    log_loss: float  # Held-out bits per event.
    size: int  # States or contexts.
    seconds: float  # CPU time to fit.


class EventCounts(NamedTuple):
    """The training counts at each test event."""

    ngram: np.ndarray
    context: np.ndarray
    distinct_successors: np.ndarray


def time_cpu(call):
    return time_call(call, clock=time.process_time)


def evaluate_kneser_ney(train, test, n_symbols):
    """Evaluate an interpolated n-gram, with order, discount and concentration tuned on `test`."""
    orders, seconds = time_cpu(lambda: list(count_ngrams_by_order(train, test, n_symbols)))
    results = []
    for discount, concentration in product(DISCOUNTS, CONCENTRATIONS):
        lower_order = 1 / n_symbols
        for n_contexts, counts, continuation_counts in orders:
            probabilities = interpolate_orders(counts, lower_order, discount, concentration)
            lower_order = interpolate_orders(
                continuation_counts, lower_order, discount, concentration
            )
            results.append(Evaluation(-np.log2(probabilities).mean(), n_contexts, seconds))
    return min(results)


def interpolate_orders(counts, lower_order, discount, concentration):
    """Return the discounted probabilities, or `lower_order` where the context is unseen."""
    backoff_mass = concentration + discount * counts.distinct_successors
    numerator = (counts.ngram - discount).clip(0) + backoff_mass * lower_order
    result = np.full_like(numerator, lower_order)
    return np.divide(
        numerator, counts.context + concentration, out=result, where=counts.context > 0
    )


def count_ngrams_by_order(train, test, n_symbols):
    """Yield each order's number of contexts, its counts and its continuation counts."""
    codes = np.concatenate([*train, *test])
    positions = np.concatenate([np.arange(len(sequence)) for sequence in (*train, *test)])
    n_train = sum(map(len, train))
    context_ids = np.zeros(len(codes), int)
    for order in range(MAX_ORDER + 1):
        preceding_codes = np.where(positions > order, np.roll(codes, order + 1), n_symbols)
        _, longer_context_ids = np.unique(
            context_ids * (n_symbols + 1) + preceding_codes, return_inverse=True
        )
        ngrams, ngram_ids = np.unique(context_ids * n_symbols + codes, return_inverse=True)
        longer_ngrams = longer_context_ids * n_symbols + codes
        _, first_occurrences = np.unique(longer_ngrams[:n_train], return_index=True)
        test_contexts = context_ids[n_train:]
        tables = []
        for occurrences in ngram_ids[:n_train], ngram_ids[first_occurrences]:
            counts = np.bincount(occurrences, minlength=len(ngrams))
            tables.append(
                EventCounts(
                    ngram=counts[ngram_ids[n_train:]],
                    context=np.bincount(ngrams // n_symbols, counts)[test_contexts],
                    distinct_successors=np.bincount(ngrams // n_symbols, counts > 0)[test_contexts],
                )
            )
        yield len(np.unique(context_ids[:n_train])), *tables
        context_ids = longer_context_ids


def evaluate_vlmc(train, test, n_symbols):
    """Evaluate vlmc's defaults. Sequences are left-padded, or it would skip their first symbols."""
    from vlmc import VLMC

    model = VLMC(n_symbols + 1)
    padding = [n_symbols] * MAX_ORDER
    train = [padding + sequence.tolist() for sequence in train]
    test = [padding + sequence.tolist() for sequence in test]
    _, seconds = time_cpu(lambda: model.fit(train))
    probabilities = [
        model.predict_proba(sequence[i - MAX_ORDER : i])[sequence[i]]
        for sequence in test
        for i in range(MAX_ORDER, len(sequence))
    ]
    return Evaluation(-np.log2(probabilities).mean(), model.context_count, seconds)


def evaluate_hmmlearn(train, test, n_symbols):
    from hmmlearn.hmm import CategoricalHMM

    def stack_sequences(sequences):
        return np.concatenate(sequences)[:, None], list(map(len, sequences))

    priors = dict.fromkeys(["startprob_prior", "transmat_prior", "emissionprob_prior"], 1.01)
    model = CategoricalHMM(
        N_HIDDEN_STATES,
        n_features=n_symbols,
        n_iter=50,
        implementation="scaling",
        random_state=0,
        **priors,
    )
    _, seconds = time_cpu(lambda: model.fit(*stack_sequences(train)))
    log_loss = -model.score(*stack_sequences(test)) / np.log(2) / sum(map(len, test))
    return Evaluation(log_loss, N_HIDDEN_STATES, seconds)


def evaluate_alergia(train, test, n_symbols):
    """Evaluate AALpy's defaults. It needs many sequences, so a single one is split into segments.

    It does not smooth, so its predictions are mixed with the unigram distribution, and a missing
    transition leads to the first state that outputs the symbol.
    """
    from aalpy import run_Alergia

    sys.setrecursionlimit(10**5)
    if len(train) == 1:
        train = np.split(train[0], range(SEGMENT_LENGTH, len(train[0]), SEGMENT_LENGTH))
    rows = [[n_symbols, *sequence.tolist()] for sequence in train]
    chain, seconds = time_cpu(lambda: run_Alergia(rows, "mc"))
    unigram = np.bincount(np.concatenate(train), minlength=n_symbols) + 1.0
    unigram /= unigram.sum()
    first_state_by_symbol = {state.output: state for state in reversed(chain.states)}
    probabilities = []
    for sequence in test:
        state = chain.initial_state
        for code in sequence:
            fallback = first_state_by_symbol.get(code, chain.initial_state), 0
            matches = ((target, p) for target, p in state.transitions if target.output == code)
            state, probability = next(matches, fallback)
            probabilities.append(
                (1 - UNIGRAM_WEIGHT) * probability + UNIGRAM_WEIGHT * unigram[code]
            )
    return Evaluation(-np.log2(probabilities).mean(), len(chain.states), seconds)
