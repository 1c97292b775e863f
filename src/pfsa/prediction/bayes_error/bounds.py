"""The Bayes error of a source, with its state observed and with it hidden.

In the long run the outputs identify, as far as it matters for prediction, the recurrent class and
its phase; in a unifilar class they identify the state too. So the hidden-state error is a weighted
sum over classes, and only the non-unifilar classes need a backward tree.
"""

from fractions import Fraction
from itertools import compress
from typing import Literal, NamedTuple, overload

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.models.mixture import GenerativeModel
from pfsa.prediction.bayes_error.backward_tree import iter_tree_levels
from pfsa.prediction.bayes_error.exact import (
    compute_exact_horizon_error,
    compute_exact_long_run_error,
)
from pfsa.prediction.bayes_error.forward_tree import build_history_tree
from pfsa.prediction.bayes_error.unifilar import compute_unifilar_bayes_error
from pfsa.prediction.recurrent_classes import find_reachable_classes, has_flagged_state
from pfsa.prediction.sources import (
    ScoringWindow,
    check_source,
    check_window,
    compute_emission_matrix,
    compute_losses,
    compute_occupancy,
    flag_nonunifilar_states,
)
from pfsa.stats.finite_horizon import compute_expected_visits

MAX_TREE_WORK = 4e7  # In table entries; about 1 to 2 seconds of CPU time.
MAX_BOUND_GAP = 1e-6
MAX_ENUMERATED_HISTORIES = 1 << 16


class ErrorBounds(NamedTuple):
    lower: float
    upper: float


def known_state_error(source: GenerativeModel, horizon: int | None = None) -> float:
    """Compute the minimum error rate of a predictor that observes the state of the source.

    Parameters
    ----------
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    horizon : int, optional
        The number of steps that are scored. By default, the long run.

    Returns
    -------
    float
        The expected fraction of wrong predictions: a lower bound on `optimal_error`.
    """
    automaton = check_source(source).automaton
    occupancy = compute_occupancy(automaton, check_window(horizon))
    return float(occupancy @ compute_losses(compute_emission_matrix(automaton)).min(1))


def error_bounds(source: GenerativeModel, horizon: int | None = None) -> tuple[float, float]:
    """Compute bounds on the Bayes error, `optimal_error`.

    Parameters
    ----------
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    horizon : int, optional
        The number of steps that are scored. By default, the long run.

    Returns
    -------
    lower, upper : float
        Bounds that hold up to rounding. For a small source they are usually equal.
    """
    bounds = compute_bayes_error_bounds(check_source(source).automaton, check_window(horizon))
    return bounds.lower, bounds.upper


@overload
def optimal_error(
    source: GenerativeModel, horizon: int | None = None, exact: Literal[False] = False
) -> float: ...
@overload
def optimal_error(
    source: GenerativeModel, horizon: int | None = None, *, exact: Literal[True]
) -> Fraction: ...
@overload
def optimal_error(
    source: GenerativeModel, horizon: int | None = None, exact: bool = False
) -> float | Fraction: ...
def optimal_error(
    source: GenerativeModel, horizon: int | None = None, exact: bool = False
) -> float | Fraction:
    """Compute the Bayes error: the minimum error rate of a predictor that sees only the outputs.

    Parameters
    ----------
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    horizon : int, optional
        The number of steps that are scored. By default, the long run.
    exact : bool, default False
        Whether to compute in rational arithmetic. `horizon` is then at most 10,000.

    Returns
    -------
    float or Fraction
        The expected fraction of wrong predictions: a float within 1e-6, or an exact Fraction.

    Raises
    ------
    InputError
        If that precision needs too much computation. `error_bounds` has no such limit.
    """
    automaton = check_source(source).automaton
    window = check_window(horizon)
    if not exact:
        return get_midpoint_if_tight(compute_bayes_error_bounds(automaton, window))
    if window.horizon is None:
        return compute_exact_long_run_error(automaton)
    return compute_exact_horizon_error(automaton, window.horizon)


def get_midpoint_if_tight(bounds: ErrorBounds) -> float:
    """Return the midpoint of `bounds`, or raise InputError if they differ by over MAX_BOUND_GAP."""
    if bounds.upper - bounds.lower > MAX_BOUND_GAP:
        raise InputError(
            f"The Bayes error of this source can only be bounded between {bounds.lower:.7f} and"
            f" {bounds.upper:.7f}: use error_bounds, or a shorter {format_option('horizon')}."
        )
    return (bounds.lower + bounds.upper) / 2


