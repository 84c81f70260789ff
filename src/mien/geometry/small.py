"""Linear algebra on m×k and k×k matrices, for use inside kernels.

A kernel receives k as a tuple of that length. A tuple's length is part of its type, so Numba compiles
each kernel once for each k, with loops over k unrolled and k×k matrices in registers.
"""

import math
from typing import TYPE_CHECKING, Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mien.arrays import Floats
from mien.jit import inlined

Rank = tuple[int, ...]

_ORTHOGONAL = 1e-15  # the cosine between two columns, below which they are left alone
_MAX_SWEEPS = 30  # k = 2 takes one and k = 3 about four


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """Emit a matrix that owns no memory, so that threads share no reference count."""
    array = context.make_array(kind)(context, builder)
    size = context.get_constant(types.intp, 8)
    strides = [builder.mul(shape[1], size), size]
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


if TYPE_CHECKING:

    def square(k: Rank) -> Floats: ...
    def matrix(stack: Floats, row: int, k: Rank) -> Floats: ...

else:

    @intrinsic
    def square(_, k):
        """Return an unset k×k matrix on the stack, which lasts until the calling function returns."""
        kind = types.float64[:, ::1]

        def emit(context, builder, *_):
            data = cgutils.alloca_once(builder, context.get_data_type(types.float64), size=len(k) ** 2)
            return _view(context, builder, kind, data, [context.get_constant(types.intp, len(k))] * 2)

        return kind(k), emit

    @intrinsic
    def matrix(_, stack, row, k):
        """Return `stack[row]` of an (n, m, k) array. A stack of one matrix stands for every row."""
        kind = types.float64[:, ::1]

        def emit(context, builder, _, arguments):
            array = context.make_array(stack)(context, builder, arguments[0])
            count, height, _ = cgutils.unpack_tuple(builder, array.shape)
            width = context.get_constant(types.intp, len(k))
            index = builder.select(
                builder.icmp_signed("==", count, count.type(1)), count.type(0), arguments[1]
            )
            data = builder.gep(array.data, [builder.mul(index, builder.mul(height, width))])
            return _view(context, builder, kind, data, [height, width])

        return kind(stack, types.intp, k), emit


@inlined
def fill(out: Floats, value: float) -> None:
    for i in range(out.shape[0]):
        for p in range(out.shape[1]):
            out[i, p] = value


@inlined
def inner(a: Floats, b: Floats, out: Floats) -> None:
    """Set `out` to aᵀb."""
    fill(out, 0.0)
    for i in range(a.shape[0]):
        for p in range(a.shape[1]):
            for q in range(a.shape[1]):
                out[p, q] += a[i, p] * b[i, q]


@inlined
def entry(a: Floats, b: Floats, i: int, q: int) -> float:
    """Return entry (i, q) of ab."""
    total = 0.0
    for p in range(a.shape[1]):
        total += a[i, p] * b[p, q]
    return total


@inlined
def product(a: Floats, b: Floats, scale: float, out: Floats) -> None:
    """Set `out` to scale · ab."""
    for i in range(a.shape[0]):
        for q in range(a.shape[1]):
            out[i, q] = scale * entry(a, b, i, q)


@inlined
def combine(a: Floats, x: Floats, b: Floats, y: Floats, out: Floats) -> None:
    """Set `out` to ax + by."""
    for i in range(a.shape[0]):
        for q in range(a.shape[1]):
            out[i, q] = entry(a, x, i, q) + entry(b, y, i, q)


@inlined
def add_outer(a: Floats, b: Floats, j: int, scale: float, out: Floats) -> None:
    """Add to `out` the outer product of column `j` of `a` and of `b`, times `scale`."""
    for p in range(a.shape[1]):
        for q in range(a.shape[1]):
            out[p, q] += scale * a[p, j] * b[q, j]


@inlined
def column_dot(a: Floats, p: int, q: int) -> float:
    total = 0.0
    for i in range(a.shape[0]):
        total += a[i, p] * a[i, q]
    return total


@inlined
def _rotate(a: Floats, p: int, q: int, cos: float, sin: float) -> None:
    for i in range(a.shape[0]):
        a[i, p], a[i, q] = cos * a[i, p] - sin * a[i, q], sin * a[i, p] + cos * a[i, q]


@inlined
def svd(square: Floats, left: Floats, right: Floats) -> None:
    """Set `left` to UΣ and `right` to V, where `square` = UΣVᵀ. So σ is the length of a column of `left`.

    This is Hestenes' one-sided Jacobi method, which keeps small singular values accurate. Each rotation
    is the closed form for two columns.
    """
    k = square.shape[1]
    for p in range(k):
        for q in range(k):
            left[p, q], right[p, q] = square[p, q], 1.0 if p == q else 0.0
    for _ in range(_MAX_SWEEPS):
        settled = True
        for p in range(k):
            for q in range(p + 1, k):
                pp, qq, pq = column_dot(left, p, p), column_dot(left, q, q), column_dot(left, p, q)
                if pq * pq > _ORTHOGONAL**2 * pp * qq:
                    gap = 0.5 * (qq - pp)
                    tan = pq / (gap + math.copysign(math.sqrt(gap * gap + pq * pq), gap))
                    cos = 1.0 / math.sqrt(1.0 + tan * tan)
                    _rotate(left, p, q, cos, cos * tan)
                    _rotate(right, p, q, cos, cos * tan)
                    settled = False
        if settled:
            return
