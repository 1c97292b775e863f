"""The passes over data that all scorers share, in chunks that `speculation` joins exactly."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.validation import InputError
from pfsa.automata.forward import Belief, build_belief
from pfsa.automata.scoring_kernels import MAX_WALK_LENGTH, OutputBuffers
from pfsa.automata.speculation import (
    BeliefSnapshot,
    SegmentResult,
    StateMapper,
    filter_speculatively,
)
from pfsa.sequences.encoded import Chunk, EncodedSequences

MAX_FORECAST_CELLS = 1 << 30


class BaseScorer(ABC):
    """A forward filter whose beliefs have an extra last state, which represents `prior`.

    `prior` is the belief without any information. It also applies before the first symbol and after
    a missing symbol, unless `start` is given for those.
    """

    def __init__(self, prior: Floats, start: Floats | None) -> None:
        self.n_states = len(prior)
        self.prior = prior
        self.start = start
        self.initial_distribution = (
            np.append(np.zeros_like(prior), 1) if start is None else np.append(start, 0)
        )

    @abstractmethod
    def filter_codes(
        self, belief: Belief, codes: Array, overlap: int, outputs: OutputBuffers
    ) -> None:
        """Advance `belief` past codes[overlap:], and write the results to `outputs`."""

    @abstractmethod
    def compute_forecasts(self, belief: Belief, codes: Array, start: int, n_rows: int) -> Floats:
        """Compute the forecasts of `n_rows` codes from codes[start] on, advancing `belief`."""

    @abstractmethod
    def mix_forecasts(self, state_weights: Floats) -> Floats:
        """Compute the weighted sum of the states' next-symbol distributions."""

    @abstractmethod
    def compute_states(self, data: EncodedSequences) -> Ints:
        """Compute the state before each code, or -1 where it is unknown."""

    def look_up_surprisal(self, belief: Belief, code: int) -> float | None:
        """Advance `belief` and return the surprisal of `code`, or None if it needs the filter."""
        return None

    def compute_total_bits(self, data: EncodedSequences) -> tuple[float, int]:
        """Compute the total surprisal of the events in bits, and the number of events."""
        chunk_totals = (
            totals for result in self._iter_segment_results(data) for totals in result.totals
        )
        total_bits, n_missing = sum(chunk_totals, np.zeros(2))
        return float(total_bits), len(data) - int(n_missing)

    def compute_surprisals(self, data: EncodedSequences) -> Floats:
        """Compute each code's surprisal in bits; NaN at missing symbols and between streams."""
        surprisals = np.empty(len(data))
        list(self._iter_segment_results(data.load_into_memory(), surprisals=surprisals))
        return surprisals

    def create_belief(self) -> Belief:
        """Create the belief before the first symbol."""
        return build_belief(self.initial_distribution)

    def compute_state_distribution(self, belief: Belief) -> Floats:
        """Convert `belief` to a probability for each state, expanding the prior state."""
        dense = belief.to_dense()
        distribution: Floats = dense[:-1] + dense[-1] * self.prior
        return distribution

    def _iter_segment_results(
        self,
        data: EncodedSequences,
        surprisals: Floats | None = None,
        states: Ints | None = None,
        depth: int | None = None,
    ) -> Iterator[SegmentResult]:
        filter_segment = partial(self._filter_segment, surprisals, states, depth)
        return filter_speculatively(data, filter_segment, self._get_state_mapper())

    def _get_state_mapper(self) -> StateMapper | None:
        return None

    def _allocate_counts(self, depth: int | None) -> tuple[Ints, Ints]:
        """Allocate the `edge_counts` and `path_counts` of a segment."""
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def _filter_segment(
        self,
        surprisals: Floats | None,
        states: Ints | None,
        depth: int | None,
        entry_beliefs: dict[int, BeliefSnapshot],
        chunks: Iterable[Chunk],
    ) -> SegmentResult:
        """Filter `chunks` from entry_beliefs[offset], or from a speculative belief if absent."""
        edge_counts, path_counts = self._allocate_counts(depth)
        totals: list[Floats] = []
        for chunk in chunks:
            if not totals:
                offset = chunk.offset
                entry_belief = entry_beliefs.get(offset) or self._filter_overlap(None, chunk)
                belief = self._restore_belief(entry_belief)
            outputs = allocate_output_buffers(
                None if surprisals is None else surprisals[chunk.offset :],
                None if states is None else states[chunk.offset :],
            )._replace(edge_counts=edge_counts, path_counts=path_counts, path_depth=depth or 0)
            self.filter_codes(belief, chunk.codes, chunk.overlap, outputs)
            totals.append(outputs.totals)
        return SegmentResult(
            offset=offset,
            entry_belief=entry_belief,
            exit_belief=take_snapshot(belief),
            totals=totals,
            edge_counts=edge_counts,
            path_counts=path_counts,
        )

    def _filter_overlap(self, initial: BeliefSnapshot | None, chunk: Chunk) -> BeliefSnapshot:
        """Return the belief after the overlap of `chunk`, from `initial` or else from the start."""
        belief = self.create_belief() if initial is None else self._restore_belief(initial)
        self.filter_codes(belief, chunk.codes[: chunk.overlap], 0, allocate_output_buffers())
        return take_snapshot(belief)

    def _restore_belief(self, snapshot: BeliefSnapshot) -> Belief:
        belief = self.create_belief()
        size = len(snapshot.states)
        belief.size[0] = size
        belief.states[:size] = snapshot.states
        belief.mass[:size] = snapshot.mass
        belief.cusum[:] = snapshot.cusum
        return belief


def allocate_forecasts(n_rows: int, n_symbols: int) -> Floats:
    """Allocate zeros for `n_rows` next-symbol distributions, within the size limit."""
    if n_rows * n_symbols > MAX_FORECAST_CELLS:
        raise InputError(
            f"The forecasts for {n_rows:,} positions and {n_symbols:,} symbols would have over"
            f" {MAX_FORECAST_CELLS:,} cells: use a stream."
        )
    return np.zeros((n_rows, n_symbols))


def allocate_output_buffers(
    surprisals: Floats | None = None, states: Ints | None = None
) -> OutputBuffers:
    """Allocate buffers that record the totals, and `surprisals` and `states` if they are given."""
    return OutputBuffers(
        totals=np.zeros(2),
        surprisals=np.empty(0) if surprisals is None else surprisals,
        states=np.empty(0, np.int64) if states is None else states,
        edge_counts=np.empty(0, np.int64),
        path_counts=np.empty(0, np.int64),
        path_depth=0,
        cells=np.empty(MAX_WALK_LENGTH, np.uint32),
    )


def take_snapshot(belief: Belief) -> BeliefSnapshot:
    size = belief.size[0]
    return BeliefSnapshot(
        states=tuple(belief.states[:size].tolist()),
        mass=tuple(belief.mass[:size].tolist()),
        cusum=tuple(belief.cusum.tolist()),
    )
