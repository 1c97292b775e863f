"""Fixtures that all test packages share."""

import numpy as np
import pytest

import pfsa


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model.json")
        return pfsa.load(tmp_path / "model.json")

    return save_and_load
