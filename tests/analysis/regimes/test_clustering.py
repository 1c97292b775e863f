"""Test `cluster_sequences` on planted clusters, and on homogeneous data that resembles them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa._utils.progress import capture_warnings
from pfsa.analysis.regimes.position_frequencies import SymbolLegend


def sample_runs(rng, length, n_symbols, mean_run_length):
    run_lengths = rng.geometric(1 / mean_run_length, length)
    return rng.integers(n_symbols, size=length).repeat(run_lengths)[:length]


def test_clusters_differ_only_in_dynamics():
    rrxor = pfsa.process("RRXOR").sample(60 * 200).reshape(60, 200)
    coin = np.random.default_rng(0).integers(2, size=(40, 200))
    result = pfsa.cluster_sequences([*coin, *rrxor])
    assert result.labels.tolist() == [1] * 40 + [0] * 60
    assert result.sizes.tolist() == [60, 40]
    assert [model.n_states for model in result.models] == [5, 1]


@pytest.mark.parametrize("n_clusters", [None, 4])
def test_planted_machines_are_recovered(n_clusters):
    machines = [pfsa.random_machine(3, 4, seed=seed) for seed in range(4)]
    sequences = np.concatenate([machine.sample(6000).reshape(30, 200) for machine in machines])
    labels = pfsa.cluster_sequences(sequences, n_clusters).labels.reshape(4, 30)
    assert sorted(labels[:, 0]) == [0, 1, 2, 3]
    assert (labels == labels[:, :1]).all()


def test_constant_sequences_form_one_cluster_for_each_symbol():
    assert pfsa.cluster_sequences(["a" * 20, "b" * 20, "c" * 20] * 20).sizes.tolist() == [20] * 3


def test_rare_cluster_is_found():
    common = pfsa.random_machine(3, 4, seed=2).sample(500 * 150).reshape(500, 150)
    rare = pfsa.random_machine(3, 4, seed=3).sample(5 * 150).reshape(5, 150)
    assert pfsa.cluster_sequences([*common, *rare]).labels.tolist() == [0] * 500 + [1] * 5


def test_trajectories_with_equal_transitions_are_separated_by_their_timing():
    rng = np.random.default_rng(0)
    switches = [*rng.integers(10, 16, 90), *rng.integers(44, 50, 60)]
    result = pfsa.cluster_sequences([["study"] * n + ["work"] * (60 - n) for n in switches])
    assert result.labels.tolist() == [0] * 90 + [1] * 60
    typical_switches = [switches[index] for index in result.find_typical_members(1)]
    assert len(set(typical_switches)) == 3
    assert f"study*{typical_switches[0]} work*" in str(result)


def test_given_clusters_are_found_in_short_sequences_of_a_large_alphabet():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(1500, 0.3), 2)
    sequences = [rng.choice(1500, 15, p=topics[index % 2]) for index in range(500)]
    labels = pfsa.cluster_sequences(sequences, 2).labels
    assert abs(labels[::2].mean() - labels[1::2].mean()) > 0.9


HOMOGENEOUS_SOURCES = {
    "independent": lambda rng: rng.integers(4, size=(200, 50)),
    "long runs": lambda rng: [sample_runs(rng, 72, 6, 25) for _ in range(400)],
    "hidden runs": lambda rng: [
        rng.random(200) < 0.2 + 0.6 * sample_runs(rng, 200, 2, 20) for _ in range(300)
    ],
    "copies": lambda rng: list(rng.integers(4, size=(20, 60))) * 30,
    "identical": lambda rng: ["abcab"] * 50,
}


@pytest.mark.parametrize("name", HOMOGENEOUS_SOURCES)
def test_homogeneous_data_has_one_cluster(name):
    sequences = HOMOGENEOUS_SOURCES[name](np.random.default_rng(0))
    assert pfsa.cluster_sequences(sequences).n_clusters == 1


def test_numeric_signals_with_missing_values_are_clustered():
    signals = np.random.default_rng(0).normal(size=(50, 120)) * np.repeat([1, 3], [30, 20])[:, None]
    signals[::3, 40:70] = np.nan
    assert pfsa.cluster_sequences(signals, bins=5).labels.tolist() == [0] * 30 + [1] * 20


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=40), min_size=1),
    st.booleans(),
    st.sampled_from([None, 1, 2]),
)
def test_probabilities_are_normalised_and_no_cluster_is_empty(sequences, traces, n_clusters):
    with capture_warnings():
        result = pfsa.cluster_sequences([*sequences, ["a"]], n_clusters, traces=traces)
    assert result.probabilities.shape == (len(sequences) + 1, result.n_clusters)
    assert result.probabilities.sum(1) == pytest.approx(1)
    assert result.sizes.all()
    assert (np.diff(result.sizes) <= 0).all()
    assert str(result).count("Cluster") == result.n_clusters


def test_identical_sequences_cannot_fill_the_given_clusters():
    with pytest.warns(UserWarning, match="only 2 distinct clusters.*n_clusters=3"):
        result = pfsa.cluster_sequences(["aaaa", "aaaa", "aaaa", "bcbc"], 3)
    assert result.labels.tolist() == [0, 0, 0, 1]


def test_position_frequencies_omit_missing_values_and_ended_sequences():
    data = encode_for_learning([["a", "b", "b"], ["a", None]])
    table = SymbolLegend(data).compute_frequencies(data.codes, np.array([0, 1, 2, 3, 0, 1]), 3, 2)
    assert table.frequencies.tolist() == [[1, 0, 0], [0, 0.5, 0.5]]


@pytest.mark.parametrize(
    "data, n_clusters, pattern",
    [("abab", None, "at least 2"), (["ab", "ba"], 3, "n_clusters.*1 to 2"), ([], 1, "no symbols")],
)
def test_invalid_input_is_refused(data, n_clusters, pattern):
    with pytest.raises(pfsa.InputError, match=pattern):
        pfsa.cluster_sequences(data, n_clusters)
