import numpy as np
import pandas as pd
import pytest
from saved_kinds import SAVED_DIRECTORY
from scipy.signal import lfilter
from signal_generators import generate_noisy_sine

import pfsa
from pfsa.estimators.anomaly import series_sample
from pfsa.estimators.anomaly.series_sentinels import mask_sentinels
from pfsa.multichannel.examples import Channel, ChannelValues

GENERATORS = {
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "autoregressive": lambda rng, n: lfilter([1], [1, -0.99], rng.normal(size=n + 500))[500:],
    "sine": lambda rng, n: np.sin(2 * np.pi * (np.arange(n) + rng.random()) / 20),
    "counts": lambda rng, n: rng.poisson(0.3, n).astype(float),
    "sparse": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.01),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_false_positive_rate_holds_for_heavy_tailed_and_dependent_data(rng, name):
    generate_signal = GENERATORS[name]
    predictions = [
        pfsa.AnomalyDetector()
        .fit(generate_signal(rng, 1000))
        .predict([generate_signal(rng, 1000) for _ in range(4)])
        for _ in range(10)
    ]
    assert np.mean(np.array(predictions) < 0) <= 0.05


@pytest.mark.parametrize("name", GENERATORS)
def test_far_value_alarms_despite_one_in_training(rng, name):
    normal, signal = (GENERATORS[name](rng, 2000) for _ in range(2))
    normal[700] = 1e12
    signal[300] = 1e8
    (alarm,) = pfsa.AnomalyDetector().fit(normal).alarms(signal)
    assert (alarm.position, alarm.cause) == (300, "out of range")


def test_one_fault_in_training_does_not_mask_its_recurrence(rng):
    normal, signal = (generate_noisy_sine(rng, 3000) for _ in range(2))
    normal[1000:1100] = signal[2000:2100] = 0.5
    normal[2500] = 1e9
    detector = pfsa.AnomalyDetector().fit(normal)
    (alarm,) = detector.alarms(signal)
    assert alarm.cause == "constant" and detector.periods_ == [50]


@pytest.mark.parametrize("duplicate", [lambda x: [x] * 5, lambda x: np.tile(x, 12)])
def test_duplicated_training_data_gives_same_scores(rng, duplicate):
    normal, signal = rng.normal(size=(2, 1100))
    expected = pfsa.AnomalyDetector().fit(normal).profile(signal)
    np.testing.assert_allclose(
        pfsa.AnomalyDetector().fit(duplicate(normal)).profile(signal), expected
    )


def test_exactly_periodic_signal_is_not_deduplicated():
    normal = np.tile(np.sin(2 * np.pi * np.arange(40) / 40), 30)
    assert pfsa.AnomalyDetector().fit(normal).periods_ == [40]


def test_per_makes_scores_independent_of_recording_length(rng, reloaded):
    normal, signal = (generate_noisy_sine(rng, 1000) for _ in range(2))
    expected = pfsa.AnomalyDetector().fit(normal).profile(signal) - 3
    detector = reloaded(pfsa.AnomalyDetector(per=8000).fit(normal))
    np.testing.assert_allclose(detector.profile(signal), expected)
    np.testing.assert_allclose(detector.profile(signal[:600])[:300], expected[:300])


