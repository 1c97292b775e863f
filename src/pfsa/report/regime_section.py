"""Build the report's section on the regimes along the data."""

import numpy as np
from matplotlib.figure import Figure

from pfsa._utils.formatting import format_count
from pfsa.analysis.regimes.change_points import RegimeRuns
from pfsa.analysis.regimes.position_frequencies import PositionFrequencies, SymbolLegend
from pfsa.analysis.regimes.segmentation import Segmentation
from pfsa.io.dataset import Dataset
from pfsa.plotting.frequency_plots import draw_frequencies, draw_legend
from pfsa.plotting.style import BLUE, TEXT_COLOR, export_svg_element, use_plot_style
from pfsa.report.context import RegimeContext, RegimesContext, ResponsiveChart
from pfsa.report.sections import NARROW_CHART_INCHES, WIDE_CHART_INCHES
from pfsa.report.tables import format_location

MAX_LISTED_CHANGES = 12
MAX_MARKED_CHANGES = 40


def build_regimes_context(
    segments: Segmentation | str, dataset: Dataset | None
) -> RegimesContext | str:
    if isinstance(segments, str):
        return segments
    if segments.n_regimes == 1:
        return "No change of regime was found: the data has one segment."
    spans = segments.spans
    data = spans.data
    runs = segments.runs
    legend = SymbolLegend(data)
    frequencies = legend.compute_frequencies(data.codes, np.arange(len(data)), len(data))
    changes = [
        f"{format_location(offset, data, dataset)}: regime {before} to regime {after}"
        for offset, before, after in zip(
            runs.row_splits[1:-1][:MAX_LISTED_CHANGES], runs.regimes, runs.regimes[1:], strict=False
        )
    ]
    omitted_count = len(runs.regimes) - 1 - len(changes)
    return RegimesContext(
        chart=ResponsiveChart(
            wide_svg=_plot_regimes(runs, frequencies, legend, WIDE_CHART_INCHES),
            narrow_svg=_plot_regimes(runs, frequencies, legend, NARROW_CHART_INCHES),
        ),
        regimes=[
            RegimeContext(
                fraction=np.diff(runs.row_splits)[runs.regimes == regime].sum() / len(data),
                n_segments=int(np.count_nonzero(runs.regimes == regime)),
                frequent_symbols=spans.format_frequencies(regime),
            )
            for regime in range(segments.n_regimes)
        ],
        changes=changes,
        omitted_text=format_count(omitted_count, "later change") if omitted_count else None,
    )


def describe_regimes(segments: Segmentation | str) -> list[str]:
    """Return the sentence for the report's summary, if there are several regimes."""
    if isinstance(segments, str) or segments.n_regimes == 1:
        return []
    changes = format_count(len(segments.runs.regimes) - 1, "change")
    return [f"The data has {segments.n_regimes} regimes, with {changes} between them."]


@use_plot_style()
def _plot_regimes(
    runs: RegimeRuns, frequencies: PositionFrequencies, legend: SymbolLegend, width_inches: float
) -> str:
    """Plot a row of segments for each regime, above the symbol frequencies."""
    n_regimes = runs.regimes.max() + 1
    heights = [0.1 + 0.18 * n_regimes, 1.4]
    figure = Figure((width_inches, sum(heights) + 0.8), layout="constrained")
    regime_axes, frequency_axes = figure.subplots(2, sharex=True, height_ratios=heights)
    ranges = np.column_stack([runs.row_splits[:-1], np.diff(runs.row_splits)])
    for regime in range(n_regimes):
        regime_axes.broken_barh(
            ranges[runs.regimes == regime], (regime - 0.4, 0.8), color=BLUE, lw=0.4
        )
    regime_axes.set(ylabel="Regime", yticks=range(n_regimes), ylim=(n_regimes - 0.4, -0.6))
    draw_frequencies(frequency_axes, frequencies)
    if len(ranges) <= MAX_MARKED_CHANGES:
        frequency_axes.vlines(runs.row_splits[1:-1], 0, 1, color=TEXT_COLOR, lw=0.8)
    frequency_axes.set(xlabel="Position in the data", ylabel="Frequency")
    draw_legend(figure, frequency_axes, legend)
    return export_svg_element(figure)
