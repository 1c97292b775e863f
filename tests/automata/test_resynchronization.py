"""A learned model recovers from a wrong state, identically in every scoring method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pfsa
from pfsa._inputs.dispatch import encode_for_scoring
from pfsa.automata import resynchronization, scorer
from pfsa.automata.forward import PRUNE_THRESHOLD
from pfsa.automata.suffix_replay import MAX_SUFFIX_LENGTH
from pfsa.sequences import encoded

PERIOD = [0, 1, 1, 1, 0, 0, 1]
LONG_PERIOD = np.random.default_rng(0).integers(2, size=300)
SPIKE_PERIOD = [0] * 59 + [1]


def build_cycle(period, noise_rate):
    """Build a cycle that flips symbols with probability `noise_rate`. At 0, edges are missing."""
    is_expected = np.eye(2, dtype=bool)[period]
    probabilities = np.where(is_expected, 1 - noise_rate, noise_rate)
    next_states = np.roll(np.arange(len(period)), -1)[:, None]
    return pfsa.PFSA(np.where(probabilities > 0, next_states, -1), probabilities)


SOURCES = {
    "noisy cycle": build_cycle(PERIOD, 0.01),
    "long noisy cycle": build_cycle(LONG_PERIOD, 0.02),
    "noisy spike": build_cycle(SPIKE_PERIOD, 0.002),
    "long exact cycle": build_cycle(LONG_PERIOD, 0),
    "exact spike": build_cycle(SPIKE_PERIOD, 0),
    "parity": pfsa.PFSA([[0, 1], [1, 0]], [[0.8, 0.2], [0.3, 0.7]]),
    "permutation": pfsa.PFSA([[1, 0], [2, 2], [0, 1]], [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]),
}
FAULTS = {
    "deletion": lambda data, index: np.delete(data, index),
    "insertion": lambda data, index: np.insert(data, index, 1),
    "phase jump": lambda data, index: np.delete(data, np.s_[index : index + 23]),
    "noise burst": lambda data, index: np.insert(data, index, LONG_PERIOD[50:90]),
}


def fit_source(name):
    return SOURCES[name].refit(SOURCES[name].sample(60_000, seed=1))


def sample_with_faults(name, length):
    """Sample a sequence with one fault of each kind."""
    data = SOURCES[name].sample(length, seed=2)
    for fault_index, apply_fault in enumerate(FAULTS.values(), 1):
        data = apply_fault(data, fault_index * length // 5)
    return data


def run_naive_filter(model, data):
    """Compute the surprisals and the alarm count by a dense filter with floating-point CUSUMs."""
    prior = model.scorer.prior
    forecasts = np.array(
        [model.smoothing.mix_forecasts(row)[:-1] for row in np.eye(model.n_states)]
    )
    edge_weights = forecasts * (model.transitions >= 0)
    tilts = np.array([resynchronization.FAST_TILT, resynchronization.SLOW_TILT])
    thresholds = np.array([resynchronization.FAST_THRESHOLD, resynchronization.SLOW_THRESHOLD])
    thresholds = thresholds / resynchronization.UNITS_PER_BIT

    def compute_baseline(weights):
        weights = weights[weights > 0]
        totals = (weights[:, None] ** (1 - tilts)).sum(0)
        return np.log2(totals / weights.sum()) + resynchronization.DRIFT_BITS

    def advance_dense_belief(belief, symbol):
        flow = belief * edge_weights[:, symbol]
        belief = np.bincount(model.transitions[:, symbol].clip(0), flow, model.n_states)
        if flow.sum() > 0 and 1 - belief.max() / flow.sum() < PRUNE_THRESHOLD:
            return np.eye(model.n_states)[belief.argmax()], flow.sum()
        return belief / (flow.sum() or 1), flow.sum()

    def replay_longest_suffix(history):
        for start in range(len(history)):
            belief = prior
            for symbol in history[start:]:
                belief, _ = advance_dense_belief(belief, symbol)
            if belief.any():
                return belief
        return prior

    state_baselines = np.array([compute_baseline(row) for row in edge_weights])
    # These machines are permutations, so each edge is also a distinct edge from the prior.
    prior_baseline = compute_baseline(prior[:, None] * edge_weights)
    tracked = np.zeros(model.n_states)  # The rest of the belief is distributed as the prior.
    cusum = np.zeros(2)
    surprisals = []
    alarm_count = 0
    for index, symbol in enumerate(data):
        prior_mass = round(1 - tracked.sum(), 6)
        belief = tracked + prior_mass * prior
        surprisals.append(-np.log2(belief @ forecasts[:, symbol]))
        baseline = tracked @ state_baselines + prior_mass * prior_baseline
        was_known = np.count_nonzero(belief) == 1
        tracked, probability = advance_dense_belief(belief, symbol)
        if probability == 0:
            tracked = replay_longest_suffix(data[: index + 1][-MAX_SUFFIX_LENGTH:])
        else:
            cusum = np.maximum(cusum - tilts * np.log2(probability) - baseline, 0)
        is_alarm = probability == 0 or (cusum > thresholds).any()
        if is_alarm or (np.count_nonzero(tracked) == 1 and not was_known):
            cusum = np.zeros(2)
        if is_alarm:
            tracked = tracked * (1 - resynchronization.PRIOR_FRACTION)
            alarm_count += 1
    return surprisals, alarm_count


@pytest.mark.parametrize("max_cells", [scorer.MAX_TABLE_CELLS, 0], ids=["table", "no table"])
@pytest.mark.parametrize("name", SOURCES)
def test_surprisals_match_naive_cusum_filter(name, max_cells, monkeypatch):
    monkeypatch.setattr(scorer, "MAX_TABLE_CELLS", max_cells)
    model = fit_source(name)
    data = sample_with_faults(name, 2000)
    expected, alarm_count = run_naive_filter(model, data)
    assert alarm_count > 0
    assert_allclose(model.surprise(data), expected, atol=1e-8)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", SOURCES)
def test_surprisals_recover_after_fault(name, fault):
    model = fit_source(name)
    data = SOURCES[name].sample(5000, seed=3)
    for index in range(1000, 1005):
        corrupted = FAULTS[fault](data, index)
        assert_allclose(model.surprise(corrupted)[-2000:], model.surprise(data)[-2000:], atol=1e-6)


@pytest.mark.parametrize("name", SOURCES)
def test_scoring_methods_agree_on_faulty_data(name, monkeypatch):
    model = fit_source(name)
    data = sample_with_faults(name, 8000)
    expected = model.surprise(data)
    expected_states = model.states(data)
    forecasts = model.predict_proba(data)
    assert_allclose(forecasts.sum(1), 1)
    assert_allclose(-np.log2(forecasts[np.arange(len(data)), data]), expected, atol=1e-9)
    for chunk_count in (37, len(data)):
        stream = model.stream()
        streamed = [stream.update(chunk) for chunk in np.array_split(data, chunk_count)]
        assert_array_equal(np.concatenate(streamed), expected)
    for index in np.flatnonzero(np.diff(expected_states < 0)) + 1:
        assert_allclose(model.forecast(data[:index], 3)[0], forecasts[index])
        assert_allclose(model.forecast(data[:index], 3).sum(1), 1)
    monkeypatch.setattr(encoded, "CHUNK_SIZE", 1100)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    assert_array_equal(model.surprise(data), expected)
    assert_array_equal(model.states(data), expected_states)
    assert model.log_loss(data) == pytest.approx(expected.mean())


@pytest.mark.parametrize("name", SOURCES)
def test_false_alarms_add_negligible_log_loss(name):
    model = fit_source(name)
    edges = model.edges
    exact_scorer = scorer.Scorer(
        model.scorer.prior, edges.state, edges.symbol, edges.target, model.smoothing
    )
    data = SOURCES[name].sample(500_000, seed=4)
    sequences = encode_for_scoring(model.symbol_table, data)
    total_bits, symbol_count = exact_scorer.compute_total_bits(sequences)
    assert model.log_loss(data) == pytest.approx(total_bits / symbol_count, abs=1e-4)
    assert np.mean(model.states(data) < 0) < 0.005


def test_specified_model_is_not_resynchronized():
    data = np.delete(np.tile(PERIOD, 200), 100)
    source = SOURCES["noisy cycle"]
    model = pfsa.PFSA(source.transitions, source.probabilities, start=0)
    assert_array_equal(model.states(data), np.arange(len(data)) % len(PERIOD))
    assert source.log_loss(data) > 3


@pytest.mark.parametrize("name", ["H", "even"])
def test_synchronizing_automaton_has_no_cusum(name):
    model = pfsa.crissis(pfsa.process(name).sample(5000))
    assert len(model.scorer.tables.monitor.increments) == 0


def test_trace_recovers_and_monitor_resets_between_traces():
    probabilities = np.column_stack([SOURCES["noisy cycle"].probabilities * 0.998, [0.002] * 7])
    transitions = np.column_stack([SOURCES["noisy cycle"].transitions, [-1] * 7])
    source = pfsa.PFSA(transitions, probabilities, traces=True)
    model = source.refit(source.sample(100))
    trace = np.delete(np.tile(PERIOD, 100), 50)
    assert model.surprise(trace)[100:-1].max() < 0.1
    for length in range(50, 70):
        expected = model.surprise(trace[:length]).mean()
        assert model.log_loss([trace[:length]] * 3) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["noisy cycle", "parity"])
def test_ensemble_recovers_after_faults(name):
    ensemble = pfsa.learn_ensemble(SOURCES[name].sample(10_000))
    data = sample_with_faults(name, 8000)
    surprisals = ensemble.surprise(data)
    assert surprisals.mean() < SOURCES[name].entropy_rate() + 0.06
    forecasts = ensemble.predict_proba(data)
    assert_allclose(forecasts.sum(1), 1)
    assert_allclose(-np.log2(forecasts[np.arange(len(data)), data]), surprisals, atol=1e-9)
    stream = ensemble.stream()
    stream.update(data)
    assert stream.belief.argmax() == ensemble.machine.states(np.append(data, 0))[-1]
