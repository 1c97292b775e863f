import numpy as np
import pandas as pd
import pytest
from signal_generators import (
    generate_noisy_sine,
    generate_resonant_noise,
    generate_switching_symbols,
)

import pfsa
from pfsa.estimators.anomaly import series_model


@pytest.fixture(scope="module")
def detector():
    return pfsa.AnomalyDetector().fit(generate_noisy_sine(np.random.default_rng(1), 10_000))


@pytest.mark.parametrize(
    "apply_fault",
    [
        lambda x: np.full(len(x), x[0]),
        lambda x: x + 1.5,
        lambda x: x + 0.4 * np.cos(2.5 * np.arange(len(x))),
        lambda x: np.tile(x[::2], 2),
    ],
    ids=["stuck", "shifted", "high_frequency_noise", "double_speed"],
)
def test_alarms_locates_fault_with_one_alarm(detector, rng, apply_fault):
    signal = generate_noisy_sine(rng, 3000)
    assert detector.predict(signal).tolist() == [1]
    signal[2000:2100] = apply_fault(signal[2000:2100])
    profile = detector.profile(signal)
    (alarm,) = detector.alarms(signal)
    assert 1950 < profile.argmax() < 2150 and 1950 < alarm.position < 2200
    assert alarm.start < 2050 < alarm.stop and alarm.came in alarm.reason
    assert alarm.score == profile.max() == detector.anomaly_score(signal)[0]


def test_profile_peaks_at_single_outlier(detector, rng):
    signal = generate_noisy_sine(rng, 1000)
    signal[300] = 9
    assert abs(detector.profile(signal).argmax() - 300) < 8


def test_alarms_top_ignores_threshold(detector, rng):
    signals = [generate_noisy_sine(rng, 1000), generate_noisy_sine(rng, 2000)]
    signals[1][300] = 9
    first, *others = detector.alarms(signals, top=3)
    assert first.item == 1 and abs(first.position - 300) < 8
    assert first.score > detector.threshold_ > others[0].score >= others[1].score
    assert len(detector.alarms([signals[0][:50], []], top=3)) == 1


def test_fit_finds_periods_only_in_periodic_data(rng):
    day = np.sin(2 * np.pi * np.arange(24) / 24)
    weeks = np.tile(np.outer([1, 1, 1, 1, 1, 0.3, 0.3], day + 1).ravel(), 12)
    assert pfsa.AnomalyDetector().fit(weeks + 0.1 * rng.normal(size=2016)).periods_ == [24, 168]
    assert pfsa.AnomalyDetector().fit(rng.normal(size=2000)).periods_ == []


@pytest.mark.parametrize("anomalous_day", [8, 17, 30])
def test_anomalous_day_scores_above_same_day_of_next_week(rng, anomalous_day):
    def generate_demand(days):
        day = 2 - np.cos(2 * np.pi * np.arange(48) / 48)
        return np.outer(days, day).ravel() + 0.05 * rng.normal(size=48 * len(days))

    week = [1, 1, 1, 1, 1, 0.6, 0.6]
    days = 8 * week
    days[anomalous_day] = 0.6
    detector = pfsa.AnomalyDetector().fit(generate_demand(20 * week))
    recent = generate_demand(days)
    (alarm,) = detector.alarms(recent)
    assert alarm.start < 48 * anomalous_day + 24 < alarm.stop
    (alarm,) = detector.alarms(recent, top=1)
    assert alarm.position // 48 == anomalous_day
    assert abs(detector.profile(recent).argmax() - alarm.position) < 48


def test_false_positive_rate_matches_false_alarms(rng):
    windows = generate_resonant_noise(rng, 0.5, 200 * 1200).reshape(-1, 200)
    detector = pfsa.AnomalyDetector(false_alarms=0.05).fit(windows[:400])
    assert 0.025 < np.mean(detector.predict(windows[400:]) == -1) < 0.09
    anomalous = [generate_resonant_noise(rng, 0.9, 200) for _ in range(40)]
    assert np.mean(detector.predict(anomalous) == -1) > 0.9


