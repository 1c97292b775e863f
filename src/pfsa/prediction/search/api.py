"""The best predictor with at most k states, and its error rate as a function of k."""

from dataclasses import dataclass
from itertools import pairwise
from time import monotonic

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError, check_integer, check_timeout
from pfsa.models.mixture import GenerativeModel
from pfsa.prediction.bayes_error.bounds import MAX_TREE_WORK
from pfsa.prediction.predictor import Predictor
from pfsa.prediction.search.portfolio import SolverPortfolio
from pfsa.prediction.search.problem import SearchProblem, build_data_problem, build_source_problem
from pfsa.prediction.sources import ScoringWindow, check_window
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import SymbolTable
lazy from pfsa.learners.auto import learn

MAX_PREDICTOR_STATES = 64
MAX_PREDICTOR_CELLS = 1 << 16  # States times symbols.
DEFAULT_TIMEOUT_SECONDS = 60.0
TREE_WORK_PER_SECOND = 4e6  # Gives the Bayes error about a tenth of the timeout.
MAX_TIME_DIVISOR = 16  # Each size gets at least 1/16 of the remaining time.


@dataclass(frozen=True)
class BestPredictorResult:
    """The result of `best_predictor`.

    Attributes
    ----------
    states : int
        The maximum number of states.
    predictor : Predictor
        The best predictor that was found. It may have fewer states.
    error : float
        Its error rate.
    lower_bound : float
        A lower bound on the error rate of every predictor with at most `states` states.
    proved : bool
        Whether `lower_bound` equals `error`, to 1e-12.
    """

    states: int
    predictor: Predictor
    error: float
    lower_bound: float
    proved: bool


@dataclass(frozen=True)
class ErrorCurve:
    """The result of `error_curve`.

    Attributes
    ----------
    source : Mealy, Mixture, PFSA or HMM
        The process that is predicted: the argument, or the machine learned from it.
    points : tuple of BestPredictorResult
        ``points[k - 1]`` is the result for k states.
    floor : tuple of float
        A lower and an upper bound on the Bayes error, which unlimited memory attains.
    """

    source: GenerativeModel
    points: tuple[BestPredictorResult, ...]
    floor: tuple[float, float]


def best_predictor(
    source_or_data: GenerativeModel | SequenceData,
    states: int,
    horizon: int | None = None,
    warmup: int = 0,
    seconds: float | None = None,
    *,
    traces: bool = False,
    bins: BinsLike | None = None,
) -> BestPredictorResult:
    """Search for the predictor with the minimum error rate among those of a bounded size.

    Parameters
    ----------
    source_or_data : Mealy, Mixture, PFSA, HMM or sequence data
        A source, to minimise the expected error rate, or data, to minimise the errors on it.
    states : int
        The maximum number of states, from 1 to 64.
    horizon : int, optional
        The last step that is scored. By default, a source's long run or all of the data.
    warmup : int, default 0
        The number of initial steps that are not scored.
    seconds : float, optional
        The timeout, by default 60. The search stops earlier if it proves optimality.
    traces : bool, default False
        Whether the data are traces, whose ends are predicted too. Ignored for a source.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data, as in `learn`. Ignored for a source.

    Returns
    -------
    BestPredictorResult
        The predictor, its error rate, and a lower bound for all predictors of that size.
    """
    max_states, window, timeout = check_search_options(states, horizon, warmup, seconds)
    target: GenerativeModel | EncodedSequences
    if isinstance(source_or_data, GenerativeModel):
        target = source_or_data
    else:
        target = encode_for_learning(source_or_data, traces, bins=bins)
    problem = _build_problem(target, max_states, window, timeout)
    # With more states a proof is less likely, and good small tables to start from matter more.
    portfolios = _search_each_size(problem, max_states, timeout, max_states / 80)
    return _build_result(portfolios[-1], target.symbol_table)


