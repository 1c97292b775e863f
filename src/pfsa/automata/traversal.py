"""Traverse a complete transition table.

A state's row offset is state * stride, and a cell is a row offset plus a code. The table gives the
next row offset of each cell. A single walk is limited by memory latency, so four lanes of the
sequence are interleaved, from speculative states. Each lane is then corrected from its true state
until the two paths merge, which usually takes few steps.
"""

import numpy as np
from numba import int64, uint64

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.jit import inner_kernel


@inner_kernel
def traverse_table(table: Array, codes: Array, start_offset: int, cells: Array) -> int:
    """Fill `cells` with the path from the row offset `start_offset`, and return the final offset.

    `table` and `cells` have dtype uint32.
    """
    lane_length = np.uint64(len(codes) // 4)
    offset_0 = offset_1 = offset_2 = offset_3 = np.uint32(start_offset)
    for index_0 in range(lane_length):
        index_1 = index_0 + lane_length
        index_2 = index_0 + lane_length + lane_length
        index_3 = index_0 + lane_length + lane_length + lane_length
        cell_0 = offset_0 + codes[index_0]
        cell_1 = offset_1 + codes[index_1]
        cell_2 = offset_2 + codes[index_2]
        cell_3 = offset_3 + codes[index_3]
        cells[index_0] = cell_0
        cells[index_1] = cell_1
        cells[index_2] = cell_2
        cells[index_3] = cell_3
        offset_0 = table[cell_0]
        offset_1 = table[cell_1]
        offset_2 = table[cell_2]
        offset_3 = table[cell_3]
    # Lane 0 started from the true state, so it continues through the other lanes.
    position = np.int64(lane_length)
    speculated_length = 4 * np.int64(lane_length)
    while position < len(codes):
        cell = offset_0 + codes[position]
        if position < speculated_length and cells[position] == cell:
            position += np.int64(lane_length) - position % np.int64(lane_length)
            offset_0 = table[cells[position - 1]]
        else:
            cells[position] = cell
            offset_0 = table[cell]
            position += 1
    return int(offset_0)


@inner_kernel
def accumulate_path_counts(
    cells: Array, codes: Array, n_symbols: int, depth: int, out: Ints
) -> None:
    """Count each cell of a walk with the next `depth` codes. `out` is flat, by [cell, n-gram]."""
    n_ngrams = n_symbols**depth
    ngram = 0
    for i in range(min(depth, len(codes))):
        ngram = ngram * n_symbols + int64(codes[i])
    for i in range(uint64(max(len(codes) - depth, 0))):
        ngram = ngram * n_symbols + (int64(codes[i + uint64(depth)]) - n_ngrams * int64(codes[i]))
        out[uint64(int64(cells[i]) * n_ngrams + ngram)] += 1
