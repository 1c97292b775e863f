"""The forward algorithm in log space, where no state's probability underflows.

A component of a mixture can be thousands of bits less probable than another, and later dominate.
So probabilities are stored as logarithms, and states of similar probability pass through
`advance_belief` together, in blocks of at most a few hundred symbols: too few to underflow.
"""

import numpy as np

from pfsa._utils.arrays import Array, Floats, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa._utils.validation import InputError
from pfsa.automata.forward import Belief, advance_belief, build_belief
from pfsa.automata.weighted import WeightedAutomaton

BAND_WIDTH_BITS = 500  # Twice this fits in the exponent range of a float64.
MAX_EDGES_PER_CALL = 1 << 24  # A kernel call cannot be interrupted by Ctrl-C.


class LogSpaceFilter:
    """A filter whose log_mass[s] is log2 of the joint probability of the symbols and state s."""

    def __init__(self, automaton: WeightedAutomaton) -> None:
        self._automaton = automaton
        self._belief = build_belief(automaton.start)
        self._marginalized = marginalize_symbols(automaton)
        with np.errstate(divide="ignore"):
            self.log_mass = np.log2(automaton.start)
        max_surprisal = max(-np.log2(automaton.probability.min()), 1)
        max_steps = min(BAND_WIDTH_BITS / max_surprisal, MAX_EDGES_PER_CALL / len(automaton.target))
        self._block_size = max(int(max_steps), 1)

    def observe_codes(self, codes: Array) -> None:
        """Update by `codes`, marginalising missing ones. An error leaves the filter unchanged."""
        log_mass = self.log_mass
        for offset in range(0, len(codes), self._block_size):
            block = as_readonly(codes[offset : offset + self._block_size])
            log_mass = self._advance_log_mass(log_mass, block)
            if log_mass.max() == -np.inf:
                raise InputError("No machine of this source could have produced the data.")
        self.log_mass = log_mass

    def compute_log_probability(self) -> float:
        """Compute log2 of the probability of the observed codes."""
        return float(np.logaddexp2.reduce(self.log_mass))

    def compute_state_distribution(self) -> Floats:
        distribution: Floats = np.exp2(self.log_mass - self.log_mass.max())
        distribution /= distribution.sum()
        return distribution

    def _advance_log_mass(self, log_mass: Floats, codes: Array) -> Floats:
        """Return `log_mass` after `codes`, filtering each band of states separately."""
        belief = self._belief
        next_log_mass = np.full(len(log_mass), -np.inf)
        support = np.flatnonzero(log_mass > -np.inf)
        bands = (log_mass.max() - log_mass[support]) // BAND_WIDTH_BITS
        order = bands.argsort(kind="stable")
        for states in np.split(support[order], np.flatnonzero(np.diff(bands[order])) + 1):
            log_scale = log_mass[states].max()
            size = len(states)
            belief.size[0] = size
            belief.states[:size] = states
            belief.mass[:size] = np.exp2(log_mass[states] - log_scale)
            if probability := _filter_block(self._automaton, self._marginalized, belief, codes):
                targets = belief.states[: belief.size[0]]
                mass = belief.mass[: belief.size[0]]
                next_log_mass[targets] = np.logaddexp2(
                    next_log_mass[targets], log_scale + np.log2(probability * mass)
                )
        return next_log_mass


def marginalize_symbols(automaton: WeightedAutomaton) -> WeightedAutomaton:
    """Relabel every edge with symbol 0, so that a step on 0 is the step over a missing symbol."""
    return automaton._replace(symbol=np.zeros_like(automaton.symbol))


@inner_kernel
def _filter_block(
    automaton: WeightedAutomaton, marginalized: WeightedAutomaton, belief: Belief, codes: Array
) -> float:
    """Advance `belief` past `codes` without pruning, and return their probability."""
    probability = 1.0
    for code in codes:
        is_observed = code < automaton.n_symbols
        probability *= advance_belief(
            automaton if is_observed else marginalized, belief, np.int64(code) * is_observed, 0.0
        )
        if probability == 0:
            break
    return probability
