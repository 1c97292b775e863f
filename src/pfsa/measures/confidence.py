"""Compute confidence intervals for a learned model, conditional on its structure."""

from statistics import NormalDist

import numpy as np
lazy from scipy.sparse import eye_array
lazy from scipy.sparse.linalg import gmres
lazy from scipy.special import stdtrit

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.automata.edges import Edges
from pfsa.automata.minimization import find_occupied_recurrent_classes
from pfsa.automata.weighted import build_automaton
from pfsa.measures.entropy import compute_entropy_rate
from pfsa.measures.subject_counts import SubjectCounts
from pfsa.measures.undersampling import estimate_unseen_entropy
from pfsa.sequences.symbol_table import SymbolTable

MAX_LEVEL = 1 - 1e-12  # Closer to 1, the upper tail would round to 1, whose quantile is infinite.


def compute_edge_intervals(
    edges: Edges, counts: Ints, level: float = 0.95
) -> tuple[Floats, Floats]:
    """Compute the Wilson interval for the probability of each edge."""
    visits = sum_by_group(edges.state, counts)[edges.state]
    return compute_proportion_intervals(counts / visits.clip(1), visits, level)


def compute_proportion_intervals(
    proportion: Floats | float, n_trials: Floats, level: float = 0.95
) -> tuple[Floats, Floats]:
    """Compute the Wilson interval for each proportion."""
    return _compute_wilson_interval(proportion, n_trials, _compute_z_critical(level))


def compute_interval_tables(
    edges: Edges, counts: Ints, n_events: int, level: float
) -> tuple[Floats, Floats]:
    """Compute the lower and upper Wilson limits by [state, symbol]."""
    low, high = compute_edge_intervals(edges, counts, level)
    visits = sum_by_group(edges.state, counts)
    _, unobserved_high = _compute_wilson_interval(0.0, visits, _compute_z_critical(level))
    return _tabulate_limits(edges, n_events, low, high, unobserved_high)


def compute_clustered_interval_tables(
    edges: Edges, data: SubjectCounts, n_events: int, level: float
) -> tuple[Floats, Floats]:
    """Compute the tables of `compute_interval_tables` with each subject as one cluster.

    The linearised jackknife over subjects gives the variance of each probability, and so its design
    effect and effective sample size. Student's t allows for a small number of subjects.
    """
    state = edges.state
    probability = data.pooled_probability
    n_subjects = data.subjects_per_state
    # The sum over subjects of (count - probability * visits)², expanded so that it stays sparse.
    cross_terms = data.counts * (
        data.counts - 2 * probability[data.edge_index] * data.pair_counts[data.pair_index]
    )
    squared_visits = sum_by_group(data.state_of_pair, data.pair_counts**2, edges.n_states)
    variance = sum_by_group(data.edge_index, cross_terms, len(state))
    variance = variance + probability**2 * squared_visits[state]
    variance *= (n_subjects / (n_subjects - 1).clip(1))[state]
    binomial_variance = data.state_counts[state] * probability * (1 - probability)
    design_effect = variance / binomial_variance.clip(1e-9)

    visits = data.state_counts * (n_subjects > 1)
    t_critical = stdtrit((n_subjects - 1).clip(1), _compute_upper_tail(level))
    effective_visits = visits[state] / design_effect.clip(1)
    low, high = _compute_wilson_interval(probability, effective_visits, t_critical[state])
    _, unobserved_high = _compute_wilson_interval(0.0, visits, t_critical)
    return _tabulate_limits(edges, n_events, low, high, unobserved_high)


