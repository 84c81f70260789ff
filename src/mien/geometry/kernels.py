"""The formulas of the Grassmannian, each for one point, and the loops that run them over a batch.

They follow Edelman, Arias and Smith (1998), section 2.5, rearranged so that only a k×k matrix is
decomposed. With aᵀb = U cos(θ) Vᵀ, θ holds the principal angles and aU and bV the principal vectors.

Every kernel fills rows `start` to `stop` of `out`. A row that has no answer becomes NaN, and the
kernel returns whether all rows had one. That is tested with `< inf`: Numba computes `isfinite` from x − x,
which the compiler may take for zero when it is allowed to reorder sums.
"""

import math

import numpy as np

from mien.arrays import Floats
from mien.geometry.small import add_outer, column_dot, entry, fill, product, svd
from mien.geometry.tall import Rank, combine, inner, matrix, square
from mien.jit import inlined, kernel

FLAT = 1e-6  # a shape's thickness over its length, below which it is a line or a plane
CUT = 1e-9  # the cosine of a principal angle, below which it is a right angle
SLACK = 1e-4  # how far a cosine may pass 1, as it does for bases stored in single precision
NEAR = 1e-5  # the squared distance, below which cosines alone have lost too many digits
FAR = 0.5  # the sum of squared sines, above which a series is slower than a decomposition
_NEGLIGIBLE = 1e-15  # the next power in that series, whose coefficient is small too
_ARCSIN_SQUARED = np.array([n and 4**n / (2 * n * n * math.comb(2 * n, n)) for n in range(56)])  # in sin²
_ROUND = 0.1  # the thickness over length, from which one orthonormalisation leaves no error


@inlined
def _whiten(x: Floats, k: Rank) -> float:
    """Replace `x` by x(xᵀx)^(−1/2), the nearest orthonormal basis. Return its thickness over its length."""
    gram, left, right, scaling = square(k), square(k), square(k), square(k)
    inner(x, x, gram, k)
    svd(gram, left, right)
    fill(scaling, 0.0)
    shortest, longest = math.inf, 0.0
    for j in range(len(k)):
        extent = math.sqrt(math.sqrt(column_dot(left, j, j)))
        shortest = shortest if shortest < extent else extent
        longest = longest if longest > extent else extent
        add_outer(right, right, j, 1.0 / extent, scaling)
    combine((x,), (scaling,), x, k)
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
        inner(a, b, cross, k)
        svd(cross, left, right)
        fill(of_b, 0.0)
        for j in range(len(k)):
            cos = math.sqrt(column_dot(left, j, j))
            if not CUT < cos < 1.0 + SLACK:
                cos, sound = math.nan, False
            add_outer(right, left, j, _stretch(cos) / cos, of_b)
        product(cross, of_b, -1.0, of_a)
        combine((a, b), (of_a, of_b), matrix(out, row, k), k)
    return sound


