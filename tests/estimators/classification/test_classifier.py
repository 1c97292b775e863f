import numpy as np
import pandas as pd
import pytest
from signal_generators import (
    generate_checksum_sequences,
    generate_resonant_noise,
    generate_switching_symbols,
    generate_two_pitch_examples,
)

import pfsa
from pfsa.estimators.classification import training


@pytest.fixture(scope="module")
def pitch_classifier():
    return pfsa.Classifier().fit(*generate_two_pitch_examples(np.random.default_rng(1)))


def test_predictions_are_invariant_to_gain_and_offset(pitch_classifier, rng):
    signals, labels = generate_two_pitch_examples(rng)
    assert pitch_classifier.score(signals, labels) == 1
    changed = pitch_classifier.predict_proba(1e-6 * signals + 3)
    np.testing.assert_allclose(changed, pitch_classifier.predict_proba(signals), atol=1e-4)


@pytest.mark.parametrize("speed", [0.95, 1.05])
def test_predictions_are_robust_to_small_speed_change(pitch_classifier, rng, speed):
    signals, labels = generate_two_pitch_examples(rng, n=300)
    stretched = [np.interp(np.arange(0, 299, speed), np.arange(300), x) for x in signals]
    assert pitch_classifier.score(stretched, labels) == 1


def test_speed_augmentation_raises_probability_of_stretched_examples(rng):
    def generate_tones(pitches):
        return np.sin(np.outer(pitches, np.arange(200)) + 7 * rng.random((len(pitches), 1)))

    labels = np.tile([0, 1], 28)
    train = generate_tones(1.0 + 0.3 * labels)
    faster = generate_tones(1.05 * (1.0 + 0.3 * labels))
    probabilities = [
        pfsa.Classifier(speed=x).fit(train, labels).predict_proba(faster) for x in (0, 0.05)
    ]
    unaugmented, augmented = (x[np.arange(56), labels].mean() for x in probabilities)
    assert augmented > max(unaugmented, 0.95)


def test_predict_accepts_variable_lengths_and_missing_values(pitch_classifier, rng):
    signals = [
        generate_resonant_noise(rng, pitch, n)
        for pitch, n in [(0.5, 100), (0.8, 70_000), (0.8, 400)]
    ]
    signals[2][::20] = np.nan
    signals[2][100:200] = np.nan
    assert pitch_classifier.predict(signals).tolist() == ["low", "high", "high"]


def test_signal_without_ngrams_gets_uniform_probabilities(pitch_classifier):
    np.testing.assert_allclose(
        pitch_classifier.predict_proba([[0.5], [], [np.nan] * 9]), 0.5, atol=0.01
    )


def test_amplitude_features_are_selected_if_only_gain_differs(pitch_classifier, rng):
    def generate_scaled_noise():
        return rng.normal(size=(40, 100)) * np.tile([[1], [2]], (20, 1)), np.arange(40) % 2

    classifier = pfsa.Classifier().fit(*generate_scaled_noise())
    assert classifier.amplitude_ and not pitch_classifier.amplitude_
    assert classifier.score(*generate_scaled_noise()) == 1
    assert (
        pfsa.Classifier(amplitude=False)
        .fit(*generate_scaled_noise())
        .score(*generate_scaled_noise())
        < 0.75
    )


def test_constant_signals_are_classified_by_offset():
    classifier = pfsa.Classifier().fit([[0.1] * 30, [0.7] * 30], ["off", "on"])
    assert classifier.predict([[0.7] * 9, [0.1] * 50]).tolist() == ["on", "off"]
    uninformed = pfsa.Classifier().fit(np.ones((4, 30)), [0, 0, 1, 1])
    np.testing.assert_allclose(uninformed.predict_proba(np.ones((1, 30))), 0.5)


@pytest.mark.parametrize("n", [256, 4000])
def test_fit_accepts_one_example_per_class(n, rng):
    classifier = pfsa.Classifier().fit(*generate_two_pitch_examples(rng, each=1, n=n))
    assert classifier.score(*generate_two_pitch_examples(rng)) > 0.9