def compute_entropy_rate_interval(
    edges: Edges, counts: Ints, stationary: Floats, symbol_table: SymbolTable, level: float
) -> tuple[float, float]:
    """Compute a confidence interval for the entropy rate, by the delta method.

    The plug-in estimate is biased downward, so the interval is centred above it. As in the Wilson
    interval, each limit uses the variance that would hold at that limit. The upper limit also
    allows for transitions and symbols that the data was too short to contain.
    """
    state = edges.state
    probability = edges.probability
    n_events = symbol_table.n_events
    rate = compute_entropy_rate(edges, stationary)
    visit_weight = stationary / sum_by_group(state, counts).clip(1)
    influence = _compute_edge_influence(edges, stationary, n_events)
    second_moment = sum_by_group(state, probability * influence**2)
    third_moment = sum_by_group(state, probability * influence**3)
    linear_variance = (stationary * visit_weight) @ second_moment
    covariance = (stationary * visit_weight**2) @ (third_moment - 2 * second_moment / np.log(2))
    variance_slope = covariance / max(linear_variance, 1e-20)

    # The second-order term is a weighted sum of chi-squared variables, one per state.
    degrees_of_freedom = sum_by_group(state, probability > 0) - 1
    scale = visit_weight / (2 * np.log(2))
    bias = degrees_of_freedom @ scale
    variance = max(linear_variance + variance_slope * bias, 0) + 2 * degrees_of_freedom @ scale**2
    z = _compute_z_critical(level)
    center = rate + bias + z**2 * variance_slope / 2
    margin = z * np.sqrt(variance + (z * variance_slope / 2) ** 2)

    symbol_counts = sum_by_group(edges.symbol, counts, n_events).astype(np.int64)
    is_observed = (counts > 0) & (stationary > 0)[state]
    unseen_bits = estimate_unseen_entropy(counts[is_observed], visit_weight[state[is_observed]], z)
    max_rate = np.inf if _has_open_alphabet(symbol_counts, symbol_table) else np.log2(n_events)
    if unseen_bits > margin and edges.n_states > 1:
        # Conditioning cannot raise the entropy, and symbols are better sampled than transitions.
        max_rate = _bound_symbol_entropy(symbol_counts, symbol_table, level)
    low, high = np.clip([center - margin, center + margin + unseen_bits], 0, max_rate)
    return min(float(low), rate), max(float(high), rate)


def _compute_edge_influence(edges: Edges, stationary: Floats, n_events: int) -> Floats:
    """Compute each edge's influence on the entropy rate, centred within its state.

    It is the surprisal of the edge plus the relative value of its target: the excess surprisal
    expected from there on, which solves the Poisson equation of the chain.
    """
    state = edges.state
    probability = edges.probability
    automaton = build_automaton(stationary, *edges, n_events)
    surprisal = -np.log2(probability, np.zeros(len(state)), where=probability > 0)
    excess_surprisal = sum_by_group(state, probability * surprisal) * (stationary > 0)
    for states in find_occupied_recurrent_classes(automaton, stationary):
        excess_surprisal[states] -= np.average(excess_surprisal[states], weights=stationary[states])
    laplacian = eye_array(edges.n_states) - automaton.build_matrix()
    relative_value, _ = gmres(
        laplacian, excess_surprisal, rtol=1e-6, atol=1e-12, restart=100, maxiter=5
    )
    influence: Floats = surprisal + relative_value[edges.target]
    influence -= sum_by_group(state, probability * influence)[state]
    return influence


def _has_open_alphabet(symbol_counts: Ints, symbol_table: SymbolTable) -> bool:
    """Test whether the singletons suggest more unobserved symbols than the alphabet lists."""
    n_singletons = (symbol_counts == 1).sum()
    n_unobserved = (symbol_counts == 0).sum()
    return symbol_table.bins is None and bool(n_singletons > n_unobserved)


def _bound_symbol_entropy(symbol_counts: Ints, symbol_table: SymbolTable, level: float) -> float:
    """Compute the upper limit of the entropy rate of the one-state model of `symbol_counts`."""
    symbols = np.flatnonzero(symbol_counts)
    states = np.zeros_like(symbols)
    counts = symbol_counts[symbols]
    edges = Edges(state=states, symbol=symbols, target=states, probability=counts / counts.sum())
    _, high = compute_entropy_rate_interval(edges, counts, np.ones(1), symbol_table, level)
    return high


def _tabulate_limits(
    edges: Edges, n_events: int, low: Floats, high: Floats, unobserved_high: Floats
) -> tuple[Floats, Floats]:
    """Arrange the limits by [state, symbol]. A cell with no edge gets `unobserved_high[state]`."""
    high_table = edges.to_table(high, n_events, -1)
    low_table = edges.to_table(low, n_events)
    return low_table, np.where(high_table < 0, unobserved_high[:, None], high_table)


def _compute_wilson_interval(
    proportion: Floats | float, n_trials: Floats, z: Floats | float
) -> tuple[Floats, Floats]:
    center = (n_trials * proportion + z**2 / 2) / (n_trials + z**2)
    margin = z * np.sqrt(n_trials * proportion * (1 - proportion) + z**2 / 4) / (n_trials + z**2)
    low = np.minimum(center - margin, proportion)
    high = np.maximum(center + margin, proportion)
    return np.where(proportion == 0, 0, low.clip(0)), high.clip(max=1)


def _compute_z_critical(level: float) -> float:
    return NormalDist().inv_cdf(_compute_upper_tail(level))


def _compute_upper_tail(level: float) -> float:
    """Compute the cumulative probability at the upper limit of a two-sided interval."""
    return (1 + min(level, MAX_LEVEL)) / 2
