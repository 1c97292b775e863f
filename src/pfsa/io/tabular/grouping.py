"""Group a table's rows, and sort each group by time."""

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.validation import InputError
from pfsa.io.connection import SqlTable
from pfsa.io.event_order import Grouping, apply_timestamps, group_by_key, rank_by_first_appearance
from pfsa.io.input_warnings import warn_of_recurring_group_ids
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import find_missing_values
from pfsa.io.tabular.timestamps import list_sort_keys, parse_sort_key
from pfsa.sequences.factorization import Factorized, factorize_values


def fetch_id_cells(table: SqlTable, options: ReadOptions) -> list[Factorized]:
    return [table.fetch_strings(f"c{table.get_column_index(name)}") for name in options.group_by]


def group_rows(table: SqlTable, id_cells: list[Factorized], options: ReadOptions) -> Grouping:
    """Group the cached rows by `id_cells`, which has one entry for each `group_by` column."""
    group_ids: Ints = np.zeros(table.n_cached_rows, np.int64)
    for name, cells in zip(options.group_by, id_cells, strict=True):
        if None in cells.uniques.values():
            row = find_missing_values(cells).argmax() + 1
            raise InputError(f"In row {row:,} of column {name!r}, the cell is empty.")
        group_ids *= len(cells.uniques)
        group_ids += compute_group_codes(cells)
        group_ids = rank_by_first_appearance(group_ids)
    warn_of_recurring_group_ids(group_ids, options.group_by)
    grouping = group_by_key(group_ids)
    if not options.order_by:
        return grouping
    times, *tiebreakers = [
        parse_sort_key(table, columns, options)
        for columns in list_sort_keys(table, options.order_by)
    ]
    return apply_timestamps(grouping, times, options, tiebreakers)


def compute_group_codes(cells: Factorized) -> Array:
    """Return codes that are equal for equal values, merging cells that differed only in padding."""
    mapping = factorize_values(list(cells.uniques.values())).codes
    return cells.map_codes(mapping.tolist(), np.uint32)
