"""Reproduce Table IV of the CRISSiS paper, with `learn` added to its methods.

Usage: python benchmarks/table_iv.py [RUNS]

Each method learns from the same samples of the process H. A cell holds the mean number of states,
and the mean over samples of the largest error in the probability of a word of ten symbols, times
1,000. Every test is chi-squared at 0.05, as in the paper.
"""

import sys
from functools import partial

import numpy as np
from measuring import print_table

import pfsa

SOURCE = pfsa.process("H")
WORD_LENGTH = 10
TRUE_PROBABILITIES = SOURCE.word_probabilities(WORD_LENGTH)
METHODS = {
    f"CSSR, history {history}": partial(pfsa.cssr, history=history, alpha=0.05, test="chi2")
    for history in range(3, 9)
}
METHODS |= {"CRISSiS, L1 = L2 = 1": partial(pfsa.crissis, history=1, future=1), "learn": pfsa.learn}
# For each length, the paper's state counts and errors in the order of the methods.
PAPER_RESULTS = {
    10**4: ([7, 10, 13, 17, 24, 35, 4], [2.9, 2.2, 2.2, 1.8, 1.7, 1.6, 1.9]),
    10**5: ([7, 12, 18, 28, 39, 57, 3], [2.1, 1.5, 1.5, 0.7, 0.6, 0.5, 0.5]),
    10**6: ([7, 12, 20, 32, 49, 74, 3], [2.1, 1.5, 1.4, 0.7, 0.5, 0.3, 0.2]),
}


def compute_size_and_error(model):
    probabilities = model.word_probabilities(WORD_LENGTH)
    errors = (abs(probabilities.get(word, 0) - p) for word, p in TRUE_PROBABILITIES.items())
    return model.n_states, 1000 * max(errors)


def measure_columns(length, n_runs):
    """Return the measured column for this `length`, and the paper's."""
    samples = (SOURCE.sample(length, seed=seed) for seed in range(n_runs))
    results = [[compute_size_and_error(learn(x)) for learn in METHODS.values()] for x in samples]
    measured = [f"{n_states:.1f} / {error:.2f}" for n_states, error in np.mean(results, axis=0)]
    published = [
        f"{n_states} / {error}" for n_states, error in zip(*PAPER_RESULTS[length], strict=True)
    ]
    return [[f"{length:,} symbols", *measured], ["Paper", *published, "-"]]


def main(n_runs):
    columns = [["Method", *METHODS]]
    for length in PAPER_RESULTS:
        columns += measure_columns(length, n_runs)
    headings, *rows = zip(*columns, strict=True)
    print_table(headings, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
