import json
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from small_machines import TRACE_MACHINE, draw_machine, quickly

import pfsa
from pfsa.cli.commands.show import describe_model

SINE_WAVE = np.sin(0.7 * np.arange(300))
UNUSUAL_LABELS = np.array([-(2**70), True, "1", 'a "b"\n', "é\ud800"], object)
SAMPLES = {
    "stream": (pfsa.process("H").sample(3000), {"explain": True}),
    "traces": (TRACE_MACHINE.sample(300), {"traces": True}),
    "bins": (SINE_WAVE, {"bins": pfsa.Quantizer(2, differences=1)}),
    "unusual labels": (UNUSUAL_LABELS[pfsa.random_machine(1, 5).sample(500)], {}),
}
INVALID_VALUES = [None, -1, 10**6, 10**30, 0.5, float("nan"), "x", [], [[0]], {}]


def save_and_load(model, directory):
    model.save(directory / "model.json")
    return pfsa.load(directory / "model.json")


def iterate_paths(value, path=()):
    """Yield the path of every field, and of the first and last entry of every list."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            yield (*path, key)
            yield from iterate_paths(value[key], (*path, key))


def iterate_corruptions(fields):
    for *path, key in iterate_paths(fields):
        for replacement in [*INVALID_VALUES, ...]:
            copy = deepcopy(fields)
            parent = reduce(getitem, path, copy)
            parent[key] = replacement
            if replacement is ...:
                del parent[key]
            yield (*path, key, replacement), copy


@quickly
@given(model=draw_machine())
def test_save_round_trips_specified_model_exactly(model, tmp_path_factory):
    loaded = save_and_load(model, tmp_path_factory.getbasetemp())
    data = model.sample(50)
    assert_array_equal(loaded.probabilities, model.probabilities)
    assert_array_equal(loaded.transitions, model.transitions)
    assert_array_equal(loaded.surprise(data), model.surprise(data))


@pytest.mark.parametrize("name", SAMPLES)
def test_save_preserves_labels_options_and_scores(name, tmp_path):
    data, options = SAMPLES[name]
    model = pfsa.crissis(data, **options)
    loaded = save_and_load(model, tmp_path)
    assert repr(loaded.to_json()) == repr(model.to_json())
    assert loaded.log_loss(data) == model.log_loss(data)


@pytest.mark.filterwarnings("ignore:The model has never seen")
@pytest.mark.parametrize("name", ["traces", "bins"])
def test_load_rejects_corruption_or_returns_usable_model(name, tmp_path):
    data, options = SAMPLES[name]
    path = tmp_path / "model.json"
    pfsa.crissis(data, **options).save(path)
    unexpected_errors = []
    n_rejected = 0
    for corruption, fields in iterate_corruptions(json.loads(path.read_text())):
        path.write_text(json.dumps(fields))
        try:
            model = pfsa.load(path)
            assert model.predict_proba([]).sum() == pytest.approx(1)
            assert not model.log_loss(data[:10]) < 0
            assert describe_model(model).startswith("PFSA")
        except pfsa.InputError:
            n_rejected += 1
        except Exception as error:
            unexpected_errors.append((corruption, error))
    assert unexpected_errors == []
    assert n_rejected > 300


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: "", "not JSON"),
        (lambda text: text[:-20], "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[1]", "not a model that pfsa saved"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "needs a newer pfsa"),
        (lambda text: text.replace('"version": 2,', ""), "no format version"),
        (lambda text: text.replace('"PFSA"', '"load"'), "kind of model"),
        (lambda text: text.replace('"edges"', '"other"'), "missing or malformed"),
        (lambda text: text.replace("0.8", "0.9"), "Row 1 .* sums to 1.1"),
        (lambda text: text.replace('"alphabet": [0, 1]', '"alphabet": [1, 0]'), "not sorted"),
    ],
)
def test_load_error_names_file_and_cause(corrupt_text, message, tmp_path):
    path = tmp_path / "model.json"
    pfsa.process("H").save(path)
    path.write_text(corrupt_text(path.read_text()))
    with pytest.raises(pfsa.InputError, match=rf"model\.json .*{message}"):
        pfsa.load(path)
