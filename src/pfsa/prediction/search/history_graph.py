"""A directed acyclic graph of the probable histories, with the regret of each prediction.

Histories of one length that lead to the same belief have the same future, so they share a node.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pfsa._utils.arrays import Array, Floats, Ints, sum_by_group
from pfsa.automata.belief_expansion import advance_beliefs, build_symbol_matrices
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.sources import compute_emission_matrix

MAX_PROOF_CELLS = 256  # States times symbols. Branch and bound is not run on larger tables.
MAX_NODES = 1 << 12
MAX_LEVEL_ENTRIES = 1 << 22  # Of the beliefs of one depth.
BELIEF_RESOLUTION = 1e-13
RENEWAL_DEPTH = 48
RENEWAL_DECAY = 4.0  # The weight of a cycle falls by exp(RENEWAL_DECAY) over RENEWAL_DEPTH steps.


class HistoryGraph(NamedTuple):
    """Node 0 is the empty history, and nodes are sorted by depth."""

    depth: Ints
    child: Ints  # By [node, symbol]; -1 where there is none.
    probability: Floats  # By [node, symbol].
    regret: Floats  # By [node, prediction], per unit of probability mass.
    symbol_occurs: Array  # By symbol.
    base_error: float  # The error rate at zero regret.
    is_complete: bool  # Whether it contains every scored history.


class _BeliefNodes(NamedTuple):
    child: Ints
    probability: Floats
    depth: Ints
    is_renewal: Array  # Whether the belief has the support of the start distribution.


def build_horizon_graph(
    automaton: WeightedAutomaton,
    step_weights: Floats,
    base_error: float,
    max_work: float,
    covers_window: bool,
) -> HistoryGraph:
    """Build the graph of the first steps. With `covers_window`, no later step is scored."""
    nodes, is_complete = _expand_belief_nodes(automaton, len(step_weights), max_work)
    return HistoryGraph(
        depth=nodes.depth,
        child=nodes.child,
        probability=nodes.probability,
        regret=_compute_regret(nodes.probability, step_weights[nodes.depth]),
        symbol_occurs=np.isin(np.arange(automaton.n_symbols), automaton.symbol),
        base_error=base_error,
        is_complete=is_complete & covers_window,
    )


def build_renewal_graph(
    automaton: WeightedAutomaton, renewal_rate: float, base_error: float, max_work: float
) -> HistoryGraph:
    """Build the graph of a source that renews in its start state. Later cycles are discounted."""
    nodes, _ = _expand_belief_nodes(automaton, RENEWAL_DEPTH, max_work)
    discount = np.exp(-RENEWAL_DECAY / (renewal_rate * RENEWAL_DEPTH))
    node_weights = np.full(len(nodes.depth), renewal_rate * (1 - discount))
    return HistoryGraph(
        depth=nodes.depth,
        child=nodes.child,
        probability=nodes.probability * np.where(nodes.is_renewal[nodes.child], discount, 1),
        regret=_compute_regret(nodes.probability, node_weights),
        symbol_occurs=np.isin(np.arange(automaton.n_symbols), automaton.symbol),
        base_error=base_error,
        is_complete=False,
    )


def build_sequence_graph(
    codes: Array, step_weights: Floats, symbol_occurs: Array, covers_window: bool
) -> HistoryGraph:
    """Build the path of the prefixes of `codes`, up to the first missing value."""
    n_symbols = len(symbol_occurs)
    length = int(np.append(codes >= n_symbols, True).argmax())
    depth = np.arange(max(length, 1))
    is_observed = codes[depth, None] == np.arange(n_symbols)
    probability = 1.0 * is_observed
    next_node = depth[:, None] + 1
    return HistoryGraph(
        depth=depth,
        child=np.where(is_observed & (next_node < length), next_node, -1),
        probability=probability,
        regret=_compute_regret(probability, step_weights[depth]),
        symbol_occurs=symbol_occurs,
        base_error=0.0,
        is_complete=covers_window and length == len(codes),
    )


def _compute_regret(probability: Floats, node_weights: Floats) -> Floats:
    regret: Floats = (probability.max(1, keepdims=True) - probability) * node_weights[:, None]
    return regret


def _expand_belief_nodes(
    automaton: WeightedAutomaton, requested_steps: int, max_work: float
) -> tuple[_BeliefNodes, bool]:
    """Run a beam search over beliefs, and return the nodes and whether none was pruned."""
    emission_matrix = csr_array(compute_emission_matrix(automaton))
    n_steps = requested_steps if 2 * automaton.n_symbols <= MAX_PROOF_CELLS else 1
    matrices = build_symbol_matrices(automaton) if n_steps > 1 else []
    max_beliefs = min(max_work / n_steps, MAX_LEVEL_ENTRIES) / automaton.n_states
    beam_width = max(int(min(MAX_NODES / n_steps, max_beliefs / 4)), 1)
    beliefs = automaton.start[None]
    mass = np.ones(1)
    n_nodes = 0
    is_complete = n_steps == requested_steps
    layers = []
    for depth in range(n_steps):
        probability = np.ascontiguousarray(beliefs @ emission_matrix)
        n_nodes += len(mass)
        child = np.full(probability.shape, -1)
        layers.append(
            _BeliefNodes(
                child=child,
                probability=probability,
                depth=np.full(len(mass), depth),
                is_renewal=((beliefs > 0) == (automaton.start > 0)).all(1),
            )
        )
        if depth + 1 == n_steps:
            break
        flow = mass[:, None] * probability
        n_candidates = min(np.count_nonzero(flow), 4 * beam_width)
        candidates = np.sort(np.argsort(-flow.T, None, "stable")[:n_candidates])
        symbol, row = np.divmod(candidates, len(mass))
        children = advance_beliefs(matrices, beliefs, row, symbol) / probability[row, symbol, None]
        keys = np.rint(children / BELIEF_RESOLUTION).view(f"V{children[0].nbytes}").ravel()
        _, representative, group = np.unique(keys, return_index=True, return_inverse=True)
        mass = sum_by_group(group, flow[row, symbol])
        beam = np.argsort(-mass, kind="stable")[:beam_width]
        node_index = np.full(len(mass), -1)
        node_index[beam] = n_nodes + np.arange(len(beam))
        child[row, symbol] = node_index[group]
        beliefs = children[representative[beam]]
        mass = mass[beam]
        is_complete = is_complete and bool((child[probability > 0] >= 0).all())
    return _BeliefNodes(*map(np.concatenate, zip(*layers, strict=True))), is_complete
