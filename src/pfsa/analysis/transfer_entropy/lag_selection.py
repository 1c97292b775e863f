"""Select the lagged symbols, of any streams, that predict a target stream.

A lag set is scored by its description length: the negative log marginal likelihood of the target
under a Dirichlet prior in each state, plus the bits that specify the set. An irrelevant lag adds
states and so lengthens the description, which excludes spurious influences without a test.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints, sum_by_group
from pfsa.multichannel.discretization import DiscreteSeries, LaggedInput
from pfsa.sequences.lagged_ngrams import INVALID_KEY, count_keys
from pfsa.stats.dirichlet import compute_log_marginal_likelihoods

MIN_GAIN_BITS = 7.0  # Each step needs a Bayes factor of over 100.
MAX_CELLS = 1 << 22  # In a table of counts.
MAX_CELLS_PER_SYMBOL = 16
BASE_CELL_ALLOWANCE = 256  # For short data.


class _Score(NamedTuple):
    description_length: float
    entropy: float


class LagSet(NamedTuple):
    """Lagged inputs, the states that they define, and their score."""

    lagged_inputs: tuple[LaggedInput, ...]
    states: Ints  # At each position; INVALID_KEY where the target is missing.
    n_states: int
    description_length: float
    entropy: float  # In bits per symbol, with the Miller-Madow bias correction.


class LagSearch:
    """Greedy forward selection of the lag set for one target stream."""

    def __init__(self, streams: DiscreteSeries, target: int, max_lag: int) -> None:
        self.streams = streams
        self.target = target
        self.max_lag = max_lag
        self.n_symbols = streams.alphabet_sizes[target]
        self.is_observed = streams.channel_values[target].values >= 0
        self.n_observed = int(self.is_observed.sum())

    def build_lag_set(self, lagged_inputs: tuple[LaggedInput, ...] = ()) -> LagSet:
        """Build and score a lag set. Its states are numbered in lexicographic order."""
        states: Ints = np.where(self.is_observed, 0, INVALID_KEY)
        n_states = 1
        for lagged_input in lagged_inputs:
            n_states *= self.streams.append_input(states, lagged_input)
            visits = np.zeros(n_states, np.int64)
            count_keys(states, visits)
            is_used = visits > 0
            states = np.append(is_used.cumsum() - 1, INVALID_KEY)[states]
            n_states = int(is_used.sum())
        score = self._score_counts(self.count_symbols(states, n_states))
        return LagSet(
            lagged_inputs=lagged_inputs,
            states=states,
            n_states=n_states,
            description_length=score.description_length,
            entropy=score.entropy,
        )

    def count_symbols(
        self, states: Ints, n_states: int, lagged_inputs: tuple[LaggedInput, ...] = ()
    ) -> Ints:
        """Count by [state, symbol], after splitting `states` by `lagged_inputs`."""
        keys = states.copy()
        for lagged_input in lagged_inputs:
            n_states *= self.streams.append_input(keys, lagged_input)
        self.streams.append_target(keys, self.target)
        counts = np.zeros(n_states * self.n_symbols, np.int64)
        count_keys(keys, counts)
        return counts.reshape(n_states, self.n_symbols)

    def extend_lag_set(self, lag_set: LagSet, source_streams: list[int]) -> LagSet:
        """Add lags of the target and of `source_streams` while the description length falls."""
        while candidates := list(self._iter_candidates(lag_set, source_streams)):
            costs = []
            for candidate in candidates:
                counts = self.count_symbols(lag_set.states, lag_set.n_states, candidate)
                costs.append(self._score_counts(counts).description_length + len(candidate))
            if min(costs) + np.log2(len(candidates)) + MIN_GAIN_BITS > lag_set.description_length:
                break
            lag_set = self.build_lag_set(lag_set.lagged_inputs + candidates[int(np.argmin(costs))])
        # Backward elimination: a step that added several lags may have included redundant ones.
        for lagged_input in lag_set.lagged_inputs:
            remaining = tuple(item for item in lag_set.lagged_inputs if item != lagged_input)
            reduced = self.build_lag_set(remaining)
            if reduced.description_length <= lag_set.description_length:
                lag_set = reduced
        return lag_set

    def compute_transfer_entropy(
        self, baseline: LagSet, extended: LagSet, source_streams: list[int]
    ) -> float:
        """Compute the bits per symbol that `source_streams` contribute to `extended`.

        The reference is the better of `baseline` and `extended` without those streams.
        """
        remaining = tuple(
            (stream, lag) for stream, lag in extended.lagged_inputs if stream not in source_streams
        )
        if remaining == extended.lagged_inputs:
            return 0.0
        reference = min(
            baseline, self.build_lag_set(remaining), key=lambda lag_set: lag_set.description_length
        )
        is_significant = extended.description_length + MIN_GAIN_BITS < reference.description_length
        return max(reference.entropy - extended.entropy, 0.0) if is_significant else 0.0

    def _iter_candidates(
        self, lag_set: LagSet, source_streams: list[int]
    ) -> Iterator[tuple[LaggedInput, ...]]:
        """Yield single lags, and groups: no term of a sum or a parity is informative alone."""

        def list_unused_inputs(stream: int, max_lag: int) -> list[LaggedInput]:
            inputs = product([stream], range(1, max_lag + 1))
            return [item for item in inputs if item not in lag_set.lagged_inputs]

        # The target has longer lags, or else a delayed copy of it would appear to drive it.
        target_inputs = list_unused_inputs(self.target, 2 * self.max_lag)
        source_inputs = [list_unused_inputs(stream, self.max_lag) for stream in source_streams]
        candidates: list[tuple[LaggedInput, ...]] = []
        for inputs in [target_inputs, *source_inputs]:
            max_size = min(len(inputs), self.max_lag)
            candidates += [(item,) for item in inputs]
            candidates += [tuple(inputs[:size]) for size in range(2, max_size + 1)]
            if inputs is not target_inputs:
                candidates += product(target_inputs[:1], inputs)
        max_cells = min(MAX_CELLS, MAX_CELLS_PER_SYMBOL * self.n_observed + BASE_CELL_ALLOWANCE)
        for candidate in candidates:
            n_cells = lag_set.n_states * self.n_symbols
            for stream, _ in candidate:
                n_cells *= self.streams.alphabet_sizes[stream] + 1
            if n_cells <= max_cells:
                yield candidate

    def _score_counts(self, table: Ints) -> _Score:
        """Compute the description length and the conditional entropy, in bits, from counts."""
        indices = np.flatnonzero(table > 0)
        counts = table.ravel()[indices]
        states = indices // self.n_symbols
        prior_means = np.full(len(counts), 1 / self.n_symbols)
        log_marginal_likelihood = compute_log_marginal_likelihoods(
            states, counts, prior_means, np.ones(len(table))
        ).sum()
        visits = sum_by_group(states, counts)
        visits = visits[visits > 0]
        plug_in_nats = (visits * np.log(visits)).sum() - (counts * np.log(counts)).sum()
        entropy = (plug_in_nats + (len(counts) - len(visits)) / 2) / max(self.n_observed, 1)
        return _Score(float(-log_marginal_likelihood / np.log(2)), float(entropy / np.log(2)))
