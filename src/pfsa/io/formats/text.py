"""Read plain text with one symbol per character, word or line."""

import re
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from pfsa._utils.arrays import Ints, compute_row_offsets
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import (
    DEFAULT_MISSING_TOKENS,
    detect_decimal_separator,
    parse_class_labels,
    parse_numeric_tokens,
)
from pfsa.io.formats import tokenizer
from pfsa.io.formats.text_structure import (
    reject_grouped_decimals,
    reject_headerless_table,
    reject_inline_comments,
    reject_joined_symbols,
    strip_comments,
)
from pfsa.io.metadata import LazyMetadata
from pfsa.io.number_syntax import is_number
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import (
    LineFormat,
    ParsedFile,
    RawValues,
    find_missing_values,
    strip_row_padding,
)
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import HEAD_SIZE, SINGLE_COLUMN_DELIMITER, NormalizedText, get_head_lines
from pfsa.sequences.factorization import Factorized, take_values
lazy from pfsa.io.formats.numeric_lines import parse_numeric_lines

LONG_LINE_LENGTH = 40
UNIT_NOUNS = {"chars": "character", "words": "word", "lines": "line"}


def read_text(text: NormalizedText, options: ReadOptions, schema: ReferenceSchema) -> ParsedFile:
    text = strip_comments(text)
    head = get_head_lines(text)
    if not head:
        raise InputError("The input contains no symbols.")
    is_unit_known = options.symbols or options.separator or schema.read_options.symbols
    if not (is_unit_known or schema.label_strings):
        reject_inline_comments(head)
        reject_joined_symbols(head)
        reject_grouped_decimals(head)
    unit = "words" if options.separator else options.symbols or _choose_unit(head, options, schema)
    if (
        unit == "words"
        and options.label is None
        and not (options.separator or schema.label_strings)
    ):
        checked_options = replace(options, symbols=options.symbols or schema.read_options.symbols)
        reject_headerless_table(head, detect_separator(head), checked_options)
    values, lengths = tokenize_text(text, head, unit, options)
    lengths = lengths[lengths > 0]
    metadata = LazyMetadata()
    if options.label is not None:
        values, lengths, metadata = _split_class_labels(values, lengths, unit, options)
    if isinstance(values, Factorized) and unit != "chars":
        values = parse_numeric_tokens(values, options)
    is_single_column = lengths.max(initial=0) == 1 and not options.traces and options.label is None
    if options.join_lines or is_single_column:
        lengths = np.array([len(values)])
    return ParsedFile(
        channels={"": values},
        lengths=lengths,
        read_options=replace(options, symbols=unit),
        description=describe_text(unit, len(lengths)),
        metadata=metadata,
        integers_are_labels=unit == "words" and len(lengths) > 1,
        line_format=LineFormat.TEXT,
    )


def describe_text(unit: str, n_sequences: int) -> str:
    description = f"text, one symbol per {UNIT_NOUNS[unit]}"
    return f"{description}, one sequence per line" if n_sequences > 1 else description


def tokenize_text(
    text: NormalizedText, head: list[str], unit: str, options: ReadOptions
) -> tuple[RawValues, Ints]:
    """Return the symbols and their count per line; with `unit="lines"`, one total count."""
    if unit == "chars":
        return tokenizer.tokenize_characters(text)
    separator = "\n" if unit == "lines" else options.separator or detect_separator(head)
    if separator not in list("\n\t ,;"):  # The kernels split at one byte that is not in a number.
        text = text.replace(separator.encode(), SINGLE_COLUMN_DELIMITER.encode())
        head = [line.replace(separator, SINGLE_COLUMN_DELIMITER) for line in head]
        separator = SINGLE_COLUMN_DELIMITER
    if len(text) > HEAD_SIZE and (numbers := _parse_numeric_text(text, head, separator, options)):
        return numbers
    values, lengths = tokenizer.tokenize_words(text, separator)
    if unit == "words":
        return strip_row_padding(values, lengths)
    non_missing = (
        take_values(values, ~find_missing_values(values))
        if None in values.uniques.values()
        else values
    )
    return non_missing, np.array([len(non_missing)])


def detect_separator(lines: list[str]) -> str:
    """Return the delimiter that occurs in most lines and is not punctuation, or else a space."""
    multi_token_lines = [line for line in lines if re.search(r"[\s,;]", line)]
    for delimiter in "\t;,":
        delimited_lines = [line for line in multi_token_lines if delimiter in line]
        if 2 * len(delimited_lines) > len(multi_token_lines) and not _is_punctuation(
            delimiter, delimited_lines
        ):
            return delimiter
    return " "


def _is_punctuation(delimiter: str, lines: list[str]) -> bool:
    """Check whether `delimiter` is part of space-separated words: prose, or decimal commas."""
    fields = _split_tokens(lines, delimiter)
    words = _split_tokens(lines, " ")
    multi_word_fields = [field for field in fields if " " in field]
    is_prose = len(set(multi_word_fields)) > 0.8 * len(fields) or len(words) > 5 * len(fields)
    return bool(multi_word_fields) and (
        is_prose or (delimiter == "," and all(map(is_number, words)))
    )


