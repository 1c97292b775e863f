"""Construction of the alarms of anomalous traces, with their reasons."""

from functools import lru_cache
from typing import Any, NamedTuple

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.formatting import format_count
from pfsa._utils.times import format_duration
from pfsa.estimators.anomaly.alarm import Alarm, find_most_probable, format_alternatives
from pfsa.estimators.anomaly.trace_kernels import (
    BURST_LOCATION_COLUMN,
    BURST_PSEUDOCOUNT,
    CODE_OFFSET,
    EXCESS_SURPRISAL_COLUMN,
    FIRST_COUNT_COLUMN,
    PEAK_LOCATION_COLUMN,
    POSITION_COLUMN,
    POSITION_OFFSET,
    PREVIOUS_CODE_OFFSET,
    RATE_LOCATION_COLUMN,
    RATE_RATIO_COLUMN,
    RATE_WINDOW_COLUMN,
    STATE_OFFSET,
    TOTAL_SURPRISAL_COLUMN,
    WINDOW_SECONDS,
)
from pfsa.estimators.anomaly.trace_model import (
    BURST,
    COUNTS,
    COVERAGE,
    DRIFT,
    PEAK,
    RATE,
    SURPRISAL,
    TraceModel,
    combine_component_scores,
)
from pfsa.estimators.anomaly.trace_transitions import CountedMachine
from pfsa.io.dataset import Dataset, decode_values
from pfsa.sequences.label_formatting import format_code, format_label
from pfsa.sequences.shapes import is_single_trace, parse_sequences, parse_single_sequence
from pfsa.sequences.symbol_table import Label, SymbolTable, as_label

# The reason describes the first of these components whose score is not small beside the largest.
COMPONENTS_BY_SPECIFICITY = (PEAK, COUNTS, COVERAGE, SURPRISAL, DRIFT)
MIN_SCORE_FRACTION = 1 / 3
LOCATION_COLUMNS = {BURST: BURST_LOCATION_COLUMN, RATE: RATE_LOCATION_COLUMN}
RARE_EVENTS_TEXT = "new or rare events"


class Finding(NamedTuple):
    """The component that explains an alarm, and the event that the alarm points at."""

    component: int
    position: int
    state: int
    code: int
    previous_code: int


class _Reason(NamedTuple):
    cause: str  # The same for every repeat of a fault.
    detail: str


class _Forecast(NamedTuple):
    """The most probable events in a state, and their text."""

    expected: dict[Label | None, float]
    text: str


def find_trace_alarms(
    model: TraceModel, data: SequenceData, threshold: float, top: int | None
) -> list[Alarm]:
    """Build the alarms of the complete traces above `threshold`, or else of the `top` highest."""
    symbol_table = model.scorer.symbol_table
    traces = encode_for_scoring(symbol_table, data)
    events = _concatenate_events(data, symbol_table)
    alarms = []
    batch_start = 0
    for rows in model.scorer.iter_final_rows(traces, model.scorer.get_event_seconds(data)):
        components = model.compute_component_scores(rows)
        scores = combine_component_scores(components)
        if top:
            indices = (-scores).argsort(kind="stable")[:top]
        else:
            indices = (scores > threshold).nonzero()[0]
        for i in indices.tolist():
            item = batch_start + i
            finding = select_finding(rows[i], components[i], threshold)
            event = None
            if finding.code < symbol_table.end_code:
                event = symbol_table.alphabet[finding.code]
            elif finding.code > symbol_table.end_code:
                offset = traces.starts[item] - item  # `events` has no end codes.
                event = as_label(events[offset + finding.position])
            alarms.append(build_trace_alarm(model, item, rows[i], scores[i], finding, event))
        batch_start += len(rows)
    return sorted(alarms, key=lambda alarm: -alarm.score)[:top] if top else alarms


def select_finding(row: Floats, component_scores: Floats, threshold: float) -> Finding:
    """Select the most specific explanation of a trace's score."""
    scores = component_scores.tolist()
    # A long trace has many events in the long windows, so a burst takes precedence over the rate.
    component = BURST if scores[BURST] >= min(threshold, scores[RATE]) else RATE
    if scores[component] <= min(threshold, sum(scores[:BURST])):
        # Far beyond the threshold, the scores are extrapolations that cannot be compared.
        min_score = MIN_SCORE_FRACTION * min(max(scores[:BURST]), threshold)
        component = next(x for x in COMPONENTS_BY_SPECIFICITY if scores[x] >= min_score)
    location = row[LOCATION_COLUMNS.get(component, PEAK_LOCATION_COLUMN) :]
    return Finding(
        component=component,
        position=int(location[POSITION_OFFSET]),
        state=int(location[STATE_OFFSET]),
        code=int(location[CODE_OFFSET]),
        previous_code=int(location[PREVIOUS_CODE_OFFSET]),
    )


def build_trace_alarm(
    model: TraceModel,
    item: Any,
    row: Floats,
    score: float,
    finding: Finding,
    event: Any,
    tag: Any = None,
) -> Alarm:
    """Build the alarm for a trace's `row`. `event` is that of the `finding`, and may be unseen."""
    symbol_table = model.scorer.symbol_table
    if finding.code == symbol_table.end_code:
        event = None
        tag = None
    forecast = _compute_forecast(model.scorer.transitions, finding.state)
    if finding.component == PEAK:
        cause = _describe_transition(symbol_table, finding, event)
        reason = _Reason(cause, f"expected {forecast.text}")
    elif finding.component == BURST:
        reason = _describe_burst(model, row, finding.code)
    else:
        reason = _DESCRIBE_COMPONENT[finding.component](model, row)
    return Alarm(
        item=item,
        start=0,
        stop=int(row[POSITION_COLUMN]),
        position=finding.position,
        score=float(score),
        expected=dict(forecast.expected),
        came=event,
        reason=f"{reason.cause}: {reason.detail}",
        tag=tag,
        cause=reason.cause,
    )


