"""Vectors of float32 as wide as the processor's, for Numba kernels that keep sums in registers.

An array is addressed flat, by an offset from its first element. Nothing checks the bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = _VECTOR([0.0] * LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """Numba's name for one vector."""


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


def _on_memory(emit: Callable[..., Any]) -> Any:
    """Return a Numba code generator that calls `emit(builder, address of array[offset], *the rest)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, *rest = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        return emit(builder, builder.gep(data, [offset]), *rest)

    return generate


def _on_lanes(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(builder: Any, address: Any) -> Any:
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _LANES(array, types.intp), _on_memory(emit)


@_intrinsic
def spread(_: Any, array: Any, offset: Any) -> Any:
    """Load one number into every lane."""

    def emit(builder: Any, address: Any) -> Any:
        first = builder.insert_element(_ZEROS, builder.load(address), ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(array, types.intp), _on_memory(emit)


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, address: Any, value: Any) -> None:
        builder.store(value, builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _LANES), _on_memory(emit)


@_intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _on_lanes(lambda builder, a, b: builder.fadd(a, b))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return _LANES(a, b, c), _on_lanes(emit)


@_intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _on_lanes(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@_intrinsic
def rectify(_: Any, value: Any, slope: Any) -> Any:
    """Scale the negative lanes by `slope`: a parametric ReLU."""

    def emit(builder: Any, value: Any, slope: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, _ZEROS), value, builder.fmul(value, slope))

    return _LANES(value, slope), _on_lanes(emit)
