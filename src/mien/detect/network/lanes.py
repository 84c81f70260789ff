"""Vectors of float32 as wide as the processor's, for Numba kernels that keep sums in registers.

An array is addressed flat, by an offset from its first element. Nothing checks the bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from mien.arrays import Floats

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8

_CACHE_LINE = 16  # float32s
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_ZEROS = _VECTOR([0.0] * LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """Numba's name for one vector."""


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


def aligned(size: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + _CACHE_LINE, np.float32)
    skip = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[skip : skip + size]


def _on_memory(emit: Callable[..., Any]) -> Any:
    """Return a Numba code generator that calls `emit(builder, the vector at array[offset], *the rest)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, *rest = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
        return emit(builder, builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), *rest)

    return generate


def _on_lanes(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@_intrinsic
def registers(_: Any, size: Any) -> Any:
    """Return an array of a constant `size` on the stack. Unrolled loops over it work on registers."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.float32[::1]

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(_VECTOR, size.literal_value // LANES))
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(room, ir.FloatType().as_pointer())
        length, itemsize = (context.get_constant(types.intp, n) for n in (size.literal_value, 4))
        return context.populate_array(
            array, data=data, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None
        )._getvalue()

    return kind(size), generate


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load floats, or bytes as floats."""

    def emit(builder: Any, address: Any) -> Any:
        values = builder.load(address, align=1)
        return builder.uitofp(values, _VECTOR) if array.dtype == types.uint8 else values

    return _LANES(array, types.intp), _on_memory(emit)


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, address: Any, value: Any) -> None:
        builder.store(value, address, align=1)

    return types.void(array, types.intp, _LANES), _on_memory(emit)


@_intrinsic
def repeat(_: Any, number: Any) -> Any:
    """Put one number in every lane."""
    return _LANES(types.float32), _on_lanes(_repeated)


@_intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _on_lanes(lambda builder, a, b: builder.fadd(a, b))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return _LANES(a, b, c), _on_lanes(emit)


@_intrinsic
def between(_: Any, a: Any, b: Any, share: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, share: Any) -> Any:
        return builder.fadd(a, builder.fmul(_repeated(builder, share), builder.fsub(b, a)))

    return _LANES(a, b, types.float32), _on_lanes(emit)


@_intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _LANES(a, b), _on_lanes(emit)


@_intrinsic
def rectify(_: Any, value: Any, slope: Any) -> Any:
    """Scale the negative lanes by `slope`: a parametric ReLU."""

    def emit(builder: Any, value: Any, slope: Any) -> Any:
        bits = builder.bitcast(value, _INTEGERS)  # the processor can select by the sign bit alone
        return builder.select(
            builder.icmp_signed("<", bits, _INTEGERS(None)), builder.fmul(value, slope), value
        )

    return _LANES(value, slope), _on_lanes(emit)
