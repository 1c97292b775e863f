"""Read the Abbadingo format and its variants, SPiCe and PAutomaC."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from pfsa._utils.arrays import compute_row_offsets, concatenate_ranges
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import parse_class_labels, parse_numeric_tokens
from pfsa.io.formats import tokenizer
from pfsa.io.metadata import LazyMetadata, store_result
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile
from pfsa.io.source import NormalizedText
from pfsa.sequences.factorization import Factorized, take_values

NON_INTEGER = -2  # Stands for a token that is not an integer; it equals no length or count.


def read_abbadingo(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    """Read one trace per line: an optional class label, the length, and the symbols."""
    tokens, counts = tokenizer.tokenize_words(text)
    line_numbers = np.flatnonzero(counts) + 1
    counts = counts[counts > 0]
    integers = np.array([_parse_integer(token) for token in tokens.uniques.values()], np.int64)
    if not len(counts) or counts[0] != 2 or (n_declared := integers[tokens.codes[0]]) < 0:
        raise InputError("An Abbadingo file must start with the trace count and the alphabet size.")
    starts = compute_row_offsets(counts)[1:]
    counts = counts[1:]
    length_matches = [
        integers[tokens.codes.take(starts + i, mode="clip")] == counts - i - 1 for i in (0, 1)
    ]
    length_index = int(length_matches[1].sum() > length_matches[0].sum())  # 1 after a label.
    is_valid = length_matches[length_index] & (counts > length_index)
    if not is_valid.all():
        line_number = line_numbers[1 + is_valid.argmin()]
        raise InputError(f"Line {line_number:,} does not have the number of symbols it declares.")
    if n_declared != len(counts):
        raise InputError(
            f"The first line declares {n_declared:,} traces, but {len(counts):,} follow;"
            f" {format_option('format', 'text')} reads the file as lines of words."
        )
    description = "Abbadingo traces"
    metadata = LazyMetadata()
    if length_index and options.label is None:
        accepted = np.flatnonzero(integers[tokens.codes[starts]] == 1)
        description += f", only the {len(accepted):,} accepted of {len(counts):,}"
        starts = starts[accepted]
        counts = counts[accepted]
        metadata = LazyMetadata(ids=store_result(accepted + 1))
    elif length_index:
        metadata = LazyMetadata(labels=partial(parse_class_labels, take_values(tokens, starts)))
    lengths = counts - length_index - 1
    symbols = take_values(tokens, concatenate_ranges(starts + length_index + 1, lengths))
    assert isinstance(symbols, Factorized)
    return ParsedFile(
        channels={"": parse_numeric_tokens(symbols, replace(options, numbers="labels"))},
        lengths=lengths,
        read_options=options.with_defaults(ReadOptions(traces=True)),
        description=description,
        metadata=metadata,
        integers_are_labels=True,
    )


def _parse_integer(token: str | None) -> int:
    return int(token) if token and re.fullmatch(r"-?\d{1,18}", token) else NON_INTEGER
