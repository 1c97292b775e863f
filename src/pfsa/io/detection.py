"""Dispatch an input to the reader of its format."""

import re
from dataclasses import replace

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.file_format import FileFormat, detect_format
from pfsa.io.formats import binary
from pfsa.io.formats.biosequences import mask_ambiguity_codes, read_fasta, read_fastq
from pfsa.io.formats.json_arrays import read_json_arrays, reject_nested_objects
from pfsa.io.formats.text import read_text
from pfsa.io.formats.text_structure import reject_headerless_table, strip_comments
from pfsa.io.number_syntax import is_number
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError, ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import SINGLE_COLUMN_DELIMITER, InputSource, NormalizedText, get_head_lines
from pfsa.io.source_types import DataFrame
from pfsa.io.tabular.dialect import (
    CsvDialect,
    detect_dialect,
    detect_headerless_dialect,
)
lazy from pfsa.io.connection import SqlTable
lazy from pfsa.io.formats.abbadingo import read_abbadingo
lazy from pfsa.io.formats.log import read_log
lazy from pfsa.io.formats.ts import read_ts
lazy from pfsa.io.tabular.loaders import (
    is_empty_row_a_gap,
    open_delimited,
    open_frame,
    open_json,
    open_parquet,
)
lazy from pfsa.io.tabular.sequences import read_table
lazy from pfsa.io.tabular.workbook import read_sheet_as_text
lazy from pfsa.io.tabular.xes import read_xes

LOG_TIME_PATTERNS = (
    r".{0,60}\d:\d\d:\d\d",
    r".{0,60}\d\d[ T_-]([01]\d|2[0-3])([.-][0-5]\d){2}",  # 2005-06-03-15.42.50
    r".{0,60}\d\d[-/.]\d\d[ T]\d?\d:\d\d",  # Without seconds.
    r"(.{0,60}\D)?(19|20)?\d\d(0\d|1[0-2])[0-3]\d[ T_-]?([01]\d|2[0-3])([0-5]\d){2}[\s.,Z|\]]",
    r"\W{0,3}1\d{9}(\d{3}|\.\d+)?\b",  # Unix time.
)
LOG_LINE_PATTERN = re.compile(  # A time, then a word.
    rf"({'|'.join(LOG_TIME_PATTERNS)}).{{0,200}}[^\W\d]{{2}}"
)


def read_source(
    source: InputSource, user_options: ReadOptions, schema: ReferenceSchema
) -> ParsedFile:
    """Detect the format of `source` and parse it."""
    file_format = detect_format(source.leading_bytes, source.suffix, user_options, schema)
    match file_format:
        case FileFormat.LOG:
            log_options = replace(user_options, pattern=schema.resolve_pattern(user_options))
            return read_log(
                source.read_text(is_log=True), schema.merge_saved_options(log_options, False)
            )
        case FileFormat.BYTES:
            _reject_table_options(user_options, "raw bytes")
            return binary.read_bytes(source, schema.merge_saved_options(user_options, False))
        case FileFormat.NPY:
            return binary.read_npy(source, _merge_array_options(user_options, schema))
        case FileFormat.WAV:
            return binary.read_wav(source, _merge_array_options(user_options, schema))
        case FileFormat.PARQUET:
            return _read_sql_table(open_parquet(source), user_options, schema)
        case FileFormat.WORKBOOK:
            text, sheet = read_sheet_as_text(source, schema.merge_saved_options(user_options, True))
            return _read_lines(text, True, user_options, schema, f"sheet {sheet!r} of a workbook")
        case FileFormat.XES:
            with source.open_stream() as file:
                return read_xes(file, user_options, schema)
        case _:
            return _read_text_format(source.read_text(), file_format, user_options, schema)


def read_frame(frame: DataFrame, user_options: ReadOptions, schema: ReferenceSchema) -> ParsedFile:
    return _read_sql_table(open_frame(frame), user_options, schema)


def _read_sql_table(
    table: SqlTable, user_options: ReadOptions, schema: ReferenceSchema
) -> ParsedFile:
    return read_table(
        table, schema.merge_table_options(user_options, table.find_column), schema.label_strings
    )


def _merge_array_options(user_options: ReadOptions, schema: ReferenceSchema) -> ReadOptions:
    """Merge the saved options for an array, whose only table option is a column number."""
    _reject_table_options(replace(user_options, column=()), "an array")
    has_column_numbers = any(map(str.isdecimal, schema.read_options.column))
    return schema.merge_saved_options(user_options, is_table=has_column_numbers)


