"""The formulas of the Grassmannian, each for one point, and the loops that run them over a batch.

They follow Edelman, Arias and Smith (1998), section 2.5, rearranged so that only a k×k matrix is
decomposed. With aᵀb = U cos(θ) Vᵀ, θ holds the principal angles and aU and bV the principal vectors.

Every kernel fills rows `start` to `stop` of `out`. A row that has no answer becomes NaN, and the
kernel returns whether all rows had one.
"""

import math

from mien.arrays import Floats
from mien.geometry.small import (
    Rank,
    add_outer,
    column_dot,
    combine,
    entry,
    fill,
    inner,
    matrix,
    product,
    square,
    svd,
)
from mien.jit import inlined, kernel

FLAT = 1e-6  # a shape's thickness over its length, below which it is a line or a plane
CUT = 1e-9  # the cosine of a principal angle, below which it is a right angle
SLACK = 1e-4  # how far a cosine may pass 1, as it does for bases stored in single precision
NEAR = 1e-5  # the squared distance, below which cosines alone have lost too many digits
_ROUND = 0.1  # the thickness over length, from which one orthonormalisation leaves no error


@inlined
def _whiten(x: Floats, k: Rank) -> float:
    """Replace `x` by x(xᵀx)^(−1/2), the nearest orthonormal basis. Return its thickness over its length."""
    gram, left, right, scaling, old = square(k), square(k), square(k), square(k), square(k)
    inner(x, x, gram)
    svd(gram, left, right)
    fill(scaling, 0.0)
    shortest, longest = math.inf, 0.0
    for j in range(len(k)):
        extent = math.sqrt(math.sqrt(column_dot(left, j, j)))
        shortest = shortest if shortest < extent else extent
        longest = longest if longest > extent else extent
        add_outer(right, right, j, 1.0 / extent, scaling)
    for i in range(x.shape[0]):
        for p in range(len(k)):
            old[0, p] = x[i, p]
        for q in range(len(k)):
            x[i, q] = entry(old, scaling, 0, q)
    return shortest / longest


@inlined
def _centre(x: Floats, out: Floats, k: Rank) -> None:
    total = square(k)
    fill(total, 0.0)
    for i in range(x.shape[0]):
        for p in range(len(k)):
            total[0, p] += x[i, p]
    for i in range(x.shape[0]):
        for p in range(len(k)):
            out[i, p] = x[i, p] - total[0, p] / x.shape[0]


