"""Generate standalone source code for a predictor. Labels appear only as escaped literals."""

import hashlib
import json
import re
from functools import partial

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.sequences.symbol_table import SymbolTable

DEFAULT_PREFIX = "predictor"

PYTHON_TEMPLATE = '''"""A {n_states}-state predictor, written by pfsa.

Start in state 0. Call guess(state), and then state = advance(state, the symbol seen).
"""
{notes}
SYMBOLS = {symbols}
GUESS = {guess}
NEXT = [
{rows}
]
COLUMN = {{symbol: column for column, symbol in enumerate(SYMBOLS)}}


def guess(state):
    return SYMBOLS[GUESS[state]]


def advance(state, symbol):
    return NEXT[state][COLUMN[symbol]] if symbol in COLUMN else 0
'''

C_TEMPLATE = """\
// A {n_states}-state predictor, written by pfsa. A symbol is an index into {macro}_LABELS.
// Start in state 0. Call {prefix}_guess(state), and then
// state = {prefix}_advance(state, the symbol seen).
{notes}
#ifndef PFSA_{macro}_CHECKSUM
#define PFSA_{macro}_CHECKSUM {checksum}

#include <stdint.h>

enum {{ {macro}_STATES = {n_states}, {macro}_SYMBOLS = {n_symbols} }};

static const char *const {macro}_LABELS[{macro}_SYMBOLS] = {{{symbols}}};
static const {guess_type} {macro}_GUESS[{macro}_STATES] = {{{guess}}};
static const {state_type} {macro}_NEXT[{macro}_STATES][{macro}_SYMBOLS] = {{
{rows}
}};

static inline const char *{prefix}_label(unsigned symbol) {{ return {macro}_LABELS[symbol]; }}

static inline unsigned {prefix}_guess(unsigned state) {{ return {macro}_GUESS[state]; }}

static inline unsigned {prefix}_advance(unsigned state, unsigned symbol) {{
    return symbol < {macro}_SYMBOLS ? {macro}_NEXT[state][symbol] : 0;
}}

#elif PFSA_{macro}_CHECKSUM != {checksum}
#error "Two different predictors have the prefix {prefix}: export one with another prefix."
#endif
"""


def generate_python_module(symbol_table: SymbolTable, next_state: Ints, predictions: Ints) -> str:
    return PYTHON_TEMPLATE.format(
        n_states=len(predictions),
        notes=_format_notes(symbol_table, "#"),
        symbols=ascii([*symbol_table.alphabet, None][: symbol_table.n_events]),
        guess=predictions.tolist(),
        rows="\n".join(f"    {row}," for row in next_state.tolist()),
    )


def check_prefix(prefix: object) -> str:
    """Return `prefix` if it is a C identifier. C reserves those with a leading underscore."""
    if isinstance(prefix, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        return prefix
    raise InputError(
        f"{format_option('prefix')} must be an ASCII letter followed by letters, digits or"
        f" underscores, not {prefix!r}."
    )


def generate_c_header(
    symbol_table: SymbolTable, next_state: Ints, predictions: Ints, prefix: str
) -> str:
    labels = [*symbol_table.alphabet, ""][: symbol_table.n_events]
    format_header = partial(
        C_TEMPLATE.format,
        prefix=check_prefix(prefix),
        macro=prefix.upper(),
        n_states=len(predictions),
        n_symbols=symbol_table.n_events,
        notes=_format_notes(symbol_table, "//"),
        symbols=", ".join(_format_c_string(str(label)) for label in labels),
        guess=", ".join(map(str, predictions)),
        guess_type=_select_c_type(symbol_table.n_events),
        state_type=_select_c_type(len(predictions)),
        rows="\n".join(f"    {{{', '.join(map(str, row))}}}," for row in next_state),
    )
    # The include guard holds the checksum, so only an identical header is skipped.
    checksum = hashlib.sha256(format_header(checksum="").encode()).hexdigest()[:15]
    return format_header(checksum=f"0x{checksum}")


def _format_notes(symbol_table: SymbolTable, comment_marker: str) -> str:
    notes = []
    if symbol_table.traces:
        notes.append("The last symbol is the end of a trace.")
    if symbol_table.bins:
        bins_json = json.dumps(symbol_table.bins.to_json())
        notes.append(f"A symbol is the bin index of a numeric value: {bins_json}")
    return "".join(f"{comment_marker} {line}\n" for line in notes)


def _format_c_string(text: str) -> str:
    """Quote `text` as UTF-8. Escapes are octal, because a later digit would extend a hex escape."""
    octets = text.encode(errors="surrogatepass")
    escaped = (chr(octet) if bytes([octet]).isalnum() else f"\\{octet:03o}" for octet in octets)
    return f'"{"".join(escaped)}"'


def _select_c_type(n_values: int) -> str:
    return next(f"uint{n_bits}_t" for n_bits in (8, 16, 32) if n_values <= 1 << n_bits)
