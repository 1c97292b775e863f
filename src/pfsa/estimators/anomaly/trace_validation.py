"""Cross-validation of a trace model: the statistics of each trace, under the counts of the others.

The states and targets of the machine are learned once. Each fold has its own counts, so an edge
that only the held-out traces take is unseen to it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.progress import report_progress
from pfsa.estimators.anomaly.trace_kernels import (
    EXCESS_SURPRISAL_COLUMN,
    FIRST_COUNT_COLUMN,
    SQUARED_SURPRISAL_COLUMN,
    TOTAL_SURPRISAL_COLUMN,
    UNSEEN_COUNT_COLUMN,
)
from pfsa.estimators.anomaly.trace_model import (
    STATISTIC_NAMES,
    Component,
    Moments,
    TraceModel,
    combine_component_scores,
    count_events,
)
from pfsa.estimators.anomaly.trace_scorer import TraceScorer
from pfsa.estimators.anomaly.trace_transitions import CountedMachine
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.tail import N_FOLDS, TailDistribution

MAX_COUNTED_EVENTS = 126  # The most frequent events are counted separately, the rest together.
MIN_EVENT_VARIANCE = 0.01  # Applies if the normal traces never vary.
MIN_RULE_WEIGHT = 0.02


class CrossValidation(NamedTuple):
    """The model of all the traces, and the held-out results of each trace."""

    model: TraceModel
    statistics: Floats
    scores: Floats
    top_counts: Floats  # By count index, in two rows: the second largest and the largest count.


class _FoldSummary(NamedTuple):
    """What the traces of one fold contribute to a model."""

    entry_counts: Ints
    second_moment: Floats  # The sum of the outer products of the event counts, over the length.
    top_counts: Floats


def cross_validate(transitions: CountedMachine, traces: EncodedSequences) -> CrossValidation:
    """Fit a model to `traces`. Every entry of `transitions` must have a positive count."""
    scorer = TraceScorer(
        transitions, _select_counted_codes(traces), typical_length=int(traces.lengths.mean()) + 1
    )
    fold_ids = np.random.default_rng(0).permutation(traces.n_sequences) % N_FOLDS
    folds = [traces.select_sequences(fold_ids == fold) for fold in range(N_FOLDS)]
    summaries = [_summarize_fold(scorer, fold) for fold in folds]
    entry_counts = np.sum([summary.entry_counts for summary in summaries], 0)
    second_moment = np.sum([summary.second_moment for summary in summaries], 0)
    top_counts = _select_top_counts([summary.top_counts for summary in summaries])

    fold_scorers = [
        replace(scorer, transitions=replace(transitions, counts=entry_counts - x.entry_counts))
        for x in summaries
    ]
    totals = np.concatenate(list(map(_collect_totals, fold_scorers, folds, strict=True)), axis=1)
    lengths, excesses, surprisals, squared_surprisals, unseen_counts = totals
    model = TraceModel(
        scorer=replace(scorer, transitions=replace(transitions, counts=entry_counts)),
        precision=_compute_precision(second_moment, traces.n_sequences),
        drift_moments=_estimate_drift_moments(excesses, lengths),
        surprisal_moments=_estimate_surprisal_moments(surprisals, squared_surprisals, lengths),
    )

    statistics = np.empty((traces.n_sequences, len(STATISTIC_NAMES)))
    for index, (fold, summary) in enumerate(zip(folds, summaries, strict=True)):
        report_progress("Scoring held-out traces", index / N_FOLDS)
        precision = _compute_precision(
            second_moment - summary.second_moment, traces.n_sequences - fold.n_sequences
        )
        fold_model = replace(model, scorer=fold_scorers[index], precision=precision)
        batches = map(fold_model.compute_statistics, fold_model.scorer.iter_final_rows(fold))
        statistics[fold_ids == index] = np.concatenate(list(batches))
    weights = _compute_weights(unseen_counts)
    components = {
        name: Component(TailDistribution.fit(column), weights[name])
        for name, column in zip(STATISTIC_NAMES, statistics.T, strict=True)
    }
    model = replace(model, components=components)
    scores = combine_component_scores(model.score_statistics(statistics))
    return CrossValidation(model, statistics, scores, top_counts)


def _compute_weights(unseen_counts: Floats) -> dict[str, float]:
    """Weight the statistics by how many held-out traces take no unseen transition.

    Three statistics find violations of exact rules. Where normal traces violate them too, those
    are mostly noise, and the coverage takes their place.
    """
    rule_weight = max(float(np.mean(unseen_counts == 0)) ** 2, MIN_RULE_WEIGHT)
    rule_weights = dict.fromkeys(("peak", "drift", "counts"), rule_weight)
    return rule_weights | {"surprisal": 1.0, "coverage": 1 - rule_weight}


def _select_counted_codes(traces: EncodedSequences) -> Ints:
    """Select the most frequent events, other than the end."""
    end_code = traces.symbol_table.end_code
    counts = np.bincount(traces.codes, minlength=end_code)[:end_code]
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_COUNTED_EVENTS)]
    return np.sort(order)


def _summarize_fold(scorer: TraceScorer, fold: EncodedSequences) -> _FoldSummary:
    entries = scorer.transitions.entries
    direct_counts = np.zeros(len(entries.row), np.int64)
    second_moment = np.zeros((scorer.n_counts, scorer.n_counts))
    top_counts = np.zeros((2, scorer.n_counts))
    for rows, event_scores in scorer.iter_batches(fold):
        direct_counts += np.bincount(event_scores.entries + 1, minlength=len(entries.row) + 1)[1:]
        counts = rows[:, FIRST_COUNT_COLUMN:]
        second_moment += counts.T @ (counts / count_events(rows)[:, None])
        top_counts = _select_top_counts([top_counts, counts])
    return _FoldSummary(entries.pool_counts(direct_counts), second_moment, top_counts)


def _select_top_counts(tables: list[Floats]) -> Floats:
    return np.partition(np.concatenate(tables), -2, axis=0)[-2:]


def _collect_totals(scorer: TraceScorer, traces: EncodedSequences) -> Floats:
    """Collect the length and four totals of each trace, with one column per trace."""
    columns = [
        EXCESS_SURPRISAL_COLUMN,
        TOTAL_SURPRISAL_COLUMN,
        SQUARED_SURPRISAL_COLUMN,
        UNSEEN_COUNT_COLUMN,
    ]
    batches = scorer.iter_final_rows(traces)
    return np.hstack([np.vstack([count_events(rows), rows[:, columns].T]) for rows in batches])


def _estimate_drift_moments(excesses: Floats, lengths: Floats) -> Moments:
    mean = float(excesses.sum() / lengths.sum())
    variance = float(np.mean((excesses - mean * lengths) ** 2 / lengths))
    return Moments(mean, max(variance, MIN_EVENT_VARIANCE))


def _estimate_surprisal_moments(totals: Floats, squared_totals: Floats, lengths: Floats) -> Moments:
    """Split the variance into its parts within and between traces, by the method of moments."""
    mean = float(totals.sum() / lengths.sum())
    variance = float((squared_totals - totals**2 / lengths).sum() / lengths.sum())
    trace_variance = float(np.mean((totals / lengths - mean) ** 2 - variance / lengths))
    return Moments(mean, max(variance, MIN_EVENT_VARIANCE), max(trace_variance, 0.0))


def _compute_precision(second_moment: Floats, n_traces: int) -> Floats:
    """Invert the second moment of the event counts, and remove the term of the trace length."""
    n_counts = len(second_moment)
    mean_length = second_moment.sum() / n_traces
    # Regularise as if one trace were off by one in each count, so exact invariants stay finite.
    inverse = np.linalg.inv((second_moment + np.eye(n_counts) / mean_length) / n_traces)
    precision: Floats = inverse - 1 / (mean_length + n_counts / mean_length / n_traces)
    return precision