@kernel
def from_landmarks(landmarks: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    sound = True
    for row in range(start, stop):
        point = matrix(out, row, k)
        _centre(matrix(landmarks, row, k), point, k)
        thickness = FLAT
        while FLAT <= thickness < _ROUND:
            thickness = _whiten(point, k)
        if not thickness >= FLAT:
            fill(point, math.nan)
            sound = False
    return sound


@inlined
def _stretch(cos: float) -> float:
    """Return θ / sin θ. It is smooth in cos θ, so it stays exact where θ itself is lost to rounding."""
    return math.acos(cos) / math.sqrt((1.0 - cos) * (1.0 + cos)) if cos < 1.0 else 1.0


@kernel
def log(bases: Floats, points: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    """(b − a aᵀb) V (θ / sin θ) Uᵀ"""
    cross, left, right, of_a, of_b = square(k), square(k), square(k), square(k), square(k)
    sound = True
    for row in range(start, stop):
        a, b = matrix(bases, row, k), matrix(points, row, k)
        inner(a, b, cross)
        svd(cross, left, right)
        fill(of_b, 0.0)
        for j in range(len(k)):
            cos = math.sqrt(column_dot(left, j, j))
            if not CUT < cos < 1.0 + SLACK:
                cos, sound = math.nan, False
            add_outer(right, left, j, _stretch(cos) / cos, of_b)
        product(cross, of_b, -1.0, of_a)
        combine(a, of_a, b, of_b, matrix(out, row, k))
    return sound


@kernel
def exp(bases: Floats, tangents: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    """a V cos(θ) Vᵀ + h V (sin θ / θ) Vᵀ, where h is the part of the tangent normal to a, and hᵀh = V θ² Vᵀ"""
    along, gram, left, right, of_a, of_t = square(k), square(k), square(k), square(k), square(k), square(k)
    sound = True
    for row in range(start, stop):
        a, tangent = matrix(bases, row, k), matrix(tangents, row, k)
        inner(tangent, a, along)
        inner(tangent, tangent, gram)
        for j in range(len(k)):
            add_outer(along, along, j, -1.0, gram)
        svd(gram, left, right)
        inner(along, right, gram)
        fill(of_a, 0.0)
        fill(of_t, 0.0)
        for j in range(len(k)):
            angle = math.sqrt(math.sqrt(column_dot(left, j, j)))
            sound = sound and math.isfinite(angle)
            sinc = 1.0 if angle == 0.0 else math.sin(angle) / angle
            add_outer(right, right, j, sinc, of_t)
            add_outer(right, right, j, math.cos(angle), of_a)
            add_outer(gram, right, j, -sinc, of_a)
        combine(a, of_a, tangent, of_t, matrix(out, row, k))
    return sound


@kernel
def transport(
    tangents: Floats, starts: Floats, ends: Floats, out: Floats, start: int, stop: int, k: Rank
) -> bool:
    """(t − (aU + bV) Vᵀbᵀt / (1 + cos θ)) UVᵀ: each plane of two principal vectors turns by its angle."""
    cross, left, right, turn, pull = square(k), square(k), square(k), square(k), square(k)
    of_a, of_b, moved = square(k), square(k), square(k)
    sound = True
    for row in range(start, stop):
        tangent, a, b = matrix(tangents, row, k), matrix(starts, row, k), matrix(ends, row, k)
        inner(a, b, cross)
        svd(cross, left, right)
        fill(turn, 0.0)
        fill(pull, 0.0)
        for j in range(len(k)):
            cos = math.sqrt(column_dot(left, j, j))
            if not CUT < cos < 1.0 + SLACK:
                cos = math.nan
            add_outer(left, right, j, 1.0 / cos, turn)
            add_outer(right, right, j, 1.0 / (1.0 + cos), pull)
        inner(b, tangent, cross)
        product(cross, turn, 1.0, moved)
        product(pull, moved, -1.0, of_b)
        product(turn, of_b, 1.0, of_a)
        sound = sound and math.isfinite(column_dot(of_a, 0, 0))
        result = matrix(out, row, k)
        for i in range(a.shape[0]):
            for q in range(len(k)):
                result[i, q] = entry(tangent, turn, i, q) + entry(a, of_a, i, q) + entry(b, of_b, i, q)
    return sound


@inlined
def separation(a: Floats, b: Floats, k: Rank) -> float:
    """Return ‖θ‖, or NaN if `a` and `b` are not finite and orthonormal."""
    cross, left, right, of_a, of_b = square(k), square(k), square(k), square(k), square(k)
    inner(a, b, cross)
    svd(cross, left, right)
    fill(of_b, 0.0)
    for j in range(len(k)):
        cos = math.sqrt(column_dot(left, j, j))
        add_outer(right, right, j, _stretch(cos) if cos < 1.0 + SLACK else math.nan, of_b)
    product(cross, of_b, -1.0, of_a)
    # The length of the logarithm, whose sines come from the points themselves and so keep their digits.
    total = 0.0
    for i in range(a.shape[0]):
        for q in range(len(k)):
            step = entry(a, of_a, i, q) + entry(b, of_b, i, q)
            total += step * step
    return math.sqrt(total)


@kernel
def distance(firsts: Floats, seconds: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    sound = True
    for row in range(start, stop):
        out[row] = separation(matrix(firsts, row, k), matrix(seconds, row, k), k)
        sound = sound and math.isfinite(out[row])
    return sound
