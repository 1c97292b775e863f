import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from scipy import stats
from small_machines import TRACE_MACHINE, sample_subjects

import pfsa
from pfsa.analysis.group_comparison.design import build_design
from pfsa.analysis.group_comparison.effects import estimate_effect_sizes
from pfsa.analysis.group_comparison.permutation import run_permutation_test

H = pfsa.process("H")
EFFECT = np.array([0, 0, 0.1])
GROUPS = ["before"] * 10 + ["after"] * 10


def sample_groups_with_effect():
    rng = np.random.default_rng(1)
    return sample_subjects(H, 10, 2000, 0.02, rng) + sample_subjects(H, 10, 2000, 0.02, rng, EFFECT)


def test_contrast_identifies_one_changed_transition():
    result = pfsa.contrast(sample_groups_with_effect(), GROUPS)
    assert result.p_value < 0.01
    assert result.model.n_states == 3
    state = result.model.states([0, 0, 1, 0, 0])[-1]  # State 2 of H.
    (increase,) = (x for x in result.differences if x.state is not None and x.difference > 0)
    assert (increase.state, increase.symbol) == (state, 1)
    assert increase.low < 0.1 < increase.high
    assert increase.probabilities == tuple(
        table[state, 1] for table in result.probabilities.values()
    )
    assert result.to_pandas()["in after"].tolist() == [x.probabilities[1] for x in result.tests]
    assert "The groups differ" in repr(result)


