"""Split the sequences of a dataset into windows of equal length."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints, compute_ragged_indices, compute_row_offsets
from pfsa._utils.validation import InputError
from pfsa.io.counted_dataset import expand_rows
from pfsa.io.dataset import Dataset
from pfsa.sequences.factorization import take_values


class WindowedDataset(NamedTuple):
    """Windows, and where each lies in the original dataset."""

    data: Dataset
    sequence_indices: Ints
    starts: Ints  # Within the sequence.


def split_into_windows(data: Dataset, window_size: int | None) -> WindowedDataset:
    """Split each sequence, dropping a shorter remainder. With None, keep the sequences whole."""
    if window_size is None:
        starts = np.zeros_like(data.lengths)
        return WindowedDataset(data, np.arange(len(starts)), starts)
    window_counts = data.lengths // window_size
    if not window_counts.any():
        raise InputError(f"No sequence is as long as the window of {window_size:,} samples.")
    sequence_indices, ranks = compute_ragged_indices(window_counts)
    starts = window_size * ranks
    offsets = compute_row_offsets(data.lengths)[sequence_indices] + starts
    indices = np.add.outer(offsets, np.arange(window_size)).ravel()
    channels = {name: take_values(values, indices) for name, values in data.channels.items()}
    windows = replace(
        expand_rows(data), channels=channels, lengths=np.full(len(starts), window_size)
    )
    return WindowedDataset(windows, sequence_indices, starts)
