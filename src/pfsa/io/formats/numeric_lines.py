"""Parse text that consists of numbers: ordinary decimals in a kernel, and the rest with DuckDB."""

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import get_missing_tokens
from pfsa.io.formats.tokenizer import LINE_FEED, list_delimiters, split_into_blocks
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import strip_row_padding
from pfsa.io.source import SINGLE_COLUMN_DELIMITER, NormalizedText
lazy from pfsa.io.connection import FILE_PATH_SQL, SqlTable, quote_sql_string

MAX_DIGITS = 19  # The mantissa fits in 64 bits.
MAX_EXACT_MANTISSA = 1 << 53
POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # All are exact.
LOW_BITS = (1 << 11) - 1  # Without these bits, a 64-bit mantissa is an exact double.
VELTKAMP_FACTOR = float((1 << 27) + 1)
ROUNDING_MARGIN = 2.0**-40  # Far above the relative error of a correction term.
DEFERRED = np.inf  # The placeholder for a token that the kernel does not parse.
ZERO = ord("0")
MINUS = ord("-")
PLUS = ord("+")
LOWER_E = ord("e")
SPACE = ord(" ")


def parse_numeric_lines(
    text: NormalizedText, separator: str, decimal: str, options: ReadOptions
) -> tuple[Floats, Ints] | None:
    """Return the numbers and counts that `tokenize_words` would; None if a token is no number."""
    delimiters = list_delimiters(separator)
    is_delimiter = np.isin(np.arange(256), list(delimiters.encode()))
    data = as_readonly(np.frombuffer(text, np.uint8))
    blocks = split_into_blocks(text, delimiters)
    counts = [sum(np.count_nonzero(data[x] == ord(y)) for y in delimiters) for x in blocks]
    values = np.empty(sum(counts))
    block_line_ends = np.empty(max(counts), np.int64)
    block_deferred = np.empty(max(x.stop - x.start for x in blocks), np.uint8)
    line_ends = []
    deferred = bytearray()
    n_values = 0
    for block in blocks:
        n_tokens, n_lines, n_deferred_bytes = _parse_decimals(
            data[block],
            is_delimiter,
            separator in " \n",
            ord(decimal),
            values[n_values:],
            block_line_ends,
            block_deferred,
        )
        if separator != "\n":
            line_ends.append(block_line_ends[:n_lines] + n_values)
        deferred += block_deferred[:n_deferred_bytes].data
        n_values += n_tokens
        report_progress("Parsing the numbers", block.stop / len(text))
    numbers: Floats = values[:n_values]
    lengths = np.diff(np.concatenate(line_ends or [np.array([n_values])]), prepend=0)
    if separator not in " \n":
        stripped, lengths = strip_row_padding(numbers, lengths)
        numbers = np.asarray(stripped)
    if deferred:
        is_deferred = numbers == DEFERRED
        parsed = _parse_deferred_tokens(bytes(deferred), decimal, options)
        if parsed is None or len(parsed) != np.count_nonzero(is_deferred):
            return None
        numbers[is_deferred] = parsed
    return numbers, lengths


def _parse_deferred_tokens(lines: bytes, decimal: str, options: ReadOptions) -> Array | None:
    """Parse one number per line; return None if a line is not numeric or missing."""
    table = SqlTable("numbers", False, lines)
    literals = ", ".join(quote_sql_string(x) for x in sorted(get_missing_tokens(options)) if x)
    try:
        return table.fetch_array(
            f"""SELECT coalesce(x, 'NaN') FROM read_csv({FILE_PATH_SQL}, auto_detect = false,
            header = false, quote = '', delim = '{SINGLE_COLUMN_DELIMITER}', new_line = '\\n',
            columns = {{x: 'DOUBLE'}}, nullstr = [{literals}], decimal_separator = '{decimal}')"""
        )
    except InputError:
        return None


