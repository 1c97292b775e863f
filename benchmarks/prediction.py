"""Measure the error rates of predictors and the search for the best one, as Markdown tables.

Usage: python benchmarks/prediction.py [unknown] [search] [bounds] [speed]
"""

from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
from measuring import print_selected_tables, time_call

import pfsa
from pfsa.prediction.search.branch_and_bound import N_SHARDS, SearchShard
from pfsa.prediction.search.problem import build_source_problem
from pfsa.prediction.sources import ScoringWindow

TWO_BIT_COUNTER = pfsa.Predictor([[0, 1], [0, 2], [1, 3], [2, 3]], [0, 0, 1, 1])
FAIR_COIN = pfsa.Mealy([[0, 0]], [[0, 1]])
HIDDEN = pfsa.Mealy(
    [[1, 4], [2, 2], [1, 0], [3, 1], [3, 2]], [[0, 0], [0, 1], [1, 1], [0, 1], [1, 0]]
)


def measure_unknown():
    """Tabulate the error curve of an unknown machine of m states."""
    yield "m", "Distinct machines", *(f"k = {k}" for k in range(1, 6)), "Unlimited"
    for source_states, max_states, timeout in (1, 5, 1), (2, 5, 5), (3, 5, 20), (4, 3, 30):
        source = pfsa.all_mechanisms(source_states)
        curve = pfsa.error_curve(source, max_states, seconds=timeout)
        cells = [("" if point.proved else "≤ ") + f"{point.error:.4f}" for point in curve.points]
        cells += [""] * (5 - max_states)
        _, upper_bound = curve.floor
        yield source_states, f"{len(source):,}", *cells, f"{upper_bound:.4f}"


def measure_search():
    yield "k", "Error", "Proved", "Search, s", "Enumeration, s", "Ratio"
    for n_states in 5, 6, 9, 11:
        search = partial(pfsa.best_predictor, HIDDEN, n_states, horizon=32, seconds=45)
        best, seconds = time_call(search)
        comparison = "", ""
        if n_states <= 6:
            error, baseline_seconds = time_call(partial(compute_min_error, HIDDEN, n_states, 32))
            assert abs(error - best.error) < 1e-12
            comparison = f"{baseline_seconds:.2g}", f"{baseline_seconds / seconds:.0f}"
        proved = "yes" if best.proved else "no"
        yield n_states, f"{best.error:.6f}", proved, f"{seconds:.2g}", *comparison


def compute_min_error(machine, n_states, horizon):
    """Evaluate every table up to renumbering, with the compiled objective of the search."""
    objective = build_source_problem(machine.automaton, ScoringWindow(horizon), 1e6).objective
    # A fair coin has no regret, so its graph prunes nothing.
    graph = build_source_problem(FAIR_COIN.automaton, ScoringWindow(), 1e6).relaxations[-1].graph
    min_error = 1.0
    for index in range(N_SHARDS):
        shard = SearchShard(graph, n_states, index)
        while not shard.is_finished:
            tables = shard.find_candidates(1.0, 10**9, 10_000)
            min_error = objective.compute_errors(tables).min(initial=min_error)
    return min_error


def measure_bounds(n_machines=9):
    yield "States", "Median gap", "Largest gap", "Median s", f"Exact fractions of {n_machines}"
    for n_states in 4, 8, 16, 64:
        machines = [pfsa.Mealy.random(n_states, seed) for seed in range(n_machines)]
        results = [time_call(partial(pfsa.error_bounds, machine)) for machine in machines]
        bounds, seconds = zip(*results, strict=True)
        n_exact = 0
        for machine in machines:
            with suppress(pfsa.InputError):
                pfsa.optimal_error(machine, exact=True)
                n_exact += 1
        gaps = np.diff(bounds)
        gap_cells = f"{np.median(gaps):.0e}", f"{gaps.max():.0e}"
        yield n_states, *gap_cells, f"{np.median(seconds):.2g}", n_exact


def measure_speed():
    small = pfsa.Mealy.random(64)
    large = pfsa.Mealy.random(10_000)
    large_alphabet = pfsa.random_machine(3000, 40)
    bits = HIDDEN.sample(10**6)
    average_error = partial(pfsa.average_error, TWO_BIT_COUNTER)
    worst_case_error = partial(pfsa.worst_case_error, TWO_BIT_COUNTER)
    jobs = {
        "Running all inputs, 64 states, horizon 12": partial(simulate_all_inputs, small, 12),
        "`average_error`, the same": partial(average_error, small, 12),
        "`average_error`, 64 states, horizon 10⁶": partial(average_error, small, 10**6),
        "`average_error`, 10,000 states, horizon 10⁶": partial(average_error, large, 10**6),
        "`worst_case_error`, the same": partial(worst_case_error, large, 10**6),
        "`OptimalPredictor`, 5 states, 10⁶ bits": partial(
            pfsa.OptimalPredictor(HIDDEN).predict, bits
        ),
        "`complexity`, 1,000 bits, m = 4, its machines already listed": partial(
            pfsa.complexity, bits[:1000], 4
        ),
        "`best_predictor`, 10,000 bits, k = 5": partial(pfsa.best_predictor, bits[:10_000], 5),
        "`error_curve(m, 8, seconds=2)`, 3,000 states, 40 symbols": partial(
            pfsa.error_curve, large_alphabet, 8, seconds=2
        ),
    }
    yield "Job", "Seconds"
    for name, job in jobs.items():
        _, seconds = time_call(job)
        yield name, f"{seconds:.2g}"


def simulate_all_inputs(machine, horizon):
    inputs = product((0, 1), repeat=horizon)
    return np.mean([TWO_BIT_COUNTER.error(machine.run(bits)) for bits in inputs])


def load_kernels():
    bits = HIDDEN.sample(100)
    for source_or_data in HIDDEN, bits:
        pfsa.best_predictor(source_or_data, 3)
    pfsa.OptimalPredictor(HIDDEN).predict(bits)
    pfsa.complexity(bits, 4)


if __name__ == "__main__":
    load_kernels()
    print_selected_tables(measure_unknown, measure_search, measure_bounds, measure_speed)
