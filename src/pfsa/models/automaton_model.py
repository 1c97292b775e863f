"""Define the parameters that `PFSA` and `HMM` share, and the arrays that are derived from them."""

from functools import cached_property

import numpy as np

from pfsa._utils.arrays import Array, Floats, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.base_scorer import BaseScorer
from pfsa.automata.edges import Edges
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import Label, SymbolTable
lazy from pfsa.stats.stationary import compute_stationary_distribution


class AutomatonModel:
    """The base of `PFSA` and `HMM`: a symbol table, weighted edges and a start distribution."""

    symbol_table: SymbolTable
    edges: Edges
    start: Floats | None
    counts: Array | None  # By edge; None for a manually specified model.
    origin: Provenance

    @cached_property
    def alphabet(self) -> list[Label]:
        """The sorted labels. Column i of every table is `alphabet[i]`."""
        return list(self.symbol_table.alphabet)

    @property
    def traces(self) -> bool:
        """Whether each sequence has a start and an end. The end is every table's last column."""
        return self.symbol_table.traces

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.edges.n_states

    def stationary(self) -> Floats:
        """Compute the stationary distribution: the long-run fraction of steps in each state.

        Several recurrent classes are weighted by their absorption probabilities from `start`. If
        `start` is None, the state occupancy of the training data replaces it, or else the uniform
        distribution.

        Returns
        -------
        ndarray of shape (n_states,)
            The distribution, read-only.
        """
        return self._stationary

    @cached_property
    def automaton(self) -> WeightedAutomaton:
        """The model as a weighted automaton, the representation common to all sources."""
        start = self.stationary() if self.start is None else self.start
        return self._build_automaton(start)

    @cached_property
    def scorer(self) -> BaseScorer:
        """The forward filter of the model, which runs on encoded data."""
        raise NotImplementedError

    def _build_automaton(self, start: Floats) -> WeightedAutomaton:
        return build_automaton(start, *self.edges, self.symbol_table.n_events)

    @cached_property
    def _occupancy(self) -> Floats:
        """The fraction of the training data in each state; uniform if there are no counts."""
        if self.counts is None:
            return np.full(self.n_states, 1 / self.n_states)
        occupancy: Floats = np.bincount(self.edges.state, self.counts) / self.counts.sum()
        return occupancy

    @cached_property
    def _stationary(self) -> Floats:
        start = self._occupancy if self.start is None else self.start
        automaton = self._build_automaton(start)
        return as_readonly(compute_stationary_distribution(automaton.build_matrix(), start))


def check_automaton_model(model: object) -> AutomatonModel:
    """Return `model` if it is a `PFSA` or an `HMM`."""
    if not isinstance(model, AutomatonModel):
        raise InputError(
            f"{format_option('model')} must be a single machine (a PFSA or an HMM), not"
            f" {type(model).__name__}."
        )
    return model
