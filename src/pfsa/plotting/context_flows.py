"""Compute exactly how a model's steps divide among contexts: the suffixes of its histories.

A context is a tuple of symbol classes. Each drawn symbol is a class, the rarer symbols share one,
and the last class is the boundary of a sequence. A run of a repeating symbol counts as one symbol.
If what follows a run depends on whether the symbol repeated, a longer run counts as two, so that
"abbc" is an a, two or more b, and a c.
"""

import math

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.special import entr
lazy from scipy.sparse.linalg import SuperLU, splu

from pfsa._utils.arrays import Array, Floats, Ints, sum_by_group
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.text import compute_state_occupancy
from pfsa.stats.finite_horizon import compute_expected_visits

MIN_SYMBOL_FREQUENCY = 0.01  # A symbol this frequent is in every default diagram.
MIN_BOUNDARY_FRACTION = 0.25  # So is a symbol that starts or ends this fraction of the traces.
# A symbol repeats if its probability after itself reaches the first value, or else both the second
# and a multiple of its frequency.
LONG_RUN_PROBABILITY = 0.75
SHORT_RUN_PROBABILITY = 0.25
MIN_REPEAT_RATIO = 2
MIN_REPEAT_INFORMATION = 0.2  # In nats per run, about the symbol that follows it.
RUN_LENGTH_QUANTILES = 0.05, 0.95
MAX_RUN_STEPS = 1000  # Beyond these, the length of a run is extrapolated geometrically.
MAX_UNENDED_RECORDINGS = 10  # Of more recordings of a stream, the ends are drawn.
MIN_DECAY_RATE = 1e-10  # A lower one is rounding error: the run never ends.
TRANSIENT_STEPS = 1000
EPSILON = 1e-12

type Context = tuple[int, ...]


def compute_edge_frequencies(model: AutomatonModel) -> Floats:
    """Compute each edge's fraction of all steps."""
    occupancy = compute_state_occupancy(model)
    if model.counts is None and model.start is not None and not model.traces:
        matrix = model.automaton.build_matrix()
        visits, _ = compute_expected_visits(matrix, model.start, TRANSIENT_STEPS)
        # A transient state has no stationary mass, but is part of the behaviour.
        occupancy = np.where(occupancy > 0, occupancy, visits / TRANSIENT_STEPS)
    frequency: Floats = occupancy[model.edges.state] * model.edges.probability
    return frequency


def rank_symbols(model: AutomatonModel, frequency: Floats) -> tuple[Ints, int]:
    """List the codes of the symbols that occur, by decreasing frequency; and count the frequent."""
    state, symbol, target, probability = model.edges
    n_symbols = len(model.alphabet)
    totals = sum_by_group(symbol, frequency, n_symbols)[:n_symbols]
    is_frequent = totals >= MIN_SYMBOL_FREQUENCY * min(totals.sum(), 1) - EPSILON
    if model.traces:
        is_end = symbol == model.symbol_table.end_code
        end_probability = sum_by_group(state, probability * is_end)
        first_fractions = model.automaton.start[state] * probability
        last_fractions = frequency * end_probability[target] / (frequency @ is_end + EPSILON)
        for fractions in first_fractions, last_fractions:
            by_symbol = sum_by_group(symbol, fractions, n_symbols)[:n_symbols]
            is_frequent |= by_symbol >= MIN_BOUNDARY_FRACTION
    codes = np.lexsort((-totals, ~is_frequent))
    return codes[totals[codes] > 0], int(np.count_nonzero(is_frequent & (totals > 0)))


