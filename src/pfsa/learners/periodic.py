"""Detect exactly periodic streams, whose minimal machine is a deterministic cycle.

Local search cannot find a long cycle, because no partial cycle scores better than one state.
"""

from functools import partial

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa.automata.backoff import build_unigram_backoff
from pfsa.automata.edges import Edges
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.symbol_table import SymbolTable

MAX_PERIOD = 50_000
MIN_REPETITIONS = 3  # A segment that occurs twice is more probably a duplicate.
MIN_PREDICTED_SYMBOLS = 16  # After the first period. Fewer may match by coincidence.
ENCODING = "utf-32-le", "surrogatepass"  # One character per code, for substring search.


def find_cycle(data: EncodedSequences, max_states: int | None) -> PFSA | None:
    """Find the cycle that generates every gap-free segment of `data` from some phase, or None."""
    if data.symbol_table.traces:
        return None
    (prefix,) = data.read_spans([(0, min(len(data), MIN_REPETITIONS * MAX_PERIOD))])
    segments = _split_segments(prefix, data.symbol_table)
    longest_segment = max(segments, key=len)
    period = longest_segment.find(longest_segment[: len(longest_segment) // 2], 1)
    if not 1 < period <= min(max_states or MAX_PERIOD, MAX_PERIOD):
        return None
    doubled_cycle = 2 * longest_segment[:period]
    if _count_phases(doubled_cycle, segments) is None:
        return None
    if data.n_symbols < max(MIN_REPETITIONS * period, period + MIN_PREDICTED_SYMBOLS):
        return None
    # The lexicographically minimal rotation gives the canonical state numbering.
    cycle = min(doubled_cycle[phase : phase + period] for phase in range(period))
    counts = np.zeros(period, np.int64)
    for chunk_counts in data.map_chunks(partial(_count_chunk, 2 * cycle, data.symbol_table)):
        if chunk_counts is None:
            return None
        counts += chunk_counts
    return _build_cycle(cycle, counts, data.symbol_table)


def _split_segments(codes: Array, symbol_table: SymbolTable) -> list[str]:
    return codes.astype("<u4").tobytes().decode(*ENCODING).split(chr(symbol_table.missing_code))


def _count_chunk(doubled_cycle: str, symbol_table: SymbolTable, chunk: Chunk) -> Ints | None:
    """Count a chunk's phases. Matching the overlap too detects a phase shift at its boundary."""
    return _count_phases(doubled_cycle, _split_segments(chunk.codes, symbol_table), chunk.overlap)


def _count_phases(doubled_cycle: str, segments: list[str], overlap: int = 0) -> Ints | None:
    """Count the visits to each phase after `overlap` codes; None if a segment deviates."""
    period = len(doubled_cycle) // 2
    phases = []
    for segment in segments:
        phase = doubled_cycle.find(segment[:period])
        if phase < 0 or not segment.startswith(segment[period:]):
            return None
        phases.append(np.arange(phase + max(overlap, 0), phase + len(segment)) % period)
        overlap -= len(segment) + 1
    return np.bincount(np.concatenate(phases), minlength=period)


def _build_cycle(cycle: str, counts: Ints, symbol_table: SymbolTable) -> PFSA:
    period = len(cycle)
    state = np.arange(period)
    symbol = np.array(list(map(ord, cycle)))
    edges = Edges(
        state=state, symbol=symbol, target=(state + 1) % period, probability=np.ones(period)
    )
    # Every correctly predicted symbol is evidence that all states are deterministic.
    pooled_counts = np.full(period, counts.sum() - period)
    smoothing = build_unigram_backoff(period, state, symbol, pooled_counts, symbol_table.n_events)
    return PFSA.from_parts(symbol_table, edges, None, counts, smoothing)
