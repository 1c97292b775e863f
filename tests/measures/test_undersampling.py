import numpy as np
import pytest

import pfsa


def build_zipf_distribution(size, exponent):
    weights = np.arange(1.0, size + 1) ** -exponent
    return weights / weights.sum()


def compute_coverage(models, expected):
    intervals = [model.entropy_rate_interval() for model in models]
    return np.mean([low <= expected <= high for low, high in intervals])


@pytest.mark.parametrize(
    ("probabilities", "length"),
    [
        (build_zipf_distribution(1000, 1), 3000),
        (build_zipf_distribution(10_000, 1.2), 1000),
        (build_zipf_distribution(1000, 0), 300),
        (0.02 * 0.98 ** np.arange(2000), 200),
    ],
)
def test_entropy_interval_covers_on_undersampled_alphabets(probabilities, length):
    samples = np.random.default_rng(0).choice(len(probabilities), (30, length), p=probabilities)
    models = (pfsa.dmarkov(sample, 0) for sample in samples)
    assert compute_coverage(models, -probabilities @ np.log2(probabilities)) >= 0.9


def test_entropy_interval_covers_with_several_undersampled_states():
    rng = np.random.default_rng(0)
    rows = [rng.permutation(build_zipf_distribution(100, 1)) for _ in range(10)]
    source = pfsa.PFSA(rng.integers(10, size=(10, 100)), rows)
    models = (source.refit(source.sample(1000, seed)) for seed in range(20))
    assert compute_coverage(models, source.entropy_rate()) >= 0.9


def test_entropy_interval_has_the_asymptotic_width_when_well_sampled():
    probabilities = build_zipf_distribution(50, 1)
    sample = np.random.default_rng(0).choice(50, 20_000, p=probabilities)
    surprisals = -np.log2(probabilities)
    variance = probabilities @ (surprisals - probabilities @ surprisals) ** 2
    low, high = pfsa.dmarkov(sample, 0).entropy_rate_interval()
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(variance / len(sample)), rel=0.05)


@pytest.mark.parametrize("history", [0, 1, 2])
def test_check_reports_the_probability_of_the_model(history):
    source = pfsa.process("H")
    model = pfsa.dmarkov(source.sample(2000, 1), history)
    result = model.check(source.sample(30_000, 2))
    assert result.expected == pytest.approx(model.probabilities[result.state, result.symbol])
    assert f"not the {result.expected:.1%} that the model predicts" in str(result)


def test_check_without_enough_data_does_not_claim_a_fit():
    result = pfsa.dmarkov("abba", 0).check("abba")
    assert result.is_untested
    assert "No goodness-of-fit test was possible" in str(result)
