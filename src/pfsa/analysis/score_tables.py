"""Tabulate a model's states and surprisals, with the ids and timestamps of the data.

A table is generated in batches of rows, so that a command can write one of any length.
"""

from collections.abc import Iterable, Iterator

import numpy as np
lazy import pandas as pd

from pfsa._inputs.dispatch import encode_for_scoring, is_frame_input, is_path_input, read_input
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_row_offsets,
    concatenate_ranges,
    sum_by_group,
)
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset, decode_values
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.base import SequenceModel
from pfsa.sequences.factorization import Factorized
from pfsa.sequences.label_formatting import END_TEXT
lazy from pfsa.models.ensemble import Ensemble

Batch = dict[str, Array]  # Columns by name.

BATCH_CELLS = 1 << 19
MAX_FIXED_COLUMNS = 8  # The columns of a table other than the state occupancies.
UNKNOWN_TEXT = "<unseen>"


def per_position(model: SequenceModel, data: SequenceData) -> pd.DataFrame:
    """Tabulate the state and the surprisal at each position.

    Parameters
    ----------
    model : PFSA, HMM or Ensemble
        The model. The states of an ensemble are those of its machine, and those of an HMM are its
        most probable path.
    data : sequence, list of sequences, Dataset, path or data frame
        The data to score.

    Returns
    -------
    pandas.DataFrame
        One row for each symbol and for each end of a trace. The columns are `id`, `position` (from
        0), `symbol`, the preceding `state` (-1 if unknown) and `surprise` (the surprisal in bits),
        and `time`, `value` and `repeats` if the data has them. Times are as in `Dataset.times`.
    """
    return _build_frame(ScoreTables(model, data).iter_position_batches())


def per_sequence(model: SequenceModel, data: SequenceData) -> pd.DataFrame:
    """Tabulate the log loss and the state occupancy of each sequence.

    Parameters
    ----------
    model : PFSA, HMM or Ensemble
        The model. The states of an ensemble are those of its machine, and those of an HMM are its
        most probable path.
    data : sequence, list of sequences, Dataset, path or data frame
        The data to score.

    Returns
    -------
    pandas.DataFrame
        One row for each sequence. The columns are `id`, `length`, `bits`, `bits_per_symbol`, and
        `state_0`, `state_1`, ...: each state's fraction of the events whose state is known. If the
        data has them, also `label`, `start` and `end`, which are times as in `Dataset.times`.
    """
    return _build_frame(ScoreTables(model, data).iter_sequence_batches())


