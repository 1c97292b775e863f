"""Compile Numba kernels: serial, without the GIL, and cached if a directory is writable."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import is_jitted

from pfsa._utils.jit_cache import VerifiedCache
from pfsa._utils.progress import log_info


def _compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Numba names a cache file after the function and watches only the function's own source file.
    # With this hash in the name, a change to an imported kernel also invalidates the cache.
    function.__qualname__ += f"_{_hash_module_source(function.__module__):08x}"
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher: Any = jit(function)
    with suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = VerifiedCache(function)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` in nopython mode."""
    return _compile_function(function)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `function` that allocates nothing, without reference counting.

    It is inlined into its callers, since passing tuples of arrays costs more than a short body.
    """
    return _compile_function(function, _nrt=False, forceinline=True)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an allocation-free `function` whose float sums may be reordered for SIMD."""
    return _compile_function(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


@cache
def _hash_module_source(module_name: str) -> int:
    """Hash the source of a module and, recursively, of the modules whose kernels it imports."""
    module = sys.modules[module_name]
    imported = {value.py_func.__module__ for value in vars(module).values() if is_jitted(value)}
    dependency_hashes = [_hash_module_source(name) for name in sorted(imported - {module_name})]
    return zlib.crc32(Path(str(module.__file__)).read_bytes() + repr(dependency_hashes).encode())


@cache
def _log_compilation_once() -> None:
    log_info("Compiling numerical kernels for this computer; this is needed only once.")


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Log the first compilation of a pfsa kernel. It receives the events of users' code too."""

    def on_start(self, compile_event: Any) -> None:
        # The module is None for a function that `exec` defined in a namespace without a name.
        module_name = compile_event.data["dispatcher"].py_func.__module__ or ""
        if module_name.startswith("pfsa."):
            _log_compilation_once()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
