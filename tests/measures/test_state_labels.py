import numpy as np

from pfsa import PFSA
from pfsa.measures.state_labels import MIN_POSTERIOR, find_identifying_histories
from pfsa.models.text import format_state_labels


def test_even_process_labels_start_at_last_zero():
    even = PFSA([[0, 1], [-1, 0]], [[0.5, 0.5], [0, 1]])
    assert format_state_labels(even, [0, 1], max_histories=1) == ["0", "01"]


def test_unidentifiable_state_has_empty_label():
    model = PFSA([[0, 1], [1, 0]], [[0.7, 0.3], [0.7, 0.3]])
    assert format_state_labels(model, [0, 1]) == ["", ""]


def test_trace_labels_are_anchored_at_start():
    model = PFSA([[1], [2], [2]], [[1, 0], [1, 0], [0.5, 0.5]], ["go"], traces=True)
    actual = format_state_labels(model, range(3), max_histories=1)
    assert actual == ["<start>", "<start> go", "go go"]


def test_stream_start_state_is_labelled():
    model = PFSA([[1, -1], [-1, 1]], [[1, 0], [0, 1]], ["open", "go"], start=0)
    assert format_state_labels(model, [0]) == ["<start>"]


def test_every_history_identifies_its_state():
    rng = np.random.default_rng(0)
    model = PFSA(rng.integers(12, size=(12, 3)), rng.dirichlet(np.ones(3), 12))
    frequent_states = np.flatnonzero(model.stationary() > 0.01)
    end_code = model.symbol_table.end_code
    histories_by_state = find_identifying_histories(
        model.edges, model.scorer, end_code, frequent_states
    )
    for state, histories in zip(frequent_states, histories_by_state, strict=True):
        assert histories
        for history in histories:
            stream = model.stream()
            stream.update(history)
            assert stream.belief[state] >= MIN_POSTERIOR


def test_long_run_is_abbreviated():
    model = PFSA([[0, min(state + 1, 9)] for state in range(10)], [[0.5, 0.5]] * 10)
    assert format_state_labels(model, [3, 7, 9], max_histories=1) == ["0111", "0 1×7", "1×9"]
