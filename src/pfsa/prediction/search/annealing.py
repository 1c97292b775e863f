"""Simulated annealing over transition tables, in the form of parallel tempering.

Each chain has a fixed temperature, and the better tables are passed to the colder chains. There is
no cooling schedule, so the search can stop at any time.
"""

from collections.abc import Iterator

import numpy as np

from pfsa._utils.arrays import Array
from pfsa.prediction.search.objective import TIME_SLICE, ErrorObjective, swap_initial_states

N_CHAINS = 128
MIN_TEMPERATURE = 1e-5  # As a fraction of the initial error.
MAX_TEMPERATURE = 2e-2
PROPOSAL_PROBABILITIES = {"retarget": 0.6, "clone": 0.2, "fill_column": 0.1, "swap_initial": 0.1}
ROUND_OVERHEAD = 2e5


def anneal_tables(objective: ErrorObjective, initial_tables: Array) -> Iterator[Array]:
    """Yield the best table of the chains after each time slice."""
    n_states = initial_tables.shape[1]
    rng = np.random.default_rng(n_states)
    tables = np.resize(initial_tables, (N_CHAINS, *initial_tables.shape[1:]))
    errors = np.resize(objective.compute_errors(initial_tables), N_CHAINS)
    temperatures = errors.min() * np.geomspace(MIN_TEMPERATURE, MAX_TEMPERATURE, N_CHAINS)
    round_cost = N_CHAINS * objective.estimate_cost(n_states) + ROUND_OVERHEAD
    while True:
        for _ in range(1 + int(TIME_SLICE / round_cost)):
            cutoffs = errors + temperatures * rng.exponential(size=N_CHAINS)
            proposals = _propose_tables(tables, rng)
            proposal_errors = objective.compute_errors(proposals, cutoffs)
            is_accepted = proposal_errors < cutoffs
            tables[is_accepted] = proposals[is_accepted]
            errors[is_accepted] = proposal_errors[is_accepted]
            order = errors.argsort(kind="stable")
            tables = tables[order]
            errors = errors[order]
        yield tables[0].copy()


def _propose_tables(tables: Array, rng: np.random.Generator) -> Array:
    """Apply one random change, of a kind in `PROPOSAL_PROBABILITIES`, to a copy of each table."""
    n_tables, n_states, n_symbols = tables.shape
    proposals = tables.copy()
    rows = np.arange(n_tables)
    state = rng.integers(n_states, size=n_tables)
    target = rng.integers(n_states, size=n_tables)
    symbol = rng.integers(n_symbols, size=n_tables)
    kinds = np.cumsum(list(PROPOSAL_PROBABILITIES.values())).searchsorted(rng.random(n_tables))
    cloned, filled, swapped = (rows[kinds == kind] for kind in (1, 2, 3))
    # The new target becomes a copy of the old one, which gives one history a separate state.
    old_target = tables[cloned, state[cloned], symbol[cloned]]
    proposals[cloned, target[cloned]] = tables[cloned, old_target]
    proposals[rows, state, symbol] = target
    proposals[filled, :, symbol[filled]] = target[filled, None]
    proposals[swapped] = swap_initial_states(tables[swapped], target[swapped])
    return proposals
