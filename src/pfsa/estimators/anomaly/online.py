"""Online scoring of many traces whose events arrive interleaved."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.times import convert_to_seconds, parse_times
from pfsa._utils.validation import InputError, check_list
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.trace_explanation import build_trace_alarm, select_finding
from pfsa.estimators.anomaly.trace_model import (
    BURST,
    PEAK,
    RATE,
    TraceModel,
    combine_component_scores,
)
from pfsa.sequences.symbol_table import Label, is_missing


class TraceResult(NamedTuple):
    """The result for a trace that has ended.

    Attributes
    ----------
    key : hashable
        The key of the trace.
    score : float
        Its anomaly score, in bits.
    anomalous : bool
        Whether `score` exceeds the threshold.
    alarm : Alarm or None
        None for a normal trace, and for one whose alarm `OnlineDetector.update` has returned.
    """

    key: Hashable
    score: float
    anomalous: bool
    alarm: Alarm | None


class OnlineDetector:
    """Scores open traces incrementally, in constant memory per trace.

    Create one with `AnomalyDetector.watch`. A trace gets its batch score, however its events are
    split into calls and interleaved. `len` counts the open traces, and `in` tests for a key.

    Parameters
    ----------
    model : TraceModel
        The fitted model of normal traces.
    threshold : float
        The anomaly score, in bits, above which a trace is anomalous.
    """

    def __init__(self, model: TraceModel, threshold: float) -> None:
        self._model = model
        self._scorer = model.scorer
        self._threshold = threshold
        self._rows = self._scorer.allocate_rows(0)  # A slot is an index into these rows.
        self._key_to_slot: dict[Hashable, int] = {}
        self._free_slots: list[int] = []
        self._alarmed_slots: set[int] = set()
        # By component and slot: the event that the component points at, and its tag.
        self._located_events: dict[int, dict[int, tuple[Any, Any]]] = {
            PEAK: {},
            BURST: {},
            RATE: {},
        }

    def __len__(self) -> int:
        return len(self._key_to_slot)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._key_to_slot

    @property
    def alphabet(self) -> tuple[Label, ...]:
        """The events of the training data.

        Returns
        -------
        tuple
            The distinct event labels.
        """
        return self._scorer.symbol_table.alphabet

    def keys(self) -> list[Hashable]:
        """List the keys of the open traces.

        Returns
        -------
        list of hashable
            The keys, in the order in which the traces were opened.
        """
        return list(self._key_to_slot)

    def update(
        self,
        keys: Sequence[Hashable],
        events: Sequence[Any],
        tags: Sequence[Any] | None = None,
        times: ArrayLike | None = None,
    ) -> list[Alarm]:
        """Append events to their traces.

        The overhead of a call equals that of dozens of events, so pass all that have arrived.

        Parameters
        ----------
        keys : sequence of hashable
            The key of each event's trace. A new key opens a trace.
        events : sequence
            The events, in order of arrival. None is a missing value.
        tags : sequence, optional
            Any object for each event. An alarm carries the tag of the event at its position.
        times : array-like, optional
            The time of each event, as a datetime or in seconds; NaN if it is unknown. Without
            them, the rate of events is not scored.

        Returns
        -------
        list of Alarm
            An alarm for each trace that these events make anomalous regardless of how it
            continues. Its score is a lower bound on the final score. A trace gets one at most.
        """
        keys = check_list("keys", keys)
        events = check_list("events", events)
        tags = None if tags is None else check_list("tags", tags)
        seconds = (
            None if times is None else convert_to_seconds(parse_times(times, allow_missing=True))
        )
        for name, values in (("keys", keys), ("tags", tags), ("times", seconds)):
            if values is not None and len(values) != len(events):
                raise InputError(
                    f"`{name}` must have the length of `events`, {len(events):,};"
                    f" got {len(values):,}."
                )
        codes = self._encode_events(events)
        self._open_traces([key for key in _drop_duplicates(keys) if key not in self._key_to_slot])
        slots = np.fromiter(map(self._key_to_slot.__getitem__, keys), np.int64, len(keys))
        event_scores = self._scorer.score_events(self._rows, slots, codes, seconds)
        last_indices: dict[int, int] = {}  # By slot: the event that last raised its lower bound.
        for mask, slot_to_event in (
            (event_scores.is_peak, self._located_events[PEAK]),
            (event_scores.is_burst, self._located_events[BURST]),
            (event_scores.is_fast, self._located_events[RATE]),
        ):
            indices = np.flatnonzero(mask)
            slot_to_index = dict(zip(slots[indices].tolist(), indices.tolist(), strict=True))
            for slot, index in slot_to_index.items():
                slot_to_event[slot] = (events[index], None if tags is None else tags[index])
            last_indices |= slot_to_index

        candidates = list(last_indices.keys() - self._alarmed_slots)
        rows = self._rows[candidates]
        lower_bounds = self._model.compute_component_lower_bounds(rows)
        scores = combine_component_scores(lower_bounds)
        anomalous_indices = np.flatnonzero(scores > self._threshold).tolist()
        alarms = []
        for i in sorted(anomalous_indices, key=lambda i: last_indices[candidates[i]]):
            slot = candidates[i]
            self._alarmed_slots.add(slot)
            key = keys[last_indices[slot]]
            alarms.append(self._build_alarm(key, slot, rows[i], lower_bounds[i], scores[i]))
        return alarms

    def end(self, keys: Iterable[Hashable] | None = None) -> list[TraceResult]:
        """End open traces, score them and release their memory.

        Parameters
        ----------
        keys : iterable of hashable, optional
            The keys of the traces to end. By default all open traces.

        Returns
        -------
        list of TraceResult
            One result per distinct key, in order.

        Raises
        ------
        InputError
            If a key has no open trace. No trace is ended then.
        """
        keys = self.keys() if keys is None else _drop_duplicates(keys)
        for key in keys:
            if key not in self._key_to_slot:
                raise InputError(f"No trace with the key {key!r} is open.")
        slots = [self._key_to_slot.pop(key) for key in keys]
        rows = self._rows[slots]
        end_codes = np.full(len(slots), self._scorer.symbol_table.end_code)
        self._scorer.score_events(rows, np.arange(len(slots)), end_codes)
        self._rows[slots] = self._scorer.allocate_rows(1)
        self._free_slots += slots
        components = self._model.compute_component_scores(rows)
        scores = combine_component_scores(components).tolist()
        results = []
        for i, (key, slot, score) in enumerate(zip(keys, slots, scores, strict=True)):
            is_anomalous = score > self._threshold
            alarm = None
            if is_anomalous and slot not in self._alarmed_slots:
                alarm = self._build_alarm(key, slot, rows[i], components[i], score)
            for slot_to_event in self._located_events.values():
                slot_to_event.pop(slot, None)
            results.append(TraceResult(key=key, score=score, anomalous=is_anomalous, alarm=alarm))
        self._alarmed_slots.difference_update(slots)
        return results

    def _build_alarm(
        self, key: Hashable, slot: int, row: Floats, component_scores: Floats, score: float
    ) -> Alarm:
        finding = select_finding(row, component_scores, self._threshold)
        slot_to_event = self._located_events.get(finding.component, self._located_events[PEAK])
        event, tag = slot_to_event.get(slot, (None, None))
        return build_trace_alarm(self._model, key, row, score, finding, event, tag)

    def _encode_events(self, events: Sequence[Any]) -> Ints:
        label_to_code = self._scorer.symbol_table.label_to_code
        unknown_code = self._scorer.symbol_table.unknown_code
        event_to_code = {
            event: label_to_code.get(None if is_missing(event) else event, unknown_code)
            for event in _drop_duplicates(events)
        }
        return np.fromiter(map(event_to_code.__getitem__, events), np.int64, len(events))

    def _open_traces(self, keys: list[Hashable]) -> None:
        if len(keys) > len(self._free_slots):
            n_rows = len(self._rows)
            n_new_rows = max(len(keys), n_rows)
            self._rows = np.concatenate([self._rows, self._scorer.allocate_rows(n_new_rows)])
            self._free_slots += range(n_rows, n_rows + n_new_rows)
        for key in keys:
            self._key_to_slot[key] = self._free_slots.pop()


def _drop_duplicates(values: Iterable[Any]) -> list[Any]:
    try:
        return list(dict.fromkeys(values))
    except TypeError:
        raise InputError("`keys` and `events` must be lists of hashable values.") from None
