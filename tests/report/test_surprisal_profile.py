import numpy as np
import pytest

import pfsa
from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa.learners.baselines import compare_with_markov_chains
from pfsa.report.surprisal_profile import analyze_surprisal, score_data

PERSISTENT_MODEL = pfsa.PFSA([[0, 1], [0, 1]], [[0.999, 0.001], [0.2, 0.8]], "ab")


def test_profiles_are_means_of_surprisal_and_occupancy():
    model = pfsa.process("golden mean")
    rows = model.sample(900).reshape(30, 30)
    analysis = analyze_surprisal(
        score_data(model, encode_for_scoring(model.symbol_table, list(rows))), 3
    )
    assert analysis.aligned_profile.mean_surprisal == pytest.approx(
        np.mean([model.surprise(row) for row in rows], 0)
    )
    states = np.array([model.states(row) for row in rows])
    assert analysis.aligned_profile.row_labels == ["0", "1", "unknown"]
    assert analysis.aligned_profile.occupancy == pytest.approx(
        np.array([(states == state).mean(0) for state in (0, 1, -1)])
    )
    overall_profile = analyze_surprisal(
        score_data(model, encode_for_scoring(model.symbol_table, rows.ravel())), 3
    ).overall_profile
    assert overall_profile.mean_surprisal == pytest.approx(
        model.surprise(rows.ravel()).reshape(300, 3).mean(1)
    )


def test_peaks_are_unique_and_in_descending_order():
    data = encode_for_scoring(
        PERSISTENT_MODEL.symbol_table, [list("a" * 50), list("a" * 20 + "b" * 10 + "a" * 30 + "b")]
    )
    peaks = analyze_surprisal(score_data(PERSISTENT_MODEL, data), 8).peaks
    assert [(peak.sequence_index, peak.position, peak.state) for peak in peaks[:2]] == [
        (1, 20, 0),
        (1, 30, 1),
    ]
    assert peaks[0].surprisal == pytest.approx(-np.log2(0.001))


def test_held_out_loss_exposes_overfitting():
    noise = encode_for_learning(np.random.default_rng(0).integers(0, 2, 1000))
    overfitted = pfsa.dmarkov(noise, 8)
    comparison = compare_with_markov_chains(overfitted, noise, {})
    assert overfitted.log_loss(noise) < 0.9 < 1.05 < comparison.model_score.log_loss
    assert (comparison.is_relearned, comparison.gain_sign) == (True, -1)


@pytest.mark.parametrize(("name", "expected_sign"), [("even", 1), ("golden mean", 0)])
def test_true_model_beats_markov_chains_only_if_non_markov(name, expected_sign):
    model = pfsa.process(name)
    comparison = compare_with_markov_chains(
        model, encode_for_scoring(model.symbol_table, model.sample(10_000)), {}
    )
    assert (comparison.is_relearned, comparison.gain_sign) == (False, expected_sign)