def compute_bayes_error_bounds(
    automaton: WeightedAutomaton, window: ScoringWindow, max_work: float = MAX_TREE_WORK
) -> ErrorBounds:
    """Bound the Bayes error over `window`, computing about `max_work` table entries."""
    horizon, warmup = window
    if horizon is None:
        by_state = compute_long_run_state_bounds(
            automaton, compute_automaton_stationary_distribution(automaton), max_work
        )
        return ErrorBounds(*by_state.sum(1).tolist())
    error = _compute_error_by_enumeration(automaton, horizon, warmup, max_work)
    if error is None and not flag_nonunifilar_states(automaton).any():
        error = compute_unifilar_bayes_error(automaton, horizon, warmup, max_work)
    if error is None:
        return _compute_horizon_bounds(automaton, horizon, warmup, max_work)
    return ErrorBounds(error, error)


def compute_long_run_state_bounds(
    automaton: WeightedAutomaton, occupancy: Floats, max_work: float
) -> Floats:
    """Compute terms by [lower or upper, state] whose sums bound each recurrent class's error."""
    loss = compute_losses(compute_emission_matrix(automaton))
    is_nonunifilar = flag_nonunifilar_states(automaton)
    bounds: Floats = np.tile(loss.min(1), (2, 1))
    if not occupancy[is_nonunifilar].any():
        return bounds * occupancy
    members, phase = find_reachable_classes(automaton, occupancy)
    classes = list(compress(members, has_flagged_state(is_nonunifilar, members)))
    for size in sorted({len(states) for states in classes}):
        state_sets = np.array([states for states in classes if len(states) == size])
        # One root for each phase of each class.
        max_phase = phase[state_sets].max(1, keepdims=True)
        set_index, root_phase = np.nonzero(np.arange(size) <= max_phase)
        root_states = state_sets[set_index]
        is_in_phase = phase[root_states] == root_phase[:, None]
        roots = (loss[root_states] * is_in_phase[..., None]).mT.copy()
        bounds[:, state_sets] = 0
        batch_work = max_work * len(state_sets) / len(classes)
        weights = occupancy[state_sets]
        for level in iter_tree_levels(automaton, state_sets, set_index, roots, weights, batch_work):
            bounds[:, state_sets] += level.loss_bounds
    return bounds * occupancy


def _compute_error_by_enumeration(
    automaton: WeightedAutomaton, horizon: int, warmup: int, max_work: float
) -> float | None:
    """Sum the error over all histories, or return None if there may be too many."""
    if automaton.n_symbols ** min(horizon - 1, 64) > MAX_ENUMERATED_HISTORIES // 2:
        return None
    tree = build_history_tree(automaton, horizon, MAX_ENUMERATED_HISTORIES, 10 * max_work)
    if tree is None:
        return None
    losses = compute_losses(tree.probability[tree.depth >= warmup])
    return float(losses.min(1).sum()) / (horizon - warmup)


def _compute_horizon_bounds(
    automaton: WeightedAutomaton, horizon: int, warmup: int, max_work: float
) -> ErrorBounds:
    """Bound the error with one backward tree over all states.

    At step t, level j is weighted by the state distribution at time t - j, and the open nodes of
    level t by the start distribution.
    """
    all_states = np.arange(automaton.n_states)[None]
    weights = compute_occupancy(automaton, ScoringWindow(horizon))[None]
    root = compute_losses(compute_emission_matrix(automaton)).T[None].copy()
    tree = iter_tree_levels(automaton, all_states, np.zeros(1, np.int64), root, weights, max_work)
    level_bounds = []
    total = np.zeros(2)
    for step, level in zip(range(horizon), tree, strict=False):
        level_bounds.append(np.vstack(level.loss_bounds))
        total += (level.open_nodes @ automaton.start).min(1).sum() * (step >= warmup)
    matrix = automaton.build_matrix()
    for sign, n_steps in (1, horizon), (-1, warmup):
        n_early_steps = max(n_steps - len(level_bounds), 0)
        visit_counts, distribution = compute_expected_visits(matrix, automaton.start, n_early_steps)
        for loss in reversed(level_bounds[:n_steps]):
            visit_counts = visit_counts + distribution
            distribution = distribution @ matrix
            total += sign * loss @ visit_counts
    return ErrorBounds(*(total / (horizon - warmup)).tolist())
