"""CSSR, D-Markov, the held-out split and the comparison of learners."""

import json
from collections import Counter

import numpy as np
import pytest
from command_line import run_pfsa
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from small_machines import TRACE_MACHINE, draw_machine, quickly

import pfsa
from pfsa._inputs.dispatch import encode_for_learning
from pfsa.learners.cssr.sufficiency import group_histories
from pfsa.learners.model_selection import split_held_out
from pfsa.learners.registry import LEARNERS, LearnerSpec

H = pfsa.process("H")


def group_histories_naively(data, n_symbols, history, alpha, test):
    def is_homogeneous(left, right):
        left_total = left.sum()
        right_total = right.sum()
        if right_total == 0:
            return True
        if test == "ks":
            sqrt_size = np.sqrt(left_total * right_total / (left_total + right_total))
            max_difference = abs(np.cumsum(left / left_total - right / right_total)).max()
            return (
                stats.kstwobign.sf((sqrt_size + 0.12 + 0.11 / sqrt_size) * max_difference) >= alpha
            )
        table = np.array([left, right])[:, left + right > 0]
        statistic = stats.chi2_contingency(table, correction=False).statistic
        return stats.chi2.sf(statistic, table.shape[1]) >= alpha

    pooled = [np.zeros(n_symbols)]
    groups = {}
    for length in range(history + 1):
        counts = Counter(tuple(data[i : i + length + 1]) for i in range(len(data) - length))
        for suffix in sorted({word[:-1] for word in counts}):
            observed = np.array([counts[(*suffix, symbol)] for symbol in range(n_symbols)])
            candidates = [groups.get(suffix[1:], 0), *range(len(pooled))]
            groups[suffix] = next(
                (group for group in candidates if is_homogeneous(observed, pooled[group])),
                len(pooled),
            )
            if groups[suffix] == len(pooled):
                pooled.append(np.zeros(n_symbols))
            pooled[groups[suffix]] += observed
    return list(groups.values())


@pytest.mark.parametrize("test", ["ks", "chi2"])
def test_group_histories_matches_naive_implementation(test):
    data = pfsa.random_machine(4, 3).sample(3000).tolist()
    _, actual, _ = group_histories(pfsa.count_words(data, 4), 0.05, test)
    assert actual.tolist() == group_histories_naively(data, 3, 3, 0.05, test)
    assert actual.max() > 2


@pytest.mark.parametrize("test", ["ks", "chi2"])
@pytest.mark.parametrize("name", ["biased coin", "period 3", "golden mean", "even"])
def test_cssr_finds_textbook_processes(name, test):
    source = pfsa.process(name)
    model = pfsa.cssr(source.sample(20_000), 4, test=test)
    assert model.n_states == source.n_states
    assert pfsa.distance(model, source) < 1e-3


def test_cssr_has_the_published_sizes_on_h():
    data = H.sample(100_000)
    assert [pfsa.cssr(data, length, 0.05, test="chi2").n_states for length in (3, 4)] == [7, 12]


def test_cssr_adds_few_states_for_rare_histories():
    data = H.sample(10_000)
    assert pfsa.cssr(data, 9).n_states <= pfsa.cssr(data, 6).n_states + 3


@quickly
@given(draw_machine(), st.integers(0, 4), st.sampled_from([pfsa.cssr, pfsa.dmarkov]))
def test_learner_returns_valid_model_for_any_data(source, history, learner):
    data = source.sample(60)
    model = learner(data, history)
    model.edges.check_consistency(model.n_states, model.symbol_table.n_events)
    assert np.isfinite(model.log_loss(data))


@pytest.mark.parametrize("learner", [pfsa.cssr, pfsa.dmarkov])
def test_learner_recovers_trace_machine(learner):
    assert pfsa.distance(learner(TRACE_MACHINE.sample(3000), 2, traces=True), TRACE_MACHINE) < 1e-3


def test_dmarkov_counts_symbols_after_each_history():
    text = "".join(map(str, H.sample(500).tolist()))
    model = pfsa.dmarkov(text, 2)
    triples = Counter(zip(text, text[1:], text[2:], strict=False))
    for (*suffix, symbol), count in triples.items():
        state = model.states([*suffix, symbol])[-1]
        assert model.counts.reshape(4, 2)[state, int(symbol)] == count


def test_dmarkov_selects_history_by_held_out_loss():
    assert pfsa.dmarkov(pfsa.process("golden mean").sample(5000)).origin["history"] == 1


def test_split_held_out_does_not_split_traces():
    training, held_out = split_held_out(
        encode_for_learning(["ab", "a", "bbb", "abab"], traces=True), 0.3
    )
    assert (training.lengths.tolist(), held_out.lengths.tolist()) == ([2, 1, 3], [4])


def test_compare_scores_held_out_split():
    data = H.sample(5000)
    (result,) = pfsa.compare(data, "dmarkov")
    assert result.bits == pfsa.dmarkov(data[:4000]).log_loss(data[4000:])


def test_compare_command_runs_every_method():
    data = "".join(map(str, pfsa.process("even").sample(5000).tolist()))
    results = {
        result["method"]: result
        for result in json.loads(run_pfsa("compare", "-", "--json", stdin=data).out)
    }
    assert list(results) == ["auto", "crissis", "cssr", "dmarkov", "hmm", "ensemble"]
    assert results["auto"]["states"] == 2
    assert results["auto"]["bits"] < results["dmarkov"]["bits"]


def test_compare_continues_after_failed_method(monkeypatch):
    def raise_input_error(data):
        raise pfsa.InputError("No word synchronises.")

    monkeypatch.setitem(LEARNERS, "crissis", LearnerSpec(lambda: raise_input_error, frozenset()))
    failed, succeeded = results = pfsa.compare(H.sample(500), ["crissis", "dmarkov"])
    assert (failed.model, succeeded.failure) == (None, None)
    assert "crissis: No word synchronises." in repr(results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pfsa.cssr("0101", 9), "too short"),
        (lambda: pfsa.cssr("0101", 1, alpha=5), "`alpha` must"),
        (lambda: pfsa.cssr("0101", 1, test="t"), "`test` must"),
        (lambda: pfsa.dmarkov("0101", 500), "`history` must"),
        (lambda: pfsa.compare("0101", "lstm"), "Unknown method 'lstm'"),
        (lambda: pfsa.compare("0"), "too short"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
