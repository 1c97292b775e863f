"""Predict the time from an event to the last event of its trace, with an interval.

The state predicts most of it. Boosted trees add what a state does not hold: the latest symbols, the
position, the elapsed time and the last delay. Calendar features are omitted, because they fit
passing conditions and raised the error on later cases.

The interval is from split conformal prediction: the quantiles of observed / predicted on held-out
traces, in groups of similar predictions.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_ragged_indices,
    compute_row_offsets,
    concatenate_ranges,
    round_significant,
    sum_by_group,
)
from pfsa._utils.serialization import Json, parse_array
from pfsa.stats.boosting import BoostedTrees, fit_boosted_trees

N_FEATURES = 6
MAX_TRAINING_EVENTS = 1 << 16
BATCH_SIZE = 8192
CALIBRATION_BATCH_SIZE = 2048
CALIBRATION_STRIDE = 3  # One trace in this many is held out.
MAX_CALIBRATION_GROUPS = 12
MIN_TRACES_PER_GROUP = 100
MIN_SCALE_FRACTION = 0.01  # Of the mean remaining time; added to a prediction, which may be 0.
PRIOR_EVENT_COUNT = 2
MAX_CENSORING_WEIGHT = 10  # Limits the variance that a few long traces add.
_TAIL_LEVELS = np.array([0, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4])
RATIO_LEVELS = np.concatenate([_TAIL_LEVELS, [0.5], 1 - _TAIL_LEVELS[::-1]])


class TimedEvents(NamedTuple):
    """What is known at each event of some traces."""

    state: Ints  # After the event; -1 if it is unknown.
    code: Ints
    previous_code: Ints  # The end code at the start of a trace.
    position: Ints
    elapsed: Floats
    last_delay: Floats
    is_final: Array  # Whether the machine is certain that the trace ends here.

    def select(self, indices: Array) -> TimedEvents:
        return TimedEvents._make(column[indices] for column in self)


class MedianRegressor(NamedTuple):
    """Boosted trees that order states and codes by the mean rank of their remaining times."""

    state_rank: Floats  # The last entry is for an unknown state.
    code_rank: Floats
    trees: BoostedTrees

    def predict(self, events: TimedEvents) -> Floats:
        features = _build_features(events, self.state_rank, self.code_rank)
        return np.where(events.is_final, 0, self.trees.predict(features).clip(0))


class RemainingTimeModel(NamedTuple):
    regressor: MedianRegressor
    min_scale: float
    group_edges: Floats  # Between the groups of predictions.
    ratio_quantiles: Floats  # Of observed / (predicted + min_scale), by [group, RATIO_LEVELS].

    def compute_interval(self, predictions: Floats, level: float) -> tuple[Floats, Floats]:
        """Compute the central interval of probability `level` around each prediction."""
        tails = [(1 - level) / 2, (1 + level) / 2]
        ratios = np.array([np.interp(tails, RATIO_LEVELS, row) for row in self.ratio_quantiles])
        low, high = ratios[self.group_edges.searchsorted(predictions)].T
        scale = predictions + self.min_scale
        return np.minimum(low * scale, predictions), np.maximum(high * scale, predictions)

    def to_json(self) -> Json:
        return {
            "state_rank": self.regressor.state_rank.tolist(),
            "code_rank": self.regressor.code_rank.tolist(),
            "trees": self.regressor.trees.to_json(),
            "min_scale": self.min_scale,
            "group_edges": self.group_edges.tolist(),
            "ratio_quantiles": self.ratio_quantiles.ravel().tolist(),
        }

    @classmethod
    def from_json(cls, fields: Json, n_states: int, n_codes: int) -> RemainingTimeModel:
        group_edges = parse_array(fields["group_edges"], float)
        ratio_quantiles = parse_array(fields["ratio_quantiles"], float)
        return cls(
            regressor=MedianRegressor(
                state_rank=parse_array(fields["state_rank"], float).reshape(n_states + 1),
                code_rank=parse_array(fields["code_rank"], float).reshape(n_codes),
                trees=BoostedTrees.from_json(fields["trees"], N_FEATURES),
            ),
            min_scale=float(fields["min_scale"]),
            group_edges=group_edges,
            ratio_quantiles=ratio_quantiles.reshape(len(group_edges) + 1, len(RATIO_LEVELS)),
        )


def compute_trace_weights(start_times: Floats, end_times: Floats, is_running: Array) -> Floats:
    """Weight the complete traces by the recency of their start, and running ones by 0.

    A process drifts, so the weight grows in proportion to the rank of the start. If some traces
    are running, long traces are under-represented among the others. Each is then divided by the
    probability that a trace started early enough to be seen for that long (Robins and Rotnitzky).
    """
    sorted_starts = np.sort(start_times)
    weights = sorted_starts.searchsorted(start_times, "right") / len(start_times)
    if is_running.any():
        latest_starts = np.maximum(end_times.max() - (end_times - start_times), start_times)
        cumulative_weights = np.sort(weights).cumsum()
        early_weight = cumulative_weights[sorted_starts.searchsorted(latest_starts, "right") - 1]
        weights *= np.minimum(cumulative_weights[-1] / early_weight, MAX_CENSORING_WEIGHT)
    return np.where(is_running, 0, weights)


def fit_remaining_time(
    events: TimedEvents, lengths: Ints, trace_weights: Floats, n_states: int, n_codes: int
) -> RemainingTimeModel:
    """Fit the regressor and its interval to the traces of positive weight, which must exist."""
    traces = np.random.default_rng(0).permutation(np.flatnonzero(trace_weights))
    traces = traces[compute_row_offsets(lengths[traces]) < MAX_TRAINING_EVENTS]
    events = events.select(
        concatenate_ranges(compute_row_offsets(lengths)[traces], lengths[traces])
    )
    trace_indices, _ = compute_ragged_indices(lengths[traces])
    durations = events.elapsed[lengths[traces].cumsum() - 1]
    targets = (durations[trace_indices] - events.elapsed).clip(0)
    weights = trace_weights[traces][trace_indices]

    def fit_regressor(rows: Array, batch_size: int) -> MedianRegressor:
        subset = events.select(rows)
        ranks = np.sort(targets[rows]).searchsorted(targets[rows]) / len(rows)
        state_rank = _compute_mean_ranks(subset.state % (n_states + 1), ranks, n_states + 1)
        code_rank = _compute_mean_ranks(subset.code, ranks, n_codes)
        features = _build_features(subset, state_rank, code_rank)
        trees = fit_boosted_trees(features, targets[rows], weights[rows], batch_size)
        return MedianRegressor(state_rank, code_rank, trees)

    is_held_out = trace_indices % CALIBRATION_STRIDE == 0
    training_rows = np.flatnonzero(~is_held_out if len(traces) > 1 else is_held_out)
    predictions = fit_regressor(training_rows, CALIBRATION_BATCH_SIZE).predict(
        events.select(is_held_out)
    )
    n_groups = len(traces) // (CALIBRATION_STRIDE * MIN_TRACES_PER_GROUP)
    levels = np.linspace(0, 1, min(max(n_groups, 2), MAX_CALIBRATION_GROUPS) + 1)[1:-1]
    group_edges = np.unique(np.quantile(predictions, levels, method="inverted_cdf"))
    group_edges = group_edges[group_edges < predictions.max()]
    groups = group_edges.searchsorted(predictions)
    min_scale = MIN_SCALE_FRACTION * float(targets.mean()) or 1.0
    ratios = targets[is_held_out] / (predictions + min_scale)
    ratio_quantiles = [
        _compute_conformal_quantiles(
            ratios[rows], weights[is_held_out][rows], trace_indices[is_held_out][rows]
        )
        for rows in (groups == group for group in range(len(group_edges) + 1))
    ]
    return RemainingTimeModel(
        regressor=fit_regressor(np.arange(len(targets)), BATCH_SIZE),
        min_scale=min_scale,
        group_edges=group_edges,
        ratio_quantiles=round_significant(np.array(ratio_quantiles)),
    )


def _compute_conformal_quantiles(ratios: Floats, weights: Floats, trace_indices: Ints) -> Floats:
    """Compute the quantiles at RATIO_LEVELS, each tail widened by one independent trace."""
    trace_weights = sum_by_group(trace_indices, weights)
    effective_count = trace_weights.sum() ** 2 / (trace_weights @ trace_weights)
    levels = 0.5 + (RATIO_LEVELS - 0.5) * (1 + 2 / effective_count)
    quantiles = np.quantile(ratios, levels.clip(0, 1), method="inverted_cdf", weights=weights)
    return np.asarray(quantiles)


def _compute_mean_ranks(categories: Ints, ranks: Floats, n_categories: int) -> Floats:
    """Compute the mean rank in each category, shrunk towards the middle."""
    totals = sum_by_group(categories, ranks, n_categories) + PRIOR_EVENT_COUNT / 2
    counts = np.bincount(categories, minlength=n_categories) + PRIOR_EVENT_COUNT
    return round_significant(totals / counts)


def _build_features(events: TimedEvents, state_rank: Floats, code_rank: Floats) -> Floats:
    return np.column_stack(
        [
            state_rank[events.state],
            code_rank[events.code],
            code_rank[events.previous_code],
            events.position,
            events.elapsed,
            events.last_delay,
        ]
    )
