"""Score and decode data under an automaton whose state is hidden.

With a small escape probability, a state of a learned model draws its symbol from a unigram model
and forgets the past. That bounds every surprisal, and lets the filter recover from any data. The
escape leads to the one extra state that represents the prior, so a sparse model stays sparse.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly, sum_by_group
from pfsa._utils.validation import InputError
from pfsa.automata.base_scorer import MAX_FORECAST_CELLS, BaseScorer, allocate_forecasts
from pfsa.automata.code_matrices import (
    CodeMatrices,
    build_ngram_matrices,
    build_rows,
    filter_ngrams,
)
from pfsa.automata.edges import Edges, concatenate_edges, expand_resets
from pfsa.automata.forward import Belief, build_belief
from pfsa.automata.scoring_kernels import MISSING_COUNT, TOTAL_BITS, OutputBuffers
from pfsa.automata.viterbi import find_viterbi_path
from pfsa.automata.weighted import N_SPECIAL_CODES
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import SymbolTable

BATCH_SIZE = 1 << 14  # Its temporary arrays fit in the L2 cache.
MAX_BELIEF_CELLS = 1 << 18  # The beliefs of one block of forecasts.
_NO_BELIEFS = np.empty((0, 0))


class Escape(NamedTuple):
    """The smoothing of an HMM."""

    probability: Floats  # By state.
    unigram: Floats  # By event, then the probability of a label outside the alphabet.


def estimate_escape(edges: Edges, counts: Floats | None, n_events: int) -> Escape:
    """Divide one pseudocount among the states, which costs the training data under 1.45 bits."""
    if counts is None:
        return Escape(probability=np.zeros(edges.n_states), unigram=np.zeros(n_events + 1))
    event_counts = sum_by_group(edges.symbol, counts, n_events + 1)
    return Escape(
        probability=1 / (1 + edges.n_states * sum_by_group(edges.state, counts)),
        unigram=(event_counts + 1 / n_events) / (counts.sum() + 1),
    )


class HMMScorer(BaseScorer):
    """The passes over data for an automaton with any number of edges for a state and a symbol.

    Each trace begins from `start`. After a symbol of probability 0, the filter continues as
    after a missing one.
    """

    def __init__(
        self,
        symbol_table: SymbolTable,
        edges: Edges,
        escape: Escape,
        prior: Floats,
        start: Floats | None,
    ) -> None:
        super().__init__(prior, start)
        self._symbol_table = symbol_table
        n_events = symbol_table.n_events
        edges = edges._replace(
            probability=edges.probability * (1 - escape.probability[edges.state])
        )
        cells = edges.state * (n_events + 1) + edges.symbol
        emissions = sum_by_group(cells, edges.probability, len(prior) * (n_events + 1))
        emissions = emissions.reshape(len(prior), -1) + np.outer(escape.probability, escape.unigram)
        self.emissions = np.vstack([emissions, prior @ emissions])[:, :n_events]
        self.matrices = self._build_matrices(edges, escape)
        self._ngram_matrices = self.matrices  # What `filter_codes` applies to whole n-grams.
        self._block_size = self.matrices.block_size

    def compute_total_bits(self, data: EncodedSequences) -> tuple[float, int]:
        return BaseScorer.compute_total_bits(self._ngram_scorer, data)

    def filter_codes(
        self, belief: Belief, codes: Array, overlap: int, outputs: OutputBuffers
    ) -> None:
        for offset in range(0, len(codes) - overlap, BATCH_SIZE):
            batch = codes[overlap + offset :][:BATCH_SIZE]
            probabilities = self._compute_probabilities(self._ngram_matrices, belief, batch)
            remainder = batch[len(probabilities) * self._ngram_matrices.ngram_length :]
            if len(remainder):
                probabilities = np.append(
                    probabilities, self._compute_probabilities(self.matrices, belief, remainder)
                )
            with np.errstate(divide="ignore"):
                surprisals = 0.0 - np.log2(np.minimum(probabilities, 1))  # Never -0.0.
            is_missing = batch == self._symbol_table.missing_code
            outputs.totals[TOTAL_BITS] += surprisals.sum()
            outputs.totals[MISSING_COUNT] += np.count_nonzero(is_missing)
            if len(outputs.surprisals):
                surprisals[is_missing] = np.nan
                outputs.surprisals[offset:][: len(batch)] = surprisals

    def compute_forecasts(self, belief: Belief, codes: Array, start: int, n_rows: int) -> Floats:
        forecasts = allocate_forecasts(n_rows, self._symbol_table.n_events)
        block_size = 1 + MAX_BELIEF_CELLS // sum(self.emissions.shape)
        for row in range(0, n_rows, block_size):
            block = forecasts[row : row + block_size]
            block_codes = codes[start + row :][: len(block)]
            beliefs = np.zeros((len(block_codes) + 1, self.n_states + 1))
            self._compute_probabilities(self.matrices, belief, block_codes, beliefs)
            beliefs[-1] = belief.to_dense()
            block[:] = beliefs[: len(block)] @ self.emissions
        return forecasts

    def mix_forecasts(self, state_weights: Floats) -> Floats:
        return state_weights @ self.emissions[:-1]

    def compute_states(self, data: EncodedSequences) -> Ints:
        """Find the state before each code on the most probable path."""
        codes = self._load_codes(data)
        start = self.compute_state_distribution(self.create_belief())
        return find_viterbi_path(self.matrices, self.prior, start, codes)

    def compute_posteriors(self, data: EncodedSequences) -> Floats:
        """Compute the distribution of the state before each code, given all the codes."""
        codes = self._load_codes(data)
        forward = np.zeros((len(codes), self.n_states + 1))
        probabilities = self._compute_probabilities(
            self.matrices, self.create_belief(), codes, forward
        )
        if not probabilities.all():
            codes = np.where(probabilities > 0, codes, self.matrices.fallback[codes])
        belief = build_belief(np.ones(self.n_states + 1))
        backward = np.zeros((len(codes) + 1, self.n_states + 1))
        self._compute_probabilities(self._transposed_matrices, belief, codes[::-1], backward)
        backward[-1] = belief.to_dense()
        posteriors: Floats = np.outer(forward[:, -1], self.prior)
        posteriors += forward[:, :-1]
        posteriors *= backward[:0:-1, :-1]
        totals = posteriors.sum(1, keepdims=True)
        if not totals.all():
            raise InputError(
                f"The posterior underflows at position {totals.argmin():,}, where the data implies"
                " a transition that the model forbids: give it a small positive probability."
            )
        posteriors /= totals
        return posteriors

    @cached_property
    def _ngram_scorer(self) -> HMMScorer:
        """A scorer that computes only totals, several codes per step."""
        scorer = copy(self)
        scorer._ngram_matrices = build_ngram_matrices(self.matrices)
        return scorer

    @cached_property
    def _transposed_matrices(self) -> CodeMatrices:
        return self.matrices.transpose()

    def _compute_probabilities(
        self, matrices: CodeMatrices, belief: Belief, codes: Array, beliefs: Floats = _NO_BELIEFS
    ) -> Floats:
        """Apply `filter_ngrams` in blocks, and return the probability of each n-gram."""
        codes = as_readonly(codes.astype(self._symbol_table.dtype, copy=False))
        probabilities = np.empty(len(codes) // matrices.ngram_length)
        for step in range(0, len(probabilities), self._block_size):
            block = slice(step, step + self._block_size)
            block_codes = codes[step * matrices.ngram_length :]
            filter_ngrams(matrices, belief, block_codes, probabilities[block], beliefs[block])
        return probabilities

    def _load_codes(self, data: EncodedSequences) -> Array:
        if len(data) * self.n_states > MAX_FORECAST_CELLS:
            raise InputError(
                f"Decoding {len(data):,} positions with {self.n_states:,} states would need over"
                f" {MAX_FORECAST_CELLS:,} cells: decode the data in parts."
            )
        return as_readonly(data.load_into_memory().codes)

    def _build_matrices(self, edges: Edges, escape: Escape) -> CodeMatrices:
        """Build the matrices from `edges`, whose probabilities exclude the escape."""
        table = self._symbol_table
        n_states = self.n_states
        # For traces, one more code replaces an impossible end, so the next trace is unaffected.
        n_codes = table.n_events + N_SPECIAL_CODES + table.traces
        fallback = np.full(n_codes, table.missing_code)
        # By [state, code]: the probability of a step whose target does not depend on the state.
        resets = np.ones((n_states, n_codes))
        resets[:, [*range(table.n_events), table.unknown_code]] = np.outer(
            escape.probability, escape.unigram
        )
        is_restart = np.arange(n_codes) == table.end_code  # For streams, the missing code.
        if table.traces:
            resets[:, table.end_code] = self.emissions[:-1, table.end_code]
            fallback[table.end_code] = n_codes - 1
            is_restart[-1] = True
        # In a dense model, the extra state would only enlarge every belief.
        is_dense = 2 * len(edges.state) > n_states**2 * table.n_events
        prior = np.append(self.prior, 0) if is_dense else np.eye(1, n_states + 1, n_states)[0]
        state, code, target, weight = concatenate_edges(
            edges.select(edges.symbol != table.end_code),
            expand_resets(resets * is_restart, self.initial_distribution),
            expand_resets(resets * ~is_restart, prior),
        )
        size = n_states + 1
        rows = build_rows(
            row=np.append(code * size + state, code * size + n_states),
            target=np.tile(target, 2),
            weight=np.append(weight, self.prior[state] * weight),
            n_rows=n_codes * size,
        )
        return CodeMatrices(rows=rows, n_states=size, n_codes=n_codes, fallback=fallback)
