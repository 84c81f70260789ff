"""Lays a mirror-symmetric base mesh over the average face."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay, KDTree

from mien.arrays import Floats, Integers
from mien.mesh.subdivision import subdivide
from mien.mesh.surface import edges_of, triangle_normals
from training.scans.chart import Chart

Spacing = Callable[[Floats], Floats]  # the length of an edge, in mm, at each point of the face

_GRID_STEP = 0.002  # chart units
_RELAXATIONS = 60


def lay_out(chart: Chart, count: int, spacing: Spacing) -> tuple[Floats, Integers]:
    """Return `count` flat control points and their triangles."""
    rim = _rim(chart, spacing, count)
    free = (count - np.count_nonzero(rim[:, 0] == 0)) // 2 - np.count_nonzero(rim[:, 0])
    half = np.concatenate([rim, _relax(chart, spacing, chart.lift(rim), free)])
    triangles = Delaunay(half).simplices
    triangles = triangles[chart.holds(half[triangles].mean(axis=1))]
    triangles = _flip_slivers(half, chart.lift(half), triangles)

    off_midline = half[:, 0] != 0
    opposite = np.where(off_midline, len(half) + np.cumsum(off_midline) - 1, np.arange(len(half)))
    flat = np.concatenate([half, half[off_midline] * (-1, 1)])
    triangles = np.concatenate([triangles, opposite[triangles][:, ::-1]])
    matrix = subdivide(triangles, 2)[0]
    order = reverse_cuthill_mckee((matrix.T @ matrix).tocsr())  # it keeps the fit's matrix in a narrow band
    return flat[order], np.argsort(order)[triangles]


def _rim(chart: Chart, spacing: Spacing, count: int) -> Floats:
    """Return the points along the border, the midline and the openings."""

    def along(line: Floats, extra: int = 0) -> Floats:
        points = chart.lift(line)
        edges = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1) / spacing(points[1:])))
        return line[np.searchsorted(edges, np.linspace(0, edges[-1], round(edges[-1]) + 1 + extra))]

    mouth = [] if chart.mouth is None else [chart.mouth]
    heights = [chart.border[0, 1], *(lip[end, 1] for lip in mouth for end in (0, -1)), chart.border[-1, 1]]
    midlines = [np.linspace((0, top), (0, bottom), 600) for top, bottom in np.reshape(heights, (-1, 2))]
    spare = (count - sum(len(along(line)) for line in midlines)) % 2  # the other points come in pairs
    lines = [along(midlines[0], spare), *map(along, midlines[1:])]
    lines += [along(line)[1:-1] for line in (chart.border, *mouth)]
    return np.concatenate(lines if chart.eye is None else [*lines, along(chart.eye)[1:]])


def _relax(chart: Chart, spacing: Spacing, rim: Floats, count: int) -> Floats:
    """Return `count` inner points, spread by Lloyd's algorithm over the face itself."""
    grid = np.mgrid[-0.4:-0.001:_GRID_STEP, 0.25:0.9:_GRID_STEP].reshape(2, -1).T
    grid = grid[chart.holds(grid)]
    points = chart.lift(grid)
    across, up = (chart.lift(grid + step) - points for step in np.eye(2) * _GRID_STEP / 2)
    sizes = spacing(points)
    weights = np.linalg.norm(np.cross(across, up), axis=1) / sizes**4

    chosen, gaps = [], KDTree(rim).query(points)[0]
    for _ in range(count):
        chosen.append(np.argmax(gaps / sizes))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
    flat = grid[chosen]
    for _ in range(_RELAXATIONS):
        cells = KDTree(np.concatenate([chart.lift(flat), rim])).query(points)[1]
        totals = [np.bincount(cells, weights * column)[:count] for column in (*grid.T, 1)]
        flat = np.stack(totals[:2], axis=1) / totals[2][:, None]
    return flat


def _flip_slivers(flat: Floats, points: Floats, triangles: Integers) -> Integers:
    """Flip edges until the triangles are Delaunay on the face, which the chart distorts."""
    plane = np.column_stack([flat, np.zeros(len(flat))])

    def angle(at: int, a: int, b: int) -> float:
        u, v = points[a] - points[at], points[b] - points[at]
        return np.arccos(u @ v / np.linalg.norm(u) / np.linalg.norm(v))

    for _ in range(len(triangles)):
        sides = edges_of(triangles)[1]
        for edge in np.flatnonzero(np.bincount(sides.ravel()) == 2):
            (first, i), (second, j) = np.argwhere(sides == edge)
            a, b, c = np.roll(triangles[first], -i)
            d = triangles[second, j - 1]
            flipped = np.array([[c, a, d], [d, b, c]])
            if angle(c, a, b) + angle(d, a, b) > np.pi and (triangle_normals(plane, flipped)[:, 2] > 0).all():
                triangles[[first, second]] = flipped
                break
        else:
            break
    return triangles
