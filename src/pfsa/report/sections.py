"""Build the template context of each section of the report from the library's results."""

import numpy as np

from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa.io.dataset import Dataset
from pfsa.learners.baselines import BaselineComparison
from pfsa.measures.goodness_of_fit import GoodnessOfFitResult
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.models.text import compute_state_occupancy
from pfsa.prediction.search.api import ErrorCurve
from pfsa.report import charts, tables
from pfsa.report.context import (
    DiagramContext,
    ErrorCurveContext,
    FitContext,
    HeaderContext,
    HeldOutContext,
    MeasureContext,
    ModelContext,
    PredictorContext,
    ResponsiveChart,
    RunLengthContext,
    ScoreContext,
    SurprisalContext,
)
from pfsa.report.model_statistics import format_measure_rows
from pfsa.report.occurrences import build_occurrence_contexts
from pfsa.report.run_lengths import compute_run_length_curves
from pfsa.report.summary_text import MEASURE_DEFINITIONS
from pfsa.report.surprisal_profile import (
    ScoredData,
    SurprisalPeak,
    SurprisalProfile,
    analyze_surprisal,
)
from pfsa.sequences.encoded import EncodedSequences

MAX_LISTED_STATES = 120
MAX_PEAKS = 8
MAX_RUN_CHARTS = 6
SIGNIFICANCE_LEVEL = 0.05
WIDE_CHART_INCHES = 9
NARROW_CHART_INCHES = 3.9


def build_header_context(
    title: str, model: PFSA | HMM, data: EncodedSequences, dataset: Dataset | None
) -> HeaderContext:
    data_summary = (
        f"{format_count(data.n_symbols, 'symbol')}"
        f" in {format_count(len(data.lengths), _get_sequence_noun(model))},"
        f" alphabet size {len(model.alphabet):,}"
    )
    running_count = 0 if dataset is None or dataset.running is None else int(dataset.running.sum())
    if running_count:  # Each ends in a missing value.
        data_summary += f", {format_count(running_count, 'trace')} still running"
    if missing_count := int(data.lengths.sum()) - data.n_symbols - running_count:
        data_summary += f", with {format_count(missing_count, 'missing value')}"
    bins = model.symbol_table.bins
    return HeaderContext(
        title=title,
        data_summary=data_summary,
        input_description=dataset.description if dataset else None,
        bin_ranges=tables.format_bin_ranges(bins) if bins else [],
        is_differenced=bool(bins and bins.differences),
    )


def build_model_context(
    scored: ScoredData, diagram: DiagramContext, dataset: Dataset | None
) -> ModelContext:
    model = scored.model
    states = _select_listed_states(model, diagram)
    occurrences = build_occurrence_contexts(scored, states, dataset)
    if isinstance(model, PFSA):
        cards = tables.build_state_contexts(model, states, occurrences)
        measure_rows = format_measure_rows(model)
    else:
        cards = tables.build_hidden_state_contexts(model, states, occurrences)
        measure_rows = []
    omitted_count = model.n_states - len(states)
    return ModelContext(
        n_states=model.n_states,
        sequence_noun=_get_sequence_noun(model),
        has_intervals=model.counts is not None,
        method=model.origin.get("method"),
        is_hidden=isinstance(model, HMM),
        states={card.state: card for card in cards},
        omitted_text=format_count(omitted_count, "state") if omitted_count else None,
        measures=[
            MeasureContext(name, value, MEASURE_DEFINITIONS.get(name, ""))
            for name, value in measure_rows
        ],
    )


def _select_listed_states(model: PFSA | HMM, diagram: DiagramContext) -> list[int]:
    """Select the main states of the diagram's nodes, then the most visited others."""
    best_rank = np.full(model.n_states, np.inf)
    for node in (node for view in diagram.views for node in view.nodes):
        np.minimum.at(best_rank, list(node.state_fractions), np.arange(len(node.state_fractions)))
    by_occupancy = np.argsort(-compute_state_occupancy(model), kind="stable")
    selected = np.argsort(best_rank[by_occupancy], kind="stable")[:MAX_LISTED_STATES]
    return [int(state) for state in by_occupancy[np.sort(selected)]]


def build_fit_context(fit: GoodnessOfFitResult | str) -> FitContext:
    if isinstance(fit, str):
        return FitContext(fit, p_value=None, is_flagged=True)
    return FitContext(
        str(fit),
        p_value=None if fit.is_untested else fit.p_value,
        is_flagged=fit.p_value < SIGNIFICANCE_LEVEL,
    )


def build_held_out_context(result: BaselineComparison | str) -> HeldOutContext | str:
    if isinstance(result, str):
        return result
    timeout_note = f"The search reached the timeout ({format_option('seconds')})."
    return HeldOutContext(
        model=ScoreContext(result.model_score.n_states, result.model_score.log_loss),
        chains=[ScoreContext(chain.n_states, chain.log_loss) for chain in result.chain_scores],
        best_order=result.best_order,
        is_relearned=result.is_relearned,
        timeout_note=timeout_note if result.timed_out else None,
        chart_svg=charts.plot_held_out_loss(result),
    )


def build_surprisal_context(scored: ScoredData, dataset: Dataset | None) -> SurprisalContext:
    result = analyze_surprisal(scored, MAX_PEAKS)
    aligned = result.aligned_profile
    return SurprisalContext(
        mean=result.mean_surprisal,
        overall_chart=_draw_profile(result.overall_profile, result.peaks, "Position in the data"),
        aligned_chart=_draw_profile(aligned, [], "Position from the start") if aligned else None,
        peaks=[
            tables.build_peak_context(peak, scored.model, scored.data, dataset)
            for peak in result.peaks
        ],
    )


def build_run_length_contexts(
    model: PFSA | HMM, data: EncodedSequences, dataset: Dataset | None
) -> list[RunLengthContext]:
    repeats = dataset.repeats if dataset else None
    return [
        RunLengthContext(
            symbol=tables.format_truncated_symbol(model.symbol_table, runs.code),
            count_text=format_count(runs.run_count, "run"),
            has_model_curve=runs.predicted is not None,
            chart_svg=charts.plot_run_lengths(runs),
        )
        for runs in compute_run_length_curves(model, data, MAX_RUN_CHARTS, repeats)
    ]


def build_error_curve_context(curve: ErrorCurve | str) -> ErrorCurveContext | str:
    if isinstance(curve, str):
        return curve
    lower, upper = curve.floor
    return ErrorCurveContext(
        predictors=[
            PredictorContext(
                n_states=point.states,
                error=point.error,
                lower_bound=point.lower_bound,
                is_proved=point.proved,
            )
            for point in curve.points
        ],
        bayes_error_lower=lower,
        bayes_error_upper=upper,
        chart_svg=charts.plot_error_curve(curve),
    )


def _draw_profile(
    profile: SurprisalProfile, peaks: list[SurprisalPeak], axis_label: str
) -> ResponsiveChart:
    if profile.bin_width > 1:
        axis_label += f", in bins of {profile.bin_width:,}"
    return ResponsiveChart(
        wide_svg=charts.plot_surprisal_profile(profile, peaks, axis_label, WIDE_CHART_INCHES),
        narrow_svg=charts.plot_surprisal_profile(profile, peaks, axis_label, NARROW_CHART_INCHES),
    )


def _get_sequence_noun(model: PFSA | HMM) -> str:
    return "trace" if model.traces else "sequence"
