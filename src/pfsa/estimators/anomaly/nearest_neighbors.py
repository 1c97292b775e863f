"""Nearest-neighbour distances to a bounded set of short vectors, and the choice of that set."""

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.hashing import hash_integers
from pfsa._utils.jit import inner_kernel
from pfsa._utils.simd import (
    N_LANES,
    allocate_aligned_zeros,
    broadcast_scalar,
    load_vector,
    multiply_add,
    select_minimum,
    store_vector,
)
from pfsa.sequences.lagged_ngrams import count_keys

TILE_SIZE = 2 * N_LANES  # Two independent sums hide the latency of an addition.
WORD_LENGTH = 8
WORD_EDGES = [-0.6, 0.0, 0.6]  # About the quartiles of a standard normal distribution.
N_WORD_SYMBOLS = len(WORD_EDGES) + 1


def select_diverse_vectors(vectors: Array, max_count: int) -> Ints:
    """Select the ascending indices of up to `max_count` vectors of about unit length.

    Each vector is discretised to a SAX word. Every word keeps one vector, if `max_count` allows,
    and then a number in proportion to the square root of its count, so rare shapes stay covered.
    """
    if len(vectors) <= max_count:
        return np.arange(len(vectors))
    order = hash_integers(np.arange(len(vectors))).argsort()
    sums = np.einsum("ijk->ij", vectors.reshape(len(vectors), WORD_LENGTH, -1))
    standardized = sums * WORD_LENGTH / np.sqrt(vectors.shape[1])
    symbols = sum(standardized > edge for edge in WORD_EDGES)
    words = (symbols @ N_WORD_SYMBOLS ** np.arange(WORD_LENGTH))[order]
    counts = np.zeros(N_WORD_SYMBOLS**WORD_LENGTH, np.int64)
    count_keys(words, counts)
    by_word = words.astype(np.uint16).argsort(kind="stable")
    ranks = np.empty(len(words))
    ranks[by_word] = np.arange(len(words)) - words[by_word].searchsorted(words[by_word])
    # The second term breaks ties at random.
    priorities = ranks / np.sqrt(counts[words]) + 1e-9 * np.arange(len(words)) / len(words)
    selected: Ints = np.sort(order[priorities.argpartition(max_count)[:max_count]])
    return selected


def compute_nearest_distances(queries: Array, references: Array) -> Floats:
    """Compute the distance from each float32 query to its nearest reference; NaN if undefined."""
    n_queries, n_dimensions = queries.shape
    n_tiles = -(-n_queries // TILE_SIZE)
    padded = np.zeros((n_tiles * TILE_SIZE, n_dimensions), np.float32)
    padded[:n_queries] = queries
    tiles = allocate_aligned_zeros((n_tiles, n_dimensions, TILE_SIZE))
    tiles[:] = -2 * padded.reshape(n_tiles, TILE_SIZE, n_dimensions).transpose(0, 2, 1)
    minima = np.empty(len(padded), np.float32)
    _minimize_scores(tiles, references, np.einsum("ij,ij->i", references, references), minima)
    squares = minima[:n_queries] + np.einsum("ij,ij->i", queries, queries, dtype=np.float64)
    return np.where(np.isfinite(squares), np.sqrt(np.maximum(squares, 0)), np.nan)


@inner_kernel
def _minimize_scores(tiles: Array, references: Array, norms: Array, minima: Array) -> None:
    """For each column of each tile, minimise norms[j] + references[j] · column over j."""
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        left_minimum = right_minimum = broadcast_scalar(np.float32(np.inf))
        for j in range(len(references)):
            left = right = broadcast_scalar(norms[j])
            for k in range(references.shape[1]):
                factor = broadcast_scalar(references[j, k])
                left = multiply_add(left, factor, load_vector(tile, k * TILE_SIZE))
                right = multiply_add(right, factor, load_vector(tile, k * TILE_SIZE + N_LANES))
            left_minimum = select_minimum(left, left_minimum)
            right_minimum = select_minimum(right, right_minimum)
        store_vector(minima, tile_index * TILE_SIZE, left_minimum)
        store_vector(minima, tile_index * TILE_SIZE + N_LANES, right_minimum)
