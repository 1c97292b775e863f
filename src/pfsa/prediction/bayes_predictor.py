"""The Bayes predictor: it predicts the most probable symbol given the history.

The consistency vector grows by a bit per symbol, so it is not stored exactly. The forward filter
holds it up to scale in floats, and it is also tracked modulo a large prime. Two symbols tie when
their floats are close and their residues equal, so rounding neither creates nor breaks a tie.
"""

from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import int64

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa.automata.forward import Belief, advance_belief, build_belief
from pfsa.automata.log_forward import MAX_EDGES_PER_CALL, marginalize_symbols
from pfsa.automata.weighted import WeightedAutomaton, build_automaton, find_lower_bound
from pfsa.models.lookup_tables import encode_prefix
from pfsa.models.mixture import GenerativeModel
from pfsa.prediction.predictor import build_event_labels
from pfsa.prediction.rational import compute_exact_start, to_fraction
from pfsa.prediction.sources import check_source
from pfsa.sequences.symbol_table import Label, SymbolTable

PRIME = (1 << 31) - 1
TIE_TOLERANCE = 1e-9
MIN_MASS = 1e-250  # Keeps a possible state from underflowing to probability 0.


class Residues(NamedTuple):
    """The exact counterparts of the filter's floats, modulo `PRIME`."""

    edge: Ints  # The transition probabilities.
    emission: Ints  # Their sums over the targets.
    state: Ints  # The consistency vector.
    next_state: Ints  # Accumulates the next consistency vector; all zero between steps.
    symbol: Ints  # The weight of each next symbol.


class OptimalPredictor:
    """The predictor with the minimum error rate on a source whose state is hidden.

    A tie goes to the first symbol of the alphabet. A missing value is an unobserved symbol. After
    a symbol of probability 0, the belief is reset to the uniform distribution over states.

    Parameters
    ----------
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.

    Attributes
    ----------
    machine : Mealy, Mixture, PFSA or HMM
        The `source`.
    """

    def __init__(self, source: GenerativeModel) -> None:
        self.machine = check_source(source)

    @property
    def symbol_table(self) -> SymbolTable:
        """The symbol table of the source."""
        return self.machine.symbol_table

    def predict(self, seq: SequenceData) -> Array:
        """Predict each symbol of a sequence from the symbols before it.

        Parameters
        ----------
        seq : sequence
            One sequence of symbols.

        Returns
        -------
        ndarray of shape (len(seq),)
            The predicted label at each position.
        """
        return self.stream().update(seq)

    def stream(self) -> OnlinePredictor:
        """Start predicting a sequence that arrives in chunks.

        Returns
        -------
        OnlinePredictor
            A predictor at the start of a sequence.
        """
        return OnlinePredictor(self.symbol_table, self.machine.automaton, *self._residues)

    @cached_property
    def _residues(self) -> tuple[Ints, Ints]:
        """The residues of the transition probabilities and of the start distribution."""
        automaton = self.machine.automaton
        probabilities, inverse = np.unique(automaton.probability, return_inverse=True)
        residues = np.array([_compute_residue(to_fraction(p)) for p in probabilities.tolist()])
        exact_start = compute_exact_start(automaton)
        start_residues = np.zeros(automaton.n_states, np.int64)
        start_residues[list(exact_start)] = [_compute_residue(p) for p in exact_start.values()]
        return residues[inverse], start_residues