@kernel
def exp(bases: Floats, tangents: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    """aV cos(θ) Vᵀ + hV (sin θ / θ) Vᵀ, where h is the tangent's part normal to a, and hᵀh = V θ² Vᵀ"""
    along, gram, left, right, of_a, of_t = square(k), square(k), square(k), square(k), square(k), square(k)
    sound = True
    for row in range(start, stop):
        a, tangent = matrix(bases, row, k), matrix(tangents, row, k)
        inner(tangent, a, along, k)
        inner(tangent, tangent, gram, k)
        for j in range(len(k)):
            add_outer(along, along, j, -1.0, gram)
        svd(gram, left, right)
        inner(along, right, gram, k)
        fill(of_a, 0.0)
        fill(of_t, 0.0)
        for j in range(len(k)):
            angle = math.sqrt(math.sqrt(column_dot(left, j, j)))
            sound = sound and angle < math.inf
            sinc = 1.0 if angle == 0.0 else math.sin(angle) / angle
            add_outer(right, right, j, sinc, of_t)
            add_outer(right, right, j, math.cos(angle), of_a)
            add_outer(gram, right, j, -sinc, of_a)
        combine((a, tangent), (of_a, of_t), matrix(out, row, k), k)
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
        inner(a, b, cross, k)
        svd(cross, left, right)
        fill(turn, 0.0)
        fill(pull, 0.0)
        for j in range(len(k)):
            cos = math.sqrt(column_dot(left, j, j))
            if not CUT < cos < 1.0 + SLACK:
                cos = math.nan
            add_outer(left, right, j, 1.0 / cos, turn)
            add_outer(right, right, j, 1.0 / (1.0 + cos), pull)
        inner(b, tangent, cross, k)
        product(cross, turn, 1.0, moved)
        product(pull, moved, -1.0, of_b)
        product(turn, of_b, 1.0, of_a)
        sound = sound and column_dot(of_a, 0, 0) < math.inf
        combine((tangent, a, b), (turn, of_a, of_b), matrix(out, row, k), k)
    return sound


@inlined
def _squared_angles(cross: Floats, k: Rank) -> float:
    """Return Σθ² by the series of arcsin² in I − crossᵀcross, or NaN where that is not the way.

    It takes no decomposition, and so a third of the time. Any two faces are within its reach.
    """
    sines, power, higher = square(k), square(k), square(k)
    total = 0.0
    for p in range(len(k)):
        for q in range(len(k)):
            sines[p, q] = power[p, q] = (1.0 if p == q else 0.0) - column_dot(cross, p, q)
        total += sines[p, p]
    if not NEAR < total < FAR:
        return math.nan
    # The trace of a product of two powers is their dot product, so each new power gives two terms.
    for n in range(2, len(_ARCSIN_SQUARED) - 1, 2):
        product(power, sines, 1.0, higher)
        even = odd = 0.0
        for p in range(len(k)):
            for q in range(len(k)):
                even += power[p, q] * power[p, q]
                odd += power[p, q] * higher[p, q]
                power[p, q] = higher[p, q]
        total += _ARCSIN_SQUARED[n] * even + _ARCSIN_SQUARED[n + 1] * odd
        if odd * odd <= _NEGLIGIBLE * even:
            return total
    return math.nan


@inlined
def _separation(a: Floats, b: Floats, cross: Floats, k: Rank) -> float:
    """Return ‖θ‖ given `cross` = aᵀb, or NaN if `a` and `b` are not finite and orthonormal."""
    left, right, of_a, of_b = square(k), square(k), square(k), square(k)
    total = _squared_angles(cross, k)
    if total > 0.0:
        return math.sqrt(total)
    # The length of the logarithm, whose sines come from the points themselves and so keep their digits.
    svd(cross, left, right)
    fill(of_b, 0.0)
    for j in range(len(k)):
        cos = math.sqrt(column_dot(left, j, j))
        add_outer(right, right, j, _stretch(cos) if cos < 1.0 + SLACK else math.nan, of_b)
    product(cross, of_b, -1.0, of_a)
    total = 0.0
    for i in range(a.shape[0]):
        for q in range(len(k)):
            step = entry(a, of_a, i, q) + entry(b, of_b, i, q)
            total += step * step
    return math.sqrt(total)


@kernel
def distance(firsts: Floats, seconds: Floats, out: Floats, start: int, stop: int, k: Rank) -> bool:
    cross = square(k)
    sound = True
    for row in range(start, stop):
        a, b = matrix(firsts, row, k), matrix(seconds, row, k)
        inner(a, b, cross, k)
        out[row] = _separation(a, b, cross, k)
        sound = sound and out[row] < math.inf
    return sound


@kernel
def pair_distances(
    firsts: Floats, seconds: Floats, crosses: Floats, out: Floats, start: int, stop: int, k: Rank
) -> bool:
    """`crosses` is (n, k, n', k), and holds aᵀb for every pair."""
    cross = square(k)
    sound = True
    for row in range(start, stop):
        for column in range(out.shape[1]):
            for p in range(len(k)):
                for q in range(len(k)):
                    cross[p, q] = crosses[row, p, column, q]
            out[row, column] = _separation(matrix(firsts, row, k), matrix(seconds, column, k), cross, k)
            sound = sound and out[row, column] < math.inf
    return sound


@kernel
def pair_overlaps(
    firsts: Floats, seconds: Floats, crosses: Floats, out: Floats, start: int, stop: int, k: Rank
) -> bool:
    """‖aᵀb‖², which is Σcos²θ. It takes what `pair_distances` takes."""
    sound = True
    for row in range(start, stop):
        for column in range(out.shape[1]):
            total = 0.0
            for p in range(len(k)):
                for q in range(len(k)):
                    total += crosses[row, p, column, q] ** 2
            out[row, column] = total if total < len(k) * (1.0 + SLACK) ** 2 else math.nan
            sound = sound and out[row, column] < math.inf
    return sound
