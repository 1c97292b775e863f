"""Training of a trace model: learn the machine, exclude outliers, and set the threshold.

Anomalies among the training traces would set the threshold, and their transitions would look
normal. Those that recur are excluded before the machine is learned. Then a trace is excluded if one
of its held-out statistics lies far beyond the exponential tail that the bulk of the traces
predicts, and its behaviour is rare. Excluding one outlier can unmask others like it, so this is
repeated.
"""

from dataclasses import replace
from math import log2
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.progress import capture_messages, report_progress
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly.protocol import Calibration
from pfsa.estimators.anomaly.trace_kernels import BURST_PSEUDOCOUNT
from pfsa.estimators.anomaly.trace_model import COUNTS, PEAK, SURPRISAL, TraceModel
from pfsa.estimators.anomaly.trace_sample import concatenate_traces
from pfsa.estimators.anomaly.trace_screening import (
    BULK_FRACTION,
    MAX_FAULT_FREQUENCY,
    MIN_NORMAL_FREQUENCY,
    find_recurring_outliers,
    find_separated_values,
)
from pfsa.estimators.anomaly.trace_transitions import CountedMachine
from pfsa.estimators.anomaly.trace_validation import CrossValidation, cross_validate
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.tail import (
    N_FOLDS,
    THRESHOLD_MARGIN,
    compute_default_false_positive_rate,
    compute_threshold,
)
lazy from pfsa.learners.auto import learn

MIN_DEFAULT_RATE = 0.001  # Of false positives, given enough traces.
N_ROUNDS = 4
N_OVERSAMPLED_COPIES = 2 * N_FOLDS
# The bounds on the ratio of a count to the largest normal count that raises an alarm.
MIN_BURST_LIMIT = 2.0
MAX_BURST_LIMIT = 8.0


class TrainingResult(NamedTuple):
    model: TraceModel
    calibration: Calibration
    inliers: EncodedSequences


def train_trace_model(
    traces: EncodedSequences,
    false_positive_rate: float | None,
    contamination: float | None,
    allowlist: EncodedSequences | None = None,
) -> TrainingResult:
    """Train on `traces`, without the fraction `contamination`, or by default evident outliers.

    The threshold is above the score of each trace of `allowlist`.
    """
    n_traces = traces.n_sequences
    if n_traces < N_FOLDS:
        raise InputError(f"A threshold needs at least {N_FOLDS} normal traces, not {n_traces}.")
    min_normal_frequency = MIN_NORMAL_FREQUENCY
    if contamination is None and (is_outlier := find_recurring_outliers(traces)).any():
        traces = traces.select_sequences(~is_outlier)
        if is_outlier.mean() > MIN_NORMAL_FREQUENCY:  # Faults are common, so others may recur too.
            min_normal_frequency = MAX_FAULT_FREQUENCY
    report_progress("Learning the machine")
    with capture_messages():  # The notes on runner-up models do not concern a detector.
        transitions = CountedMachine.from_machine(learn(traces, traces=True))
    validation, is_inlier = _validate_inliers(
        transitions, traces, contamination, min_normal_frequency
    )
    n_outliers = n_traces - int(is_inlier.sum())
    rate = false_positive_rate or compute_default_false_positive_rate(n_traces, MIN_DEFAULT_RATE)
    threshold = compute_threshold(validation.scores, rate)
    if contamination and n_outliers:
        # Anomalies that remain among the inliers must not set the threshold.
        outlier_scores = validation.model.score_traces(traces.select_sequences(~is_inlier))
        scores = np.append(validation.scores, outlier_scores)
        threshold = min(threshold, compute_threshold(scores, contamination))
    if allowlist is not None:
        max_score = validation.model.score_traces(allowlist).max()
        threshold = max(threshold, float(max_score) + THRESHOLD_MARGIN)
    return TrainingResult(
        model=_calibrate_bursts(validation, threshold, rate / 2),
        calibration=Calibration(threshold, rate),
        inliers=traces.select_sequences(is_inlier),
    )


