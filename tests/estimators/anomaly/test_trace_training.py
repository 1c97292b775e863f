"""Test the calibration of trace detectors, the exclusion of outliers, and updates."""

import json

import numpy as np
import pytest
from saved_kinds import SAVED_DIRECTORY

import pfsa
from pfsa.estimators.anomaly import trace_sample

pytestmark = pytest.mark.filterwarnings("ignore:The model has never seen")

FAULTY_TRACES = [["open", "close"], ["open", "read"], ["open", "read", "panic", "close"]]


def generate_traces(rng, count, middle_event="read"):
    return [["open", *[middle_event] * rng.geometric(0.4), "close"] for _ in range(count)]


def generate_zipf_traces(rng, count):
    return [rng.zipf(1.5, rng.integers(5, 30)).clip(max=30).tolist() for _ in range(count)]


def fit_detector(traces, **options):
    return pfsa.AnomalyDetector(traces=True, **options).fit(traces)


def compute_alarm_rate(detector, traces):
    return np.mean(detector.predict(traces) == -1)


@pytest.mark.parametrize(("rate", "n_copies"), [(0.1, 1), (0.02, 1), (0.02, 3)])
def test_false_positive_rate_matches_false_alarms(rng, rate, n_copies):
    detector = fit_detector(generate_zipf_traces(rng, 500) * n_copies, false_alarms=rate)
    assert rate / 4 < compute_alarm_rate(detector, generate_zipf_traces(rng, 2000)) < 1.6 * rate


def test_long_normal_traces_are_not_anomalous():
    model = pfsa.PFSA([[0, 1], [0, 1]], [[0.7, 0.28, 0.02], [0.5, 0.48, 0.02]], "ab", traces=True)
    detector = fit_detector(model.sample(1000), false_alarms=0.02)
    long_traces = [trace for trace in model.sample(6000, seed=1) if len(trace) > 150]
    assert compute_alarm_rate(detector, long_traces) < 0.05


def test_anomalies_in_training_data_are_excluded_and_ranked_first(rng):
    traces = FAULTY_TRACES * 3 + generate_traces(rng, 1000)
    detector = fit_detector(traces)
    assert {alarm.item for alarm in detector.alarms(traces, top=9)} == set(range(9))
    assert compute_alarm_rate(detector, FAULTY_TRACES) == 1
    assert compute_alarm_rate(detector, generate_traces(rng, 1000)) < 0.01
    assert compute_alarm_rate(fit_detector(traces, contamination=0), FAULTY_TRACES) < 1


def test_frequent_anomalies_are_excluded_only_on_request(rng):
    traces = FAULTY_TRACES[2:] * 12 + generate_traces(rng, 300)
    assert compute_alarm_rate(fit_detector(traces), FAULTY_TRACES[2:]) == 0
    assert compute_alarm_rate(fit_detector(traces, contamination=0.08), FAULTY_TRACES[2:]) == 1


def test_one_unique_training_event_does_not_mask_new_events(rng):
    detector = fit_detector([["open", "retry", "read", "close"], *generate_traces(rng, 150)])
    assert compute_alarm_rate(detector, FAULTY_TRACES) == 1


@pytest.mark.parametrize("n_traces", [12, 100])
def test_one_training_burst_does_not_mask_bursts(rng, n_traces):
    burst = ["open", *["read"] * 286, "close"]
    assert compute_alarm_rate(fit_detector([burst, *generate_traces(rng, n_traces)]), [burst]) == 1


def test_count_invariant_is_detected_without_the_transitions(rng):
    def generate_trace(n_extra):
        n_pairs = rng.integers(20, 60)
        return rng.permutation(["send"] * (n_pairs + n_extra) + ["ack"] * n_pairs).tolist()

    detector = fit_detector([generate_trace(0) for _ in range(60)])
    components = detector.detector_.model.components
    components["peak"] = components["peak"]._replace(weight=0)
    (alarm,) = detector.alarms([generate_trace(4)])
    assert alarm.cause in ("too many send", "too few ack")


def test_partial_fit_accepts_new_symbols_after_loading(rng, reloaded):
    probes = [["open", "read", "close"], ["open", "append", "close"], ["close", "append", "open"]]
    detector = pfsa.AnomalyDetector(traces=True).partial_fit(generate_traces(rng, 300))
    assert detector.predict(probes).tolist() == [1, -1, -1]
    new_traces = generate_traces(rng, 20, "append")
    loaded = reloaded(detector).partial_fit(new_traces)
    assert loaded.predict(probes).tolist() == [1, 1, -1]
    assert loaded.to_json() == detector.partial_fit(new_traces).to_json()


@pytest.mark.parametrize("n_copies", [1, 6])
def test_small_update_stays_accepted_after_a_large_update(rng, reloaded, n_copies):
    def generate_reads(count):
        return [["open", *["read"] * rng.integers(1, 4), "close"] for _ in range(count)]

    new_traces = [["open", event, "close"] for event in ("write", "seek", "stat")]
    detector = fit_detector(generate_reads(1000))
    for update in (new_traces * n_copies, generate_reads(20_000)):
        detector = reloaded(detector.partial_fit(update))
        assert compute_alarm_rate(detector, new_traces) == 0
        assert compute_alarm_rate(detector, [*FAULTY_TRACES, ["open", "panic", "close"]]) == 1


def test_update_is_screened_only_against_itself(rng):
    old_traces = generate_traces(rng, 40, "write")
    detector = fit_detector(old_traces).partial_fit(FAULTY_TRACES * 3 + generate_traces(rng, 2000))
    assert compute_alarm_rate(detector, old_traces) < 0.1
    assert compute_alarm_rate(detector, FAULTY_TRACES) == 1
    detector.partial_fit(generate_traces(rng, 20))
    assert compute_alarm_rate(detector, FAULTY_TRACES) == 1


def test_sample_is_bounded_and_keeps_every_symbol(rng, monkeypatch):
    monkeypatch.setattr(trace_sample, "MAX_SAMPLE_SIZE", 200)
    detector = fit_detector(
        [*generate_traces(rng, 300), ["open", "rare", "close"]], contamination=0
    )
    detector.partial_fit(generate_traces(rng, 300, "write"))
    sample = detector.detector_.sample
    assert 150 < len(sample) <= 200
    assert set(sample.codes.tolist()) == set(range(6))


def test_partial_fit_rejects_detector_without_sample():
    with pytest.raises(pfsa.InputError, match="format version 1"):
        pfsa.load(SAVED_DIRECTORY / "trace_detector.json").partial_fit(["ab"] * 9)


@pytest.mark.parametrize(
    ("traces", "contamination", "message"),
    [(True, 0.6, "at most 0.5"), (True, "x", "contamination"), (False, 0.1, "only to traces")],
)
def test_invalid_contamination_is_rejected(traces, contamination, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.AnomalyDetector(traces=traces, contamination=contamination).fit(["ab"] * 9)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("counts", [1]),
        ("max_counts", [1]),
        ("tallied", [99]),
        ("components", {}),
        ("surprisal", [0, 0]),
        ("sample", {"codes": [9, 2], "order": [0]}),
    ],
)
def test_damaged_file_is_rejected(tmp_path, field, value):
    fields = json.loads((SAVED_DIRECTORY / "trace_detector_2.json").read_text())
    fields["traces"][field] = value
    (tmp_path / "damaged.json").write_text(json.dumps(fields))
    with pytest.raises(pfsa.InputError, match="damaged"):
        pfsa.load(tmp_path / "damaged.json")
