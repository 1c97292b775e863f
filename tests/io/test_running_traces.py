import numpy as np
import pandas as pd
import pytest

import pfsa

OPTIONS = {"column": "event", "group_by": "case", "order_by": "time", "traces": True}


def build_log(n_cases=400):
    """Every case is a b c d, and every second one is observed only in part."""
    rng = np.random.default_rng(0)
    rows = []
    for case in range(n_cases):
        is_open = case % 2 == 1
        length = rng.integers(1, 4) if is_open else 4
        outcome = None if is_open else "done"
        rows += [(case, time, "abcd"[time], is_open, outcome) for time in range(length)]
    return pd.DataFrame(rows, columns=["case", "time", "event", "is_open", "outcome"])


@pytest.mark.parametrize(
    "marking",
    [
        {"running": "is_open=true"},
        {"running": {"is_open": True}},
        {"running": "outcome="},
        {"end_symbols": "d"},
    ],
)
def test_options_mark_running_traces(marking):
    data = pfsa.read(build_log(10), **OPTIONS, **marking)
    assert data.running.tolist() == [False, True] * 5


@pytest.mark.parametrize("learn", [pfsa.learn, pfsa.dmarkov, pfsa.crissis, pfsa.cssr])
def test_last_event_of_running_trace_is_not_an_end(learn):
    model = learn(pfsa.read(build_log(), **OPTIONS, end_symbols="d"))
    end_probabilities = model.predict_proba("abcd")[:, -1]
    assert end_probabilities == pytest.approx([0, 0, 0, 0, 1], abs=0.01)
    assert model.predict_proba("")[0, 0] > 0.99


def test_one_state_counts_only_the_ends_of_complete_traces():
    model = pfsa.learn(pfsa.read(build_log(), **OPTIONS, end_symbols="d"), max_states=1)
    assert model.counts[-1] == 200
    assert model.predict_proba("")[0, -1] == pytest.approx(200 / model.counts.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"running": "is_open"}, "must be COLUMN=VALUE"),
        ({"running": "absent=1"}, "absent"),
        ({"running": "event=a"}, "changes within a sequence"),
        ({"end_symbols": "z"}, "every trace is still running"),
        ({"end_symbols": "d", "traces": False}, "applies to traces"),
    ],
)
def test_invalid_marking_is_rejected(options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.learn(pfsa.read(build_log(10), **OPTIONS | options))
