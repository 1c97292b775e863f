"""The solvers and objectives of the predictor search, against exhaustive enumeration."""

from collections import Counter
from itertools import islice, product, repeat, takewhile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    EVEN,
    HIDDEN,
    compute_min_error,
    count_outputs,
    enumerate_tables,
    fast_settings,
    machine_lists,
)

import pfsa
from pfsa.automata.cost_to_go import DISCOUNT
from pfsa.prediction.search import portfolio
from pfsa.prediction.search.annealing import anneal_tables
from pfsa.prediction.search.branch_and_bound import N_SHARDS, SearchShard
from pfsa.prediction.search.empirical import MAX_SCALAR_TABLES, EmpiricalError
from pfsa.prediction.search.policy_iteration import (
    _compute_target_costs,
    _encode_unscored,
    iterate_policy,
)
from pfsa.prediction.search.problem import build_source_problem
from pfsa.prediction.sources import ScoringWindow

WINDOWS = [ScoringWindow(), ScoringWindow(30), ScoringWindow(25, 10), ScoringWindow(140)]
MACHINES = [pfsa.Mealy.random(7, seed) for seed in range(6)]
MIXTURE = pfsa.Mixture(MACHINES[:3])
SOURCES = [
    *MACHINES,
    MIXTURE,
    pfsa.random_machine(6),
    pfsa.process("rrxor"),  # Periodic, and it starts in any phase.
    pfsa.PFSA([[1, -1], [2, -1], [-1, 0]], [[1, 0], [1, 0], [0, 1]]),
]


def build_problem(machine, window):
    return build_source_problem(machine.automaton, window, 1e6)


def enumerate_canonical_tables(n_states):
    graph = build_problem(EVEN, ScoringWindow()).relaxations[-1].graph
    shards = [SearchShard(graph, n_states, index) for index in range(N_SHARDS)]
    return np.concatenate([shard.find_candidates(1.0, 10**9, 6000) for shard in shards])


@pytest.fixture
def disable_heuristics(monkeypatch):
    """Make branch and bound find every optimum itself."""
    monkeypatch.setattr(portfolio, "anneal_tables", lambda objective, tables: repeat(tables[0]))
    monkeypatch.setattr(portfolio, "iterate_policy", lambda objective, table: repeat(table))


@fast_settings
@given(machine_lists, st.integers(1, 3), st.integers(0, 3))
def test_best_predictor_matches_enumeration_at_a_horizon(members, n_states, warmup):
    best = pfsa.best_predictor(pfsa.Mixture(members), n_states, horizon=5, warmup=warmup)
    expected = compute_min_error(count_outputs(members, 5), n_states, warmup=warmup)
    assert best.proved
    assert best.error == pytest.approx(expected)


@pytest.mark.usefixtures("disable_heuristics")
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("source", SOURCES)
def test_branch_and_bound_never_prunes_the_optimum(source, window):
    tables = enumerate_canonical_tables(4)
    best = pfsa.best_predictor(source, 4, window.horizon, window.warmup)
    assert best.proved
    expected = build_problem(source, window).objective.compute_errors(tables).min()
    assert best.error == best.lower_bound == pytest.approx(expected, abs=1e-11)
    if not window.warmup:
        assert pfsa.average_error(best.predictor, source, window.horizon) == pytest.approx(expected)


def test_branch_and_bound_visits_each_table_once_up_to_renumbering():
    tables = enumerate_canonical_tables(4)
    assert len(np.unique(tables, axis=0)) == len(tables)
    assert np.bincount(tables.max((1, 2))).tolist() == [1, 12, 216, 5248]


@pytest.mark.parametrize("window", [ScoringWindow(), ScoringWindow(30), ScoringWindow(10**7)])
def test_analytic_error_minimizes_over_predictions(window, rng):
    tables = rng.integers(3, size=(4, 3, 2), dtype="u1")
    actual_errors = build_problem(MIXTURE, window).objective.compute_errors(tables)
    for table, actual in zip(tables, actual_errors, strict=True):
        candidates = [pfsa.Predictor(table, guess) for guess in product((0, 1), repeat=3)]
        errors = [
            pfsa.average_error(candidate, MIXTURE, window.horizon) for candidate in candidates
        ]
        assert actual == pytest.approx(min(errors))


