"""The HMM as a member of an ensemble, and as a suggestion beside a deterministic machine."""

import json
import pickle

import numpy as np
import pytest
from command_line import run_pfsa

import pfsa
from pfsa._utils.validation import InputError
from pfsa.learners.hmm.recommendation import find_hmm_advantage
from pfsa.learners.hmm.search import HMMSearch
from pfsa.sequences.encoding import encode_sequences

TRANSITIONS = 0.94 * np.eye(3) + 0.02
EMISSIONS = 0.55 * np.eye(3) + 0.15
STREAM_SOURCE = pfsa.HMM(TRANSITIONS, EMISSIONS)
TRACE_SOURCE = pfsa.HMM(TRANSITIONS, np.c_[0.96 * EMISSIONS, [0.04] * 3], traces=True)


@pytest.fixture(scope="module", params=[(STREAM_SOURCE, 8000), (TRACE_SOURCE, 400)])
def problem(request):
    source, size = request.param
    ensemble = pfsa.learn_ensemble(source.sample(size), traces=source.traces, max_states=4)
    return source, ensemble, source.sample(size, seed=1)


def test_ensemble_is_near_optimal_on_hidden_source(problem):
    source, ensemble, test = problem
    assert ensemble.weights[-1] > 0.5
    assert "an HMM of" in repr(ensemble)
    assert ensemble.log_loss(test) < source.log_loss(test) + 0.006


@pytest.mark.filterwarnings("ignore:The model has never seen")
def test_hmm_expert_agrees_with_hmm_and_with_forecasts(problem):
    _, ensemble, _ = problem
    labels = [0, 0, 1, None, 2, 7, 2, 1]
    codes = np.array([ensemble.symbol_table.label_to_code.get(x, -1) for x in labels])
    codes[5] = ensemble.symbol_table.unknown_code
    probabilities = ensemble.stream().compute_expert_probabilities(codes)[:, -1]
    assert probabilities == pytest.approx(
        np.nan_to_num(2 ** -ensemble.hmm.surprise(labels)[:8], nan=1)
    )
    forecasts = ensemble.predict_proba(codes[:3])
    assert forecasts.sum(1) == pytest.approx(1)
    assert forecasts[range(3), codes[:3]] == pytest.approx(2 ** -ensemble.surprise(codes[:3])[:3])


def test_samples_follow_forecasts(problem):
    source, ensemble, test = problem
    assert source.log_loss(ensemble.sample(len(test))) == pytest.approx(source.log_loss(test), 0.04)


def test_hmm_expert_is_saved_and_validated(problem, tmp_path):
    _, ensemble, test = problem
    path = tmp_path / "ensemble.json"
    ensemble.save(path)
    for copy in pfsa.load(path), pickle.loads(pickle.dumps(ensemble)):
        assert copy.log_loss(test) == pytest.approx(ensemble.log_loss(test), rel=1e-12)
    saved = json.loads(path.read_text())
    saved["hmm"]["alphabet"] = [0, 1, 5]
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match='"hmm"'):
        pfsa.load(path)


def test_hmm_is_rejected_early_on_long_repeats(monkeypatch):
    rounds = []
    run_round = HMMSearch.run_round
    monkeypatch.setattr(HMMSearch, "run_round", lambda search: rounds.append(run_round(search)))
    rng = np.random.default_rng(0)
    motifs = rng.integers(6, size=(5, 200))
    data = motifs[rng.integers(5, size=60)].ravel()
    assert pfsa.learn_ensemble(data, max_states=2).hmm is None
    assert 1 <= len(rounds) <= 3


def test_command_and_report_suggest_smaller_hmm(tmp_path):
    data = STREAM_SOURCE.sample(20_000)
    path = tmp_path / "data.txt"
    path.write_text("".join(map(str, data)))
    expected = "A hidden Markov model of 3 states is smaller"
    assert expected in run_pfsa("learn", path).err
    assert any(expected in finding for finding in pfsa.make_report(data).findings)


def test_no_hmm_is_suggested_for_deterministic_source():
    data = encode_sequences(pfsa.random_machine(10, 4).sample(20_000))
    machine = pfsa.learn(data)
    assert machine.n_states >= 8
    assert find_hmm_advantage(machine, data) is None
