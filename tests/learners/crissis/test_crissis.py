"""CRISSiS, including the tables and the worked example of its paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency
from small_machines import TRACE_MACHINE

import pfsa
from pfsa.learners.crissis import identification
from pfsa.stats.chi_squared import compute_homogeneity_p_value

H = pfsa.process("H")
# Chattopadhyay, Wen, Ray and Phoha: counts in 100,000 symbols of H, and P(0 | word).
TABLE_I = {"0": 62711, "1": 37291, "00": 35164, "01": 27546, "10": 27545, "11": 9745}
TABLE_I |= {"000": 17565, "001": 17599, "010": 21451, "011": 6094, "101": 9946, "111": 3651}
TABLE_I |= {"0010": 14062, "0011": 3536, "00100": 9881, "001001": 4891, "001011": 1255}
TABLE_II = {"0": 0.561, "00": 0.5, "10": 0.639, "1": 0.739, "01": 0.779, "11": 0.625}
TABLE_II |= {"000": 0.494, "100": 0.505}


def build_binary_chain(*probabilities_of_one):
    """Build a Markov chain from the probability of a 1 after each history, in binary order."""
    n_states = len(probabilities_of_one)
    transitions = [[2 * state % n_states, (2 * state + 1) % n_states] for state in range(n_states)]
    return pfsa.PFSA(transitions, [[1 - p, p] for p in probabilities_of_one])


# After any one symbol, the next is a fair coin.
NEEDS_HISTORY = build_binary_chain(0.1, 0.3, 0.9, 0.7)
# 00 and 11 differ only from two symbols ahead.
NEEDS_FUTURE = build_binary_chain(0.5, 0.2, 0.9, 0.5)


def learn_from_samples(source, length=20_000, **options):
    return [pfsa.crissis(source.sample(length, seed=seed), **options) for seed in range(20)]


def count_recovered(source, models):
    return sum(
        model.n_states == source.n_states and pfsa.distance(model, source) < 1e-3
        for model in models
    )


def test_word_counts_and_derived_frequencies_match_tables_i_and_ii():
    counts = pfsa.count_words(H.sample(2_000_000), 6)
    for word, count in TABLE_I.items():
        assert counts.count(word) / 20 == pytest.approx(count, abs=2 * count**0.5)
    for word, frequency in TABLE_II.items():
        assert counts.derived_frequencies(word)[0,] == pytest.approx(frequency, abs=0.008)


def test_h_is_found_by_the_steps_of_section_iv():
    model = pfsa.crissis(H.sample(100_000), history=1, future=1, explain=True)
    assert model.transitions.tolist() == H.transitions.tolist()
    assert_allclose(model.probabilities, H.probabilities, atol=0.01)
    assert model.origin["synchronising_word"] == [0, 0]
    assert model.origin["state_words"] == [[0, 0], [0, 0, 1], [0, 0, 1, 0]]
    steps = [step.strip() for step in model.origin["steps"]]
    assert [step for step in steps if "against" not in step and "Step" not in step] == [
        "00 synchronises.",
        "000 merges into 00.",
        "001 is a new state.",
        "0010 is a new state.",
        "0011 merges into 00.",
        "00100 merges into 00.",
        "00101 merges into 0010.",
    ]
    assert sum("against" in step for step in steps) == 14


@pytest.mark.parametrize("source", [H, pfsa.process("Nemo"), pfsa.process("even")])
def test_probabilities_are_counted_from_the_first_synchronising_word(source):
    data = source.sample(5000, seed=3)
    model = pfsa.crissis(data, history=2, future=2)
    sync_word = model.origin["synchronising_word"]
    counts = np.zeros(model.transitions.shape)
    state = model.origin["state_words"].index(sync_word)
    for symbol in data[bytes(data.tolist()).index(bytes(sync_word)) + len(sync_word) :]:
        counts[state, symbol] += 1
        state = model.transitions[state, symbol]
    assert_allclose(model.probabilities, counts / counts.sum(1, keepdims=True), 1e-12)


def test_short_history_accepts_wrong_synchronising_word():
    models = learn_from_samples(NEEDS_HISTORY, history=1, future=1)
    assert sum(model.origin["synchronising_word"] == [] for model in models) >= 14
    assert sum(model.n_states == 1 for model in models) >= 14
    assert (
        count_recovered(NEEDS_HISTORY, learn_from_samples(NEEDS_HISTORY, history=2, future=1)) >= 14
    )


def test_short_future_merges_two_states():
    models = learn_from_samples(NEEDS_FUTURE, history=2, future=1, explain=True)
    assert sum("  0011 merges into 00." in model.origin["steps"] for model in models) >= 14
    assert count_recovered(NEEDS_FUTURE, models) <= 4
    assert (
        count_recovered(NEEDS_FUTURE, learn_from_samples(NEEDS_FUTURE, history=2, future=2)) >= 14
    )


@pytest.mark.parametrize(
    "source",
    [NEEDS_HISTORY, NEEDS_FUTURE, *map(pfsa.process, ["H", "coin", "even", "odd", "RRXOR"])],
)
def test_default_history_and_future_recover_source(source):
    assert count_recovered(source, learn_from_samples(source)) >= 17


@pytest.mark.filterwarnings("error")
def test_model_worse_than_memoryless_is_not_accepted():
    data = "aaaabbbb" * 200
    assert [pfsa.crissis(data, length, length).n_states for length in (1, 2, 3)] == [1, 1, 1]
    assert pfsa.crissis(data).n_states == 8


def test_only_unspecified_length_is_increased():
    origin = pfsa.crissis(NEEDS_FUTURE.sample(20_000), history=3).origin
    assert (origin["history"], origin["future"]) == (3, 2)


def test_transient_states_are_dropped():
    # 0, 00 and 10 all forecast a fair coin.
    source = build_binary_chain(0.3, 0.8, 0.1, 0.4, 0.7, 0.8, 0.6, 0.4)
    model = pfsa.crissis(source.sample(100_000), 1, 1, alpha=0.001, explain=True)
    assert model.origin["synchronising_word"] == [0]
    assert model.origin["steps"][-1].endswith("drop the transient states (1).")
    assert count_recovered(source.minimise(), [model]) == 1


def test_trace_start_is_synchronising_word():
    model = pfsa.crissis(TRACE_MACHINE.sample(5000), traces=True)
    assert model.transitions.tolist() == TRACE_MACHINE.transitions.tolist()
    assert_allclose(model.probabilities, TRACE_MACHINE.probabilities, atol=0.02)
    assert model.origin["state_words"] == [[], ["a"]]


def test_nothing_is_counted_across_a_gap_or_between_sequences():
    for data in [[*"abcabca"]] * 50, [*"abcabca", None] * 50:
        assert pfsa.crissis(data).probabilities.max(1).tolist() == [1, 1, 1]


def test_a_rare_candidate_joins_the_closest_state():
    model = pfsa.crissis("ab" * 100 + "c" + "ab" * 100, explain=True)
    assert model.n_states == 2
    assert any(
        "abc is too rare to test, and joins the closest" in step for step in model.origin["steps"]
    )


def test_constant_sequence_gives_one_state_for_any_alphabet():
    assert pfsa.crissis("a" * 20).probabilities.tolist() == [[1]]
    assert pfsa.crissis("a" * 20, alphabet="ab").probabilities.tolist() == [[1, 0]]


def test_low_coverage_is_logged(caplog):
    caplog.set_level("INFO", "pfsa")
    pfsa.crissis(H.sample(5000))
    assert "counted" not in caplog.text
    with pytest.warns(UserWarning, match="as well as one state"):
        pfsa.crissis([["a"] * 500, ["b"] * 500])
    assert "counted from only 50% of the data" in caplog.text


@pytest.mark.parametrize("length", [None, 1])
@pytest.mark.parametrize("data", ["a", "abba", range(1000), [0, None] * 100])
def test_crissis_raises_if_no_word_is_testable(data, length):
    with pytest.raises(pfsa.InputError, match="No word"):
        pfsa.crissis(data, length, length)


def test_crissis_raises_if_no_word_synchronises():
    with pytest.raises(pfsa.InputError, match="No word"):
        pfsa.crissis([[*"aca"], [*"bcb"]] * 100)


def test_the_number_of_tests_is_bounded(monkeypatch):
    monkeypatch.setattr(identification, "MAX_TESTS", 5)
    with pytest.raises(pfsa.InputError, match="over 5 tests"):
        pfsa.crissis(H.sample(10_000))


@pytest.mark.parametrize(
    "options", [{"history": 0}, {"future": 13}, {"history": 1.5}, {"alpha": 1}, {"alpha": "0.1"}]
)
def test_invalid_option_is_named_in_error(options):
    with pytest.raises(pfsa.InputError, match=f"^`{next(iter(options))}` must"):
        pfsa.crissis("ab" * 50, **options)


def test_homogeneity_test_matches_pearson_and_pools_rare_outcomes():
    table = np.array([[30, 50, 20], [90, 100, 70]])
    first, second = (dict(enumerate(row)) for row in table.tolist())
    assert compute_homogeneity_p_value(first, second) == pytest.approx(
        chi2_contingency(table).pvalue
    )
    assert compute_homogeneity_p_value({0: 9, 1: 1}, {0: 990, 2: 10}) > 0.05
    assert compute_homogeneity_p_value({0: 10}, {0: 20}) == 1