@pytest.mark.parametrize(("n_examples", "n_classes"), [(20, 2), (40, 4)])
def test_held_out_accuracy_on_noise_is_that_of_guessing(rng, n_examples, n_classes):
    labels = np.arange(n_examples) % n_classes
    fits = (pfsa.Classifier().fit(rng.normal(size=(n_examples, 100)), labels) for _ in range(8))
    assert np.mean([x.accuracy_ for x in fits]) == pytest.approx(1 / n_classes, abs=0.12)


def test_probabilities_are_near_uniform_on_noise(rng):
    classifier = pfsa.Classifier().fit(rng.normal(size=(60, 200)), np.arange(60) % 2)
    assert classifier.predict_proba(rng.normal(size=(50, 200))).max(1).mean() < 0.65


@pytest.mark.parametrize(
    "classes", [(7, -1), (True, False), (0.5, 2.5), ("a", 1), ((1, "x"), (2,))]
)
def test_labels_keep_type_and_value_after_saving(classes, reloaded):
    classifier = reloaded(pfsa.Classifier().fit(["ababab", "aabbaabb"] * 2, classes * 2))
    actual = classifier.predict(["babababa", "bbaabbaab"]).tolist()
    assert [(type(x), x) for x in actual] == [(type(x), x) for x in classes]


def test_explain_identifies_discriminative_channel_and_ngrams(rng, reloaded):
    def generate_tables(n):
        modes = [
            np.array(list("xyz"))[generate_switching_symbols(rng, rate)] for rate in [0.3, 0.6] * n
        ]
        frames = [pd.DataFrame({"noise": rng.normal(size=200), "mode": x}) for x in modes]
        return frames, ["calm", "busy"] * n

    original = pfsa.Classifier().fit(*generate_tables(10))
    classifier = reloaded(original)
    frames, labels = generate_tables(10)
    assert classifier.score([x[["mode", "noise"]] for x in frames], labels) == 1
    np.testing.assert_array_equal(classifier.predict_proba(frames), original.predict_proba(frames))
    explanation = classifier.explain()
    assert explanation.channels["mode"] > 0.8 and next(iter(explanation.lags)) == 1
    bigram = next(x for x in explanation.transitions if x.label == "calm" and len(x.word) == 2)
    assert (bigram.frequency > bigram.elsewhere) == (bigram.word[0] == bigram.word[1])
    assert bigram.machine().probabilities.max() == pytest.approx(0.7, abs=0.05)


def test_channel_pair_features_are_selected_if_only_correlation_differs(rng):
    def generate_correlated_channels():
        first = rng.normal(size=(20, 100))
        second = first * np.tile([[1], [-1]], (10, 1)) + rng.normal(size=(20, 100))
        return np.stack([first, second], 1), np.arange(20) % 2

    classifier = pfsa.Classifier().fit(*generate_correlated_channels())
    assert classifier.score(*generate_correlated_channels()) == 1
    assert next(iter(classifier.explain().channels)) == (0, 1)


def test_sharded_fit_matches_single_fit(monkeypatch, rng):
    signals, labels = generate_two_pitch_examples(rng, each=20)
    unsharded = pfsa.Classifier().fit(signals, labels)
    monkeypatch.setattr(training, "SHARD_SIZE", 15)
    sharded = pfsa.Classifier().fit(signals, labels)
    assert sharded.score(*generate_two_pitch_examples(rng)) == 1
    n_features = sum(sharded._feature_groups[0].feature_counts)
    assert not np.array_equal(sharded.predict_proba(signals), unsharded.predict_proba(signals))
    np.testing.assert_allclose(
        sharded._linear_model.class_frequencies[:, :n_features],
        unsharded._linear_model.class_frequencies[:, :n_features],
        atol=1e-5,
    )


