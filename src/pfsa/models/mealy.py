"""Define binary Mealy machines, which transform uniform random bits into a biased sequence."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json, Serializable
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.sampling import create_rng
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.models.lookup_tables import (
    BINARY_SYMBOL_TABLE,
    check_integer_table,
    encode_known_symbols,
    transduce_codes,
)
from pfsa.stats.finite_horizon import MAX_HORIZON, compute_expected_visits
lazy from pfsa.automata.belief_expansion import expand_counts

MAX_RANDOM_STATES = 1 << 20
MAX_SAMPLE_SIZE = 1 << 30
MAX_CONSISTENCY_LENGTH = 100_000  # A count grows by one bit per symbol, so the time is quadratic.


class Mealy(Serializable):
    """A Mealy machine with binary input and output, which starts in state 0.

    As a source, its inputs are hidden, independent and uniformly distributed.

    Parameters
    ----------
    next : array-like of int, of shape (n_states, 2)
        `next[s][g]` is the state after input bit g in state s.
    out : array-like of int, of shape (n_states, 2)
        `out[s][g]` is the output bit for input bit g in state s.

    Attributes
    ----------
    next : ndarray of int, of shape (n_states, 2)
        The transition table, read-only.
    out : ndarray of int, of shape (n_states, 2)
        The output table, read-only.

    References
    ----------
    F. Macleod and J. P. Gleeson, "Prediction with restricted resources and finite automata".
    """

    symbol_table = BINARY_SYMBOL_TABLE

    def __init__(self, next: ArrayLike, out: ArrayLike) -> None:
        self.next = check_integer_table("next", next)
        self.out = check_integer_table("out", out, 2)
        if self.next.shape[1] != 2 or self.out.shape != self.next.shape:
            raise InputError(
                f"{format_option('next')} and {format_option('out')} must both have the shape"
                f" (n_states, 2), not {self.next.shape} and {self.out.shape}."
            )

    @classmethod
    def ring(cls, pattern: SequenceData) -> Self:
        """Build the machine that repeats a pattern, whatever its input.

        Parameters
        ----------
        pattern : sequence of 0 and 1
            The bits of one period, at least one.

        Returns
        -------
        Mealy
            A cycle with one state per bit of `pattern`.
        """
        bits = _encode_bits(pattern)
        if not len(bits):
            raise InputError(f"{format_option('pattern')} must contain at least one bit.")
        next_state = np.roll(np.arange(len(bits)), -1)
        return cls(np.column_stack([next_state, next_state]), np.column_stack([bits, bits]))

    @classmethod
    def shift(cls) -> Self:
        """Build the machine that outputs 0, and then its input delayed by one step.

        Returns
        -------
        Mealy
            A machine of two states.
        """
        return cls([[0, 1], [0, 1]], [[0, 0], [1, 1]])

    @classmethod
    def random(cls, states: int, seed: int | None = 0) -> Self:
        """Draw a machine uniformly from all tables of one size.

        Parameters
        ----------
        states : int
            The number of states, from 1 to 1,048,576.
        seed : int or None, default 0
            The random seed. None gives a different machine on each call.

        Returns
        -------
        Mealy
            The machine. Some of its states may be unreachable.
        """
        n_states = check_integer("states", states, 1, MAX_RANDOM_STATES)
        rng = create_rng(seed)
        return cls(rng.integers(n_states, size=(n_states, 2)), rng.integers(2, size=(n_states, 2)))

    @property
    def alphabet(self) -> list[int]:
        """The output symbols, `[0, 1]`."""
        return [0, 1]

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.next)

    @property
    def biased(self) -> Array:
        """A boolean array of shape (n_states,): whether a state's output ignores the input."""
        return np.equal(*self.out.T)  # type: ignore[no-any-return]

    @cached_property
    def automaton(self) -> WeightedAutomaton:
        """The weighted automaton of the outputs under uniform inputs."""
        return build_uniform_input_automaton(np.eye(1, self.n_states)[0], self.next, self.out)

    def run(self, inputs: SequenceData) -> Ints:
        """Transduce input bits, starting in state 0.

        Parameters
        ----------
        inputs : sequence of 0 and 1
            The input bits.

        Returns
        -------
        ndarray of int, of shape (len(inputs),)
            The output bit for each input bit.
        """
        outputs, _ = transduce_codes(self.next, self.out, _encode_bits(inputs))
        return outputs

    def sample(self, n: int, seed: int | None = 0) -> Ints:
        """Generate the outputs for uniform random inputs.

        Parameters
        ----------
        n : int
            The number of bits.
        seed : int or None, default 0
            The random seed. None gives a different sample on each call.

        Returns
        -------
        ndarray of int, of shape (n,)
            The output bits.
        """
        size = check_integer("n", n, 0, MAX_SAMPLE_SIZE)
        inputs = create_rng(seed).integers(2, size=size, dtype=np.uint8)
        outputs, _ = transduce_codes(self.next, self.out, inputs)
        return outputs

    def state_frequencies(self, horizon: int | None = None) -> Floats:
        """Compute the expected fraction of steps in each state, under uniform inputs.

        Parameters
        ----------
        horizon : int, optional
            The number of steps. By default, the limit as it tends to infinity.

        Returns
        -------
        ndarray of shape (n_states,)
            The state occupancy, which sums to 1.
        """
        automaton = self.automaton
        if horizon is None:
            return compute_automaton_stationary_distribution(automaton)
        n_steps = check_integer("horizon", horizon, 1, MAX_HORIZON)
        visits, _ = compute_expected_visits(automaton.build_matrix(), automaton.start, n_steps)
        return visits / n_steps

    def consistency(self, outputs: SequenceData) -> list[int]:
        """Count the input sequences that are consistent with the outputs.

        Parameters
        ----------
        outputs : sequence of 0 and 1
            The output bits, at most 100,000.

        Returns
        -------
        list of int
            For each state, the exact number of input sequences that give `outputs` and end there.
        """
        bits = _encode_bits(outputs)
        check_integer("The number of outputs", len(bits), 0, MAX_CONSISTENCY_LENGTH)
        targets = self.next.tolist()
        # By [output bit][state], the edges as (symbol, target, weight).
        edges: list[list[list[tuple[int, int, int]]]] = [[[] for _ in targets] for _ in (0, 1)]
        for state, output_bits in enumerate(self.out.tolist()):
            for input_bit, output_bit in enumerate(output_bits):
                edges[output_bit][state].append((output_bit, targets[state][input_bit], 1))
        path_counts = {0: 1}
        for bit in bits.tolist():
            path_counts = expand_counts(edges[bit], path_counts.items())[bit]
        return [path_counts.get(state, 0) for state in range(self.n_states)]

    def to_json(self) -> Json:
        return {"next": self.next.tolist(), "out": self.out.tolist()}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        return cls(fields["next"], fields["out"])

    def __repr__(self) -> str:
        return f"Mealy(next={self.next.tolist()}, out={self.out.tolist()})"


def build_uniform_input_automaton(
    start: Floats, next_state: Ints, output: Ints
) -> WeightedAutomaton:
    """Build the weighted automaton of the outputs of Mealy tables under uniform inputs."""
    state = np.arange(len(start)).repeat(2)
    probability = np.full(output.size, 0.5)
    return build_automaton(start, state, output.ravel(), next_state.ravel(), probability, 2)


def _encode_bits(seq: SequenceData) -> Array:
    return encode_known_symbols(BINARY_SYMBOL_TABLE, seq, allow_missing=False)
