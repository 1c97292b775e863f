"""Policy iteration: retarget all transitions at once, to the states of minimum cost-to-go.

One backward pass gives the discounted future errors from each state at each position. Annealing
tries transitions one by one, so this is much faster on a large alphabet.
"""

from collections.abc import Iterator

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.automata.cost_to_go import accumulate_cost_to_go
from pfsa.prediction.search.empirical import EmpiricalError
from pfsa.prediction.search.objective import TIME_SLICE

ITERATION_OVERHEAD = 3e5
PSEUDOCOUNT = 1e-9


def iterate_policy(objective: EmpiricalError, initial_table: Array) -> Iterator[Array]:
    """Yield the best table so far after each time slice."""
    n_states, n_symbols = initial_table.shape
    work = TIME_SLICE * min(n_symbols / 4, 4)  # Annealing is less effective on a larger alphabet.
    n_iterations = int(work / (len(objective.codes) * (n_states + 5) + ITERATION_OVERHEAD)) + 1
    for iteration, best_table in enumerate(_iterate_with_restarts(objective, initial_table), 1):
        if iteration % n_iterations == 0:
            yield best_table


def _iterate_with_restarts(objective: EmpiricalError, best_table: Array) -> Iterator[Array]:
    """Repeatedly perturb the best table and improve it to a local optimum."""
    rng = np.random.default_rng(len(best_table))
    codes = _encode_unscored(objective)
    cells = np.empty(len(codes), np.uint32)
    best_counts = objective.count_transitions(best_table, cells)
    while True:
        table, predictions = _reassign_rare_state(best_table, best_counts, rng)
        objective.count_transitions(table, cells)
        n_correct = 0
        while True:
            costs = _compute_target_costs(table, predictions, codes, cells)
            gains = np.take_along_axis(costs, table[..., None], 2)[..., 0] - costs.min(2)
            # Individually good changes may conflict, so a failure is retried with fewer of them.
            for min_gain in 0, gains.max() / 4, gains.max() * 0.999:
                candidate = np.where(gains > min_gain, costs.argmin(2), table).astype(np.uint8)
                counts = objective.count_transitions(candidate, cells)
                if counts.max(1).sum() > n_correct:
                    break
            else:
                break
            table = candidate
            predictions = counts.argmax(1)
            n_correct = int(counts.max(1).sum())
            if n_correct > best_counts.max(1).sum():
                best_table = table
                best_counts = counts
            yield best_table
        yield best_table


def _reassign_rare_state(
    table: Array, counts: Ints, rng: np.random.Generator
) -> tuple[Array, Ints]:
    """Make a rarely visited state a copy of another that predicts a symbol the other gets wrong."""
    n_states, n_symbols = table.shape
    predictions = counts.argmax(1)
    error_counts = counts + PSEUDOCOUNT
    error_counts[np.arange(n_states), predictions] = PSEUDOCOUNT
    cell = rng.choice(table.size, p=error_counts.ravel() / error_counts.sum())
    state, symbol = divmod(cell, n_symbols)
    rare_state = (counts.sum(1) * rng.exponential(size=n_states)).argmin()
    perturbed = table.copy()
    perturbed[rare_state] = table[state]
    predictions[rare_state] = symbol
    return perturbed, predictions


def _encode_unscored(objective: EmpiricalError) -> Array:
    """Add `n_symbols` to each unscored code, so that the code determines the cost of a step."""
    return np.asarray(objective.codes + objective.n_symbols * ~objective.is_scored, np.uint32)


def _compute_target_costs(table: Array, predictions: Ints, codes: Array, cells: Array) -> Floats:
    """Sum the cost-to-go by [state, symbol, target], over single retargeted uses of a transition.

    `codes` come from `_encode_unscored`, and `cells` from `EmpiricalError.count_transitions`.
    """
    n_states, n_symbols = table.shape
    step_costs = np.zeros((n_states, 2 * n_symbols))
    step_costs[:, :n_symbols] = predictions[:, None] != np.arange(n_symbols)
    costs = np.zeros((n_states * (n_symbols + 1), n_states))
    scratch = np.empty((2, n_states))
    accumulate_cost_to_go(np.tile(table, 2), step_costs.ravel(), codes, cells, scratch, costs)
    return costs.reshape(n_states, -1, n_states)[:, :-1]