@lru_cache(maxsize=1024)  # In an outage, thousands of traces fail in a few states.
def _compute_forecast(transitions: CountedMachine, state: int) -> _Forecast:
    backoff = transitions.surprisal_tables.backoff
    # A state that only outliers visited has no counts.
    while backoff.row_splits[state] == backoff.row_splits[state + 1] and backoff.parent[state] >= 0:
        state = backoff.parent[state]
    entries = slice(*backoff.row_splits[state : state + 2])
    symbols = backoff.symbol[entries]
    probabilities = backoff.weight[entries]
    labels = [*transitions.machine.alphabet, None]
    expected = {
        labels[symbols[i]]: float(probabilities[i]) for i in find_most_probable(probabilities)
    }
    text = format_alternatives({format_label(label): value for label, value in expected.items()})
    return _Forecast(expected, text)


def _concatenate_events(data: SequenceData, symbol_table: SymbolTable) -> Any:
    """Concatenate the original labels, since codes cannot be decoded for unseen events."""
    if isinstance(data, Dataset):
        return decode_values(data.values)
    if is_single_trace(data, symbol_table.is_character_alphabet):
        return list(parse_single_sequence(data).values)
    return parse_sequences(data, traces=True).values


def _describe_transition(symbol_table: SymbolTable, finding: Finding, event: Any) -> str:
    is_end = finding.code == symbol_table.end_code
    name = format_label(event)
    if finding.code == symbol_table.unknown_code:
        return f"new event {name}"
    if finding.previous_code == symbol_table.end_code:
        return "no events" if is_end else f"started with {name}"
    previous_name = "a missing value"
    if finding.previous_code == symbol_table.unknown_code:
        previous_name = "a new event"
    elif finding.previous_code < symbol_table.end_code:
        previous_name = format_code(symbol_table, finding.previous_code)
    return f"{'ended' if is_end else name} after {previous_name}"


def _format_count_index(model: TraceModel, index: int) -> str:
    counted_codes = model.scorer.counted_codes
    if index >= len(counted_codes):
        return RARE_EVENTS_TEXT
    return format_code(model.scorer.symbol_table, counted_codes[index])


def _describe_burst(model: TraceModel, row: Floats, code: int) -> _Reason:
    count_tables = model.scorer.count_tables
    index = count_tables.code_to_count_index[code]
    count_text = format_count(int(row[FIRST_COUNT_COLUMN + index]), "time")
    return _Reason(
        f"burst of {_format_count_index(model, index)}",
        f"{count_text}, normally at most {count_tables.max_counts[index]:,.0f}",
    )


def _describe_rate(model: TraceModel, row: Floats) -> _Reason:
    window = int(row[RATE_WINDOW_COLUMN])
    max_count = model.scorer.count_tables.max_window_counts[window]
    count = row[RATE_RATIO_COLUMN] * (max_count + BURST_PSEUDOCOUNT) - BURST_PSEUDOCOUNT
    return _Reason(
        "too fast",
        f"about {count:,.0f} events in {format_duration(WINDOW_SECONDS[window])},"
        f" normally up to {max_count:,.0f}",
    )


def _describe_event_counts(model: TraceModel, row: Floats) -> _Reason:
    """Describe the event count with the largest standardised residual given the other counts."""
    counts = row[FIRST_COUNT_COLUMN:]
    scaled_residuals = model.precision @ counts
    conditional_precisions = model.precision.diagonal().clip(1e-12)
    squared_z_scores = scaled_residuals**2 / conditional_precisions
    squared_z_scores[len(model.scorer.counted_codes)] = -1  # Exclude the end: every trace has one.
    index = int(squared_z_scores.argmax())
    residual = scaled_residuals[index] / conditional_precisions[index]
    expected_count = max(counts[index] - residual, 0) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return _Reason(
        f"too {'many' if residual > 0 else 'few'} {_format_count_index(model, index)}",
        f"{counts[index]:,.0f}, expected {expected_count:,.1f}",
    )


def _describe_coverage(model: TraceModel, row: Floats) -> _Reason:
    frequencies = model.counted_frequencies * (row[FIRST_COUNT_COLUMN:-2] == 0)
    index = int(frequencies.argmax())
    return _Reason(
        f"no {_format_count_index(model, index)}",
        f"normally {frequencies[index]:.0%} of the events",
    )


def _describe_surprisal(model: TraceModel, row: Floats) -> _Reason:
    mean_surprisal = row[TOTAL_SURPRISAL_COLUMN] / row[FIRST_COUNT_COLUMN:].sum()
    return _Reason(
        "unusual throughout",
        f"{mean_surprisal:.2f} bits per event, normally {model.surprisal_moments.mean:.2f}",
    )


def _describe_drift(model: TraceModel, row: Floats) -> _Reason:
    mean_excess = row[EXCESS_SURPRISAL_COLUMN] / row[FIRST_COUNT_COLUMN:].sum()
    drift = mean_excess - model.drift_moments.mean
    return _Reason(
        "unusual throughout" if drift > 0 else "too regular",
        f"{abs(drift):.2f} bits per event {'above' if drift > 0 else 'below'} normal",
    )


_DESCRIBE_COMPONENT = {
    COUNTS: _describe_event_counts,
    COVERAGE: _describe_coverage,
    SURPRISAL: _describe_surprisal,
    DRIFT: _describe_drift,
    RATE: _describe_rate,
}
