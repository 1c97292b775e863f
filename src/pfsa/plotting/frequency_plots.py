"""Plot symbol frequencies by position, for each cluster or along the data."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from pfsa._utils.arrays import compute_ragged_indices
from pfsa._utils.formatting import format_count
from pfsa._utils.validation import InputError
from pfsa.analysis.regimes.clustering import Clustering
from pfsa.analysis.regimes.position_frequencies import PositionFrequencies, SymbolLegend
from pfsa.plotting.labels import truncate_middle
from pfsa.plotting.picture import Picture

# Paul Tol's muted scheme, which readers with colour blindness can distinguish, and a grey.
SYMBOL_COLORS = (
    *("#88ccee", "#332288", "#44aa99", "#cc6677", "#ddcc77"),
    *("#117733", "#aa4499", "#999933", "#882255", "#bbbbbb"),
)
PANEL_SIZE_INCHES = 2.9, 1.8
MAX_PANEL_COLUMNS = 3
MAX_LEGEND_LABEL_LENGTH = 24
LEGEND_CHARACTERS_PER_INCH = 12
LEGEND_ROW_INCHES = 0.2
LENGTH_QUANTILE = 0.95


@dataclass(frozen=True)
class ClusterPlot(Picture):
    """A panel of symbol frequencies by position for each cluster, which a notebook displays."""

    clustering: Clustering

    def _render_figure(self) -> Figure:
        spans = self.clustering.spans
        legend = SymbolLegend(spans.data)
        length = max(int(np.quantile(spans.lengths, LENGTH_QUANTILE, method="higher")), 1)
        n_columns = min(spans.n_groups, MAX_PANEL_COLUMNS)
        n_rows = -(-spans.n_groups // n_columns)
        width, height = PANEL_SIZE_INCHES
        figure = Figure((width * n_columns + 0.5, height * n_rows + 0.5), layout="constrained")
        for cluster, size in enumerate(self.clustering.sizes.tolist()):
            members = spans.extract_group(cluster)
            _, positions = compute_ragged_indices(members.lengths + 1)
            frequencies = legend.compute_frequencies(
                members.codes, positions[: len(members)], length, size
            )
            axes = figure.add_subplot(n_rows, n_columns, cluster + 1)
            draw_frequencies(axes, frequencies)
            axes.set_title(f"Cluster {cluster}: {format_count(size, 'sequence')}", size=9)
            if cluster + n_columns >= spans.n_groups:
                axes.set_xlabel("Position")
        draw_legend(figure, axes, legend)
        return figure


def draw_clusters(clustering: Clustering) -> ClusterPlot:
    """Plot the frequency of each symbol by position, in each cluster.

    White is the fraction of the sequences that have ended or have a missing value.

    Parameters
    ----------
    clustering : Clustering
        The result of `cluster_sequences`.

    Returns
    -------
    ClusterPlot
        The plot, to display in a notebook or to save.
    """
    if not isinstance(clustering, Clustering):
        raise InputError(
            f"`clustering` must be a result of cluster_sequences, not {type(clustering).__name__}."
        )
    return ClusterPlot(clustering)


def draw_frequencies(axes: Axes, table: PositionFrequencies) -> None:
    """Draw the frequencies as stacked areas."""
    tops = table.frequencies.cumsum(0)
    for top, frequencies, color in zip(tops, table.frequencies, SYMBOL_COLORS, strict=False):
        axes.stairs(top, table.bin_edges, baseline=top - frequencies, fill=True, color=color)
    axes.set(xlim=(0, table.bin_edges[-1]), ylim=(0, 1), yticks=[0, 0.5, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_legend(figure: Figure, axes: Axes, legend: SymbolLegend) -> None:
    """Name the areas of `axes` above the figure, which grows to make room."""
    labels = [truncate_middle(label, MAX_LEGEND_LABEL_LENGTH) for label in legend.labels]
    column_length = max(map(len, labels)) + 5
    n_columns = max(int(figure.get_figwidth() * LEGEND_CHARACTERS_PER_INCH / column_length), 1)
    n_rows = -(-len(labels) // n_columns)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * n_rows)
    figure.legend(
        axes.patches,
        labels,
        loc="outside upper center",
        ncols=n_columns,
        handlelength=1,
        columnspacing=1.2,
    )
