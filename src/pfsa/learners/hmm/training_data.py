"""Convert between the user's symbols and the byte codes on which an HMM is fitted.

A pass costs memory for each event, so the rarest symbols of a large alphabet are pooled into one.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np

from pfsa._utils.arrays import Array, as_readonly
from pfsa._utils.deadline import Deadline
from pfsa.learners.hmm.em import HMMFit, compute_expectation
from pfsa.learners.hmm.kernels import Estimator, estimate_weights
from pfsa.models.hmm import HMM
from pfsa.models.provenance import Provenance
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.subsampling import subsample_codes, subsample_sequences

MAX_SYMBOLS = 250  # With the end and the missing code, they fit in a byte.
MIN_EDGE_COUNT = 0.02  # An outcome with a smaller expected count is omitted from the model.
MIN_PSEUDOCOUNT = 1e-15  # It only defines the distributions that have no count.


class TrainingData:
    """The data, its subsample in memory, and the event that stands for each code."""

    def __init__(self, sequences: EncodedSequences) -> None:
        self.sequences = sequences
        self.sample = subsample_sequences(sequences)
        table = sequences.symbol_table
        self.has_end = table.traces
        code_counts = sum(sequences.map_chunks(partial(_count_codes, table.unknown_code + 1)))
        self._event_counts = np.asarray(code_counts)[: table.n_events]
        symbol_counts = self._event_counts[: len(table.alphabet)]
        n_symbols = int(np.clip(np.count_nonzero(symbol_counts), 1, MAX_SYMBOLS))
        ranks = np.argsort(np.argsort(-symbol_counts, kind="stable"))
        self.n_events = n_symbols + self.has_end
        self._events = np.full(table.unknown_code + 1, self.n_events, np.uint8)
        self._events[: len(ranks)] = ranks.clip(max=n_symbols - 1)
        self._events[table.end_code] = n_symbols

    @property
    def n_codes(self) -> int:
        """The length of the largest result of `subsample_codes`."""
        return len(self.sample) + int(
            self._events[self.sample.codes[-1]] < self.n_events - self.has_end
        )

    def with_sample(self, sample: EncodedSequences) -> TrainingData:
        """Return a copy with the same events, which fits on `sample`."""
        result = copy(self)
        result.sample = sample
        return result

    def subsample_codes(self, max_size: int) -> Array:
        """Return about `max_size` events, of which the last is an end or a missing code."""
        codes = self._events[subsample_codes(self.sample, max_size)]
        is_terminated = codes[-1] >= self.n_events - self.has_end
        return as_readonly(codes if is_terminated else np.append(codes, self._events[-1]))

    def recount_all_chunks(self, fit: HMMFit, weights: Array, deadline: Deadline) -> HMMFit:
        """Replace the counts of `fit` by those of the whole data, unless `deadline` expires."""
        total = np.zeros(weights.shape)
        for counts in self.sequences.map_chunks(partial(_count_chunk, self._events, weights)):
            if deadline.is_expired():
                return fit
            total += counts
        return fit._replace(counts=total[:-1, : fit.n_states, : fit.n_states])

    def build_model(self, fits: Sequence[HMMFit], origin: Provenance) -> HMM:
        """Build the model of one fit or, with a block of states for each, their uniform mixture."""
        n_states = sum(fit.n_states for fit in fits)
        weights = np.zeros((self.n_events, n_states, n_states), np.float32)
        visits = np.zeros(n_states)
        offset = 0
        for fit in fits:
            block = slice(offset, offset + fit.n_states)
            weights[:, block, block], visits[block] = self._estimate_parameters(fit)
            offset = block.stop
        start = visits @ weights[-1] if self.has_end else None
        events = self._events[: len(self._event_counts)]
        totals = np.bincount(events, self._event_counts)[events]
        weights = weights[events] * (self._event_counts / totals.clip(1))[:, None, None]
        counts = weights * visits[:, None] / len(fits)
        return HMM.from_weights(self.sample.symbol_table, weights, start, counts, origin)

    def _estimate_parameters(self, fit: HMMFit) -> tuple[Array, Array]:
        """Compute the maximum-likelihood weights and the visits, by falling occupancy."""
        order = np.argsort(-fit.counts.sum((0, 2)), kind="stable")
        counts = fit.counts[:, order][:, :, order]
        counts *= _find_supported_edges(counts, fit.is_tied, self.has_end)
        estimator = Estimator(fit.n_states, fit.is_tied, self.has_end, 0.0, MIN_PSEUDOCOUNT)
        weights = estimate_weights(counts, estimator)[:-1, : fit.n_states, : fit.n_states]
        return weights, counts.sum((0, 2))


def _find_supported_edges(counts: Array, is_tied: bool, has_end: bool) -> Array:
    """Find the edges whose emission and transition both have `MIN_EDGE_COUNT`."""
    n_symbols = len(counts) - has_end
    transition_counts = counts.copy()
    transition_counts[n_symbols:] = counts[n_symbols:].sum(1, keepdims=True)
    if is_tied:
        transition_counts[:n_symbols] = counts[:n_symbols].sum(0)
    return np.minimum(transition_counts, counts.sum(2, keepdims=True)) >= MIN_EDGE_COUNT


def _count_codes(n_codes: int, chunk: Chunk) -> Array:
    return np.bincount(chunk.codes[chunk.overlap :], minlength=n_codes)


def _count_chunk(events: Array, weights: Array, chunk: Chunk) -> Array:
    codes = as_readonly(events[chunk.codes])
    return compute_expectation(weights, codes, chunk.overlap).counts
