"""Define the parameters of a `PFSA`, and the arrays that are derived from them."""

from functools import cached_property
from typing import Self

import numpy as np

from pfsa._utils.arrays import Floats, Ints, as_readonly
from pfsa.automata.backoff import BackoffModel, build_unigram_backoff, build_unsmoothed_model
from pfsa.automata.edges import Edges
from pfsa.automata.scorer import Scorer
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import SymbolTable


class PFSABase(AutomatonModel):
    """The base of `PFSA`, on which its measures are defined."""

    counts: Ints | None
    smoothing: BackoffModel | None  # None if forecasts use the probabilities of `edges`.

    @classmethod
    def from_parts(
        cls,
        symbol_table: SymbolTable,
        edges: Edges,
        start: Floats | None = None,
        counts: Ints | None = None,
        smoothing: BackoffModel | None = None,
        origin: Provenance | None = None,
    ) -> Self:
        """Build a model from its internal representation, without validation or copying.

        Parameters
        ----------
        symbol_table : SymbolTable
            The alphabet, the bins and the read options.
        edges : Edges
            The transitions, sorted by state and then by symbol.
        start : ndarray of shape (n_states,), optional
            The start distribution. A model of traces requires it.
        counts : ndarray of int, of shape (n_edges,), optional
            The count of each edge in the training data.
        smoothing : BackoffModel, optional
            The smoothed forecasts. With `counts`, the default backs off to the unigram frequencies.
        origin : dict, optional
            How the model was obtained.

        Returns
        -------
        PFSA
            The model.
        """
        if counts is not None and smoothing is None:
            smoothing = build_unigram_backoff(
                edges.n_states, edges.state, edges.symbol, counts, symbol_table.n_events
            )
        model = cls.__new__(cls)
        model.symbol_table = symbol_table
        model.edges = edges
        model.start = start
        model.counts = counts
        model.smoothing = smoothing
        model.origin = origin or {}
        return model

    @cached_property
    def transitions(self) -> Ints:
        """The next state by [state, symbol], as a read-only array.

        An entry is -1 where there is no transition, and for the end of a trace.
        """
        targets = np.where(self.edges.symbol == self.symbol_table.end_code, -1, self.edges.target)
        return as_readonly(self.edges.to_table(targets, self.symbol_table.n_events, -1))

    @cached_property
    def probabilities(self) -> Floats:
        """The probability by [state, symbol], as a read-only array.

        For a learned model these are relative frequencies, so an unobserved transition has 0.
        """
        return as_readonly(self.edges.to_table(self.edges.probability, self.symbol_table.n_events))

    @cached_property
    def scorer(self) -> Scorer:
        """The forward filter of the model, which runs on encoded data."""
        state, symbol, target, probability = self.edges
        start = None if self.traces else self.start
        if self.counts is not None:
            prior = self._occupancy
        else:
            prior = self.stationary() if start is None else start
        smoothing = self.smoothing or build_unsmoothed_model(
            self.n_states, state, symbol, probability, self.symbol_table.n_events
        )
        return Scorer(prior, state, symbol, target, smoothing, start, self._monitor_end_code)

    @property
    def _monitor_end_code(self) -> int | None:
        """None for a manually specified model, which never resynchronises."""
        return None if self.smoothing is None else self.symbol_table.end_code
