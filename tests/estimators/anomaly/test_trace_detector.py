from dataclasses import replace

import numpy as np
import pytest
from signal_generators import generate_job_trace

import pfsa

UNCLOSED_FILE_TRACE = ["start", "open", "open", "read", "close", "done"]
BURST_TRACE = ["start", "open", *["read"] * 286, "close", "done"]


@pytest.fixture(scope="module")
def jobs():
    rng = np.random.default_rng(1)
    return [generate_job_trace(rng) for _ in range(2500)]


@pytest.fixture(scope="module")
def detector(jobs):
    return pfsa.AnomalyDetector(traces=True).fit(jobs[:1000])


def test_alarms_reports_early_end(detector, jobs):
    (alarm,) = detector.alarms([jobs[0], ["start", "open", "close"]])
    assert (alarm.item, alarm.position, alarm.came) == (1, 3, None)
    assert set(alarm.expected) == {"open", "done"}
    assert alarm.reason.startswith("ended after close: expected ")


@pytest.mark.parametrize(
    ("trace", "expected_cause"),
    [
        ([], "no events"),
        (["open", "close", "done"], "started with open"),
        (UNCLOSED_FILE_TRACE, "done after close"),
        (BURST_TRACE, "burst of read"),
    ],
)
def test_alarm_names_its_cause(detector, trace, expected_cause):
    (alarm,) = detector.alarms([trace])
    assert alarm.cause == expected_cause
    assert alarm.reason.startswith(f"{expected_cause}: ")


def test_machine_detects_violation_beyond_any_short_context(detector):
    reads = ["read"] * 6
    assert detector.profile(["start", "open", "open", *reads, "close", "done"])[-2] > 8
    assert detector.profile(["start", "open", *reads, "close", "done"]).max() < 4


def test_online_detector_reports_burst_before_the_end(detector):
    online = detector.watch()
    alarms = [
        alarm
        for index, event in enumerate(BURST_TRACE)
        for alarm in online.update(["a"], [event], [index])
    ]
    (alarm,) = alarms
    assert (alarm.cause, alarm.came, alarm.tag) == ("burst of read", "read", alarm.position)
    assert 20 < alarm.position < 100


def test_alarms_names_unseen_event(detector, jobs):
    with pytest.warns(UserWarning, match="'panic'"):
        (alarm,) = detector.alarms([jobs[0], ["start", "open", "panic", "close", "done"]])
    assert (alarm.position, alarm.came) == (2, "panic")


@pytest.mark.filterwarnings("ignore:The model has never seen")
@pytest.mark.parametrize("batch_size", [1, 37, 10_000])
def test_online_detector_matches_batch_results_when_interleaved(detector, jobs, rng, batch_size):
    traces = [
        *jobs[2000:2040],
        UNCLOSED_FILE_TRACE,
        ["start", "oops", None, "read"],
        ["start"],
        BURST_TRACE,
    ]
    keys = rng.permutation(np.repeat(np.arange(len(traces)), [len(x) for x in traces])).tolist()
    iterators = [iter(trace) for trace in traces]
    events = [next(iterators[key]) for key in keys]
    online = detector.watch()
    results = []
    open_alarms = []
    for start in range(0, len(keys), batch_size):
        chunk = slice(start, start + batch_size)
        open_alarms += online.update(keys[chunk], events[chunk], range(len(keys))[chunk])
        results += online.end(set(online.keys()) - set(keys[start + batch_size :]))
    results.sort(key=lambda result: result.key)
    assert not len(online)
    assert [x.score for x in results] == detector.anomaly_score(traces).tolist()
    end_alarms = [x.alarm for x in results if x.alarm]
    expected = detector.alarms(traces)
    alarms = sorted(open_alarms + end_alarms, key=lambda alarm: alarm.item)
    assert [x.item for x in alarms] == [x.item for x in expected] and open_alarms and end_alarms
    assert all(replace(x, tag=None) in expected for x in end_alarms)
    assert all((keys[x.tag], events[x.tag]) == (x.item, x.came) for x in alarms if x.came)


def test_online_detector_keeps_traces_after_invalid_call(detector):
    online = detector.watch()
    online.update(["a"], ["start"])
    with pytest.raises(pfsa.InputError, match="'b'"):
        online.end(["a", "b"])
    with pytest.raises(pfsa.InputError, match="`keys` must have the length of `events`, 0; got 1"):
        online.update(["a"], [])
    assert online.keys() == ["a"]


def test_alarms_top_ignores_threshold(detector, jobs):
    scores = detector.anomaly_score(jobs[:50])
    assert [x.score for x in detector.alarms(jobs[:50], top=3)] == sorted(scores)[:-4:-1]


def test_fit_accepts_identical_traces():
    detector = pfsa.AnomalyDetector(traces=True).fit(["abc"] * 20)
    assert detector.predict(["abc", "acb", "", "abcc"]).tolist() == [1, -1, -1, -1]


def test_loaded_detector_gives_identical_scores(detector, jobs, reloaded):
    loaded = reloaded(detector)
    np.testing.assert_array_equal(loaded.decision_function(jobs), detector.decision_function(jobs))
    assert loaded.alarms(UNCLOSED_FILE_TRACE) == detector.alarms(UNCLOSED_FILE_TRACE)


def test_machine_is_exposed_as_pfsa(detector):
    assert detector.machine_.predict_proba(["start"])[1].round(2).tolist() == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("rate", "normal", "message"),
    [
        (0, ["ab"] * 9, "false_alarms"),
        ("x", ["ab"] * 9, "false_alarms"),
        (0.1, ["ab"], "at least 5 normal traces"),
        (0.1, [[0.5]] * 9, r"0\.5|bins"),
    ],
)
def test_fit_rejects_invalid_input(rate, normal, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.AnomalyDetector(traces=True, false_alarms=rate).fit(normal)
