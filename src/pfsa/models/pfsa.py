"""Define the probabilistic finite state automaton that the learners return."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import networkx as nx
lazy import pandas as pd

from pfsa._inputs.dispatch import censor_input, encode_for_scoring, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json, Serializable, parse_array
from pfsa._utils.validation import InputError
from pfsa.automata import serialization
from pfsa.automata.backoff import build_unigram_backoff
from pfsa.automata.edges import parse_start_distribution, parse_transition_tables
from pfsa.automata.minimization import minimize_automaton
from pfsa.automata.scorer import Scorer
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.export import build_data_frame, build_networkx_graph
from pfsa.models.measure_methods import MeasuresMixin
from pfsa.models.provenance import parse_provenance
from pfsa.models.query_methods import QueryMixin
from pfsa.models.scoring_methods import ScoringMixin
from pfsa.models.text import format_model_summary
from pfsa.models.timing_methods import TimingMixin, restore_timing, serialize_timing
from pfsa.sequences.symbol_table import Label, SymbolTable
lazy from pfsa.plotting.diagram import draw

REFIT_PSEUDOCOUNT = 1000  # The weight of a state's old probabilities in the filter of `refit`.


class PFSA(ScoringMixin, QueryMixin, TimingMixin, MeasuresMixin, Serializable):
    """A probabilistic finite state automaton: the state and the symbol determine the next state.

    A model that is specified with this constructor is not smoothed, so an impossible symbol has
    infinite surprisal. A learned or refitted model is smoothed. All scores are in bits.

    Parameters
    ----------
    transitions : array-like of int, of shape (n_states, n_symbols)
        `transitions[q, i]` is the state after symbol `alphabet[i]` in state q, or -1 if there is
        no such transition.
    probabilities : array-like of float, of shape (n_states, n_symbols)
        `probabilities[q, i]` is the probability of symbol `alphabet[i]` in state q. With `traces`,
        one more column is the probability of the end. Each row must sum to 1.
    alphabet : iterable of labels, optional
        The label of each column. By default, the integers from 0. The model sorts the labels and
        reorders the columns to match.
    start : int, or array-like of shape (n_states,), optional
        The start state or, for a stream, a distribution over the states. By default, a stream
        starts from the stationary distribution and a trace in state 0.
    traces : bool, default False
        Whether each sequence has a start and an end.

    Attributes
    ----------
    edges : Edges
        The transitions in sparse form: the arrays `state`, `symbol`, `target` and `probability`.
    start : ndarray of shape (n_states,), or None
        The start distribution, or None for a stream with no known start.
    counts : ndarray of int, of shape (n_edges,), or None
        The count of each edge in the training data, or None for a manually specified model.
    delays : Delays or None
        The distribution of the delay on each edge, if the training data had times.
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
        probabilities: ArrayLike,
        alphabet: Iterable[Label] | None = None,
        start: ArrayLike | None = None,
        traces: bool = False,
    ) -> None:
        self.symbol_table, self.edges, self.start = parse_transition_tables(
            transitions, probabilities, alphabet, start, bool(traces)
        )
        self.counts = None
        self.smoothing = None
        self.origin = {}

    @property
    def rivals(self) -> list[tuple[Self, float]]:
        """The runner-up models of `learn`, each with the log Bayes factor against it, in bits.

        The list is empty for other learners. The models have relative frequencies and no counts:
        `refit` one before it scores other data.
        """
        runners_up = []
        for entry in self.origin.get("rivals", []):
            edges = serialization.deserialize_edges(entry["edges"], self.symbol_table.n_events)
            start = parse_start_distribution(0, edges.n_states, True) if self.traces else None
            model = self.from_parts(self.symbol_table, edges, start)
            runners_up.append((model, float(entry["gap"])))
        return runners_up

    def states(self, seq: SequenceData) -> Ints:
        """Compute the state before each symbol, given the symbols before it.

        Parameters
        ----------
        seq : sequence
            One sequence.

        Returns
        -------
        ndarray of int, of shape (len(seq),)
            The states, with -1 where the filter is not synchronised to one state.
        """
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        return self.scorer.compute_states(data)[: data.lengths[0]]

    def refit(self, data: SequenceData) -> Self:
        """Estimate the transition probabilities from other data, keeping the structure.

        Only the positions at which the state is known are counted. A state that the data never
        visits keeps its probabilities.

        Parameters
        ----------
        data : sequence, list of sequences, Dataset or path
            The training data.

        Returns
        -------
        PFSA
            A new, smoothed model with the counts of `data`.

        Raises
        ------
        InputError
            If `data` is too short to determine the state at any position.
        """
        state, symbol, target, old_probability = self.edges
        # Smoothing lets the new data take every edge, even one whose old probability is 0.
        pseudocounts = REFIT_PSEUDOCOUNT * old_probability
        smoothing = build_unigram_backoff(
            self.n_states, state, symbol, pseudocounts, self.symbol_table.n_events
        )
        scorer = Scorer(
            self.scorer.prior,
            state,
            symbol,
            target,
            smoothing,
            self.scorer.start,
            self._monitor_end_code,
        )
        data = scan_path_input(data, like=self.symbol_table)
        sequences = encode_for_scoring(self.symbol_table, censor_input(data))
        counts = scorer.count_edges(sequences)
        if not counts.any():
            raise InputError("The data is too short to determine the state of the model.")
        visits = np.bincount(state, counts)[state]
        probability = np.divide(counts, visits, out=old_probability.copy(), where=visits > 0)
        edges = self.edges._replace(probability=probability)
        model = self.from_parts(
            self.symbol_table, edges, self.start, counts, origin={"method": "refit"}
        )
        return record_data_statistics(model, data, sequences)

    def minimise(self) -> Self:
        """Build the minimal model of the same process.

        Unreachable states are removed, and so are transient states if `start` is None. States are
        merged if their futures have the same distribution, to ten decimals.

        Returns
        -------
        PFSA
            A new model.
        """
        edges, start, counts = minimize_automaton(
            self.edges, self.start, self.counts, self.automaton, self.stationary()
        )
        return self.from_parts(
            self.symbol_table, edges, start, counts, origin={"method": "minimise"}
        )

    def to_pandas(self) -> pd.DataFrame:
        """Convert the transitions to a data frame. Requires pandas.

        Returns
        -------
        pandas.DataFrame
            One row per transition of positive probability, with the columns `state`, `symbol`,
            `target` and `probability`. A model with counts adds `count`, and the 95% confidence
            limits `low` and `high`, and one with `delays` adds `median_delay`, `mean_delay` and
            `total_delay`. For the end of a trace, `symbol` and `target` are missing.
        """
        return build_data_frame(self)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Convert the model to a graph. Requires NetworkX.

        Returns
        -------
        networkx.MultiDiGraph
            Edges are keyed by symbol, and have the other columns of `to_pandas` as attributes. The
            node attribute `share` is the stationary probability. For traces, the node attribute
            `end` is the probability of the end, and the graph attribute `start` is the start state.
        """
        return build_networkx_graph(self)

    def to_json(self) -> Json:
        return self.symbol_table.to_json() | {
            "edges": serialization.serialize_edges(self.edges),
            "start": None if self.start is None else self.start.tolist(),
            "counts": None if self.counts is None else self.counts.tolist(),
            "smoothing": self.smoothing and serialization.serialize_backoff_model(self.smoothing),
            "origin": self.origin,
            **serialize_timing(self),
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        symbol_table = SymbolTable.from_json(fields)
        edges = serialization.deserialize_edges(fields["edges"], symbol_table.n_events)
        start = parse_start_distribution(fields["start"], edges.n_states, symbol_table.traces)
        counts = None
        if fields["counts"] is not None:
            counts = parse_array(fields["counts"], int)
            if counts.shape != edges.state.shape or counts.min() < 0 or not counts.any():
                raise InputError(
                    'The field "counts" must contain one non-negative integer per edge, not all 0.'
                )
        smoothing = None
        if fields["smoothing"] is not None:
            smoothing = serialization.deserialize_backoff_model(
                fields["smoothing"], edges.n_states, symbol_table.n_events
            )
        origin = parse_provenance(fields["origin"])
        model = cls.from_parts(symbol_table, edges, start, counts, smoothing, origin)
        restore_timing(model, fields)
        _ = model.rivals  # Validates them on loading, not on first access.
        return model

    def __repr__(self) -> str:
        return format_model_summary(self)

    def _repr_svg_(self) -> str:
        return draw(self).svg()

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.symbol_table, self.edges, self.start, self.counts, self.smoothing, self.origin
        timing = {"delays": self.delays, "remaining_time_model": self.remaining_time_model}
        return self.from_parts, parts, timing


def check_pfsa(model: object, name: str = "model") -> PFSA:
    """Return `model` if it is a `PFSA`. `name` is the parameter that the error names."""
    if not isinstance(model, PFSA):
        raise InputError(
            f"{format_option(name)} must be a single machine that is deterministic (a PFSA), not"
            f" {type(model).__name__}: learn one with the default method."
        )
    return model


def check_no_encoding_options(
    model: AutomatonModel,
    traces: bool,
    bins: BinsLike | None,
    alphabet: Iterable[Label] | None = None,
) -> None:
    """Reject the encoding options that the symbol table of `model` would silently override."""
    if traces > model.traces or bins is not None or alphabet is not None:
        raise InputError(
            f"The model determines {format_option('traces')}, {format_option('bins')} and"
            f" {format_option('alphabet')}: omit those options."
        )