def test_position_of_a_pulse_is_learned_and_explained(rng, reloaded):
    def generate_pulses():
        labels = np.arange(60) % 2
        centers = 70 + 160 * labels + rng.integers(-10, 10, 60)
        pulses = 4 * np.exp(-(((np.arange(300) - centers[:, None]) / 4) ** 2))
        return pulses + rng.normal(size=pulses.shape), labels

    original = pfsa.Classifier().fit(*generate_pulses())
    classifier = reloaded(original)
    signals, labels = generate_pulses()
    assert classifier.score(signals, labels) == 1
    np.testing.assert_array_equal(
        classifier.predict_proba(signals), original.predict_proba(signals)
    )
    assert "of the length" in classifier.explain().transitions[0].feature_name


def test_position_of_a_symbol_is_learned(rng):
    def generate_sequences():
        labels = np.arange(60) % 2
        symbols = rng.integers(3, size=(60, 100))
        symbols[np.arange(60), 20 + 50 * labels + rng.integers(10, size=60)] = 3
        return symbols, labels

    assert pfsa.Classifier().fit(*generate_sequences()).score(*generate_sequences()) == 1


def test_order_of_symbols_is_learned_across_variable_gaps(rng, reloaded):
    def generate_sequences(gaps):
        labels = np.arange(len(gaps)) % 2
        symbols = np.zeros((len(gaps), 100), int)
        starts = rng.integers(20, 70, len(gaps))
        symbols[np.arange(len(gaps)), starts] = 1 + labels
        symbols[np.arange(len(gaps)), starts + gaps] = 2 - labels
        return symbols, labels

    classifier = reloaded(pfsa.Classifier().fit(*generate_sequences(np.repeat([5, 6], 20))))
    assert classifier.score(*generate_sequences(np.full(40, 7))) == 1
    assert any("skipped" in x.feature_name for x in classifier.explain().transitions)


def test_class_machines_separate_sources_with_equal_short_ngrams(rng, reloaded):
    labels = np.arange(48) % 2
    original = pfsa.Classifier().fit(generate_checksum_sequences(rng, labels), labels)
    classifier = reloaded(original)
    symbols = generate_checksum_sequences(rng, labels)
    assert [x.n_states <= 4 for x in classifier.machines_[0]] == [True, True]
    assert classifier.score(symbols, labels) == 1
    np.testing.assert_allclose(classifier.predict_proba(symbols), original.predict_proba(symbols))
    assert np.isfinite(classifier.predict_proba([[], [None, 1, 0]])).all()


def test_class_machines_are_rejected_for_random_labels(rng):
    classifier = pfsa.Classifier().fit(rng.integers(2, size=(60, 100)), np.arange(60) % 2)
    assert not classifier.machines_ and classifier.accuracy_ < 0.7


def test_array_of_strings_is_a_list_of_sequences():
    texts = np.array(["ababab", "aabbaabb"] * 2)
    assert pfsa.Classifier().fit(texts, [0, 1] * 2).predict(texts[:2]).tolist() == [0, 1]


def test_many_distinct_integers_require_numbers_option(rng):
    signals, labels = generate_two_pitch_examples(rng)
    counts = (100 * signals).astype(np.int16)
    with pytest.raises(pfsa.InputError, match="numbers='measurements'"):
        pfsa.Classifier().fit(counts, labels)
    assert pfsa.Classifier(numbers="measurements").fit(counts, labels).score(signals, labels) == 1


@pytest.mark.parametrize(
    ("series", "labels", "message"),
    [
        ([], [], "no examples"),
        ([[], []], [0, 1], "empty"),
        ([0.5, 1.5], [0, 1], "must be a sequence"),
        (["ab", "ba"], [0], "2 examples and 1 label"),
        (["ab", "ba"], None, "a label for each"),
        (["ab", "ba"], [0, 0], "got 1 class"),
        (["ab", "ba"], [0, np.nan], "missing"),
        ([[[1.5], [2.5]], [[1.5]]], [0, 1], "same channels"),
        (np.zeros((2, 500, 3)), [0, 1], "time is the last axis"),
    ],
)
def test_fit_rejects_invalid_input(series, labels, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.Classifier().fit(series, labels)


def test_predict_rejects_wrong_channel_count(pitch_classifier):
    with pytest.raises(pfsa.InputError, match="2 channels and the training data had 1"):
        pitch_classifier.predict(np.zeros((3, 2, 50)))
