"""Compute exact quantile bins in several passes, for data that is too large to sort.

The values are counted in a histogram whose cells are ranges of adjacent floats. Each pass refines
only the cells that contain a bin edge, until each of those holds a single value.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.validation import InputError, check_integer
from pfsa.sequences.binning import MAX_BINS, Bins, find_quantile_edges

MAX_CELL_BITS = 18  # A pass creates at most about 2 to this power of cells.
MIN_BITS_PER_PASS = 8
FLOAT_BITS = 64


class HistogramCells(NamedTuple):
    """Ranges of values in ascending order, and the number of values in each."""

    low: Array
    high: Array
    counts: Array

    def select(self, selector: Array) -> HistogramCells:
        return HistogramCells(*(column[selector] for column in self))


type HistogramTask = Callable[[Iterable[Floats]], HistogramCells]


class _SortedValues:
    """A proxy for the sorted values: exact at the start of a cell, and in a cell of one value."""

    def __init__(self, cells: HistogramCells) -> None:
        self.values = cells.low
        self.cumulative_counts = np.append(0, cells.counts.cumsum())

    def __len__(self) -> int:
        return int(self.cumulative_counts[-1])

    def __getitem__(self, ranks: Ints) -> Floats:
        values: Floats = self.values[self.cumulative_counts.searchsorted(ranks, "right") - 1]
        return values

    def searchsorted(self, values: Floats, side: Any) -> Ints:
        ranks: Ints = self.cumulative_counts[self.values.searchsorted(values, side)]
        return ranks


def fit_quantile_bins(
    bins: Any, run_pass: Callable[[HistogramTask], Iterator[HistogramCells]]
) -> Bins:
    """Fit `bins` equal-frequency bins. `run_pass(task)` maps `task` over batches of the values."""
    n_bins = check_integer("bins", bins, 2, MAX_BINS)
    quantiles = np.arange(1, n_bins) / n_bins
    bits_per_pass = max(MAX_CELL_BITS - len(quantiles).bit_length(), MIN_BITS_PER_PASS)
    max_float = np.finfo(np.float64).max
    cells = HistogramCells(np.array([-max_float]), np.array([max_float]), np.ones(1, int))
    is_unresolved = np.ones(1, bool)
    shift = FLOAT_BITS
    while is_unresolved.any():
        shift = max(shift - bits_per_pass, 0)
        task = partial(_refine_cells, cells.select(is_unresolved), shift)
        refined = reduce(partial(_merge_histograms, shift), run_pass(task))
        cells = _concatenate_sorted(cells.select(~is_unresolved), refined)
        if not len(cells.counts):
            raise InputError("The data holds no numbers to discretise.")
        sorted_values: Any = _SortedValues(cells)
        ranks = np.ceil(quantiles * (len(sorted_values) - 1)).astype(np.int64)
        is_unresolved = np.isin(cells.low, sorted_values[ranks]) & (cells.low < cells.high)
    return Bins(tuple(np.unique(find_quantile_edges(sorted_values, quantiles)).tolist()))


def _refine_cells(cells: HistogramCells, shift: int, arrays: Iterable[Floats]) -> HistogramCells:
    """Count the values that lie within `cells` in a finer histogram."""
    refined = cells.select(np.empty(0, int))
    for values in map(np.sort, arrays):
        starts = values.searchsorted(cells.low)
        stops = values.searchsorted(cells.high, "right")
        slices = [values[start:stop] for start, stop in zip(starts, stops, strict=True)]
        selected = np.concatenate(slices) + 0.0  # The addition turns -0.0 into 0.0.
        singletons = HistogramCells(selected, selected, np.ones(len(selected), int))
        refined = _merge_histograms(shift, refined, _coalesce_cells(singletons, shift))
    return refined


def _merge_histograms(shift: int, left: HistogramCells, right: HistogramCells) -> HistogramCells:
    return _coalesce_cells(_concatenate_sorted(left, right), shift)


def _concatenate_sorted(left: HistogramCells, right: HistogramCells) -> HistogramCells:
    cells = HistogramCells(*map(np.append, left, right, strict=True))
    return cells.select(cells.low.argsort(kind="stable"))


def _coalesce_cells(cells: HistogramCells, shift: int) -> HistogramCells:
    """Combine the cells whose lower bounds agree in all but their last `shift` bits."""
    if not len(cells.counts):
        return cells
    prefixes = cells.low.view(np.uint64) >> np.uint64(shift)
    starts = np.flatnonzero(np.append(True, prefixes[1:] != prefixes[:-1]))
    return HistogramCells(
        low=cells.low[starts],
        high=np.maximum.reduceat(cells.high, starts),
        counts=np.add.reduceat(cells.counts, starts),
    )
