"""Fixed-share mixing of an automaton, context trees and an HMM (Herbster and Warmuth, 1998).

One expert is assumed to generate each symbol, after which a new expert is drawn from the prior with
a small switch probability. So each expert's weight tracks its likelihood on the recent symbols.

A tree's state is a row of the back-off model. A symbol leads to the target of its entry in that
row, or in the nearest ancestor that has one. A tree whose row is unknown restarts from its fallback
row, to which a rooted tree adds the state of the automaton.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.automata.backoff import (
    BackoffModel,
    add_forecast,
    compute_symbol_probability,
    find_backoff_entry,
    sample_symbol,
)
from pfsa.automata.code_matrices import CodeMatrices, advance_ngram
from pfsa.automata.forward import PRUNE_THRESHOLD, Belief, advance_belief, set_known_state
from pfsa.automata.resynchronization import (
    CusumMonitor,
    compute_baseline,
    is_state_known,
    update_monitor,
)
from pfsa.automata.weighted import WeightedAutomaton

UNKNOWN_ROW = -1


class Experts(NamedTuple):
    """The mixture. Expert 0 is the automaton, t + 1 is tree t, and last the HMM."""

    automaton: WeightedAutomaton  # Its last state represents the prior over states.
    # A row for each state of the automaton, then its back-off nodes, then the rows of the trees.
    backoff_model: BackoffModel
    target: Ints  # By entry of `backoff_model`.
    start_rows: Ints  # By tree.
    fallback_rows: Ints  # By tree.
    is_rooted: Array  # By tree: whether its contexts are conditioned on the automaton's state.
    prior: Floats  # By expert.
    switch_probability: float
    end_code: int  # The code after which a sequence starts: a trace's end, or the missing code.
    monitor: CusumMonitor  # For the automaton.
    hmm_matrices: CodeMatrices
    hmm_emissions: Floats  # By [state, event]. It is empty if there is no HMM.


class FixedShareState(NamedTuple):
    """The mutable filter state of one sequence."""

    belief: Belief
    tree_rows: Ints  # By tree.
    hmm_belief: Belief  # It is empty if there is no HMM.
    expert_weights: Floats  # By expert.


@inner_kernel
def run_fixed_share(
    experts: Experts,
    state: FixedShareState,
    codes: Ints,
    uniforms: Floats,
    probabilities: Floats,
    forecasts: Floats,
) -> None:
    """Advance `state` past `codes`.

    probabilities[i] receives the mixture's probability of codes[i], then each expert's. If
    `uniforms` is not empty, it has two variates per code, and `codes` is filled by sampling. The
    next-symbol distributions are added to `forecasts`, which has at most len(codes) + 1 rows.
    """
    belief = state.belief
    missing_code = experts.backoff_model.n_symbols
    for i in range(max(len(codes), len(forecasts))):
        if i < len(forecasts):
            for j in range(belief.size[0]):
                weight = state.expert_weights[0] * belief.mass[j]
                add_forecast(experts.backoff_model, belief.states[j], weight, forecasts[i])
            for tree in range(len(state.tree_rows)):
                row = _get_forecast_row(experts, state, tree)
                weight = state.expert_weights[tree + 1]
                add_forecast(experts.backoff_model, row, weight, forecasts[i])
            _add_hmm_forecast(experts, state, forecasts[i])
        if i == len(codes):
            return
        if len(uniforms):
            codes[i] = _sample_code(experts, state, uniforms[2 * i], uniforms[2 * i + 1])
        code = codes[i]
        likelihoods = probabilities[i, 1:]
        likelihoods[0] = 0.0
        for j in range(belief.size[0]):
            likelihoods[0] += belief.mass[j] * compute_symbol_probability(
                experts.backoff_model, belief.states[j], code
            )
        for tree in range(len(state.tree_rows)):
            row = _get_forecast_row(experts, state, tree)
            likelihoods[tree + 1] = compute_symbol_probability(experts.backoff_model, row, code)
            is_root_unknown = (
                experts.is_rooted[tree]
                and state.tree_rows[tree] == UNKNOWN_ROW
                and not is_state_known(belief)
            )
            entry = find_backoff_entry(experts.backoff_model, row, code)
            state.tree_rows[tree] = (
                UNKNOWN_ROW if entry < 0 or is_root_unknown else experts.target[entry]
            )
            if code == experts.end_code:
                state.tree_rows[tree] = experts.start_rows[tree]
        if len(experts.hmm_emissions):
            likelihoods[-1] = advance_ngram(experts.hmm_matrices, state.hmm_belief, code)
        _advance_automaton(experts, state, code)
        is_boundary = code == missing_code or code == experts.end_code
        mixture_probability = _update_weights(
            state.expert_weights,
            likelihoods,
            experts.prior,
            1.0 if is_boundary else experts.switch_probability,
        )
        probabilities[i, 0] = np.nan if code == missing_code else mixture_probability


@inner_kernel
def compute_fixed_share_loss(
    likelihoods: Floats,
    is_boundary: Array,
    prior: Floats,
    switch_probability: float,
    weights: Floats,
) -> float:
    """Compute the mixture's log loss in nats, from `likelihoods` by [position, expert].

    `weights` is updated in place, and is reset to `prior` after each position with `is_boundary`.
    """
    loss_nats = 0.0
    for i in range(len(likelihoods)):
        loss_nats -= np.log(
            _update_weights(
                weights, likelihoods[i], prior, 1.0 if is_boundary[i] else switch_probability
            )
        )
    return loss_nats


@inner_kernel
def _update_weights(
    weights: Floats, likelihoods: Floats, prior: Floats, switch_probability: float
) -> float:
    """Apply Bayes' rule and the fixed-share step, and return the mixture's probability."""
    total = 0.0
    for expert in range(len(weights)):
        total += weights[expert] * likelihoods[expert]
    for expert in range(len(weights)):
        posterior = weights[expert] * likelihoods[expert] / total if total > 0 else prior[expert]
        weights[expert] = (1 - switch_probability) * posterior + switch_probability * prior[expert]
    return total


@inner_kernel
def _advance_automaton(experts: Experts, state: FixedShareState, code: int) -> None:
    """Advance the belief past `code`. An alarm also resets the rooted trees."""
    belief = state.belief
    baseline = compute_baseline(experts.monitor, belief)
    probability = advance_belief(experts.automaton, belief, code, PRUNE_THRESHOLD)
    if probability == 0:
        set_known_state(belief, len(belief.mass) - 1)
        advance_belief(experts.automaton, belief, code, PRUNE_THRESHOLD)
    if update_monitor(
        experts.monitor, belief, baseline, code, probability, experts.backoff_model.n_symbols
    ):
        for tree in range(len(state.tree_rows)):
            if experts.is_rooted[tree]:
                state.tree_rows[tree] = UNKNOWN_ROW


@inner_kernel
def _add_hmm_forecast(experts: Experts, state: FixedShareState, forecast: Floats) -> None:
    belief = state.hmm_belief
    for j in range(belief.size[0]):
        weight = state.expert_weights[-1] * belief.mass[j]
        emissions = experts.hmm_emissions[belief.states[j]]
        for code in range(len(emissions)):
            forecast[code] += weight * emissions[code]


@inner_kernel
def _get_forecast_row(experts: Experts, state: FixedShareState, tree: int) -> int:
    """Return the row that `tree` forecasts from. An unknown root is the most probable state."""
    belief = state.belief
    row = int(state.tree_rows[tree])
    mode_index = 0
    if row != UNKNOWN_ROW:
        return row
    if not experts.is_rooted[tree]:
        return int(experts.fallback_rows[tree])
    for j in range(belief.size[0]):
        mode_index = j if belief.mass[j] > belief.mass[mode_index] else mode_index
    root = int(belief.states[mode_index])
    return root if root == len(belief.mass) - 1 else int(experts.fallback_rows[tree]) + root


@inner_kernel
def _sample_code(
    experts: Experts, state: FixedShareState, row_uniform: float, symbol_uniform: float
) -> int:
    """Sample a row by the expert weights and the belief, and then a symbol from that row."""
    belief = state.belief
    row = belief.states[0]
    for j in range(belief.size[0]):
        row = belief.states[j] if row_uniform >= 0 else row
        row_uniform -= state.expert_weights[0] * belief.mass[j]
    for tree in range(len(state.tree_rows)):
        row = _get_forecast_row(experts, state, tree) if row_uniform >= 0 else row
        row_uniform -= state.expert_weights[tree + 1]
    hmm_state = -1
    for j in range(state.hmm_belief.size[0]):
        hmm_state = state.hmm_belief.states[j] if row_uniform >= 0 else hmm_state
        row_uniform -= state.expert_weights[-1] * state.hmm_belief.mass[j]
    if hmm_state >= 0:
        emissions = experts.hmm_emissions[hmm_state]
        code = 0
        while code + 1 < len(emissions) and symbol_uniform >= emissions[code]:
            symbol_uniform -= emissions[code]
            code += 1
        return code
    return sample_symbol(experts.backoff_model, row, symbol_uniform)
