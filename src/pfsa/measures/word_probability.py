"""Compute the probability that a sequence begins with a word."""

from collections.abc import Iterable
from math import prod

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.forward import advance_belief, build_belief
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.sequences.symbol_table import Label, SymbolTable
lazy from pfsa.automata.belief_expansion import build_forward_operator, expand_beliefs

MAX_PATHS = 1 << 22
MAX_TOTAL_SYMBOLS = 1 << 24


def compute_word_probability(automaton: WeightedAutomaton, codes: Iterable[int]) -> float:
    """Compute the probability that a sequence begins with `codes`."""
    belief = build_belief(automaton.start)
    return prod((advance_belief(automaton, belief, code, 0.0) for code in codes), start=1.0)


def compute_word_distribution(
    automaton: WeightedAutomaton, symbol_table: SymbolTable, length: int
) -> dict[tuple[Label | None, ...], float]:
    """Compute the probability of each possible prefix of `length` symbols, in sorted order.

    A trace that ends earlier gives a shorter word whose last element is None.
    """
    automaton = _add_absorbing_state(automaton, symbol_table.end_code)
    operator = build_forward_operator(automaton)
    out_degree = np.diff(automaton.row_splits)
    labels = [*symbol_table.alphabet, None]
    words: list[tuple[Label | None, ...]] = [()]
    probabilities = np.ones(1)
    beliefs = csr_array(automaton.start[None])
    for _ in range(length):
        n_paths = out_degree[beliefs.indices].sum()
        if n_paths > MAX_PATHS or len(words) * len(words[0]) > MAX_TOTAL_SYMBOLS:
            raise InputError(
                f"There are too many words to enumerate with {format_option('length', length)}."
            )
        children = expand_beliefs(operator, beliefs)
        probabilities = probabilities[children.parent] * children.mass
        beliefs = children.beliefs
        # Normalised beliefs keep a word listed after its probability underflows.
        beliefs.data /= children.mass.repeat(np.diff(beliefs.indptr))
        prefixes = map(words.__getitem__, children.parent.tolist())
        words = [
            prefix if prefix[-1:] == (None,) else (*prefix, labels[code])
            for prefix, code in zip(prefixes, children.symbol.tolist(), strict=True)
        ]
    return dict(zip(words, probabilities.tolist(), strict=True))


def _add_absorbing_state(automaton: WeightedAutomaton, end_code: int) -> WeightedAutomaton:
    """Redirect the edges of `end_code` to a new state that emits only `end_code`."""
    absorbing = automaton.n_states
    target = np.where(automaton.symbol == end_code, absorbing, automaton.target)
    return build_automaton(
        start=np.append(automaton.start, 0.0),
        state=np.append(automaton.state, absorbing),
        symbol=np.append(automaton.symbol, end_code),
        target=np.append(target, absorbing),
        probability=np.append(automaton.probability, 1.0),
        n_symbols=end_code + 1,
    )
