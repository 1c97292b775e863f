"""The mean and worst-case error rates of a predictor on a source.

A source and a finite-state predictor form a Markov chain over pairs of states, so no input is
simulated. An observed prefix only changes where that chain starts: the source in its posterior
distribution, and the predictor in its state after the prefix.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.log_forward import LogSpaceFilter
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.models.lookup_tables import encode_known_symbols
from pfsa.models.mixture import GenerativeModel
from pfsa.prediction.bayes_error.bounds import compute_bayes_error_bounds, get_midpoint_if_tight
from pfsa.prediction.bayes_predictor import OptimalPredictor
from pfsa.prediction.predictor import Predictor
from pfsa.prediction.product_chain import build_product_chain
from pfsa.prediction.sources import ScoringWindow, check_source, check_window, compute_occupancy
from pfsa.prediction.tabulation import PredictorFunction, tabulate_function, tabulate_predictor
from pfsa.prediction.worst_case import compute_max_path_costs

TIE_TOLERANCE = 1e-14

type PredictorLike = Predictor | OptimalPredictor | PredictorFunction


class _ConditionedSource(NamedTuple):
    """A source conditioned on an observed prefix."""

    machine: GenerativeModel
    prefix_codes: Array
    automaton: WeightedAutomaton  # Starts in the posterior distribution after the prefix.
    n_steps: int | None  # Scored after the prefix; None for the long run.


def average_error(
    predictor: PredictorLike,
    source: GenerativeModel,
    horizon: int | None = None,
    given: SequenceData | None = None,
) -> float:
    """Compute the expected error rate of a predictor on a source.

    Parameters
    ----------
    predictor : Predictor, OptimalPredictor or callable
        A callable maps the tuple of the symbols so far to a prediction, and needs a `horizon`.
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    horizon : int, optional
        The last step that is scored, counting those of `given`. By default, the long run.
    given : sequence, optional
        The first symbols of the source. The predictor reads them, and they are not scored.

    Returns
    -------
    float
        The expected fraction of wrong predictions.
    """
    return _compute_average_error(predictor, _condition_source(source, horizon, given))


def select_predictor[Key](
    predictors: Mapping[Key, PredictorLike],
    source: GenerativeModel,
    given: SequenceData | None = None,
    horizon: int | None = None,
) -> Key:
    """Select the predictor with the minimum `average_error`.

    Parameters
    ----------
    predictors : dict
        The candidates by name: each a `Predictor`, an `OptimalPredictor` or a callable.
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    given : sequence, optional
        The first symbols of the source. The predictors read them, and they are not scored.
    horizon : int, optional
        The last step that is scored, counting those of `given`. By default, the long run.

    Returns
    -------
    object
        The key of the best predictor; on a tie, the first.
    """
    if not isinstance(predictors, Mapping) or not predictors:
        raise InputError(
            f"{format_option('predictors')} must be a non-empty dict from names to predictors."
        )
    conditioned = _condition_source(source, horizon, given)
    errors = {
        key: _compute_average_error(predictor, conditioned) for key, predictor in predictors.items()
    }
    min_error = min(errors.values())
    return next(key for key, error in errors.items() if error <= min_error + TIE_TOLERANCE)


def worst_case_error(predictor: PredictorLike, source: GenerativeModel, horizon: int) -> float:
    """Compute the maximum error rate of a predictor over the sequences that a source can emit.

    Parameters
    ----------
    predictor : Predictor, OptimalPredictor or callable
        A callable maps the tuple of the symbols so far to a prediction.
    source : Mealy, Mixture, PFSA or HMM
        The process to predict.
    horizon : int
        The length of the sequences.

    Returns
    -------
    float
        The largest fraction of wrong predictions.
    """
    conditioned = _condition_source(source, horizon, None)
    n_steps = conditioned.n_steps
    if n_steps is None:
        raise InputError(f"The worst-case error needs an integer {format_option('horizon')}.")
    if not isinstance(predictor, Predictor | OptimalPredictor):
        return float(_count_max_function_errors(predictor, conditioned) / n_steps)
    chain, is_wrong = _build_error_chain(predictor, conditioned)
    max_errors = compute_max_path_costs(chain.row_splits, chain.target, is_wrong, n_steps)
    return float(max_errors[chain.start > 0].max() / n_steps)


def _condition_source(
    source: GenerativeModel, horizon: int | None, prefix: SequenceData | None
) -> _ConditionedSource:
    machine = check_source(source)
    codes = encode_known_symbols(machine.symbol_table, [] if prefix is None else prefix)
    automaton = machine.automaton
    horizon = check_window(horizon).horizon
    if horizon is not None and horizon <= len(codes):
        raise InputError(
            f"{format_option('horizon', horizon)} includes the {len(codes):,} symbols of"
            f" {format_option('given')}, so it must be larger."
        )
    if len(codes):
        forward_filter = LogSpaceFilter(automaton)
        forward_filter.observe_codes(codes)
        automaton = automaton._replace(start=forward_filter.compute_state_distribution())
    n_steps = None if horizon is None else horizon - len(codes)
    return _ConditionedSource(
        machine=machine, prefix_codes=codes, automaton=automaton, n_steps=n_steps
    )


def _compute_average_error(predictor: PredictorLike, conditioned: _ConditionedSource) -> float:
    machine, prefix_codes, automaton, n_steps = conditioned
    if not isinstance(predictor, Predictor | OptimalPredictor):
        tree, is_wrong = tabulate_function(
            predictor, machine.symbol_table, automaton, prefix_codes, n_steps
        )
        return float(tree.probability[is_wrong].sum() / (n_steps or 1))
    window = ScoringWindow(n_steps)
    if isinstance(predictor, OptimalPredictor) and predictor.machine is machine:
        return get_midpoint_if_tight(compute_bayes_error_bounds(automaton, window))
    chain, is_wrong = _build_error_chain(predictor, conditioned)
    return float(compute_occupancy(chain, window)[chain.state] @ (chain.probability * is_wrong))


def _count_max_function_errors(function: PredictorFunction, conditioned: _ConditionedSource) -> int:
    machine, prefix_codes, automaton, n_steps = conditioned
    tree, is_wrong = tabulate_function(
        function, machine.symbol_table, automaton, prefix_codes, n_steps
    )
    is_wrong &= tree.probability > 0
    error_counts = [0]  # By node, along its history.
    for parent, symbol in zip(tree.parent[1:], tree.symbol[1:], strict=True):
        error_counts.append(error_counts[parent] + int(is_wrong[parent, symbol]))
    return int((error_counts + is_wrong.any(1)).max())


def _build_error_chain(
    predictor: Predictor | OptimalPredictor, conditioned: _ConditionedSource
) -> tuple[WeightedAutomaton, Array]:
    """Build the product chain, and flag the transitions on which the prediction is wrong."""
    table = tabulate_predictor(
        predictor, conditioned.machine.symbol_table, conditioned.prefix_codes, conditioned.n_steps
    )
    chain = build_product_chain(conditioned.automaton, table.next_state, table.initial_state)
    return chain, chain.symbol != table.predictions[chain.state % len(table.predictions)]
