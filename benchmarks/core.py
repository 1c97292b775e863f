"""Measure CRISSiS's recovery rate and speed against emic, scoring against hmmlearn, and memory.

    pip install emic hmmlearn
    python benchmarks/core.py [recovery] [learning] [scoring] [memory]

Times are CPU seconds over all threads, so pfsa gains nothing from more cores here.
"""

import time
from functools import partial

import numpy as np
from measuring import measure_peak_bytes, print_selected_tables, time_call

import pfsa

H = pfsa.process("H")
TIMING_LENGTH = 10**6
MEMORY_LENGTH = 10**8


def time_per_symbol(call, repeats):
    """Return the result of `call` and its minimum CPU nanoseconds per symbol."""
    result, seconds = time_call(call, repeats, time.process_time)
    return result, seconds / TIMING_LENGTH * 1e9


def format_timings(pfsa_ns, peer_ns):
    return f"{pfsa_ns:.1f}", f"{peer_ns:,.0f}", f"{peer_ns / pfsa_ns:.0f}"


def is_recovered(source, data, depth):
    try:
        model = pfsa.crissis(data, history=depth, future=depth)
    except pfsa.InputError:
        return False
    return model.n_states == source.n_states and pfsa.distance(model, source) < 1e-3


def measure_recovery(n_runs=50, length=10**5):
    yield "Process", "States", "Both 1", "Both 2", "Automatic"
    for name in "H", "even", "odd", "RRXOR", "random 6x2", "random 12x4":
        source = pfsa.process(name)
        samples = [source.sample(length, seed=seed) for seed in range(n_runs)]
        rates = [
            np.mean([is_recovered(source, x, depth) for x in samples]) for depth in (1, 2, None)
        ]
        yield name, source.n_states, *(f"{rate:.0%}" for rate in rates)


def measure_learning():
    from emic.inference import CSSR, CSSRConfig

    peer = CSSR(CSSRConfig(max_history=5))
    yield "Process", "States", "pfsa finds", "emic finds", "pfsa, ns", "emic, ns", "Ratio"
    for name in "even", "H", "RRXOR":
        source = pfsa.process(name)
        data = source.sample(TIMING_LENGTH)
        model, pfsa_ns = time_per_symbol(partial(pfsa.crissis, data), 5)
        peer_result, peer_ns = time_per_symbol(partial(peer.infer, data.tolist()), 1)
        state_counts = source.n_states, model.n_states, len(peer_result.machine.states)
        yield name, *state_counts, *format_timings(pfsa_ns, peer_ns)


def convert_to_hmm(model):
    """Build an equivalent hidden Markov model, whose states are (symbol, target state) pairs."""
    from hmmlearn.hmm import CategoricalHMM

    edges = model.edges
    pairs, pair_indices = np.unique(np.c_[edges.symbol, edges.target], axis=0, return_inverse=True)
    pair_symbols, pair_targets = pairs.T
    pair_probabilities = np.zeros((model.n_states, len(pairs)))
    pair_probabilities[edges.state, pair_indices] = edges.probability
    hmm = CategoricalHMM(len(pairs), implementation="scaling")  # Faster than "log".
    hmm.startprob_ = model.stationary() @ pair_probabilities
    hmm.transmat_ = pair_probabilities[pair_targets]
    hmm.emissionprob_ = np.eye(len(model.alphabet))[pair_symbols]
    return hmm


def measure_scoring():
    yield "Process", "Bits per symbol", "pfsa, ns", "hmmlearn, ns", "Ratio"
    for name in "even", "H", "parity", "random 12x4":
        model = pfsa.process(name)
        data = model.sample(TIMING_LENGTH)
        log_loss, pfsa_ns = time_per_symbol(partial(model.log_loss, data), 10)
        hmm = convert_to_hmm(model)
        log_likelihood, peer_ns = time_per_symbol(partial(hmm.score, data[:, None]), 3)
        peer_log_loss = -log_likelihood / np.log(2) / TIMING_LENGTH
        assert abs(log_loss - peer_log_loss) < 1e-9, f"Log loss {log_loss} != {peer_log_loss}"
        yield name, f"{log_loss:.4f}", *format_timings(pfsa_ns, peer_ns)


def measure_bytes_per_symbol(function, data):
    function(data[:TIMING_LENGTH])  # Excludes the memory that compilation uses.
    return measure_peak_bytes(partial(function, data)) / len(data)


def measure_memory():
    codes = H.sample(MEMORY_LENGTH).astype(np.uint8)
    converters = {dtype: partial(codes.astype, dtype) for dtype in ("uint8", "int64", "float64")}
    converters["str"] = lambda: (codes + ord("a")).tobytes().decode()
    yield "Input", "`crissis`, bytes per symbol", "`log_loss`, bytes per symbol"
    for name, convert in converters.items():
        data = convert()
        model = pfsa.crissis(data[:TIMING_LENGTH])
        learning_bytes = measure_bytes_per_symbol(pfsa.crissis, data)
        scoring_bytes = measure_bytes_per_symbol(model.log_loss, data)
        yield name, f"{learning_bytes:.2f}", f"{scoring_bytes:.2f}"
        del data


if __name__ == "__main__":
    print_selected_tables(measure_recovery, measure_learning, measure_scoring, measure_memory)
