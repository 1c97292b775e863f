"""Sample sequences from a weighted automaton."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import kernel
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.sequences.symbol_table import SymbolTable

SAMPLING_BATCH_SIZE = 1 << 15
GUIDE_TABLE_CELLS = 1 << 12  # Two tables of this size fit in the L1 cache.
GUIDE_CELLS_PER_EDGE = 4  # For automata too large for GUIDE_TABLE_CELLS.
GUIDE_MARGIN = 1e-6  # Keeps rounding error from making a guide cell skip an edge.
MAX_SAMPLED_SYMBOLS = 2_000_000_000


def create_rng(seed: int | None) -> np.random.Generator:
    """Validate `seed` and create a generator. None seeds it from the operating system."""
    return np.random.default_rng(None if seed is None else check_integer("seed", seed))


def sample_stream(
    automaton: WeightedAutomaton,
    symbol_table: SymbolTable,
    length: int,
    rng: np.random.Generator,
) -> Array:
    """Sample the labels of `length` symbols."""
    labels = np.empty(check_integer("n", length, 0, MAX_SAMPLED_SYMBOLS), symbol_table.labels.dtype)
    batches = iter_sampled_codes(automaton, rng, min(length, SAMPLING_BATCH_SIZE))
    for offset, codes in zip(range(0, length, SAMPLING_BATCH_SIZE), batches, strict=False):
        symbol_table.labels.take(
            codes[: length - offset], out=labels[offset : offset + SAMPLING_BATCH_SIZE], mode="clip"
        )
    return labels


def sample_traces(
    automaton: WeightedAutomaton,
    symbol_table: SymbolTable,
    n_traces: int,
    end_rate: float,
    rng: np.random.Generator,
) -> list[Array]:
    """Sample the labels of `n_traces` traces. `end_rate` is the frequency of the end symbol."""
    if check_integer("n", n_traces) > end_rate * MAX_SAMPLED_SYMBOLS:
        raise InputError(
            f"The sampled traces may never end, or would have over {MAX_SAMPLED_SYMBOLS:,} symbols."
        )
    return collect_traces(iter_sampled_codes(automaton, rng), symbol_table, n_traces)


def collect_traces(
    batches: Iterator[Array], symbol_table: SymbolTable, n_traces: int
) -> list[Array]:
    """Decode the first `n_traces` traces in consecutive `batches` of codes."""
    parts = [np.empty(0, symbol_table.dtype)]
    n_complete = 0
    while n_complete < n_traces:
        parts.append(next(batches).astype(symbol_table.dtype))
        n_complete += int(np.count_nonzero(parts[-1] == symbol_table.end_code))
    codes = np.concatenate(parts)
    ends = np.flatnonzero(codes == symbol_table.end_code)[:n_traces].tolist()
    labels = symbol_table.labels.take(codes, mode="clip")
    return [labels[previous_end + 1 : end] for previous_end, end in pairwise([-1, *ends])]


def sample_paths(
    automaton: WeightedAutomaton, states: Ints, n_steps: int, rng: np.random.Generator
) -> Ints:
    """Sample an independent path from each of `states`, as edge indices by [path, step]."""
    cumulative = np.append(0, automaton.probability.cumsum())
    paths = np.empty((len(states), n_steps), np.int64)
    for step in range(n_steps):
        start = automaton.row_splits[states]
        stop = automaton.row_splits[states + 1]
        quantiles = cumulative[start] + rng.random(len(states))
        paths[:, step] = cumulative.searchsorted(quantiles).clip(start + 1, stop) - 1
        states = automaton.target[paths[:, step]]
    return paths


def iter_sampled_codes(
    automaton: WeightedAutomaton, rng: np.random.Generator, batch_size: int = SAMPLING_BATCH_SIZE
) -> Iterator[Array]:
    """Yield batches of one infinite sequence. Each batch is overwritten by the next.

    This is inverse transform sampling with a guide table (Chen and Asau, 1974), which gives the
    first candidate edge by state and by the leading bits of the uniform variate.
    """
    state = automaton.state
    n_states = automaton.n_states
    cumulative = automaton.probability.cumsum()
    cdf = cumulative - np.append(0, cumulative)[automaton.row_splits[state]]
    cdf[automaton.row_splits[1:] - 1] = 1.0  # Rounding must not select an edge of the next state.
    max_cells = max(GUIDE_TABLE_CELLS, GUIDE_CELLS_PER_EDGE * len(state))
    n_bits = (max_cells // n_states).bit_length() - 1
    cells_per_state = 1 << n_bits
    lower_bounds = np.arange(n_states << n_bits) / cells_per_state - GUIDE_MARGIN
    first_edges = automaton.row_splits[:-1].repeat(cells_per_state)
    guide_edges = np.searchsorted(state + cdf, lower_bounds).clip(first_edges).astype(np.uint32)
    target_offsets = (automaton.target << n_bits).astype(np.uint32)
    guide_offsets = target_offsets[guide_edges]
    row_offset = int(rng.choice(n_states, p=automaton.start)) << n_bits
    codes = np.empty(batch_size, np.int64)
    while True:
        row_offset = _sample_batch(
            guide_edges,
            guide_offsets,
            target_offsets,
            cdf,
            automaton.symbol,
            cells_per_state,
            row_offset,
            rng,
            codes,
        )
        yield codes


@kernel
def _sample_batch(
    guide_edges: Array,
    guide_offsets: Array,
    target_offsets: Array,
    cdf: Floats,
    symbol: Array,
    cells_per_state: int,
    start_offset: int,
    rng: np.random.Generator,
    out: Array,
) -> int:
    """Fill `out` with codes, and return the final state's row offset in the guide table."""
    row_offset = np.uint32(start_offset)
    for i in range(len(out)):
        uniform = rng.random()  # Generated here, its cost is hidden by the latency of the lookups.
        cell = row_offset + np.uint32(uniform * cells_per_state)
        edge = guide_edges[cell]
        row_offset = guide_offsets[cell]
        while uniform >= cdf[edge]:
            edge = np.uint32(edge + 1)
            row_offset = target_offsets[edge]
        out[i] = symbol[edge]
    return int(row_offset)
