"""Split text into characters, words or fields, with no Python loop over the symbols."""

import re
from collections import defaultdict
from itertools import count, pairwise

import numpy as np

from pfsa._utils.arrays import Array, Ints, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa._utils.progress import report_progress
from pfsa._utils.threads import map_in_threads
from pfsa.io.source import NormalizedText
from pfsa.sequences.factorization import Factorized, factorize_values

TOKENIZER_BLOCK_SIZE = 1 << 21
BLANKS = " \t\v\f"
LINE_FEED = 10
MAX_COLLISION_FREE_BYTES = 7  # Tokens this short have equal hashes only if they are equal.
POLYNOMIAL_HASH_BASE = 257
FIBONACCI_HASH_MULTIPLIER = 0x9E3779B97F4A7C15

# The columns of `entries`, which has one row per unique token.
HASH_COLUMN = 0
START_COLUMN = 1
LENGTH_COLUMN = 2


def tokenize_characters(text: NormalizedText) -> tuple[Factorized, Ints]:
    """Return the characters of the stripped lines, and their count per line."""
    if any(blank.encode() in text for blank in BLANKS):
        text = b"\n".join(map(bytes.strip, text.split(b"\n")))
    joined = text.replace(b"\n", b"")
    if text.isascii():
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == LINE_FEED)
        return factorize_ascii(joined), np.diff(ends, prepend=-1) - 1
    lengths = np.fromiter(map(len, text.decode().split("\n")[:-1]), np.int64)
    return factorize_values(joined.decode()), lengths


def factorize_ascii(text: bytes) -> Factorized:
    factorized = factorize_values(text)
    return Factorized(factorized.codes, {code: chr(code) for code in factorized.uniques})


def tokenize_words(text: NormalizedText, separator: str = " ") -> tuple[Factorized, Ints]:
    """Return the tokens between separators, and their count per line.

    A space as `separator` matches any run of blanks. With another separator, tokens are stripped
    and an empty one is None. With a line feed, each line is one token.
    """
    delimiters = list_delimiters(separator)
    is_delimiter = np.isin(np.arange(256), list(delimiters.encode()))
    token_to_code: dict[bytes, int] = defaultdict(count().__next__)
    blocks = split_into_blocks(text, delimiters)
    results = map_in_threads(
        lambda block: _tokenize_block(text, block, is_delimiter, separator == " "), blocks
    )
    codes = []
    line_ends = []
    n_tokens = 0
    for block, (block_codes, block_uniques, block_line_ends) in zip(blocks, results, strict=True):
        mapping = np.fromiter(
            map(token_to_code.__getitem__, block_uniques), np.uint32, len(block_uniques)
        )
        dtype = np.uint8 if len(token_to_code) <= 256 else np.uint32
        codes.append(mapping.astype(dtype).take(block_codes))
        if separator != "\n":
            line_ends.append(block_line_ends + np.int64(n_tokens))
        n_tokens += len(block_codes)
        report_progress("Splitting the text", block.stop / len(text))
    uniques = {
        code: _strip_quotes(token.decode().strip(BLANKS)) or None
        for token, code in token_to_code.items()
    }
    lengths = np.diff(np.concatenate(line_ends or [np.array([n_tokens])]), prepend=0)
    return Factorized(np.concatenate(codes), uniques), lengths


def list_delimiters(separator: str) -> str:
    """Return the characters that end a token."""
    return {" ": f"\n{BLANKS}", "\n": "\n"}.get(separator, f"\n{separator}")


def _strip_quotes(token: str) -> str:
    return token[1:-1] if len(token) > 2 and token[0] == token[-1] == '"' else token


def split_into_blocks(text: NormalizedText, delimiters: str) -> list[slice]:
    """Split `text` into blocks of about `TOKENIZER_BLOCK_SIZE` bytes that end at a delimiter."""
    pattern = re.compile(f"[{re.escape(delimiters)}]".encode())
    boundaries = [0]
    while boundaries[-1] < len(text):
        match = pattern.search(text, boundaries[-1] + TOKENIZER_BLOCK_SIZE)
        boundaries.append(match.end() if match else len(text))
    return [slice(*bounds) for bounds in pairwise(boundaries)]


def _tokenize_block(
    text: NormalizedText, block: slice, is_delimiter: Array, skip_empty: bool
) -> tuple[Array, list[bytes], Array]:
    """Return a block's codes, its unique tokens, and the token count at each line end."""
    max_tokens = min(block.stop - block.start, TOKENIZER_BLOCK_SIZE + 1)
    codes, line_ends = np.empty((2, max_tokens), np.uint32)
    slots = np.zeros(1 << max_tokens.bit_length(), np.uint32)
    entries = np.empty((max_tokens, 3), np.uint64)
    data = as_readonly(np.frombuffer(text, np.uint8)[block])
    n_tokens, n_uniques, n_lines = _factorize_tokens(
        data, is_delimiter, skip_empty, slots, entries, codes, line_ends
    )
    starts = entries[:n_uniques, START_COLUMN] + np.uint64(block.start)
    stops = starts + entries[:n_uniques, LENGTH_COLUMN]
    bounds = map(slice, starts.tolist(), stops.tolist(), strict=True)
    return codes[:n_tokens], list(map(text.__getitem__, bounds)), line_ends[:n_lines]


@inner_kernel
def _factorize_tokens(
    data: Array,
    is_delimiter: Array,
    skip_empty: bool,
    slots: Array,
    entries: Array,
    codes: Array,
    line_ends: Array,
) -> tuple[int, int, int]:
    """Code the tokens in order of first appearance, with a linear-probing hash table.

    A nonzero value in `slots` is a row of `entries`, plus 1.
    """
    one = np.uint64(1)
    mask = np.uint64(len(slots) - 1)
    n_tokens = n_uniques = n_lines = np.uint64(0)
    start = np.uint64(0)
    digest = np.uint64(0)
    for index in range(np.uint64(len(data))):
        byte = data[np.uint64(index)]
        if not is_delimiter[byte]:
            digest = digest * np.uint64(POLYNOMIAL_HASH_BASE) + np.uint64(byte)
            continue
        length = np.uint64(index) - start
        if length or not skip_empty:
            slot = (digest * np.uint64(FIBONACCI_HASH_MULTIPLIER)) >> np.uint64(40) & mask
            while slots[slot]:
                code = np.uint64(slots[slot]) - one
                is_equal = (
                    entries[code, HASH_COLUMN] == digest and entries[code, LENGTH_COLUMN] == length
                )
                if is_equal and length > MAX_COLLISION_FREE_BYTES:
                    for i in range(length):
                        offset = np.uint64(i)
                        is_equal &= (
                            data[entries[code, START_COLUMN] + offset] == data[start + offset]
                        )
                if is_equal:
                    break
                slot = (slot + one) & mask
            else:
                code = n_uniques
                entries[code, HASH_COLUMN] = digest
                entries[code, START_COLUMN] = start
                entries[code, LENGTH_COLUMN] = length
                n_uniques += one
                slots[slot] = n_uniques
            codes[n_tokens] = code
            n_tokens += one
        if byte == LINE_FEED:
            line_ends[n_lines] = n_tokens
            n_lines += one
        start = np.uint64(index) + one
        digest = np.uint64(0)
    return int(n_tokens), int(n_uniques), int(n_lines)
