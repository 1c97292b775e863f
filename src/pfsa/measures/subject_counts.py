"""Count the transitions of each subject, for inference on clustered data."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from pfsa._utils.arrays import Ints, find_sorted_indices, merge_sparse_counts, sum_by_group
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_list
from pfsa.automata.edges import Edges
from pfsa.automata.scorer import Scorer
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.symbol_table import is_missing


class SubjectCounts:
    """Sparse counts by subject. Only the positions at which the state is known are counted.

    An entry is an observed (subject, edge), and a pair is an observed (subject, state).
    `subject_of_sequence` is the subject index of each sequence of `data`.
    """

    def __init__(
        self, edges: Edges, scorer: Scorer, data: EncodedSequences, subject_of_sequence: Ints
    ) -> None:
        n_states = edges.n_states
        n_edges = len(edges.state)
        stride = data.symbol_table.unknown_code + 1
        edge_keys = edges.state * stride + edges.symbol
        states = scorer.compute_states(data)
        sequence_starts = data.starts

        def count_chunk(chunk: Chunk) -> tuple[Ints, Ints]:
            codes = chunk.codes[chunk.overlap :]
            observed_keys = states[chunk.offset : chunk.offset + len(codes)] * stride + codes
            edge = find_sorted_indices(edge_keys, observed_keys)
            positions = np.flatnonzero(edge >= 0)
            sequence = sequence_starts.searchsorted(chunk.offset + positions, "right") - 1
            entry_keys = subject_of_sequence[sequence] * n_edges + edge[positions]
            return np.unique(entry_keys, return_counts=True)

        chunk_counts = list(data.map_chunks(count_chunk))
        if not any(len(keys) for keys, _ in chunk_counts):
            raise InputError("The data is too short to determine the state of the model.")

        # By entry.
        keys, counts = merge_sparse_counts(*chunk_counts)
        self.subject_index, self.edge_index = np.divmod(keys, n_edges)
        self.counts = counts.astype(np.float64)
        pair_keys, self.pair_index = np.unique(
            self.subject_index * n_states + edges.state[self.edge_index], return_inverse=True
        )
        # By pair.
        self.subject_of_pair, self.state_of_pair = np.divmod(pair_keys, n_states)
        self.pair_counts = sum_by_group(self.pair_index, self.counts)
        # By state.
        self.subjects_per_state = np.bincount(self.state_of_pair, minlength=n_states)
        self.state_counts = sum_by_group(self.state_of_pair, self.pair_counts, n_states)
        # By edge.
        edge_counts = sum_by_group(self.edge_index, self.counts, n_edges)
        self.pooled_probability = edge_counts / self.state_counts[edges.state].clip(1)


def factorize_names(
    option: str, values: Iterable[Hashable], n_sequences: int
) -> tuple[list[Any], Ints]:
    """Return the distinct `values` in order of first appearance, and each sequence's index."""
    values = check_list(option, values.tolist() if hasattr(values, "tolist") else values)
    if len(values) != n_sequences:
        raise InputError(
            f"{format_option(option)} must contain a name for each sequence: it has"
            f" {len(values):,} for {n_sequences:,} sequences."
        )
    name_to_index: dict[Hashable, int] = {}
    for sequence_number, value in enumerate(values, 1):
        if not isinstance(value, Hashable) or is_missing(value):
            raise InputError(
                f"Sequence {sequence_number:,} has no name in {format_option(option)}."
            )
        name_to_index.setdefault(value, len(name_to_index))
    return list(name_to_index), np.array([name_to_index[value] for value in values], np.int64)
