"""Compare the scoring methods with a naive dense filter and with each other."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from small_machines import (
    TRACE_MACHINE,
    compute_forward_vector,
    draw_machine,
    enumerate_words,
    quickly,
)
from small_partitions import NON_SYNCHRONIZING_MACHINE

import pfsa
from pfsa._inputs.dispatch import encode_for_scoring
from pfsa.automata import scorer
from pfsa.models.lookup_tables import transduce_codes
from pfsa.sequences import encoded

H = pfsa.process("H")
LEARNED_MODELS = {
    "stream": pfsa.crissis(pfsa.process("Nemo").sample(3000)),
    "traces": pfsa.crissis(TRACE_MACHINE.sample(500), traces=True),
    "differences": pfsa.dmarkov(np.sin(np.arange(500)), 2, bins=pfsa.Quantizer(3, differences=2)),
}
SEEDS = st.integers(0, 10**6)
pytestmark = pytest.mark.filterwarnings("ignore:The model has never seen")


def run_naive_filter(model, codes):
    """Compute the belief before each code and after the last. None is a missing symbol."""
    beliefs = [model.automaton.start]
    for code in codes:
        mass = beliefs[0] if code is None else compute_forward_vector(model, [code], beliefs[-1])
        beliefs.append(mass / mass.sum())
    return np.array(beliefs)


def sample_with_missing_symbols(model, seed, max_length):
    """Concatenate three samples, separated by missing symbols."""
    lengths = np.random.default_rng(seed).integers(0, max_length, 3)
    parts = [model.sample(int(length), seed=seed + i).tolist() for i, length in enumerate(lengths)]
    return [code for part in parts for code in [None, *part]][1:]


def sample_arbitrary_symbols(model, seed, max_length=150):
    """Sample independent symbols, including missing symbols and labels outside the alphabet."""
    rng = np.random.default_rng(seed)
    labels = rng.normal(size=20).tolist() if model.symbol_table.bins else model.alphabet * 10
    return rng.choice(np.array([*labels, None, 99], object), rng.integers(max_length)).tolist()


def assert_matches_naive_filter(model, codes):
    beliefs = run_naive_filter(model, codes)
    forecasts = beliefs @ model.probabilities
    surprisals = [
        np.nan if code is None else -np.log2(forecasts[i, code]) for i, code in enumerate(codes)
    ]
    assert_allclose(model.predict_proba(codes), forecasts, atol=1e-9)
    assert_allclose(model.surprise(codes), surprisals, atol=1e-9)
    states = model.states(codes)
    residual_mass = 1 - beliefs[:-1].max(1)
    is_known = residual_mass < 1e-13
    assert_array_equal(states[is_known], beliefs[:-1][is_known].argmax(1))
    assert (states[residual_mass > 1e-6] == -1).all()


@pytest.mark.parametrize("max_cells", [scorer.MAX_TABLE_CELLS, 0], ids=["table", "no table"])
@quickly
@given(model=draw_machine(), seed=SEEDS)
def test_scores_match_naive_filter(max_cells, model, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scorer, "MAX_TABLE_CELLS", max_cells)
        assert_matches_naive_filter(model, sample_with_missing_symbols(model, seed, 120))


@pytest.mark.parametrize(
    "model", [H, pfsa.process("RRXOR"), NON_SYNCHRONIZING_MACHINE, pfsa.random_machine(20, 300)]
)
def test_chunked_scores_match_naive_filter(model, monkeypatch):
    monkeypatch.setattr(encoded, "CHUNK_SIZE", 1500)
    assert_matches_naive_filter(model, model.sample(7001).tolist())


@pytest.mark.parametrize("model", [H, NON_SYNCHRONIZING_MACHINE, pfsa.random_machine(12, 4)])
def test_maximum_length_walks_match_serial_loop(model):
    codes = model.sample(50_003)
    table = model.transitions.tolist()
    path = [0]
    for code in codes.tolist():
        path.append(table[path[-1]][code])
    model_with_start = pfsa.PFSA(table, model.probabilities, start=0)
    assert_array_equal(model_with_start.states(codes), path[:-1])
    surprisals = -np.log2(model.probabilities[path[:-1], codes])
    assert_allclose(model_with_start.surprise(codes), surprisals)
    assert model_with_start.log_loss(codes) == pytest.approx(surprisals.mean(), 1e-12)


@quickly
@given(SEEDS, st.integers(1, 6), st.integers(0, 70), st.booleans())
def test_transduce_codes_matches_serial_loop(seed, n_states, length, is_permutation):
    rng = np.random.default_rng(seed)
    shape = (n_states, 3)
    table = rng.random(shape).argsort(0) if is_permutation else rng.integers(0, n_states, shape)
    codes = rng.integers(0, 3, length, np.uint8)
    path = [0]
    for code in codes:
        path.append(table[path[-1], code])
    states, final_state = transduce_codes(table, np.arange(n_states).repeat(3), codes)
    assert [*states, final_state] == path


@pytest.mark.parametrize("name", LEARNED_MODELS)
@quickly
@given(seed=SEEDS, split_points=st.lists(st.integers(0, 150), max_size=8))
def test_scoring_methods_agree_for_any_chunking(name, seed, split_points):
    model = LEARNED_MODELS[name]
    sequence = sample_arbitrary_symbols(model, seed)
    surprisals = model.surprise(sequence)
    forecasts = model.predict_proba(sequence)
    stream = model.stream()
    streamed = []
    for start, stop in pairwise([0, *sorted(split_points), 150]):
        streamed += stream.update(sequence[start:stop]).tolist()
        assert_allclose(stream.predict_proba(), forecasts[len(streamed)])
    assert_allclose(streamed + ([stream.end()] if model.traces else []), surprisals, 1e-12)
    assert_allclose(forecasts.sum(1), 1)
    assert_allclose(model.forecast(sequence)[0], forecasts[-1])
    codes = encode_for_scoring(model.symbol_table, sequence, single=True).codes
    observed = np.flatnonzero(codes < model.symbol_table.n_events)
    assert_allclose(surprisals[observed], -np.log2(forecasts[observed, codes[observed]]))
    assert_array_equal(np.isnan(surprisals), codes == model.symbol_table.missing_code)
    assert not np.isinf(surprisals).any()
    if len(observed):
        assert model.log_loss([sequence]) == pytest.approx(np.nanmean(surprisals))


@pytest.mark.parametrize("name", ["stream", "traces"])
def test_chunk_size_does_not_affect_data_with_many_missing_edges(name, monkeypatch):
    model = LEARNED_MODELS[name]
    sequence = [symbol for seed in range(100) for symbol in sample_arbitrary_symbols(model, seed)]
    expected_surprisals = model.surprise(sequence)
    expected_states = model.states(sequence)
    monkeypatch.setattr(encoded, "CHUNK_SIZE", 1100)
    assert_allclose(model.surprise(sequence), expected_surprisals, 1e-12)
    assert_array_equal(model.states(sequence), expected_states)


@pytest.mark.parametrize("name", LEARNED_MODELS)
@quickly
@given(seed=SEEDS)
def test_sequences_are_scored_independently_and_forecasts_are_causal(name, seed):
    model = LEARNED_MODELS[name]
    first = sample_arbitrary_symbols(model, seed) + model.alphabet * 2
    second = sample_arbitrary_symbols(model, seed + 1)
    surprisals = np.append(model.surprise(first), model.surprise(second))
    assert model.log_loss([first, second]) == pytest.approx(np.nanmean(surprisals))
    assert_array_equal(
        model.predict_proba(first + second)[: len(first) + 1], model.predict_proba(first)
    )


def test_missing_symbol_resets_belief():
    model = LEARNED_MODELS["stream"]
    surprisals = model.surprise([1, 1, 0, None, 0, 1, 1])
    assert_array_equal(surprisals[4:], model.surprise([0, 1, 1]))
    assert H.states([0, 0, 1, None, 0, 0]).tolist() == [-1, -1, 0, 1, -1, -1]


def test_trace_is_scored_from_start_state_to_end_symbol():
    assert_allclose(TRACE_MACHINE.surprise("baa"), -np.log2([0.3, 0.5, 0.4, 0.6]))
    assert_allclose(TRACE_MACHINE.surprise(""), -np.log2([0.2]))
    assert TRACE_MACHINE.states("baa").tolist() == [0, 0, 1]
    assert (
        TRACE_MACHINE.log_loss("ba")
        == TRACE_MACHINE.log_loss(["b", "a"])
        == TRACE_MACHINE.surprise("ba").mean()
    )
    assert TRACE_MACHINE.log_loss(["a", ""]) == pytest.approx(-np.log2([0.5, 0.6, 0.2]).mean())
    assert_allclose(TRACE_MACHINE.forecast("b", 2), [[0.5, 0.3, 0.2], [0.35, 0.09, 0.56]])


def test_stream_accepts_single_symbols_and_resets_after_each_trace():
    model = pfsa.PFSA(
        TRACE_MACHINE.transitions, TRACE_MACHINE.probabilities, ["go", "wait"], traces=True
    )
    stream = model.stream()
    for _ in range(2):
        surprisals = [*stream.update("wait"), *stream.update("go"), stream.end()]
        assert_allclose(surprisals, -np.log2([0.3, 0.5, 0.6]))
    assert_allclose(stream.belief, [1, 0])


@quickly
@given(draw_machine(), SEEDS)
def test_forecast_sums_over_all_paths(model, seed):
    prefix = model.sample(3, seed=seed).tolist()
    belief = run_naive_filter(model, prefix)[-1]
    future_beliefs = [
        sum(compute_forward_vector(model, word, belief) for word in enumerate_words(model, length))
        for length in range(3)
    ]
    assert_allclose(model.forecast(prefix, 3), future_beliefs @ model.probabilities, atol=1e-12)


def test_state_of_non_synchronizing_automaton_is_eventually_known():
    model = pfsa.process("parity")
    states = model.states(model.sample(1000))
    assert states[:20].max() == -1
    assert states[500:].min() == 0


def test_only_unsmoothed_model_gives_infinite_surprisal():
    even = pfsa.process("even")
    assert even.surprise([0, 1, 0])[-1] == np.inf
    learned = pfsa.crissis(even.sample(5000))
    assert 10 < learned.surprise([0, 1, 0])[-1] < 15
    assert learned.states([0, 1, 0, 1, 1, 0, 1]).tolist() == [-1, 0, 1, -1, -1, -1, 0]


def test_unknown_label_gives_finite_surprisal_and_one_warning():
    with pytest.warns(UserWarning, match="never seen 7") as warnings:
        surprisals = LEARNED_MODELS["stream"].surprise([0, 7, 1, 7])
    assert len(warnings) == 1
    assert 15 < surprisals[1] < 30


def test_empty_sequence_has_one_forecast_and_no_scores():
    assert H.surprise([]).shape == H.states([]).shape == H.stream().update([]).shape == (0,)
    assert_allclose(H.predict_proba([]), [H.stationary() @ H.probabilities])
