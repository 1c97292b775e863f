"""Numba's disk cache, in which a truncated or corrupt file is a cache miss and is rewritten."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

# Appended after the pickle, where Numba's loader ignores it.
CHECKSUM_TAG = b"\npfsa-crc32:"


class VerifiedCache(FunctionCache):  # type: ignore[misc]
    """A function cache that verifies a checksum before it loads machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Unpickling corrupt bytes can raise any exception, so the handlers catch them all."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:
            return {}

    def _load_data(self, name: str) -> Any:
        # Corrupt machine code unpickles without error, and would crash the process.
        payload, tag, checksum = Path(self._data_path(name)).read_bytes().rpartition(CHECKSUM_TAG)
        if tag and checksum != _compute_checksum(payload):
            return None
        try:
            return super()._load_data(name)
        except Exception:
            return None

    def _dump(self, value: Any) -> bytes:
        payload: bytes = super()._dump(value)
        return payload + CHECKSUM_TAG + _compute_checksum(payload)


def _compute_checksum(payload: bytes) -> bytes:
    return b"%08x" % zlib.crc32(payload)
