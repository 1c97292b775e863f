from collections import Counter
from itertools import product

import numpy as np
import pytest
from small_machines import TRACE_MACHINE

import pfsa
from pfsa.automata.sampling import sample_paths

N_SAMPLES = 4000
# After any number of a, either b forever or c forever.
FORK = pfsa.PFSA([[0, 1, 2], [-1, 1, -1], [-1, -1, 2]], [[0.5, 0.1, 0.4], *np.eye(3)[1:]], "abc", 0)


def build_random_model(kind, traces, seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(3 + traces, 2), 4)
    if kind == "PFSA":
        return pfsa.PFSA(rng.integers(4, size=(4, 3)), probabilities, start=0, traces=traces)
    transitions = rng.dirichlet(np.full(4, 0.5), 4)
    return pfsa.HMM(transitions, probabilities, start=rng.dirichlet(np.ones(4)), traces=traces)


def simulate_by_rejection(model, prefix, length):
    """Sample continuations without the `prefix` option. Code 3 is the end of a trace."""
    if model.traces:
        words = [[*trace, 3] for trace in model.sample(8 * N_SAMPLES)]
    else:
        automaton = model.automaton
        rng = np.random.default_rng(0)
        states = rng.choice(model.n_states, 5 * N_SAMPLES, p=automaton.start)
        words = automaton.symbol[sample_paths(automaton, states, length, rng)].tolist()
    return [word[len(prefix) :] for word in words if word[: len(prefix)] == prefix]


def assert_mean(samples, expected):
    error = 4.5 * np.std(samples, axis=0) / np.sqrt(len(samples)) + 1e-3
    assert (abs(np.mean(samples, axis=0) - expected) <= error).all()


@pytest.mark.parametrize(("kind", "traces", "seed"), [*product(["PFSA", "HMM"], [0, 1], [0, 1])])
def test_queries_match_simulation(kind, traces, seed):
    model = build_random_model(kind, bool(traces), seed)
    prefix = [int(model.predict_proba([])[0, :3].argmax())]
    words = simulate_by_rejection(model, prefix, 80)
    for horizon in (3, None) if traces else (3, 20):
        counts = np.array([np.bincount(word[:horizon], minlength=3 + traces) for word in words])
        assert_mean(counts, model.compute_expected_counts(prefix, horizon))
        assert_mean(counts[:, 1] > 0, model.compute_reach_probability(1, prefix, horizon))
    steps = [word.index(1) + 1 for word in words if 1 in word]
    assert_mean(steps, model.compute_first_passage_time(1, prefix, conditional=True))
    if traces:
        assert_mean(list(map(len, words)), model.compute_first_passage_time(None, prefix))
        samples = model.sample(N_SAMPLES, prefix=prefix)
        counts = [np.bincount(trace, minlength=3) for trace in samples]
        assert_mean(counts, model.compute_expected_counts(prefix)[:3])
    else:
        assert_mean(steps, model.compute_first_passage_time(1, prefix))
        first_symbols = [model.sample(1, seed, prefix)[0] for seed in range(150)]
        assert_mean(np.eye(3)[first_symbols], model.predict_proba(prefix)[-1])
    horizon = None if traces else 3
    frequencies = Counter(tuple(word[:-1] if traces else word[:3]) for word in words)
    for symbols, probability in model.find_continuations(3, prefix, horizon):
        assert_mean(np.arange(len(words)) < frequencies[tuple(symbols)], probability)


@pytest.mark.parametrize(("kind", "traces"), [*product(["PFSA", "HMM"], [False, True])])
def test_continuations_match_enumeration(kind, traces):
    model = build_random_model(kind, traces, 2)
    probabilities = {}
    for length in range(5) if traces else [4]:
        for word in product(range(3), repeat=length):
            probabilities[word] = 2 ** -model.surprise([2, *word])[1:5].sum()
    expected = sorted(probabilities.values(), reverse=True)
    actual = model.find_continuations(1000, [2], horizon=4)
    assert [x.probability for x in actual] == pytest.approx(expected)
    assert [probabilities[tuple(x.symbols)] for x in actual] == pytest.approx(expected)
    if traces:
        complete = [x for x in actual if len(x.symbols) < 4]
        assert model.find_continuations(3, [2]) == complete[:3]


def test_equally_probable_continuations_need_no_exhaustive_search():
    coin = pfsa.PFSA([[0, 0, 0]], [[1 / 3] * 3])
    assert [x.probability for x in coin.find_continuations(2, horizon=200)] == pytest.approx(
        [3.0**-200] * 2, rel=1e-9, abs=0
    )


def test_infinite_expectations():
    assert FORK.compute_expected_counts().tolist() == [1, np.inf, np.inf]
    assert FORK.compute_expected_counts("ab").tolist() == [0, np.inf, 0]
    assert FORK.compute_reach_probability("b") == pytest.approx(0.2)
    assert FORK.compute_reach_probability("b", horizon=10**9) == pytest.approx(0.2)
    assert FORK.compute_first_passage_time("b") == np.inf
    assert FORK.compute_first_passage_time("b", "b") == 1
    assert FORK.compute_first_passage_time("b", conditional=True) == pytest.approx(2)
    assert np.isnan(FORK.compute_first_passage_time("b", "c", conditional=True))
    assert TRACE_MACHINE.compute_first_passage_time("a") == np.inf


@pytest.mark.parametrize(("n_states", "expected"), [(500, 2.0**501 - 2), (3000, np.inf)])
def test_first_passage_time_is_exact_for_improbable_paths(n_states, expected):
    transitions = np.c_[np.arange(1, n_states + 1) % n_states, np.zeros((n_states, 2))]
    probabilities = np.array([[0.5, 0.5, 0]] * (n_states - 1) + [[0, 0.5, 0.5]])
    model = pfsa.PFSA(transitions, probabilities, start=0)
    assert model.compute_reach_probability(2) == 1
    assert model.compute_first_passage_time(2) == pytest.approx(expected, rel=1e-12)


def test_learned_model_recovers_from_an_unseen_prefix():
    model = pfsa.dmarkov(["abc"] * 20, 1, traces=True)
    assert model.find_continuations(1, "bb")[0] == (["c"], pytest.approx(1, rel=1e-9, abs=0.1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FORK.compute_reach_probability("z"), "'z' is not in"),
        (lambda: FORK.compute_first_passage_time(None), "None is not in"),
        (lambda: FORK.compute_expected_counts("abc"), "`prefix`.*position 2"),
        (lambda: FORK.sample(3, prefix="bc"), "`prefix`.*position 1"),
        (lambda: FORK.compute_expected_counts(horizon=-1), "horizon"),
        (lambda: FORK.find_continuations(), "need `horizon`"),
        (lambda: pfsa.PFSA([[0]], [[1, 0]], traces=True).sample(1, prefix=[0]), "never end"),
    ],
)
def test_invalid_query_is_rejected(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
