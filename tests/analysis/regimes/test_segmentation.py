"""Test `find_segments` on planted regimes, and on stationary data that resembles them."""

import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.analysis.regimes.change_points import decode_two_states
from pfsa.analysis.regimes.count_tables import EventHistory


def sample_runs(rng, length, n_symbols, mean_run_length):
    run_lengths = rng.geometric(1 / mean_run_length, length)
    return rng.integers(n_symbols, size=length).repeat(run_lengths)[:length]


def assert_segments(segments, expected_stops, expected_regimes, tolerance):
    assert [segment.regime for segment in segments] == expected_regimes
    assert [segment.stop for segment in segments] == pytest.approx(expected_stops, abs=tolerance)


def test_recurring_regimes_differ_only_in_dynamics():
    rrxor = pfsa.process("RRXOR").sample(6000)
    coin = np.random.default_rng(0).integers(2, size=3000)
    segments = pfsa.find_segments(np.concatenate([rrxor[:2500], coin, rrxor[2500:]]))
    assert_segments(segments, [2500, 5500, 9000], [0, 1, 0], 60)
    assert [model.n_states for model in segments.models] == [5, 1]
    assert pickle.loads(pickle.dumps(segments)) == segments


def test_disjoint_alphabets_give_exact_boundaries_and_no_mixed_regime():
    rng = np.random.default_rng(0)
    pieces = [rng.integers(2, size=1234) + 2 * regime for regime in (0, 1, 2, 0, 2)]
    segments = pfsa.find_segments(np.concatenate(pieces))
    assert_segments(segments, 1234 * np.arange(1, 6), [0, 1, 2, 0, 2], 0)
    assert pfsa.find_segments(np.concatenate(pieces), max_regimes=2).n_regimes == 2


@pytest.mark.parametrize("period", [[0], [0, 1, 2, 3, 3, 1, 2]])
def test_short_periodic_regime_is_found(period):
    values = np.random.default_rng(0).integers(4, size=18_000)
    values[9000:9400] = np.resize(period, 400)
    assert_segments(pfsa.find_segments(values), [9000, 9400, 18_000], [0, 1, 0], 10)


STATIONARY_SOURCES = {
    "machine": lambda rng: pfsa.random_machine(4, 3, seed=1).sample(20_000),
    "long runs": lambda rng: sample_runs(rng, 20_000, 4, 60),
    "hidden runs": lambda rng: rng.random(20_000) < 0.2 + 0.6 * sample_runs(rng, 20_000, 2, 40),
    "tandem copies": lambda rng: np.tile(rng.integers(4, size=3000), 20),
    "copied sequences": lambda rng: list(rng.integers(4, size=(4, 1500))) * 12,
    "large alphabet": lambda rng: rng.zipf(1.2, 30_000) % 9000,
    "oscillation": lambda rng: np.sin(np.arange(20_000) / 50) + 0.3 * rng.normal(size=20_000) > 0,
    "constant": lambda rng: "a" * 5000,
}


@pytest.mark.parametrize("name", STATIONARY_SOURCES)
def test_stationary_data_has_one_regime(name):
    assert pfsa.find_segments(STATIONARY_SOURCES[name](np.random.default_rng(0))).n_regimes == 1


def test_positions_count_the_missing_values_of_a_numeric_signal():
    values = np.random.default_rng(0).normal(size=6000) * np.repeat([1, 3], 3000)
    values[500:2000] = np.nan
    assert_segments(pfsa.find_segments(values, bins=6), [3000, 6000], [0, 1], 30)


def test_change_in_a_log_falls_between_two_traces():
    rng = np.random.default_rng(0)
    before = [["open", *["read"] * rng.geometric(0.5), "close"] for _ in range(300)]
    after = [["open", *["read"] * rng.geometric(0.5), "sync", "close"] for _ in range(200)]
    segments = pfsa.find_segments(before + after, traces=True)
    assert [segment.regime for segment in segments] == [0] * 300 + [1] * 200
    assert segments.models[1].traces


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(1, 90)), max_size=6),
        max_size=4,
    ),
    st.booleans(),
)
def test_segments_tile_every_sequence(run_lists, traces):
    sequences = [[symbol for symbol, count in runs for _ in range(count)] for runs in run_lists]
    sequences.append(["a"])
    positions = [[] for _ in sequences]
    for segment in pfsa.find_segments(sequences, traces=traces):
        assert segment.start < segment.stop
        positions[segment.sequence_index] += range(segment.start, segment.stop)
    assert positions == [list(range(len(sequence))) for sequence in sequences]


def test_two_state_decoder_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    candidates = np.array(list(product([False, True], repeat=8)))
    for _ in range(50):
        log_ratios = rng.normal(size=8)
        penalties = rng.choice([0.0, 0.5, 2.0], 7)
        expected = candidates[(candidates @ log_ratios - np.diff(candidates) @ penalties).argmax()]
        labels = np.empty(8, np.bool_)
        decode_two_states(log_ratios, penalties, labels)
        assert np.array_equal(labels, expected)


def test_contexts_are_the_histories_since_the_last_separator():
    sequences = np.random.default_rng(0).integers(2, size=(400, 5)).tolist()
    _, _, contexts, *_ = EventHistory(encode_for_learning(sequences)).iterate_contexts()
    expected = [tuple(row[max(index - 2, 0) : index]) for row in sequences for index in range(5)]
    assert (
        len(set(zip(contexts, expected, strict=True))) == len(set(contexts)) == len(set(expected))
    )


@pytest.mark.parametrize(
    "data, options, pattern",
    [([], {}, "no symbols"), ([0.5, 1.5], {}, "bins"), ("ab", {"max_regimes": 0}, "max_regimes")],
)
def test_invalid_input_is_refused(data, options, pattern):
    with pytest.raises(pfsa.InputError, match=pattern):
        pfsa.find_segments(data, **options)