def test_profile_is_independent_of_block_size_and_other_items(detector, rng, monkeypatch):
    signals = [generate_noisy_sine(rng, n) for n in (9000, 0, 5, 700)]
    separate_profiles = [detector.profile(signal) for signal in signals]
    monkeypatch.setattr(series_model, "BLOCK_SIZE", 1)
    for actual, expected in zip(detector.profiles(signals), separate_profiles, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_missing_values_and_short_recordings_are_normal(detector, rng):
    signal = generate_noisy_sine(rng, 2000)
    signal[::30] = np.nan
    signal[500:900] = np.nan
    assert detector.predict([signal, signal[1:4], [], [np.nan] * 99]).tolist() == [1] * 4


def test_change_in_constant_signal_is_anomalous():
    detector = pfsa.AnomalyDetector().fit(np.full(500, 0.3))
    assert detector.predict([[0.3] * 100, [0.3] * 50 + [0.4] * 50]).tolist() == [1, -1]


def test_change_in_symbol_stream_is_located(rng):
    def generate_text(rate, n):
        return "".join(map(str, generate_switching_symbols(rng, rate, n)))

    detector = pfsa.AnomalyDetector().fit(generate_text(0.2, 20_000))
    changed = generate_text(0.2, 1000) + generate_text(0.7, 200) + generate_text(0.2, 1000)
    assert detector.predict([generate_text(0.2, 2000), changed]).tolist() == [1, -1]
    assert 950 < detector.profile(changed).argmax() < 1250


def test_alarms_reports_broken_dependence_between_channels(rng, reloaded):
    def generate_table(n):
        valve = rng.choice(["open", "shut"], n)
        return pd.DataFrame({"valve": valve, "flow": (valve == "open") + 0.1 * rng.normal(size=n)})

    original = pfsa.AnomalyDetector().fit([generate_table(8000)])
    table = generate_table(1000)
    table.loc[600:699, "flow"] = generate_table(100)["flow"].to_numpy()
    (alarm,) = reloaded(original).alarms(table)
    assert [alarm] == original.alarms(table)
    assert alarm.channel == "flow" and "channel valve" in alarm.reason
    assert 600 <= alarm.position < 700
    with pytest.raises(pfsa.InputError, match="1 channel and the training data had 2"):
        original.predict(table["flow"])


@pytest.mark.parametrize(
    ("normal", "message"),
    [
        (np.arange(10.0), "10 samples"),
        (np.full(100, np.nan), "no numbers"),
        (pd.DataFrame(np.ones((100, 2))), "table is ambiguous"),
        ({"a": np.ones(100), "b": np.ones(90)}, "equally long"),
    ],
)
def test_fit_rejects_invalid_recordings(normal, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.AnomalyDetector().fit(normal)


@pytest.mark.parametrize("value", [1e9, -1e4, 1e308])
@pytest.mark.parametrize("sample_count", [500, 5000])
def test_one_value_far_outside_training_range_raises_alarm(rng, value, sample_count):
    detector = pfsa.AnomalyDetector().fit(rng.standard_t(3, sample_count))
    recording = rng.standard_t(3, sample_count)
    recording[300] = value
    (alarm,) = detector.alarms(recording)
    assert (alarm.position, float(alarm.came)) == (300, value)


def test_reversed_beat_is_located_despite_unchanged_values(rng):
    beat = np.interp(np.arange(60), [0, 8, 20, 28, 59], [0, 1, 0.4, 0.6, 0])
    normal, signal = np.tile(beat, (2, 50)) + 0.02 * rng.normal(size=(2, 3000))
    signal[1200:1260] = signal[1200:1260][::-1]
    (alarm,) = pfsa.AnomalyDetector().fit(normal).alarms(signal)
    assert 1200 <= alarm.position < 1260 and alarm.cause == "unusual shape"


@pytest.mark.parametrize(
    ("normal", "value", "expected_text"),
    [
        (np.zeros(100), 0.5, "value 0.5, expected 0 (100%)"),
        (
            np.tile([101324.9, 101325.1], 50),
            101330.0,
            "value 101330, expected 101324.9 to 101325.1",
        ),
        (np.tile([0.0, 14090.0], 50), 1e9, "value 1e+09, expected 0 to 14090"),
    ],
)
def test_reason_has_enough_digits(normal, value, expected_text):
    (alarm,) = pfsa.AnomalyDetector().fit(normal).alarms([value])
    assert expected_text in alarm.reason
