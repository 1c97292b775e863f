import subprocess
import sys

import numba
import numpy as np
import pytest

from pfsa._utils import simd
from pfsa._utils.jit import kernel

IMPORT_LINE = "from pfsa._utils.jit import kernel\n"
INNER_SOURCE = IMPORT_LINE + "@kernel\ndef inner():\n    return {}\n"
OUTER_SOURCE = IMPORT_LINE + "from inner import inner\n@kernel\ndef outer():\n    return inner()\n"
SCRIPT = "from outer import outer; print(outer(), len(outer.stats.cache_hits))"


def test_kernel_cache_is_invalidated_when_callee_changes(tmp_path):
    def get_value_and_cache_hits():
        return subprocess.check_output([sys.executable, "-Bc", SCRIPT], cwd=tmp_path).split()

    (tmp_path / "outer.py").write_text(OUTER_SOURCE)
    (tmp_path / "inner.py").write_text(INNER_SOURCE.format(1))
    assert get_value_and_cache_hits() == [b"1", b"0"]
    assert get_value_and_cache_hits() == [b"1", b"1"]
    (tmp_path / "inner.py").write_text(INNER_SOURCE.format(2))
    assert get_value_and_cache_hits() == [b"2", b"0"]


def test_kernel_runs_without_writable_cache_directory(monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", raise_permission_error)
    monkeypatch.setattr("pfsa._utils.jit._hash_module_source", lambda _: 0)
    double_value = kernel(lambda x: 2 * x)
    assert double_value(21) == 42
    assert double_value.stats.cache_path is None


def test_user_function_without_module_compiles():
    namespace = {}
    exec("def double_value(x): return 2 * x", namespace)
    function = namespace["double_value"]
    function.__module__ = None
    assert numba.njit(function)(21) == 42


def test_vector_operations_match_numpy():
    @numba.njit
    def multiply_add_rows(rows, factor):
        first = simd.load_vector(rows, 0)
        second = simd.load_vector(rows, simd.N_LANES)
        result = simd.multiply_add(first, simd.broadcast_scalar(factor), second)
        simd.store_vector(rows, 2 * simd.N_LANES, result)
        return simd.sum_lanes(result)

    rows = simd.allocate_aligned_zeros((3, simd.N_LANES))
    rows[:2] = np.random.default_rng(0).integers(0, 100, (2, simd.N_LANES))
    assert multiply_add_rows(rows, np.float32(3)) == rows[2].sum()
    assert np.array_equal(rows[2], rows[0] + 3 * rows[1])
    assert rows.ctypes.data % 64 == 0


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:100] + bytes(200) + content[300:],
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_cache_file_is_rewritten(pattern, corrupt_content, tmp_path, monkeypatch):
    def call_new_kernel():
        double_value = kernel(lambda x: 2 * x)
        return double_value(21), len(double_value.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("pfsa._utils.jit._hash_module_source", lambda _: 0)
    call_new_kernel()
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert call_new_kernel() == (42, 0)
    assert call_new_kernel() == (42, 1)
