"""Format counts and tables as plain text."""

from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    """Format a count with its pluralised noun: "1 state", "1,200 states"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` of cells as left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
