"""Start states for streams that begin similarly."""

import numpy as np
import pytest
from text_generators import encode_data, sample_words

import pfsa
from pfsa.learners.initial_state import fit_start_state, has_initial_symbol_mismatch
from pfsa.sequences import subsampling

TABLES = [[0, 1], [2, 0], [0, 2]], [[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]


def sample_prefixed_words(count, seed):
    """Sample words, each prefixed with a symbol that occurs nowhere else."""
    return [[8, *word] for word in sample_words(count, seed)]


def sample_windows(machine, count=300):
    return [machine.sample(20, seed=seed) for seed in range(count)]


def compute_chain_log_loss(train, test):
    """Score a first-order chain that has a separate distribution for the first symbol."""
    counts = np.full((10, 9), 0.01)
    for sequence in train:
        np.add.at(counts, ([9, *sequence[:-1]], sequence), 1)
    surprisals = -np.log2(counts / counts.sum(1, keepdims=True))
    return np.concatenate([surprisals[[9, *sequence[:-1]], sequence] for sequence in test]).mean()


@pytest.fixture(scope="module")
def learned_model():
    return pfsa.learn(sample_prefixed_words(300, 0))


def test_common_prefix_costs_no_more_than_in_markov_chain(learned_model):
    train = sample_prefixed_words(300, 0)
    test = sample_prefixed_words(300, 1)
    chain_loss = compute_chain_log_loss(train, test)
    assert pfsa.dmarkov(train, history=1).log_loss(test) == pytest.approx(chain_loss, rel=0.01)
    for model in learned_model, pfsa.learn_ensemble(train, max_states=4):
        assert model.log_loss(test) < 0.7 * chain_loss
        assert model.surprise(test[0])[0] < 0.5


def test_gap_resets_to_start_state_in_all_scores(learned_model, tmp_path):
    first, second = sample_prefixed_words(2, 1)
    surprisals = learned_model.surprise([*first, None, *second])
    assert np.array_equal(surprisals[len(first) + 1 :], learned_model.surprise(second))
    assert learned_model.log_loss([first, second]) == pytest.approx(np.nanmean(surprisals))
    forecasts = learned_model.predict_proba(first)
    assert np.allclose(-np.log2(forecasts[np.arange(len(first)), first]), surprisals[: len(first)])
    learned_model.save(tmp_path / "model.json")
    assert np.array_equal(
        pfsa.load(tmp_path / "model.json").surprise(first), surprisals[: len(first)]
    )


def test_stream_with_other_prefix_resynchronizes(learned_model):
    word = sample_words(1, 1)[0].tolist()
    assert learned_model.states(word)[-1] == learned_model.states([8, *word])[-1]


def test_start_state_does_not_change_prefix_cache():
    rng = np.random.default_rng(0)
    model = pfsa.dmarkov([[0] * 9 + rng.integers(2, size=20).tolist() for _ in range(60)], 9)
    without_start = model.from_parts(model.symbol_table, model.edges, None, model.counts)
    assert model.start is not None
    assert model.scorer.tables.prefix_cache.length > 0
    for actual, expected in zip(
        model.scorer.tables.prefix_cache, without_start.scorer.tables.prefix_cache, strict=True
    ):
        assert np.array_equal(actual, expected)
    assert model.states([1, 1, None, 0])[-1] == 0


def test_fit_start_state_finds_common_start():
    data = encode_data(sample_windows(pfsa.PFSA(*TABLES, start=1)))
    machine = pfsa.PFSA(*TABLES).refit(data)
    assert has_initial_symbol_mismatch(data, machine)
    started = fit_start_state(machine, data)
    assert started.start.tolist() == [0, 1, 0]
    assert not has_initial_symbol_mismatch(data, started)


def test_windows_of_one_process_get_no_start():
    data = sample_windows(pfsa.PFSA(*TABLES))
    for model, size in (pfsa.learn(data), 3), (pfsa.dmarkov(data, history=2), 4):
        assert model.start is None
        assert model.n_states == size


def test_one_stream_with_gaps_gets_no_start():
    data = [symbol for word in sample_prefixed_words(100, 0) for symbol in (*word, None)]
    assert pfsa.dmarkov(data, history=1).start is None
    assert pfsa.learn(data, max_states=4).start is None


def test_stream_starts_outside_subsample_are_counted(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_SUBSAMPLE_SIZE", 3000)
    model = pfsa.learn(sample_prefixed_words(2000, 0), alphabet=range(300))
    assert model.counts[model.edges.state == 0].sum() >= 2000
