"""Estimate how much of a machine recurs when it is learned again from subsamples of its data.

Subsamples are drawn without replacement: the copies in a bootstrap sample would look like
structure. A statistic of half the data varies about as much as one of a bootstrap sample.

References
----------
Meinshausen and Buehlmann (2010), Stability selection.
Hennig (2007), Cluster-wise assessment of cluster stability.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pfsa._inputs.dispatch import censor_input, encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints, as_readonly, find_sorted_indices, sum_by_group
from pfsa._utils.deadline import Deadline
from pfsa._utils.formatting import format_count, format_table
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import capture_messages, report_progress
from pfsa._utils.validation import InputError, check_integer, check_open_probability
from pfsa.learners.auto import learn
from pfsa.learners.duplicates import remove_duplicates
from pfsa.models.pfsa import PFSA, check_pfsa
from pfsa.models.text import (
    compute_state_occupancy,
    find_most_probable_edges,
    find_most_visited_states,
    format_state_labels,
)
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.label_formatting import format_code

N_BLOCKS = 20
MIN_STREAM_SYMBOLS = 5 * N_BLOCKS
MIN_SEQUENCES = 6  # Fewer have too few distinct subsets.
MIN_JACCARD_INDEX = 0.75  # Hennig's threshold. Above 0.5, a state has at most one match.
MIN_STABLE_RECURRENCE = 0.8
MAX_LISTED_STATES = 12
MAX_LISTED_TRANSITIONS = 4  # Per state.

type SamplingUnit = Literal["sequence", "block"]


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How often the states and transitions of a machine recur in machines of subsamples.

    Attributes
    ----------
    model : PFSA
        The machine that was assessed.
    state_counts : ndarray of int, of shape (n_subsamples,)
        The number of states that was learned from each subsample.
    state_recurrence : ndarray of shape (n_states,)
        The fraction of the subsamples in which each state recurs; NaN if the data never visits it.
    transition_recurrence : ndarray of shape (n_edges,)
        The same for each transition, in the order of `model.edges`.
    unit : {"sequence", "block"}
        What the subsamples were drawn by.
    fraction : float
        The fraction of the units in each subsample.
    timed_out : bool
        Whether the timeout left fewer subsamples than requested.
    """

    model: PFSA
    state_counts: Ints
    state_recurrence: Floats
    transition_recurrence: Floats
    unit: SamplingUnit
    fraction: float
    timed_out: bool

    def __repr__(self) -> str:
        return f"{describe_stability(self)}\n\n{format_table(format_stability_rows(self))}"


