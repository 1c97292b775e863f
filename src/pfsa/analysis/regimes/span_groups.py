"""Describe the regimes or clusters of some data, each of which is a group of spans."""

from dataclasses import dataclass

import numpy as np

from pfsa._utils.arrays import Array, Ints, as_readonly, concatenate_ranges
from pfsa._utils.progress import capture_messages, report_progress
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.label_formatting import format_code
lazy from pfsa.learners.auto import learn

MAX_LISTED_SYMBOLS = 4
MIN_LISTED_FREQUENCY = 0.005


@dataclass(frozen=True)
class SpanGroups:
    """Span i has `lengths[i]` codes of one sequence from `starts[i]`, and is in `groups[i]`."""

    data: EncodedSequences
    starts: Ints
    lengths: Ints
    groups: Ints

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def extract_group(self, group: int) -> EncodedSequences:
        """Copy the spans of `group`, each as a sequence of its own."""
        symbol_table = self.data.symbol_table
        lengths = self.lengths[self.groups == group]
        indices = concatenate_ranges(self.starts[self.groups == group], lengths + 1)
        codes = self.data.codes.take(indices, mode="clip")
        codes[(lengths + 1).cumsum() - 1] = symbol_table.end_code
        codes = as_readonly(codes if symbol_table.traces else codes[:-1])
        return EncodedSequences(
            codes, lengths, symbol_table, has_stated_counts=self.data.has_stated_counts
        )

    def learn_models(self, max_states: int | None, seconds: float | None) -> list[PFSA]:
        models = []
        for group in range(self.n_groups):
            report_progress("Learning the machines", group / self.n_groups)
            sequences = self.extract_group(group)
            with capture_messages():
                models.append(learn(sequences, max_states=max_states, seconds=seconds))
        return models

    def format_frequencies(self, group: int) -> str:
        """Format the most frequent symbols of `group`, as in "A 31%, T 29%"."""
        symbol_table = self.data.symbol_table
        counts = count_symbols(self.extract_group(group).codes, len(symbol_table.alphabet))
        frequencies = counts / max(int(counts.sum()), 1)
        codes = np.argsort(-counts, kind="stable")[:MAX_LISTED_SYMBOLS]
        return ", ".join(
            f"{format_code(symbol_table, code)} {frequencies[code]:.0%}"
            for code in codes
            if frequencies[code] > MIN_LISTED_FREQUENCY
        )


def count_symbols(codes: Array, n_symbols: int) -> Ints:
    """Count each symbol, without the ends of traces and the missing values."""
    return np.bincount(codes, minlength=n_symbols)[:n_symbols]
