"""Test that recurring anomalies in the training data are excluded, and rare variants are not."""

import numpy as np
import pytest
from signal_generators import generate_job_trace

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.estimators.anomaly.trace_screening import find_recurring_outliers

pytestmark = pytest.mark.filterwarnings("ignore:The model has never seen")


def find_outlier_indices(traces):
    encoded = encode_for_learning(traces, traces=True).load_into_memory()
    return np.flatnonzero(find_recurring_outliers(encoded)).tolist()


def generate_long_tail(rng, count):
    """Generate a fixed workflow with optional steps of every frequency."""
    frequencies = 0.5 * 0.7 ** np.arange(16)
    return [
        [*"abc", *(f"x{i}" for i in np.flatnonzero(rng.random(16) < frequencies)), *"defgh"]
        for _ in range(count)
    ]


def test_recurring_faults_are_flagged_by_default(rng):
    faults = [list("ab"), list("abbbxc"), list("bbc"), list("abcbc")]
    normal = [["a", *"b" * rng.geometric(0.4), "c"] for _ in range(1500)]
    traces = faults * 6 + normal[:500]
    detector = pfsa.AnomalyDetector(traces=True).fit(traces)
    assert (detector.predict(faults) == -1).all()
    assert np.mean(detector.predict(normal[500:]) == -1) < 0.02
    assert {alarm.item for alarm in detector.alarms(traces, top=24)} == set(range(24))


def test_faulty_events_are_found_among_concurrent_steps(rng):
    weights = 0.3 ** np.arange(6)
    normal = [
        rng.choice(list("abcdef"), 6, replace=False, p=weights / weights.sum()).tolist()
        for _ in range(1000)
    ]
    faults = [list("abcde"), list("abcdefx"), list("abycdef")] * 10
    assert find_outlier_indices(faults + normal) == list(range(30))


def test_reversed_traces_are_found_in_a_long_tail(rng):
    reversed_traces = [trace[::-1] for trace in generate_long_tail(rng, 20)]
    assert find_outlier_indices(reversed_traces + generate_long_tail(rng, 600)) == list(range(20))


def test_trace_with_a_bigram_of_the_outliers_is_excluded(rng):
    outliers = [list("hgfedcba")] * 10 + [list("abcdefgha")]
    assert find_outlier_indices(outliers + generate_long_tail(rng, 600)) == list(range(11))


@pytest.mark.parametrize("count", [100, 2000])
def test_long_tail_of_variants_is_kept(rng, count):
    assert not find_outlier_indices(generate_long_tail(rng, count))


@pytest.mark.parametrize(
    "variants",
    [
        [["start", "done"]],
        [["start", "denied", "done"], ["start", "busy", "done"], ["start", "cached", "done"]],
        [["connect", "send", "receive", "disconnect"]],
    ],
    ids=["one shortcut", "branches with their own events", "another process"],
)
def test_rare_variants_are_kept(rng, variants):
    assert not find_outlier_indices(variants * 5 + [generate_job_trace(rng) for _ in range(500)])


def test_faults_are_found_beside_a_more_frequent_variant():
    faults = [list("abc"), list("abxcd"), list("abcdy")]
    variants = [list("abzcd")] * 10
    assert find_outlier_indices(faults + variants + [list("abcd")] * 600) == [0, 1, 2]


def test_short_traces_are_not_misordered(rng):
    assert not find_outlier_indices([["d"]] * 20 + generate_long_tail(rng, 600))


def test_missing_values_are_not_faults():
    incomplete = [[None, "b", "c"], ["a", None, "c"], ["a", "b", None]]
    assert not find_outlier_indices(incomplete * 2 + [list("abc")] * 300)
