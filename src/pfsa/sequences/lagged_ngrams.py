"""Encode and count n-grams at arbitrary lags, across channels and after given states.

An n-gram is an integer key with one digit for each symbol. Start from zeros, or from the state at
each position, call `append_digits` for each (channel, lag), then count. A negative key is invalid.
"""

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.jit import inner_kernel

INVALID_KEY = -1


@inner_kernel
def append_digits(
    keys: Ints, codes: Ints, lengths: Ints, delay: int, base: int, fill_value: int
) -> None:
    """Append to each key, in place, the code `delay` positions earlier in its sequence.

    The sequences have the given `lengths` and are concatenated in `keys` and `codes`. A code that
    is negative, or precedes its sequence, is read as `fill_value`: a digit, or `INVALID_KEY`,
    which invalidates the key. An invalid key stays invalid.
    """
    start = 0
    for length in lengths:
        n_filled = min(delay, length)
        head = keys[start : start + n_filled]
        for i in range(len(head)):
            head[i] = _append_digit(head[i], fill_value, base)
        tail = keys[start + n_filled : start + length]
        delayed = codes[start:]
        for i in range(len(tail)):
            tail[i] = _append_digit(tail[i], fill_value if delayed[i] < 0 else delayed[i], base)
        start += length


@inner_kernel
def count_keys(keys: Ints, counts: Array) -> None:
    """Increment `counts[key]` for each valid key. Every key must be less than `len(counts)`."""
    for key in keys:
        if key >= 0:
            counts[np.uint64(key)] += 1


@inner_kernel
def _append_digit(key: int, digit: int, base: int) -> int:
    return INVALID_KEY if (key | digit) < 0 else key * base + digit
