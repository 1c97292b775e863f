import pytest
from small_machines import TRACE_MACHINE

import pfsa


def build_two_state_model(bias):
    return pfsa.PFSA([[0, 1], [0, 1]], [[0.5 + bias, 0.5 - bias], [0.5 - bias, 0.5 + bias]])


@pytest.mark.parametrize("source", [pfsa.process("H"), build_two_state_model(0.05)])
def test_data_needed_suffices_and_a_tenth_does_not(source):
    def count_recoveries(length):
        models = (pfsa.learn(source.sample(length, seed=seed)) for seed in range(5))
        return sum(model.n_states == source.n_states for model in models)

    sample_size = pfsa.data_needed(source)
    assert count_recoveries(sample_size) >= 4 > count_recoveries(sample_size // 10)


def test_data_needed_grows_with_state_similarity_and_confidence():
    assert (
        3.5
        < pfsa.data_needed(build_two_state_model(0.01))
        / pfsa.data_needed(build_two_state_model(0.02))
        < 5
    )
    assert pfsa.data_needed(TRACE_MACHINE, 0.999) > pfsa.data_needed(TRACE_MACHINE, 0.5)


def test_data_needed_merges_equivalent_states():
    assert pfsa.data_needed(build_two_state_model(0)) == pfsa.data_needed(pfsa.process("coin"))


@pytest.mark.parametrize(
    ("model", "confidence", "message"),
    [
        (TRACE_MACHINE, 1, "between 0 and 1"),
        ("H", 0.9, "single machine"),
        (pfsa.PFSA([[0, 0], [1, 1]], [[0.5, 0.5], [0.1, 0.9]]), 0.9, "2 recurrent classes"),
        (pfsa.random_machine(600), 0.9, "too large"),
    ],
)
def test_data_needed_rejects_invalid_arguments(model, confidence, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.data_needed(model, confidence)
