"""Back-off smoothing: the next-symbol distributions of the states, as a forest of sparse rows.

    P(a | row) = weight[row, a] + escape[row] · P(a | parent[row])

The first rows are the states; any others are back-off nodes shared by several states. A row whose
parent is -1 backs off to the uniform distribution. A label outside the alphabet has the probability
of a symbol that has no weight in any row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_row_splits,
    row_splits_to_row_ids,
    sum_by_group,
)
from pfsa._utils.jit import inner_kernel
from pfsa.automata.weighted import find_entry


class BackoffModel(NamedTuple):
    """Interpolated next-symbol distributions, one per row.

    Attributes
    ----------
    row_splits : ndarray of int, shape (n_rows + 1,)
        Row r has the entries row_splits[r] to row_splits[r + 1], sorted by symbol.
    symbol : ndarray of int, shape (n_entries,)
        The symbol code of each entry.
    weight : ndarray of float, shape (n_entries,)
        The probability that each entry adds to its symbol.
    escape : ndarray of float, shape (n_rows,)
        The back-off weight: the probability that each row leaves to its parent.
    parent : ndarray of int, shape (n_rows,)
        The row that each row backs off to, or -1 for the uniform distribution.
    n_symbols : int
        The alphabet size, including the end symbol for traces.
    """

    row_splits: Ints
    symbol: Ints
    weight: Floats
    escape: Floats
    parent: Ints
    n_symbols: int

    def mix_forecasts(self, state_weights: Floats) -> Floats:
        """Compute the weighted sum of the states' next-symbol distributions.

        Parameters
        ----------
        state_weights : ndarray of float, shape (n_states,)
            The probability of each state.

        Returns
        -------
        ndarray of float, shape (n_symbols + 1,)
            The probability of each symbol, then that of a label outside the alphabet.
        """
        n_rows = len(self.escape)
        row_mass = np.zeros(n_rows)
        inflow = np.pad(state_weights, (0, n_rows - len(state_weights)))
        uniform_mass = 0.0
        while inflow.any():
            row_mass += inflow
            escaped_mass = sum_by_group(self.parent + 1, inflow * self.escape, n_rows + 1)
            uniform_mass += escaped_mass[0]
            inflow = escaped_mass[1:]
        weights = row_mass[row_splits_to_row_ids(self.row_splits)] * self.weight
        symbol_mass = sum_by_group(self.symbol, weights, self.n_symbols + 1)
        return symbol_mass + uniform_mass / self.n_symbols


def build_unsmoothed_model(
    n_states: int, state: Ints, symbol: Ints, probability: Floats, n_symbols: int
) -> BackoffModel:
    """Build a model that gives each edge exactly its `probability`, with no back-off."""
    return BackoffModel(
        row_splits=compute_row_splits(state, n_states),
        symbol=symbol,
        weight=probability,
        escape=np.zeros(n_states),
        parent=np.full(n_states, -1),
        n_symbols=n_symbols,
    )


def build_unigram_backoff(
    n_states: int, state: Ints, symbol: Ints, count: Array, n_symbols: int
) -> BackoffModel:
    """Smooth each state's counts with one pseudocount, distributed as the unigram model."""
    unigram_counts = np.bincount(symbol, count, n_symbols)
    observed_symbols = np.flatnonzero(unigram_counts)
    row_ids = np.append(state, np.full(len(observed_symbols), n_states))
    entry_counts = np.append(count, unigram_counts[observed_symbols])
    row_totals = np.bincount(row_ids, entry_counts, n_states + 1) + 1
    return BackoffModel(
        row_splits=compute_row_splits(row_ids, n_states + 1),
        symbol=np.append(symbol, observed_symbols),
        weight=entry_counts / row_totals[row_ids],
        escape=1 / row_totals,
        parent=np.append(np.full(n_states, n_states), -1),
        n_symbols=n_symbols,
    )


def concatenate_backoff_models(models: Sequence[BackoffModel]) -> BackoffModel:
    """Concatenate the rows of `models`, and renumber their parents."""
    row_lengths = []
    parents = []
    row_offset = 0
    for model in models:
        row_lengths.append(np.diff(model.row_splits))
        parents.append(np.where(model.parent < 0, -1, model.parent + row_offset))
        row_offset += len(model.escape)
    return BackoffModel(
        row_splits=np.append(0, np.concatenate(row_lengths).cumsum()),
        symbol=np.concatenate([model.symbol for model in models]),
        weight=np.concatenate([model.weight for model in models]),
        escape=np.concatenate([model.escape for model in models]),
        parent=np.concatenate(parents),
        n_symbols=models[0].n_symbols,
    )


@inner_kernel
def compute_symbol_probability(model: BackoffModel, row: int, symbol: int) -> float:
    probability = 0.0
    backoff_weight = 1.0
    while row >= 0:
        entry = find_entry(model.row_splits, model.symbol, row, symbol)
        if entry >= 0:
            probability += backoff_weight * model.weight[entry]
        backoff_weight *= model.escape[row]
        row = model.parent[row]
    return probability + backoff_weight / model.n_symbols


@inner_kernel
def fill_symbol_probabilities(model: BackoffModel, rows: Ints, symbols: Ints, out: Floats) -> None:
    """Set out[i] to P(symbols[i] | rows[i])."""
    for i in range(len(rows)):
        out[i] = compute_symbol_probability(model, rows[i], symbols[i])


@inner_kernel
def add_forecast(model: BackoffModel, row: int, scale: float, out: Floats) -> None:
    """Add `scale` times the next-symbol distribution of `row` to `out`."""
    while row >= 0:
        for entry in range(model.row_splits[row], model.row_splits[row + 1]):
            out[model.symbol[entry]] += scale * model.weight[entry]
        scale *= model.escape[row]
        row = model.parent[row]
    for symbol in range(len(out)):
        out[symbol] += scale / model.n_symbols


@inner_kernel
def find_backoff_entry(model: BackoffModel, row: int, symbol: int) -> int:
    """Find the entry of `symbol` in `row` or in its nearest ancestor that has one, or return -1."""
    while row >= 0:
        entry = find_entry(model.row_splits, model.symbol, row, symbol)
        if entry >= 0:
            return entry
        row = model.parent[row]
    return -1


@inner_kernel
def sample_symbol(model: BackoffModel, row: int, uniform: float) -> int:
    """Sample a symbol from the forecast of `row`, given a variate that is `uniform` on [0, 1)."""
    while row >= 0:
        escape = model.escape[row]
        if uniform < escape:
            uniform /= escape
        else:
            uniform -= escape
            entry = model.row_splits[row]
            stop = model.row_splits[row + 1]
            while entry + 1 < stop and uniform >= model.weight[entry]:
                uniform -= model.weight[entry]
                entry += 1
            if entry < stop:
                return int(model.symbol[entry])
        row = model.parent[row]
    return min(int(uniform * model.n_symbols), model.n_symbols - 1)