def find_repeating_symbols(model: AutomatonModel, frequency: Floats) -> Array:
    """Test each event code for runs that are long, or much more frequent than by chance."""
    state, symbol, target, probability = model.edges
    shape = model.n_states, model.symbol_table.n_events
    arrivals = csr_array((frequency, (target, symbol)), shape)
    emissions = csr_array((probability, (state, symbol)), shape)
    totals = arrivals.sum(0)
    repeat_probability = (arrivals * emissions).sum(0) / totals.clip(EPSILON)
    threshold = (MIN_REPEAT_RATIO * totals).clip(SHORT_RUN_PROBABILITY, LONG_RUN_PROBABILITY)
    is_repeating: Array = repeat_probability >= threshold
    is_repeating[len(model.alphabet) :] = False
    return is_repeating


def has_visible_start(model: AutomatonModel) -> bool:
    """Test whether to draw the start. A stream that may begin in several states shows none."""
    return model.start is not None and (model.traces or np.count_nonzero(model.start) == 1)


def _has_recorded_ends(model: AutomatonModel) -> bool:
    """Test whether a stream's counts show where its recordings stop, and they are many."""
    if model.traces or model.counts is None or not has_visible_start(model):
        return False
    return bool(_compute_surplus(model, model.counts).sum() > MAX_UNENDED_RECORDINGS)


def _compute_surplus(model: AutomatonModel, flow: Array) -> Floats:
    """Compute how much more of `flow` enters each state than leaves it."""
    inflow = sum_by_group(model.edges.target, flow, model.n_states)
    return (inflow - sum_by_group(model.edges.state, flow)).clip(0)


def _find_terminal_edges(model: AutomatonModel, frequency: Floats) -> Array:
    """Mark the edges of each symbol that accounts for many ends of recordings, and only for ends.

    Nothing follows such a symbol in the data, so the target of its edges is arbitrary.
    """
    _, symbol, target, _ = model.edges
    surplus = _compute_surplus(model, frequency)
    totals = sum_by_group(symbol, frequency)
    codes = np.flatnonzero(totals >= MIN_BOUNDARY_FRACTION * surplus.sum())
    codes = codes[totals[codes] <= surplus.sum() + EPSILON]
    is_terminal = np.zeros(len(symbol), np.bool_)
    for code in codes[np.argsort(-totals[codes])]:
        inflow = sum_by_group(target, frequency * (symbol == code), model.n_states)
        if (inflow <= surplus + EPSILON).all():
            surplus -= inflow
            is_terminal |= symbol == code
    return is_terminal


