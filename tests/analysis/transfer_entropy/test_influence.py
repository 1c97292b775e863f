import numpy as np
import pandas as pd
import pytest
from signal_generators import generate_resonant_noise, generate_switching_symbols

import pfsa

COPY_TRANSFER_ENTROPY = 1 + 0.1 * np.log2(0.1) + 0.9 * np.log2(0.9)


def make_noisy_copy(rng, bits, lag):
    return np.roll(bits, lag) ^ (rng.random(len(bits)) < 0.1)


@pytest.fixture
def chain(rng):
    a = rng.integers(2, size=10_000)
    b = make_noisy_copy(rng, a, 2)
    return {"a": a, "b": b, "c": make_noisy_copy(rng, b, 3)}


def test_influence_recovers_the_direction_of_a_chain(chain):
    actual = pfsa.influence(chain)
    assert (actual > 0).tolist() == [[0, 1, 1], [0, 0, 1], [0, 0, 0]]
    assert actual[0, 1] == pytest.approx(COPY_TRANSFER_ENTROPY, abs=0.02)
    assert (pfsa.influence(chain, direct=True) > 0).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_array_equal(pfsa.influence(pd.DataFrame(chain)), actual)
    np.testing.assert_array_equal(pfsa.influence(np.array(list(chain.values()))), actual)


def test_influence_is_zero_for_independent_autocorrelated_streams(rng):
    for _ in range(10):
        streams = [
            generate_switching_symbols(rng, 0.03, 1000),
            generate_resonant_noise(rng, 0.1, 1000),
            np.zeros(1000, int),
        ]
        assert not pfsa.influence(streams).any()


def test_influence_of_a_delayed_copy_on_its_source_is_zero():
    even = pfsa.process("even").sample(20_003)
    actual = pfsa.influence([even[3:], even[:-3]])
    assert actual[1, 0] == 0
    assert actual[0, 1] == pytest.approx(2 / 3, abs=0.03)


def test_influence_detects_a_source_informative_only_with_the_target_history(rng):
    a = rng.integers(2, size=5000)
    parity = np.cumsum(make_noisy_copy(rng, a, 4)) % 2
    assert pfsa.influence([a, parity])[0, 1] == pytest.approx(COPY_TRANSFER_ENTROPY, abs=0.03)
    assert not pfsa.influence([a, parity], lags=3).any()


def test_influence_handles_categorical_numeric_and_missing_values(rng):
    valve = rng.choice(["open", "shut"], 4000)
    flow = np.roll(valve == "open", 1) + 0.1 * rng.normal(size=4000)
    flow[::7] = np.nan
    actual = pfsa.influence([valve, flow])
    assert actual[0, 1] > 0.9
    assert actual[1, 0] == 0


def test_learn_conditional_recovers_the_lag_and_probabilities(chain, reloaded):
    machine = reloaded(pfsa.learn_conditional(chain, "c"))
    assert machine.inputs == [("b", 3)]
    assert machine.states == [(0,), (1,), (None,)]
    np.testing.assert_allclose(machine.probabilities[:2], [[0.9, 0.1], [0.1, 0.9]], atol=0.02)
    assert machine.log_loss(chain) == pytest.approx(1 - machine.gain, abs=0.002)
    forecasts = machine.predict_proba(chain)
    np.testing.assert_allclose(forecasts.sum(1), 1)
    probabilities = forecasts[np.arange(10_000), chain["c"]]
    np.testing.assert_allclose(machine.surprise(chain), -np.log2(probabilities))
    prefixes = {name: x[:50] for name, x in chain.items()}
    np.testing.assert_array_equal(machine.predict_proba(prefixes), forecasts[:50])


def test_learn_conditional_gives_one_state_for_an_independent_stream(chain, reloaded):
    machine = reloaded(pfsa.learn_conditional(chain, "a"))
    assert (machine.n_states, machine.gain) == (1, 0)
    assert machine.log_loss(chain) == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pfsa.influence(["abab"]), "at least two"),
        (lambda: pfsa.influence([0, 1, 0]), "at least two"),
        (lambda: pfsa.influence(["abab", "ab"]), "length|long"),
        (lambda: pfsa.influence(["abab", "abba"], lags=0), "`lags` must"),
        (lambda: pfsa.learn_conditional(["abab", "abba"], "x"), "`target='x'` is not one of"),
    ],
)
def test_invalid_streams_and_options_are_rejected(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
