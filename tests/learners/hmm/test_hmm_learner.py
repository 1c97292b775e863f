"""`learn_hmm`, on generated sources whose models are known."""

import numpy as np
import pytest

import pfsa
from pfsa._utils.validation import InputError
from pfsa.learners.hmm import training_data
from pfsa.sequences import subsampling

TRANSITIONS = np.array([[0.95, 0.05], [0.1, 0.9]])
EMISSIONS = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
SOURCE = pfsa.HMM(TRANSITIONS, EMISSIONS, "abc")


def test_ordinary_hmm_is_recovered_with_its_tables():
    model = pfsa.learn_hmm(SOURCE.sample(20_000))
    assert model.transitions == pytest.approx(TRANSITIONS, abs=0.02)
    assert model.emissions == pytest.approx(EMISSIONS, abs=0.02)
    assert model.origin == {"method": "hmm"}


def test_independent_symbols_have_one_state():
    assert pfsa.learn_hmm(np.random.default_rng(0).integers(4, size=3000)).n_states == 1


def test_transitions_depend_on_symbol_where_that_saves_states():
    source = pfsa.process("H")
    model = pfsa.learn_hmm(source.sample(10_000))
    test = source.sample(10_000, seed=1)
    assert (model.n_states, model.transitions) == (3, None)
    assert model.log_loss(test) < source.log_loss(test) + 0.003


def test_traces_give_start_distribution_and_end_probabilities():
    emissions = [[0.9, 0.1, 0.0, 0.0], [0.0, 0.2, 0.5, 0.3]]
    source = pfsa.HMM([[0.8, 0.2], [0, 1]], emissions, start=[0.8, 0.2], traces=True)
    model = pfsa.learn_hmm(source.sample(1500), traces=True)
    assert model.start == pytest.approx([0.8, 0.2], abs=0.03)
    assert model.emissions == pytest.approx(np.array(emissions), abs=0.03)


@pytest.mark.parametrize("n_states", [1, 4])
def test_n_states_is_exact(n_states):
    assert pfsa.learn_hmm(SOURCE.sample(2000), n_states).n_states == n_states


def test_max_states_bounds_model_and_is_recorded():
    model = pfsa.learn_hmm("abcde" * 100, max_states=3)
    assert (model.n_states, model.origin["ended_by"]) == (3, "max_states")


def test_expired_timeout_returns_valid_model():
    model = pfsa.learn_hmm(SOURCE.sample(2000), 3, seconds=1e-9)
    assert (model.n_states, model.origin["ended_by"]) == (3, "seconds")
    assert model.log_loss(SOURCE.sample(100, seed=1)) < 2


def test_result_depends_on_seed_and_not_on_thread_count(monkeypatch):
    monkeypatch.setattr("pfsa.learners.hmm.em.BLOCK_LENGTH", 1024)
    data = SOURCE.sample(3000)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = pfsa.learn_hmm(data).to_json()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    assert pfsa.learn_hmm(data).to_json() == expected
    assert pfsa.learn_hmm(data, seed=1).to_json() != expected


def test_missing_values_and_unused_symbols_add_no_state():
    data = SOURCE.sample(8000).astype(object)
    data[::50] = None
    model = pfsa.learn_hmm(data, alphabet="abcz")
    assert model.emissions == pytest.approx(np.pad(EMISSIONS, [(0, 0), (0, 1)]), abs=0.04)
    assert np.isfinite(model.surprise("zz")).all()


@pytest.mark.parametrize(
    ("data", "traces"), [("a", False), ("aaaa", False), (["a"], True), (["", "ab"], True)]
)
def test_tiny_data_gives_normalized_forecasts(data, traces):
    model = pfsa.learn_hmm(data, traces=traces)
    assert model.predict_proba("a").sum(1) == pytest.approx(1)


def test_pooled_symbols_keep_their_frequencies(monkeypatch):
    monkeypatch.setattr(training_data, "MAX_SYMBOLS", 2)
    data = np.random.default_rng(0).choice(4, 2000, p=[0.1, 0.6, 0.25, 0.05])
    assert pfsa.learn_hmm(data).emissions[0] == pytest.approx(np.bincount(data) / 2000, abs=1e-4)


def test_symbol_outside_subsample_is_counted(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_SUBSAMPLE_SIZE", 4000)
    data = SOURCE.sample(20_000)
    data[1000:2000:20] = "z"
    model = pfsa.learn_hmm(data)
    assert model.counts[model.edges.symbol == 3].sum() == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_states": 0}, "n_states"),
        ({"n_states": 2.5}, "n_states"),
        ({"n_states": 3, "max_states": 2}, "must not exceed"),
        ({"n_states": 200, "alphabet": range(1000)}, "at most 129 for an alphabet of 1,000"),
    ],
)
def test_invalid_state_count_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        pfsa.learn_hmm([0, 1, 0], **options)
