from itertools import groupby

import numpy as np
import pytest

import pfsa
from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa.report.run_lengths import compute_run_length_curves

COIN = pfsa.PFSA([[0, 0]], [[0.5, 0.5]], "ab")


def compute_symbol_curves(model, data, symbol):
    curves = compute_run_length_curves(model, encode_for_scoring(model.symbol_table, data), 9)
    return next(runs for runs in curves if model.alphabet[runs.code] == symbol)


def test_even_process_has_only_even_runs_of_ones():
    model = pfsa.process("even")
    runs = compute_symbol_curves(model, model.sample(50_000), 1)
    expected = [1, 1, 0.5, 0.5, 0.25, 0.25]
    assert runs.predicted[:6] == pytest.approx(expected)
    assert runs.observed[:6] == pytest.approx(expected, abs=0.02)
    assert runs.geometric[1] == pytest.approx(0.75, abs=0.01)


def test_runs_in_traces_match_a_direct_count():
    model = pfsa.PFSA([[1, 0], [1, 0]], [[0.5, 0.3, 0.2], [0.7, 0.1, 0.2]], "ab", traces=True)
    traces = model.sample(500)
    lengths = np.array(
        [len(list(run)) for trace in traces for key, run in groupby(trace) if key == "a"]
    )
    runs = compute_symbol_curves(model, traces, "a")
    assert runs.run_count == len(lengths)
    assert runs.observed == pytest.approx([(lengths > k).mean() for k in range(lengths.max())])
    assert runs.predicted == pytest.approx(0.7 ** np.arange(lengths.max()))


def test_censored_runs_do_not_bias_the_curve():
    persistent_model = pfsa.PFSA([[0, 1], [0, 1]], [[0.9, 0.1], [0.1, 0.9]])
    runs = compute_symbol_curves(
        persistent_model, list(persistent_model.sample(120_000).reshape(-1, 12)), 0
    )
    assert runs.observed[:8] == pytest.approx(0.9 ** np.arange(8), abs=0.03)


def test_symbols_that_never_repeat_are_omitted():
    data = encode_for_scoring(COIN.symbol_table, "babaabab")
    assert [runs.code for runs in compute_run_length_curves(COIN, data, 9)] == [0]


@pytest.mark.parametrize("traces", [False, True])
def test_collapsed_repeats_keep_their_lengths(tmp_path, traces):
    path = tmp_path / "data.txt"
    path.write_text("abbbaabbb\nbaaaabba\nabbab\n")
    uncollapsed = encode_for_learning(pfsa.read(path, traces=traces, symbols="chars"))
    dataset = pfsa.read(path, traces=traces, symbols="chars", collapse_repeats=True)
    model = pfsa.dmarkov(uncollapsed, 0)
    collapsed = compute_run_length_curves(model, encode_for_learning(dataset), 9, dataset.repeats)
    assert len(collapsed) == 2
    for actual, expected in zip(
        collapsed, compute_run_length_curves(model, uncollapsed, 9), strict=True
    ):
        assert actual.observed == pytest.approx(expected.observed)
        assert actual.predicted is None


def test_curve_of_an_hmm_matches_its_sample():
    model = pfsa.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]], "ab")
    runs = compute_symbol_curves(model, model.sample(100_000), "b")
    assert runs.predicted[:8] == pytest.approx(runs.observed[:8], abs=0.01)
