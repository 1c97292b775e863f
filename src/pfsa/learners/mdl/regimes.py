"""Propose saturating counters for sources whose symbol frequencies change slowly.

No short history reveals such a regime, so local search finds it only by accident. A counter that
each symbol increments or decrements accumulates the evidence over a long window.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective

BLOCK_LENGTHS = 32, 128, 512, 2048
MIN_BLOCKS = 24
MIN_Z_SCORE = 4.0  # Of the lag-1 autocorrelation of the block sums.
COUNTER_SIZES = 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
MEAN_STEP_SIZES = 1.0, 1.5, 2.0, 3.0  # Mean absolute counter step per symbol, before rounding.


def find_regime_scores(codes: Array, n_symbols: int) -> Floats | None:
    """Find a zero-mean score per symbol whose block sums are autocorrelated, or return None.

    The scores are the first principal component of the standardised symbol counts of the blocks.
    """
    symbols = codes[codes < n_symbols]
    min_block_length = BLOCK_LENGTHS[0]
    n_blocks = len(symbols) // min_block_length
    cells = symbols[: n_blocks * min_block_length].reshape(n_blocks, min_block_length)
    cells = cells + n_symbols * np.arange(n_blocks)[:, None]
    counts = np.bincount(cells.ravel(), minlength=n_blocks * n_symbols).reshape(-1, n_symbols)
    best_z_score = MIN_Z_SCORE
    best_scores = None
    for factor in (length // min_block_length for length in BLOCK_LENGTHS):
        if n_blocks // factor < MIN_BLOCKS:
            break
        blocks = np.add.reduceat(counts, np.arange(0, n_blocks, factor))[: n_blocks // factor]
        mean = blocks.mean(0)
        scale = np.sqrt(np.where(mean > 0, mean, 1))
        residuals = (blocks - mean) / scale
        component = np.linalg.eigh(residuals.T @ residuals).eigenvectors[:, -1]
        sums = residuals @ component
        z_score = np.sqrt(len(sums)) * (sums[1:] @ sums[:-1]) / (sums @ sums + 1e-9)
        if z_score > best_z_score:
            best_z_score = z_score
            best_scores = component / scale / (np.abs(component / scale) @ mean / mean.sum())
    return best_scores


def fit_counters(
    objective: MdlObjective, root: MdlCandidate, scores: Floats, max_states: int
) -> Iterator[MdlCandidate]:
    """Yield the products of `root` with counters of several sizes and step scales."""
    scaled = np.rint(np.outer(MEAN_STEP_SIZES, scores)).astype(np.int64)
    for size, steps in product(COUNTER_SIZES, np.unique(scaled, axis=0)):
        if size * len(root.targets) <= max_states and not objective.budget.is_exhausted:
            targets = _build_product(root.targets, steps, size)
            yield objective.evaluate_candidate(targets, np.tile(root.counts, (size, 1)))


def _build_product(targets: Ints, steps: Ints, size: int) -> Ints:
    """Build targets by [level and state, event]. The end of a trace resets to the middle level."""
    n_states, n_events = targets.shape
    levels = np.full((size, n_events), size // 2)
    levels[:, : len(steps)] = (np.arange(size)[:, None] + steps).clip(0, size - 1)
    combined: Ints = levels[:, None] * n_states + targets
    return combined.reshape(-1, n_events)
