"""Brute-force oracles for prediction errors, which enumerate every input of a Mealy machine."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import product

from hypothesis import settings
from hypothesis import strategies as st

import pfsa

fast_settings = settings(max_examples=30, deadline=None, derandomize=True, database=None)

GOLDEN_MEAN = pfsa.Mealy([[0, 1], [0, 0]], [[0, 1], [0, 0]])
EVEN = pfsa.Mealy([[0, 1], [0, 0]], [[0, 1], [1, 1]])
HIDDEN = pfsa.Mealy([[0, 1], [1, 2], [2, 0]], [[0, 0], [0, 1], [1, 1]])
TWO_BIT_COUNTER = pfsa.Predictor([[0, 1], [0, 2], [1, 3], [2, 3]], [0, 0, 1, 1])


def _build_table_strategy(n_rows, n_values):
    entries = st.integers(0, n_values - 1)
    return st.lists(st.tuples(entries, entries), min_size=n_rows, max_size=n_rows)


def _build_machine_strategy(n_states):
    transitions = _build_table_strategy(n_states, n_states)
    return st.builds(pfsa.Mealy, transitions, _build_table_strategy(n_states, 2))


def _build_predictor_strategy(n_states):
    predictions = st.tuples(*[st.integers(0, 1)] * n_states)
    return st.builds(pfsa.Predictor, _build_table_strategy(n_states, n_states), predictions)


machines = st.integers(1, 5).flatmap(_build_machine_strategy)
machine_lists = st.lists(machines, min_size=1, max_size=3)
predictors = st.integers(1, 4).flatmap(_build_predictor_strategy)


def run_machine(machine, inputs):
    """Return the outputs, and the states including the initial and the final one."""
    outputs = []
    states = [0]
    for bit in inputs:
        outputs.append(int(machine.out[states[-1]][bit]))
        states.append(int(machine.next[states[-1]][bit]))
    return tuple(outputs), states


def count_outputs(members, length):
    """Count the pairs of a member and an input of `length` bits that give each output."""
    runs = (
        run_machine(member, bits) for member in members for bits in product((0, 1), repeat=length)
    )
    return Counter(output for output, _ in runs)


def build_majority_predictor(output_counts):
    """Build the function that predicts 0 unless more of the consistent outputs continue with 1."""
    counts = defaultdict(Counter)
    for output, count in output_counts.items():
        for i, bit in enumerate(output):
            counts[output[:i]][bit] += count
    return lambda history: int(counts[history][1] > counts[history][0])


def to_function(predictor):
    def predict_symbol(history):
        state = 0
        for symbol in history:
            state = predictor.next[state][symbol]
        return predictor.guess[state]

    return predict_symbol


def compute_sequence_error(function, output, warmup=0):
    error_count = sum(function(output[:i]) != output[i] for i in range(warmup, len(output)))
    return Fraction(int(error_count), len(output) - warmup)


def compute_mean_error(function, output_counts, warmup=0):
    total = sum(
        count * compute_sequence_error(function, output, warmup)
        for output, count in output_counts.items()
    )
    return total / output_counts.total()


def enumerate_tables(n_states, n_symbols=2):
    for entries in product(range(n_states), repeat=n_states * n_symbols):
        yield [entries[i : i + n_symbols] for i in range(0, len(entries), n_symbols)]


def compute_min_error(output_counts, n_states, n_symbols=2, warmup=0):
    """Compute the minimum error over all tables of `n_states` states. None is a missing value."""

    def compute_table_error(table):
        counts = defaultdict(Counter)
        for output, count in output_counts.items():
            state = 0
            for i, symbol in enumerate(output):
                counts[state][symbol] += count * (i >= warmup and symbol is not None)
                state = 0 if symbol is None else table[state][symbol]
        total = sum(row.total() for row in counts.values())
        return Fraction(total - sum(max(row.values()) for row in counts.values()), total)

    return min(map(compute_table_error, enumerate_tables(n_states, n_symbols)))
