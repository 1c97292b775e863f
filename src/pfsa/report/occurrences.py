"""Summarise where states occur in the data."""

from collections.abc import Iterator

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.formatting import format_count
from pfsa.io.dataset import Dataset
from pfsa.report.context import ExampleContext, OccurrenceContext
from pfsa.report.surprisal_profile import ScoredData, compute_profile, find_aligned_length
from pfsa.report.tables import format_location, format_prefix, format_truncated_symbol
from pfsa.sequences.encoded import CHUNK_SIZE

N_BINS = 60
N_EXAMPLES = 3
HISTOGRAM_HEIGHT = 20  # In the units of the template's view box.


def build_occurrence_contexts(
    scored: ScoredData, states: list[int], dataset: Dataset | None
) -> Iterator[OccurrenceContext]:
    """Yield a context for each of `states`."""
    listed_states = np.array(states)
    overall = compute_profile(scored, listed_states, N_BINS)
    aligned_length = find_aligned_length(scored.data)
    aligned = aligned_length and compute_profile(scored, listed_states, N_BINS, aligned_length)
    offsets_by_part = list(_find_first_offsets(scored))
    for row, state in enumerate(states):
        yield OccurrenceContext(
            count_text=format_count(int(overall.row_counts[row]), "step"),
            overall_path=_format_histogram_path(overall.occupancy[row]),
            aligned_path=_format_histogram_path(aligned.occupancy[row]) if aligned else None,
            aligned_length=aligned_length,
            examples=[
                _build_example(scored, offsets[state], dataset)
                for offsets in offsets_by_part
                if state in offsets
            ],
        )


def _find_first_offsets(scored: ScoredData) -> Iterator[dict[int, int]]:
    """Map each state to its first offset, in each of `N_EXAMPLES` parts of the data."""
    part_length = -(-len(scored.states) // N_EXAMPLES)
    for start in range(0, len(scored.states), part_length):
        part = slice(start, start + min(part_length, CHUNK_SIZE))
        offsets: Ints = start + np.flatnonzero(~np.isnan(scored.surprisals[part]))
        states, indices = np.unique(scored.states[offsets], return_index=True)
        yield dict(zip(states.tolist(), offsets[indices].tolist(), strict=True))


def _build_example(scored: ScoredData, offset: int, dataset: Dataset | None) -> ExampleContext:
    data = scored.data
    return ExampleContext(
        location=format_location(offset, data, dataset),
        prefix=format_prefix(offset, data),
        symbol=format_truncated_symbol(data.symbol_table, data.codes[offset]),
    )


def _format_histogram_path(fractions: Floats) -> str:
    """Format the outline of a histogram as SVG path data, scaled to its maximum."""
    fractions = np.nan_to_num(fractions)
    heights = np.ceil(HISTOGRAM_HEIGHT * (fractions / (fractions.max() or 1))).astype(np.int64)
    step = f"h{N_BINS / len(heights):.3g}"
    bars = "".join(f"V{HISTOGRAM_HEIGHT - height}{step}" for height in heights)
    return f"M0 {HISTOGRAM_HEIGHT}{bars}V{HISTOGRAM_HEIGHT}z"
