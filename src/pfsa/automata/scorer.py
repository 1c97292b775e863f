"""Score data under a deterministic automaton, in chunks that `speculation` joins exactly."""

from collections.abc import Iterable
from math import isnan

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.automata.backoff import BackoffModel, fill_symbol_probabilities
from pfsa.automata.base_scorer import (
    BaseScorer,
    allocate_forecasts,
    allocate_output_buffers,
    take_snapshot,
)
from pfsa.automata.forward import Belief
from pfsa.automata.resynchronization import build_disabled_monitor, build_monitor, try_monitor_cell
from pfsa.automata.scoring_kernels import (
    OutputBuffers,
    ScoringTables,
    fill_forecasts,
    run_filter,
)
from pfsa.automata.speculation import BeliefSnapshot, StateMapper
from pfsa.automata.suffix_replay import build_prefix_cache
from pfsa.automata.weighted import N_SPECIAL_CODES, WeightedAutomaton, build_automaton
from pfsa.sequences.encoded import Chunk, EncodedSequences

MAX_TABLE_CELLS = 1 << 22  # A larger automaton has no dense table, and uses only the filter.
MAX_FORECAST_WORK_PER_CALL = 1 << 22  # A kernel call cannot be interrupted by Ctrl-C.
MAX_MAPPED_STATES = 4096  # A larger automaton uses no state maps.


class Scorer(BaseScorer):
    """The passes over data for an automaton with at most one edge for each state and symbol.

    The edges are sorted by state and symbol, and the end of a trace is an edge to the start state.
    With `monitor_end_code`, the end code of the symbol table, a wrong state is detected and
    corrected; with None, the filter is exact.
    """

    def __init__(
        self,
        prior: Floats,
        state: Ints,
        symbol: Ints,
        target: Ints,
        backoff_model: BackoffModel,
        start: Floats | None = None,
        monitor_end_code: int | None = None,
    ) -> None:
        probability = np.empty(len(state))
        fill_symbol_probabilities(backoff_model, state, symbol, probability)
        super().__init__(prior, start)
        self._is_edge_possible = probability > 0
        # An extra last state represents the prior. It has a weighted copy of every edge and, with
        # `start`, an edge on the missing code to each start state.
        prior_state = len(prior)
        missing_code = backoff_model.n_symbols
        restart = np.empty(0) if start is None else start
        automaton = build_automaton(
            self.initial_distribution,
            np.append(state, np.full(len(state) + len(restart), prior_state)),
            np.concatenate([symbol, symbol, np.full(len(restart), missing_code)]),
            np.concatenate([target, target, np.arange(len(restart))]),
            np.concatenate([probability, prior[state] * probability, restart]),
            backoff_model.n_symbols,
        )
        prefix_cache = build_prefix_cache(automaton)
        next_row_offsets, cell_surprisals, cell_edges = _build_cell_tables(automaton)
        if monitor_end_code is None:
            monitor = build_disabled_monitor()
        else:
            monitor = build_monitor(automaton, prior, cell_surprisals, monitor_end_code)
        self.tables = ScoringTables(
            automaton=automaton,
            backoff_model=backoff_model,
            prior_forecast=backoff_model.mix_forecasts(prior),
            prefix_cache=prefix_cache,
            unique_start_state=int(prior.argmax()) if np.count_nonzero(prior) == 1 else -1,
            next_row_offsets=next_row_offsets,
            cell_surprisals=cell_surprisals,
            cell_edges=cell_edges,
            monitor=monitor,
        )

    def compute_states(self, data: EncodedSequences) -> Ints:
        states = np.empty(len(data), np.int64)
        list(self._iter_segment_results(data.load_into_memory(), states=states))
        return states

    def count_edges(self, data: EncodedSequences) -> Ints:
        """Count how often each edge is taken from a known state."""
        edge_counts, _ = self.count_paths(data, 0)
        return edge_counts

    def count_paths(self, data: EncodedSequences, depth: int) -> tuple[Ints, Ints]:
        """Count the edges and, unless `depth` is 0, the paths by [state, symbol, next n-gram].

        An n-gram has `depth` codes. A few paths are omitted, independently of their symbols.
        """
        edge_counts = np.zeros(len(self._is_edge_possible), np.int64)
        path_counts = np.zeros(self._count_path_cells(depth), np.int64)
        for result in self._iter_segment_results(data, depth=depth):
            edge_counts[self._is_edge_possible] += result.edge_counts
            path_counts += result.path_counts
        n_symbols = self.tables.automaton.n_symbols
        stride = n_symbols + N_SPECIAL_CODES
        return edge_counts, path_counts.reshape(-1, stride, n_symbols**depth)[:, :n_symbols]

    def mix_forecasts(self, state_weights: Floats) -> Floats:
        return self.tables.backoff_model.mix_forecasts(state_weights)[:-1]

    def compute_forecasts(self, belief: Belief, codes: Array, start: int, n_rows: int) -> Floats:
        n_symbols = self.tables.automaton.n_symbols
        forecasts = allocate_forecasts(n_rows, n_symbols)
        block_size = 1 + MAX_FORECAST_WORK_PER_CALL // (n_symbols + self.n_states)
        for row in range(0, n_rows, block_size):
            block = forecasts[row : row + block_size]
            fill_forecasts(self.tables, belief, codes, start + row, block)
        return forecasts

    def filter_codes(
        self, belief: Belief, codes: Array, overlap: int, outputs: OutputBuffers
    ) -> None:
        position = overlap
        while position < len(codes):
            position = run_filter(self.tables, belief, codes, overlap, position, outputs)

    def look_up_surprisal(self, belief: Belief, code: int) -> float | None:
        """Kept beside `filter_codes`, whose kernel call takes 7 times as long for one code."""
        tables = self.tables
        stride = tables.automaton.n_symbols + N_SPECIAL_CODES
        cell = belief.states.item(0) * stride + code
        if (
            belief.size.item() > 1
            or cell >= len(tables.cell_surprisals)
            or isnan(tables.cell_surprisals.item(cell))
        ):
            return None
        if not try_monitor_cell(tables.monitor, belief, cell):
            return None
        belief.states[0] = tables.next_row_offsets.item(cell) // stride
        return tables.cell_surprisals.item(cell)

    def _get_state_mapper(self) -> StateMapper | None:
        return self._compute_state_map if self.n_states <= MAX_MAPPED_STATES else None

    def _allocate_counts(self, depth: int | None) -> tuple[Ints, Ints]:
        n_edges = 0 if depth is None else np.count_nonzero(self._is_edge_possible)
        return np.zeros(n_edges, np.int64), np.zeros(self._count_path_cells(depth or 0), np.int64)

    def _compute_state_map(
        self, max_entries: int, chunks: Iterable[Chunk]
    ) -> tuple[int, dict[BeliefSnapshot, BeliefSnapshot]]:
        """Return a segment's offset, and its exit belief for each possible entry belief.

        The entry beliefs are those after the overlap, from each known state. The map is empty if
        there are more than `max_entries` of them.
        """
        beliefs = None
        for chunk in chunks:
            if beliefs is None:
                offset = chunk.offset
                entries = {
                    self._filter_overlap(BeliefSnapshot((state,), (1.0,)), chunk)
                    for state in range(self.n_states)
                }
                if len(entries) > max_entries:
                    return offset, {}
                beliefs = {entry: self._restore_belief(entry) for entry in entries}
            for belief in beliefs.values():
                self.filter_codes(belief, chunk.codes, chunk.overlap, allocate_output_buffers())
        return offset, {entry: take_snapshot(belief) for entry, belief in (beliefs or {}).items()}

    def _count_path_cells(self, depth: int) -> int:
        if not depth:
            return 0
        return len(self.tables.cell_surprisals) * int(self.tables.automaton.n_symbols**depth)


