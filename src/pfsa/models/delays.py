"""The distribution of the delay on each transition: the time since the event before it."""

from dataclasses import dataclass

import numpy as np

from pfsa._utils.arrays import Floats, Ints, round_significant, sum_by_group
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.times import format_duration, format_magnitude
from pfsa._utils.validation import InputError

QUANTILE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_SORTED_DELAYS = 20_000  # Per edge. The quantiles of a more frequent edge are from a sample.


@dataclass(frozen=True, eq=False)
class Delays:
    """The delays of a model's transitions, in the order of its `edges`.

    A delay is the time from the previous event of a sequence to the event that the transition
    emits. The first event of a sequence and the end of a trace have none.

    Attributes
    ----------
    count : ndarray of int, of shape (n_edges,)
        The number of observed delays.
    total : ndarray of shape (n_edges,)
        Their sum: the total waiting time.
    quantiles : ndarray of shape (n_edges, 5)
        Their quantiles at 5%, 25%, 50%, 75% and 95%, to four digits; NaN where `count` is 0.
    in_seconds : bool
        Whether the unit is the second. Otherwise the times were plain numbers, and keep their unit.
    """

    count: Ints
    total: Floats
    quantiles: Floats
    in_seconds: bool

    @property
    def median(self) -> Floats:
        """The typical delay of each transition; NaN where `count` is 0."""
        return self.quantiles[:, QUANTILE_LEVELS.index(0.5)]

    @property
    def mean(self) -> Floats:
        """The mean delay of each transition; NaN where `count` is 0."""
        return self.total / np.where(self.count > 0, self.count, np.nan)

    def format_delay(self, delay: float) -> str:
        """Format a delay for display.

        Parameters
        ----------
        delay : float
            A duration in the unit of these delays.

        Returns
        -------
        str
            Text such as "2.5 h"; empty for NaN.
        """
        if np.isnan(delay):
            return ""
        return format_duration(delay) if self.in_seconds else format_magnitude(delay)


def fit_delays(
    edge_indices: Ints, delays: Floats, weights: Ints, n_edges: int, in_seconds: bool
) -> Delays:
    """Summarise `delays` by edge. `weights` is the multiplicity of each."""
    count = sum_by_group(edge_indices, weights, n_edges).astype(np.int64)
    total = sum_by_group(edge_indices, weights * delays, n_edges)
    n_rows = np.bincount(edge_indices)[edge_indices]
    is_sampled = np.random.default_rng(0).random(len(delays)) * n_rows < MAX_SORTED_DELAYS
    order = np.flatnonzero(is_sampled)
    order = order[delays[order].argsort()]
    order = order[edge_indices[order].argsort(kind="stable")]
    sample_sizes = sum_by_group(edge_indices[order], weights[order], n_edges)[count > 0]
    ranks = sample_sizes.cumsum()[:, None] - np.outer(sample_sizes, 1 - np.array(QUANTILE_LEVELS))
    quantiles = np.full((n_edges, len(QUANTILE_LEVELS)), np.nan)
    selected = order[weights[order].cumsum().searchsorted(ranks)]
    quantiles[count > 0] = round_significant(delays[selected])
    return Delays(count, total, quantiles, in_seconds)


def tabulate_delays(delays: Delays | None) -> dict[str, Floats]:
    """Return the columns that a table of the transitions adds for `delays`, if there are any."""
    if delays is None:
        return {}
    return {"median_delay": delays.median, "mean_delay": delays.mean, "total_delay": delays.total}


def serialize_delays(delays: Delays) -> Json:
    is_observed = delays.count > 0
    return {
        "in_seconds": delays.in_seconds,
        "count": delays.count.tolist(),
        "total": delays.total[is_observed].tolist(),
        "quantiles": delays.quantiles[is_observed].ravel().tolist(),
    }


def deserialize_delays(fields: Json, n_edges: int) -> Delays:
    count = parse_array(fields["count"], int)
    if len(count) != n_edges or count.min() < 0:
        raise InputError('The field "delays" must have one non-negative count per edge.')
    n_observed = np.count_nonzero(count)
    total = np.zeros(n_edges)
    total[count > 0] = parse_array(fields["total"], float).reshape(n_observed)
    quantiles = np.full((n_edges, len(QUANTILE_LEVELS)), np.nan)
    saved_quantiles = parse_array(fields["quantiles"], float)
    quantiles[count > 0] = saved_quantiles.reshape(n_observed, len(QUANTILE_LEVELS))
    return Delays(count, total, quantiles, bool(fields["in_seconds"]))