class ContextFlows:
    """The mass of a context is the fraction of all steps that follow it, by state.

    An extra last state, which has no edges, follows the symbols that only end recordings.
    """

    def __init__(self, model: AutomatonModel, frequency: Floats, codes: Ints) -> None:
        """`frequency` is by edge, and each of `codes` gets a class of its own."""
        state, symbol, target, probability = model.edges
        n_states = model.n_states + 1
        if has_recorded_ends := _has_recorded_ends(model):
            target = np.where(_find_terminal_edges(model, frequency), model.n_states, target)
        self.other_class = len(codes)
        self.boundary_class = len(codes) + 1
        code_to_class = np.full(len(model.alphabet) + 1, self.other_class)
        code_to_class[codes] = np.arange(len(codes))
        code_to_class[-1] = self.boundary_class
        self.edge_class = code_to_class[symbol]
        is_repeating = find_repeating_symbols(model, frequency)[codes]
        shape = self.boundary_class + 1, n_states
        self._arrivals = csr_array((frequency, (self.edge_class, target)), shape).toarray()
        outflow = sum_by_group(state, frequency, n_states)
        n_starts = (outflow - self._arrivals[:-1].sum(0)).clip(0).sum()
        start = np.append(model.automaton.start, 0) if has_visible_start(model) else 0
        self._arrivals[-1] = max(n_starts, EPSILON) * start
        # Where recordings stop, less mass leaves a state than enters it.
        inflow = self._arrivals.sum(0)
        continuation = np.divide(outflow, inflow, out=np.ones(n_states), where=inflow > outflow)
        # Without counts the runs are not censored, so their lengths undo that factor.
        self._run_factor = 1 / continuation.clip(EPSILON) if model.counts is None else 1.0
        self.edge_probability = probability * continuation[state]
        self.emissions = csr_array((self.edge_probability, (self.edge_class, state)), shape)
        if has_recorded_ends:
            self.emissions = vstack([self.emissions[:-1], csr_array([1 - continuation])], "csr")
        self._matrices = [
            csr_array((self.edge_probability[mask], (target[mask], state[mask])), (n_states,) * 2)
            for mask in (self.edge_class == index for index in range(self.boundary_class))
        ]
        self._masses: dict[Context, Floats] = {(i,): x for i, x in enumerate(self._arrivals)}
        self._run_solvers: dict[int, SuperLU] = {}
        self.run_contexts = {
            index: (index,) * (1 + self._is_repeat_informative(index))
            for index in np.flatnonzero(is_repeating).tolist()
        }

    def is_in_run(self, context: Context, symbol_class: int) -> bool:
        """Test whether `symbol_class` leaves `context` unchanged."""
        run = self.run_contexts.get(symbol_class)
        return run is not None and context[-len(run) :] == run

    def compute_mass(self, context: Context) -> Floats:
        if context not in self._masses:
            last = context[-1]
            mass = self._matrices[last] @ self.compute_mass(context[:-1])
            if self.is_in_run(context[1:], last):
                mass = self._sum_over_run(last, mass)
            self._masses[context] = mass
        return self._masses[context]

    def compute_run_range(self, symbol_class: int, mass: Floats) -> tuple[float, float]:
        """Compute two quantiles of the length of the runs that make up `mass`."""
        matrix = self._matrices[symbol_class]
        entering = (mass - matrix @ mass).clip(0)
        if entering.sum() <= EPSILON * mass.sum():
            return math.inf, math.inf
        surviving = entering / entering.sum()
        low, high = (1 - quantile for quantile in RUN_LENGTH_QUANTILES)
        survival = [1.0]  # Entry k is the probability of a length over k.
        while survival[-1] > high and len(survival) <= MAX_RUN_STEPS:
            surviving = matrix @ (self._run_factor * surviving)
            survival.append(float(surviving.sum()))
        return _find_length(survival, low), _find_length(survival, high)

    def _is_repeat_informative(self, symbol_class: int) -> bool:
        """Test whether different symbols follow a single occurrence and a longer run."""
        mass = self._arrivals[symbol_class]
        repeated = self._matrices[symbol_class] @ mass
        joint = np.array([self.emissions @ part for part in (mass - repeated, repeated)]).clip(0)
        joint[:, symbol_class] = 0
        information = compute_entropy(joint.sum(0, keepdims=True))[0] - compute_entropy(joint).sum()
        return bool(information > MIN_REPEAT_INFORMATION * joint.sum())

    def _sum_over_run(self, symbol_class: int, mass: Floats) -> Floats:
        """Sum `mass` and its images under any number of repeats."""
        if symbol_class not in self._run_solvers:
            matrix = (1 - EPSILON) * self._matrices[symbol_class]  # A run may never end.
            self._run_solvers[symbol_class] = splu((eye_array(len(mass)) - matrix).tocsc())
        total: Floats = self._run_solvers[symbol_class].solve(mass)
        return total.clip(0)


def compute_entropy(joint: Floats) -> Floats:
    """Compute each row's entropy in nats, times its sum."""
    entropy: Floats = entr(joint).sum(1) - entr(joint.sum(1))
    return entropy


def _find_length(survival: list[float], level: float) -> float:
    """Find the first length at which `survival` is at most `level`."""
    if survival[-1] <= level:
        return next(length for length, value in enumerate(survival) if value <= level)
    decay = math.log(survival[-2] / survival[-1])
    if decay < MIN_DECAY_RATE:
        return math.inf
    return len(survival) - 1 + math.ceil(math.log(survival[-1] / level) / decay)
