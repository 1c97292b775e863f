"""Recognise a header, and rows of units below it, from the first rows of a table."""

import re
from itertools import pairwise, takewhile, zip_longest

import numpy as np

from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS
from pfsa.io.number_syntax import is_number

MAX_NAME_LENGTH = 99
MAX_UNIT_ROWS = 3
MIN_PROGRESSION_LENGTH = 4  # A shorter progression is too often a row of data.
DATE_OR_TIME_PATTERN = re.compile(r"\d+[-/.:]\w+[-/.:]?\d")
PLAIN_NUMBER_PATTERN = re.compile(r"-?\d{1,15}(\.\d+)?")
BRACKETED_UNIT_PATTERN = re.compile(r"\[.*\]|\(.*\)|-")

type Cells = list[str]


def is_word_header(cells: Cells, later_rows: list[Cells]) -> bool:
    """Check whether `cells` are mostly words that occur in no later row of data."""
    names = [cell for cell in cells if cell]
    words = [name for name in names if not is_number(name) and name not in DEFAULT_MISSING_TOKENS]
    if len(words) <= len(names) / 2 or words[0][0].isdigit():
        return False
    other_rows = [row for row in later_rows if row != cells]
    if len(cells) > 1 and len(other_rows) < len(later_rows):
        columns = zip(cells, _transpose(other_rows), strict=False)
        if any(name in words and _is_quantitative(column) for name, column in columns):
            later_rows = other_rows  # The copies are the headers of concatenated files.
    return (
        max(map(len, names)) <= MAX_NAME_LENGTH
        and len(set(names)) > len(names) / 2
        and set(words).isdisjoint(cell for row in later_rows for cell in row)
    )


def is_numeric_header(cells: Cells, later_rows: list[Cells]) -> bool:
    """Check whether `cells` are increasing numbers, such as ages, unlike the later rows."""
    columns = [i for i, cell in enumerate(cells) if PLAIN_NUMBER_PATTERN.fullmatch(cell)]

    def is_increasing(row: Cells) -> bool:
        numbers = [row[i] for i in columns if i < len(row)]
        return all(map(PLAIN_NUMBER_PATTERN.fullmatch, numbers)) and all(
            float(previous) < float(current) for previous, current in pairwise(numbers)
        )

    if len(columns) < 2 or not (later_rows and is_increasing(cells)):
        return False
    if sum(map(is_increasing, later_rows)) > len(later_rows) / 2:
        return False
    later_cells = {row[i] for row in later_rows for i in columns if i < len(row)}
    has_id_name = not _has_digit(cells[0]) and all(_has_digit(row[0]) for row in later_rows)
    steps = np.diff([float(cells[i]) for i in columns])
    n_distinct = len({cells[i] for i in columns} - later_cells)
    is_progression = (
        len(steps) > 1
        and np.allclose(steps, steps[0])
        and n_distinct >= (1 if len(columns) >= MIN_PROGRESSION_LENGTH else len(columns))
    )
    return has_id_name or is_progression or not any(map(_has_digit, later_cells))


def count_unit_rows(rows: list[Cells], missing_tokens: set[str]) -> int:
    """Count the leading `rows` that have words only above columns of numbers or timestamps."""
    unit_rows = list(takewhile(lambda row: not any(map(_is_quantity, row)), rows))
    if not 0 < len(unit_rows) <= MAX_UNIT_ROWS:
        return 0
    ignored_cells = {"", *missing_tokens}
    columns = _transpose([row for row in rows if row not in unit_rows])
    columns = [[cell for cell in column if cell not in ignored_cells] for column in columns]
    for row in unit_rows:
        labelled = [
            column
            for cell, column in zip(row, columns, strict=False)
            if cell not in ignored_cells
            and (_is_quantitative(column) or not BRACKETED_UNIT_PATTERN.fullmatch(cell))
        ]
        # Above one column of integers, a word may be a symbol.
        is_certain = len(labelled) > 1 or any(not x.isdigit() for cells in labelled for x in cells)
        if not (is_certain and all(map(_is_quantitative, labelled))):
            return 0
    return len(unit_rows)


def _transpose(rows: list[Cells]) -> list[Cells]:
    return [[cell for cell in column if cell] for column in zip_longest(*rows)]


def _is_quantitative(column: Cells) -> bool:
    return bool(column) and all(map(_is_quantity, column))


def _is_quantity(cell: str) -> bool:
    return is_number(cell) or bool(DATE_OR_TIME_PATTERN.match(cell))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
