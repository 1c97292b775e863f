import numpy as np
import pytest
from command_line import run_pfsa

import pfsa

COIN = pfsa.process("coin")
GROUPS = np.repeat(["a", "b"], 40)
SUBJECTS = np.repeat(np.arange(8), 10)
OPTIONS = {"model": COIN, "permutations": 99}


def sample_study(rng, subject_deviation, effect=0.0):
    probabilities = rng.normal(0.5, subject_deviation, 8)[SUBJECTS] + effect * (GROUPS == "b")
    return (rng.random((80, 300)) < probabilities[:, None]).astype(int)


def get_outcome(sequences, groups):
    try:
        p_value = pfsa.contrast(sequences, groups, **OPTIONS).p_value
    except pfsa.InputError:
        return "refused"
    return "rejected" if p_value <= 0.05 else "accepted"


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_clustered_null_studies_are_rarely_rejected(is_shuffled):
    rng = np.random.default_rng(0)
    order = rng.permutation(80) if is_shuffled else np.arange(80)
    outcomes = [get_outcome(sample_study(rng, 0.06)[order], GROUPS[order]) for _ in range(40)]
    assert outcomes.count("rejected") <= 5


@pytest.mark.parametrize("effect", [0, 0.03])
def test_independent_sequences_rarely_fail_the_dependence_check(effect):
    rng = np.random.default_rng(0)
    outcomes = [get_outcome(sample_study(rng, 0, effect), GROUPS) for _ in range(40)]
    assert outcomes.count("refused") <= 2


def test_subjects_or_independent_skip_the_dependence_check():
    sequences = sample_study(np.random.default_rng(0), 0.1)
    with pytest.raises(pfsa.InputError, match=r"`subjects`.*`independent=True`"):
        pfsa.contrast(sequences, GROUPS, **OPTIONS)
    assert pfsa.contrast(sequences, GROUPS, SUBJECTS, **OPTIONS).subjects["a"] == 4
    assert pfsa.contrast(sequences, GROUPS, independent=True, **OPTIONS).subjects["a"] == 40
    with pytest.raises(pfsa.InputError, match="not both"):
        pfsa.contrast(sequences, GROUPS, SUBJECTS, independent=True)


def test_command_requires_independent_flag_for_dependent_sequences(tmp_path):
    songs = np.array(["x", "y"])[sample_study(np.random.default_rng(0), 0.1)]
    rows = [f"{group},{''.join(song)}" for group, song in zip(GROUPS, songs, strict=True)]
    path = tmp_path / "songs.csv"
    path.write_text("\n".join(["arm,song", *rows]))
    arguments = ["contrast", path, "--by", "arm", "--permutations", 19]
    refused = run_pfsa(*arguments)
    assert refused.status == 2
    assert "--independent" in refused.err
    assert "a (40)" in run_pfsa(*arguments, "--independent").out
