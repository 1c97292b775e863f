"""Numba intrinsics for SIMD vectors of sixteen float32 lanes.

Numba vectorises only long loops, and the rows of a small matrix are short. LLVM maps these
operations to whatever vector instructions the processor has.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from pfsa._utils.arrays import Array

N_LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)
_INDEX = ir.IntType(32)


def allocate_aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Allocate float32 zeros, aligned so that no vector spans two cache lines."""
    buffer = np.zeros(prod(shape) + N_LANES, np.float32)
    offset = -buffer.ctypes.data // buffer.itemsize % N_LANES
    return buffer[offset : offset + prod(shape)].reshape(shape)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("pfsa.vector")
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR)
)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _load_vector(_: Any, array: Any, start: Any) -> Any:
    """Load the vector at flat index `start` of a contiguous `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature, arguments), align=4)

    return _vector(array, types.intp), generate_code


def _store_vector(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store `vector` at flat index `start` of a contiguous `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _emit_vector_pointer(context, builder, signature, arguments), align=4
        )

    return types.void(array, types.intp, vector), generate_code


def _broadcast_scalar(_: Any, value: Any) -> Any:
    """Copy `value` to every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_lane = builder.insert_element(_VECTOR(None), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INDEX, N_LANES)(None))

    return _vector(types.float32), generate_code


def _multiply_add(_: Any, base: Any, left: Any, right: Any) -> Any:
    """Compute base + left * right, as a fused operation where available."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addend, multiplicand, multiplier = arguments
        product = builder.fmul(multiplicand, multiplier, flags=["contract"])
        return builder.fadd(addend, product, flags=["contract"])

    return _vector(base, left, right), generate_code


def _select_minimum(_: Any, left: Any, right: Any) -> Any:
    """Select the smaller value in each lane; that of `right` if either is NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return _vector(left, right), generate_code


def _sum_lanes(_: Any, vector: Any) -> Any:
    """Sum the lanes of `vector`, in any order."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{N_LANES}f32"
        reduce_add = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce_add, [ir.FloatType()(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float32(vector), generate_code


Intrinsic = Callable[..., Any]
load_vector: Intrinsic = intrinsic(_load_vector)
store_vector: Intrinsic = intrinsic(_store_vector)
broadcast_scalar: Intrinsic = intrinsic(_broadcast_scalar)
multiply_add: Intrinsic = intrinsic(_multiply_add)
select_minimum: Intrinsic = intrinsic(_select_minimum)
sum_lanes: Intrinsic = intrinsic(_sum_lanes)