def error_curve(
    source_or_data: GenerativeModel | SequenceData,
    states: int,
    horizon: int | None = None,
    warmup: int = 0,
    seconds: float | None = None,
    *,
    traces: bool = False,
    bins: BinsLike | None = None,
) -> ErrorCurve:
    """Search for the best predictor of each size from 1 to `states`.

    Parameters
    ----------
    source_or_data : Mealy, Mixture, PFSA, HMM or sequence data
        The source. Data is first passed to `learn`, because a large predictor would overfit it.
    states : int
        The largest number of states, from 1 to 64.
    horizon : int, optional
        The last step that is scored. By default, the long run.
    warmup : int, default 0
        The number of initial steps that are not scored.
    seconds : float, optional
        The timeout for all sizes together, by default 60.
    traces : bool, default False
        Whether the data are traces, whose ends are predicted too. Ignored for a source.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data, as in `learn`. Ignored for a source.

    Returns
    -------
    ErrorCurve
        One result for each size, and bounds on the Bayes error.
    """
    max_states, window, timeout = check_search_options(states, horizon, warmup, seconds)
    machine: GenerativeModel
    if isinstance(source_or_data, GenerativeModel):
        machine = source_or_data
    else:
        machine = learn(source_or_data, traces=traces, bins=bins)
    problem = _build_problem(machine, max_states, window, timeout)
    portfolios = _search_each_size(problem, max_states, timeout, 1.0)
    for larger, smaller in pairwise(reversed(portfolios)):
        smaller.lower_bound = max(smaller.lower_bound, larger.lower_bound)
    points = tuple(_build_result(portfolio, machine.symbol_table) for portfolio in portfolios)
    lower, upper = (min(bound, portfolios[-1].error) for bound in problem.bayes_error)
    return ErrorCurve(machine, points, (lower, upper))


def check_search_options(
    states: int, horizon: int | None, warmup: int, seconds: float | None
) -> tuple[int, ScoringWindow, float]:
    """Validate the options, and return the maximum number of states, the window and the timeout."""
    max_states = check_integer("states", states, 1, MAX_PREDICTOR_STATES)
    window = check_window(horizon, warmup)
    return max_states, window, check_timeout(seconds) or DEFAULT_TIMEOUT_SECONDS


def _build_problem(
    target: GenerativeModel | EncodedSequences,
    max_states: int,
    window: ScoringWindow,
    timeout: float,
) -> SearchProblem:
    n_symbols = target.symbol_table.n_events
    if max_states * n_symbols > MAX_PREDICTOR_CELLS:
        raise InputError(
            f"States times symbols is limited to {MAX_PREDICTOR_CELLS:,}; got"
            f" {format_option('states', max_states)} and {n_symbols:,} symbols."
        )
    if isinstance(target, GenerativeModel):
        max_work = min(MAX_TREE_WORK, TREE_WORK_PER_SECOND * timeout)
        return build_source_problem(target.automaton, window, max_work)
    return build_data_problem(target, window)


def _search_each_size(
    problem: SearchProblem, max_states: int, timeout: float, smaller_sizes_fraction: float
) -> list[SolverPortfolio]:
    """Search each size from 1 to `max_states`, starting from the result for the previous size.

    The sizes before the last together use at most `smaller_sizes_fraction` of `timeout`.
    """
    portfolios = [SolverPortfolio(problem, 1)]
    portfolios[0].load_kernels()
    start_time = monotonic()
    for n_states in range(2, max_states + 1):
        portfolio = SolverPortfolio(problem, n_states, portfolios[-1])
        portfolios.append(portfolio)
        time_fraction = 1 if n_states == max_states else smaller_sizes_fraction
        remaining_seconds = start_time + timeout * time_fraction - monotonic()
        n_remaining_sizes = max_states - n_states + 1
        deadline = monotonic() + remaining_seconds / min(n_remaining_sizes, MAX_TIME_DIVISOR)
        while not portfolio.is_proved and monotonic() < deadline:
            elapsed_fraction = (monotonic() - start_time) / timeout
            report_progress(f"Searching predictors of {n_states} states", elapsed_fraction)
            portfolio.run_step()
        portfolio.evaluate_candidates()
    return portfolios


def _build_result(portfolio: SolverPortfolio, symbol_table: SymbolTable) -> BestPredictorResult:
    """Convert the incumbent table to a predictor without unreachable states."""
    table = portfolio.table
    reachable = [0]
    for state in reachable:  # Breadth-first search: the list grows.
        targets = dict.fromkeys(table[state].tolist())
        reachable += [target for target in targets if target not in reachable]
    new_index = np.zeros(len(table), np.int64)
    new_index[reachable] = np.arange(len(reachable))
    predictor = Predictor.from_codes(
        symbol_table, new_index[table[reachable]], portfolio.predictions[reachable]
    )
    return BestPredictorResult(
        states=len(table),
        predictor=predictor,
        error=portfolio.error,
        lower_bound=portfolio.error if portfolio.is_proved else portfolio.lower_bound,
        proved=portfolio.is_proved,
    )