@fast_settings
@given(st.lists(st.sampled_from([0, 1, 1, 2, 0, None]), max_size=150), st.integers(0, 3))
def test_best_predictor_matches_enumeration_on_a_sequence(prefix, warmup):
    seq = [*prefix, 0, 1, 2, 1]
    best = pfsa.best_predictor(seq, 2, warmup=warmup)
    assert best.proved
    assert best.error == pytest.approx(compute_min_error(Counter([tuple(seq)]), 2, 3, warmup))


def test_empirical_error_is_equal_in_simd_and_scalar_passes(rng):
    codes = rng.choice(4, 5000, p=[0.6, 0.2, 0.19, 0.01]).astype(np.uint8)
    objective = EmpiricalError(codes, rng.random(5000) < 0.9, 3)
    tables = rng.integers(5, size=(600, 5, 3)).astype(np.uint8)
    expected = np.hstack([objective.compute_errors(table[None]) for table in tables[::50]])
    assert np.array_equal(objective.compute_errors(tables)[::50], expected)


@pytest.mark.parametrize("n_states", [1, 2, 3])
def test_empirical_lower_bound_is_valid_and_positive(n_states):
    objective = EmpiricalError(HIDDEN.sample(400).astype(np.uint8), np.ones(400, bool), 2)
    tables = np.array([*enumerate_tables(n_states)], np.uint8)
    assert 0 < objective.compute_lower_bound(n_states) <= objective.compute_errors(tables).min()


def test_annealing_finds_the_predictor_of_a_periodic_source():
    objective = build_problem(pfsa.Mealy.ring("0001011"), ScoringWindow()).objective
    *_, table = islice(anneal_tables(objective, np.zeros((1, 7, 2), np.uint8)), 30)
    assert objective.compute_errors(table[None])[0] == pytest.approx(0)


def test_target_costs_equal_the_discounted_errors_after_one_retargeted_step(rng):
    table = rng.integers(3, size=(3, 4), dtype="u1")
    predictions = rng.integers(4, size=3)
    codes = rng.choice(5, 60, p=[0.4, 0.3, 0.15, 0.1, 0.05]).astype(np.uint32)
    is_scored = (rng.random(60) < 0.8) & (codes < 4)
    objective = EmpiricalError(codes, is_scored, 4)
    cells = np.empty(60, np.uint32)
    counts = objective.count_transitions(table, cells)
    states = [0]
    for code in codes:
        states.append(table[states[-1], code] if code < 4 else 0)
    expected = np.zeros((3, 4, 3))
    for i, target in product(np.flatnonzero(codes < 4), range(3)):
        state = target
        for j in takewhile(lambda j: codes[j] < 4, range(i + 1, 60)):
            is_wrong = is_scored[j] and predictions[state] != codes[j]
            expected[states[i], codes[i], target] += is_wrong * DISCOUNT ** (j - i - 1)
            state = table[state, codes[j]]
    actual = _compute_target_costs(table, predictions, _encode_unscored(objective), cells)
    assert actual == pytest.approx(expected)
    simd_batch = np.tile(table, (MAX_SCALAR_TABLES + 1, 1, 1))
    frequencies = objective.compute_frequencies(simd_batch, None)[0]
    assert counts / is_scored.sum() == pytest.approx(frequencies)


def test_policy_iteration_partitions_a_large_alphabet(rng):
    contexts = rng.integers(4, 60, size=3000)
    codes = np.column_stack([contexts, contexts % 4]).ravel()  # Each determines the next symbol.
    objective = EmpiricalError(codes, np.arange(6000) % 2 == 1, 60)
    *_, table = islice(iterate_policy(objective, np.zeros((4, 60), np.uint8)), 10)
    assert objective.compute_errors(table[None])[0] == 0


