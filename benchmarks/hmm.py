"""Compare `learn_hmm` with hmmlearn, which is told the number of states and restarts five times.

    pip install hmmlearn
    python benchmarks/hmm.py [short] [long] [memory]

The sources are random HMMs with persistent states. Times are CPU seconds.
"""

import logging
import time

import numpy as np
from measuring import measure_peak_bytes, print_selected_tables, time_call

import pfsa

N_SYMBOLS = 8
N_RESTARTS = 5
MAX_ITERATIONS = 100  # hmmlearn's default of 10 stops far from any optimum.
TEST_LENGTH = 10**6


def create_source(n_states):
    rng = np.random.default_rng(n_states)
    transitions = 0.8 * np.eye(n_states) + 0.2 * rng.dirichlet(np.ones(n_states), n_states)
    emissions = 0.5 * np.eye(n_states, N_SYMBOLS)
    return pfsa.HMM(transitions, emissions + 0.5 * rng.dirichlet(np.ones(N_SYMBOLS), n_states))


def fit_hmmlearn(train, n_states):
    """Return the restart with the highest training likelihood, using the faster implementation."""
    from hmmlearn.hmm import CategoricalHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    models = [
        CategoricalHMM(n_states, n_iter=MAX_ITERATIONS, implementation="scaling", random_state=seed)
        for seed in range(N_RESTARTS)
    ]
    return max(
        (model.fit(train[:, None]) for model in models), key=lambda x: x.monitor_.history[-1]
    )


def compare_learners(length, state_counts):
    yield "Symbols", "States", "Found", "Excess bits", "hmmlearn", "Seconds", "hmmlearn", "Ratio"
    pfsa.learn_hmm(create_source(2).sample(1000))  # Load the kernels.
    for n_states in state_counts:
        source = create_source(n_states)
        train = source.sample(length)
        test = source.sample(TEST_LENGTH, seed=1)
        model, seconds = time_cpu(pfsa.learn_hmm, train)
        peer, peer_seconds = time_cpu(fit_hmmlearn, train, n_states)
        true_loss = source.log_loss(test)
        peer_loss = -peer.score(test[:, None]) / TEST_LENGTH / np.log(2)
        yield (
            f"{length:,}",
            n_states,
            model.n_states,
            f"{model.log_loss(test) - true_loss:.5f}",
            f"{peer_loss - true_loss:.5f}",
            f"{seconds:.1f}",
            f"{peer_seconds:.1f}",
            f"{seconds / peer_seconds:.2f}",
        )


def time_cpu(function, *arguments):
    return time_call(lambda: function(*arguments), clock=time.process_time)


def measure_short():
    return compare_learners(10**5, [2, 4, 8])


def measure_long():
    return compare_learners(10**6, [4])


def measure_memory():
    yield "Symbols", "Peak MB beyond the data"
    source = create_source(4)
    block = source.sample(10**7).astype(np.uint8)
    for n_blocks in 1, 10:
        data = np.tile(block, n_blocks)
        peak_bytes = measure_peak_bytes(lambda data=data: pfsa.learn_hmm(data))
        yield f"{len(data):,}", round(peak_bytes / 1e6)


if __name__ == "__main__":
    print_selected_tables(measure_short, measure_long, measure_memory)