class OnlinePredictor:
    """The result of `OptimalPredictor.stream`. Its predictions do not depend on the chunking."""

    def __init__(
        self,
        symbol_table: SymbolTable,
        automaton: WeightedAutomaton,
        edge_residues: Ints,
        start_residues: Ints,
    ) -> None:
        self._symbol_table = symbol_table
        self._automaton = automaton
        self._marginalized = marginalize_symbols(automaton)
        # The edges of a state and a symbol are summed, so a forecast need not visit each target.
        state = automaton.state
        self._emissions = build_automaton(
            automaton.start,
            state,
            automaton.symbol,
            state,
            automaton.probability,
            automaton.n_symbols,
        )
        cell_starts = np.flatnonzero(
            np.diff(state * automaton.n_symbols + automaton.symbol, prepend=-1)
        )
        self._belief = build_belief(automaton.start)
        self._labels = build_event_labels(symbol_table)
        self._residues = Residues(
            edge=edge_residues,
            emission=np.add.reduceat(edge_residues, cell_starts) % PRIME,
            state=start_residues.copy(),
            next_state=np.zeros_like(start_residues),
            symbol=np.zeros(automaton.n_symbols, np.int64),
        )

    @property
    def guess(self) -> Label | None:
        """The predicted label of the next symbol; None for the end of a trace."""
        no_codes = as_readonly(np.empty(0, self._symbol_table.dtype))
        label: Label | None = self._labels.item(self._predict_codes(no_codes)[0])
        return label

    def update(self, chunk: SequenceData) -> Array:
        """Read the next symbols of the sequence.

        Parameters
        ----------
        chunk : sequence
            The symbols that follow those already read.

        Returns
        -------
        ndarray of shape (len(chunk),)
            The label that was predicted before each symbol.
        """
        codes = encode_prefix(self._symbol_table, chunk)
        step_cost = len(self._automaton.target) + self._automaton.n_symbols
        block_size = max(MAX_EDGES_PER_CALL // step_cost // 4, 1)
        predictions = np.empty(len(codes), self._labels.dtype)
        for offset in range(0, len(codes), block_size):
            block = slice(offset, offset + block_size)
            predictions[block] = self._labels[self._predict_codes(as_readonly(codes[block]))[:-1]]
        return predictions

    def _predict_codes(self, codes: Array) -> Ints:
        """Return the prediction before each of `codes`, and the one after the last."""
        predictions = np.empty(len(codes) + 1, np.int64)
        _filter_and_predict(
            self._automaton,
            self._marginalized,
            self._emissions,
            self._belief,
            self._residues,
            np.empty(self._automaton.n_symbols),
            codes,
            predictions,
        )
        return predictions


def _compute_residue(number: Fraction) -> int:
    return number.numerator * pow(number.denominator, PRIME - 2, PRIME) % PRIME


# Kept beside `expand_counts`, whose integers grow with each symbol: residues take constant time.
@inner_kernel
def _filter_and_predict(
    automaton: WeightedAutomaton,
    marginalized: WeightedAutomaton,
    emissions: WeightedAutomaton,
    belief: Belief,
    residues: Residues,
    symbol_weights: Floats,
    codes: Array,
    predictions: Ints,
) -> None:
    for i in range(len(codes) + 1):
        predictions[i] = _find_most_probable_symbol(emissions, belief, residues, symbol_weights)
        if i == len(codes):
            break
        for attempt in range(3):  # From the belief; from a uniform belief; as a missing value.
            is_observed = codes[i] < automaton.n_symbols and attempt < 2
            active = automaton if is_observed else marginalized
            symbol = int64(codes[i]) * is_observed
            for j in range(belief.size[0]):
                state = belief.states[j]
                stop = active.row_splits[state + 1]
                edge = find_lower_bound(active.symbol, active.row_splits[state], stop, symbol)
                while edge < stop and active.symbol[edge] == symbol:
                    flow = residues.state[state] * residues.edge[edge] % PRIME
                    residues.next_state[active.target[edge]] += flow
                    edge += 1
            if advance_belief(active, belief, symbol, 0.0) > 0:
                break
            belief.size[0] = len(automaton.start)
            for state in range(len(automaton.start)):
                belief.states[state] = state
                belief.mass[state] = 1.0
                residues.state[state] = 1
        for j in range(belief.size[0]):
            state = belief.states[j]
            belief.mass[j] = max(belief.mass[j], MIN_MASS)
            residues.state[state] = residues.next_state[state] % PRIME
            residues.next_state[state] = 0


@inner_kernel
def _find_most_probable_symbol(
    automaton: WeightedAutomaton, belief: Belief, residues: Residues, symbol_weights: Floats
) -> int:
    for symbol in range(automaton.n_symbols):
        symbol_weights[symbol] = 0.0
        residues.symbol[symbol] = 0
    for j in range(belief.size[0]):
        state = belief.states[j]
        for edge in range(automaton.row_splits[state], automaton.row_splits[state + 1]):
            symbol = automaton.symbol[edge]
            symbol_weights[symbol] += belief.mass[j] * automaton.probability[edge]
            residues.symbol[symbol] += residues.state[state] * residues.emission[edge] % PRIME
    best = 0
    for symbol in range(1, automaton.n_symbols):
        margin = symbol_weights[symbol] - symbol_weights[best]
        if abs(margin) < TIE_TOLERANCE and symbol_weights[symbol] > 0:
            is_tie = (residues.symbol[symbol] - residues.symbol[best]) % PRIME == 0
            margin = 0.0 if is_tie else _compute_margin(automaton, belief, symbol, best)
        if margin > 0:
            best = symbol
    return best


@inner_kernel
def _compute_margin(
    automaton: WeightedAutomaton, belief: Belief, symbol: int, other_symbol: int
) -> float:
    """Compute P(`symbol`) - P(`other_symbol`) by Neumaier's compensated summation."""
    total = 0.0
    compensation = 0.0
    for j in range(belief.size[0]):
        state = belief.states[j]
        difference = 0.0
        for edge in range(automaton.row_splits[state], automaton.row_splits[state + 1]):
            emitted = automaton.symbol[edge]
            sign = int(emitted == symbol) - int(emitted == other_symbol)
            difference += sign * automaton.probability[edge]
        term = belief.mass[j] * difference
        larger, smaller = (total, term) if abs(total) > abs(term) else (term, total)
        total = larger + smaller
        compensation += smaller - (total - larger)
    return total + compensation
