"""The bounded sample of training traces that a detector keeps, so that it can be updated."""

from collections.abc import Sequence

import numpy as np

from pfsa._utils.arrays import as_readonly, concatenate_ranges
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import Label, SymbolTable

MAX_SAMPLE_SIZE = 1 << 19  # In events.


def sample_traces(traces: EncodedSequences) -> EncodedSequences:
    """Select random traces of at most `MAX_SAMPLE_SIZE` events, first one for each symbol."""
    if len(traces) <= MAX_SAMPLE_SIZE:
        return traces
    sizes = traces.lengths + 1
    priorities = np.random.default_rng(0).random(len(sizes))
    _, first_indices = np.unique(traces.codes, return_index=True)
    priorities[traces.starts.searchsorted(first_indices, "right") - 1] -= 1
    priorities[sizes > MAX_SAMPLE_SIZE] = np.inf
    order = priorities.argsort()
    mask = np.empty(len(sizes), bool)
    mask[order] = sizes[order].cumsum() <= MAX_SAMPLE_SIZE
    return traces.select_sequences(mask)


def recode_traces(
    traces: EncodedSequences, labels: Sequence[Label], symbol_table: SymbolTable
) -> EncodedSequences:
    """Encode `traces`, whose codes stand for `labels`, with a `symbol_table` that has those."""
    code_map = [symbol_table.label_to_code[label] for label in labels]
    code_map += [symbol_table.end_code, symbol_table.missing_code]
    codes = np.array(code_map, symbol_table.dtype)[traces.codes]
    return EncodedSequences(as_readonly(codes), traces.lengths, symbol_table)


def concatenate_traces(first: EncodedSequences, second: EncodedSequences) -> EncodedSequences:
    """Concatenate traces that have the same symbol table."""
    codes = as_readonly(np.append(first.codes, second.codes))
    return EncodedSequences(codes, np.append(first.lengths, second.lengths), first.symbol_table)


def serialize_traces(traces: EncodedSequences) -> Json:
    """Serialise each distinct trace once, and the index of each trace among those."""
    codes = traces.codes.tolist()
    indices: dict[tuple[int, ...], int] = {}
    spans = zip(traces.starts.tolist(), (traces.starts + traces.lengths + 1).tolist(), strict=True)
    order = [indices.setdefault(tuple(codes[start:stop]), len(indices)) for start, stop in spans]
    return {"codes": [code for trace in indices for code in trace], "order": order}


def deserialize_traces(fields: Json, symbol_table: SymbolTable) -> EncodedSequences:
    codes = parse_array(fields["codes"], int)
    order = parse_array(fields["order"], int)
    stops = np.flatnonzero(codes == symbol_table.end_code) + 1
    sizes = np.diff(stops, prepend=0)[order]
    if ((codes < 0) | (codes > symbol_table.missing_code)).any() or sizes.sum() > MAX_SAMPLE_SIZE:
        raise InputError(f"`sample` must have at most {MAX_SAMPLE_SIZE:,} codes of the alphabet.")
    codes = codes[concatenate_ranges(stops[order] - sizes, sizes)].astype(symbol_table.dtype)
    return EncodedSequences(as_readonly(codes), sizes - 1, symbol_table)
