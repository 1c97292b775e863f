"""Plot the report's charts as SVG. They contain no user text, so need no escaping."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from pfsa.learners.baselines import BaselineComparison
from pfsa.plotting.style import BLUE, ORANGE, SECONDARY_COLOR, export_svg_element, use_plot_style
from pfsa.prediction.search.api import ErrorCurve
from pfsa.report.run_lengths import RunLengthCurves
from pfsa.report.surprisal_profile import SurprisalPeak, SurprisalProfile

DEFAULT_SIZE_INCHES = 4.0, 2.6  # Fits the screen of a phone.
MARKER_DIAMETER_INCHES = 0.2
OCCUPANCY_COLORMAP = LinearSegmentedColormap.from_list("occupancy", ["white", BLUE])


@use_plot_style()
def plot_held_out_loss(comparison: BaselineComparison) -> str:
    figure, axes = _create_chart("Order of the Markov chain", "Bits per symbol (lower is better)")
    axes.plot(
        [chain.log_loss for chain in comparison.chain_scores],
        "o-",
        c=SECONDARY_COLOR,
        ms=4,
        label="Markov chains",
    )
    if np.isfinite(comparison.model_score.log_loss):
        axes.axhline(comparison.model_score.log_loss, color=BLUE, lw=2, label="The machine")
    axes.legend()
    return export_svg_element(figure)


@use_plot_style()
def plot_error_curve(curve: ErrorCurve) -> str:
    figure, axes = _create_chart("Predictor states", "Error rate")
    states = [point.states for point in curve.points]
    errors = [point.error for point in curve.points]
    lower_bounds = [point.lower_bound for point in curve.points]
    _, bayes_error = curve.floor
    axes.plot(states, errors, "o-", color=BLUE, ms=4, label="Best found", clip_on=False)
    if not all(point.proved for point in curve.points):
        axes.fill_between(
            states, lower_bounds, errors, color=BLUE, alpha=0.12, lw=0, label="Not ruled out"
        )
    axes.axhline(bayes_error, color=SECONDARY_COLOR, ls="--", lw=1, label="Bayes error")
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
    axes.set_ylim(max(axes.get_ylim()[0], 0))
    figure.legend(
        loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.3, fontsize=8
    )
    return export_svg_element(figure)


@use_plot_style()
def plot_run_lengths(runs: RunLengthCurves) -> str:
    figure, axes = _create_chart("Run length", "Runs at least this long", (3.1, 2.0))
    lengths = np.arange(1, len(runs.observed) + 1)
    axes.plot(lengths, runs.geometric, color=SECONDARY_COLOR, ls="--", lw=1)
    if runs.predicted is not None:
        axes.plot(lengths[: len(runs.predicted)], runs.predicted, color=BLUE, lw=1.8)
    axes.plot(lengths, runs.observed, "o", color=ORANGE, ms=3, markevery=1 + len(lengths) // 80)
    axes.set(yscale="log", ylim=(min(runs.observed[-1] / 2, 0.09), 1.3))
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
    axes.yaxis.set_minor_locator(NullLocator())
    return export_svg_element(figure)


@use_plot_style()
def plot_surprisal_profile(
    profile: SurprisalProfile, peaks: list[SurprisalPeak], axis_label: str, width_inches: float
) -> str:
    """Plot the surprisal, with numbered peak markers above it and state occupancy below."""
    heights = [0.3 if peaks else 0.01, 1.1, 0.1 + 0.16 * len(profile.row_labels)]
    figure = Figure((width_inches, sum(heights) + 0.75), layout="constrained")
    marker_axes, surprisal_axes, state_axes = figure.subplots(3, sharex=True, height_ratios=heights)
    bin_edges = profile.bin_width * np.arange(len(profile.mean_surprisal) + 1) - 0.5
    _draw_peak_markers(
        marker_axes,
        surprisal_axes,
        peaks,
        bin_edges[-1] * MARKER_DIAMETER_INCHES / (width_inches - 0.8),
    )
    finite_surprisal = np.where(np.isinf(profile.mean_surprisal), np.nan, profile.mean_surprisal)
    surprisal_axes.stairs(finite_surprisal, bin_edges, baseline=None, color=BLUE, lw=1.1)
    surprisal_axes.set(ylabel="Surprisal (bits)", xlim=(bin_edges[0], bin_edges[-1]))
    intensity = profile.occupancy / np.nanmax(profile.occupancy, 1, keepdims=True).clip(1e-12)
    extent = bin_edges[0], bin_edges[-1], len(profile.row_labels) - 0.5, -0.5
    state_axes.imshow(
        intensity,
        OCCUPANCY_COLORMAP,
        clim=(0, 1),
        aspect="auto",
        interpolation="none",
        extent=extent,
    )
    state_axes.set_yticks(range(len(profile.row_labels)), profile.row_labels, size=8)
    state_axes.set(xlabel=axis_label, ylabel="State")
    state_axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    state_axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return export_svg_element(figure)


def _draw_peak_markers(
    marker_axes: Axes, surprisal_axes: Axes, peaks: list[SurprisalPeak], min_spacing: float
) -> None:
    """Draw numbered markers at least `min_spacing` apart, each with a line to its peak."""
    marker_axes.set_axis_off()
    marker_axes.set_ylim(0, 1)
    offsets = np.array([peak.offset for peak in peaks])
    order = offsets.argsort()
    # Without the spacing that precedes each marker, the positions need only be non-decreasing.
    spacing = min_spacing * np.arange(len(peaks))
    unspaced = np.maximum.accumulate(offsets[order] - spacing)
    max_unspaced = offsets.max(initial=len(peaks) * min_spacing) - spacing.max(initial=0)
    marker_positions = unspaced.clip(max=max_unspaced) + spacing
    marker_style = {"boxstyle": "circle,pad=0.2", "fc": ORANGE, "ec": "white"}
    for index, position in zip(order, marker_positions, strict=True):
        line_x = [position, offsets[index]]
        marker_axes.plot(line_x, [0.6, -0.2], color=ORANGE, lw=0.6, clip_on=False, in_layout=False)
        marker_axes.text(
            position,
            0.6,
            str(index + 1),
            ha="center",
            va="center",
            size=8,
            c="white",
            bbox=marker_style,
            in_layout=False,
        )
        surprisal_axes.axvline(offsets[index], color=ORANGE, lw=0.6, alpha=0.6)


def _create_chart(
    x_label: str, y_label: str, size: tuple[float, float] = DEFAULT_SIZE_INCHES
) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    return figure, axes
