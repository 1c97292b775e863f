"""Test the stability estimate on machines whose states are known to be real or spurious."""

import json

import numpy as np
import pytest
from command_line import run_pfsa
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa.analysis.stability import match_states

H = pfsa.process("H")


@pytest.fixture
def subsamples(monkeypatch):
    """Record the subsamples, and replace `learn` with a fast learner."""
    recorded = []

    def learn_chain(data, **options):
        recorded.append(data)
        return pfsa.dmarkov(data, 1)

    monkeypatch.setattr("pfsa.analysis.stability.learn", learn_chain)
    return recorded


def test_true_machine_recurs_on_ample_data_however_it_is_numbered():
    order = np.array([2, 0, 1])
    renumbered = pfsa.PFSA(order.argsort()[H.transitions[order]], H.probabilities[order])
    stability = pfsa.estimate_stability(renumbered, H.sample(30_000), n_subsamples=3)
    assert stability.state_counts.tolist() == [3, 3, 3]
    assert (stability.state_recurrence == 1).all()
    assert (stability.transition_recurrence == 1).all()
    assert "3 of 3 states (100% of the steps) and 6 of 6 transitions" in repr(stability)


def test_true_machine_does_not_recur_on_scarce_data():
    stability = pfsa.estimate_stability(H, H.sample(200), n_subsamples=3)
    assert stability.state_recurrence.mean() < 0.7
    assert stability.transition_recurrence.mean() < 0.5


def test_redundant_states_do_not_recur():
    source = pfsa.PFSA([[0, 1], [0, 1]], [[0.5, 0.5], [0.9, 0.1]])
    data = source.sample(4000)
    chain = pfsa.dmarkov(data, 2)
    stability = pfsa.estimate_stability(chain, data, n_subsamples=2)
    # The chain halves the state after 0. After 1, one history covers 90% of the true state.
    histories = [[0, 0], [1, 0], [1, 1], [0, 1]]
    states = [chain.states([*history, 0])[-1] for history in histories]
    assert stability.state_recurrence[states].tolist() == [0, 0, 0, 1]


def test_transition_of_one_trace_recurs_only_where_that_trace_is_drawn(subsamples):
    traces = ["ab", "abb", "abbb"] * 40 + ["aab"]
    model = pfsa.dmarkov(traces, 1, traces=True)
    stability = pfsa.estimate_stability(model, traces)
    assert stability.unit == "sequence"
    n_containing = sum(b"\0\0" in subsample.codes.tobytes() for subsample in subsamples)
    assert 0 < n_containing < 20
    expected = np.where(model.counts == 1, n_containing / 20, 1)
    assert stability.transition_recurrence.tolist() == expected.tolist()


def test_subsamples_of_copied_sequences_have_no_copies(subsamples):
    originals = [H.sample(100, seed=seed) for seed in range(12)]
    pfsa.estimate_stability(H, originals * 2, n_subsamples=3)
    for subsample in subsamples:
        distinct = {subsample.codes[start : start + 100].tobytes() for start in subsample.starts}
        assert len(distinct) == subsample.n_sequences == 6


def test_blocks_are_separated_by_gaps_and_depend_only_on_seed(subsamples):
    data = np.arange(200)
    model = pfsa.dmarkov(data, 0)
    for seed in 0, 0, 1:
        pfsa.estimate_stability(model, data, n_subsamples=2, fraction=0.7, seed=seed)
    assert len({subsample.codes.tobytes() for subsample in subsamples}) == 4
    for subsample in subsamples:
        codes = subsample.codes.astype(int)
        assert subsample.n_symbols == 140
        assert (np.diff(codes)[(codes[:-1] < 200) & (codes[1:] < 200)] == 1).all()


def test_unvisited_state_has_no_recurrence(subsamples):
    model = pfsa.dmarkov("aabbcc" * 9, 1)
    stability = pfsa.estimate_stability(model, "aabb" * 50, n_subsamples=2)
    assert np.isnan(stability.state_recurrence).sum() == 1
    assert "not visited" in repr(stability)


def test_timeout_keeps_completed_subsamples(subsamples, monkeypatch):
    monkeypatch.setattr(
        "pfsa._utils.deadline.Deadline.get_remaining_seconds", lambda _: 3 - len(subsamples)
    )
    stability = pfsa.estimate_stability(H, H.sample(500), seconds=3)
    assert stability.timed_out
    assert len(stability.state_counts) == 3


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 2)), min_size=1, max_size=12))
def test_match_states_agrees_with_jaccard_index_of_sets(pairs):
    known = [pair for pair in pairs if min(pair) >= 0]
    expected = [-1] * 3
    for state, other in known:
        union_size = sum(a == state or b == other for a, b in known)
        if known.count((state, other)) / union_size >= 0.75:
            expected[state] = other
    assert match_states(*np.transpose(pairs), 3).tolist() == expected


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (H, H.sample(10), {}, "at least 100 known symbols; got 10"),
        (H, H.sample(99), {"n_subsamples": 1}, "n_subsamples"),
        (H, H.sample(99), {"fraction": 1}, "fraction"),
        (H, H.sample(200), {"seconds": 1e-9}, "timeout"),
        (pfsa.dmarkov(["ab"], 1, traces=True), ["ab"] * 3, {}, "at least 6 traces; got 3"),
        (H.sample(99), H, {}, "model"),
    ],
)
def test_invalid_input_is_rejected(model, data, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.estimate_stability(model, data, **options)


def test_show_prints_stability(subsamples, tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("".join(map(str, H.sample(500))))
    model_path = tmp_path / "model.json"
    pfsa.dmarkov(path, 1).save(model_path)
    arguments = "show", model_path, path, "--stability"
    assert "20 subsamples, each with 50% of the blocks, gave 2 states." in run_pfsa(*arguments).out
    fields = json.loads(run_pfsa(*arguments, "--json").out)
    assert fields["stability"]["transition_recurrence"] == [1] * 4
    assert "give FILE" in run_pfsa("show", model_path, "--stability").err
