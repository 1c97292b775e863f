"""Discretise numeric values, or their differences, into bins."""

from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from pfsa._utils.arrays import Floats, Ints, as_readonly, compute_row_offsets, concatenate_ranges
from pfsa._utils.jit import inner_kernel
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer

MAX_BINS = 4096
MAX_DIFFERENCES = 3
MAX_LAG = 1 << 31
MAX_DEFAULT_BINS = 8
TARGET_TRIGRAM_COUNT = 16  # The default number of bins gives each trigram about this count.
SEARCH_BLOCK_SIZE = 1024
METHODS = ("frequency", "width")


@runtime_checkable
class SupportsBinning(Protocol):
    """An object that chooses bins for data, such as a `Quantizer`."""

    def resolve_bins(self, values: Floats, lengths: Ints) -> Bins: ...


@dataclass(frozen=True)
class Bins:
    """Bin i holds the values in the half-open interval [edges[i - 1], edges[i]).

    The outer bins are unbounded, so they hold any value beyond the range of the training data.
    """

    edges: tuple[float, ...]
    differences: int = 0  # The order of differencing that precedes discretisation.
    lag: int = 1  # The lag of each difference.

    @classmethod
    def from_option(cls, values: Floats, lengths: Ints, bins: object) -> Bins:
        """Resolve the option `bins`, which is a count, a list of edges or a `Quantizer`."""
        if isinstance(bins, SupportsBinning):
            bins = bins.resolve_bins(values, lengths)
        return bins if isinstance(bins, Bins) else cls.from_values(values, lengths, bins)

    @classmethod
    def from_values(
        cls,
        values: Floats,
        lengths: Ints,
        bins: object = None,
        method: str = "frequency",
        differences: int = 0,
        lag: int = 1,
    ) -> Self:
        """Fit equal-frequency or equal-width bins, fewer if values tie, or use explicit edges."""
        if method not in METHODS:
            raise InputError(
                f"{format_option('method')} must be 'frequency' or 'width', not {method!r}."
            )
        differences = check_integer("differences", differences, 0, MAX_DIFFERENCES)
        if np.iterable(bins) and not isinstance(bins, str):
            return cls(_check_edges(bins), differences, lag)
        samples = cls((), differences, lag).compute_differences(values, lengths)
        samples = samples[np.isfinite(samples)]
        if not len(samples):
            raise InputError("The data holds no numbers to discretise.")
        if bins is None:
            estimate = round(np.cbrt(len(samples) / TARGET_TRIGRAM_COUNT))
            bins = int(np.clip(estimate, 2, MAX_DEFAULT_BINS))
        n_bins = check_integer("bins", bins, 2, MAX_BINS)
        quantiles = np.arange(1, n_bins) / n_bins
        if method == "width":
            edges = samples.min() * (1 - quantiles) + samples.max() * quantiles
            edges = edges[(edges > samples.min()) & (samples.min() < samples.max())]
        else:
            samples.sort()
            edges = find_quantile_edges(samples, quantiles)
        return cls(tuple(np.unique(edges).tolist()), differences, lag)

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 1

    @property
    def max_lookback(self) -> int:
        """The number of earlier values that a bin index depends on; streaming retains them."""
        return self.differences * self.lag

    def compute_differences(self, values: Floats, lengths: Ints) -> Floats:
        """Difference the values, with NaN where a sequence has too few earlier values."""
        for _ in range(self.differences):
            differenced = np.empty(len(values))
            with np.errstate(invalid="ignore", over="ignore"):
                np.subtract(values[self.lag :], values[: -self.lag], differenced[self.lag :])
            undefined_counts = np.minimum(lengths, self.lag)
            differenced[concatenate_ranges(compute_row_offsets(lengths), undefined_counts)] = np.nan
            values = differenced
        return values

    def discretize_values(self, values: Floats, lengths: Ints) -> Ints:
        """Return the bin index of each value, or -1 if missing. `lengths` delimits sequences."""
        values = self.compute_differences(values, lengths)
        bin_indices = np.empty(len(values), np.int64)
        _search_edges(np.array([-np.inf, *self.edges]), as_readonly(values), bin_indices)
        return bin_indices

    def format_bin(self, bin_index: int) -> str:
        """Format the range of a bin as text."""
        if not self.edges:
            return "any value"
        if bin_index == 0:
            return f"below {self.edges[0]:.4g}"
        if bin_index == len(self.edges):
            return f"{self.edges[-1]:.4g} or more"
        return f"{self.edges[bin_index - 1]:.4g} to {self.edges[bin_index]:.4g}"

    def to_json(self) -> Json:
        differencing = {"differences": self.differences, "lag": self.lag}
        return {"edges": list(self.edges)} | (differencing if self.differences else {})

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        differences = check_integer("differences", fields.get("differences", 0), 0, MAX_DIFFERENCES)
        lag = check_integer("lag", fields.get("lag", 1), 1, MAX_LAG)
        return cls(_check_edges(fields["edges"]), differences, lag)


def find_quantile_edges(sorted_values: Floats, quantiles: Floats) -> Floats:
    """Find, for each quantile, the nearest value at which the sorted values change."""
    n_values = len(sorted_values)
    quantile_values = sorted_values[np.ceil(quantiles * (n_values - 1)).astype(np.int64)]
    tie_starts = sorted_values.searchsorted(quantile_values, "left")
    tie_stops = sorted_values.searchsorted(quantile_values, "right")
    is_stop_nearer = (tie_starts == 0) | (
        (tie_stops < n_values)
        & (tie_stops - quantiles * n_values < quantiles * n_values - tie_starts)
    )
    ranks = np.where(is_stop_nearer, tie_stops, tie_starts)
    return sorted_values[ranks[ranks < n_values]]


@inner_kernel
def _search_edges(lower_edges: Floats, values: Floats, out: Ints) -> None:
    """Find the last edge that is at most each value, or -1 for NaN.

    The binary searches of a block advance together, so that they vectorise and never branch.
    """
    for start in range(0, len(values), SEARCH_BLOCK_SIZE):
        block = values[start : start + SEARCH_BLOCK_SIZE]
        indices = out[start : start + SEARCH_BLOCK_SIZE]
        indices[:] = 0
        size = len(lower_edges)
        while size > 1:
            half = size >> 1
            for i in range(len(block)):
                indices[i] += half & -np.int64(
                    lower_edges[np.uint64(indices[i] + half)] <= block[i]
                )
            size -= half
        for i in range(len(block)):
            indices[i] -= np.isnan(block[i])


def _check_edges(values: Any) -> tuple[float, ...]:
    try:
        edges = np.array(values, np.float64)
    except TypeError, ValueError, OverflowError:
        edges = np.array([np.nan])
    if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise InputError(
            f"The edges in {format_option('bins')} must be finite numbers in increasing order."
        )
    if len(edges) >= MAX_BINS:
        raise InputError(
            f"The edges in {format_option('bins')} define {len(edges) + 1:,} bins; the limit is"
            f" {MAX_BINS:,}."
        )
    return tuple(edges.tolist())
