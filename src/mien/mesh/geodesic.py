"""Geodesic polar coordinates: distance over the surface from a pole, and the angle at which the path leaves.

A front spreads from the pole as in Dijkstra's algorithm, but crosses triangles: each is unfolded into the
plane of the pole, which its two known corners place. Angles are blended between those corners.
"""

import heapq
import math

import numpy as np

from mien.arrays import Floats, Integers
from mien.jit import kernel
from mien.mesh.subdivision import incidence


def polar_coordinates(
    vertices: Floats, triangles: Integers, pole: Floats, axes: Floats, cap: float
) -> Floats:
    """Return each vertex's (v, 2) coordinates, as distance times (cosine, sine). NaN where no path leads.

    Angles run from the first to the second of the (2, 3) `axes`, which span the tangent plane at the `pole`.
    Within the distance `cap` of the pole, the surface is taken to be flat.
    """
    offsets = vertices - pole
    straight = np.linalg.norm(offsets, axis=1)
    distances = np.where(straight <= max(cap, straight.min()), straight, np.inf)
    angles = np.arctan2(offsets @ axes[1], offsets @ axes[0])
    around = incidence(triangles, len(vertices)).T.tocsr()
    triangles, starts, touching = (
        part.astype(np.int64) for part in (triangles, around.indptr, around.indices)
    )
    _spread(np.ascontiguousarray(vertices, np.float64), triangles, starts, touching, distances, angles)
    distances[np.isinf(distances)] = np.nan
    return np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])


@kernel
def _spread(
    vertices: Floats,
    triangles: Integers,
    starts: Integers,
    around: Integers,
    distances: Floats,
    angles: Floats,
) -> None:
    front = [(distances[v], v) for v in range(len(vertices)) if distances[v] < np.inf]
    heapq.heapify(front)
    while front:
        reached, a = heapq.heappop(front)
        if reached > distances[a]:
            continue
        for t in around[starts[a] : starts[a + 1]]:
            for corner in range(3):
                c = triangles[t, corner]
                if c == a:
                    continue
                b = triangles[t, 0] + triangles[t, 1] + triangles[t, 2] - a - c
                sides = _length(vertices, a, b), _length(vertices, a, c), _length(vertices, b, c)
                distance, share = _unfold(distances[a], distances[b], *sides)
                if distance < distances[c] * (1 - 1e-4):  # smaller gains are not worth passing on
                    turn = (angles[b] - angles[a] + math.pi) % math.tau - math.pi
                    distances[c], angles[c] = distance, angles[a] + share * turn
                    heapq.heappush(front, (distance, c))


@kernel
def _length(vertices: Floats, a: int, b: int) -> float:
    total = 0.0
    for axis in range(3):
        total += (vertices[a, axis] - vertices[b, axis]) ** 2
    return math.sqrt(total)


@kernel
def _unfold(to_a: float, to_b: float, ab: float, ac: float, bc: float) -> tuple[float, float]:
    """Return the distance of corner c, and how far its angle lies from that of a towards that of b."""
    if to_b < np.inf and ab > 0:
        # a is at the origin and b on the x axis, with c above it and the pole below.
        x, pole_x = (ac**2 + ab**2 - bc**2) / (2 * ab), (to_a**2 + ab**2 - to_b**2) / (2 * ab)
        if ac > abs(x) and to_a > abs(pole_x):
            y, depth = math.sqrt(ac**2 - x**2), math.sqrt(to_a**2 - pole_x**2)
            ray_a, ray_b = math.atan2(-pole_x, depth), math.atan2(ab - pole_x, depth)
            share = (math.atan2(x - pole_x, y + depth) - ray_a) / (ray_b - ray_a)
            if 0 <= share <= 1:
                return math.hypot(x - pole_x, y + depth), share
    return to_a + ac, 0.0
