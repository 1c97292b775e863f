"""The context-tree learner: pruning, merging and recounting."""

import numpy as np
import pytest
from text_generators import encode_data, sample_unsegmented_text, sample_words

import pfsa
from pfsa._utils.deadline import Deadline
from pfsa.learners.context_tree import counting
from pfsa.learners.context_tree.builder import build_backoff_model
from pfsa.learners.context_tree.learner import refine_with_context_tree
from pfsa.learners.context_tree.merging import merge_similar_states
from pfsa.learners.context_tree.pruning import build_pruned_automaton, iterate_pruning_path
from pfsa.learners.context_tree.residual_test import has_informative_contexts
from pfsa.learners.context_tree.tree import grow_context_tree
from pfsa.learners.duplicates import drop_one_duplicate
from pfsa.learners.one_state import fit_one_state_model
from pfsa.models.text import find_most_visited_states, format_state_labels
from pfsa.sequences import subsampling

EVEN = pfsa.PFSA([[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]])


def learn_context_tree(data, traces=False, max_states=None):
    data = encode_data(data, traces)
    return refine_with_context_tree(data, fit_one_state_model(data), max_states, Deadline())


def build_pruned_tree(data):
    contexts = grow_context_tree(data, fit_one_state_model(data), 2)
    parameters = contexts.fit_smoothing()
    pruned = next(
        tree for tree in iterate_pruning_path(contexts, parameters) if tree.n_states < 150
    )
    return build_pruned_automaton(contexts, parameters, pruned), contexts.root


def test_learn_beats_every_fixed_history_with_fewer_states():
    train = sample_unsegmented_text(1500)
    test = sample_unsegmented_text(1500, seed=1)
    model = pfsa.learn(train)
    chains = [pfsa.dmarkov(train, history=history) for history in range(1, 7)]
    best = min(chains, key=lambda chain: chain.log_loss(test))
    assert model.log_loss(test) < 0.95 * best.log_loss(test)
    assert 50 < model.n_states < best.n_states


def test_forecast_depends_only_on_state(tmp_path):
    model = learn_context_tree(sample_unsegmented_text(1000))
    test = sample_unsegmented_text(300, seed=1)
    states = model.states(test)
    forecasts = model.predict_proba(test)[:-1]
    assert (states >= 0).mean() > 0.8
    assert np.allclose(forecasts.sum(1), 1)
    assert forecasts.min() > 0
    for state in set(states) - {-1}:
        assert np.ptp(forecasts[states == state], axis=0).max() < 1e-12
    model.save(tmp_path / "model.json")
    assert np.array_equal(pfsa.load(tmp_path / "model.json").surprise(test), model.surprise(test))
    assert all(format_state_labels(model, find_most_visited_states(model, 5)))


@pytest.mark.parametrize("length", [500, 20_000])
def test_refine_keeps_true_model(length):
    data = encode_data(EVEN.sample(length))
    true_model = EVEN.refit(data)
    assert not has_informative_contexts(data, true_model)
    assert has_informative_contexts(data, fit_one_state_model(data))
    assert refine_with_context_tree(data, true_model, None, Deadline()) is true_model


def test_refine_returns_base_after_deadline():
    data = encode_data(sample_unsegmented_text(200))
    base = fit_one_state_model(data)
    assert refine_with_context_tree(data, base, None, Deadline(-1)) is base


def test_trace_loss_is_close_to_word_entropy():
    train = sample_words(5000)
    test = sample_words(2000, seed=1)
    model = learn_context_tree(train, traces=True)
    weights = 1 / np.arange(1, 81)
    entropy = -(weights / weights.sum()) @ np.log2(weights / weights.sum())
    bits_per_word = model.log_loss(test) * sum(len(word) + 1 for word in test) / len(test)
    assert bits_per_word == pytest.approx(entropy, rel=0.05)


