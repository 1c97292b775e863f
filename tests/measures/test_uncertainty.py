import numpy as np
import pytest
from scipy import stats
from small_machines import TRACE_MACHINE, sample_subjects

import pfsa
from pfsa.stats.contingency import run_independence_tests

H = pfsa.process("H")


def test_intervals_match_scipy_wilson_intervals():
    model = pfsa.dmarkov("a" * 7 + "b" * 3, 0, alphabet="abc")
    low, high = model.intervals(0.9)
    for column, count in enumerate([7, 3, 0]):
        expected = stats.binomtest(count, 10).proportion_ci(0.9, "wilson")
        assert [low[0, column], high[0, column]] == pytest.approx([*expected])


@pytest.mark.parametrize("name", ["H", "even"])  # The even process has its maximum entropy rate.
def test_entropy_rate_interval_has_nominal_coverage(name):
    source = pfsa.process(name)
    models = (source.refit(source.sample(1000, seed=seed)) for seed in range(100))
    low, high = np.transpose([model.entropy_rate_interval(0.8) for model in models])
    assert 0.7 <= np.mean((low <= source.entropy_rate()) & (source.entropy_rate() <= high)) <= 0.92


def test_only_clustered_intervals_cover_heterogeneous_subjects():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(30):
        data = sample_subjects(H, 8, 2000, 0.08, rng)
        model = H.refit(data)
        limits = model.intervals(), model.intervals(data=data)
        expected = H.probabilities
        covered.append([(low <= expected) & (expected <= high) for low, high in limits])
    by_symbol, by_sequence = np.mean(covered, (0, 2, 3))
    assert by_symbol < 0.6
    assert by_sequence > 0.88


def test_intervals_treat_subject_as_one_cluster():
    data = sample_subjects(H, 6, 500, 0.1, np.random.default_rng(1))
    concatenated = [[*sequence.tolist(), None, *sequence.tolist()] for sequence in data]
    actual = H.intervals(data=data * 2, subjects=[*"abcdef"] * 2)
    np.testing.assert_allclose(actual, H.intervals(data=concatenated))


def test_independence_test_matches_scipy():
    table = np.random.default_rng(0).integers(20, 60, (3, 4))
    row, column = np.indices(table.shape).reshape(2, -1)
    statistic, degrees_of_freedom = run_independence_tests(
        0 * row, row, column, table.ravel(), pool_rows=True
    )
    expected = stats.chi2_contingency(table)
    assert statistic == pytest.approx(expected.statistic * (1 - 1 / table.sum()))
    assert degrees_of_freedom == expected.dof


@pytest.mark.parametrize(("source", "n"), [(H, 2000), (TRACE_MACHINE, 500)])
def test_check_gives_uniform_p_values_for_true_model(source, n):
    p_values = [source.check(source.sample(n, seed=seed)).p_value for seed in range(40)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_check_gives_uniform_p_values_on_short_sequences():
    samples = (H.sample(12_000, seed=seed).reshape(-1, 30)[:, :8] for seed in range(40))
    assert stats.kstest([H.check(data).p_value for data in samples], "uniform").pvalue > 0.01


def test_check_rejects_markov_chain_fitted_to_h():
    data = H.sample(30_000)
    assert pfsa.dmarkov(data, 2).check(data).p_value < 1e-3


def test_check_reports_worst_context():
    data = pfsa.process("golden mean").sample(3000)
    result = pfsa.dmarkov(data, 0).check(data)
    assert result.state == 0
    assert result.history == (0,)
    assert result.symbol == 1
    assert result.observed == 1.0
    assert "in state 0 after 0, 1 follows 100.0%" in str(result)


def test_check_rejects_wrong_probabilities_and_impossible_symbols():
    result = pfsa.process("coin").check(pfsa.process("biased coin").sample(1000))
    assert result.p_value < 1e-9
    assert result.history == ()
    assert result.symbol == 1
    assert pfsa.process("golden mean").check([1, 0, 0, 1]).p_value == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: H.intervals(), "has no counts"),
        (lambda: H.intervals(95), "between 0 and 1"),
        (lambda: H.intervals(data=[0, 1, 0]), "at least two"),
        (lambda: H.intervals(subjects="ab"), "`subjects` requires `data`"),
        (lambda: H.intervals(data=[[1], [1]]), "too short"),
        (lambda: H.check([1]), "too short"),
    ],
)
def test_intervals_and_check_reject_invalid_arguments(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
