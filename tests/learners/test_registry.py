"""The table of learners."""

import inspect

import pytest

from pfsa.learners.registry import DATA_OPTIONS, LEARNERS


@pytest.mark.parametrize("method", LEARNERS)
def test_listed_options_match_learner_signature(method):
    spec = LEARNERS[method]
    parameters = inspect.signature(spec.load_learner()).parameters
    assert parameters.keys() == {"data"} | DATA_OPTIONS | spec.options
