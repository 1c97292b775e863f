"""Learners and scores do not depend on how the data is partitioned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_partitions import NON_SYNCHRONIZING_MACHINE, assert_same_data, use_small_partitions

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.automata.scorer import Scorer
from pfsa.learners.model_selection import split_held_out
from pfsa.sequences.binning import Bins
from pfsa.sequences.partitioned import PartitionedSequences
from pfsa.sequences.quantiles import fit_quantile_bins
from pfsa.sequences.subsampling import subsample_codes

STREAM = "".join(map(str, pfsa.process("H").sample(40_000, seed=2)))
LINES = "\n".join(STREAM[start : start + 50 + start % 37] for start in range(0, 30_000, 100))


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    use_small_partitions(monkeypatch, partition_size=900, boundary_search_bytes=256)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")


@pytest.mark.parametrize("learner", ["learn", "crissis", "cssr", "dmarkov"])
@pytest.mark.parametrize("traces", [False, True])
def test_learners_match_in_memory_results_without_loading(learner, traces, saved, monkeypatch):
    monkeypatch.setattr(PartitionedSequences, "load_into_memory", None)
    path = saved(LINES if traces else STREAM)
    learn = getattr(pfsa, learner)
    actual = learn(path, traces=traces)
    expected = learn(pfsa.read(path, traces=traces))
    assert actual.to_json() == expected.to_json()
    assert actual.log_loss(path) == actual.log_loss(pfsa.read(path, like=actual))


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize("fraction", [0.2, 0.9999])
def test_held_out_splits_and_subsamples_match_in_memory(traces, fraction, saved):
    path = saved(LINES)
    actual = encode_for_learning(path, traces)
    expected = encode_for_learning(pfsa.read(path), traces)
    for split, expected_split in zip(
        split_held_out(actual, fraction), split_held_out(expected, fraction), strict=True
    ):
        assert_same_data(split, expected_split)
        assert np.array_equal(subsample_codes(split, 5000), subsample_codes(expected_split, 5000))


def test_surprise_loads_a_single_sequence(saved):
    model = pfsa.dmarkov(STREAM, 2)
    path = saved(STREAM)
    assert np.array_equal(model.surprise(path), model.surprise(STREAM))
    with pytest.raises(pfsa.InputError, match="one sequence, and the data holds 300"):
        model.surprise(saved(LINES))


@pytest.mark.parametrize("start", [0, None], ids=["known start", "unknown start"])
@pytest.mark.parametrize(
    "missing_indices", [[], [20_000, 20_470, 40_950]], ids=["complete", "missing values"]
)
def test_speculative_scoring_matches_sequential_scoring(start, missing_indices):
    model = pfsa.PFSA(
        NON_SYNCHRONIZING_MACHINE.transitions, NON_SYNCHRONIZING_MACHINE.probabilities, start=start
    )
    symbols = model.sample(80_000).astype(float)
    symbols[missing_indices] = np.nan
    assert np.array_equal(model.surprise(symbols), model.stream().update(symbols), equal_nan=True)


def test_speculative_scoring_avoids_sequential_reruns(monkeypatch):
    entry_counts = []
    filter_segment = Scorer._filter_segment

    def record_entry_count(scorer, bits, states, depth, entries, chunks):
        entry_counts.append(len(entries))
        return filter_segment(scorer, bits, states, depth, entries, chunks)

    monkeypatch.setattr(Scorer, "_filter_segment", record_entry_count)
    NON_SYNCHRONIZING_MACHINE.log_loss(NON_SYNCHRONIZING_MACHINE.sample(200_000))
    assert entry_counts.count(1) <= 3  # A sequential rerun has exactly one entry state.
    assert max(entry_counts) > 80


def test_scoring_is_exact_with_more_entry_states_than_workers():
    model = pfsa.PFSA(
        [[q, (q + 1) % 5] for q in range(5)], [[0.1 * q, 1 - 0.1 * q] for q in range(2, 7)], start=0
    )
    symbols = model.sample(30_000)
    assert np.array_equal(model.surprise(symbols), model.stream().update(symbols))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.floats() | st.integers(-2, 2).map(float) | st.floats(1, 1.00001), max_size=60),
    st.integers(2, 9),
    st.integers(1, 5),
)
def test_multi_pass_quantile_bins_match_sorting(values, n_bins, n_splits):
    values = np.array([*values, 0.0])
    splits = np.array_split(values, n_splits)
    actual = fit_quantile_bins(n_bins, lambda task: (task([split]) for split in splits))
    assert actual == Bins.from_values(values, np.array([len(values)]), n_bins)
