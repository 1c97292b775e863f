import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signal_generators import generate_noisy_sine, generate_switching_symbols

import pfsa


@pytest.fixture(scope="module")
def detector():
    normal = generate_noisy_sine(np.random.default_rng(1), 2000)
    return pfsa.AnomalyDetector(per=10_000).fit(normal)


@pytest.fixture(scope="module")
def faulty_signal():
    signal = generate_noisy_sine(np.random.default_rng(2), 4000)
    signal[200:260] = signal[200]
    signal[900] = 1e9
    signal[1300:1303] = np.nan
    signal[1600:1700] = np.tile(signal[1600:1700:2], 2)
    signal[2300:3300] *= 0.3
    signal[3985] += 2
    return signal


def list_identities(alarms):
    return sorted((alarm.position, alarm.reason) for alarm in alarms)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 4000), max_size=40))
def test_alarms_equal_batch_alarms_for_any_chunks(detector, faulty_signal, splits):
    online = detector.watch()
    alarms = []
    for positions in np.split(np.arange(4000), sorted(splits)):
        alarms += online.update(faulty_signal[positions], tags=positions)
    alarms += online.end()
    expected = detector.alarms(faulty_signal)
    assert len(expected) == 5 and list_identities(alarms) == list_identities(expected)
    for alarm, final_alarm in zip(alarms, expected, strict=True):
        assert alarm.tag == alarm.position and alarm.score <= final_alarm.score + 1e-6
    assert expected[3].start < 2350 and expected[3].stop > 3250


def test_alarm_delay_is_short_for_short_windows(detector, faulty_signal):
    online = detector.watch()
    delays = {
        alarm.cause: position - alarm.position
        for position in range(1000)
        for alarm in online.update(faulty_signal[position])
    }
    assert delays.keys() == {"constant", "out of range"}
    assert delays["out of range"] == 0 and delays["constant"] < 64 < online.max_delay


def test_memory_is_bounded_during_lasting_anomaly(detector, rng):
    online = detector.watch()
    sizes = []
    alarms = []
    for _ in range(12):
        alarms += online.update(rng.normal(size=1000))
        sizes.append(len(pickle.dumps(online)))
    assert 1 <= len(alarms) <= 2 and max(sizes) < sizes[1] + 2000


def test_far_value_during_milder_anomaly_gets_own_alarm(detector, rng):
    signal = 0.3 * generate_noisy_sine(rng, 2000)
    signal[1500] = 1e6
    first, second = detector.alarms(signal)
    assert first.position < 100 and (second.position, second.came) == (1500, "1000000")


def test_end_starts_new_recording(detector, faulty_signal):
    online = detector.watch()
    first, second = (online.update(faulty_signal) + online.end() for _ in range(2))
    assert first == second


def test_default_rate_is_per_training_length(rng):
    def generate_text(rate, length):
        return "".join("abc"[x] for x in generate_switching_symbols(rng, rate, length))

    detector = pfsa.AnomalyDetector().fit(generate_text(0.2, 3000))
    text = generate_text(0.2, 1400) + generate_text(0.9, 200) + generate_text(0.2, 1400)
    online = detector.watch()
    (alarm,) = online.update(text[:1500]) + online.update(text[1500:]) + online.end()
    (expected,) = detector.alarms(text)
    assert (alarm.position, alarm.reason) == (expected.position, expected.reason)


def test_update_takes_channels_as_table_dict_or_list(rng):
    table = pd.DataFrame({"valve": rng.choice(["open", "shut"], 500), "flow": rng.random(500)})
    online = pfsa.AnomalyDetector().fit([table]).watch()
    assert online.update(table[:100]) == online.update({"flow": 0.5, "valve": "open"}) == []
    (alarm,) = online.update(["shut", 1e6])
    assert (alarm.position, alarm.channel) == (101, "flow")
    with pytest.raises(pfsa.InputError, match="1 channel and the training data had 2"):
        online.update({"flow": 0.5})
    with pytest.raises(pfsa.InputError, match="`tags` must have the length of `samples`, 1; got 2"):
        online.update(["shut", 0.5], tags=[1, 2])
