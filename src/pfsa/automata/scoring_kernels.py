"""The kernels that score a sequence under a deterministic automaton.

While the state is unknown, the forward filter advances one symbol at a time. Once it is known,
blocks of increasing length go through `traverse_table`, up to a missing symbol, a missing edge or
an alarm of the `resynchronization` monitor.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel, vector_kernel
from pfsa.automata.backoff import BackoffModel, add_forecast, compute_symbol_probability
from pfsa.automata.forward import PRUNE_THRESHOLD, Belief, advance_belief
from pfsa.automata.resynchronization import (
    CusumMonitor,
    compute_baseline,
    scan_walk_for_alarm,
    update_monitor,
)
from pfsa.automata.suffix_replay import PrefixBeliefCache, resynchronize_belief
from pfsa.automata.traversal import accumulate_path_counts, traverse_table
from pfsa.automata.weighted import N_SPECIAL_CODES, WeightedAutomaton, find_entry

MIN_WALK_LENGTH = 16
MAX_WALK_LENGTH = 8192  # Its cells fit in the L1 cache.
# Filter steps times belief size. A kernel call cannot be interrupted by Ctrl-C.
MAX_STEPS_PER_CALL = 1 << 21

# Indices into `OutputBuffers.totals`.
TOTAL_BITS = 0
MISSING_COUNT = 1


class ScoringTables(NamedTuple):
    """The precomputed arrays of an automaton.

    `automaton` has the smoothed probabilities, and an extra last state that represents the prior.
    The arrays by cell are empty if they would be too large.
    """

    automaton: WeightedAutomaton
    backoff_model: BackoffModel
    prior_forecast: Floats  # By symbol, then the probability of a label outside the alphabet.
    prefix_cache: PrefixBeliefCache
    unique_start_state: int  # The state of prior probability 1, or -1.
    next_row_offsets: Array  # By cell, for `traverse_table`.
    cell_surprisals: Floats  # By cell; NaN where the filter is needed.
    cell_edges: Array  # By cell.
    monitor: CusumMonitor


class OutputBuffers(NamedTuple):
    """The outputs of `run_filter`, which skips those that are empty."""

    totals: Floats  # The total surprisal in bits, and the number of missing symbols.
    surprisals: Floats
    states: Array
    edge_counts: Ints
    path_counts: Ints  # As in `accumulate_path_counts`.
    path_depth: int
    cells: Array  # Scratch space for one walk.


@inner_kernel
def run_filter(
    tables: ScoringTables,
    belief: Belief,
    codes: Array,
    overlap: int,
    position: int,
    outputs: OutputBuffers,
) -> int:
    """Filter from `position` for about MAX_STEPS_PER_CALL at most, and return the next position.

    The results for codes[overlap] go to index 0 of the `outputs`.
    """
    prior_state = len(belief.mass) - 1
    stride = tables.automaton.n_symbols + N_SPECIAL_CODES
    run_length = 0  # The codes traversed since the last filter step.
    n_steps = 0
    while position < len(codes) and n_steps < MAX_STEPS_PER_CALL:
        state = belief.states[0] if belief.size[0] == 1 else -1
        state = tables.unique_start_state if state == prior_state else state
        if state >= 0 and len(tables.cell_surprisals):
            block = codes[position : position + min(MIN_WALK_LENGTH + run_length, MAX_WALK_LENGTH)]
            traverse_table(tables.next_row_offsets, block, state * stride, outputs.cells)
            length = scan_walk_for_alarm(tables.monitor, belief, outputs.cells, len(block))
            length = _record_walk(tables, outputs, length, position - overlap)
            if len(outputs.path_counts):
                accumulate_path_counts(
                    outputs.cells,
                    block[:length],
                    tables.automaton.n_symbols,
                    outputs.path_depth,
                    outputs.path_counts,
                )
            if length:
                state = tables.next_row_offsets[outputs.cells[length - 1]] // stride
                belief.states[0] = state
            position += length
            run_length += length
            if length == len(block):
                continue
        run_length = 0
        n_steps += belief.size[0]
        _record_step(tables, belief, state, int64(codes[position]), outputs, position - overlap)
        _observe_code(tables, belief, codes, position)
        position += 1
    return position


@inner_kernel
def fill_forecasts(
    tables: ScoringTables, belief: Belief, codes: Array, start: int, out: Floats
) -> None:
    """Add to out[i] the forecast of codes[start + i], whose index may equal len(codes)."""
    prior_state = len(belief.mass) - 1
    for row in range(len(out)):
        for i in range(belief.size[0]):
            if belief.states[i] == prior_state:
                for symbol in range(out.shape[1]):
                    out[row, symbol] += belief.mass[i] * tables.prior_forecast[symbol]
            else:
                add_forecast(tables.backoff_model, belief.states[i], belief.mass[i], out[row])
        if start + row < len(codes):
            _observe_code(tables, belief, codes, start + row)


@vector_kernel
def _record_walk(tables: ScoringTables, outputs: OutputBuffers, length: int, offset: int) -> int:
    """Record the walk up to its first missing symbol or edge, and return that length."""
    cells = outputs.cells
    cell_surprisals = tables.cell_surprisals
    total = 0.0
    for i in range(length):
        total += cell_surprisals[cells[i]]
    if np.isnan(total):
        total = 0.0
        length = 0
        while not np.isnan(cell_surprisals[cells[length]]):
            total += cell_surprisals[cells[length]]
            length += 1
    outputs.totals[TOTAL_BITS] += total
    if len(outputs.surprisals):
        surprisals = outputs.surprisals[offset:]
        for i in range(length):
            surprisals[i] = cell_surprisals[cells[i]]
    if len(outputs.states):
        states = outputs.states[offset:]
        stride = np.uint32(tables.automaton.n_symbols + N_SPECIAL_CODES)
        for i in range(length):
            states[i] = cells[i] // stride
    if len(outputs.edge_counts):
        for i in range(length):
            outputs.edge_counts[tables.cell_edges[cells[i]]] += 1
    return length


@inner_kernel
def _record_step(
    tables: ScoringTables, belief: Belief, state: int, code: int, outputs: OutputBuffers, index: int
) -> None:
    """Record one `code` at `index` of the outputs. `state` is -1 if it is unknown."""
    automaton = tables.automaton
    probability = 0.0
    if code == automaton.n_symbols:
        surprisal = np.nan
        outputs.totals[MISSING_COUNT] += 1
    else:
        for i in range(belief.size[0]):
            if belief.states[i] == len(belief.mass) - 1:
                column = min(code, automaton.n_symbols)
                probability += belief.mass[i] * tables.prior_forecast[column]
            else:
                probability += belief.mass[i] * compute_symbol_probability(
                    tables.backoff_model, belief.states[i], code
                )
        surprisal = 0.0 - np.log2(min(probability, 1.0))
        outputs.totals[TOTAL_BITS] += surprisal
    if len(outputs.surprisals):
        outputs.surprisals[index] = surprisal
    if len(outputs.states):
        outputs.states[index] = state
    if len(outputs.edge_counts) and state >= 0:
        edge = find_entry(automaton.row_splits, automaton.symbol, state, code)
        if edge >= 0:
            outputs.edge_counts[edge] += 1


@inner_kernel
def _observe_code(tables: ScoringTables, belief: Belief, codes: Array, position: int) -> None:
    """Advance `belief` past codes[position], resynchronising it after a missing edge."""
    code = int64(codes[position])
    baseline = compute_baseline(tables.monitor, belief)
    probability = advance_belief(tables.automaton, belief, code, PRUNE_THRESHOLD)
    if probability == 0:
        resynchronize_belief(tables.automaton, tables.prefix_cache, belief, codes[: position + 1])
    update_monitor(tables.monitor, belief, baseline, code, probability, tables.automaton.n_symbols)
