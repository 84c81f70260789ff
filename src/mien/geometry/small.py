"""Linear algebra on k×k matrices, for use inside kernels."""

import math

from mien.arrays import Floats
from mien.jit import inlined

_ORTHOGONAL = 1e-15  # the cosine between two columns, below which they are left alone
_MAX_SWEEPS = 30  # k = 2 takes one and k = 3 about four


@inlined
def fill(out: Floats, value: float) -> None:
    for i in range(out.shape[0]):
        for p in range(out.shape[1]):
            out[i, p] = value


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
