"""Find what is not a symbol in plain text: comments, separators, and the columns of a table."""

import re
from itertools import pairwise

from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS
from pfsa.io.number_syntax import (
    are_grouped_decimals,
    is_number,
    list_decimal_separators,
    parse_number,
)
from pfsa.io.options import ReadOptions
from pfsa.io.source import NormalizedText, get_head_lines

HASH_LINE_PATTERN = re.compile(rb"\n[ \t]*+#(?!N/A|DIV/0|VALUE!|NUM!|REF!)[^\n]*")  # Not Excel's.
INLINE_COMMENT_PATTERN = re.compile(r"[ \t]#+ (?=\w)")
WORD_SEPARATOR_PATTERN = re.compile(r"[\s,;]+")
MAX_SAMPLE_LENGTH = 1000  # The characters inspected per line.
MIN_INDEX_ROWS = 8  # Fewer numbers may increase by chance.
MAX_TABLE_COLUMNS = 8  # Longer rows are sequences, even if the first values increase.
SEPARATOR_PATTERN = re.compile(r"\s*(-+>|=>|>|→|\||(?<=\w)-(?=\w))\s*")
FIELD_PATTERN = re.compile(r"\w[\w .-]*")


def strip_comments(text: NormalizedText) -> NormalizedText:
    """Remove the lines that start with #, with a warning, unless # is part of the symbols."""
    if b"#" not in text:
        return text
    text_after_newline = b"\n" + text
    hash_lines = HASH_LINE_PATTERN.findall(text_after_newline)
    body = HASH_LINE_PATTERN.sub(b"", text_after_newline)[1:] if hash_lines else b""
    if not (data_lines := get_head_lines(body)):
        return text
    candidates = get_head_lines(b"".join(hash_lines) + b"\n")
    is_preamble = get_head_lines(text)[: len(candidates)] == candidates
    if not _are_comments(candidates, data_lines, is_preamble):
        return text
    warn_user(
        f"Skipped {format_count(len(hash_lines), 'comment line')}; the first is"
        f" {candidates[0][:60]!r}."
    )
    return body


def _are_comments(candidates: list[str], data_lines: list[str], is_preamble: bool) -> bool:
    vocabulary = set(WORD_SEPARATOR_PATTERN.split(" ".join(data_lines)))
    rows = [WORD_SEPARATOR_PATTERN.split(line) for line in candidates]
    words = [word for row in rows for word in row[1:]]
    if sum(word not in vocabulary for word in words) > len(words) / 2:
        return True
    if any("#" in line for line in data_lines) or set(candidates) == {"#"}:
        return False
    return is_preamble or bool(words) or all(map(is_number, vocabulary))


def reject_inline_comments(head: list[str]) -> None:
    """Reject lines such as "a b # second run", where the words after # occur nowhere before one."""
    rows = [INLINE_COMMENT_PATTERN.split(line, maxsplit=1) for line in head]
    if not (comments := [row[1] for row in rows if len(row) > 1]):
        return
    vocabulary = set(WORD_SEPARATOR_PATTERN.split(" ".join(row[0] for row in rows)))
    words = WORD_SEPARATOR_PATTERN.split(" ".join(comments))
    if sum(word not in vocabulary for word in words) > len(words) / 2:
        raise InputError(
            f"{f'# {comments[0]}'[:40]!r} may be a comment (delete the comments) or symbols (give"
            f" {format_option('symbols', 'words')})."
        )


def reject_joined_symbols(head: list[str]) -> None:
    """Reject lines such as "a > b > a" or "A-A-B", whose separator would become a symbol."""
    lines = [line[:MAX_SAMPLE_LENGTH] for line in head]
    separators = [x for line in lines for x in SEPARATOR_PATTERN.findall(line)]
    if not separators:
        return
    separator = min(separators, key=lambda x: x == "-")  # A hyphen may be part of a symbol.
    rows = [[x.strip() for x in line.strip(separator).split(separator)] for line in lines]
    fields = [field for row in rows for field in row]
    is_joined = len(fields) >= 1.5 * len(rows) and all(map(FIELD_PATTERN.fullmatch, fields))
    if separator == "-":
        is_joined &= max(map(len, rows)) > 2 and len(set(fields)) < len(fields)
        is_joined &= not any(" " in field for field in fields)
    if is_joined:
        raise InputError(
            f"In {lines[0][:40]!r}, {separator!r} may separate the symbols (give"
            f" {format_option('separator', separator)}) or be part of the data (give"
            f" {format_option('symbols')})."
        )


def reject_grouped_decimals(head: list[str]) -> None:
    if are_grouped_decimals(head):
        example = next(line for line in head if " " in line)
        raise InputError(
            f"The line {example!r} may be one number (give {format_option('symbols', 'lines')}) or"
            f" several (give {format_option('symbols', 'words')})."
        )


def reject_headerless_table(head: list[str], separator: str, options: ReadOptions) -> None:
    """Reject rows of equal width with a column of times or indices, or of text beside decimals."""
    rows = [[x.strip() for x in line.split(separator.strip(" ") or None)] for line in head]
    n_columns = len(rows[0])
    if len(rows) < 2 or n_columns < 2 or any(len(row) != n_columns for row in rows):
        return
    missing_tokens = {"", *DEFAULT_MISSING_TOKENS, *options.missing}
    columns = [[x for x in column if x not in missing_tokens] for column in zip(*rows, strict=True)]
    text_columns = [i for i, x in enumerate(columns, 1) if x and not any(map(is_number, x))]
    number_columns = [x for x in columns if x and all(map(is_number, x))]
    if not number_columns or len(text_columns) + len(number_columns) < n_columns:
        return
    has_decimals = not all(x.lstrip("-").isdigit() for x in number_columns[0])
    has_mixed_types = text_columns and has_decimals and not (options.symbols and options.numbers)
    has_index = n_columns <= MAX_TABLE_COLUMNS and _is_increasing(columns[0])
    if has_mixed_types or (has_index and not options.symbols):
        column = text_columns[-1] if text_columns else n_columns
        advice = f"give {format_option('column', column)} for one symbol per row from that column"
        # Two numbers beside a label are more likely its start and end than a series.
        is_series_per_row = len(number_columns) > 2 and not any(map(_is_increasing, number_columns))
        if not has_mixed_types:
            advice += f", or {format_option('symbols', 'words')} if each row is a sequence"
        elif text_columns in ([1], [n_columns]) and is_series_per_row:
            label = 1 if column == 1 else -1
            advice += (
                f", or {format_option('label', label)} if it is the class of each row's values"
            )
        raise InputError(f"The text is a table without a header: {advice}.")


def _is_increasing(cells: list[str]) -> bool:
    separators = list_decimal_separators(cells)
    if len(cells) < MIN_INDEX_ROWS or not separators:
        return False
    return all(x < y for x, y in pairwise(parse_number(cell, separators[0]) for cell in cells))
