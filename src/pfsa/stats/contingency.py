"""Pearson's chi-squared test of independence in many sparse contingency tables at once.

Rare rows, then rare columns, are pooled until every cell has an expected count of at least five. A
pool that remains too rare is dropped. Both steps depend only on the marginal totals, so the test
keeps its significance level. A category is a row or a column.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_dense_ranks, sum_by_group
from pfsa.stats.chi_squared import MIN_EXPECTED_COUNT


class IndependenceTests(NamedTuple):
    """The test results, as arrays indexed by table."""

    statistic: Floats
    degrees_of_freedom: Floats


def run_independence_tests(
    table: Ints, row: Ints, column: Ints, counts: Array, pool_rows: bool
) -> IndependenceTests:
    """Test each table. Entry i adds counts[i] to the cell (row[i], column[i]) of table[i].

    Tables are numbered from 0, and a cell may have several entries. Rare columns are always
    pooled; rare rows only if `pool_rows` is true.
    """
    n_tables = int(table.max()) + 1
    row = compute_dense_ranks(table * (row.max() + 1) + row)
    column = compute_dense_ranks(table * (column.max() + 1) + column)
    if pool_rows:
        # The minimum product of a row total and a column total.
        min_product = MIN_EXPECTED_COUNT * sum_by_group(table, counts)
        smallest_column = _compute_min_margins(table, column, counts, n_tables)
        min_row_total = np.minimum(np.sqrt(min_product), min_product / smallest_column)
        row, counts = _pool_rare_categories(table, row, counts, min_row_total)
    smallest_row = _compute_min_margins(table, row, counts, n_tables)
    min_column_total = MIN_EXPECTED_COUNT * sum_by_group(table, counts) / smallest_row
    column, counts = _pool_rare_categories(table, column, counts, min_column_total)
    table, row, column, counts = (values[counts > 0] for values in (table, row, column, counts))

    cell_keys = row * (column.max(initial=0) + 1) + column
    _, first_entry, cell = np.unique(cell_keys, return_index=True, return_inverse=True)
    row_totals = sum_by_group(row, counts)[row[first_entry]]
    column_totals = sum_by_group(column, counts)[column[first_entry]]
    cell_ratios = sum_by_group(cell, counts) ** 2 / (row_totals * column_totals)
    ratio_sums = sum_by_group(table[first_entry], cell_ratios, n_tables)
    n_rows = _count_categories(table, row, n_tables)
    n_columns = _count_categories(table, column, n_tables)
    degrees_of_freedom = (n_rows - 1.0).clip(0) * (n_columns - 1.0).clip(0)
    # With the factor N - 1 for N, the mean of the statistic is exactly its degrees of freedom.
    statistic = (sum_by_group(table, counts, n_tables) - 1) * (ratio_sums - 1)
    statistic = np.where(degrees_of_freedom > 0, statistic.clip(0), 0)
    return IndependenceTests(statistic, degrees_of_freedom)


def _count_categories(table: Ints, category: Ints, n_tables: int) -> Ints:
    _, first_entry = np.unique(category, return_index=True)
    return np.bincount(table[first_entry], minlength=n_tables)


def _compute_min_margins(table: Ints, category: Ints, counts: Array, n_tables: int) -> Floats:
    """Compute the smallest positive total of a category in each table."""
    min_margins = np.full(n_tables, np.inf)
    is_observed = counts > 0
    margins = sum_by_group(category, counts)[category[is_observed]]
    np.minimum.at(min_margins, table[is_observed], margins)
    return min_margins


def _pool_rare_categories(
    table: Ints, category: Ints, counts: Array, min_totals: Floats
) -> tuple[Ints, Array]:
    """Merge each table's categories below `min_totals`; zero the counts of a pool still below."""
    is_rare = sum_by_group(category, counts)[category] < min_totals[table]
    category = np.where(is_rare, category.max() + 1 + table, category)
    return category, counts * (sum_by_group(category, counts)[category] >= min_totals[table])
