"""Compute the mean Jensen-Shannon divergence between the forecasts of two models.

The generator emits symbols and the observer reads them. Their pairs of states form a Markov chain,
the product chain, whose stationary distribution weights the divergence at each pair.
"""

import numpy as np
from scipy.sparse import csr_array

from pfsa._utils.arrays import Floats, Ints, argmax_by_group, find_sorted_indices, sum_by_group
from pfsa._utils.validation import InputError
from pfsa.automata.edges import Edges
from pfsa.automata.minimization import CausalStates, find_outgoing_edges
from pfsa.automata.sampling import sample_paths
from pfsa.automata.weighted import build_automaton
from pfsa.sequences.symbol_table import SymbolTable
from pfsa.stats.stationary import compute_stationary_distribution, find_recurrent_classes

MAX_PRODUCT_TRANSITIONS = 10_000_000
MAX_EXHAUSTIVE_PAIRS = 20_000  # Up to this size, every alignment of the two models is evaluated.
N_ALIGNMENT_STEPS = 300  # The length of the simulation that selects one alignment otherwise.


def compute_mean_divergence(
    generator: CausalStates,
    generator_symbols: SymbolTable,
    observer: CausalStates,
    observer_symbols: SymbolTable,
) -> float:
    """Compute the mean divergence, in bits per symbol, on data from `generator`."""
    chain = _ProductChain(generator, generator_symbols, observer, observer_symbols)
    return chain.compute_divergence()


class _ProductChain:
    """Pair i * n_observer_states + j has the generator in state i and the observer in state j."""

    def __init__(
        self,
        generator: CausalStates,
        generator_symbols: SymbolTable,
        observer: CausalStates,
        observer_symbols: SymbolTable,
    ) -> None:
        self.generator_stationary = generator.stationary
        # Its edges are in the order of `generator_edges`.
        self.generator_automaton = build_automaton(
            generator.stationary, *generator.edges, generator_symbols.n_events
        )
        code_map = _match_symbols(generator_symbols, observer_symbols)
        self.generator_edges: Edges = generator.edges._replace(
            symbol=code_map[generator.edges.symbol]
        )

        self.observer_edges = observer.edges
        self.n_observer_states = len(observer.stationary)
        state, symbol, target, probability = observer.edges
        self.n_codes = observer_symbols.missing_code + 1
        self.observer_keys = state * self.n_codes + symbol
        # Without an edge for a symbol, the observer takes its most frequent edge with that symbol.
        most_frequent_edges = argmax_by_group(symbol, observer.stationary[state] * probability)
        self.fallback_targets = np.full(self.n_codes, observer.stationary.argmax())
        self.fallback_targets[np.unique(symbol)] = target[most_frequent_edges]

    def compute_divergence(self) -> float:
        """Average over the generator's recurrent classes, each with its best alignment."""
        total = 0.0
        for states in find_recurrent_classes(self.generator_automaton.build_matrix()):
            matrix, divergences = self._build_reachable_chain(
                self._find_start_pairs(int(states[0]))
            )
            min_divergence = min(
                _compute_class_distribution(matrix, pairs) @ divergences[pairs]
                for pairs in find_recurrent_classes(matrix)
            )
            total += float(self.generator_stationary[states].sum() * min_divergence)
        return round(min(max(total, 0.0), 1.0), 12)

    def _find_start_pairs(self, generator_state: int) -> Ints:
        """List all pairs with `generator_state`, or else only the best pair of a simulation."""
        n_states = self.n_observer_states
        observer_states: Ints = np.arange(n_states)
        if n_states * len(self.generator_stationary) <= MAX_EXHAUSTIVE_PAIRS:
            return generator_state * n_states + observer_states
        rng = np.random.default_rng(0)
        start = np.array([generator_state])
        path = sample_paths(self.generator_automaton, start, N_ALIGNMENT_STEPS, rng)[0]
        edges = self.generator_edges
        deviation = np.zeros(n_states)
        for edge in path:
            observer_states, probability = self._step_observer(
                observer_states, edges.symbol[[edge]]
            )
            deviation += abs(probability - edges.probability[edge])
        pairs: Ints = edges.target[path[-1:]] * n_states + observer_states[deviation.argmin()]
        return pairs

    def _step_observer(self, state: Ints, symbol: Ints) -> tuple[Ints, Floats]:
        """Return the observer's next state, and its probability of `symbol`."""
        edge = find_sorted_indices(self.observer_keys, state * self.n_codes + symbol)
        has_edge = edge >= 0
        target = np.where(has_edge, self.observer_edges.target[edge], self.fallback_targets[symbol])
        return target, self.observer_edges.probability[edge] * has_edge

    def _build_reachable_chain(self, start_pairs: Ints) -> tuple[csr_array, Floats]:
        """Build the transition matrix of the reachable pairs, and the divergence at each."""
        edges = self.generator_edges
        n_states = self.n_observer_states
        out_degree = np.bincount(edges.state)
        frontier = start_pairs
        visited = set(frontier.tolist())
        blocks = []
        n_transitions = 0
        while len(frontier):
            n_transitions += int(out_degree[frontier // n_states].sum())
            if n_transitions > MAX_PRODUCT_TRANSITIONS:
                raise InputError(
                    "The models are too large to compare: their product automaton has over"
                    f" {MAX_PRODUCT_TRANSITIONS:,} transitions."
                )
            frontier_index, edge = find_outgoing_edges(edges, frontier // n_states)
            source = frontier[frontier_index]
            observer_target, q = self._step_observer(source % n_states, edges.symbol[edge])
            target = edges.target[edge] * n_states + observer_target
            blocks.append((source, target, edges.probability[edge], q))
            frontier = np.array(sorted(set(np.unique(target).tolist()) - visited), np.int64)
            visited.update(frontier.tolist())
        # p is the generator's probability of a transition's symbol, and q is the observer's.
        source, target, p, q = map(np.concatenate, zip(*blocks, strict=True))
        pairs, row = np.unique(source, return_inverse=True)
        # A symbol that only one model allows contributes half of its probability.
        terms = p * np.log2(p / (p + q)) + q * np.log2(np.where(q > 0, q, 1) / (p + q))
        matrix = csr_array((p, (row, pairs.searchsorted(target))), (len(pairs), len(pairs)))
        return matrix, 1 + sum_by_group(row, terms) / 2


def _match_symbols(source: SymbolTable, target: SymbolTable) -> Ints:
    """Map each code of `source` to the code of `target` with the same label, or the same text."""
    text_to_code = {str(label): code for code, label in enumerate(target.alphabet)}
    codes = [
        target.label_to_code.get(label, text_to_code.get(str(label), target.missing_code))
        for label in source.alphabet
    ]
    return np.array([*codes, target.end_code])


def _compute_class_distribution(matrix: csr_array, states: Ints) -> Floats:
    """Compute the stationary distribution of the recurrent class `states`."""
    uniform = np.full(len(states), 1 / len(states))
    return compute_stationary_distribution(matrix[states][:, states], uniform)
