"""Format labels, codes and words as text."""

from collections.abc import Iterable
from itertools import groupby

from pfsa.sequences.symbol_table import Label, SymbolTable

START_TEXT = "<start>"
END_TEXT = "<end>"
EMPTY_TEXT = "(empty)"
MIN_ABBREVIATED_RUN = 4


def format_label(label: Label | None) -> str:
    """Format a label, quoted if it is ambiguous or contains control characters."""
    if label is None:
        return END_TEXT
    text = str(label)
    is_unambiguous = (
        text.isprintable() and text not in ("", END_TEXT) and not set(text) & set(" ,'")
    )
    return text if is_unambiguous else repr(text)


def format_code(symbol_table: SymbolTable, code: int) -> str:
    return END_TEXT if code == symbol_table.end_code else format_label(symbol_table.alphabet[code])


def format_word(labels: Iterable[Label | None], symbol_table: SymbolTable) -> str:
    """Join the labels of a word, with spaces unless every label is a single character."""
    if symbol_table.has_single_character_labels:
        return format_label("".join(map(str, labels)) or EMPTY_TEXT)
    return " ".join(map(format_label, labels)) or EMPTY_TEXT


def format_history(history: tuple[int, ...], symbol_table: SymbolTable) -> str:
    """Format the codes of a history, in which a leading end code denotes the start of a trace.

    A long run is abbreviated, as in "a b×7 cd".
    """
    is_anchored = history[:1] == (symbol_table.end_code,)
    codes = history[1:] if is_anchored else history
    runs = [list(run) for _, run in groupby(symbol_table.alphabet[code] for code in codes)]
    parts = [START_TEXT] if is_anchored else []
    for is_long, group in groupby(runs, lambda run: len(run) >= MIN_ABBREVIATED_RUN):
        if is_long:
            parts += [f"{format_label(run[0])}×{len(run)}" for run in group]
        else:
            parts.append(format_word([label for run in group for label in run], symbol_table))
    return " ".join(parts) or EMPTY_TEXT
