"""The edge list of an automaton, and the validation of user-supplied tables."""

from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer
from pfsa.sequences.symbol_table import SymbolTable, build_column_symbol_table

ROW_TOLERANCE = 1e-6  # A row sum may differ from 1 by single-precision rounding error.
# A distribution whose sum is within these tolerances of 1 is not renormalised.
EXACT_ROW_TOLERANCE = 1e-14
EXACT_START_TOLERANCE = 1e-12
MAX_DENSE_CELLS = 1 << 28


class Edges(NamedTuple):
    """The transitions of an automaton, sorted by state, symbol and target.

    The end of a trace is one transition, to the most probable start state.

    Attributes
    ----------
    state : ndarray of int, shape (n_edges,)
        The state that each transition leaves.
    symbol : ndarray of int, shape (n_edges,)
        The code of the emitted symbol.
    target : ndarray of int, shape (n_edges,)
        The next state.
    probability : ndarray of float, shape (n_edges,)
        The probability of the transition, given the state.
    """

    state: Ints
    symbol: Ints
    target: Ints
    probability: Floats

    @property
    def n_states(self) -> int:
        """The number of states."""
        return int(self.state[-1]) + 1

    @property
    def structure_key(self) -> bytes:
        """A key that is equal for automata that differ only in their probabilities."""
        return np.array([self.state, self.symbol, self.target], np.int64).tobytes()

    def select(self, selection: Array) -> Edges:
        """Select transitions.

        Parameters
        ----------
        selection : ndarray of bool or of int
            A mask, or indices.

        Returns
        -------
        Edges
            The selected transitions.
        """
        return Edges._make(column[selection] for column in self)

    def to_table(self, values: Array, n_symbols: int, fill_value: float = 0) -> Array:
        """Arrange one value per transition as a dense table.

        Parameters
        ----------
        values : ndarray, shape (n_edges,)
            The value of each transition.
        n_symbols : int
            The number of columns.
        fill_value : float, default 0
            The value of a cell without a transition.

        Returns
        -------
        ndarray, shape (n_states, n_symbols)
            The table, with the dtype of `values`.
        """
        if self.n_states * n_symbols > MAX_DENSE_CELLS:
            raise InputError(
                f"The table of {self.n_states:,} states and {n_symbols:,} symbols would have over"
                f" {MAX_DENSE_CELLS:,} cells: use the edges."
            )
        table = np.full((self.n_states, n_symbols), fill_value, values.dtype)
        table[self.state, self.symbol] = values
        return table

    def check_consistency(
        self, n_states: int, n_symbols: int, is_deterministic: bool = True
    ) -> Edges:
        """Check that the transitions form a probabilistic automaton.

        Parameters
        ----------
        n_states : int
            The number of states.
        n_symbols : int
            The alphabet size, including the end symbol for traces.
        is_deterministic : bool, default True
            Whether a state may have only one transition for each symbol.

        Returns
        -------
        Edges
            This object.

        Raises
        ------
        InputError
            If an index is out of range, the order is wrong, or a row is not a distribution.
        """
        if len({column.shape for column in self}) > 1 or self.state.ndim != 1:
            raise InputError("The columns of the edges differ in length.")
        for name, values, stop in (
            ("state", self.state, n_states),
            ("symbol", self.symbol, n_symbols),
        ):
            if ((values < 0) | (values >= stop)).any():
                raise InputError(f"An edge has a {name} outside the range 0 to {stop - 1}.")
        keys = self.state * n_symbols + self.symbol
        if (np.diff(keys if is_deterministic else keys * n_states + self.target) <= 0).any():
            raise InputError("The edges must be unique, and sorted by state and symbol.")
        invalid_rows = self.state[~(self.probability >= 0)]
        if len(invalid_rows):
            raise InputError(
                f"Row {invalid_rows[0]} has a probability that is negative or not a number."
            )
        invalid_rows = self.state[(self.target < 0) | (self.target >= n_states)]
        if len(invalid_rows):
            raise InputError(
                f"Row {invalid_rows[0]} has a symbol that leads to no state of the machine."
            )
        row_sums = np.bincount(self.state, self.probability, n_states)
        invalid_rows = np.flatnonzero(abs(row_sums - 1) > ROW_TOLERANCE)
        if len(invalid_rows):
            row = invalid_rows[0]
            raise InputError(f"Row {row} of the probabilities sums to {row_sums[row]:g}, not 1.")
        return self


