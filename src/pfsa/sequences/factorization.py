"""Factorise values into integer codes, without a Python loop over arrays or strings."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array, as_readonly
from pfsa._utils.jit import inner_kernel
from pfsa._utils.threads import map_in_threads
from pfsa._utils.validation import InputError
from pfsa.sequences.encoded import CHUNK_SIZE

MIN_LOOKUP_RANGE = 1 << 16  # Integers in a range of this size always suit a lookup table.
BLOCK_SIZE = 1 << 16
MIXED_DATA_MESSAGE = "The data mixes symbols with sequences or other containers."


@dataclass(frozen=True)
class Factorized:
    """Values as integer codes from a compact range, and the unique value of each code."""

    codes: Array
    uniques: dict[int, Any]

    def __len__(self) -> int:
        return len(self.codes)

    def map_codes(self, replacements: list[Any], dtype: type) -> Array:
        """Replace the code of the i-th entry of `uniques` with replacements[i]."""
        if self.codes.dtype == dtype and replacements == list(self.uniques):
            return as_readonly(self.codes)
        codes = as_readonly(self.codes)
        min_code = min(self.uniques, default=0)
        table: Array = np.zeros(max(self.uniques, default=0) - min_code + 1, dtype)
        table[[code - min_code for code in self.uniques]] = replacements
        out: Array = np.empty(len(codes), dtype)

        def map_chunk(chunk: slice) -> None:
            _look_up_codes(codes[chunk], min_code, table, out[chunk])

        list(map_in_threads(map_chunk, _split_into_chunks(codes)))
        return as_readonly(out)


def factorize_values(values: Any) -> Factorized:
    """Factorise a string, bytes, an array, a series or a list."""
    if isinstance(values, Factorized):
        return values
    if isinstance(values, str):
        return _factorize_text(values)
    if isinstance(values, bytes):
        return _factorize_integers(np.frombuffer(values, np.uint8), int)
    if hasattr(values, "factorize") and not _is_numeric(values.dtype):
        try:
            codes, uniques = values.factorize()
        except TypeError:
            raise InputError(MIXED_DATA_MESSAGE) from None
        return _factorize_integers(codes, [*uniques.tolist(), None].__getitem__)
    if hasattr(values, "__array__"):
        return _factorize_array(np.asarray(values))
    return _factorize_objects(values)


def take_values(values: Factorized | Array, indices: Array) -> Factorized | Array:
    """Return `values[indices]`, without the unique values that no longer occur."""
    if not isinstance(values, Factorized):
        selected: Array = values[indices]
        return selected
    codes = values.codes[indices]
    present_codes = set(factorize_values(codes).uniques.values())
    return Factorized(
        codes, {code: x for code, x in values.uniques.items() if code in present_codes}
    )


def _is_numeric(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _factorize_text(text: str) -> Factorized:
    if text.isascii():
        return _factorize_integers(np.frombuffer(text.encode(), np.uint8), chr)
    return _factorize_integers(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4"), chr)


def _factorize_array(array: Array) -> Factorized:
    array = array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
    if array.dtype.kind == "b":
        return _factorize_integers(array.view(np.uint8), bool)
    if array.dtype.kind in "iu":
        return _factorize_integers(array, int)
    if array.dtype.kind == "f":
        return _factorize_by_sorting(array)
    if array.dtype == "U1":
        return _factorize_integers(array.view(np.uint32), lambda code: chr(code) if code else "")
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "latin-1")
    if array.dtype.kind not in "OUT":
        raise InputError(f"A symbol is a string, an integer or a boolean, not {array.dtype}.")
    return _factorize_objects(array.tolist())


def _factorize_integers(array: Array, decode: Callable[[int], Any]) -> Factorized:
    min_code = int(array.min()) if len(array) else 0
    max_code = int(array.max()) if len(array) else -1
    if max_code - min_code > max(len(array), MIN_LOOKUP_RANGE) or max_code > np.iinfo(np.int64).max:
        factorized = _factorize_by_sorting(array)
        return Factorized(
            factorized.codes, {code: decode(number) for code, number in factorized.uniques.items()}
        )
    is_present = np.zeros(max_code - min_code + 1, np.bool_)
    codes = as_readonly(array)
    for start in range(0, len(codes), BLOCK_SIZE):
        if is_present.all():
            break
        _flag_present_codes(codes[start : start + BLOCK_SIZE], min_code, is_present)
    return Factorized(
        codes, {code: decode(code) for code in (np.flatnonzero(is_present) + min_code).tolist()}
    )


def _factorize_by_sorting(array: Array) -> Factorized:
    """Factorise by sorting one chunk at a time, so that the whole array is never copied."""
    chunk_uniques = map_in_threads(lambda chunk: np.unique(array[chunk]), _split_into_chunks(array))
    uniques = np.unique(np.concatenate([array[:0], *chunk_uniques]))
    codes = np.empty(len(array), np.uint8 if len(uniques) <= 256 else np.uint32)
    for chunk in _split_into_chunks(array):
        codes[chunk] = uniques.searchsorted(array[chunk])
    return Factorized(codes, dict(enumerate(uniques.tolist())))


def _split_into_chunks(array: Array) -> list[slice]:
    return [slice(start, start + CHUNK_SIZE) for start in range(0, len(array), CHUNK_SIZE)]


def _factorize_objects(values: Any) -> Factorized:
    value_to_code: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(value_to_code.__getitem__, values), np.uint32, len(values))
    except TypeError:
        raise InputError(MIXED_DATA_MESSAGE) from None
    return Factorized(codes, dict(enumerate(value_to_code)))


@inner_kernel
def _flag_present_codes(codes: Array, min_code: int, is_present: Array) -> None:
    for i in range(len(codes)):
        is_present[np.uint64(np.int64(codes[i]) - min_code)] = True


@inner_kernel
def _look_up_codes(codes: Array, min_code: int, table: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = table[np.uint64(np.int64(codes[i]) - min_code)]
