"""Infer whether the tokens and cells of a file are categorical, numeric or missing."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.io.dataset import ChannelValues, decode_values
from pfsa.io.number_syntax import (
    choose_decimal_separator,
    is_number,
    list_decimal_separators,
    parse_number,
)
from pfsa.io.options import DEFAULT_BINS, BinsLike, ReadOptions
from pfsa.sequences.encoding import convert_to_floats
from pfsa.sequences.factorization import Factorized, factorize_values
from pfsa.sequences.symbol_table import as_label

MAX_INTEGER_LABELS = 32
SCAN_BLOCK_SIZE = 1 << 16
DEFAULT_MISSING_TOKENS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", r"\N"}
)
ACCOUNTING_NEGATIVE_PATTERN = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")
ZERO_PADDED_PATTERN = re.compile(r"0\d+")


def is_numeric_data(
    values: Factorized | Array, numbers: str | None, integers_are_labels: bool = True
) -> bool:
    """Decide between numeric and categorical: by `numbers`, or else by a fractional value.

    Without `integers_are_labels`, over `MAX_INTEGER_LABELS` distinct integers are ambiguous.
    """
    if numbers is not None:
        return numbers == "measurements"
    if not isinstance(values, Factorized) and values.dtype.kind == "f":
        blocks = (values[i : i + SCAN_BLOCK_SIZE] for i in range(0, len(values), SCAN_BLOCK_SIZE))
        has_fractions = any((np.floor(block) < block).any() for block in blocks)
        if has_fractions or integers_are_labels:
            return has_fractions
    distinct = {x for x in factorize_values(values).uniques.values() if x is not None and x == x}
    if any(isinstance(x, float | np.floating) and not x.is_integer() for x in distinct):
        return True
    is_ambiguous = not integers_are_labels and len(distinct) > MAX_INTEGER_LABELS
    if is_ambiguous and all(isinstance(x, Real) for x in distinct):
        raise InputError(
            f"The {len(distinct):,} distinct integers may be numeric values (give"
            f" {format_option('bins')} or {format_option('numbers', 'measurements')}) or ids (give"
            f" {format_option('numbers', 'labels')})."
        )
    return False


def resolve_bins(options: ReadOptions) -> BinsLike:
    """Return `options.bins`, or else `DEFAULT_BINS` with a warning."""
    if options.bins is not None:
        return options.bins
    warn_user(
        f"The values are numeric, so they are discretised into {DEFAULT_BINS} bins;"
        f" {format_option('bins')} sets the number."
    )
    return DEFAULT_BINS


def detect_decimal_separator(
    cells: Collection[str], options: ReadOptions, default_decimal: str | None = None
) -> str | None:
    """Return the decimal separator if `cells` are numbers too varied to factorize, else None."""
    numbers = set(cells) - get_missing_tokens(options)
    if options.numbers == "labels" or len(numbers) <= MAX_INTEGER_LABELS:
        return None
    if not options.requests_numeric and all(x.lstrip("-").isdigit() for x in numbers):
        return None
    with suppress(InputError):  # A later cell may resolve the ambiguity.
        if list_decimal_separators(numbers):
            return choose_decimal_separator(numbers, options.decimal, default_decimal)
    return None


def get_missing_tokens(options: ReadOptions) -> set[str]:
    """Return the tokens that denote a missing value in numeric data."""
    return {*DEFAULT_MISSING_TOKENS, *options.missing}


def _mask_missing_values(cells: Factorized, missing_values: Collection[Any]) -> Factorized:
    """Replace the values in `missing_values` with None."""
    return Factorized(
        cells.codes, {code: None if x in missing_values else x for code, x in cells.uniques.items()}
    )


def mask_default_missing_tokens(cells: Factorized, options: ReadOptions) -> Factorized:
    """Treat `DEFAULT_MISSING_TOKENS` as missing, unless `options.missing` is set."""
    if options.missing:
        return cells
    if tokens := sorted(DEFAULT_MISSING_TOKENS.intersection(cells.uniques.values())):
        warn_user(
            f"Read {' and '.join(tokens)} as missing; with {format_option('missing')}, only the"
            " tokens given are missing."
        )
    return _mask_missing_values(cells, tokens)


def parse_numeric_tokens(
    cells: Factorized, options: ReadOptions, default_decimal: str | None = None
) -> Factorized:
    """Parse the string cells as numbers if all of them are numeric."""
    cells = _mask_missing_values(cells, options.missing)
    texts = _list_text_tokens(cells)
    if not texts or not list_decimal_separators(texts):
        _reject_non_numeric_tokens(texts, options)
        return cells
    if not (options.requests_numeric or options.decimal):
        if options.numbers == "labels" and any(set(x) & set(", ") for x in texts):
            return cells
        _reject_space_grouped_integers(texts)
    default_decimal = "." if options.numbers == "labels" else default_decimal
    decimal = choose_decimal_separator(texts, options.decimal, default_decimal)
    numbers: dict[Any, Any] = {text: parse_number(text, decimal) for text in texts}
    are_integers = all(isinstance(number, int) for number in numbers.values())
    are_identifiers = (
        any(map(ZERO_PADDED_PATTERN.fullmatch, texts))
        if are_integers
        else options.numbers == "labels"
    )
    if are_identifiers and not options.requests_numeric:
        return cells
    numbers |= dict.fromkeys(DEFAULT_MISSING_TOKENS)
    return Factorized(cells.codes, {code: numbers.get(x, x) for code, x in cells.uniques.items()})


def resolve_value_type(
    values: Factorized | Array, options: ReadOptions, integers_are_labels: bool
) -> ChannelValues:
    """Mask the missing values, and convert `values` to labels or floats by `is_numeric_data`."""
    missing_numbers = [
        parse_number(x, options.decimal if options.decimal in separators else separators[0])
        for x in options.missing
        if (separators := list_decimal_separators([x]))
    ]
    numbers = "measurements" if options.requests_numeric else options.numbers
    if not isinstance(values, Factorized):
        is_number_array = values.dtype.kind in ("iuf" if numbers else "f")
        if is_number_array and is_numeric_data(values, numbers):
            return _convert_array_to_floats(values, missing_numbers)
    cells = _mask_missing_values(factorize_values(values), {*missing_numbers, *options.missing})
    if is_numeric_data(cells, numbers, integers_are_labels):
        return _convert_cells_to_floats(parse_numeric_tokens(cells, options))
    to_label = _format_label if numbers and is_numeric_data(cells, None) else as_label
    return Factorized(cells.codes, {code: to_label(x) for code, x in cells.uniques.items()})


def warn_of_similar_labels(labels: Iterable[Any]) -> None:
    """Warn of labels that differ only in case, Unicode width or a trailing full stop."""
    normalized_to_label: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and len(label) > 2:
            first_label = normalized_to_label.setdefault(
                unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
            )
            if first_label != label:
                warn_user(f"{first_label!r} and {label!r} are read as two symbols.")
                return


def parse_class_labels(cells: Factorized | Array) -> Array:
    """Parse cells that identify classes or groups as labels."""
    options = ReadOptions(numbers="labels")
    values = parse_numeric_tokens(factorize_values(cells), options)
    return decode_values(resolve_value_type(values, options, integers_are_labels=True))


def _list_text_tokens(cells: Factorized) -> list[str]:
    return [
        x for x in cells.uniques.values() if isinstance(x, str) and x not in DEFAULT_MISSING_TOKENS
    ]


def _reject_space_grouped_integers(texts: list[str]) -> None:
    example = next((x for x in texts if " " in x), None)
    if example and not any(set(x) & set(".,") for x in texts):
        raise InputError(
            f"{example!r} may be one number (give {format_option('numbers', 'measurements')}) or"
            f" several symbols (give {format_option('symbols', 'words')})."
        )


def _reject_non_numeric_tokens(texts: list[str], options: ReadOptions) -> None:
    """Reject a few non-numeric tokens among numbers, which would make all of them labels."""
    if options.numbers == "labels":
        return
    non_numeric_tokens = [text for text in texts if not list_decimal_separators([text])]
    if non_numeric_tokens and all(map(ACCOUNTING_NEGATIVE_PATTERN.fullmatch, non_numeric_tokens)):
        raise InputError(
            f"{non_numeric_tokens[0]!r} is a non-numeric token that may be a negative number: write"
            f" it with a leading minus sign, or give {format_option('numbers', 'labels')} if the"
            " values are categorical."
        )
    if len(non_numeric_tokens) > len(texts) / 4:
        return
    if texts and not non_numeric_tokens:
        raise InputError("Some numbers have a decimal point and some a decimal comma.")
    if len(texts) > MAX_INTEGER_LABELS or any(
        set(x) & set(".,") for x in set(texts) - set(non_numeric_tokens)
    ):
        raise InputError(
            f"{_describe_non_numeric_tokens(non_numeric_tokens)};"
            f" {format_option('numbers', 'labels')} is only for numbers that are ids."
        )


def _describe_non_numeric_tokens(tokens: list[str]) -> str:
    """Suggest `missing` only for tokens without a value, unlike "<0.5" or "12 kg"."""
    with_digits = [x for x in tokens if re.search(r"(?<![#/])\d", x)]  # Excel writes #DIV/0!.
    remedy = (
        "correct it in the file"
        if with_digits
        else f"give it to {format_option('missing')} if it denotes a missing value"
    )
    return f"{(with_digits or tokens)[0][:40]!r} is a non-numeric token among numbers: {remedy}"


def _convert_cells_to_floats(cells: Factorized) -> Floats:
    if texts := _list_text_tokens(cells):
        tokens = [text for text in texts if not is_number(text)] or texts
        raise InputError(
            f"The data must be numeric, but {tokens[0][:40]!r} is not a number"
            f" ({format_option('missing')} sets the tokens for missing values)."
        )
    return convert_to_floats(_mask_missing_values(cells, DEFAULT_MISSING_TOKENS))


def _convert_array_to_floats(values: Array, missing_values: list[Any]) -> Floats:
    if missing_values:
        return np.where(np.isin(values, missing_values), np.nan, values)
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def _format_label(value: Any) -> str | None:
    return None if value is None or value != value else str(value).removesuffix(".0")
