"""Data on which a learner with default settings could return a badly wrong model."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.learners import ensemble
from pfsa.learners.duplicates import remove_duplicates
from pfsa.learners.periodic import find_cycle


def repeat_sequences(sequences, counts):
    counts = np.broadcast_to(counts, len(sequences))
    return [
        sequence for sequence, count in zip(sequences, counts, strict=True) for _ in range(count)
    ]


def count_after_deduplication(sequences, traces):
    return remove_duplicates(encode_for_learning(sequences, traces)).n_sequences


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize(
    ("alphabet_size", "length", "counts"),
    [
        (4, 100, [3] * 10),
        (4, 100, [1, 2, 5, 9, 17, 30, 44, 59]),
        (4, 100, [50] + [1] * 9),
        (4, 15, [20] * 3),
        (2, 22, [50] * 6),
        (400, 10, [4] * 10),
    ],
)
def test_remove_duplicates_drops_copies(alphabet_size, length, counts, traces):
    sequences = np.random.default_rng(0).integers(alphabet_size, size=(len(counts), length))
    assert count_after_deduplication(repeat_sequences(sequences, counts), traces) == len(counts)


@pytest.mark.parametrize("learner", [pfsa.learn, pfsa.learn_ensemble])
def test_learner_does_not_overfit_duplicates(learner):
    rng = np.random.default_rng(0)
    model = learner(3 * list(rng.integers(4, size=(10, 100))))
    assert model.log_loss(rng.integers(4, size=2000)) < 2.05


def test_ensemble_recognises_copies_whatever_switch_probability_was_fitted(monkeypatch):
    fit_mixture = ensemble._fit_mixture
    monkeypatch.setattr(
        ensemble, "_fit_mixture", lambda *x: fit_mixture(*x)._replace(switch_probability=0.9)
    )
    sequences = list(np.random.default_rng(0).integers(4, size=(20, 100)))
    assert pfsa.learn_ensemble(3 * sequences).log_loss(sequences) < 0.3


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize("counts", [100, [300, 41, 7]])
def test_remove_duplicates_keeps_log_variants(counts, traces):
    log = repeat_sequences([list("abcdefgh"), list("abdcefh"), list("axyh")], counts)
    assert count_after_deduplication(log, traces) == len(log)


def test_remove_duplicates_keeps_independent_traces():
    rng = np.random.default_rng(0)
    traces = [rng.integers(3, size=length) for length in rng.geometric(0.25, 3000)]
    assert count_after_deduplication(traces, True) > 0.998 * len(traces)


def test_loss_does_not_increase_with_max_states():
    rng = np.random.default_rng(0)
    weights = np.arange(1, 401) ** -1.3
    draws = rng.choice(400, 20_001, p=weights / weights.sum())
    train, test = np.split((draws[1:] + 7 * draws[:-1] * (draws[1:] % 2)) % 400, 2)
    models = [pfsa.learn(train, alphabet=range(400), max_states=size) for size in (2, 3, 8, 16)]
    assert np.diff([model.log_loss(test) for model in models]).max() < 0.02


@pytest.mark.parametrize(
    "period",
    [np.random.default_rng(0).integers(2, size=300), np.arange(60) // 59, np.arange(500)],
)
@pytest.mark.parametrize("phases", [[0], [0, 7, 31]])
def test_periodic_data_gives_a_deterministic_cycle(period, phases):
    data = [np.tile(period, 5)[phase:] for phase in phases]
    model = pfsa.learn(data)
    assert model.n_states == len(model.edges.state) == len(period)
    assert model.log_loss(np.tile(period, 20)[11:]) < 0.02


def test_find_cycle_rejects_one_deviating_symbol():
    data = np.arange(400_000) % 7
    data[-5] = 6 - data[-5] + (data[-5] == 3)
    assert find_cycle(encode_for_learning(data), None) is None


@pytest.mark.parametrize("seed", range(2))
def test_learn_captures_slow_regimes_with_any_seed(seed):
    probabilities = np.tile([0.42, 0.58], 4).repeat(2500)
    train, test = (np.random.default_rng(0).random((2, 20_000)) < probabilities).astype(int)
    assert pfsa.learn(train, seed=seed).log_loss(test) < 0.99


@pytest.mark.parametrize(
    "convert",
    [np.array, np.ma.array, pd.DataFrame, lambda x: [x], lambda x: da.from_array(x, chunks=250)],
)
@pytest.mark.parametrize("learner", [pfsa.learn, pfsa.dmarkov, pfsa.learn_ensemble])
def test_learner_treats_column_vector_as_one_sequence(learner, convert):
    data = np.arange(600) % 3
    column = convert(data[:, None])
    assert learner(column).log_loss(column) == pytest.approx(learner(data).log_loss(data))


def test_one_state_on_a_sparse_alphabet_is_close_to_the_entropy():
    training, test = np.random.default_rng(0).integers(400, size=(2, 1000))
    model = pfsa.learn(training, alphabet=range(400))
    assert model.n_states == 1
    assert model.log_loss(test) < np.log2(400) + 0.1


def test_constant_stream_gives_one_state():
    assert pfsa.learn("a" * 100).n_states == 1
