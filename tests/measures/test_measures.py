import math
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from small_machines import (
    TRACE_MACHINE,
    compute_entropy,
    compute_forward_vector,
    compute_word_probabilities,
    draw_machine,
    enumerate_words,
    quickly,
)

import pfsa
from pfsa.automata.minimization import find_causal_states
from pfsa.measures.entropy import _iterate_information_bounds
from pfsa.measures.synchronization import find_markov_order, find_synchronizing_word
from pfsa.models.examples import PROCESSES

TWO_STATE_ENTROPY = math.log2(3) - 2 / 3
RRXOR_STATE_ENTROPY = compute_entropy([1 / 3] + [1 / 6] * 4)
# The entropy rate, statistical complexity, excess entropy and Markov order.
CLOSED_FORMS = {
    "coin": (1, 0, 0, 0),
    "period 3": (0, math.log2(3), math.log2(3), 2),
    "noisy period 2": (0.5, 1, 1, math.inf),
    "golden mean": (2 / 3, TWO_STATE_ENTROPY, TWO_STATE_ENTROPY - 2 / 3, 1),
    "even": (2 / 3, TWO_STATE_ENTROPY, TWO_STATE_ENTROPY, math.inf),
    "RRXOR": (2 / 3, RRXOR_STATE_ENTROPY, RRXOR_STATE_ENTROPY, math.inf),
    "parity": (*[compute_entropy([0.3, 0.7])] * 3, math.inf),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_measures_match_closed_forms(name):
    model = pfsa.process(name)
    rate, complexity, excess, order = CLOSED_FORMS[name]
    assert model.entropy_rate() == pytest.approx(rate, abs=1e-9)
    assert model.statistical_complexity() == pytest.approx(complexity, abs=1e-9)
    assert model.excess_entropy() == pytest.approx(excess, abs=1e-4)
    assert model.crypticity() == pytest.approx(complexity - excess, abs=1e-4)
    assert model.markov_order() == order


def test_excess_entropy_of_markov_chain_matches_block_entropy_formula():
    chain = pfsa.dmarkov(pfsa.process("H").sample(2000), 3)
    expected = compute_entropy(compute_word_probabilities(chain, 3)) - 3 * chain.entropy_rate()
    assert chain.excess_entropy() == pytest.approx(expected, abs=1e-4)


@quickly
@given(draw_machine())
def test_word_probabilities_and_block_entropies_match_enumeration(model):
    entries = zip(enumerate_words(model, 3), compute_word_probabilities(model, 3), strict=True)
    expected = {word: probability for word, probability in entries if probability}
    assert model.word_probabilities(3) == pytest.approx(expected)
    assert {word: model.word_probability(word) for word in expected} == pytest.approx(expected)
    blocks = [compute_entropy(compute_word_probabilities(model, length)) for length in range(5)]
    assert model.block_entropies(4) == pytest.approx(blocks, abs=1e-4)


def test_information_bounds_hold_when_beliefs_are_merged():
    model = pfsa.random_machine(6, 2, seed=3)
    causal = find_causal_states(model.edges, model.stationary())
    bounds = [step.information for step in islice(_iterate_information_bounds(causal, 12), 9)]
    assert bounds[-1].high - bounds[-1].low > 1e-3
    for length, (low, high) in enumerate(bounds):
        block_entropy = compute_entropy(compute_word_probabilities(model, length))
        expected = block_entropy - length * model.entropy_rate()
        assert low - 1e-9 <= expected <= high + 1e-9


def test_excess_entropy_warns_when_bounds_are_loose(monkeypatch):
    model = pfsa.random_machine(12, 3)
    monkeypatch.setattr("pfsa.measures.entropy.MAX_BELIEF_ENTRIES", 60)
    with pytest.warns(UserWarning, match="could only be bounded"):
        midpoint = model.excess_entropy()
    low, high = model.excess_entropy_bounds()
    assert low < midpoint < high


@quickly
@given(draw_machine())
def test_minimise_preserves_process_and_merges_equivalent_states(model):
    minimal = model.minimise()
    expected = compute_word_probabilities(model, 4)
    assert compute_word_probabilities(minimal, 4) == pytest.approx(expected)
    futures = [
        compute_word_probabilities(model, 4, np.eye(model.n_states)[state])
        for state in model.stationary().nonzero()[0]
    ]
    assert minimal.n_states == len({tuple(future.round(9)) for future in futures})
    assert pfsa.distance(model, minimal) == 0


@quickly
@given(draw_machine())
def test_synchronising_word_is_shortest(model):
    def is_synchronizing(word):
        return np.count_nonzero(compute_forward_vector(model, word)) == 1

    actual = model.synchronising_word()
    assert actual is None or is_synchronizing(actual)
    for length in range(5 if actual is None else len(actual)):
        assert not any(is_synchronizing(word) for word in enumerate_words(model, length))


@quickly
@given(draw_machine())
def test_markov_order_is_length_at_which_every_word_synchronises(model):
    minimal = model.minimise()
    order = model.markov_order()
    for length in range(5):
        is_determined = all(
            np.count_nonzero(compute_forward_vector(minimal, word)) <= 1
            for word in enumerate_words(minimal, length)
        )
        assert is_determined == (length >= order)


def test_searches_report_inexact_result_when_budget_is_exhausted():
    model = pfsa.random_machine(60, 2)
    assert not find_synchronizing_word(model.automaton, model.stationary(), budget=50).is_exact
    chain = pfsa.dmarkov(pfsa.process("H").sample(3000), 5)
    order = find_markov_order(chain.edges, chain.stationary(), budget=50)
    assert not order.is_exact
    assert order.value <= 5


def test_is_irreducible_detects_transient_states():
    assert all(pfsa.process(name).is_irreducible() for name in PROCESSES)
    assert all(pfsa.random_machine(9, 2, seed).is_irreducible() for seed in range(5))
    assert not pfsa.PFSA([[1, 0], [1, 1]], [[0.5, 0.5], [0.2, 0.8]]).is_irreducible()


def test_process_builds_random_machine_by_name():
    assert pfsa.process("Random-12x4").to_json() == pfsa.random_machine(12, 4).to_json()


def test_word_probabilities_include_trace_ends():
    assert TRACE_MACHINE.word_probability(["a", None]) == pytest.approx(0.3)
    actual = TRACE_MACHINE.word_probabilities(2)
    assert actual[(None,)] == pytest.approx(0.2)
    assert sum(actual.values()) == pytest.approx(1)


def test_distance_between_coins_is_jensen_shannon_divergence():
    expected = compute_entropy([0.4, 0.6]) - (1 + compute_entropy([0.3, 0.7])) / 2
    assert pfsa.distance(pfsa.process("coin"), pfsa.process("biased coin")) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("alphabet", "expected"), [("01", 0), ("1x", 0.5), ("xy", 1)])
def test_distance_matches_symbols_by_label(alphabet, expected):
    other = pfsa.PFSA([[0, 0]], [[0.5, 0.5]], alphabet)
    assert pfsa.distance(pfsa.process("coin"), other) == pytest.approx(expected)


@quickly
@given(draw_machine(), draw_machine())
def test_distance_is_symmetric_and_bounded(a, b):
    assert 0 <= pfsa.distance(a, b) == pfsa.distance(b, a) <= 1


def test_distance_aligns_non_synchronising_models():
    model = pfsa.process("mod 3")
    rotated = pfsa.PFSA(model.transitions, np.roll(model.probabilities, 1, 0))
    assert pfsa.distance(model, rotated) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pfsa.process("Ising"), "No process is called"),
        (lambda: pfsa.random_machine(0), "`states` must be"),
        (lambda: pfsa.distance(TRACE_MACHINE, pfsa.process("H")), "cannot be compared"),
        (lambda: pfsa.process("H").block_entropies(-1), "`length` must be"),
    ],
)
def test_measures_reject_invalid_arguments(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
