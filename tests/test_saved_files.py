"""Test that files of format version 1 load and reproduce their recorded results."""

import json

import numpy as np
import pytest
from saved_kinds import KINDS, SAVED_DIRECTORY, compute_results

import pfsa
from pfsa._utils.serialization import Serializable

# A file is migrated on loading if its kind has a later form.
CURRENT_FORMS = [name for name in KINDS if f"{name}_2" not in KINDS]


@pytest.mark.parametrize("name", KINDS)
def test_saved_file_reproduces_recorded_results(name):
    expected = np.loadtxt(SAVED_DIRECTORY / f"{name}.txt")
    np.testing.assert_allclose(compute_results(name), expected, rtol=1e-5, atol=1e-9)


def test_every_serializable_class_has_a_saved_file():
    public_objects = [getattr(pfsa, name) for name in pfsa.__all__]
    expected = {
        x.__name__ for x in public_objects if isinstance(x, type) and issubclass(x, Serializable)
    }
    actual = {json.loads(path.read_text())["kind"] for path in SAVED_DIRECTORY.glob("*.json")}
    assert actual == expected


def collect_key_paths(value, prefix=()):
    """Yield the path to each key at any depth of a JSON value. List indices are omitted."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield (*prefix, key)
            yield from collect_key_paths(child, (*prefix, key))
    elif isinstance(value, list):
        for child in value:
            yield from collect_key_paths(child, prefix)


def read_key_paths(path):
    return set(collect_key_paths(json.loads(path.read_text())))


@pytest.mark.parametrize("name", CURRENT_FORMS)
def test_loaded_object_saves_every_key_of_the_released_file(name, tmp_path):
    released_path = SAVED_DIRECTORY / f"{name}.json"
    pfsa.load(released_path).save(tmp_path / "saved.json")
    assert read_key_paths(released_path) - read_key_paths(tmp_path / "saved.json") == set()


@pytest.mark.parametrize("name", CURRENT_FORMS)
def test_new_object_saves_every_key_of_the_released_file(name, tmp_path):
    build_object, _ = KINDS[name]
    build_object().save(tmp_path / "saved.json")
    # The list of runner-up models may be empty, depending on the sample.
    expected = {
        x for x in read_key_paths(SAVED_DIRECTORY / f"{name}.json") if "rivals" not in x[:-1]
    }
    assert expected - read_key_paths(tmp_path / "saved.json") == set()