class ScoreTables:
    """The state and the surprisal at each code. An ensemble has the states of its machine."""

    def __init__(
        self, model: SequenceModel, data: SequenceData, times_as_text: bool = False
    ) -> None:
        machine: AutomatonModel
        if isinstance(model, AutomatonModel):
            machine = model
        elif isinstance(model, Ensemble):
            machine = model.machine
        else:
            raise InputError(
                f"`model` must be a PFSA, an HMM or an Ensemble, not {type(model).__name__}."
            )
        if is_path_input(data) or is_frame_input(data):
            data = read_input(data, like=model)
        self.dataset = data if isinstance(data, Dataset) else None
        self.data = encode_for_scoring(model.symbol_table, data)
        self.n_states = machine.n_states
        self.surprisals: Floats = model.surprise(self.data)
        self.states: Ints = machine.scorer.compute_states(self.data)
        self.lengths = self.data.lengths
        self.symbol_table = model.symbol_table
        self.value_offsets = compute_row_offsets(self.lengths)  # Without separators.
        self.ids = np.arange(1, len(self.lengths) + 1) if self.dataset is None else self.dataset.ids
        self.times = None if self.dataset is None or times_as_text else self.dataset.times
        if self.times is None and self.dataset is not None:
            self.times = self.dataset.time_texts

    def iter_position_batches(self) -> Iterator[Batch]:
        """Yield the rows of `per_position` in batches."""
        row_counts = self.lengths + self.symbol_table.traces
        row_stops = row_counts.cumsum()
        dataset_columns = self._get_dataset_columns()
        end_labels = [END_TEXT] if self.symbol_table.traces else []
        labels = np.array([*self.symbol_table.alphabet, *end_labels, None, UNKNOWN_TEXT], object)
        for rows in _iter_row_batches(int(row_counts.sum()), MAX_FIXED_COLUMNS):
            sequence_index = row_stops.searchsorted(rows, "right")
            position = rows - (row_stops[sequence_index] - row_counts[sequence_index])
            code_index = self.data.starts[sequence_index] + position
            value_index = self.value_offsets[sequence_index] + position
            lengths = self.lengths[sequence_index]
            is_symbol = position < lengths
            batch = {"id": self.ids[sequence_index], "position": position}
            if self.times is not None:  # The end of a trace has the time of its last event.
                batch["time"] = _take_masked(self.times, value_index - ~is_symbol, lengths > 0)
            for name, column in dataset_columns.items():
                batch[name] = _take_masked(column, value_index, is_symbol)
            codes = self.data.codes[code_index]
            symbols = labels[codes]
            if "symbol" in batch:  # Only the dataset has the label of an unknown symbol.
                is_unknown = codes == self.symbol_table.unknown_code
                symbols = np.where(is_unknown, batch.pop("symbol"), symbols)
            yield batch | {
                "symbol": symbols,
                "state": self.states[code_index],
                "surprise": self.surprisals[code_index],
            }

    def iter_sequence_batches(self) -> Iterator[Batch]:
        """Yield the rows of `per_sequence` in batches."""
        labels = None if self.dataset is None else self.dataset.labels
        for rows in _iter_row_batches(len(self.lengths), self.n_states + MAX_FIXED_COLUMNS):
            lengths = self.lengths[rows]
            batch = {"id": self.ids[rows]}
            if labels is not None:
                batch["label"] = labels[rows]
            if self.times is not None:
                offsets = self.value_offsets[rows]
                batch["start"] = _take_masked(self.times, offsets, lengths > 0)
                batch["end"] = _take_masked(self.times, offsets + lengths - 1, lengths > 0)
            yield batch | {"length": lengths} | self._aggregate_sequences(rows)

    def _aggregate_sequences(self, rows: Ints) -> Batch:
        n_rows = len(rows)
        code_counts = self.lengths[rows] + self.symbol_table.traces
        code_index = concatenate_ranges(self.data.starts[rows], code_counts)
        is_scored = ~np.isnan(self.surprisals[code_index])
        code_index = code_index[is_scored]
        row_ids = np.arange(n_rows).repeat(code_counts)[is_scored]
        total_bits = sum_by_group(row_ids, self.surprisals[code_index], n_rows)
        states = self.states[code_index]
        cells = (states * n_rows + row_ids)[states >= 0]
        visits = np.bincount(cells, minlength=self.n_states * n_rows).reshape(self.n_states, -1)
        with np.errstate(invalid="ignore"):
            mean_bits = total_bits / np.bincount(row_ids, minlength=n_rows)
            occupancies = visits / visits.sum(0)
        return {"bits": total_bits, "bits_per_symbol": mean_bits} | {
            f"state_{state}": occupancy for state, occupancy in enumerate(occupancies)
        }

    def _get_dataset_columns(self) -> Batch:
        if self.dataset is None:
            return {}
        name = "symbol" if isinstance(self.dataset.values, Factorized) else "value"
        repeats = {} if self.dataset.repeats is None else {"repeats": self.dataset.repeats}
        return {name: decode_values(self.dataset.values)} | repeats


def _iter_row_batches(n_rows: int, n_columns: int) -> Iterator[Ints]:
    batch_size = BATCH_CELLS // n_columns + 1
    for start in range(0, max(n_rows, 1), batch_size):
        stop = min(start + batch_size, n_rows)
        yield np.arange(start, stop)
        report_progress("Writing the results", stop / max(n_rows, 1))


def _take_masked(column: Array, indices: Ints, is_valid: Array) -> Array:
    """Take the entries of `column` at `indices`, with None or NaT where `is_valid` is false."""
    if is_valid.all():
        return column[indices]
    values = np.full(len(indices), None, column.dtype if column.dtype.kind in "Mm" else object)
    values[is_valid] = column[indices[is_valid]]
    return values


def _build_frame(batches: Iterable[Batch]) -> pd.DataFrame:
    return pd.concat(map(pd.DataFrame, batches), ignore_index=True).infer_objects()
