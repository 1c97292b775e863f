"""Compute the frequencies of the commonest symbols in bins of positions."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.analysis.regimes.span_groups import count_symbols
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.label_formatting import format_code

MAX_BINS = 150
MIN_BIN_COUNT = 200  # Symbols in a bin, where fewer would show mostly noise.
MAX_SHOWN_SYMBOLS = 9
OTHERS_TEXT = "(others)"


class PositionFrequencies(NamedTuple):
    bin_edges: Ints
    frequencies: Floats  # By [symbol, bin]. Missing values and ended sequences have the rest.


class SymbolLegend:
    """The most frequent symbols of the data, and one entry for all the others."""

    def __init__(self, data: EncodedSequences) -> None:
        symbol_table = data.symbol_table
        counts = count_symbols(data.codes, len(symbol_table.alphabet))
        shown_codes = np.sort(np.argsort(-counts, kind="stable")[:MAX_SHOWN_SYMBOLS])
        self.labels = [format_code(symbol_table, code) for code in shown_codes]
        self.labels += [OTHERS_TEXT] * (len(counts) > len(shown_codes))
        self._code_entries = np.full(symbol_table.unknown_code + 1, len(self.labels), np.int16)
        self._code_entries[: len(counts)] = len(shown_codes)
        self._code_entries[shown_codes] = np.arange(len(shown_codes))

    def compute_frequencies(
        self, codes: Array, positions: Ints, length: int, n_sequences: int = 1
    ) -> PositionFrequencies:
        """Bin the `codes` of `n_sequences` sequences whose `positions` are below `length`."""
        bin_width = -(-length // MAX_BINS)
        if length > MAX_BINS:
            bin_width = max(bin_width, min(MIN_BIN_COUNT // n_sequences, length // 20))
        n_bins = length // bin_width
        bin_edges = -(-np.arange(n_bins + 1) * length // n_bins)
        is_shown = positions < length
        bin_indices = positions[is_shown] * n_bins // length
        cells = self._code_entries[codes[is_shown]] * n_bins + bin_indices
        counts = np.bincount(cells, minlength=(len(self.labels) + 1) * n_bins).reshape(-1, n_bins)
        return PositionFrequencies(bin_edges, counts[:-1] / np.diff(bin_edges) / n_sequences)
