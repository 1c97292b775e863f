"""The error rate of transition tables on an observed sequence, with one table per SIMD lane."""

from functools import cached_property
from math import comb

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa.automata.sampling import sample_paths
from pfsa.automata.traversal import traverse_table
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.search.objective import ErrorObjective
from pfsa.sequences.encoded import CHUNK_SIZE

MAX_LANES = 512
LANE_ALIGNMENT = 128  # Lanes are padded to whole vectors.
MAX_SCALAR_TABLES = 4  # This many tables are faster one by one.
MAX_WORK_PER_CALL = 1 << 22  # Symbols times states. A kernel call cannot be interrupted by Ctrl-C.
SEGMENT_LENGTH = 1 << 8  # Of each sequence that is sampled from a source.
MAX_BOUND_LENGTH = 1 << 21  # The symbols that the lower bound uses.
BLOCK_LENGTHS = 1, 2, 3, 4, 6, 8, 11, 16, 22, 32


class EmpiricalError(ErrorObjective):
    """The code `n_symbols` is a missing value, which is never scored and resets to state 0."""

    batch_size = MAX_LANES

    def __init__(self, codes: Array, is_scored: Array, n_symbols: int) -> None:
        self.codes = codes
        self.is_scored = is_scored & (codes < n_symbols)
        self.n_symbols = n_symbols
        self.n_scored = int(np.count_nonzero(self.is_scored))

    def estimate_cost(self, n_states: int) -> float:
        return n_states * (len(self.codes) / 24 + 10 * self.n_symbols)

    def compute_frequencies(self, tables: Array, cutoffs: Floats) -> Floats:
        if len(tables) <= MAX_SCALAR_TABLES:
            cells = np.empty(CHUNK_SIZE, np.uint32)
            counts = [self.count_transitions(table, cells) for table in tables]
            return np.array(counts) / self.n_scored
        batches = (tables[i : i + MAX_LANES] for i in range(0, len(tables), MAX_LANES))
        return np.concatenate([self._count_batch(batch) for batch in batches]) / self.n_scored

    def count_transitions(self, table: Array, cells: Array) -> Ints:
        """Count the scored steps of one `table` by [state, symbol].

        `cells` is a uint32 buffer. If it is as long as the codes, it receives the whole path, as
        state * (n_symbols + 1) + code.
        """
        offsets = np.zeros((len(table), self.n_symbols + 1), np.uint32)
        offsets[:, :-1] = table
        offsets *= self.n_symbols + 1
        counts = np.zeros(offsets.shape, np.int64)
        offset = 0
        for start in range(0, len(self.codes), len(cells)):
            span = slice(start, start + len(cells))
            offset = traverse_table(offsets.ravel(), as_readonly(self.codes[span]), offset, cells)
            _count_scored_cells(cells, self.is_scored[span], counts.ravel())
        return counts[:, :-1]

    def subsample_segments(self, sample_size: int) -> EmpiricalError:
        """Build a cheaper objective on `sample_size` symbols, in evenly spaced segments."""
        if len(self.codes) <= sample_size:
            return self
        scored = np.flatnonzero(self.is_scored)
        length = 8 * SEGMENT_LENGTH
        starts = scored[np.linspace(0, len(scored) - 1, sample_size // length, False).astype(int)]
        indices = np.minimum(starts, len(self.codes) - length)[:, None] + np.arange(length)
        return _join_segments(self.codes[indices], self.is_scored[indices], self.n_symbols)

    def compute_lower_bound(self, n_states: int) -> float:
        """Bound the error rate of any predictor with `n_states` states, by a counting argument.

        Split the data into blocks. From one state, no two distinct blocks have the same wrong
        symbols at the same positions. So at most `n_states` distinct blocks have no error, and so
        on; at best, the most frequent blocks have the fewest errors.
        """
        min_errors = 0
        for length, counts in self._block_counts:
            n_blocks = 0  # That can have at most `n_wrong` errors.
            error_count = 0
            for n_wrong in range(length):
                n_blocks += n_states * comb(length, n_wrong) * (self.n_symbols - 1) ** n_wrong
                error_count += int(counts[min(n_blocks, len(counts)) :].sum())
            min_errors = max(min_errors, error_count)
        return min_errors / self.n_scored

    def _count_batch(self, tables: Array) -> Ints:
        n_tables, n_states, n_symbols = tables.shape
        n_lanes = n_tables + -n_tables % LANE_ALIGNMENT
        lanes = np.resize(tables, (n_lanes, n_states, n_symbols)).T.copy()
        states = np.zeros((2, n_lanes), np.uint8)
        n_unflushed = np.zeros(n_symbols, np.int64)
        byte_counts = np.zeros_like(lanes)
        totals = np.zeros(lanes.shape, np.int64)
        block_size = MAX_WORK_PER_CALL // n_states
        for start in range(0, len(self.codes), block_size):
            span = slice(start, start + block_size)
            codes = self.codes[span].astype(np.uint32)
            is_scored = self.is_scored[span]
            _count_lanes(lanes, codes, is_scored, states, byte_counts, n_unflushed, totals)
        counts: Ints = (totals + byte_counts).T[:n_tables]
        return counts

    # Blocks do not overlap; the shared n-gram counter takes at least 1.3 times the CPU time.
    @cached_property
    def _block_counts(self) -> list[tuple[int, Ints]]:
        """For several lengths, the count of each distinct block, in descending order."""
        block_counts: list[tuple[int, Ints]] = []
        n_codes = min(len(self.codes), MAX_BOUND_LENGTH)
        for length in BLOCK_LENGTHS:
            if self.n_symbols**length < 1 << 63:
                blocks = self.codes[: n_codes - n_codes % length].reshape(-1, length)
                is_scored = self.is_scored[: blocks.size].reshape(-1, length).all(1)
                keys = blocks[is_scored] @ self.n_symbols ** np.arange(length)
                _, counts = np.unique(keys, return_counts=True)
                block_counts.append((length, np.sort(counts)[::-1]))
        return block_counts


def build_sampled_objective(
    automaton: WeightedAutomaton, sample_size: int, n_steps: int, warmup: int
) -> EmpiricalError:
    """Build an objective on `sample_size` symbols from `automaton`, in segments of `n_steps`."""
    rng = np.random.default_rng(0)
    start = automaton.start / automaton.start.sum()
    states = rng.choice(automaton.n_states, sample_size // n_steps, p=start)
    segments = automaton.symbol[sample_paths(automaton, states, n_steps, rng)].astype(np.uint32)
    is_scored = np.broadcast_to(np.arange(n_steps) >= warmup, segments.shape)
    return _join_segments(segments, is_scored, automaton.n_symbols)


def _join_segments(segments: Array, is_scored: Array, n_symbols: int) -> EmpiricalError:
    """Concatenate the rows of `segments`, with a missing value after each."""
    padding = (0, 0), (0, 1)
    codes = np.pad(segments, padding, constant_values=n_symbols)
    return EmpiricalError(codes.ravel(), np.pad(is_scored, padding).ravel(), n_symbols)


@inner_kernel
def _count_scored_cells(cells: Array, is_scored: Array, counts: Ints) -> None:
    for position in range(len(is_scored)):
        counts[cells[position]] += is_scored[position]


# Kept beside the scalar traversal: on a batch of tables, this SIMD pass is 3 to 20 times as fast.
@inner_kernel
def _count_lanes(
    lanes: Array,
    codes: Array,
    is_scored: Array,
    states: Array,
    byte_counts: Array,
    n_unflushed: Ints,
    totals: Ints,
) -> None:
    """Count by [symbol, state, lane]. `byte_counts` is flushed to `totals` before it overflows."""
    current = states[0]
    updated = states[1]
    for i in range(len(codes)):
        code = codes[i]
        increment = np.uint8(is_scored[i])
        for lane in range(len(current)):
            current[lane] = updated[lane]
            updated[lane] = 0
        if code >= len(lanes):
            continue
        for state in range(lanes.shape[1]):
            targets = lanes[code, state]
            counts = byte_counts[code, state]
            state_byte = np.uint8(state)
            for lane in range(len(current)):
                mask = np.uint8(-np.int8(current[lane] == state_byte))
                updated[lane] |= targets[lane] & mask
                counts[lane] += increment & mask
        n_unflushed[code] += 1
        if n_unflushed[code] == 255:
            n_unflushed[code] = 0
            for state in range(lanes.shape[1]):
                for lane in range(len(current)):
                    totals[code, state, lane] += byte_counts[code, state, lane]
                    byte_counts[code, state, lane] = 0