@pytest.mark.parametrize("horizon", [None, 5000])
def test_error_curve_reports_exact_errors_for_a_large_source(horizon):
    source = pfsa.random_machine(600, 5)
    for point in pfsa.error_curve(source, 3, horizon, seconds=0.3).points:
        expected = pfsa.average_error(point.predictor, source, horizon)
        assert point.lower_bound <= point.error == pytest.approx(expected, abs=1e-11)


def test_raised_lower_bound_lies_between_the_bayes_error_and_the_optimum():
    source = pfsa.random_machine(12, seed=1)
    problem = build_problem(source, ScoringWindow(30))
    optimum = pfsa.best_predictor(source, 4, 30).error
    solver = portfolio.SolverPortfolio(problem, 1)
    for n_states in 2, 3, 4:
        solver = portfolio.SolverPortfolio(problem, n_states, solver)
    for _ in solver._raise_lower_bound():
        pass
    assert problem.bayes_error.upper < solver.lower_bound <= optimum + 1e-12


def test_best_predictor_is_not_proved_after_a_timeout(rng):
    seq = rng.integers(2, size=2000)
    best = pfsa.best_predictor(seq, 12, seconds=0.2)
    assert not best.proved
    assert 0 < best.lower_bound < best.error == pytest.approx(best.predictor.error(seq))
    assert best.predictor.n_states <= 12


def test_best_predictor_scores_all_of_a_subsampled_sequence():
    seq = pfsa.Mealy.ring("00101").sample(200_000)
    seq[100_000] ^= 1
    best = pfsa.best_predictor(seq, 3)
    assert best.proved
    assert best.error == pytest.approx(best.predictor.error(seq))


def test_best_predictor_is_independent_of_the_thread_count(monkeypatch):
    results = set()
    for thread_count in "1", "3":
        monkeypatch.setenv("NUMBA_NUM_THREADS", thread_count)
        results.add(repr(pfsa.best_predictor(pfsa.random_machine(9), 4, 20, seconds=600)))
    assert len(results) == 1


def test_error_curve_of_all_two_state_machines_has_the_known_values():
    curve = pfsa.error_curve(pfsa.all_mechanisms(2), 4)
    errors = [point.error for point in curve.points if point.proved]
    assert errors == pytest.approx([1 / 2, 65 / 192, 157 / 512, 7621 / 26880])
    assert curve.floor == pytest.approx([53 / 192] * 2)


def test_error_curve_from_data_reaches_the_bayes_error():
    curve = pfsa.error_curve("abac" * 500, 4)
    assert [point.error for point in curve.points] == pytest.approx([0.5, 0.25, 0.25, 0], abs=1e-3)
    assert curve.floor == pytest.approx([0, 0])
    assert curve.points[-1].predictor.error("abac" * 500) < 0.01


def test_best_predictor_predicts_the_end_of_a_trace():
    traces = ["ab", "ab", "ab"]
    for source_or_data in traces, pfsa.learn(traces * 50, traces=True):
        best = pfsa.best_predictor(source_or_data, 3, traces=True)
        assert best.predictor.guess.tolist() == ["a", "b", None]
        assert best.error == best.predictor.error(traces) == 0


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (EVEN, {"states": 65}, "from 1 to 64"),
        (EVEN, {"states": 0}, "from 1 to 64"),
        (EVEN, {"states": 2, "horizon": 10**10}, "horizon"),
        (EVEN, {"states": 2, "horizon": 4, "warmup": 4}, "horizon"),
        (EVEN, {"states": 2, "seconds": -1}, "seconds"),
        ("0101", {"states": 2, "horizon": 5}, "past the end"),
        ("0101", {"states": 2, "warmup": 4}, "no symbols"),
        ([], {"states": 2}, "no symbols"),
        (np.arange(5000), {"states": 20}, "limited"),
    ],
)
def test_best_predictor_rejects_invalid_arguments(source, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.best_predictor(source, **options)