def test_learn_finds_small_machine_with_large_alphabet():
    rng = np.random.default_rng(0)
    phases = np.arange(60_000) % 3
    data = 100 * phases + rng.integers(100, size=len(phases))
    model = pfsa.learn(data)
    assert model.n_states == 3
    assert model.log_loss(data) == pytest.approx(np.log2(100), rel=0.01)


def test_merged_model_improves_with_size_and_matches_bigrams():
    train = sample_unsegmented_text(2000)
    test = sample_unsegmented_text(1000, seed=1)
    sizes = 2, 8, 16, 32
    models = [learn_context_tree(train, max_states=size) for size in sizes]
    losses = [model.log_loss(test) for model in models]
    assert all(model.n_states <= size for model, size in zip(models, sizes, strict=True))
    assert losses == sorted(losses, reverse=True)
    assert losses[1] < 1.001 * pfsa.dmarkov(train, history=1).log_loss(test)


@pytest.mark.parametrize("penalty", [0.0, 3.0, 30.0])
def test_counts_after_pruning_and_merging_match_traversal(penalty):
    data = encode_data(sample_words(1000), traces=True)
    builder, _ = build_pruned_tree(data)
    builder = builder.trim_unused()
    model = build_backoff_model(
        merge_similar_states(builder, penalty, Deadline()), data.symbol_table
    )
    assert (model.n_states < builder.n_states) == (penalty > 0)
    assert np.array_equal(model.counts, model.scorer.count_edges(data))


def test_recount_edges_adds_unsampled_edges_and_symbols():
    traces = [*sample_words(3000), np.array([0, 8])]
    data = encode_data(traces, traces=True)
    builder, root = build_pruned_tree(data.slice_codes(0, data.starts[300]))
    recounted = counting.recount_edges(builder, root, data)
    assert recounted.counts.sum() == len(data)
    assert np.count_nonzero(recounted.counts) > np.count_nonzero(builder.counts)
    assert recounted.counts[recounted.symbol == 8].sum() == 1


def test_data_outside_subsample_is_counted(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_SUBSAMPLE_SIZE", 4000)
    train = sample_unsegmented_text(10_000)
    test = sample_unsegmented_text(1000, seed=1)
    model = learn_context_tree(train)
    assert model.counts.sum() > 0.99 * len(train)
    assert model.log_loss(test) < learn_context_tree(train[:4000]).log_loss(test)


def test_short_independent_symbols_keep_one_state():
    rng = np.random.default_rng(0)
    assert {learn_context_tree(rng.integers(2, size=100)).n_states for _ in range(40)} == {1}


def test_learn_beats_markov_chains_on_short_data():
    train = sample_unsegmented_text(80)
    test = sample_unsegmented_text(1000, seed=1)
    chains = [pfsa.dmarkov(train, history=history).log_loss(test) for history in range(4)]
    assert pfsa.learn(train).log_loss(test) < min(chains)


@pytest.mark.parametrize("traces", [False, True])
def test_duplicate_sequences_are_not_overfitted(traces):
    sequences = [EVEN.sample(200, seed=seed) for seed in range(30)]
    model = learn_context_tree(sequences + sequences[:20], traces)
    assert model.n_states < 20


def test_repeated_segment_is_not_overfitted():
    segment = np.random.default_rng(0).choice(2, 3000, p=[0.97, 0.03])
    assert learn_context_tree(np.tile(segment, 2)).n_states < 300


@pytest.mark.parametrize("traces", [False, True])
def test_drop_one_duplicate_drops_one_copy_of_long_sequences(traces):
    first = [0, 1] * 20
    second = [1, 0] * 20
    short = [0, 1]
    actual = drop_one_duplicate(
        encode_data([first, short, first, short, first, second, second], traces)
    )
    expected = encode_data([first, short, short, first, second], traces)
    assert np.array_equal(actual.codes, expected.codes)
    assert np.array_equal(actual.lengths, expected.lengths)
