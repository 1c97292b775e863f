"""Test Mealy machines and mixtures."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    EVEN,
    GOLDEN_MEAN,
    count_outputs,
    enumerate_tables,
    fast_settings,
    machine_lists,
    machines,
    run_machine,
)

import pfsa
from pfsa.stats.finite_horizon import compute_expected_visits
from pfsa.stats.stationary import compute_stationary_distribution

bit_lists = st.lists(st.integers(0, 1), max_size=7)


@fast_settings
@given(machines, bit_lists)
def test_run_and_consistency_match_brute_force(machine, inputs):
    output = run_machine(machine, inputs)[0]
    assert tuple(machine.run(inputs)) == output
    runs = [run_machine(machine, candidate) for candidate in product((0, 1), repeat=len(inputs))]
    final_state_counts = Counter(states[-1] for outputs, states in runs if outputs == output)
    assert machine.consistency(output) == [
        final_state_counts[state] for state in range(machine.n_states)
    ]


@fast_settings
@given(machines, st.integers(1, 7))
def test_state_frequencies_average_over_all_inputs(machine, horizon):
    states = [run_machine(machine, inputs)[1][:-1] for inputs in product((0, 1), repeat=horizon)]
    expected = np.bincount(np.ravel(states), minlength=machine.n_states) / (horizon * 2**horizon)
    assert machine.state_frequencies(horizon) == pytest.approx(expected)
    assert pfsa.known_state_error(machine, horizon) == pytest.approx(expected @ ~machine.biased / 2)


@fast_settings
@given(machines)
def test_state_frequencies_converge_to_stationary_distribution(machine):
    limit = machine.state_frequencies()
    assert machine.state_frequencies(10**9) == pytest.approx(limit, abs=1e-6)
    automaton = machine.automaton
    actual = compute_stationary_distribution(automaton.build_matrix(), automaton.start)
    assert actual == pytest.approx(limit)


def test_state_frequencies_converge_for_large_machine():
    machine = pfsa.Mealy.random(700, seed=1)
    assert machine.state_frequencies(10**8) == pytest.approx(machine.state_frequencies(), abs=1e-6)


def test_expected_visits_are_accurate_for_slowly_mixing_chain():
    exit_rate = 1e-7
    automaton = pfsa.PFSA(
        [[0, 1], [1, -1]], [[1 - exit_rate, exit_rate], [1, 0]], start=0
    ).automaton
    visits, final_distribution = compute_expected_visits(
        automaton.build_matrix(), automaton.start, 10**7
    )
    assert final_distribution[0] == pytest.approx((1 - exit_rate) ** 10**7)
    assert visits[0] == pytest.approx((1 - final_distribution[0]) / exit_rate)


def test_ring_repeats_pattern_and_shift_delays_input():
    assert pfsa.Mealy.ring("001").run("1011010").tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert pfsa.Mealy.shift().run("0101110").tolist() == [0, 0, 1, 0, 1, 1, 1]


def test_consistency_is_exact_beyond_float_range():
    assert pfsa.Mealy.ring([1]).consistency([1] * 2000) == [2**2000]


def test_save_round_trips_mealy_machine(tmp_path):
    machine = pfsa.Mealy.random(6, seed=3)
    machine.save(tmp_path / "machine.json")
    assert repr(pfsa.load(tmp_path / "machine.json")) == repr(machine)


@pytest.mark.parametrize(
    ("next_state", "output", "message"),
    [
        ([[0, 2], [0, 0]], [[0, 1], [0, 0]], "`next` contains 2,"),
        ([[0, -1]], [[0, 1]], "`next` contains -1,"),
        ([[0, 0]], [[0, 2]], "`out` contains 2,"),
        ([[0, 0.5]], [[0, 1]], "`next` contains 0.5,"),
        ([[0, 0], [0]], [[0, 1], [0, 0]], "rows of equal length"),
        ([[0, 0], [0, 0]], [[0, 1]], "must both have the shape"),
        ([], [], "`next` must be a table"),
        ("00", None, "`next` must be a table"),
    ],
)
def test_mealy_rejects_malformed_table(next_state, output, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.Mealy(next_state, output)


@fast_settings
@given(machine_lists, bit_lists)
def test_posterior_is_proportional_to_consistent_path_counts(members, inputs):
    output = run_machine(members[0], inputs)[0]
    path_counts = np.array([sum(member.consistency(output)) for member in members])
    stream = pfsa.Mixture(members).stream()
    stream.update(output[:3])
    assert stream.update(output[3:]) == pytest.approx(path_counts / path_counts.sum())
    assert 2**stream.log_evidence == pytest.approx(path_counts.mean() / 2 ** len(output))


def test_posterior_does_not_underflow():
    all_zeros = pfsa.Mealy.ring([0])
    identity = pfsa.Mealy([[0, 0]], [[0, 1]])
    assert pfsa.Mixture([all_zeros, identity]).posterior([0] * 5000 + [1]).tolist() == [0, 1]


def test_posterior_rejects_impossible_data_and_keeps_its_state():
    stream = pfsa.Mixture([GOLDEN_MEAN, EVEN], weights=[3, 1]).stream()
    with pytest.raises(pfsa.InputError, match="could have produced"):
        stream.update("0100110")
    assert stream.update([]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("weights", [[1], [-1, 2], [0, 0], [np.nan, 1], "ab"])
def test_mixture_rejects_invalid_weights(weights):
    with pytest.raises(pfsa.InputError, match="weights"):
        pfsa.Mixture([GOLDEN_MEAN, EVEN], weights)


@pytest.mark.parametrize("n_states", [1, 2])
def test_all_mechanisms_matches_unmerged_tables(n_states):
    output_tables = [np.reshape(out, (n_states, 2)) for out in product((0, 1), repeat=2 * n_states)]
    members = [
        pfsa.Mealy(table, out) for table in enumerate_tables(n_states) for out in output_tables
    ]
    outputs = count_outputs(members, 5)
    for output, count in outputs.items():
        assert 2 ** pfsa.complexity(output, n_states).evidence[n_states] == pytest.approx(
            count / outputs.total()
        )
    assert len(pfsa.all_mechanisms(n_states)) < len(output_tables) * n_states ** (2 * n_states)


def test_complexity_recovers_number_of_states():
    sources = [pfsa.Mealy([[0, 0]], [[0, 1]]), EVEN, pfsa.Mealy.ring("001")]
    assert [pfsa.complexity(source.sample(300)).best for source in sources] == [1, 2, 3]
