"""Convert times to seconds, and format durations."""

from datetime import UTC, date, datetime, timedelta
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.validation import InputError

SECONDS_PER_UNIT = {"d": 86_400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6}


def convert_to_seconds(times: Array) -> Floats:
    """Convert datetime64 to Unix time and timedelta64 to seconds. Numbers keep their unit."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    if times.dtype.kind == "m":
        times = times / np.timedelta64(1, "s")
    return times.astype(np.float64, copy=False)


def parse_times(times: ArrayLike, allow_missing: bool = False) -> Array:
    """Convert a user's times to an array of datetime64, timedelta64 or numbers."""
    try:
        array = np.asarray(times)
        if array.dtype.kind in "OU":
            array = np.array([_parse_time(time) for time in array.tolist()])
    except (TypeError, ValueError) as error:
        raise InputError(f"`times` must be a list of times or numbers: {error}.") from None
    if array.ndim != 1 or array.dtype.kind not in "Mmiuf":
        raise InputError(
            "`times` must be a list of times or numbers; got an array of"
            f" {array.dtype} with shape {array.shape}."
        )
    if not (is_valid := ~np.isinf(array) if allow_missing else np.isfinite(array)).all():
        raise InputError(f"`times` has no finite value at position {is_valid.argmin():,}.")
    return array


def _parse_time(time: object) -> object:
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    if isinstance(time, datetime) and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    if isinstance(time, date | np.datetime64):
        return np.datetime64(time, "us")
    if isinstance(time, timedelta | np.timedelta64):
        return np.timedelta64(time, "us")
    if isinstance(time, Real):
        return float(time)
    raise TypeError(f"{time!r} is neither")


def format_duration(seconds: float) -> str:
    """Format a duration in the largest unit that it reaches, as in "2.5 h" or "1,200 d"."""
    unit = next((unit for unit, size in SECONDS_PER_UNIT.items() if seconds >= size), "s")
    return f"{format_magnitude(seconds / SECONDS_PER_UNIT[unit])} {unit}"


def format_magnitude(value: float) -> str:
    """Format a number to three significant digits, or in full from 100 on."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
