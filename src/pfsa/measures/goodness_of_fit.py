"""Test the goodness of fit of a model by chi-squared tests for residual dependence.

Under the null hypothesis, the next symbol depends on the past only through the state. The test of
depth d asks whether, given the state and the last d − 1 symbols, it depends on the symbol before
those. The test of depth 0 compares the frequencies in each state with those of the model. The tests
are nested, so their p-values are asymptotically independent and the Šidák correction of their
minimum is exact.

The digits of a key are the state, the history from its most recent symbol, and the next symbol.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from pfsa._utils.arrays import Array, Ints, as_readonly, merge_sparse_counts, sum_by_group
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.automata.edges import Edges
from pfsa.automata.scorer import Scorer
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.label_formatting import END_TEXT, START_TEXT, format_label, format_word
from pfsa.sequences.lagged_ngrams import INVALID_KEY, append_digits
from pfsa.sequences.symbol_table import Label, SymbolTable
from pfsa.stats.contingency import run_independence_tests

MAX_DEPTH = 10
MAX_KEY = 1 << 62
MAX_CELLS = 1 << 21  # With more distinct keys, the deepest test is dropped.
EXACT_MODEL_WEIGHT = 1e4  # The pseudocounts of a model without counts, per observation.
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class GoodnessOfFitResult:
    """The result of `PFSA.check`: a p-value, and the context in which the model fits worst.

    Attributes
    ----------
    p_value : float
        The p-value, corrected for the number of tests.
    state : int or None
        The state of the context. None if no test was possible, or if an impossible symbol occurred
        while the state was unknown.
    history : tuple of labels
        The most recent symbols of the context, the oldest first. None is the start of a trace.
    symbol : label or None
        The symbol that is most over-represented in the context. None is the end of a trace.
    observed : float
        The relative frequency of `symbol` in the context.
    expected : float
        The probability of `symbol` in `state`, as in `PFSA.probabilities`.
    cases : int
        The number of occurrences of the context.
    symbol_table : SymbolTable
        The symbol table that formats `history`.
    """

    p_value: float
    state: int | None = None
    history: tuple[Label | None, ...] = ()
    symbol: Label | None = None
    observed: float = 0.0
    expected: float = 0.0
    cases: int = 0
    symbol_table: SymbolTable = field(default=SymbolTable(()), repr=False)

    @property
    def is_untested(self) -> bool:
        """Whether no state had enough observations of two symbols for a test."""
        return self.state is None and self.p_value == 1

    def __str__(self) -> str:
        if self.is_untested:
            return (
                "No goodness-of-fit test was possible: no state has enough observations of two"
                " symbols."
            )
        if self.p_value >= SIGNIFICANCE_LEVEL:
            return f"No evidence of residual dependence (p = {self.p_value:.2g})."
        if self.state is None:
            return "The data has probability 0 under the model."
        p_value = f"p = {self.p_value:.2g}" if self.p_value > 1e-300 else "p < 1e-300"
        symbol = END_TEXT if self.symbol is None else format_label(self.symbol)
        return (
            f"The model leaves residual dependence ({p_value}): {self._format_context()}, {symbol}"
            f" follows {_format_percentage(self.observed)} of {self.cases:,} times, not the"
            f" {_format_percentage(self.expected)} that the model predicts in that state."
        )

    def _format_context(self) -> str:
        tokens = [f"in state {self.state}"]
        history = self.history
        if history:
            tokens.append("after")
        if history[:1] == (None,):
            tokens.append(START_TEXT)
            history = history[1:]
        if history:
            tokens.append(format_word(history, self.symbol_table))
        return " ".join(tokens)


def _format_percentage(fraction: float) -> str:
    """Format with one decimal, or with two significant digits below 1%."""
    return f"{100 * fraction:.2g}%" if 0 < fraction < 0.01 else f"{fraction:.1%}"


class _ContingencyCells(NamedTuple):
    """The cells of the contingency tables of one depth, which has one table per context."""

    context: Ints  # The state, then the history without its oldest symbol.
    row: Ints  # The oldest symbol. At depth 0, row 0 is the data and row 1 is the model.
    symbol: Ints
    counts: Array


class _DepthTest(NamedTuple):
    p_value: float
    max_z_score: float
    depth: int
    worst_table: _ContingencyCells


def run_goodness_of_fit_test(
    edges: Edges, counts: Ints | None, scorer: Scorer, data: EncodedSequences
) -> GoodnessOfFitResult:
    """Test the model on `data`, which is in memory. Without `counts`, `edges` is taken as exact."""
    states = scorer.compute_states(data)
    if counts is None and (result := _find_impossible_event(scorer, data, states)):
        return result
    tests = []
    for depth, cells in _iterate_contingency_tables(edges, counts, data, states):
        report_progress("Testing the goodness of fit")
        if test := _run_depth_test(depth, cells):
            tests.append(test)
    if not tests:
        return GoodnessOfFitResult(1.0)
    worst = min(tests, key=lambda test: (test.p_value, -test.max_z_score, test.depth))
    p_value = -np.expm1(len(tests) * np.log1p(-worst.p_value)) if worst.p_value < 1 else 1.0
    return _describe_worst_cell(float(p_value) + 0.0, worst, edges, data.symbol_table)


def _run_depth_test(depth: int, cells: _ContingencyCells) -> _DepthTest | None:
    """Combine the tests of all tables of one depth. Return None if no table can be tested."""
    contexts, table = np.unique(cells.context, return_inverse=True)
    statistic, degrees_of_freedom = run_independence_tests(
        table, cells.row, cells.symbol, cells.counts, pool_rows=depth > 0
    )
    if not degrees_of_freedom.any():
        return None
    z_score = (statistic - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom.clip(1))
    worst = np.where(degrees_of_freedom > 0, z_score, -np.inf).argmax()
    is_in_worst_table = cells.context == contexts[worst]
    return _DepthTest(
        p_value=chdtrc(degrees_of_freedom.sum(), statistic.sum()),
        max_z_score=z_score[worst],
        depth=depth,
        worst_table=_ContingencyCells._make(column[is_in_worst_table] for column in cells),
    )


def _find_impossible_event(
    scorer: Scorer, data: EncodedSequences, states: Ints
) -> GoodnessOfFitResult | None:
    """Describe the first event of probability 0, if there is one."""
    total_bits, _ = scorer.compute_total_bits(data)
    if np.isfinite(total_bits):
        return None
    index = np.isinf(scorer.compute_surprisals(data)).argmax()
    state = int(states[index])
    code = data.codes[index]
    symbol_table = data.symbol_table
    if code == symbol_table.unknown_code:
        raise InputError("The data contains a symbol that is not in the alphabet of the model.")
    if state < 0:
        return GoodnessOfFitResult(0.0)
    codes_in_state = data.codes[(states == state) & (data.codes < symbol_table.missing_code)]
    return GoodnessOfFitResult(
        p_value=0.0,
        state=state,
        symbol=[*symbol_table.alphabet, None][code],
        observed=float((codes_in_state == code).mean()),
        expected=0.0,
        cases=len(codes_in_state),
        symbol_table=symbol_table,
    )


def _iterate_contingency_tables(
    edges: Edges, edge_counts: Ints | None, data: EncodedSequences, states: Ints
) -> Iterator[tuple[int, _ContingencyCells]]:
    """Yield each depth and its tables, from the deepest feasible one down to 0."""
    base = data.symbol_table.unknown_code + 1
    counted_depth = MAX_DEPTH
    while edges.n_states * base ** (counted_depth + 1) >= MAX_KEY:
        counted_depth -= 1
    max_depth = counted_depth
    keys: Ints = np.empty(0, np.int64)
    counts = np.empty(0)
    count_chunk = partial(_count_keys, data.symbol_table, states, counted_depth)
    for chunk_keys, chunk_counts in data.map_chunks(count_chunk):
        truncated_keys = _truncate_histories(chunk_keys, base, counted_depth - max_depth)
        keys, counts = merge_sparse_counts((keys, counts), (truncated_keys, chunk_counts))
        while len(keys) > MAX_CELLS and max_depth > 1:
            keys, counts = merge_sparse_counts((_truncate_histories(keys, base, 1), counts))
            max_depth -= 1
    if not len(keys):
        raise InputError("The data is too short to determine the state of the model.")

    for depth in range(max_depth, 0, -1):
        cells = _ContingencyCells(
            context=keys // base**2, row=keys // base % base, symbol=keys % base, counts=counts
        )
        yield depth, cells
        keys, counts = merge_sparse_counts((_truncate_histories(keys, base, 1), counts))

    visits = sum_by_group(keys // base, counts, edges.n_states)[edges.state]
    pseudocounts = EXACT_MODEL_WEIGHT * visits * edges.probability
    cells = _ContingencyCells(
        context=np.append(keys // base, edges.state),
        row=np.repeat([0, 1], [len(keys), len(edges.state)]),
        symbol=np.append(keys % base, edges.symbol),
        counts=np.append(counts, pseudocounts if edge_counts is None else edge_counts),
    )
    yield 0, cells


def _count_keys(
    symbol_table: SymbolTable, states: Ints, depth: int, chunk: Chunk
) -> tuple[Ints, Ints]:
    """Count the keys of `chunk` with histories of `depth` symbols.

    A history that reaches the start of a sequence or a missing value is padded with missing codes.
    """
    codes = chunk.codes
    base = symbol_table.unknown_code + 1
    missing_code = symbol_table.missing_code
    chunk_states = states[chunk.offset : chunk.offset + len(codes) - chunk.overlap]
    keys = np.append(np.full(chunk.overlap, INVALID_KEY), chunk_states)
    keys[codes >= missing_code] = INVALID_KEY
    previous_codes = as_readonly(np.append(missing_code, codes[:-1].clip(max=missing_code)))
    segment_stops = np.flatnonzero(codes >= symbol_table.end_code) + 1
    segment_lengths = as_readonly(np.diff(segment_stops, prepend=0, append=len(codes)))
    for lag in range(depth):
        append_digits(keys, previous_codes, segment_lengths, lag, base, missing_code)
    return np.unique((keys * base + codes)[keys >= 0], return_counts=True)


def _truncate_histories(keys: Ints, base: int, n_dropped: int) -> Ints:
    """Drop the `n_dropped` oldest symbols of the history in each key."""
    truncated_keys: Ints = keys // base ** (n_dropped + 1) * base + keys % base
    return truncated_keys


def _describe_worst_cell(
    p_value: float, test: _DepthTest, edges: Edges, symbol_table: SymbolTable
) -> GoodnessOfFitResult:
    """Describe the cell of the worst table that has the largest standardised residual."""
    context, row, symbol, counts = test.worst_table
    base = symbol_table.unknown_code + 1
    row_totals = sum_by_group(row, counts)[row]
    is_outgoing = edges.state == context[0] // base ** max(test.depth - 1, 0)
    expected = sum_by_group(edges.symbol[is_outgoing], edges.probability[is_outgoing], base)[symbol]
    residual = (counts - row_totals * expected) / np.sqrt(row_totals * expected + 1)
    is_data = (row == 0) | (test.depth > 0)
    cell = np.where(is_data, residual, -np.inf).argmax()

    state = int(context[0])
    history_codes = [int(row[cell])] if test.depth else []
    for _ in range(test.depth - 1):
        state, code = divmod(state, base)
        history_codes.append(code)
    labels = [*symbol_table.alphabet, None]
    return GoodnessOfFitResult(
        p_value=p_value,
        state=state,
        history=tuple(labels[code] for code in history_codes if code < symbol_table.missing_code),
        symbol=labels[symbol[cell]],
        observed=float(counts[cell] / row_totals[cell]),
        expected=float(expected[cell]),
        cases=int(row_totals[cell]),
        symbol_table=symbol_table,
    )
