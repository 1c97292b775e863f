"""Read sequences from a table: one column, an event log, or one sequence per row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pfsa._utils.arrays import Array, Ints, compute_row_offsets, concatenate_ranges
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.io.connection import SqlTable, TableSnapshot, restore_cell_type
from pfsa.io.dataset import decode_values
from pfsa.io.dtypes import parse_class_labels
from pfsa.io.metadata import LazyMetadata, store_result
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError, ParsedFile
from pfsa.io.tabular.columns import (
    ColumnCells,
    cache_column_range,
    infer_symbol_column,
    parse_column_range,
    read_column,
    read_column_range,
)
from pfsa.io.tabular.grouping import compute_group_codes, fetch_id_cells, group_rows
from pfsa.io.tabular.row_selection import read_row_counts, select_rows
from pfsa.io.tabular.timestamps import build_display_sql, list_sort_keys
from pfsa.sequences.factorization import Factorized, factorize_values, take_values


def read_table(
    table: SqlTable,
    options: ReadOptions,
    label_strings: frozenset[str] = frozenset(),
    *,
    with_metadata: bool = True,
) -> ParsedFile:
    """Read the sequences of `table`. `label_strings` is the alphabet of the model, if any.

    Without `with_metadata`, the result has no ids, times or other columns, and takes no snapshot.
    """
    select_rows(table, options)
    if options.columns:
        if options.separator:
            raise InputError(
                f"Give {format_option('separator')} or {format_option('columns')}, not both."
            )
        symbol_columns = parse_column_range(table, options.columns)
    else:
        symbol_columns = list(map(table.get_column_index, options.column)) or [
            infer_symbol_column(table, options)
        ]
        options = replace(options, column=tuple(map(table.get_column_name, symbol_columns)))
    key_columns = [*options.group_by, *options.order_by]
    report_progress("Parsing the table")
    other_columns = [table.get_column_index(x) for x in (*key_columns, options.count) if x]
    if options.columns:
        cache_column_range(table, symbol_columns, other_columns)
    else:
        table.cache_columns(symbol_columns + other_columns)
    n_rows = table.n_cached_rows
    if not n_rows:
        raise NoRowsError("The table has no rows.")
    if options.columns:
        cells_by_column = {options.columns: read_column_range(table, symbol_columns, options)}
    else:
        cells_by_column = {
            table.get_column_name(column): read_column(table, column, options, label_strings)
            for column in symbol_columns
        }
    _check_equal_counts(cells_by_column)
    first_column = next(iter(cells_by_column.values()))
    counts = first_column.counts
    unit = first_column.unit
    channels = {name: cells.values for name, cells in cells_by_column.items()}
    order = None
    sizes = np.array([n_rows])
    times = None
    id_cells = fetch_id_cells(table, options)
    if key_columns:
        report_progress("Ordering the rows")
        grouping = group_rows(table, id_cells, options)
        first_rows = grouping.order[compute_row_offsets(grouping.sizes)]
        id_cells = [Factorized(cells.codes[first_rows], cells.uniques) for cells in id_cells]
        order = grouping.order
        sizes = grouping.sizes
        times = grouping.times
        options = replace(options, time_format=grouping.time_format)
        event_indices = (
            order
            if counts is None
            else concatenate_ranges(compute_row_offsets(counts)[order], counts[order])
        )
        channels = {name: take_values(values, event_indices) for name, values in channels.items()}
        counts = None if counts is None else counts[order]
        times = times if counts is None or times is None else times.repeat(counts)
    row_counts = read_row_counts(table, options.count, options.decimal) if options.count else None
    if options.columns and counts is not None and not options.group_by:
        # A row without symbols is skipped, like a blank line.
        non_empty_rows = np.flatnonzero(counts)
        order = non_empty_rows if order is None else order[non_empty_rows]
        counts = counts[non_empty_rows]
        n_rows = len(non_empty_rows)
        if not n_rows:
            raise InputError("The columns contain no symbols.")
        sizes = np.array([n_rows])
    if counts is not None and not (options.group_by or options.join_lines):
        sizes = np.ones(n_rows, np.int64)
    lengths = sizes if counts is None else np.add.reduceat(counts, compute_row_offsets(sizes))
    options = replace(options, symbols=unit or options.symbols)
    metadata = LazyMetadata()
    order_keys: Callable[[], list[Array]] = list
    if with_metadata:
        rows = SequenceRows(
            snapshot=table.take_snapshot(),
            options=options,
            symbol_columns=symbol_columns,
            id_cells=id_cells,
            id_types=[table.types[table.get_column_index(name)] for name in options.group_by],
            order=order,
            sizes=sizes,
            counts=counts,
        )
        order_keys = rows.fetch_order_keys
        metadata = LazyMetadata(
            ids=rows.fetch_ids,
            time_texts=rows.fetch_time_texts,
            labels=rows.fetch_labels,
            column=rows.fetch_column,
            times=store_result(times),
        )
    sequence_per_row = counts is not None and not (options.join_lines or options.group_by)
    return ParsedFile(
        channels=channels,
        lengths=lengths,
        read_options=options,
        description=_describe_table(table.format_name, options, unit, sequence_per_row),
        metadata=metadata,
        order_keys=order_keys,
        integers_are_labels=unit == "words",
        sequence_per_row=sequence_per_row,
        counts=None
        if row_counts is None
        else _get_sequence_counts(
            row_counts if order is None else row_counts[order], sizes, options
        ),
    )


@dataclass(frozen=True)
class SequenceRows:
    """The table rows of each sequence, from which its metadata is fetched on demand."""

    snapshot: TableSnapshot
    options: ReadOptions
    symbol_columns: list[int]
    id_cells: list[Factorized]  # The text of each `group_by` column, per sequence.
    id_types: list[str]
    order: Ints | None  # Row indices in sequence order; None for all rows in file order.
    sizes: Ints  # The row count per sequence.
    counts: Ints | None  # The symbol count per row; None if it is always 1.

    def fetch_ids(self) -> Array | None:
        """Fetch the group names, or the first column if it uniquely identifies each sequence."""
        if self.options.group_by:
            cells_by_column = map(restore_cell_type, self.id_cells, self.id_types, strict=True)
            names = list(map(decode_values, cells_by_column))
            joined = map("/".join, zip(*(map(str, x.tolist()) for x in names), strict=True))
            return names[0] if len(names) == 1 else np.array(list(joined), object)
        if 0 in self.symbol_columns or self.sizes.max() > 1:
            return None
        cells = self._fetch_cells(self.snapshot.open_table(), 0)
        distinct = set(cells.uniques.values()) - {None}
        return decode_values(cells) if len(distinct) == len(cells) else None

    def fetch_time_texts(self) -> Array | None:
        return next(iter(self.fetch_order_keys()), None)

    def fetch_order_keys(self) -> list[Array]:
        """Fetch the text of each sort key, for each event."""
        if not self.options.order_by:
            return []
        table = self.snapshot.open_table()
        selection = ", ".join(
            f"trim({build_display_sql(table, columns)}) AS key{i}"
            for i, columns in enumerate(list_sort_keys(table, self.options.order_by))
        )
        keys = table.fetch_arrays(f"SELECT {selection} FROM {table.source_sql}")
        return [x[self.order].repeat(1 if self.counts is None else self.counts) for x in keys]

    def fetch_labels(self) -> Array | None:
        if self.options.label is None:
            return None
        table = self.snapshot.open_table()
        if table.find_column(self.options.label) is None:
            return None
        return self._read_column(table, self.options.label)

    def fetch_column(self, name: str) -> Array:
        return self._read_column(self.snapshot.open_table(), name)

    def _read_column(self, table: SqlTable, name: str) -> Array:
        cells = self._fetch_sequence_values(table, name)
        return decode_values(cells) if table.is_typed else parse_class_labels(cells)

    def _fetch_sequence_values(self, table: SqlTable, name: str) -> Factorized:
        cells = self._fetch_cells(table, table.get_column_index(name))
        starts = compute_row_offsets(self.sizes)
        codes = compute_group_codes(cells)
        if (differs := codes != codes[starts].repeat(self.sizes)).any():
            row = differs.argmax() if self.order is None else self.order[differs.argmax()]
            raise InputError(
                f"Column {name!r} changes within a sequence, at row {row + 1:,};"
                f" add it to {format_option('group_by')} to split the sequence by it."
            )
        return factorize_values(take_values(cells, starts))

    def _fetch_cells(self, table: SqlTable, column: int) -> Factorized:
        table.cache_columns([column])
        cells = factorize_values(table.fetch_values(f"c{column}", table.types[column]))
        return cells if self.order is None else factorize_values(take_values(cells, self.order))


def _get_sequence_counts(row_counts: Ints, sizes: Ints, options: ReadOptions) -> Ints:
    """Return the multiplicity of each sequence, which all of its rows must state."""
    if sizes.max() > 1 and not options.group_by:
        raise InputError(
            f"{format_option('count')} applies to whole sequences, but the rows are one sequence:"
            f" give {format_option('separator')} if a cell has several symbols, or"
            f" {format_option('group_by')}."
        )
    counts = row_counts[compute_row_offsets(sizes)]
    if (row_counts != counts.repeat(sizes)).any():
        raise InputError(
            f"{format_option('count')} applies to whole sequences, but column {options.count!r}"
            " changes within one."
        )
    return counts


def _check_equal_counts(cells_by_column: dict[str, ColumnCells]) -> None:
    first, *others = cells_by_column.values()
    if any(not np.array_equal(np.asarray(first.counts), np.asarray(x.counts)) for x in others):
        raise InputError("The columns contain different numbers of symbols.")


def _describe_table(
    kind: str, options: ReadOptions, unit: str | None, sequence_per_row: bool
) -> str:
    names = options.column or [options.columns]
    noun = "column" if len(options.column) == 1 else "columns"
    clauses = [kind, f"{noun} {', '.join(map(repr, names))}"]
    if options.conditions:
        clauses.append(f"rows with {', '.join(map(repr, options.where))}")
    if options.separator:
        clauses.append(f"split at {options.separator!r}")
    elif unit:
        clauses.append(f"one symbol per {'word' if unit == 'words' else 'character'}")
    if options.group_by:
        clauses.append(f"one sequence per {' and '.join(map(repr, options.group_by))}")
    elif sequence_per_row:
        clauses.append("one sequence per row")
    if options.count:
        clauses.append(f"counted by {options.count!r}")
    if options.order_by:
        suffix = f" as {options.time_format}" if options.time_format else ""
        clauses.append(f"ordered by {' and '.join(map(repr, options.order_by))}{suffix}")
    return ", ".join(clauses)
