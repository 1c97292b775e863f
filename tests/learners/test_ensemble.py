"""The ensemble learner and the ensembles that it returns."""

import json
import pickle

import numpy as np
import pytest
from text_generators import sample_unsegmented_text, sample_words

import pfsa
from pfsa._utils.validation import InputError
from pfsa.automata.backoff import compute_symbol_probability, find_backoff_entry
from pfsa.sequences import subsampling

STREAM = sample_unsegmented_text(60, seed=1)
TRACES = sample_words(30, seed=1)


@pytest.fixture(scope="module")
def stream_ensemble():
    return pfsa.learn_ensemble(sample_unsegmented_text(600), max_states=6)


@pytest.fixture(scope="module")
def trace_ensemble():
    return pfsa.learn_ensemble(sample_words(600), traces=True, max_states=6)


def test_ensemble_beats_one_machine_on_nonstationary_source():
    train = np.append(7 - sample_unsegmented_text(300), sample_unsegmented_text(100))
    test = sample_unsegmented_text(1000, seed=1)
    assert pfsa.learn_ensemble(train).log_loss(test) < 0.98 * pfsa.learn(train).log_loss(test)


def test_ensemble_is_near_optimal_on_small_source():
    even = pfsa.PFSA([[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]])
    test = even.sample(5000, seed=1)
    assert pfsa.learn_ensemble(even.sample(3000)).log_loss(test) < 1.01 * even.log_loss(test)


def test_fixed_share_matches_naive_implementation(stream_ensemble):
    probabilities = stream_ensemble.stream().compute_expert_probabilities(STREAM)
    prior = stream_ensemble.weights
    tree = stream_ensemble.trees[0]
    row = 1
    weight = prior
    for code, (mixed, *expert_probabilities) in zip(STREAM, probabilities, strict=True):
        assert expert_probabilities[1] == pytest.approx(
            compute_symbol_probability(tree.backoff_model, row, code)
        )
        assert mixed == pytest.approx(weight @ expert_probabilities)
        row = tree.target[find_backoff_entry(tree.backoff_model, row, code)]
        weight = (
            1 - stream_ensemble.switch
        ) * weight * expert_probabilities / mixed + stream_ensemble.switch * prior


def test_scores_forecasts_and_any_chunking_agree(stream_ensemble):
    surprisals = stream_ensemble.surprise(STREAM)
    forecasts = stream_ensemble.predict_proba(STREAM)
    assert np.allclose(forecasts.sum(1), 1)
    assert np.allclose(surprisals, -np.log2(forecasts[np.arange(len(STREAM)), STREAM]))
    assert stream_ensemble.log_loss(STREAM) == pytest.approx(surprisals.mean())
    stream = stream_ensemble.stream()
    chunk_surprisals = [stream.update(chunk) for chunk in np.split(STREAM, [1, 1, 8, 100])]
    assert np.array_equal(np.concatenate(chunk_surprisals), surprisals)
    assert np.allclose(stream.predict_proba(), forecasts[-1])


def test_scoring_does_not_update_ensemble(stream_ensemble, trace_ensemble):
    repeated = stream_ensemble.surprise([*STREAM.tolist(), None, *STREAM.tolist()])
    assert np.isnan(repeated[len(STREAM)])
    assert np.array_equal(repeated[: len(STREAM)], repeated[len(STREAM) + 1 :])
    separate = np.concatenate([trace_ensemble.surprise(trace) for trace in TRACES])
    assert trace_ensemble.log_loss(TRACES) == pytest.approx(separate.mean(), rel=1e-12)


def test_unknown_symbol_has_high_finite_surprisal(stream_ensemble):
    with pytest.warns(UserWarning, match="99"):
        surprisals = stream_ensemble.surprise([1, 2, 99, 1])
    assert np.isfinite(surprisals).all()
    assert surprisals.argmax() == 2


def test_samples_follow_the_forecasts(stream_ensemble, trace_ensemble):
    sample = stream_ensemble.sample(20_000)
    observed = np.eye(8)[sample]
    expected = stream_ensemble.predict_proba(sample)[:-1]
    assert np.allclose(observed.mean(0), expected.mean(0), atol=0.01)
    assert (observed * expected).sum(1).mean() == pytest.approx(
        (expected**2).sum(1).mean(), abs=0.01
    )
    assert np.array_equal(sample[:50], stream_ensemble.sample(20_000)[:50])
    traces = trace_ensemble.sample(300)
    vocabulary = {tuple(word) for word in sample_words(600)}
    assert len(traces) == 300
    assert np.mean([tuple(trace) in vocabulary for trace in traces]) > 0.8


def test_forecast_marginalizes_over_first_step(trace_ensemble):
    prefix = TRACES[0][:2].tolist()
    first, second = trace_ensemble.forecast(prefix, steps=2)
    conditional = [
        *(trace_ensemble.predict_proba([*prefix, symbol])[-1] for symbol in range(8)),
        np.eye(9)[8],
    ]
    assert np.allclose(first, trace_ensemble.predict_proba(prefix)[-1])
    assert np.allclose(second, first @ conditional, atol=0.04)


def test_ensemble_round_trips_through_json_and_pickle(trace_ensemble, tmp_path):
    trace_ensemble.save(tmp_path / "e.json")
    for copy in pfsa.load(tmp_path / "e.json"), pickle.loads(pickle.dumps(trace_ensemble)):
        assert copy.log_loss(TRACES) == trace_ensemble.log_loss(TRACES)
        assert repr(copy) == repr(trace_ensemble)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda saved: saved["weights"].pop(),
        lambda saved: saved.update(switch=2),
        lambda saved: saved["trees"][0]["target"].__setitem__(0, 10**9),
        lambda saved: saved["trees"][0]["rows"]["parent"].__setitem__(0, 1),
    ],
)
def test_load_rejects_corrupt_ensemble(stream_ensemble, tmp_path, corrupt):
    path = tmp_path / "e.json"
    stream_ensemble.save(path)
    saved = json.loads(path.read_text())
    corrupt(saved)
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"e\.json"):
        pfsa.load(path)


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize(
    "data",
    [["a"], ["a" * 500], ["ab" * 200, "", "c"], ["c", "ab" * 200], [[*"ab" * 100, *[None] * 99]]],
    ids=["one symbol", "constant", "long first", "long last", "gaps last"],
)
def test_degenerate_data_gives_normalized_forecasts(data, traces):
    forecasts = pfsa.learn_ensemble(list(map(list, data)), traces=traces).predict_proba("aa")
    assert np.allclose(forecasts.sum(1), 1)
    assert forecasts.min() > 0


def test_expired_timeout_gives_ensemble_without_trees():
    ensemble = pfsa.learn_ensemble(STREAM, seconds=1e-9)
    assert ensemble.trees == []
    assert ensemble.log_loss(STREAM) == pytest.approx(ensemble.machine.log_loss(STREAM))


def test_ensemble_learns_large_alphabet_from_subsample(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_SUBSAMPLE_SIZE", 8000)
    train, test = (sample_words(3000, seed, letters=5000, vocabulary=150) for seed in (0, 1))
    ensemble = pfsa.learn_ensemble(train, traces=True, alphabet=range(5000))
    assert ensemble.log_loss(test) < pfsa.dmarkov(train, history=0, traces=True).log_loss(test) / 4