def estimate_stability(
    model: PFSA,
    data: SequenceData,
    *,
    n_subsamples: int = 20,
    fraction: float = 0.5,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> Stability:
    """Run `learn` on random subsamples of the data, and count how often the machine recurs.

    A state recurs in another machine if one of its states covers nearly the same positions of
    `data`. A transition recurs if both of its states do, and the same symbol connects them.

    Parameters
    ----------
    model : PFSA
        The machine to assess.
    data : sequence, list of sequences, Dataset or path
        The training data. It is subsampled by sequence or, if there are few streams, by block.
    n_subsamples : int, default 20
        The number of machines to learn, at least 2.
    fraction : float, default 0.5
        The fraction of the sequences or blocks in each subsample, strictly between 0 and 1.
    max_states : int, optional
        The limit for `learn`. By default none, unless such a limit ended the search for `model`.
    seconds : float, optional
        The timeout in seconds, after which only the completed subsamples count.
    seed : int, default 0
        The seed of the subsamples and the searches.

    Returns
    -------
    Stability
        The state counts, and the recurrence of each state and transition.

    Raises
    ------
    InputError
        If the data is too short, or the timeout leaves fewer than 2 subsamples.
    """
    check_pfsa(model)
    n_subsamples = check_integer("n_subsamples", n_subsamples, 2)
    fraction = check_open_probability("fraction", fraction)
    rng = np.random.default_rng(check_integer("seed", seed))
    deadline = Deadline.from_timeout(seconds)
    if max_states is None and model.origin.get("ended_by") == "max_states":
        max_states = model.n_states
    sequences = _load_training_data(model, data)
    unit = _choose_sampling_unit(sequences)
    states = model.scorer.compute_states(sequences)
    states[sequences.codes == sequences.symbol_table.missing_code] = -1
    is_visited = np.bincount(states[states >= 0], minlength=model.n_states) > 0
    if not is_visited.any():
        raise InputError("The data is too short to determine the state of the model.")

    draw_subsample = _draw_sequences if unit == "sequence" else _draw_blocks
    state_counts: list[int] = []
    state_totals = np.where(is_visited, 0, np.nan)
    transition_totals = state_totals[model.edges.state]
    while len(state_counts) < n_subsamples and (timeout := deadline.get_remaining_seconds()) > 0:
        report_progress("Learning from subsamples", len(state_counts) / n_subsamples)
        with capture_messages():  # They would be mistaken for messages about `model`.
            relearned = learn(
                draw_subsample(sequences, fraction, rng),
                max_states=max_states,
                seconds=None if seconds is None else timeout,
                seed=int(rng.integers(1 << 31)),
            )
        if relearned.origin.get("ended_by") == "seconds":
            break
        matches = match_states(states, relearned.scorer.compute_states(sequences), model.n_states)
        state_counts.append(relearned.n_states)
        state_totals += matches >= 0
        transition_totals += _match_transitions(model, relearned, matches)
    if len(state_counts) < 2:
        raise InputError(
            f"Fewer than 2 subsamples were learned within the timeout of"
            f" {deadline.timeout_seconds:g} seconds: increase {format_option('seconds')}."
        )
    return Stability(
        model=model,
        state_counts=np.array(state_counts),
        state_recurrence=state_totals / len(state_counts),
        transition_recurrence=transition_totals / len(state_counts),
        unit=unit,
        fraction=fraction,
        timed_out=len(state_counts) < n_subsamples,
    )


def match_states(states: Ints, other_states: Ints, n_states: int) -> Ints:
    """Find the other machine's state that covers each state's positions, or -1 if none does.

    The arrays give the state of each machine at each position, or -1 where it is unknown.
    """
    is_known = (states >= 0) & (other_states >= 0)
    stride = other_states.max(initial=0) + 1
    pairs, overlaps = np.unique((states * stride + other_states)[is_known], return_counts=True)
    state, other = np.divmod(pairs, stride)
    unions = sum_by_group(state, overlaps)[state] + sum_by_group(other, overlaps)[other] - overlaps
    is_match = overlaps >= MIN_JACCARD_INDEX * unions
    matches = np.full(n_states, -1)
    matches[state[is_match]] = other[is_match]
    return matches


def _match_transitions(model: PFSA, other: PFSA, matches: Ints) -> Array:
    """Return whether `other` has each edge of `model`, between the states in `matches`."""
    edges = model.edges
    n_events = model.symbol_table.n_events
    other_keys = other.edges.state * n_events + other.edges.symbol
    indices = find_sorted_indices(other_keys, matches[edges.state] * n_events + edges.symbol)
    is_present = (indices >= 0) & (other.edges.probability[indices] > 0)
    has_same_target = other.edges.target[indices] == matches[edges.target]
    is_end = edges.symbol == model.symbol_table.end_code
    is_match: Array = is_present & (has_same_target | is_end)
    return is_match


def _load_training_data(model: PFSA, data: SequenceData) -> EncodedSequences:
    sequences = encode_for_scoring(model.symbol_table, censor_input(data)).load_into_memory()
    # `learn` rejects labels outside the alphabet, so those become gaps.
    codes = as_readonly(sequences.codes.clip(max=model.symbol_table.missing_code))
    with capture_messages():  # Subsampling would destroy the evidence that sequences are copies.
        return remove_duplicates(replace(sequences, codes=codes))


def _choose_sampling_unit(data: EncodedSequences) -> SamplingUnit:
    if data.symbol_table.traces:
        if data.n_sequences < MIN_SEQUENCES:
            raise InputError(
                f"A stability estimate needs at least {MIN_SEQUENCES} traces;"
                f" got {data.n_sequences}."
            )
        return "sequence"
    if data.n_symbols < MIN_STREAM_SYMBOLS:
        raise InputError(
            f"A stability estimate needs at least {MIN_STREAM_SYMBOLS} known symbols;"
            f" got {data.n_symbols}."
        )
    # The number of equally long sequences whose random subsets would vary as much.
    effective_count = data.lengths.sum() ** 2 / np.square(data.lengths, dtype=float).sum()
    return "sequence" if effective_count >= MIN_SEQUENCES else "block"


def _draw_mask(size: int, fraction: float, rng: np.random.Generator) -> Array:
    """Draw a boolean mask that selects `fraction` of `size` units, but neither none nor all."""
    mask: Array = rng.permutation(size) < np.clip(round(fraction * size), 1, size - 1)
    return mask


def _draw_sequences(
    data: EncodedSequences, fraction: float, rng: np.random.Generator
) -> EncodedSequences:
    return data.select_sequences(_draw_mask(data.n_sequences, fraction, rng))


def _draw_blocks(
    data: EncodedSequences, fraction: float, rng: np.random.Generator
) -> EncodedSequences:
    """Draw equal blocks from a random offset, and join them into one stream with gaps."""
    block_sizes = np.diff(np.arange(N_BLOCKS + 1) * len(data) // N_BLOCKS)
    is_kept = _draw_mask(N_BLOCKS, fraction, rng).repeat(block_sizes)
    is_kept = np.roll(is_kept, rng.integers(len(data)))
    follows_kept = np.append(False, is_kept[:-1])
    codes = np.where(is_kept, data.codes, data.symbol_table.missing_code)[is_kept | follows_kept]
    return EncodedSequences(as_readonly(codes), np.array([len(codes)]), data.symbol_table)


def describe_stability(stability: Stability) -> str:
    """Summarise the state counts and the recurrences, with one sentence per line."""
    model = stability.model
    counts = stability.state_counts
    size_text = format_count(int(counts.max()), "state")
    if counts.min() < counts.max():
        size_text = f"{counts.min():,} to {size_text} (median {np.median(counts):,g})"
    is_stable = stability.state_recurrence >= MIN_STABLE_RECURRENCE
    recurrences = stability.transition_recurrence[model.edges.probability > 0]
    lines = [
        f"{len(counts):,} subsamples, each with {stability.fraction:.0%} of the {stability.unit}s,"
        f" gave {size_text}.",
        f"Recurring in at least {MIN_STABLE_RECURRENCE:.0%} of them:"
        f" {is_stable.sum():,} of {format_count(model.n_states, 'state')}"
        f" ({compute_state_occupancy(model)[is_stable].sum():.0%} of the steps) and"
        f" {np.count_nonzero(recurrences >= MIN_STABLE_RECURRENCE):,} of"
        f" {format_count(len(recurrences), 'transition')}.",
    ]
    if stability.timed_out:
        lines.append("The timeout limited the number of subsamples.")
    return "\n".join(lines)


def format_stability_rows(
    stability: Stability, max_states: int = MAX_LISTED_STATES
) -> list[list[str]]:
    """Format a header, and the recurrence of the most visited states and their transitions."""
    model = stability.model
    states = find_most_visited_states(model, max_states).tolist()
    rows = [["State", "Reached by", "Recurs", "Its transitions recur"]]
    for state, label in zip(states, format_state_labels(model, states, 1), strict=True):
        recurrence = stability.state_recurrence[state]
        if np.isnan(recurrence):
            rows.append([str(state), label, "not visited", ""])
            continue
        indices, omitted_count = find_most_probable_edges(model, state, MAX_LISTED_TRANSITIONS)
        transitions = [_format_transition(stability, index) for index in indices]
        if omitted_count:
            transitions.append(f"and {omitted_count:,} more")
        rows.append([str(state), label, f"{recurrence:.0%}", ", ".join(transitions)])
    if model.n_states > max_states:
        rows.append(["", f"and {model.n_states - max_states:,} more", "", ""])
    return rows


def _format_transition(stability: Stability, index: int) -> str:
    model = stability.model
    code = model.edges.symbol[index]
    target_text = "" if code == model.symbol_table.end_code else f" -> {model.edges.target[index]}"
    recurrence = stability.transition_recurrence[index]
    return f"{format_code(model.symbol_table, code)}{target_text} ({recurrence:.0%})"