def _split_tokens(lines: list[str], separator: str) -> list[str]:
    rows = (line.split(None if separator == " " else separator) for line in lines)
    return [word.strip() for words in rows for word in words if word.strip()]


def _choose_unit(head: list[str], options: ReadOptions, schema: ReferenceSchema) -> str:
    """Choose the symbol unit from the model's options and alphabet, or else from the text."""
    detected_unit = _detect_unit(head, options)
    candidates = [
        unit for unit in (schema.read_options.symbols, detected_unit) if unit in UNIT_NOUNS
    ]
    if " " in schema.label_strings and not schema.read_options.symbols:
        candidates.insert(0, "chars")
    if schema.label_strings and options.label is None:
        tokens_by_unit = {
            "words": _split_tokens(head, detect_separator(head)),
            "lines": head,
            "chars": "".join(head),
        }
        known_tokens = schema.label_strings.union(options.missing)
        fallbacks = ["lines", "words"]
        if all(len(x) == 1 for x in schema.label_strings):
            fallbacks.insert(0, "chars")
        candidates = [
            x for x in candidates + fallbacks if known_tokens.issuperset(tokens_by_unit[x])
        ] + candidates
        candidates.append(fallbacks[0])
    elif schema.is_numeric and detected_unit in ("words", "lines"):
        return detected_unit
    if not candidates:
        raise InputError(
            f"A short line such as {head[0][:LONG_LINE_LENGTH]!r} may be one symbol (give"
            f" {format_option('symbols', 'lines')}) or a sequence of characters (give"
            f" {format_option('symbols', 'chars')})."
        )
    return candidates[0]


def _detect_unit(head: list[str], options: ReadOptions) -> str | None:
    """Infer the symbol unit from the first lines; return None if it is ambiguous."""
    if options.label is not None:
        return "words"
    max_length = max(map(len, head))
    numbers = [line for line in head if is_number(line)]
    non_numeric_lines = set(head) - set(numbers) - DEFAULT_MISSING_TOKENS - set(options.missing)
    if len(head) > 1 and median(map(len, head)) < LONG_LINE_LENGTH:
        if all(len(line) == 1 or line in options.missing for line in head):
            return "lines"
        if numbers and len(non_numeric_lines) <= len(set(numbers)) / 10:
            return "lines" if options.requests_numeric or _is_numeric_column(numbers) else None
    n_delimited = sum(bool(re.search(r"[\s,;]", line)) for line in head)
    if n_delimited > len(head) / 10:
        return "words"
    if len(head) == 1 or options.join_lines or median(map(len, head)) >= LONG_LINE_LENGTH:
        return "chars"
    return "words" if n_delimited and max_length > 1 else None


def _is_numeric_column(numbers: list[str]) -> bool:
    """Check that lines of one number each cannot equally be short sequences of digits."""
    if all(re.fullmatch(r"[01],[01]", number) for number in numbers):
        return False
    if not all(map(str.isdigit, numbers)):
        return True
    is_zero_padded = any(number[0] == "0" and len(number) > 1 for number in numbers)
    has_few_digits = len(set("".join(numbers))) <= 4 and len(set(numbers)) > 4
    return not is_zero_padded and not (has_few_digits and max(map(len, numbers)) > 2)


def _parse_numeric_text(
    text: NormalizedText, head: list[str], separator: str, options: ReadOptions
) -> tuple[RawValues, Ints] | None:
    """Parse numbers too varied to factorize; return None if any token is not numeric."""
    head_tokens = _split_tokens(head, separator)[:2000]
    if len(head) == 1:  # The line, and so its last token, may be truncated.
        head_tokens = head_tokens[:-1]
    decimal_separator = detect_decimal_separator(head_tokens, options)
    if not decimal_separator:
        return None
    return parse_numeric_lines(text, separator, decimal_separator, options)


def _split_class_labels(
    values: RawValues, lengths: Ints, unit: str, options: ReadOptions
) -> tuple[RawValues, Ints, LazyMetadata]:
    """Split off the first or last word of each line as its class label."""
    if options.label not in ("1", "-1") or unit != "words" or options.join_lines:
        raise InputError(
            f"In lines of words, {format_option('label')} is 1 for the first word or -1 for the"
            " last."
        )
    label_indices = compute_row_offsets(lengths) + (0 if options.label == "1" else lengths - 1)
    is_symbol = np.ones(len(values), np.bool_)
    is_symbol[label_indices] = False
    labels = take_values(values, label_indices)
    return (
        take_values(values, is_symbol),
        lengths - 1,
        LazyMetadata(labels=partial(parse_class_labels, labels)),
    )
