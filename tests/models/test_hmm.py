"""Test the scores, decoding and saved form of `HMM` against naive dense implementations."""

import json
import pickle
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa.automata import code_matrices, hmm_scorer
from pfsa.sequences.encoded import CHUNK_SIZE
from pfsa.sequences.symbol_table import SymbolTable

TRANSITIONS = [[0.9, 0.1], [0.2, 0.8]]
EMISSIONS = [[0.7, 0.3], [0.1, 0.9]]
SEEDS = st.integers(0, 10_000)


def create_model(seed, traces=False, is_learned=False, n_states=3):
    """Return a random model, dense or sparse, and its weights by [event, state, target]."""
    rng = np.random.default_rng(seed)
    weights = rng.random((2 + traces, n_states, n_states))
    weights *= rng.random(weights.shape) < rng.choice([0.3, 1])
    weights[rng.integers(2), range(n_states), rng.permutation(n_states)] += 0.1
    start = rng.dirichlet(np.ones(n_states))
    if traces:
        weights[-1] = np.outer(weights[-1].sum(1) / 4 + 0.05, start)
    weights /= weights.sum((0, 2))[:, None]
    counts = 1000 * weights if is_learned else None
    return pfsa.HMM.from_weights(SymbolTable((0, 1), traces), weights, start, counts), weights


def sample_sequence(model, seed, length):
    if model.traces:
        return max((trace for trace in model.sample(20, seed) if len(trace) <= length), key=len)
    return model.sample(length, seed)


def enumerate_paths(model, weights, seq):
    """Return the joint probability of `seq` and each state path, which includes the final state."""
    joint = np.zeros((model.n_states,) * (len(seq) + 1))
    for path in product(range(model.n_states), repeat=len(seq) + 1):
        steps = [weights[code, *edge] for code, edge in zip(seq, pairwise(path), strict=True)]
        end_probability = weights[-1, path[-1]].sum() if model.traces else 1
        joint[path] = model.start[path[0]] * np.prod(steps) * end_probability
    return joint


@settings(max_examples=20, deadline=None, derandomize=True)
@given(SEEDS, st.booleans())
def test_scores_and_decoding_match_path_enumeration(seed, traces):
    model, weights = create_model(seed, traces)
    seq = sample_sequence(model, seed, 5)
    joint = enumerate_paths(model, weights, seq)
    assert 2 ** -model.surprise(seq).sum() == pytest.approx(joint.sum(), rel=1e-12)
    for position, posterior in enumerate(model.predict_state_proba(seq)):
        expected = np.moveaxis(joint, position, 0).reshape(model.n_states, -1).sum(1)
        assert posterior == pytest.approx(expected / joint.sum(), abs=1e-12)
    assert joint[*model.decode_states(seq)].max() == pytest.approx(joint.max(), rel=1e-12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(SEEDS, st.booleans(), st.booleans(), st.integers(1, 9))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_all_scores_agree_for_any_chunking(seed, traces, is_learned, chunk_size):
    model, _ = create_model(seed, traces, is_learned)
    rng = np.random.default_rng(seed)
    seq = rng.choice([0, 1, None, 7], 43, p=[0.47, 0.47, 0.04, 0.02]).tolist()
    surprisals = model.surprise(seq)
    assert np.isnan(surprisals[:43]).tolist() == [label is None for label in seq]
    assert not (is_learned and np.isinf(surprisals).any())
    assert model.log_loss(seq) == pytest.approx(np.nanmean(surprisals), rel=1e-12)
    stream = model.stream()
    chunks = [stream.update(seq[i : i + chunk_size]) for i in range(0, 43, chunk_size)]
    np.testing.assert_array_equal(np.concatenate(chunks), surprisals[:43])
    forecasts = model.predict_proba(seq)
    np.testing.assert_allclose(forecasts.sum(1), 1)
    np.testing.assert_allclose(forecasts[-1], stream.predict_proba())
    np.testing.assert_allclose(forecasts[-1], model.forecast(seq)[0], atol=1e-15)
    for position, label in enumerate(seq):
        if label in (0, 1):
            assert forecasts[position, label] == pytest.approx(2 ** -surprisals[position])
    np.testing.assert_allclose(model.predict_state_proba(seq).sum(1), 1)
    assert set(model.decode_states(seq)) <= {0, 1, 2}


def test_results_do_not_depend_on_block_size(monkeypatch):
    def compute_results():
        model, _ = create_model(1, is_learned=True)
        seq = model.sample(101)
        methods = ["log_loss", "surprise", "predict_proba", "decode_states", "predict_state_proba"]
        return [getattr(model, name)(seq) for name in methods]

    expected = compute_results()
    monkeypatch.setattr(code_matrices, "MAX_EDGES_PER_CALL", 50)
    monkeypatch.setattr(hmm_scorer, "MAX_BELIEF_CELLS", 50)
    for actual, expected_result in zip(compute_results(), expected, strict=True):
        np.testing.assert_allclose(actual, expected_result, rtol=1e-12)


@pytest.mark.parametrize("transitions", [TRANSITIONS, [[0, 1], [1, 0]]])
def test_parallel_chunks_match_serial_filter(transitions):
    model = pfsa.HMM(transitions, EMISSIONS, start=0)
    seq = model.sample(CHUNK_SIZE + 5001)
    expected = model.stream().update(seq)
    np.testing.assert_array_equal(model.surprise(seq), expected)
    assert model.log_loss(seq) == pytest.approx(expected.mean(), rel=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("start", [None, 1])
def test_missing_and_unknown_labels_behave_as_for_pfsa(start):
    machine = pfsa.PFSA([[0, 1], [0, 1]], EMISSIONS, start=start)
    weights = np.zeros((2, 2, 2))
    weights[machine.edges.symbol, machine.edges.state, machine.edges.target] = (
        machine.edges.probability
    )
    model = pfsa.HMM.from_weights(machine.symbol_table, weights, machine.start)
    seq = [0, 1, None, 1, 0, 5, 1, 1]
    np.testing.assert_allclose(model.surprise(seq), machine.surprise(seq))
    assert model.log_loss([[0, 1], [1, 0]]) == pytest.approx(machine.log_loss([[0, 1], [1, 0]]))
    assert model.transitions is None
    assert model.emissions is None


def test_learned_model_recovers_from_phase_shift_at_negligible_cost():
    weights = np.zeros((2, 5, 5))
    weights[[0, 0, 1, 0, 1], range(5), [1, 2, 3, 4, 0]] = 1
    model = pfsa.HMM.from_weights(SymbolTable((0, 1)), weights, counts=1000 * weights)
    period = [0, 0, 1, 0, 1]
    assert model.surprise(period * 1001)[5:].sum() < 1.45
    seq = period * 4 + period[2:] + period * 4
    assert 5 < np.max(model.surprise(seq)) < 20
    assert model.surprise(seq)[-10:].sum() < 0.01
    assert model.decode_states(seq)[-10:].tolist() == [*range(5)] * 2
    assert model.predict_state_proba(seq)[-10:].argmax(1).tolist() == [*range(5)] * 2


def test_impossible_end_does_not_affect_next_trace():
    model = pfsa.HMM([[0, 1], [0, 1]], [[1, 0, 0], [0, 0.5, 0.5]], "ab", traces=True)
    stream = model.stream()
    assert stream.end() == np.inf
    assert stream.update("ab").tolist() == [0, 1]


def test_sampled_traces_start_from_start_distribution():
    emissions = [[0.5, 0, 0.5], [0, 0.5, 0.5]]
    model = pfsa.HMM(np.eye(2), emissions, start=[0.8, 0.2], traces=True)
    first_symbols = [trace[0] for trace in model.sample(4000) if len(trace)]
    assert np.mean(first_symbols) == pytest.approx(0.2, abs=0.03)
    assert model.stationary() == pytest.approx([0.8, 0.2])


def test_tables_follow_sorted_alphabet():
    model = pfsa.HMM(TRANSITIONS, EMISSIONS, "ba")
    np.testing.assert_allclose(model.transitions, TRANSITIONS)
    np.testing.assert_allclose(model.emissions, np.fliplr(EMISSIONS))
    assert "0.3000  0.7000" in repr(model)


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize("is_learned", [False, True])
def test_saved_and_pickled_models_have_identical_scores(tmp_path, traces, is_learned):
    model, _ = create_model(3, traces, is_learned)
    seq = sample_sequence(model, 0, 30)
    model.save(tmp_path / "model.json")
    for copy in pfsa.load(tmp_path / "model.json", pfsa.HMM), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.surprise(seq), model.surprise(seq))
        assert repr(copy) == repr(model)


@pytest.mark.parametrize("field, value", [("start", None), ("start", [1]), ("counts", [1.0])])
def test_damaged_file_is_rejected(tmp_path, field, value):
    path = tmp_path / "model.json"
    create_model(3, traces=True, is_learned=True)[0].save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: value}))
    with pytest.raises(pfsa.InputError, match=f"damaged.*{field}"):
        pfsa.load(path)