def _build_cell_tables(automaton: WeightedAutomaton) -> tuple[Array, Floats, Array]:
    """Build the `next_row_offsets`, `cell_surprisals` and `cell_edges` of `ScoringTables`."""
    n_states = automaton.n_states - 1  # Without the prior state, whose edges are last.
    stride = automaton.n_symbols + N_SPECIAL_CODES
    if n_states * stride > MAX_TABLE_CELLS:
        return np.empty(0, np.uint32), np.empty(0), np.empty(0, np.uint32)
    n_edges = automaton.row_splits[n_states]
    # A missing edge leads to the symbol's most probable target, so speculative paths merge sooner.
    default_offsets = np.zeros(stride, np.uint32)
    prior_edges = n_edges + automaton.probability[n_edges:].argsort(kind="stable")
    default_offsets[automaton.symbol[prior_edges]] = automaton.target[prior_edges] * stride
    cells = automaton.state[:n_edges] * stride + automaton.symbol[:n_edges]
    next_row_offsets = np.tile(default_offsets, n_states)
    next_row_offsets[cells] = automaton.target[:n_edges] * stride
    cell_surprisals = np.full(n_states * stride, np.nan)
    cell_surprisals[cells] = 0.0 - np.log2(automaton.probability[:n_edges].clip(max=1))
    cell_edges = np.zeros(n_states * stride, np.uint32)
    cell_edges[cells] = np.arange(n_edges)
    return next_row_offsets, cell_surprisals, cell_edges
