"""Label states by the shortest histories that identify them.

A history identifies a state if the posterior probability of that state after it is at least 0.99.
A beam search extends histories backwards from the state, the most frequent first, so the cost
depends on the paths in the beam and little on the size of the model.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_row_splits,
    gather_row_entries,
    sum_by_group,
)
from pfsa.automata.edges import Edges
from pfsa.automata.scorer import Scorer

MIN_POSTERIOR = 0.99
BEAM_WIDTH = 6
MAX_HISTORY_LENGTH = 64
MIN_RELATIVE_FREQUENCY = 0.05  # Relative to the most frequent candidate.
OCCUPANCY_EPSILON = 1e-12  # Gives transient states a label too.

History = tuple[int, ...]


class _HistoryPaths(NamedTuple):
    """One history, and the paths that emit it."""

    history: History
    source: Ints  # By path: its first state.
    probability: Floats  # By path: the probability of the history from its first state.
    ends_in_state: Array  # By path: whether it ends in the state that is being labelled.
    frequency: float  # The joint probability of the history and that state.
    is_identifying: bool


def find_identifying_histories(
    edges: Edges, scorer: Scorer, end_code: int, states: Iterable[int], max_histories: int = 2
) -> list[list[History]]:
    """Find up to `max_histories` identifying histories per state, as codes, the shortest first.

    A history that begins with `end_code` is anchored at the start of a sequence.
    """
    search = _BackwardBeamSearch(edges, scorer, end_code)
    return [search.find_histories(int(state), max_histories) for state in states]


class _BackwardBeamSearch:
    """Holds the edges sorted by target, so that a state's incoming edges are one row."""

    def __init__(self, edges: Edges, scorer: Scorer, end_code: int) -> None:
        if scorer.start is not None and scorer.start.max() == 1:
            # A virtual edge marks the start state of a stream, as the end of a trace does.
            start_state = scorer.start.argmax()
            edges = Edges(
                state=np.append(edges.state, start_state),
                symbol=np.append(edges.symbol, end_code),
                target=np.append(edges.target, start_state),
                probability=np.append(edges.probability, 1),
            )
        possible = np.flatnonzero(edges.probability > 0)
        order = possible[edges.target[possible].argsort(kind="stable")]
        self.state = edges.state[order]
        self.symbol = edges.symbol[order]
        self.probability = edges.probability[order]
        self.row_splits = compute_row_splits(edges.target[order], scorer.n_states)
        self.occupancy = scorer.prior + OCCUPANCY_EPSILON

    def find_histories(self, state: int, max_histories: int) -> list[History]:
        n_states = len(self.occupancy)
        if n_states == 1:
            return [()]
        all_states = np.arange(n_states)
        empty_history = _HistoryPaths(
            history=(),
            source=all_states,
            probability=np.ones(n_states),
            ends_in_state=all_states == state,
            frequency=1.0,
            is_identifying=False,
        )
        beam = [empty_history]
        results: list[_HistoryPaths] = []
        while beam and len(results) < max_histories and len(beam[0].history) < MAX_HISTORY_LENGTH:
            children = [child for parent in beam for child in self._extend_history(parent)]
            children.sort(key=lambda child: -child.frequency)
            results += [child for child in children if child.is_identifying]
            frequencies = (candidate.frequency for candidate in results + children)
            min_frequency = MIN_RELATIVE_FREQUENCY * max(frequencies, default=0)
            results = [result for result in results if result.frequency >= min_frequency]
            beam = [
                child
                for child in children
                if not child.is_identifying and child.frequency >= min_frequency
            ][:BEAM_WIDTH]
        return [result.history for result in results[:max_histories]]

    def _extend_history(self, parent: _HistoryPaths) -> Iterator[_HistoryPaths]:
        """Yield the most frequent extensions of `parent` by one earlier symbol."""
        path, edge = gather_row_entries(self.row_splits, parent.source)
        source = self.state[edge]
        symbol = self.symbol[edge]
        ends_in_state = parent.ends_in_state[path]
        probability = self.probability[edge] * parent.probability[path]
        path_mass = self.occupancy[source] * probability
        joint = sum_by_group(symbol, path_mass * ends_in_state)
        marginal = sum_by_group(symbol, path_mass)
        for code in np.argsort(-joint, kind="stable")[: min(BEAM_WIDTH, np.count_nonzero(joint))]:
            has_code = symbol == code
            yield _HistoryPaths(
                history=(int(code), *parent.history),
                source=source[has_code],
                probability=probability[has_code],
                ends_in_state=ends_in_state[has_code],
                frequency=joint[code],
                is_identifying=joint[code] >= MIN_POSTERIOR * marginal[code],
            )
