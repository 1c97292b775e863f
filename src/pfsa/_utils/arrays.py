"""Array type aliases, and operations on ragged and grouped arrays.

A ragged array stores its rows consecutively: row r has the entries row_splits[r] to
row_splits[r + 1], and row_ids[i] is the row of entry i.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]


def as_readonly(array: Array) -> Array:
    """Return a contiguous read-only view, so that kernels compile for only one array layout."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def compute_row_splits(row_ids: Ints, n_rows: int) -> Ints:
    """Compute the start of each row from sorted `row_ids`, followed by the number of entries."""
    return np.searchsorted(row_ids, np.arange(n_rows + 1))


def row_splits_to_row_ids(row_splits: Ints) -> Ints:
    """Compute the row of each entry: the inverse of `compute_row_splits`."""
    return np.repeat(np.arange(len(row_splits) - 1), np.diff(row_splits))


def compute_row_offsets(lengths: Ints) -> Ints:
    """Compute the start of each row: the exclusive cumulative sum of `lengths`."""
    return np.cumsum(lengths) - lengths


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate range(starts[i], starts[i] + lengths[i]) over all i."""
    return np.repeat(starts - compute_row_offsets(lengths), lengths) + np.arange(lengths.sum())


def compute_ragged_indices(lengths: Ints) -> tuple[Ints, Ints]:
    """Compute the row of each entry and its index within that row, from the row `lengths`."""
    row_ids = np.repeat(np.arange(len(lengths)), lengths)
    return row_ids, np.arange(len(row_ids)) - compute_row_offsets(lengths)[row_ids]


def gather_row_entries(row_splits: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """List the entries of `rows`, as (the index of each one's row in `rows`, its entry index)."""
    lengths = row_splits[rows + 1] - row_splits[rows]
    row_ids = np.repeat(np.arange(len(rows)), lengths)
    shifts = row_splits[rows] - compute_row_offsets(lengths)
    return row_ids, np.arange(len(row_ids)) + shifts[row_ids]


def find_sorted_indices(sorted_values: Ints, queries: Ints, default: int | Ints = -1) -> Ints:
    """Find the index of each query in the non-empty `sorted_values`, or `default` if absent."""
    indices = sorted_values.searchsorted(queries).clip(max=len(sorted_values) - 1)
    return np.where(sorted_values[indices] == queries, indices, default)


def sum_by_group(groups: Ints, values: Array, n_groups: int = 0) -> Floats:
    """Sum the `values` of each group. The result is float64 even for empty input."""
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)


def compute_dense_ranks(keys: Array) -> Ints:
    """Compute the rank of each key among the distinct keys."""
    _, ranks = np.unique(keys, return_inverse=True)
    return ranks


def argmax_by_group(groups: Ints, values: Array) -> Ints:
    """Find the index of the first maximum of each non-empty group, in ascending group order."""
    order = np.lexsort((-values, groups))
    indices: Ints = order[np.diff(groups[order], prepend=-1) != 0]
    return indices


def round_significant(values: Floats) -> Floats:
    """Round finite values to four significant digits, which keeps their saved form short."""
    rounded = [float(f"{value:.4g}") for value in values.ravel().tolist()]
    return np.reshape(rounded, values.shape)


def sample_systematically(cumulative_weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Sample `size` indices in proportion to their weights, at equal steps of the total weight."""
    bounds = np.ceil(cumulative_weights / cumulative_weights[-1] * size - rng.random())
    return np.arange(len(bounds)).repeat(np.diff(bounds.astype(np.int64), prepend=0))


def merge_sparse_counts(*parts: tuple[Ints, Array]) -> tuple[Ints, Array]:
    """Merge (keys, counts) pairs into sorted unique keys and their total counts, of the same dtype.

    The keys of a part may repeat, and need not be sorted.
    """
    keys, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(keys):
        return keys, counts
    order = keys.argsort(kind="stable")  # Linear in time for parts that are sorted already.
    keys = keys[order]
    (starts,) = np.concatenate([[True], keys[1:] != keys[:-1]]).nonzero()
    return keys[starts], np.add.reduceat(counts[order], starts)