@inner_kernel
def _parse_decimals(
    data: Array,
    is_delimiter: Array,
    skip_empty: bool,
    decimal: int,
    values: Array,
    line_ends: Array,
    deferred: Array,
) -> tuple[int, int, int]:
    """Parse tokens such as -12.5 into `values`, and copy the others to `deferred`, one per line.

    `data` ends with a delimiter. Return the counts of tokens, lines and deferred bytes.
    """
    one = np.uint64(1)
    n_tokens = n_lines = n_deferred_bytes = index = np.uint64(0)
    while index < np.uint64(len(data)):
        while data[index] <= SPACE and not is_delimiter[data[index]]:
            index += one
        start = index
        is_negative = data[index] == MINUS
        index += np.uint64(is_negative)
        integer_start = index
        mantissa, index = _accumulate_digits(data, index, np.uint64(0))
        n_integer_digits = index - integer_start
        index += np.uint64(data[index] == decimal and not is_delimiter[decimal])
        fraction_start = index
        mantissa, index = _accumulate_digits(data, index, mantissa)
        scale = np.int64(index - fraction_start)
        n_digits = np.int64(n_integer_digits) + scale
        if data[index] | SPACE == LOWER_E:  # The bit of SPACE converts to lower case.
            scale, index = _apply_exponent(data, index, scale)
        value = DEFERRED
        is_in_range = 0 < n_digits <= MAX_DIGITS and 0 <= scale < len(POWERS_OF_TEN)
        if is_in_range and is_delimiter[data[index]]:
            value = _divide_exactly(mantissa, POWERS_OF_TEN[np.uint64(scale)])
        if value != DEFERRED:
            values[n_tokens] = value * (1 - 2 * np.int64(is_negative))
            n_tokens += one
        elif not is_delimiter[data[start]]:
            index = start
            while not is_delimiter[data[index]]:
                deferred[n_deferred_bytes] = data[index]
                n_deferred_bytes += one
                index += one
            deferred[n_deferred_bytes] = LINE_FEED
            n_deferred_bytes += one
            values[n_tokens] = DEFERRED
            n_tokens += one
        elif not skip_empty:
            values[n_tokens] = np.nan
            n_tokens += one
        line_ends[n_lines] = n_tokens
        n_lines += np.uint64(data[index] == LINE_FEED)
        index += one
    return int(n_tokens), int(n_lines), int(n_deferred_bytes)


@inner_kernel
def _accumulate_digits(
    data: Array, index: np.uint64, mantissa: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """Append the digits from `index` to `mantissa`; return it and the index after them."""
    while np.uint8(data[index] - ZERO) < 10:
        mantissa = mantissa * np.uint64(10) + np.uint64(data[index] - ZERO)
        index += np.uint64(1)
    return mantissa, index


@inner_kernel
def _apply_exponent(data: Array, index: np.uint64, scale: np.int64) -> tuple[np.int64, np.uint64]:
    """Subtract the exponent at `index` from `scale`, which becomes -1 if it is malformed."""
    sign = data[index + np.uint64(1)]
    start = index + np.uint64(2 if sign in (PLUS, MINUS) else 1)
    exponent, stop = _accumulate_digits(data, start, np.uint64(0))
    if not 0 < np.int64(stop - start) <= 3:
        return np.int64(-1), stop
    return scale + np.int64(exponent) * (1 if sign == MINUS else -1), stop


@inner_kernel
def _divide_exactly(mantissa: np.uint64, power: float) -> float:
    """Return the correctly rounded quotient, or `DEFERRED` if it is too close to a tie."""
    if mantissa <= np.uint64(MAX_EXACT_MANTISSA):  # Both are exact: Clinger's fast path.
        return float(np.int64(mantissa)) / power
    low = mantissa & np.uint64(LOW_BITS)
    high = float(mantissa - low)
    quotient = high / power
    product, product_error = _multiply_exactly(quotient, power)
    correction = (high - product - product_error + float(low)) / power
    result = quotient + correction * (1 - ROUNDING_MARGIN)
    return result if result == quotient + correction * (1 + ROUNDING_MARGIN) else DEFERRED


@inner_kernel
def _multiply_exactly(x: float, y: float) -> tuple[float, float]:
    """Return the rounded product and its rounding error, by Dekker's algorithm."""
    x_high = x * VELTKAMP_FACTOR - (x * VELTKAMP_FACTOR - x)
    y_high = y * VELTKAMP_FACTOR - (y * VELTKAMP_FACTOR - y)
    x_low = x - x_high
    y_low = y - y_high
    product = x * y
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low