@pytest.mark.parametrize(
    "subjects", [range(12), [*range(6)] * 2, [0, 1, 2, 3, 4, 5, 0, 1, 2, 6, 7, 8]]
)
def test_p_values_are_uniform_under_the_null_hypothesis(subjects):
    rng = np.random.default_rng(0)
    p_values = []
    for seed in range(30):
        recordings = sample_subjects(H, 12, 600, 0.1, rng)
        data = [
            recordings[subject][:400] if i < 6 else recordings[subject][400:]
            for i, subject in enumerate(subjects)
        ]
        options = {"model": H, "permutations": 99, "seed": seed}
        p_values.append(pfsa.contrast(data, "aaaaaabbbbbb", subjects, **options).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_paired_subjects_increase_power():
    coins = [pfsa.PFSA([[0, 0]], [[1 - p, p]]) for d in (0, 0.04) for p in np.r_[1:9:10j] / 10 + d]
    data = [coin.sample(5000, seed=seed) for seed, coin in enumerate(coins)]
    assert pfsa.contrast(data, GROUPS, independent=True, model=coins[0]).p_value > 0.3
    assert pfsa.contrast(data, GROUPS, [*range(10)] * 2, model=coins[0]).p_value < 0.01


def test_repeated_sequences_do_not_count_as_subjects():
    rng = np.random.default_rng(1)
    data = sample_subjects(H, 2, 2000, 0, rng) + sample_subjects(H, 2, 2000, 0, rng, 2 * EFFECT)
    segments = np.reshape(data, (40, -1))
    subject_ids = np.arange(40) // 10
    assert pfsa.contrast(segments, subject_ids // 2, model=H).p_value < 0.05
    assert pfsa.contrast(segments, subject_ids // 2, subject_ids, model=H).p_value > 0.3


def test_p_value_matches_exhaustive_permutation():
    probabilities = np.random.default_rng(0).random(8) + np.repeat([0, 0.3], 4)
    statistics = [
        abs(2 * probabilities[list(half)].sum() - probabilities.sum())
        for half in combinations(range(8), 4)
    ]
    expected = np.mean(np.array(statistics) >= statistics[0] - 1e-12)
    design = build_design("aaaabbbb", None, 8)
    p_value, (adjusted,) = run_permutation_test(
        design, probabilities[:, None], np.ones((8, 1)), 20_000, 0
    )
    assert p_value == adjusted == pytest.approx(expected, abs=0.01)
    assert design.compute_min_p_value() == pytest.approx(2 / 70)


def test_paired_interval_matches_the_paired_t_test():
    probabilities = np.random.default_rng(0).random((12, 1))
    design = build_design("ab" * 6, "001122334455", 12)
    actual = estimate_effect_sizes(
        design, probabilities, np.ones((12, 1)), probabilities.reshape(6, 2, 1).mean(0)
    )
    expected = stats.ttest_rel(probabilities[1::2, 0], probabilities[::2, 0]).confidence_interval()
    assert [*actual.low, *actual.high] == pytest.approx([expected.low, expected.high])


def test_pooled_model_has_no_states_that_encode_the_subject():
    data = sample_subjects(pfsa.process("coin"), 20, 150, 0.2, np.random.default_rng(0))
    assert pfsa.learn(data).n_states > 1
    assert pfsa.contrast(data, GROUPS).model.n_states == 1


def test_contrast_detects_dependence_that_cancels_when_pooled():
    chains = [pfsa.PFSA([[0, 1], [0, 1]], [[p, 1 - p], [1 - p, p]]) for p in (0.45, 0.55)]
    data = [chains[seed // 10].sample(500, seed=seed) for seed in range(20)]
    assert pfsa.learn(data).n_states == 1
    assert pfsa.contrast(data, GROUPS).p_value < 0.01


def test_contrast_detects_end_probabilities_in_three_groups():
    short_trace_machine = pfsa.PFSA(
        [[1, 0], [1, -1]], [[0.5, 0.3, 0.2], [0.1, 0, 0.9]], "ab", traces=True
    )
    data = ["".join(x) for x in TRACE_MACHINE.sample(200) + short_trace_machine.sample(100)]
    result = pfsa.contrast(data, np.arange(300) // 100 / 2, model=TRACE_MACHINE, permutations=199)
    assert result.groups == [0, 0.5, 1]
    assert {x.symbol for x in result.differences if x.state == 1} == {"a", None}
    assert not [x for x in result.differences if x.state == 0]
    assert "0 / 0.5 / 1" in pfsa.draw_contrast(result).notes[0].replace(".0", "")


@pytest.mark.parametrize("data", [["a"] * 4, ["ab"] * 4, ["", "abba", "", "abba"]])
def test_identical_groups_give_no_differences(data):
    result = pfsa.contrast(data, "xxyy")
    assert (result.p_value, result.differences) == (1, [])
    assert "nan" not in str(result.format_rows(result.tests))
    assert len(result.to_pandas()) == len(result.tests)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ("aaaa", {}, "a contrast needs two"),
        ("aaab", {}, "'b' has only one sequence"),
        ("aabb", {"subjects": "xyzz"}, "'b' has only one subject"),
        ("aab", {}, "it has 3 for 4"),
        (pd.Series(["a", "a", None, "b"]), {}, "Sequence 3 has no name"),
        ("aabb", {"alpha": 5}, "`alpha` must"),
        ("aabb", {"permutations": 0}, "`permutations` must"),
        ("aabb", {"model": "H"}, "single machine"),
    ],
)
def test_contrast_rejects_invalid_arguments(groups, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.contrast(["0110"] * 4, groups, **options)


def test_contrast_command_prints_a_table_and_draws_a_diagram(tmp_path):
    songs = ["".join(map(str, x.tolist())) for x in sample_groups_with_effect()]
    frame = pd.DataFrame({"bird": [f"b{i}" for i in range(20)], "when": GROUPS, "song": songs})
    path = tmp_path / "songs.csv"
    frame.to_csv(path, index=False)
    command = "contrast", path, "--by", "when", "--subject", "bird"
    status, out, _ = run_pfsa(*command, "--diagram", tmp_path / "birds.svg")
    assert (status, out.splitlines()[1]) == (0, "Subjects: before (10), after (10).")
    assert "Orange is more probable in after" in (tmp_path / "birds.svg").read_text()
    assert json.loads(run_pfsa(*command, "--json").out)["p_value"] < 0.01
    assert "No column is named 'age'" in run_pfsa("contrast", path, "--by", "age").err
    for invalid_flags in ["--by", "bird"], ["--by", "when", "--diagram", "birds.gif"]:
        status, out, err = run_pfsa("contrast", path, "--subject", "bird", *invalid_flags)
        assert (status, out, err.count("Error:")) == (2, "", 1)
