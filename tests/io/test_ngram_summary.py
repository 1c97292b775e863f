"""Test that summaries are additive, and give the model of the pooled data."""

import json
from functools import partial

import numpy as np
import pytest
from command_line import run_pfsa
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa

SITES = [pfsa.process("even").sample(n, seed=n) for n in (9000, 20_000, 14_000)]
summarise_exactly = partial(pfsa.summarise, min_count=1)
POOLED_SUMMARY = sum(summarise_exactly(site) for site in SITES)

sequence_lists = st.lists(st.text("abcd", min_size=1, max_size=12), min_size=1, max_size=4)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(sequence_lists, sequence_lists, st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_sum_equals_summary_of_pooled_data(first, second, length, second_length, traces):
    first = [list(text) for text in first]
    second = [list(text) for text in second]
    total = summarise_exactly(first, length, traces=traces)
    total += summarise_exactly(second, second_length, traces=traces)
    pooled = summarise_exactly(first + second, min(length, second_length), traces=traces)
    assert total.to_json() == pooled.to_json() == pfsa.Summary.from_json(total.to_json()).to_json()


@pytest.mark.parametrize("learner", ["cssr", "dmarkov"])
def test_counting_learners_match_pooled_data(learner):
    learn = getattr(pfsa, learner)
    assert learn(POOLED_SUMMARY, 4).to_json() == learn(SITES, 4).to_json()
    assert learn(POOLED_SUMMARY).origin["history"] < POOLED_SUMMARY.length
    with pytest.raises(pfsa.InputError, match="only those of up to 9 were counted"):
        learn(POOLED_SUMMARY, 9)


@pytest.mark.parametrize(
    ("name", "learner"), [("even", "crissis"), ("even", "learn"), ("parity", "learn")]
)
def test_learners_recover_model_from_summary(name, learner):
    source = pfsa.process(name)
    total = sum(pfsa.summarise(source.sample(20_000, seed=seed)) for seed in (1, 2))
    model = getattr(pfsa, learner)(total)
    held_out = source.sample(5000, seed=3)
    assert model.n_states == 2
    assert model.log_loss(held_out) < source.log_loss(held_out) + 0.003


def test_learn_recovers_trace_model_from_summary():
    source = pfsa.PFSA([[1, 0, -1], [0, 1, -1]], [[0.5, 0.5, 0], [0.2, 0.6, 0.2]], traces=True)
    total = sum(pfsa.summarise(source.sample(1500, seed=seed), traces=True) for seed in (1, 2))
    model = pfsa.learn(total)
    assert np.array_equal(model.transitions, source.transitions)
    assert np.allclose(model.probabilities, source.probabilities, atol=0.02)


def test_summary_does_not_disclose_positions():
    summary = summarise_exactly("aabaaacaa", 3)
    reordered = summarise_exactly("aacaaabaa", 3)
    assert summary.to_json() == reordered.to_json()


@pytest.mark.parametrize("length", [None, 2, 6])
@pytest.mark.parametrize("rare_trace", ["in read secret out", "in out read in", "in read pay out"])
def test_unique_trace_changes_no_count_or_symbol(rare_trace, length):
    common = [["in", "read", "out"]] * 400 + [["in", "read", "pay", "pay", "out"]] * 300
    actual = pfsa.summarise([*common, rare_trace.split()], length, traces=True).to_json()
    expected = pfsa.summarise(common, actual["length"], traces=True).to_json()
    assert actual | {"suppressed_count": 0} == expected


@pytest.mark.parametrize("min_count", [2, 5, 20])
def test_published_ngrams_have_at_least_min_count(min_count):
    data = pfsa.process("H").sample(20_000, seed=1)
    summary = pfsa.summarise(data, 14, min_count=min_count)
    exact = summarise_exactly(data, summary.length)
    exact_counts = dict(zip(*exact.ngram_counts.longest_ngrams, strict=True))
    for key, count in zip(*summary.ngram_counts.longest_ngrams, strict=True):
        assert exact_counts[key] >= min_count
        assert count % min_count == 0
        assert abs(count - exact_counts[key]) <= min_count / 2
    assert 0 < summary.suppressed_count < 0.01 * len(data)
    restored = pfsa.Summary.from_json((summary + summary).to_json())
    assert restored.suppressed_count == 2 * summary.suppressed_count


def test_suppression_at_many_sites_adds_no_state():
    source = pfsa.PFSA([[0, 0]], [[0.85, 0.15]])
    total = sum(pfsa.summarise(source.sample(3000, seed=seed), 5) for seed in range(100))
    assert total.suppressed_count > 0
    assert pfsa.learn(total, max_states=16).n_states == 1


def test_model_reserves_probability_for_suppressed_ngrams():
    traces = [["in", "out"]] * 200 + [["in", f"user{index}", "out"] for index in range(50)]
    model = pfsa.learn(pfsa.summarise(traces, traces=True), max_states=3)
    with pytest.warns(UserWarning, match="never seen"):
        assert pfsa.PFSA.from_json(model.to_json()).surprise(["in", "user99", "out"])[1] < 10


def test_summarise_command_suppresses_by_default(tmp_path):
    data = tmp_path / "site.txt"
    data.write_text("a b c " * 100 + "secret")
    output = tmp_path / "site.json"
    assert run_pfsa("summarise", data, "-o", output).status == 0
    assert pfsa.load(output).symbol_table.alphabet == ("a", "b", "c")


def test_summarise_like_copies_bins():
    first = pfsa.summarise(np.sin(np.arange(500)), bins=3)
    scaled = 2 * np.sin(np.arange(900))
    assert (first + pfsa.summarise(scaled, like=first)).symbol_table == first.symbol_table
    with pytest.raises(pfsa.InputError, match="different bins"):
        first + pfsa.summarise(scaled, bins=3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: POOLED_SUMMARY + summarise_exactly([[0, 1]], traces=True),
            "traces cannot be added",
        ),
        (lambda: POOLED_SUMMARY + summarise_exactly("0110"), "as numbers"),
        (lambda: pfsa.learn(POOLED_SUMMARY, traces=True), "fixed when"),
        (lambda: pfsa.learn(POOLED_SUMMARY, alphabet=[0]), "not in `alphabet`"),
        (lambda: pfsa.summarise("abab"), "would be empty"),
        (lambda: pfsa.summarise("abab", min_count=0), "min_count"),
        (lambda: pfsa.learn_ensemble(POOLED_SUMMARY), "the data itself"),
        (lambda: pfsa.process("even").log_loss(POOLED_SUMMARY), "no sequences to score"),
    ],
)
def test_invalid_use_of_summary_raises_input_error(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "overrides",
    [{"words": [3, 2]}, {"words": [2, 8]}, {"counts": [1]}, {"counts": [1, -1]}, {"words": []}],
)
def test_load_rejects_corrupted_summary(overrides, tmp_path):
    path = tmp_path / "site.json"
    summarise_exactly("ab", 2).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    with pytest.raises(pfsa.InputError, match="is damaged"):
        pfsa.load(path)


def test_commands_summarise_add_and_learn(tmp_path):
    data = [tmp_path / f"{index}.txt" for index in range(len(SITES))]
    for path, site in zip(data, SITES, strict=True):
        path.write_text("".join(map(str, site)))
    summaries = [path.with_suffix(".json") for path in data]
    total = tmp_path / "total.json"
    for path, summary in zip(data, summaries, strict=True):
        assert run_pfsa("summarise", path, "--min-count", 1, "-o", summary).status == 0
    assert "43,000 events" in run_pfsa("summarise", *summaries, "--min-count", 1, "-o", total).out
    cssr_flags = "--method", "cssr", "--history", 3, "--json"
    pooled = run_pfsa("learn", *data, *cssr_flags).out
    assert run_pfsa("learn", total, *cssr_flags).out == pooled
    assert run_pfsa("learn", *summaries, *cssr_flags).out == pooled
    assert "every file must be one" in run_pfsa("learn", total, data[0]).err
