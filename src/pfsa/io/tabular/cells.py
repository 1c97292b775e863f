"""Split text cells that each contain a sequence: a list, or symbols joined by a separator."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from pfsa._utils.arrays import Ints, compute_row_offsets, concatenate_ranges
from pfsa._utils.validation import InputError
from pfsa.io.number_syntax import is_number
from pfsa.sequences.factorization import Factorized, factorize_values

ARROW_SEPARATORS = ("-->", "->", "=>", ">>", "→", ">")  # Each precedes its substrings.
NAME_SEPARATORS = ("-", "/", " ")  # These also occur within names and dates.
SEPARATORS = (*ARROW_SEPARATORS, "|", ";", ",", *NAME_SEPARATORS)
QUOTED_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
LIST_ITEM_PATTERN = re.compile(rf"{QUOTED_STRING}|[^,\s](?:[^,]*[^,\s])?")
# Braces are PostgreSQL's arrays; Python's sets and dicts are no sequences.
LIST_CELL_PATTERN = re.compile(r"\[.*\]|\(.*\)|\{(?!')[^:]*\}", re.DOTALL)
NUMPY_SCALAR_PATTERN = re.compile(r"np\.\w+\((.*)\)")
NULL_ITEMS = frozenset({"None", "null", "NULL", "nan", "NaN", "<NA>"})


def split_cells(
    cells: Factorized, split_cell: Callable[[str], Sequence[str | None]]
) -> tuple[Factorized, Ints]:
    """Return the symbols and their count per cell, splitting each distinct cell once."""
    rows = [split_cell(cell) if cell else [] for cell in cells.uniques.values()]
    symbols = factorize_values(list(chain.from_iterable(rows)))
    row_lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    row_ids = cells.map_codes(list(range(len(rows))), np.uint32)
    counts = row_lengths[row_ids]
    indices = concatenate_ranges(compute_row_offsets(row_lengths)[row_ids], counts)
    return Factorized(symbols.codes[indices], symbols.uniques), counts


def split_at_separator(cell: str, separator: str) -> list[str | None]:
    """Split `cell`. An empty field is a missing value, unless it is trailing padding."""
    fields = [x.strip() or None for x in cell.split(None if separator == " " else separator)]
    while fields and fields[-1] is None:
        fields.pop()
    return fields


def are_list_cells(cells: list[str], is_known_sequence: bool) -> bool:
    """Check whether `cells` are lists, and not labels such as [INFO] or pairs such as (0, 1)."""
    lists = list(filter(LIST_CELL_PATTERN.fullmatch, cells))
    if len(lists) < max(len(cells) / 2, 1):
        return False
    lengths = {len(_find_list_items(cell)) for cell in lists}
    if lists[0].startswith("("):
        return is_known_sequence or len(lengths) > 1
    return is_known_sequence or max(lengths) > 1 or any(cell[1] in "'\"" for cell in lists)


def split_list_cell(cell: str) -> list[str | None]:
    """Split a list as Python, JSON, NumPy or SQL writes it, with or without quotes."""
    try:
        if LIST_CELL_PATTERN.fullmatch(cell):
            return list(map(_parse_list_item, _find_list_items(cell)))
    except ValueError, SyntaxError:
        pass
    raise InputError(f"The cell {cell[:40]!r} is not a complete list of strings or numbers.")


def detect_cell_separator(cells: list[str], is_sequence_expected: bool) -> str | None:
    """Return a separator at which the cells probably split into sequences, if there is one.

    The parts of a name or a date keep their positions, whereas a symbol occurs at many.
    """
    for separator in SEPARATORS:
        if separator == " " and not is_sequence_expected:
            continue
        texts = [cell for cell in cells if separator in cell and not _is_atomic(cell)]
        rows = [split_at_separator(text, separator) for text in texts]
        rows = [row for row in rows if len(row) > 1 and None not in row]
        if len(rows) <= len(cells) / 10:
            continue
        positions = defaultdict(set)
        for row in rows:
            for position, symbol in enumerate(row):
                positions[symbol].add(position)
        has_repeats = any(len(set(row)) < len(row) for row in rows)
        is_ragged = len(set(map(len, rows))) > 1
        is_suggestive = is_ragged and (has_repeats or separator not in NAME_SEPARATORS)
        min_positions = 2 if is_sequence_expected or is_suggestive else 3
        is_mobile = [len(positions[x]) >= min_positions for x in chain.from_iterable(rows)]
        is_arrow = separator in ARROW_SEPARATORS and not any("<" in cell for cell in cells)
        if np.mean(is_mobile) > 0.5 or (is_arrow and is_sequence_expected):
            return separator
    return None


def _is_atomic(cell: str) -> bool:
    """Check whether `cell` is a number, or is in brackets as a pair or an interval is."""
    return is_number(cell) or (cell[0] in "([{" and cell[-1] in ")]}")


def _find_list_items(cell: str) -> list[str]:
    words = cell[1:-1].split()
    if "," not in cell and all(is_number(x) or x in ("nan", "...") for x in words):
        return words  # NumPy writes no commas.
    return LIST_ITEM_PATTERN.findall(cell[1:-1])


@lru_cache(1 << 16)
def _parse_list_item(item: str) -> str | None:
    if numpy_scalar := NUMPY_SCALAR_PATTERN.fullmatch(item):
        item = numpy_scalar[1]
    if item[:1] in "'\"":
        return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item)).strip() or None
    if item.startswith(("[", "{", "(", "...")):  # A nested list, or one that was abbreviated.
        raise ValueError(item)
    return None if item in NULL_ITEMS else item
