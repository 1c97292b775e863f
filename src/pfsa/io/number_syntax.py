"""Recognise and parse numbers with either decimal separator and with digit grouping."""

import re
from collections.abc import Collection
from decimal import Decimal

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError

MINUS_SIGN = "\N{MINUS SIGN}"
GROUP_SEPARATORS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}([{thousands}{GROUP_SEPARATORS} ]\d{{3}}){{1,9}}"
    indian_groups = r"|[1-9]\d?(,\d\d){1,9},\d{3}(?=\.)" if decimal == "." else ""
    integer_part = rf"(\d{{1,400}}|{groups}{indian_groups})"
    magnitude = rf"({integer_part}([{decimal}]\d*)?|[{decimal}]\d+)"
    exponent = rf"([eE][-+{MINUS_SIGN}]?\d{{1,3}})?"
    return re.compile(rf"[-+{MINUS_SIGN}]?({magnitude}{exponent}|[iI]nf(inity)?)")


# By decimal separator: the syntax of a number, and its translation to the syntax of `float`.
NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
FLOAT_TRANSLATIONS = {
    ".": str.maketrans(MINUS_SIGN, "-", f", {GROUP_SEPARATORS}"),
    ",": str.maketrans(f",{MINUS_SIGN}", ".-", f". {GROUP_SEPARATORS}"),
}


def is_number(cell: str) -> bool:
    """Check whether `cell` is one number. With a space, as in "1 234", it may be two."""
    return " " not in cell and bool(list_decimal_separators([cell]))


def are_grouped_decimals(cells: Collection[str]) -> bool:
    """Check whether the cells with spaces are numbers such as "1 234,5"."""
    spaced_cells = [x for x in cells if " " in x]
    has_fractions = any("," in x or "." in x for x in spaced_cells)
    return has_fractions and bool(list_decimal_separators(spaced_cells))


def list_decimal_separators(cells: Collection[str]) -> list[str]:
    """List the decimal separators with which all of `cells` are numbers."""
    return [key for key, pattern in NUMBER_PATTERNS.items() if all(map(pattern.fullmatch, cells))]


def parse_number(cell: str, decimal: str) -> int | float:
    text = cell.translate(FLOAT_TRANSLATIONS[decimal])
    number = float(text)
    if not number.is_integer():
        return number
    return int(number) if abs(number) < 1 << 53 else int(Decimal(text))


def choose_decimal_separator(
    cells: Collection[str], decimal: str | None, default_decimal: str | None
) -> str:
    """Return the decimal separator of `cells`, which are numbers; raise if it is ambiguous.

    `decimal` is the option. `default_decimal` is the convention of the file's format, which
    decides only if no cell has the other separator.
    """
    separators = list_decimal_separators(cells)
    if decimal and decimal not in separators:
        example = next(x for x in cells if not NUMBER_PATTERNS[decimal].fullmatch(x))
        raise InputError(
            f"{example!r} is not a number with {format_option('decimal', decimal)}; give"
            f" {format_option('decimal', separators[0])} if that is its decimal separator."
        )
    if decimal or len(separators) == 1:
        return decimal or separators[0]
    marked_cells = [x for x in cells if "." in x or "," in x]
    if not marked_cells or (default_decimal and all(default_decimal in x for x in marked_cells)):
        return default_decimal or "."
    # 1.234 next to 987 may mean 1234. If every number has a point, only the scale is ambiguous.
    has_hundreds = any(len(x) == 3 and x.isdigit() for x in cells)
    if not (default_decimal or has_hundreds or any("," in x for x in marked_cells)):
        return "."
    raise InputError(
        f"The separator in {marked_cells[0]!r} may be a decimal or a thousands separator: give the"
        f" decimal one, {format_option('decimal', '.')} or {format_option('decimal', ',')}."
    )
