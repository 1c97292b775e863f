"""The maximum cost of a path of fixed length, by max-plus value iteration.

With v_t(s) the maximum cost of t steps from s, v_{t+1} = F(v_t) takes a maximum over edges.
Eventually v increases by the same vector d every p steps, and whole periods can be skipped. F is
convex, so if p steps take v + j·d to v + (j + 1)·d for j = 0, 1 and J, they do for all j between.
"""

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.validation import InputError
from pfsa.stats.finite_horizon import STEP_OVERHEAD

MAX_EDGE_VISITS = 10**9


def compute_max_path_costs(row_splits: Ints, target: Ints, edge_costs: Ints, n_steps: int) -> Ints:
    """Compute the maximum cost of `n_steps` from each state. Every state must have an edge."""
    remaining_iterations = MAX_EDGE_VISITS // (len(target) + STEP_OVERHEAD // 5)

    def iterate_values(values: Ints, n_iterations: int) -> Ints:
        nonlocal remaining_iterations
        remaining_iterations -= n_iterations
        if remaining_iterations < 0:
            raise InputError(
                f"The worst-case error of this predictor and source is limited to horizon {step:,}."
            )
        for _ in range(n_iterations):
            values = np.maximum.reduceat(edge_costs + values[target], row_splits[:-1])
        return values

    values: Ints = np.zeros(len(row_splits) - 1, np.int64)
    step = 0
    steps_since_skip = 0
    checkpoint_values = values
    checkpoint_increment = values - 1
    checkpoint_step = 0
    while step < n_steps:
        previous = values
        values = iterate_values(values, 1)
        step += 1
        steps_since_skip += 1
        increment = values - previous
        period = step - checkpoint_step
        if np.array_equal(increment, checkpoint_increment) and n_steps - step > 2 * period:
            drift = values - checkpoint_values
            n_periods = (n_steps - step) // period
            if np.array_equal(iterate_values(values, period), values + drift):
                while not np.array_equal(
                    iterate_values(values + (n_periods - 1) * drift, period),
                    values + n_periods * drift,
                ):
                    n_periods //= 2
                values = values + n_periods * drift
                step += n_periods * period
                steps_since_skip = 1
        if steps_since_skip.bit_count() == 1:  # Brent's cycle detection: at each power of two.
            checkpoint_values = values
            checkpoint_increment = increment
            checkpoint_step = step
    return values
