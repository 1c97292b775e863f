"""Filter segments of the data in parallel, with exactly the result of a serial pass.

A segment is a batch of consecutive chunks. It speculates on its entry belief by filtering its
overlap with the previous segment, and is filtered again if that differs from the previous exit
belief. For an automaton that never synchronises, most segments would be repeated serially. So after
repeated mispredictions, every remaining segment maps each possible entry belief to its exit belief,
and composing those maps gives all the true entry beliefs.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from pfsa._utils.arrays import Floats, Ints
from pfsa.sequences.encoded import Chunk, EncodedSequences

SEGMENTS_PER_MISPREDICTION = 8  # A higher misprediction rate switches to state maps.


class BeliefSnapshot(NamedTuple):
    """A belief as a hashable value."""

    states: tuple[int, ...]
    mass: tuple[float, ...]
    cusum: tuple[int, ...] = (0, 0)


class SegmentResult(NamedTuple):
    """The result of filtering one segment."""

    offset: int
    entry_belief: BeliefSnapshot
    exit_belief: BeliefSnapshot
    totals: list[Floats]  # By chunk, so that their sum does not depend on the segmentation.
    edge_counts: Ints
    path_counts: Ints


# (known entry beliefs by offset, chunks) -> result
SegmentFilter = Callable[[dict[int, BeliefSnapshot], Iterable[Chunk]], SegmentResult]
# (maximum number of entry beliefs, chunks) -> (offset, exit belief by entry belief)
StateMapper = Callable[[int, Iterable[Chunk]], tuple[int, dict[BeliefSnapshot, BeliefSnapshot]]]


def filter_speculatively(
    data: EncodedSequences, filter_segment: SegmentFilter, map_states: StateMapper | None
) -> Iterator[SegmentResult]:
    """Yield the result of each segment from its true entry belief, in order."""
    results = data.map_batches(partial(filter_segment, {}))
    previous_exit = None
    n_mispredictions = 0
    for index in range(data.n_batches):
        result = next(results)
        if previous_exit is not None and result.entry_belief != previous_exit:
            n_mispredictions += 1
            is_frequent = n_mispredictions > 1 + index // SEGMENTS_PER_MISPREDICTION
            if map_states and len(previous_exit.states) == 1 and is_frequent:
                remaining = range(index, data.n_batches)
                entry_beliefs = _compute_entry_beliefs(
                    data, remaining, previous_exit, filter_segment, map_states
                )
                map_states = None
                results = data.map_batches(partial(filter_segment, entry_beliefs), remaining)
                result = next(results)
            else:
                entry_beliefs = {result.offset: previous_exit}
                (result,) = data.map_batches(partial(filter_segment, entry_beliefs), [index])
        previous_exit = result.exit_belief
        yield result


def _compute_entry_beliefs(
    data: EncodedSequences,
    segments: range,
    belief: BeliefSnapshot,
    filter_segment: SegmentFilter,
    map_states: StateMapper,
) -> dict[int, BeliefSnapshot]:
    """Propagate `belief` through `segments`, while state maps are faster than a serial pass."""
    entry_beliefs = {}
    # A map costs one pass per entry belief, and the pass from the true entry belief follows.
    state_maps = data.map_batches(partial(map_states, data.n_workers - 2), segments)
    for index, (offset, exit_beliefs) in zip(segments, state_maps, strict=True):
        entry_beliefs[offset] = belief
        if not exit_beliefs:
            break
        if belief in exit_beliefs:
            belief = exit_beliefs[belief]
        else:
            task = partial(filter_segment, {offset: belief})
            belief = next(data.map_batches(task, [index])).exit_belief
    return entry_beliefs