def _read_text_format(
    text: NormalizedText,
    file_format: FileFormat,
    user_options: ReadOptions,
    schema: ReferenceSchema,
) -> ParsedFile:
    if not get_head_lines(text):
        raise NoRowsError("The input is empty.")
    match file_format:
        case FileFormat.LINES | FileFormat.CSV:
            return _read_lines(text, file_format is FileFormat.CSV, user_options, schema)
        case FileFormat.JSONL:
            reject_nested_objects(text, schema.merge_saved_options(user_options, True).column)
            decimal = user_options.decimal or schema.read_options.decimal
            return _read_sql_table(open_json(text, decimal), user_options, schema)
        case FileFormat.TS:
            return read_ts(text, _merge_array_options(user_options, schema))
    _reject_table_options(user_options, file_format)
    options = schema.merge_saved_options(user_options, is_table=False)
    match file_format:
        case FileFormat.FASTA:
            return mask_ambiguity_codes(read_fasta(text, options), schema)
        case FileFormat.FASTQ:
            return mask_ambiguity_codes(read_fastq(text, options), schema)
        case FileFormat.ABBADINGO:
            return read_abbadingo(text, options)
        case FileFormat.JSON:
            return read_json_arrays(text, options)
        case _:
            return read_text(text, options, schema)


def _read_lines(
    text: NormalizedText,
    is_known_table: bool,
    user_options: ReadOptions,
    schema: ReferenceSchema,
    kind: str | None = None,
) -> ParsedFile:
    """Parse `text` as a delimited table if it has a dialect, or else as plain text."""
    table_options = schema.merge_saved_options(user_options, is_table=True)
    text_options = schema.merge_saved_options(user_options, is_table=False)
    if text_options.separator and not table_options.table_options:
        is_known_table &= not _starts_with_symbols(get_head_lines(text), text_options.separator)
    may_be_text = not (is_known_table or table_options.table_options)
    has_column_numbers = table_options.column and all(map(str.isdecimal, table_options.column))
    if may_be_text or (has_column_numbers and not is_known_table):
        text = strip_comments(text)
    has_explicit_unit = may_be_text and (user_options.symbols or text_options.separator)
    dialect = (
        None
        if has_explicit_unit
        else detect_dialect(text, table_options, is_known_table or bool(user_options.table_options))
    )
    if dialect is None:
        dialect = _resolve_headerless_dialect(text, is_known_table, user_options, schema)
    if dialect is None:
        if not (text_options.symbols or schema.label_strings):
            _reject_raw_log(get_head_lines(text))
        return read_text(text, text_options, schema)
    table = open_delimited(
        text, dialect, bool(table_options.columns), kind, is_empty_row_a_gap(table_options)
    )
    return _read_sql_table(table, user_options, schema)


def _resolve_headerless_dialect(
    text: NormalizedText, is_known_table: bool, user_options: ReadOptions, schema: ReferenceSchema
) -> CsvDialect | None:
    """Detect a headerless table if the options need one; raise if the input is ambiguous."""
    column_keys = [
        *schema.read_options.column,
        (schema.read_options.columns or "").replace(":", ""),
    ]
    if user_options.table_options or any(map(str.isdecimal, column_keys)):
        if (dialect := detect_headerless_dialect(text)) is None:
            _reject_table_options(user_options, "text without a header or rows of equal width")
        return dialect
    if is_known_table and not (
        user_options.symbols
        or user_options.separator
        or user_options.label
        or schema.read_options.symbols
    ):
        if _is_header_only(get_head_lines(text)):
            raise NoRowsError(
                f"The table has no rows; {format_option('symbols', 'words')} reads its header as"
                " symbols."
            )
        dialect = detect_headerless_dialect(text)
        if (
            dialect
            and dialect.delimiter not in (SINGLE_COLUMN_DELIMITER, " ")
            and not _has_decimal_commas(text)
        ):
            reject_headerless_table(get_head_lines(text), dialect.delimiter, user_options)
            raise InputError(
                f"The table has no header: give {format_option('column')} with a column number for"
                f" one symbol per row, or {format_option('symbols', 'words')} for one sequence"
                " per row."
            )
    return None


def _reject_raw_log(head: list[str]) -> None:
    if sum(bool(LOG_LINE_PATTERN.match(line)) for line in head) > len(head) / 2:
        raise InputError(
            "The lines have timestamps, like a log: give"
            f" {format_option('symbols', 'templates')}, or extract the events with"
            rf" {format_option('pattern')}, as in '\[(?P<key>\w+)\] (?P<event>\w+)'."
        )


def _starts_with_symbols(head: list[str], separator: str) -> bool:
    """Check whether the first line is a sequence, not a header: its symbols recur."""
    first_row, *rows = ([x.strip() for x in line.split(separator)] for line in head or [""])
    return len(first_row) > 1 and not all(map(set(first_row).isdisjoint, rows))


def _is_header_only(head: list[str]) -> bool:
    cells = re.split(r"[,;\t]", head[0]) if len(head) == 1 else []
    return 1 < len(cells) == len(set(cells)) and not any(map(is_number, cells))


def _has_decimal_commas(text: NormalizedText) -> bool:
    """Check whether two comma-separated columns are one column with decimal commas."""
    head = get_head_lines(text)
    return all(re.fullmatch(r"-?\d+,\d+", line) for line in head) and any(
        re.search(r",0\d|,\d{4}", line) for line in head
    )


def _reject_table_options(user_options: ReadOptions, description: str | None) -> None:
    if user_options.table_options:
        option = format_option(user_options.table_options[0])
        raise InputError(f"{option} needs a table, but the input is {description}.")
