import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from small_machines import (
    TRACE_MACHINE,
    compute_word_probabilities,
    draw_machine,
    enumerate_words,
    quickly,
)

import pfsa
from pfsa.automata import sampling

H = pfsa.process("H")
COIN_PROBABILITIES = [[0.5, 0.5]]
COIN_TABLES = [[0, 0]], COIN_PROBABILITIES


def test_columns_follow_sorted_alphabet():
    model = pfsa.PFSA([[1, 0], [-1, 0]], [[0.25, 0.75], [0, 1]], alphabet=["up", "down"])
    assert model.alphabet == ["down", "up"]
    assert model.transitions.tolist() == [[0, 1], [0, -1]]
    assert model.probabilities.tolist() == [[0.75, 0.25], [1, 0]]
    assert repr(model).splitlines() == [
        "PFSA of a stream, with 2 states and 2 symbols",
        "  0: down -> 0 (0.75), up -> 1 (0.25)",
        "  1: down -> 0 (1)",
    ]


def test_trace_tables_have_end_column():
    assert TRACE_MACHINE.transitions.tolist() == [[1, 0, -1], [1, -1, -1]]
    assert TRACE_MACHINE.probabilities[:, -1].tolist() == [0.2, 0.6]


def test_constructor_normalises_single_precision_rows():
    model = pfsa.PFSA([[0, 0, 0]], np.full((1, 3), 1 / 3, np.float32))
    assert model.probabilities.sum() == pytest.approx(1, abs=1e-15)


def test_repr_truncates_large_model():
    lines = repr(pfsa.random_machine(100, 50)).splitlines()
    assert len(lines) == 14
    assert lines[-1] == "  and 88 more states"


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (([[0, 0], [0, 0]], [[0.5, 0.5], [0.5, 0.4]]), {}, "Row 1 .* sums to 0.9"),
        (([[0, 0]], [[1.5, -0.5]]), {}, "Row 0 .* negative"),
        (([[0, 0]], [[1, np.nan]]), {}, "not a number"),
        *[
            (([[0, target]], COIN_PROBABILITIES), {}, "leads to no state")
            for target in (1, -1, np.inf)
        ],
        *[((table, COIN_PROBABILITIES), {}, "integers") for table in ([[0, 0.5]], [[0]])],
        *[
            ((table, COIN_PROBABILITIES), {}, "table of")
            for table in ([], [[0], [0, 0]], "a", [[10**400]])
        ],
        (([[0]], [[1]]), {"traces": True}, "a column for each symbol"),
        (COIN_TABLES, {"alphabet": "abc"}, "3 symbols and the tables 2"),
        (COIN_TABLES, {"alphabet": "aa"}, "each symbol once"),
        *[
            (COIN_TABLES, {"start": start}, "start")
            for start in (1, -1, "a", [0.5], [np.nan], [[1], [1, 2]])
        ],
        (([[0], [0]], COIN_PROBABILITIES * 2), {"start": [0.5, 0.5], "traces": True}, "one state"),
    ],
)
def test_constructor_rejects_invalid_tables(tables, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.PFSA(*tables, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: H.log_loss([]), "no symbols"),
        (lambda: H.log_loss([None]), "no symbols"),
        (lambda: H.log_loss(3), "not int"),
        (lambda: H.log_loss([0.5]), "0.5 is not an integer"),
        (lambda: H.surprise([[0], [1]]), "one sequence"),
        (lambda: H.forecast([], steps=10**6), "to 100,000"),
        (lambda: H.stream().end(), "Only a model of traces"),
        (lambda: H.refit([1]), "too short"),
        (lambda: H.sample(-1), "must be an integer"),
        (lambda: H.sample(10**12), "must be an integer"),
        (lambda: H.sample(1, seed="a"), "seed"),
        (lambda: pfsa.PFSA([[0]], [[1, 0]], traces=True).sample(1), "never end"),
    ],
)
def test_methods_reject_invalid_arguments(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()


def sample_naively(model, n, seed):
    rng = np.random.default_rng(seed)
    codes = []
    state = rng.choice(model.n_states, p=model.stationary())
    for draw in rng.random(n):
        codes.append(int((model.probabilities[state].cumsum() <= draw).sum()))
        state = model.transitions[state, codes[-1]]
    return codes


@quickly
@given(draw_machine())
def test_sample_matches_naive_sampler(model):
    assert model.sample(200, seed=5).tolist() == sample_naively(model, 200, 5)


def test_sample_carries_state_across_batches():
    model = pfsa.random_machine(30, 300)
    n = sampling.SAMPLING_BATCH_SIZE + 100
    assert model.sample(n).tolist() == sample_naively(model, n, 0)


def test_sample_matches_word_probabilities():
    counts = pfsa.count_words(H.sample(400_000), 4)
    actual = [counts.count(word) / 400_000 for word in enumerate_words(H, 4)]
    assert_allclose(actual, compute_word_probabilities(H, 4), atol=0.003)


def test_sample_matches_trace_probabilities():
    traces = Counter("".join(trace) for trace in TRACE_MACHINE.sample(20_000))
    actual = [traces[trace] / 20_000 for trace in ("", "a", "b", "ba", "ab")]
    assert traces.total() == 20_000
    assert_allclose(actual, [0.2, 0.3, 0.06, 0.09, 0], atol=0.01)


@pytest.mark.parametrize("labels", [[1, "1"], [False, True], ["a\0", "b"], [-1, 2**63]])
def test_sample_preserves_label_types(labels):
    assert set(map(repr, pfsa.PFSA(*COIN_TABLES, labels).sample(50).tolist())) == set(
        map(repr, labels)
    )


def test_sample_depends_only_on_seed():
    assert_array_equal(H.sample(200), H.sample(200, seed=0))
    assert len({H.sample(200, seed=seed).tobytes() for seed in (0, 1, None, None)}) == 4
    assert len(H.sample(0)) == len(TRACE_MACHINE.sample(0)) == 0


def test_refit_counts_only_synchronised_positions():
    data = pfsa.PFSA(H.transitions, [[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]]).sample(5000)
    states = H.states(data)
    counts = np.zeros((3, 2))
    np.add.at(counts, (states[states >= 0], data[states >= 0]), 1)
    refitted = H.refit(data)
    assert_array_equal(refitted.transitions, H.transitions)
    assert_allclose(refitted.probabilities, counts / counts.sum(1, keepdims=True))


def test_refit_keeps_unvisited_states_and_restores_zero_probability_edge():
    degenerate = H.refit([0] * 10)
    assert degenerate.probabilities.tolist() == [[1, 0], *H.probabilities[1:].tolist()]
    assert_allclose(degenerate.refit(H.sample(50_000)).probabilities, H.probabilities, atol=0.02)


def test_refit_counts_trace_ends():
    refitted = TRACE_MACHINE.refit(["a", "baa", ""])
    assert_allclose(refitted.probabilities, [[2 / 4, 1 / 4, 1 / 4], [1 / 3, 0, 2 / 3]])


def test_model_pickles_after_scoring():
    data = H.sample(2000)
    model = pfsa.crissis(data)
    assert model.log_loss(data) == pickle.loads(pickle.dumps(model)).log_loss(data)
