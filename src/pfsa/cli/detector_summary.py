"""The description of an anomaly detector that `pfsa show` prints."""

import numpy as np

from pfsa._utils.formatting import format_count
from pfsa._utils.serialization import Json
from pfsa.estimators.anomaly.detector import AnomalyDetector
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.series_detector import SeriesDetector
from pfsa.sequences.label_formatting import format_label

MAX_LISTED_EVENTS = 12


def summarize_detector(detector: AnomalyDetector) -> Json:
    """Collect the threshold of `detector`, and what it takes to be normal."""
    summary: Json = {"threshold": detector.threshold_, "false_alarms": detector.false_alarms}
    if isinstance(detector.detector_, SeriesDetector):
        return summary | _summarize_recordings(detector.detector_, detector.threshold_)
    model = detector.detector_.model
    scorer = model.scorer
    max_counts = []
    if scorer.max_counts is not None:
        max_counts = [
            {
                "symbol": scorer.symbol_table.alphabet[scorer.counted_codes[index]],
                "count": int(scorer.max_counts[index]),
            }
            for index in np.argsort(-model.counted_frequencies, kind="stable")
        ]
    return summary | {
        "traces": int(scorer.transitions.event_counts[scorer.symbol_table.end_code]),
        "idle": detector.idle_,
        "weights": {name: component.weight for name, component in model.components.items()},
        "max_counts": max_counts,
    }


def _summarize_recordings(detector: SeriesDetector, threshold: float) -> Json:
    model = detector.model
    channels: list[Json] = [channel.to_json() for channel in model.channels]
    for statistic, _ in model.components:
        if isinstance(statistic, ValueRange):
            channels[statistic.channel_index] |= {
                "low": statistic.low,
                "high": statistic.high,
                "coverage": statistic.coverage,
            }
    window_sizes = {statistic.window_size for statistic, _ in model.components}
    return {
        "false_alarms": float(f"{2**-threshold:.12g}"),
        "per": detector.rate_length,
        "samples": model.n_samples,
        "channels": channels,
        "periods": detector.periods,
        "windows": sorted(window_sizes.union(model.ngrams.window_sizes.tolist())),
        "max_delay": detector.create_online_detector(threshold).max_delay,
    }


def _format_recording_rows(summary: Json) -> list[tuple[str, str]]:
    unit = f"{summary['per']:,} samples" if summary["per"] else "recording"
    rows = [
        ("Anomaly detector", f"of recordings, from {summary['samples']:,} normal samples"),
        ("Threshold", f"{summary['threshold']:.1f} bits"),
        ("False alarms", f"{summary['false_alarms']:.2g} per {unit}"),
        ("Periods", ", ".join(f"{period:,} samples" for period in summary["periods"]) or "none"),
        ("Windows", f"{summary['windows'][0]} to {summary['windows'][-1]:,} samples"),
        ("Live delay", f"at most {summary['max_delay']:,} samples"),
    ]
    for channel in summary["channels"]:
        text = "numbers"
        if channel["alphabet"]:
            text = format_count(len(channel["alphabet"]), "symbol")
        elif "low" in channel:
            text = f"{channel['coverage']:.0%} from {channel['low']:g} to {channel['high']:g}"
        is_named = len(summary["channels"]) > 1
        rows.append((f"Channel {format_label(channel['name'])}" if is_named else "Values", text))
    return rows


def format_detector_rows(summary: Json) -> list[tuple[str, str]]:
    """Format the result of `summarize_detector` as a table, without its empty fields."""
    if "samples" in summary:
        return _format_recording_rows(summary)
    max_counts = summary["max_counts"]
    count_texts = [f"{format_label(x['symbol'])} {x['count']:,}" for x in max_counts]
    if len(count_texts) > MAX_LISTED_EVENTS:
        count_texts[MAX_LISTED_EVENTS:] = ["..."]
    weights = summary["weights"]
    rows = {
        "Anomaly detector": f"of traces, from {summary['traces']:,} normal ones",
        "Threshold": f"{summary['threshold']:.1f} bits",
        "False positive rate": summary["false_alarms"] and f"{summary['false_alarms']:g}",
        "Idle timeout": summary["idle"] and f"{summary['idle']:g} s",
        "Weights": ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items()),
        "Largest normal counts": ", ".join(count_texts),
    }
    return [(name, text) for name, text in rows.items() if text]
