"""Sentinel values in training recordings: the codes, such as -9999, of a failed measurement.

A far value that occurs twice would set the tail of every statistic, and mask milder anomalies.
"""

import numpy as np

from pfsa._utils.arrays import Floats, as_readonly
from pfsa._utils.formatting import format_count
from pfsa._utils.progress import warn_user
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.multichannel.examples import Channel, ChannelValues

MIN_SENTINEL_DISTANCE = 100  # In half-widths of the central range.
MIN_GAP_RATIO = 10  # Of the distance beyond a gap to the distance before it.
MAX_LISTED_VALUES = 3


def mask_sentinels(channel: Channel, channel_values: ChannelValues) -> ChannelValues:
    """Replace the infinities and sentinels of a numeric channel by NaN, with a warning."""
    values = channel_values.values
    if channel.symbol_table or not np.isfinite(values).any():
        return channel_values
    is_sentinel = np.isinf(values) | np.isin(values, _find_sentinels(values))
    if not is_sentinel.any():
        return channel_values
    examples = ", ".join(f"{x:g}" for x in np.unique(values[is_sentinel])[:MAX_LISTED_VALUES])
    warn_user(
        f"Treated {format_count(int(is_sentinel.sum()), 'training value')} of channel"
        f" {channel.name!r} as missing, because infinite or repeated far values are sentinels:"
        f" {examples}."
    )
    return channel_values._replace(values=as_readonly(np.where(is_sentinel, np.nan, values)))


def _find_sentinels(values: Floats) -> Floats:
    """Find the far values that repeat exactly. Those of heavy-tailed counts follow no gap."""
    distances = abs(ValueRange.fit(0, values).normalize_values(values))
    tail = np.sort(distances[distances > 1])
    is_gap = (tail > MIN_SENTINEL_DISTANCE) & (tail > MIN_GAP_RATIO * np.append(1, tail[:-1]))
    far_values, counts = np.unique_counts(values[distances >= tail[is_gap].min(initial=np.inf)])
    sentinels: Floats = far_values[counts > 1]
    return sentinels
