"""A z-buffer rasteriser: which triangle each pixel sees, and where on it."""

from dataclasses import dataclass

import numpy as np

from mien.arrays import Flags, Floats, Integers
from mien.jit import kernel


@dataclass(frozen=True)
class Fragments:
    """The surface point behind each pixel of a picture."""

    triangles: Integers  # (t, 3), as rasterised
    seen: Integers  # (height, width): a triangle's index, or -1 for background
    weights: Floats  # (height, width, 3): barycentric

    @property
    def covered(self) -> Flags:
        """Which pixels see the mesh."""
        return self.seen >= 0

    def interpolate(self, values: Floats) -> Floats:
        """Return the (height, width, c) picture of per-vertex `values` (v, c), zero on the background."""
        picture = np.zeros((*self.seen.shape, values.shape[1]), np.float32)
        _interpolate(
            self.triangles, self.seen, self.weights, np.ascontiguousarray(values, np.float32), picture
        )
        return picture


def rasterise(points: Floats, triangles: Integers, shape: tuple[int, int]) -> Fragments:
    """Draw triangles of either winding into a picture of `shape` (height, width).

    `points` is (v, 3): column and row, with pixel centres at whole numbers, then depth. The least depth wins.
    """
    triangles = np.ascontiguousarray(triangles, np.int32)
    seen = np.full(shape, -1, np.int32)
    weights = np.zeros((*shape, 3), np.float32)
    _rasterise(np.ascontiguousarray(points, np.float32), triangles, seen, weights)
    return Fragments(triangles, seen, weights)


@kernel
def _rasterise(points: Floats, triangles: Integers, seen: Integers, weights: Floats) -> None:
    height, width = seen.shape
    nearest = np.full((height, width), np.inf, np.float32)
    slack = -1e-5  # so that rounding opens no crack along a shared edge
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        xa, xb, xc = points[a, 0], points[b, 0], points[c, 0]
        ya, yb, yc = points[a, 1], points[b, 1], points[c, 1]
        area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)
        if not 0 < abs(area) < np.inf:
            continue
        left, right = np.ceil(max(min(xa, xb, xc), 0)), np.floor(min(max(xa, xb, xc), width - 1))
        top, bottom = np.ceil(max(min(ya, yb, yc), 0)), np.floor(min(max(ya, yb, yc), height - 1))
        if left > right or top > bottom:
            continue
        for y in range(int(top), int(bottom) + 1):
            for x in range(int(left), int(right) + 1):
                wb = ((x - xa) * (yc - ya) - (xc - xa) * (y - ya)) / area
                wc = ((xb - xa) * (y - ya) - (x - xa) * (yb - ya)) / area
                wa = 1 - wb - wc
                if min(wa, wb, wc) < slack:
                    continue
                depth = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                if depth < nearest[y, x]:
                    nearest[y, x], seen[y, x] = depth, t
                    weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = wa, wb, wc


@kernel
def _interpolate(
    triangles: Integers, seen: Integers, weights: Floats, values: Floats, picture: Floats
) -> None:
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            t = seen[y, x]
            if t < 0:
                continue
            a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
            wa, wb, wc = weights[y, x, 0], weights[y, x, 1], weights[y, x, 2]
            for i in range(values.shape[1]):
                picture[y, x, i] = wa * values[a, i] + wb * values[b, i] + wc * values[c, i]
