"""The option `per`: the length of recording that the false positive rate applies to."""

import re
from numbers import Real

import numpy as np

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.times import SECONDS_PER_UNIT, convert_to_seconds, parse_times
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset

MAX_RATE_LENGTH = 1 << 62
LENGTH_PATTERN = re.compile(rf"(\d+\.?\d*(?:e\+?\d+)?) ?({'|'.join(SECONDS_PER_UNIT)})?")


def resolve_rate_length(
    per: int | str | None, data: SequenceData, default: int | None = None
) -> int | None:
    """Convert `per` to samples. A duration needs times in `data`, or else gives `default`."""
    if per is None:
        return None
    match = LENGTH_PATTERN.fullmatch(str(per)) if isinstance(per, str | Real) else None
    length = float(match[1]) if match else 0.0
    if match and match[2]:
        steps = np.diff(_get_seconds(data))
        if (steps > 0).any():
            length *= SECONDS_PER_UNIT[match[2]] / float(np.median(steps[steps > 0]))
        elif default:
            return default
        else:
            raise InputError(
                f"{format_option('per', per)} needs the times of the normal data: read it with"
                f" {format_option('order_by')}, or give a number of samples."
            )
    if not 1 <= length <= MAX_RATE_LENGTH:
        raise InputError(
            f"{format_option('per')} must be at least 1 sample, as a number or as a duration such"
            f" as '30min', '12h' or '7d'; got {per!r}."
        )
    return round(length)


def _get_seconds(data: SequenceData) -> Floats:
    """Get the times of a dataset, or of the time index of a pandas object; empty if it has none."""
    if isinstance(data, Dataset):
        seconds = data.metadata.seconds()
        return np.empty(0) if seconds is None else seconds
    index = getattr(data[0] if isinstance(data, list) and data else data, "index", None)
    if index is not None and getattr(getattr(index, "dtype", None), "kind", None) in ("M", "m"):
        return convert_to_seconds(parse_times(index))
    return np.empty(0)
