"""Format the text of a diagram."""

import textwrap
from collections.abc import Iterable

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa.models.delays import Delays
from pfsa.sequences.label_formatting import format_code
from pfsa.sequences.symbol_table import SymbolTable

MAX_LINE_LENGTH = 20  # In characters.
MAX_LABEL_LENGTH = 60  # In characters.


def format_edge_probability(probability: float) -> str:
    """Format with two significant digits, or more if two would round to 1."""
    texts = (f"{probability:.{digits}g}" for digits in range(2, 10))
    return next((text for text in texts if text != "1"), "1")


def format_mean_delay(delays: Delays, edge_indices: Ints, frequencies: Floats) -> str:
    """Format the mean delay of edges with the given frequencies; empty if they have no delay."""
    weights = frequencies * (delays.count[edge_indices] > 0)
    if not weights.any():
        return ""
    total = float(np.nan_to_num(delays.mean[edge_indices]) @ weights)
    return delays.format_delay(total / weights.sum())


def format_symbol(symbol_table: SymbolTable, code: int) -> str:
    """Format a symbol that is set apart from other text, so that inner spaces need no quotes."""
    text = str(symbol_table.alphabet[code])
    is_phrase = " " in text and text.isprintable() and text == " ".join(text.split())
    return truncate_middle(text if is_phrase else format_code(symbol_table, code))


def wrap_items(items: Iterable[str], separator: str, width: int = MAX_LINE_LENGTH) -> list[str]:
    """Join `items` into lines. Only an item that is longer than a line is broken."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1] + separator + item) <= width:
            lines[-1] += separator + item
        else:
            prefix = separator.lstrip(", ") if lines else ""
            lines += textwrap.wrap(
                prefix + item, width + len(prefix), break_long_words=len(item) > 2 * width
            )
    return lines


def truncate_start(text: str, max_length: int) -> str:
    """Shorten a history, whose end matters most."""
    return text if len(text) <= max_length else f"…{text[1 - max_length :]}"


def truncate_middle(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Shorten `text` but keep both ends, since long names often differ only at one."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
