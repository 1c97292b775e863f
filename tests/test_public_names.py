"""Test that the public API reads data consistently and raises InputError for invalid input."""

import numpy as np
import pandas as pd
import pytest

import pfsa

H = pfsa.process("H")
BITS = H.sample(600)
TRACES = ["abc", "abbc", "ac", "abbbc"] * 25
SIGNALS = np.random.default_rng(0).normal(size=(4, 80))

# Maps a test id to a call and the pattern that its error message must match.
INVALID_CALLS = {
    "save path": (lambda: H.save(None), "path.*NoneType"),
    "load path": (lambda: pfsa.load(3), "path.*int"),
    "word": (lambda: H.word_probability(1), "word.*int"),
    "methods": (lambda: pfsa.compare(BITS, 2), "methods.*int"),
    "like": (lambda: pfsa.summarise(BITS, like=H), "like.*PFSA"),
    "contrast result": (lambda: pfsa.draw_contrast(H), "contrast.*PFSA"),
    "unordered alphabet": (
        lambda: pfsa.PFSA([[0, 0]], [[0.9, 0.1]], alphabet={"a", "b"}),
        "alphabet.*set",
    ),
    "labels as a dict": (
        lambda: pfsa.Classifier().fit(SIGNALS, dict(enumerate("abab"))),
        "labels.*dict",
    ),
    "alphabet with bins": (
        lambda: pfsa.dmarkov(SIGNALS[0], 1, bins=2, alphabet=["low", "high"]),
        "alphabet.*bins",
    ),
    "bins with a model": (
        lambda: pfsa.contrast(BITS.reshape(4, -1), "aabb", model=H, bins=2),
        "model.*bins|bins.*model",
    ),
    "overflowing measurement": (lambda: pfsa.Quantizer().fit([10**400, 1]), "number.*too large"),
    "overflowing bin edge": (lambda: pfsa.dmarkov(SIGNALS[0], 1, bins=[10**400]), "edges.*bins"),
    "scalar data": (lambda: pfsa.Quantizer().fit(np.array(3)), "data.*ndarray"),
}


@pytest.mark.parametrize("name", INVALID_CALLS)
def test_input_error_names_invalid_argument(name):
    call, pattern = INVALID_CALLS[name]
    with pytest.raises(pfsa.InputError, match=pattern):
        call()


def test_digit_string_is_read_as_integer_symbols():
    model = pfsa.dmarkov(BITS, 2)
    text = "".join(map(str, BITS))
    assert np.array_equal(model.surprise(text), model.surprise(BITS))
    assert np.array_equal(model.stream().update(text), model.surprise(BITS))
    assert 2 ** -H.surprise(text[:9]).sum() == pytest.approx(H.word_probability(text[:9]))


def test_online_detector_accepts_data_frame_columns():
    detector = pfsa.AnomalyDetector(traces=True).fit(TRACES)
    log = pd.DataFrame({"key": [1, 2, 1], "event": ["a", None, "z"]}, [7, 8, 9]).convert_dtypes()
    alarms = detector.watch().update(log["key"], log["event"])
    assert [(alarm.item, alarm.came) for alarm in alarms] == [(1, "z")]
    with pytest.raises(pfsa.InputError, match=r"(?i)keys"):
        detector.watch().update([[1]], ["a"])


@pytest.mark.parametrize("data, options", [(TRACES, {"traces": True}), (SIGNALS[0], {"bins": 3})])
def test_best_predictor_and_error_curve_encode_data_identically(data, options):
    expected = pfsa.dmarkov(data, 0, **options).symbol_table
    assert pfsa.best_predictor(data, 1, **options).predictor.symbol_table == expected
    assert pfsa.error_curve(data, 1, **options).source.symbol_table == expected
