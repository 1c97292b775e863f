"""Test the alarms for events that come faster than in training."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa

import pfsa
from pfsa.estimators.anomaly.trace_kernels import WINDOW_SECONDS
from pfsa.estimators.anomaly.trace_rates import RateLimits, compute_peak_counts

DAY_SECONDS = 86_400


def generate_logins(rng, durations):
    """Generate about 30 logins for each user, at random times within that user's duration."""
    rows = [
        (round(time, 3), f"user{user}", rng.choice(["accepted", "failed"]))
        for user, duration in enumerate(durations)
        for time in 1.7e9 + rng.uniform(0, duration, rng.integers(25, 35))
    ]
    return pd.DataFrame(sorted(rows), columns=["time", "user", "event"])


def read_logins(table):
    return pfsa.read(table, column="event", group_by="user", order_by="time", traces=True)


def find_fast_users(detector, table):
    data = read_logins(table)
    return [data.ids[alarm.item] for alarm in detector.alarms(data) if alarm.cause == "too fast"]


@pytest.fixture(scope="module")
def detector():
    # One fast user in the training data must not mask others.
    table = generate_logins(np.random.default_rng(0), [2] + [DAY_SECONDS] * 99)
    return pfsa.AnomalyDetector().fit(read_logins(table))


def test_peak_counts_match_reference(rng):
    seconds = rng.lognormal(0, 5, 30).cumsum()
    seconds[3] = np.nan
    peaks = compute_peak_counts(seconds, np.array([10, 0, 20]))
    for trace_peaks, times in zip(peaks, np.split(seconds, [10, 10]), strict=True):
        for peak, window in zip(trace_peaks, WINDOW_SECONDS, strict=True):
            counts = [np.exp((times[times <= time] - time) / window).sum() for time in times]
            assert peak == pytest.approx(max(counts, default=0))


def test_only_fast_events_are_flagged(detector, rng, reloaded):
    table = generate_logins(rng, [2, 600] + [DAY_SECONDS] * 200)
    assert sorted(find_fast_users(reloaded(detector), table)) == ["user0", "user1"]


def test_times_are_optional_in_scoring(detector, rng):
    data = read_logins(generate_logins(rng, [2]))
    assert detector.predict(data).tolist() == [-1]
    assert detector.predict([trace.tolist() for trace in data]).tolist() == [1]


def test_row_numbers_are_not_timestamps(rng):
    interleaved = generate_logins(rng, [DAY_SECONDS] * 30)
    detector = pfsa.AnomalyDetector().fit(read_logins(interleaved.assign(time=interleaved.index)))
    grouped = interleaved.sort_values("user", kind="stable").assign(time=interleaved.index)
    assert not find_fast_users(detector, grouped)


def test_online_scores_equal_batch_scores(detector, rng):
    table = generate_logins(rng, [DAY_SECONDS, 2, 20_000])
    watch = detector.watch()
    alarms = []
    for row in table.itertuples():
        alarms += watch.update([row.user], [row.event], times=[row.time])
    assert [(alarm.item, alarm.cause) for alarm in alarms[:1]] == [("user1", "too fast")]
    assert alarms[0].stop < 10
    data = read_logins(table)
    scores = [result.score for result in watch.end(data.ids)]
    np.testing.assert_allclose(scores, detector.anomaly_score(data), rtol=1e-4)


def test_follow_alerts_on_fast_events(detector, rng, tmp_path):
    detector.save(tmp_path / "model.json")
    generate_logins(rng, [DAY_SECONDS, 2]).to_csv(tmp_path / "log.csv", index=False)
    _, output, _ = run_pfsa(
        "anomalies", "-m", tmp_path / "model.json", "--follow", tmp_path / "log.csv"
    )
    (alert,) = map(json.loads, output.splitlines())
    assert (alert["key"], alert["cause"], alert["ended"]) == ("user1", "too fast", None)


def test_partial_fit_keeps_and_raises_the_limits(detector, rng, reloaded):
    table = generate_logins(rng, [2, 600])
    updated = reloaded(detector).partial_fit([["accepted", "failed"] * 15])
    assert len(find_fast_users(updated, table)) == 2
    updated.partial_fit(read_logins(generate_logins(rng, [600] * 20)))
    assert find_fast_users(updated, table) == ["user0"]


def test_limit_adapts_to_heavy_tailed_rates(rng):
    def generate_seconds():
        return (rng.exponential(size=(2000, 200)) * rng.lognormal(8, 2, (2000, 1))).cumsum(1)

    lengths = np.full(2000, 200)
    limits = RateLimits.fit(generate_seconds().ravel(), lengths, 0.001)
    peaks = compute_peak_counts(generate_seconds().ravel(), lengths)
    assert np.mean(((peaks + 3) / (limits.max_counts + 3)).max(1) > limits.limit) < 0.005


@pytest.mark.parametrize("times", [[1.0], [1.0, np.inf], ["noon", "night"]])
def test_invalid_times_are_rejected(detector, times):
    with pytest.raises(pfsa.InputError, match="`times`"):
        detector.watch().update(["a", "a"], ["failed", "failed"], times=times)


def test_damaged_limits_are_rejected():
    with pytest.raises(pfsa.InputError, match="`rates`"):
        RateLimits.from_json({"max_counts": [1], "limit": 2})