@pytest.mark.parametrize(
    "arguments, pattern",
    [
        ({"transitions": [[1.0]]}, r"transitions.*\(2, 2\), not \(1, 1\)"),
        ({"transitions": [[0.5, 0.6], [0, 1]]}, "Row 0 of .*transitions.* sums to 1.1"),
        ({"emissions": [[1, 0], [np.nan, 1]]}, "Row 1 of .*emissions"),
        ({"emissions": "ab"}, "emissions"),
        ({"emissions": [[1], [1]], "traces": True}, "emissions.*end"),
        ({"alphabet": "abc"}, "alphabet"),
        ({"start": 2}, "start"),
    ],
)
def test_invalid_argument_is_named(arguments, pattern):
    with pytest.raises(pfsa.InputError, match=pattern):
        pfsa.HMM(**{"transitions": TRANSITIONS, "emissions": EMISSIONS} | arguments)


def test_diagram_of_ordinary_hmm_has_symbols_inside_states():
    diagram = pfsa.draw(pfsa.HMM(TRANSITIONS, EMISSIONS, "ab"))
    assert [node.items for node in diagram.nodes] == [("a: 0.7\nb: 0.3",), ("b: 0.9\na: 0.1",)]
    assert sorted(edge.label_lines for edge in diagram.edges) == [
        ["0.1"],
        ["0.2"],
        ["0.8"],
        ["0.9"],
    ]


def test_diagram_and_dot_show_every_start_state_of_traces():
    model = pfsa.HMM(TRANSITIONS, EMISSIONS, start=[0.25, 0.75], traces=True)
    start_edges = [edge for edge in pfsa.draw(model).edges if edge.tail == "start"]
    assert sorted(edge.label_lines for edge in start_edges) == [["0.25"], ["0.75"]]
    assert 'start -> 0 [label="0.25"]' in pfsa.to_dot(model)


def test_posterior_underflow_raises_error():
    model = pfsa.HMM(np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    with pytest.raises(pfsa.InputError, match="underflows"):
        model.predict_state_proba([0] * 1000 + [1] * 1000)
