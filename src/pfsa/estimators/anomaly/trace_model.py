"""Anomaly scores of traces, from five statistics and limits on the counts and the rate of events.

peak       the highest surprisal of an event, discounted if it occurs late in a long trace
drift      the deviation of the total surprisal from the entropies of the visited states
counts     the Mahalanobis distance of the event counts, which detects violations of linear
           invariants of normal traces, such as one `close` for each `open`
surprisal  the mean surprisal, as a z-score for the trace's length
coverage   the total normal frequency of the events that the trace lacks

Each statistic gives a component score: its weighted -log2 tail probability among held-out normal
traces. The anomaly score is the largest of their sum, a multiple of any one, and the burst and rate
scores, which grow with the ratio of a count to its largest normal value. No later event can lower
the peak, the burst or the rate, so each can raise an alarm before its trace ends.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Floats, as_readonly
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly import trace_kernels
from pfsa.estimators.anomaly.trace_kernels import (
    BURST_RATIO_COLUMN,
    EXCESS_SURPRISAL_COLUMN,
    FIRST_COUNT_COLUMN,
    PEAK_SURPRISAL_COLUMN,
    RATE_RATIO_COLUMN,
    TOTAL_SURPRISAL_COLUMN,
)
from pfsa.estimators.anomaly.trace_scorer import TraceScorer
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.tail import TailDistribution

STATISTIC_NAMES = ("peak", "drift", "counts", "surprisal", "coverage")
# Columns of the component scores. The statistics have the same, without the last two.
PEAK, DRIFT, COUNTS, SURPRISAL, COVERAGE, BURST, RATE = range(7)
N_COMPONENTS = RATE + 1
SINGLE_COMPONENT_FACTORS = (2.0, 1.5, 1.5, 2.0, 1.0, 1.0, 1.0)


class Moments(NamedTuple):
    """A random-effects model of a quantity that each event of a trace has."""

    mean: float
    variance: float  # Between the events of a trace.
    trace_variance: float = 0.0  # Between the expected values of traces.

    def compute_z_scores(self, totals: Floats, lengths: Floats) -> Floats:
        """Standardise the `totals` of the quantity over traces of `lengths` events."""
        variances = lengths * (self.variance + self.trace_variance * lengths)
        z_scores: Floats = (totals - self.mean * lengths) / np.sqrt(variances)
        return z_scores

    @classmethod
    def from_json(cls, values: object) -> Self:
        moments = cls(*parse_array(values, float).tolist())
        if not (moments.variance > 0 and moments.trace_variance >= 0):
            raise InputError(f"The variances must be positive; got {list(moments[1:])}.")
        return moments


class Component(NamedTuple):
    """The null distribution of a statistic, and the weight of its score."""

    tail: TailDistribution
    weight: float

    def compute_scores(self, statistics: Floats) -> Floats:
        scores: Floats = self.weight * self.tail(statistics).clip(0)
        return scores


@dataclass(frozen=True, eq=False)
class TraceModel:
    """A scorer, with the null distributions of the statistics."""

    scorer: TraceScorer
    precision: Floats  # The precision matrix of the event counts, per event of a trace.
    drift_moments: Moments  # Of an event's surprisal minus the entropy of its state.
    surprisal_moments: Moments
    components: dict[str, Component] = field(default_factory=dict)  # An absent one scores 0.
    burst_weight: float = 0.0  # The score for each doubling of the burst ratio.
    rate_weight: float = 0.0  # The same for the rate.

    @cached_property
    def counted_frequencies(self) -> Floats:
        """The normal frequency of each event that has a count of its own."""
        counts = self.scorer.transitions.event_counts
        frequencies: Floats = counts[self.scorer.counted_codes] / counts.sum()
        return frequencies

    def compute_statistics(self, rows: Floats) -> Floats:
        """Compute the statistics of complete traces, scaled to near-exponential tails."""
        lengths = count_events(rows)
        distances = np.empty(len(rows))
        trace_kernels.fill_mahalanobis_distances(rows, as_readonly(self.precision), distances)
        drifts = self.drift_moments.compute_z_scores(rows[:, EXCESS_SURPRISAL_COLUMN], lengths)
        z_scores = self.surprisal_moments.compute_z_scores(rows[:, TOTAL_SURPRISAL_COLUMN], lengths)
        is_absent = rows[:, FIRST_COUNT_COLUMN:-2] == 0
        statistics = np.empty((len(rows), len(STATISTIC_NAMES)))
        statistics[:, PEAK] = rows[:, PEAK_SURPRISAL_COLUMN]
        statistics[:, DRIFT] = np.log2(1 + drifts**2)
        statistics[:, COUNTS] = np.log2(1 + distances / lengths)
        statistics[:, SURPRISAL] = z_scores
        statistics[:, COVERAGE] = (is_absent * self.counted_frequencies).sum(1)
        return statistics

    def score_statistics(self, statistics: Floats) -> Floats:
        """Convert `statistics` to component scores, with burst and rate scores of 0."""
        scores = np.zeros((len(statistics), N_COMPONENTS))
        for name, component in self.components.items():
            column = STATISTIC_NAMES.index(name)
            scores[:, column] = component.compute_scores(statistics[:, column])
        return scores

    def compute_component_scores(self, rows: Floats) -> Floats:
        """Compute the component scores of complete traces."""
        scores = self.score_statistics(self.compute_statistics(rows))
        scores[:, [BURST, RATE]] = self._compute_ratio_scores(rows)
        return scores

    def compute_component_lower_bounds(self, rows: Floats) -> Floats:
        """Compute lower bounds on the final component scores of open traces."""
        scores = np.zeros((len(rows), N_COMPONENTS))
        scores[:, PEAK] = self.components["peak"].compute_scores(rows[:, PEAK_SURPRISAL_COLUMN])
        scores[:, [BURST, RATE]] = self._compute_ratio_scores(rows)
        return scores

    def compute_scores(self, rows: Floats) -> Floats:
        """Compute the anomaly score of each complete trace."""
        return combine_component_scores(self.compute_component_scores(rows))

    def score_traces(self, traces: EncodedSequences, seconds: Floats | None = None) -> Floats:
        """Compute the anomaly score of each of `traces`, whose events have the times `seconds`."""
        batches = self.scorer.iter_final_rows(traces, seconds)
        return np.concatenate([np.empty(0), *map(self.compute_scores, batches)])

    def _compute_ratio_scores(self, rows: Floats) -> Floats:
        log_ratios = np.log2(rows[:, [BURST_RATIO_COLUMN, RATE_RATIO_COLUMN]])
        scores: Floats = log_ratios * (self.burst_weight, self.rate_weight)
        return scores

    def to_json(self) -> Json:
        return self.scorer.to_json() | {
            "precision": self.precision.ravel().tolist(),
            "drift": list(self.drift_moments),
            "surprisal": list(self.surprisal_moments),
            "components": {
                name: component.tail.to_json() | {"weight": component.weight}
                for name, component in self.components.items()
            },
            "burst_weight": self.burst_weight,
            "rate_weight": self.rate_weight,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        scorer = TraceScorer.from_json(fields)
        components = {
            name: Component(TailDistribution.from_json(component), float(component["weight"]))
            for name, component in fields["components"].items()
        }
        if not {"peak"} <= components.keys() <= set(STATISTIC_NAMES):
            raise InputError(
                f"`components` must have peak, and only {', '.join(STATISTIC_NAMES)};"
                f" got {list(components)}."
            )
        precision = parse_array(fields["precision"], float)
        return cls(
            scorer=scorer,
            precision=precision.reshape(scorer.n_counts, scorer.n_counts),
            drift_moments=Moments.from_json(fields["drift"]),
            surprisal_moments=Moments.from_json(fields["surprisal"]),
            components=components,
            burst_weight=float(fields["burst_weight"]),
            rate_weight=float(fields["rate_weight"]) if scorer.rates else 0.0,
        )


def combine_component_scores(component_scores: Floats) -> Floats:
    """Reduce the last axis of `component_scores` to the anomaly score."""
    single_scores = (component_scores * SINGLE_COMPONENT_FACTORS).max(-1)
    # Drift and surprisal measure nearly the same, so only the larger counts.
    shared_scores = component_scores[..., [DRIFT, SURPRISAL]].min(-1)
    total_scores = component_scores[..., :BURST].sum(-1) - shared_scores
    scores: Floats = np.maximum(total_scores, single_scores)
    return scores


def count_events(rows: Floats) -> Floats:
    """Count the events of each trace, including its end but no missing value."""
    lengths: Floats = rows[:, FIRST_COUNT_COLUMN:].sum(1)
    return lengths