def concatenate_edges(*parts: Edges) -> Edges:
    """Concatenate edge lists. The result is not sorted."""
    return Edges._make(map(np.concatenate, zip(*parts, strict=True)))


def expand_resets(resets: Floats, distribution: Floats) -> Edges:
    """List the edges that divide each resets[state, code] among the targets in `distribution`."""
    state, code = resets.nonzero()
    targets = np.flatnonzero(distribution)
    return Edges(
        state=state.repeat(len(targets)),
        symbol=code.repeat(len(targets)),
        target=np.tile(targets, len(state)),
        probability=np.outer(resets[state, code], distribution[targets]).ravel(),
    )


def parse_transition_tables(
    transitions: Any, probabilities: Any, alphabet: Any, start: Any, traces: bool
) -> tuple[SymbolTable, Edges, Floats | None]:
    """Convert the arguments of `PFSA` to a symbol table, edges and a start distribution."""
    targets = parse_table("transitions", transitions)
    weights = parse_table("probabilities", probabilities)
    n_states, n_symbols = weights.shape
    if traces and n_symbols == 1:
        raise InputError(
            f"{format_option('probabilities')} must have a column for each symbol, then one for"
            " the end of a trace."
        )
    if traces and targets.shape == (n_states, n_symbols - 1):
        targets = np.pad(targets, ((0, 0), (0, 1)))
    if targets.shape != weights.shape or not (targets == targets.round()).all():
        raise InputError(
            f"{format_option('transitions')} must be a table of integers with the shape of"
            f" {format_option('probabilities')}, {weights.shape}."
        )
    symbol_table, columns = build_column_symbol_table(alphabet, n_symbols - traces, traces)
    targets = targets[:, columns]
    weights = weights[:, columns]
    start_distribution = parse_start_distribution(
        0 if traces and start is None else start, n_states, traces
    )
    if traces and start_distribution is not None:
        targets[:, -1] = np.where(weights[:, -1] > 0, start_distribution.argmax(), -1)
    state, symbol = map(np.ascontiguousarray, np.nonzero((targets != -1) | (weights != 0)))
    edges = Edges(
        state=state,
        symbol=symbol,
        target=targets[state, symbol].clip(-1, n_states).astype(np.int64),
        probability=weights[state, symbol],
    ).check_consistency(n_states, n_symbols)
    row_sums = weights.sum(1)[state]
    is_inexact = abs(row_sums - 1) > EXACT_ROW_TOLERANCE
    normalized = np.where(is_inexact, edges.probability / row_sums, edges.probability)
    return symbol_table, edges._replace(probability=normalized), start_distribution


def parse_start_distribution(start: Any, n_states: int, traces: bool) -> Floats | None:
    """Convert `start`, a state index or a probability for each state, to a distribution."""
    if start is None and not traces:
        return None
    if not np.iterable(start):
        return np.eye(1, n_states, check_integer("start", start, 0, n_states - 1)).ravel()
    distribution = parse_table("start", [start]).ravel()
    if (
        len(distribution) != n_states
        or distribution.min() < 0
        or not abs(distribution.sum() - 1) < ROW_TOLERANCE
    ):
        raise InputError(
            f"{format_option('start')} must be a state index, or one probability per state with a"
            " sum of 1."
        )
    if traces and np.count_nonzero(distribution) > 1:
        raise InputError(f"{format_option('start')} must be one state in a model of traces.")
    total = distribution.sum()
    return distribution if abs(total - 1) < EXACT_START_TOLERANCE else distribution / total


def parse_table(name: str, rows: Any) -> Floats:
    """Convert the argument `name` to a non-empty table of floats."""
    try:
        table = np.array(rows, np.float64)
    except TypeError, ValueError, OverflowError:
        table = np.empty(0)
    if table.ndim != 2 or not table.size:
        raise InputError(
            f"{format_option(name)} must be a table of numbers, with rows of equal length."
        )
    return table
