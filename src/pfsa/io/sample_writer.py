"""Write generated sequences in a format that `pfsa.read` reads back unchanged."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from pfsa._utils.arrays import Array
from pfsa._utils.progress import log_info
from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS, MAX_INTEGER_LABELS
from pfsa.sequences.symbol_table import SymbolTable

PLAIN_TOKEN_PATTERN = re.compile(r"[^\W\d][\w.:/-]*|0|-?[1-9]\d*")
BATCH_SIZE = 1 << 20


def write_sample(
    sample: Array | list[Array], symbol_table: SymbolTable, file: TextIO, as_json: bool = False
) -> None:
    """Write one stream or a list of traces as bytes, text, Abbadingo or JSON Lines."""
    sequences = sample if isinstance(sample, list) else [sample]
    separator = None if as_json else _choose_separator(symbol_table, len(sample))
    if symbol_table.read_options.get("symbols") == "bytes" and not (as_json or file.isatty()):
        file.buffer.writelines(sequence.astype("u1").tobytes() for sequence in sequences)
    elif separator is None:
        for sequence in sequences:
            record = {"symbols": sequence.tolist(), "trace": symbol_table.traces}
            print(json.dumps(record), file=file)
    elif symbol_table.traces:
        log_info(
            "The first line has the trace count and the alphabet size;"
            " each other line starts with the length of its trace."
        )
        print(len(sequences), len(symbol_table.alphabet), file=file)
        for trace in sequences:
            file.write(" ".join(map(str, [len(trace), *trace.tolist()])) + "\n")
    else:
        file.writelines(_format_stream(sequences[0], separator))


def _choose_separator(symbol_table: SymbolTable, sample_size: int) -> str | None:
    """Return the separator between symbols, or None if plain text would not round-trip."""
    tokens = [str(label) for label in symbol_table.alphabet]
    is_plain = all(
        PLAIN_TOKEN_PATTERN.fullmatch(token) and token not in DEFAULT_MISSING_TOKENS
        for token in tokens
    )
    has_conflicting_options = symbol_table.bins or symbol_table.read_options.keys() & {
        "label",
        "pattern",
    }
    if not is_plain or len(set(tokens)) < len(tokens) or has_conflicting_options or sample_size < 3:
        return None
    if symbol_table.traces:
        return " "
    if len(tokens) > MAX_INTEGER_LABELS and sum(x.lstrip("-").isdigit() for x in tokens) > 10:
        return None
    return "" if symbol_table.has_single_character_labels else " "


def _format_stream(symbols: Array, separator: str) -> Iterator[str]:
    for start in range(0, len(symbols), BATCH_SIZE):
        batch = symbols[start : start + BATCH_SIZE]
        if separator:
            yield (separator if start else "") + separator.join(map(str, batch.tolist()))
        else:
            is_digit = batch.dtype.kind == "i"
            code_points = batch.astype("<u4") + ord("0") if is_digit else batch.astype("<U1")
            yield code_points.tobytes().decode("utf-32-le")
    yield "\n"