def retrain_trace_model(
    traces: EncodedSequences, false_positive_rate: float | None, allowlist: EncodedSequences
) -> TrainingResult:
    """Train on all of `traces`, so that no trace of `allowlist` is anomalous."""
    result = train_trace_model(traces, false_positive_rate, contamination=0)
    is_flagged = result.model.score_traces(allowlist) > result.calibration.threshold
    if not is_flagged.any():
        return result
    # An event that occurs once is as surprising as an unseen one, so a higher threshold alone
    # would accept both. Oversampling separates them.
    flagged = allowlist.select_sequences(is_flagged)
    for _ in range(N_OVERSAMPLED_COPIES):
        traces = concatenate_traces(traces, flagged)
    return train_trace_model(traces, false_positive_rate, contamination=0, allowlist=allowlist)


def _validate_inliers(
    transitions: CountedMachine,
    traces: EncodedSequences,
    contamination: float | None,
    min_normal_frequency: float,
) -> tuple[CrossValidation, Array]:
    """Cross-validate the model of the traces that are not outliers; return it with their mask."""
    n_traces = traces.n_sequences
    max_fraction = 1 - BULK_FRACTION if contamination is None else contamination
    max_outliers = min(round(max_fraction * n_traces), n_traces - N_FOLDS)
    is_inlier = np.ones(n_traces, bool)
    validation = cross_validate(transitions, traces)
    for round_number in range(1, N_ROUNDS + 1):
        candidates = np.argsort(-validation.scores, kind="stable")
        n_excluded = n_traces - len(candidates)
        if contamination is None:
            is_outlier = _find_evident_outliers(
                validation.statistics, traces.lengths[is_inlier], min_normal_frequency
            )
            outliers = candidates[is_outlier[candidates]][: max_outliers - n_excluded]
        else:
            outliers = candidates[: max_outliers * round_number // N_ROUNDS - n_excluded]
        if len(outliers):
            is_inlier[np.flatnonzero(is_inlier)[outliers]] = False
            validation = cross_validate(transitions, traces.select_sequences(is_inlier))
    return validation, is_inlier


def _find_evident_outliers(
    statistics: Floats, lengths: Array, min_normal_frequency: float
) -> Array:
    """Test each trace for a statistic beyond its fence, and for rare behaviour."""
    log_z_scores = np.log2(1 + statistics[:, SURPRISAL].clip(0) ** 2)
    # The peak is no evidence: normal traces of a rich process take unseen transitions too.
    columns = statistics[:, COUNTS], log_z_scores, np.log2(lengths + 1)
    is_separated = np.any(list(map(find_separated_values, columns)), 0)
    # Both statistics are about -log2 of the frequency of the trace's rarest behaviour.
    rarity_bits = statistics[:, [PEAK, COUNTS]].max(1)
    is_rare = rarity_bits > -log2(min_normal_frequency)
    is_outlier: Array = is_separated & is_rare
    return is_outlier


def _calibrate_bursts(
    validation: CrossValidation, threshold: float, false_positive_rate: float
) -> TraceModel:
    """Make the burst score reach `threshold` at the ratio that normal traces rarely exceed.

    Left out, only the trace with an event's largest count has a ratio above 1 for that event.
    """
    second_counts, max_counts = validation.top_counts + BURST_PSEUDOCOUNT
    n_traces = len(validation.scores)
    log_ratios = np.sort(np.append(np.zeros(n_traces), np.log2(max_counts / second_counts)))
    # One burst in the training data sets neither the limit nor, beyond that, the largest count.
    limit_bits = compute_threshold(log_ratios[-n_traces - 1 : -1], false_positive_rate)
    limit = min(max(2**limit_bits, MIN_BURST_LIMIT), MAX_BURST_LIMIT)
    max_counts = np.minimum(max_counts, np.floor(limit * second_counts)) - BURST_PSEUDOCOUNT
    return replace(
        validation.model,
        scorer=replace(validation.model.scorer, max_counts=max_counts),
        burst_weight=threshold / log2(limit),
    )
