"""Define the methods of `PFSA` that predict times, and fit them to a dataset."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import (
    Array,
    Floats,
    compute_ragged_indices,
    compute_row_offsets,
    find_sorted_indices,
)
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json
from pfsa._utils.times import convert_to_seconds, parse_times
from pfsa._utils.validation import InputError, check_open_probability
from pfsa.io.counted_dataset import CountedDataset, get_rows
from pfsa.io.dataset import Dataset
from pfsa.models.delays import Delays, deserialize_delays, fit_delays, serialize_delays
from pfsa.models.pfsa_base import PFSABase
from pfsa.sequences.encoded import EncodedSequences
lazy from pfsa.models.remaining_time import (
    RemainingTimeModel,
    TimedEvents,
    compute_trace_weights,
    fit_remaining_time,
)


class TimingMixin(PFSABase):
    """The delays and the remaining time, which a model has only if its data had times."""

    delays: Delays | None = None
    remaining_time_model: RemainingTimeModel | None = None

    def predict_remaining_time(self, seq: SequenceData, times: ArrayLike) -> Floats:
        """Predict the time from each event to the last event of its trace.

        Each prediction is a median, given only that event and those before it.

        Parameters
        ----------
        seq : sequence
            A trace, or the events of a running trace so far.
        times : array-like of shape (len(seq),)
            The time of each event: datetime64, timedelta64, datetimes, ISO 8601 text or numbers.
            The times must not decrease.

        Returns
        -------
        ndarray of shape (len(seq),)
            The remaining time in seconds, or in the unit of the times if they are plain numbers.

        Raises
        ------
        InputError
            If the model was not learned from traces with times, or `times` does not match `seq`.
        """
        _, remaining_time_model = check_remaining_time_model(self)
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        seconds = convert_to_seconds(parse_times(times))
        if len(seconds) != data.lengths[0]:
            raise InputError(
                f"`times` must have one time for each of the {data.lengths[0]:,} events of `seq`;"
                f" got {len(seconds):,}."
            )
        if (is_decreasing := np.diff(seconds) < 0).any():
            raise InputError(
                f"`times` must not decrease, but does at position {is_decreasing.argmax() + 1:,}:"
                " sort the events by time."
            )
        return remaining_time_model.regressor.predict(build_timed_events(self, data, seconds))

    def predict_remaining_time_interval(
        self, seq: SequenceData, times: ArrayLike, level: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Predict an interval for the time from each event to the last event of its trace.

        Parameters
        ----------
        seq : sequence
            A trace, or the events of a running trace so far.
        times : array-like of shape (len(seq),)
            The time of each event, as in `predict_remaining_time`.
        level : float, default 0.9
            The probability that the interval contains the remaining time, for traces like the
            training traces.

        Returns
        -------
        low, high : ndarray of shape (len(seq),)
            The limits, in the unit of `predict_remaining_time`.
        """
        level = check_open_probability("level", level)
        _, remaining_time_model = check_remaining_time_model(self)
        return remaining_time_model.compute_interval(self.predict_remaining_time(seq, times), level)

    @cached_property
    def _is_final_state(self) -> Array:
        """Whether each state can only end the trace. The last entry is for an unknown state."""
        edges = self.edges
        is_final = np.zeros(self.n_states + 1, np.bool_)
        is_certain_end = (edges.symbol == self.symbol_table.end_code) & (edges.probability == 1)
        is_final[edges.state[is_certain_end]] = True
        return is_final


def check_remaining_time_model(model: object) -> tuple[TimingMixin, RemainingTimeModel]:
    """Return `model` and the model of the remaining time that it must have."""
    if not isinstance(model, TimingMixin) or model.remaining_time_model is None:
        raise InputError(
            "The remaining time needs a PFSA that was learned from traces with times: read the"
            f" data with {format_option('traces', True)} and {format_option('order_by')}."
        )
    return model, model.remaining_time_model


def build_timed_events(model: TimingMixin, data: EncodedSequences, seconds: Floats) -> TimedEvents:
    """Describe each event of the traces in `data` by its own past."""
    trace_indices, positions = compute_ragged_indices(data.lengths)
    code_indices = data.starts[trace_indices] + positions
    event_indices = np.arange(len(seconds))
    states = model.scorer.compute_states(data)[code_indices + 1]
    return TimedEvents(
        state=states,
        code=data.codes[code_indices],
        previous_code=data.codes[code_indices - 1],  # The last code of all is an end code too.
        position=positions,
        elapsed=seconds - seconds[event_indices - positions],
        last_delay=seconds - seconds[event_indices - (positions > 0)],
        is_final=model._is_final_state[states],
    )


def fit_timing(model: TimingMixin, data: Dataset) -> None:
    """Set the delays and the remaining time of the new `model`, if `data` has times."""
    rows = get_rows(data)
    if rows.times is None:
        return
    seconds = convert_to_seconds(rows.times)
    sequence_indices, positions = compute_ragged_indices(rows.lengths)
    later_events = np.flatnonzero(positions)
    delays = (seconds[later_events] - seconds[later_events - 1]).clip(0)
    if not len(delays) or not (model.traces or delays.min() < delays.max()):
        return  # A signal that is sampled at a fixed rate has nothing to learn.
    counts = data.counts if isinstance(data, CountedDataset) else np.ones(len(rows), np.int64)
    encoded = encode_for_scoring(model.symbol_table, rows)
    code_indices = later_events + sequence_indices[later_events]  # A separator follows each.
    stride = model.symbol_table.unknown_code + 1
    cells = (
        model.scorer.compute_states(encoded)[code_indices] * stride + encoded.codes[code_indices]
    )
    edge_indices = find_sorted_indices(model.edges.state * stride + model.edges.symbol, cells)
    is_known = edge_indices >= 0
    model.delays = fit_delays(
        edge_indices[is_known],
        delays[is_known],
        weights=counts[sequence_indices[later_events[is_known]]],
        n_edges=len(model.edges.state),
        in_seconds=rows.times.dtype.kind in "Mm",
    )
    if not model.traces:
        return
    is_running = np.zeros(len(rows), np.bool_) if rows.running is None else rows.running
    is_used = rows.lengths > 0
    first_events = compute_row_offsets(rows.lengths)[is_used]
    last_events = first_events + rows.lengths[is_used] - 1
    weights = np.zeros(len(rows))
    weights[is_used] = counts[is_used] * compute_trace_weights(
        seconds[first_events], seconds[last_events], is_running[is_used]
    )
    if weights.any():
        events = build_timed_events(model, encoded, seconds)
        model.remaining_time_model = fit_remaining_time(
            events, rows.lengths, weights, model.n_states, n_codes=stride
        )


def serialize_timing(model: TimingMixin) -> Json:
    """Serialise the fields that only a model with times has."""
    fields: Json = {}
    if model.delays is not None:
        fields["delays"] = serialize_delays(model.delays)
    if model.remaining_time_model is not None:
        fields["remaining_time"] = model.remaining_time_model.to_json()
    return fields


def restore_timing(model: TimingMixin, fields: Json) -> None:
    """Set the delays and the remaining time of the new `model` from its saved `fields`."""
    if "delays" in fields:
        model.delays = deserialize_delays(fields["delays"], len(model.edges.state))
    if "remaining_time" in fields:
        model.remaining_time_model = RemainingTimeModel.from_json(
            fields["remaining_time"], model.n_states, n_codes=model.symbol_table.unknown_code + 1
        )
