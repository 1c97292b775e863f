"""Define the hidden Markov model: an automaton whose state the symbols do not determine."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.serialization import Json, Serializable, parse_array
from pfsa._utils.validation import InputError
from pfsa.automata.edges import Edges, concatenate_edges, expand_resets, parse_start_distribution
from pfsa.automata.hmm_scorer import HMMScorer, estimate_escape
from pfsa.automata.hmm_tables import HMMTables, extract_edges, factorize_edges, parse_hmm_tables
from pfsa.automata.serialization import deserialize_edges, serialize_edges
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.models.hmm_text import format_hmm_summary
from pfsa.models.provenance import Provenance, parse_provenance
from pfsa.models.query_methods import QueryMixin
from pfsa.models.scoring_methods import ScoringMixin
from pfsa.sequences.symbol_table import Label, SymbolTable
lazy from pfsa.plotting.diagram import draw

MIN_LEARNED_PROBABILITY = 1e-12  # A smaller one only slows the filter: smoothing exceeds it.


class HMM(ScoringMixin, QueryMixin, Serializable):
    """A hidden Markov model: a state and a symbol may lead to several states.

    Each step draws a symbol and the next state together. In an ordinary HMM, which this constructor
    builds, the two are independent given the state. Such a model is not smoothed, so an impossible
    symbol has infinite surprisal. A learned model is smoothed. All scores are in bits.

    Parameters
    ----------
    transitions : array-like of float, of shape (n_states, n_states)
        `transitions[q, r]` is the probability that state r follows state q.
    emissions : array-like of float, of shape (n_states, n_symbols)
        `emissions[q, i]` is the probability of symbol `alphabet[i]` in state q. With `traces`, one
        more column is the probability of the end. Each row of both tables must sum to 1.
    alphabet : iterable of labels, optional
        The label of each column. By default, the integers from 0. The model sorts the labels and
        reorders the columns to match.
    start : int, or array-like of shape (n_states,), optional
        The first state, or a distribution over the states. By default, a stream starts from the
        stationary distribution and a trace in state 0.
    traces : bool, default False
        Whether each sequence has a start and an end.

    Attributes
    ----------
    edges : Edges
        The transitions in sparse form: the arrays `state`, `symbol`, `target` and `probability`.
    start : ndarray of shape (n_states,), or None
        The start distribution, or None for a stream with no known start.
    counts : ndarray of float, of shape (n_edges,), or None
        The expected count of each edge in the training data, or None for a manually specified
        model.
    origin : dict
        How the model was obtained.

    Raises
    ------
    InputError
        If the tables, `alphabet` and `start` do not define a valid model.
    """

    def __init__(
        self,
        transitions: ArrayLike,
        emissions: ArrayLike,
        alphabet: Iterable[Label] | None = None,
        start: ArrayLike | None = None,
        traces: bool = False,
    ) -> None:
        self.symbol_table, self.edges, self.start = parse_hmm_tables(
            transitions, emissions, alphabet, start, bool(traces)
        )
        self.counts = None
        self.origin = {}

    @classmethod
    def from_parts(
        cls,
        symbol_table: SymbolTable,
        edges: Edges,
        start: Floats | None = None,
        counts: Floats | None = None,
        origin: Provenance | None = None,
    ) -> Self:
        """Build a model from its internal representation, without validation or copying.

        Parameters
        ----------
        symbol_table : SymbolTable
            The alphabet, the bins and the read options.
        edges : Edges
            The transitions, sorted by state, symbol and target.
        start : ndarray of shape (n_states,), optional
            The start distribution. A model of traces requires it.
        counts : ndarray of float, of shape (n_edges,), optional
            The expected count of each edge in the training data. A model with counts is smoothed.
        origin : dict, optional
            How the model was obtained.

        Returns
        -------
        HMM
            The model.
        """
        model = cls.__new__(cls)
        model.symbol_table = symbol_table
        model.edges = edges
        model.start = start
        model.counts = counts
        model.origin = origin or {}
        return model

    @classmethod
    def from_weights(
        cls,
        symbol_table: SymbolTable,
        weights: Array,
        start: Array | None = None,
        counts: Array | None = None,
        origin: Provenance | None = None,
    ) -> Self:
        """Build a model from a dense matrix for each event, without validation.

        Parameters
        ----------
        symbol_table : SymbolTable
            The alphabet, the bins and the read options.
        weights : ndarray of shape (n_events, n_states, n_states)
            The weight of each [event, state, target]. Those of a state must have a positive sum,
            and are normalised. The end of a trace is summed over its targets, and leads to `start`.
        start : ndarray of shape (n_states,), optional
            The weight of each start state, which is normalised. A model of traces requires it.
        counts : ndarray of shape (n_events, n_states, n_states), optional
            The expected counts in the training data. A model with counts is smoothed, and omits
            probabilities below 1e-12.
        origin : dict, optional
            How the model was obtained.

        Returns
        -------
        HMM
            The model.
        """
        min_probability = 0 if counts is None else MIN_LEARNED_PROBABILITY
        if start is not None:
            start = np.where(start > min_probability * start.sum(), start.astype(np.float64), 0)
            start /= start.sum()
        edges = extract_edges(symbol_table, weights, start, min_probability)
        if counts is None:
            return cls.from_parts(symbol_table, edges, start, origin=origin)
        edge_counts = np.where(
            edges.symbol == symbol_table.end_code,
            counts[-1].sum(1, np.float64)[edges.state],
            counts[edges.symbol, edges.state, edges.target],
        )
        return cls.from_parts(symbol_table, edges, start, edge_counts, origin)

    @property
    def transitions(self) -> Floats | None:
        """The probability by [state, next state], or None if this is not an ordinary HMM.

        For traces, it is conditional on the trace continuing. The array is read-only.
        """
        return None if self._tables is None else self._tables.transitions

    @property
    def emissions(self) -> Floats | None:
        """The probability by [state, symbol], or None if this is not an ordinary HMM.

        For traces, the last column is the end. The array is read-only.
        """
        return None if self._tables is None else self._tables.emissions

    def decode_states(self, seq: SequenceData) -> Ints:
        """Find the most probable state path given the whole sequence, by the Viterbi algorithm.

        Parameters
        ----------
        seq : sequence
            One sequence, or one complete trace. A symbol of probability 0 counts as missing.

        Returns
        -------
        ndarray of int, of shape (len(seq),)
            The state that emits each symbol.
        """
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        return self.scorer.compute_states(data)[: data.lengths[0]]

    def predict_state_proba(self, seq: SequenceData) -> Floats:
        """Compute the posterior distribution of each state, given the whole sequence.

        Parameters
        ----------
        seq : sequence
            One sequence, or one complete trace. A symbol of probability 0 counts as missing.

        Returns
        -------
        ndarray of shape (len(seq), n_states)
            Row i is the distribution of the state that emits `seq[i]`.
        """
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        return self.scorer.compute_posteriors(data)[: data.lengths[0]]

    @cached_property
    def scorer(self) -> HMMScorer:
        """The forward filter of the model, which runs on encoded data."""
        if self.counts is not None:
            prior = self._occupancy
        else:
            prior = self.stationary() if self.traces or self.start is None else self.start
        escape = estimate_escape(self.edges, self.counts, self.symbol_table.n_events)
        return HMMScorer(self.symbol_table, self.edges, escape, prior, self.start)

    def to_json(self) -> Json:
        return self.symbol_table.to_json() | {
            "edges": serialize_edges(self.edges),
            "start": None if self.start is None else self.start.tolist(),
            "counts": None if self.counts is None else self.counts.tolist(),
            "origin": self.origin,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        symbol_table = SymbolTable.from_json(fields)
        edges = deserialize_edges(fields["edges"], symbol_table.n_events, is_deterministic=False)
        start = parse_start_distribution(fields["start"], edges.n_states, False)
        if symbol_table.traces and start is None:
            raise InputError('The field "start" must not be null in a model of traces.')
        counts = None
        if fields["counts"] is not None:
            counts = parse_array(fields["counts"], float)
            is_valid = counts.shape == edges.state.shape and counts.min() >= 0
            if not (is_valid and 0 < counts.sum() < np.inf):
                raise InputError(
                    'The field "counts" must contain one non-negative number per edge, not all 0.'
                )
        origin = parse_provenance(fields["origin"])
        return cls.from_parts(symbol_table, edges, start, counts, origin)

    @cached_property
    def _tables(self) -> HMMTables | None:
        return factorize_edges(self.symbol_table, self.edges)

    def _build_automaton(self, start: Floats) -> WeightedAutomaton:
        """Divide the one edge for the end of a trace among all start states."""
        edges = self.edges
        is_end = edges.symbol == self.symbol_table.end_code
        ends = np.zeros((self.n_states, self.symbol_table.n_events))
        ends[edges.state[is_end], -1] = edges.probability[is_end]
        parts = edges.select(~is_end), expand_resets(ends, start)
        return build_automaton(start, *concatenate_edges(*parts), self.symbol_table.n_events)

    def __repr__(self) -> str:
        return format_hmm_summary(self)

    def _repr_svg_(self) -> str:
        return draw(self).svg()

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.symbol_table, self.edges, self.start, self.counts, self.origin
        return self.from_parts, parts
