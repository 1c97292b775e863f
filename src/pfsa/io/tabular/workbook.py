"""Convert a sheet of a workbook to CSV text."""

import csv
import io
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.decoding import normalize_text
from pfsa.io.options import ReadOptions, normalize_column_name
from pfsa.io.source import InputSource, NormalizedText
from pfsa.io.tabular.dialect import detect_requested_dialect


def read_sheet_as_text(source: InputSource, options: ReadOptions) -> tuple[NormalizedText, str]:
    """Return the text and name of `options.sheet`, or of the only sheet with matching data."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.raw_bytes))
        names = [
            x
            for x in workbook.sheet_names
            if normalize_column_name(x) == normalize_column_name(options.sheet or x)
        ]
        texts = {
            x: _format_sheet(workbook.get_sheet_by_name(x, load_merged_cells=True), options)
            for x in names
        }
    except CalamineError:
        raise InputError("The input is not a workbook, or is corrupt or encrypted.") from None
    names = [name for name in names if texts[name]] or names[:1]
    if len(names) > 1:
        names = [name for name in names if detect_requested_dialect(texts[name], options)]
    if len(names) != 1:
        sheet_names = ", ".join(map(repr, workbook.sheet_names))
        raise InputError(
            f"Choose a sheet with {format_option('sheet')}; the sheets are {sheet_names}."
        )
    return texts[names[0]], names[0]


def _format_sheet(sheet: CalamineSheet, options: ReadOptions) -> NormalizedText:
    rows = sheet.to_python()
    first_row, first_column = sheet.start or (0, 0)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if top >= first_row and left >= first_column:
                # Columns are usually merged for layout, unless they are positions in a sequence.
                _fill_merged_cells(
                    rows[top - first_row : bottom - first_row + 1],
                    range(
                        left - first_column, (right if options.columns else left) - first_column + 1
                    ),
                )
    # Column numbers count from A, but empty columns are not part of a text.
    is_text = not options.table_options and (options.symbols or sheet.width == 1)
    padding = [] if is_text else [""] * first_column
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [*padding, *(_normalize_cell(x, options.decimal) for x in row)] for row in rows
    )
    return normalize_text(buffer.getvalue()).translate(None, b"\r\0")


def _fill_merged_cells(rows: list[list[Any]], columns: range) -> None:
    """Copy the first cell of a merged range to its other cells, unless it is a title."""
    if not rows or columns.start >= len(rows[0]):
        return
    value = rows[0][columns.start]
    if len(rows[0]) > 1 and sum(cell != "" for row in rows for cell in row) == 1:
        return
    for row in rows:
        for column in range(columns.start, min(columns.stop, len(row))):
            row[column] = value


def _normalize_cell(value: Any, decimal: str | None) -> Any:
    """Write a numeric cell with the `decimal` separator with which it will be parsed."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else str(value).replace(".", decimal or ".")
