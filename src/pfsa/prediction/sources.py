"""Validation of a source and a scoring window, and the statistics that every error rate uses."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.models.mixture import GenerativeModel
from pfsa.stats.finite_horizon import MAX_HORIZON, compute_expected_visits

MAX_TABLE_ENTRIES = 1 << 25  # Of any table by state and symbol.


class ScoringWindow(NamedTuple):
    """Steps `warmup` + 1 to `horizon` are scored. A `horizon` of None is the long run."""

    horizon: int | None = None
    warmup: int = 0


def check_window(horizon: int | None, warmup: int = 0) -> ScoringWindow:
    warmup = check_integer("warmup", warmup, 0, MAX_HORIZON - 1)
    if horizon is not None:
        horizon = check_integer("horizon", horizon, warmup + 1, MAX_HORIZON)
    return ScoringWindow(horizon, warmup)


def check_source(source: object) -> GenerativeModel:
    if not isinstance(source, GenerativeModel):
        raise InputError(
            f"{format_option('source')} must be a Mealy machine, a Mixture, a PFSA or an HMM,"
            f" not {type(source).__name__}."
        )
    return source


def compute_occupancy(
    automaton: WeightedAutomaton, window: ScoringWindow, initial_estimate: Floats | None = None
) -> Floats:
    """Compute the expected fraction of the scored steps that start in each state."""
    if window.horizon is None:
        return compute_automaton_stationary_distribution(automaton, initial_estimate)
    matrix = automaton.build_matrix()
    n_steps = window.horizon - window.warmup
    _, after_warmup = compute_expected_visits(matrix, automaton.start, window.warmup)
    visit_counts, _ = compute_expected_visits(matrix, after_warmup, n_steps)
    return visit_counts / n_steps


def compute_emission_matrix(automaton: WeightedAutomaton) -> Floats:
    """Compute the probability of each symbol, by [state, symbol]."""
    n_symbols = automaton.n_symbols
    n_entries = automaton.n_states * n_symbols
    if n_entries > MAX_TABLE_ENTRIES:
        raise InputError(
            f"The source's states times its symbols are limited to {MAX_TABLE_ENTRIES:,};"
            f" got {n_entries:,}."
        )
    cells = automaton.state * n_symbols + automaton.symbol
    probabilities = np.bincount(cells, automaton.probability, n_entries)
    return probabilities.astype(np.float64).reshape(automaton.n_states, n_symbols)


def compute_losses(symbol_weights: Floats) -> Floats:
    """Compute the 0-1 loss of each prediction, from the weights of the symbols on the last axis."""
    losses: Floats = symbol_weights.sum(-1, keepdims=True) - symbol_weights
    return losses


def flag_nonunifilar_states(automaton: WeightedAutomaton) -> Array:
    """Flag each state in which some symbol can lead to more than one state."""
    state = automaton.state
    is_repeated = (state[1:] == state[:-1]) & (automaton.symbol[1:] == automaton.symbol[:-1])
    return np.bincount(state[1:][is_repeated], minlength=automaton.n_states) > 0