def test_per_converts_duration_with_time_index(rng):
    times = pd.date_range("2026-01-01", periods=500, freq="5min", tz="UTC")
    normal = pd.Series(rng.normal(size=500), times)
    detector = pfsa.AnomalyDetector(false_alarms=1, per="7d").fit(normal)
    assert (detector.detector_.rate_length, detector.threshold_) == (7 * 288, 0)
    assert detector.partial_fit(rng.normal(size=100)).detector_.rate_length == 7 * 288


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "1d"}, "needs the times"),
        ({"per": "week"}, "got 'week'"),
        ({"per": 0}, "got 0"),
        ({"per": True}, "got True"),
        ({"per": 100, "traces": True}, "only to recordings"),
    ],
)
def test_invalid_per_is_rejected(rng, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.AnomalyDetector(**options).fit(rng.normal(size=100))


def test_partial_fit_equals_fit_on_all_data(rng, reloaded):
    slow, fast = (generate_noisy_sine(rng, 1500, period) for period in (50, 13))
    slow[10] = np.nan
    probes = [generate_noisy_sine(rng, 1000, period) for period in (50, 13, 5)]
    detector = reloaded(pfsa.AnomalyDetector().fit(slow))
    assert detector.predict(probes).tolist() == [1, -1, -1]
    assert detector.partial_fit(fast).predict(probes).tolist() == [1, 1, -1]
    expected = pfsa.AnomalyDetector().fit([slow, fast]).anomaly_score(probes)
    np.testing.assert_allclose(detector.anomaly_score(probes), expected)


def test_partial_fit_accepts_new_symbols(rng):
    old, new = (rng.choice(labels, 1000).tolist() for labels in (["on", "up"], ["idle", "on"]))
    old[5] = None
    detector = pfsa.AnomalyDetector().fit(old).partial_fit(new)
    assert detector.to_json() == pfsa.AnomalyDetector().fit([old, new]).to_json()


def test_saved_sample_is_bounded(rng, reloaded, monkeypatch):
    monkeypatch.setattr(series_sample, "MAX_VALUES", 0)
    monkeypatch.setattr(series_sample, "MIN_CAPACITY", 2048)
    detector = pfsa.AnomalyDetector().fit(generate_noisy_sine(rng, 6000))
    for _ in range(2):
        detector = reloaded(detector.partial_fit(generate_noisy_sine(rng, 3000)))
        assert 1700 < sum(detector.to_json()["recordings"]["sample"]["lengths"]) < 2300
    signal = generate_noisy_sine(rng, 1000)
    assert detector.predict([signal, signal[::2]]).tolist() == [1, -1]


def test_version_1_detector_scores_far_value_and_rejects_partial_fit(reloaded):
    detector = reloaded(pfsa.load(SAVED_DIRECTORY / "recording_detector.json"))
    assert detector.anomaly_score([0.0, 1e9, 0.0]) == pytest.approx(
        61.509002
    )  # As in that release.
    with pytest.raises(pfsa.InputError, match="version 1"):
        detector.partial_fit(np.zeros(100))


@pytest.mark.parametrize("sentinels", [np.inf, 1e9, -9999, [-9999, 9999, -9999, 9999, -np.inf]])
def test_repeated_sentinels_do_not_mask_a_spike(rng, reloaded, sentinels):
    normal = generate_noisy_sine(rng, 3000)
    normal[100:2600:500] = sentinels
    with pytest.warns(UserWarning, match="5 training values of channel 0 as missing"):
        detector = reloaded(pfsa.AnomalyDetector().fit(normal))
    signal = generate_noisy_sine(rng, 1000)
    signal[500] = 50
    assert [alarm.position for alarm in detector.alarms(signal)] == [500]


@pytest.mark.parametrize("exponent", [1.5, 2, 3])
def test_heavy_tailed_counts_have_no_sentinels(rng, exponent):
    counts = ChannelValues(rng.zipf(exponent, 200_000).astype(float), np.array([200_000]))
    assert not np.isnan(mask_sentinels(Channel(0, None), counts).values).any()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("offset", "amplitude"), [(0, 1e308), (1e308, 1e307)])
def test_values_near_the_largest_float_do_not_overflow(rng, offset, amplitude):
    signal = offset + amplitude * generate_noisy_sine(rng, 1500)
    assert pfsa.AnomalyDetector().fit(signal).predict(signal).tolist() == [1]


def test_one_sample_is_rejected_in_the_singular():
    with pytest.raises(pfsa.InputError, match="has 1 sample,"):
        pfsa.AnomalyDetector().fit([0.5])
