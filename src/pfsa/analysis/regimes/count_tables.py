"""Reduce spans of the data to sparse counts of cells: pairs of a context and the next symbol.

All regimes or clusters share the contexts, so the likelihood of every span under one of them is a
sparse matrix-vector product. There is one table for each of several context lengths: short contexts
detect small differences in few parameters, and long ones detect differences in dynamics alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from pfsa._utils.arrays import Array, Floats, Ints, row_splits_to_row_ids, sum_by_group
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.dirichlet import compute_log_bayes_factors

CONTEXT_LENGTHS = 0, 1, 2, 4, 8
MAX_SYMBOLS = 4096  # Rarer symbols are pooled.
MAX_CONTEXTS = 400  # A context is extended only if it has at least this reciprocal frequency.
MIN_CONTEXT_COUNT = 64
CONCENTRATIONS = 4.0 ** np.arange(10)
MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class CountTable:
    """The counts of the cells in each row, which is a span of consecutive events."""

    counts: csr_array  # By [row, cell].
    cell_contexts: Ints
    event_cells: Ints
    min_dispersion: float = 1.0  # A known lower bound on the variance inflation of the counts.

    def select_rows(self, rows: Ints) -> Self:
        return replace(self, counts=self.counts[rows])

    def sum_rows(self, weights: Array) -> Floats:
        """Sum the rows with `weights` by [group, row], into counts by [group, cell]."""
        return np.asarray(weights @ self.counts, np.float64)

    def count_contexts(self) -> csr_array:
        """Sum the counts into a table by [row, context]."""
        n_cells = len(self.cell_contexts)
        projection = csr_array((np.ones(n_cells), self.cell_contexts, np.arange(n_cells + 1)))
        return self.counts @ projection

    @cached_property
    def max_log_likelihoods(self) -> Floats:
        """The log likelihood of each row under its own conditional frequencies."""
        return _sum_x_log_x(self.counts) - _sum_x_log_x(self.count_contexts())

    def sum_by_context(self, values: Floats) -> Floats:
        """Replace each cell's value by the total of its context."""
        return sum_by_group(self.cell_contexts, values)[self.cell_contexts]

    def normalize_counts(self, counts: Floats) -> Floats:
        """Convert `counts` by cell to positive conditional probabilities."""
        totals = self.sum_by_context(counts).clip(MIN_PROBABILITY)
        probabilities: Floats = counts / totals
        return probabilities.clip(MIN_PROBABILITY)

    def compute_evidence(self, group_counts: Floats) -> tuple[float, float]:
        """Compute the log Bayes factor of separate groups against their pooled distribution.

        Each group's distribution has a Dirichlet prior around the pooled one, with its own best
        value of `CONCENTRATIONS`. Return the factor, in nats, and the smallest of those values.
        """
        means = self.normalize_counts(group_counts.sum(0))
        groups, cells = group_counts.nonzero()
        n_contexts = self.cell_contexts[-1] + 1
        row_ids = groups * n_contexts + self.cell_contexts[cells]
        counts = group_counts[groups, cells]
        ones = np.ones(len(group_counts) * n_contexts)
        factors = [
            compute_log_bayes_factors(row_ids, counts, means[cells], concentration * ones)
            for concentration in CONCENTRATIONS
        ]
        evidences = np.reshape(factors, (len(CONCENTRATIONS), -1, n_contexts)).sum(2)
        return float(evidences.max(0).sum()), float(CONCENTRATIONS[evidences.argmax(0)].min())

    def estimate_log_probabilities(self, group_counts: Floats, concentration: float) -> Floats:
        """Estimate each group's log probabilities, shrunk towards the pooled distribution."""
        prior_counts = concentration * self.normalize_counts(group_counts.sum(0))
        return np.log([self.normalize_counts(counts + prior_counts) for counts in group_counts])


class EventHistory:
    """The events of the data, which are its codes without the missing values, and their pasts."""

    def __init__(self, data: EncodedSequences) -> None:
        symbol_table = data.symbol_table
        counts = np.bincount(data.codes, minlength=symbol_table.unknown_code + 1)
        counts[symbol_table.missing_code :] = 0
        frequent_codes = np.argsort(-counts, kind="stable")[:MAX_SYMBOLS]
        frequent_codes = frequent_codes[counts[frequent_codes] > 1]
        self.n_symbols = len(frequent_codes) + 1
        digits = np.full(len(counts), self.n_symbols - 1, np.int16)
        digits[frequent_codes] = np.arange(len(frequent_codes))
        self.is_event = data.codes < symbol_table.missing_code
        self.symbols = digits[data.codes[self.is_event]]
        digits[symbol_table.end_code :] = self.n_symbols  # No history precedes a separator.
        self._history_digits = digits[data.codes]

    def iterate_contexts(self) -> Iterator[Ints]:
        """Yield the context of each event, for those `CONTEXT_LENGTHS` that the data support."""
        separator = self.n_symbols
        base = separator + 1
        min_count = max(MIN_CONTEXT_COUNT, len(self.symbols) // MAX_CONTEXTS)
        contexts = np.zeros(len(self.symbols), np.int32)
        yield contexts
        lagged = self._history_digits
        is_closed = np.zeros(len(contexts), np.bool_)
        yielded = contexts
        for length in range(1, max(CONTEXT_LENGTHS) + 1):
            lagged = np.concatenate([[separator], lagged[:-1]], dtype=lagged.dtype)
            digits = np.where(is_closed, separator, lagged[self.is_event])
            keys = contexts * base + digits
            counts = np.bincount(keys)
            # The rare extensions of a context are pooled under the key of its separator.
            pooled_keys = np.arange(len(counts))
            is_rare = counts < min_count
            pooled_keys[is_rare] += separator - pooled_keys[is_rare] % base
            _, ranks = _rank_keys(pooled_keys[counts > 0])
            key_contexts = np.zeros(len(counts), np.int32)
            key_contexts[counts > 0] = ranks
            is_closed = (pooled_keys % base == separator)[keys]
            if is_closed.all():
                break
            contexts = key_contexts[keys]
            if length in CONTEXT_LENGTHS:
                yielded = contexts
                yield contexts
            if contexts.max() > MAX_CONTEXTS // 2:
                break
        if contexts is not yielded and contexts.max() > 2 * yielded.max():
            yield contexts

    def count_cells(self, contexts: Ints, row_splits: Ints) -> CountTable:
        """Count the cells of each row, given the context of each event."""
        keys, cells = _rank_keys(contexts * self.n_symbols + self.symbols)
        shape = len(row_splits) - 1, len(keys)
        entries = np.ones(len(cells), np.float32), cells, row_splits.astype(cells.dtype)
        counts = csr_array(entries, shape).tocsc()  # A counting sort, so duplicates are adjacent.
        counts.sum_duplicates()
        return CountTable(counts.tocsr().astype(np.float64), keys // self.n_symbols, cells)


def _sum_x_log_x(counts: csr_array) -> Floats:
    row_ids = row_splits_to_row_ids(counts.indptr)
    return sum_by_group(row_ids, counts.data * np.log(counts.data), counts.shape[0])


def _rank_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct small `keys` and the rank of each key, in linear time."""
    is_present = np.bincount(keys) > 0
    return np.flatnonzero(is_present), (is_present.cumsum(dtype=np.int32) - 1)[keys]
