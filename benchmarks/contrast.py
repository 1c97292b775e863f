"""Simulate the type I error rate and the power of `contrast`, with variation between subjects.

Usage: python benchmarks/contrast.py [RUNS]

Each subject is the process H with its own normal shift in each state's probability of a 1. The
effect adds 0.1 to that probability in state 2, for the second group.
"""

import sys
from typing import NamedTuple

import numpy as np
from measuring import print_table

import pfsa

H = pfsa.process("H")
CHANGED_STATE = 2
EFFECT_SIZE = 0.1
ALPHA = 0.05
HEADINGS = [
    "Study",
    "No change, true machine: rejects",
    "No change: rejects",
    "Change: rejects",
    "Reports the changed state",
    "Reports another state",
]


class Study(NamedTuple):
    group_sizes: tuple[int, ...] = (10, 10)
    lengths: tuple[int, ...] = (2000, 2000)
    shift_std: float = 0.03
    is_paired: bool = False


STUDIES = {
    "10 and 10 subjects": Study(),
    "10 subjects in both groups, shifts of 0.06": Study(
        shift_std=0.06, is_paired=True, lengths=(1000, 1000)
    ),
    "5 subjects of 4,000 symbols, 20 of 500": Study((5, 20), (4000, 500)),
    "Three groups of 10": Study((10, 10, 10), (1500, 1500, 1500)),
}


def simulate_study(study, effect_size, seed, model=None):
    rng = np.random.default_rng(seed)
    shifts = study.shift_std * rng.normal(size=(sum(study.group_sizes), H.n_states))
    sequences = []
    groups = []
    subjects = []
    for group, (size, length) in enumerate(zip(study.group_sizes, study.lengths, strict=True)):
        for index_in_group in range(size):
            subject = index_in_group if study.is_paired else len(subjects)
            one_probabilities = H.probabilities[:, 1] + shifts[subject]
            if group == 1:
                one_probabilities[CHANGED_STATE] += effect_size
            one_probabilities = one_probabilities.clip(0.01, 0.99)
            probabilities = np.c_[1 - one_probabilities, one_probabilities]
            source = pfsa.PFSA(H.transitions, probabilities, start=0)
            sequences.append(source.sample(length, seed=int(rng.integers(1 << 32))))
            groups.append(group)
            subjects.append(subject)
    return pfsa.contrast(sequences, groups, subjects, model=model, permutations=199)


def check_reported_states(result):
    """Return whether the changed state is reported, and whether another state is."""
    data = H.sample(2000)
    true_states = H.states(data)
    learned_states = result.model.states(data)
    is_correct = []
    for state in {difference.state for difference in result.differences} - {None}:
        aligned_states = true_states[learned_states == state]
        is_correct.append((aligned_states == CHANGED_STATE).sum() > len(aligned_states) / 2)
    return any(is_correct), not all(is_correct)


def estimate_type_1_error(study, n_runs, model=None):
    results = (simulate_study(study, 0, seed, model) for seed in range(n_runs))
    return np.mean([result.p_value <= ALPHA for result in results])


def generate_rows(n_runs):
    for name, study in STUDIES.items():
        error_rates = [
            estimate_type_1_error(study, 10 * n_runs, model=H),
            estimate_type_1_error(study, n_runs),
        ]
        results = [simulate_study(study, EFFECT_SIZE, n_runs + seed) for seed in range(n_runs // 2)]
        outcomes = [[result.p_value <= ALPHA, *check_reported_states(result)] for result in results]
        yield (
            name,
            *(f"{rate:.1%}" for rate in error_rates),
            *(f"{rate:.0%}" for rate in np.mean(outcomes, axis=0)),
        )


if __name__ == "__main__":
    print_table(HEADINGS, generate_rows(int(sys.argv[1]) if sys.argv[1:] else 100))
