"""Loop subdivision as a sparse linear map (Mpiperis et al., equation 1)."""

import numpy as np
from scipy import sparse

from mien.arrays import Integers
from mien.mesh.surface import edges_of


def subdivide(triangles: Integers, levels: int) -> tuple[sparse.csr_array, Integers]:
    """Return the matrix that takes control points to the subdivided vertices, and their triangles.

    Each level keeps the order of the vertices that it had, and appends one for each edge.
    """
    matrix = sparse.eye_array(int(triangles.max()) + 1, format="csr")
    for _ in range(levels):
        step, triangles = _loop(triangles)
        matrix = step @ matrix
    matrix.sort_indices()
    return matrix, triangles.astype(np.int32)


def incidence(columns: Integers, width: int) -> sparse.csr_array:
    """Return the matrix with a one at each of the `columns` of each row."""
    rows, each = columns.shape
    starts = np.arange(rows + 1) * each
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(rows, width))


def _loop(triangles: Integers) -> tuple[sparse.csr_array, Integers]:
    size = int(triangles.max()) + 1
    edges, sides = edges_of(triangles)
    ends = incidence(edges, size)
    opposite = incidence(sides.reshape(-1, 1), len(edges)).T @ incidence(
        np.roll(triangles, -2, axis=1).reshape(-1, 1), size
    )
    # A border is refined as a cubic B-spline of its own vertices (Hoppe et al. 1994).
    border = np.bincount(sides.ravel()) == 1
    scaled = sparse.diags_array
    new = scaled(np.where(border, 1 / 2, 3 / 8)) @ ends + scaled(np.where(border, 0, 1 / 8)) @ opposite

    # Neighbours, and their count on the diagonal.
    around, along = ends.T @ ends, ends[border].T @ ends[border]
    valence, on_border = around.diagonal(), along.diagonal() > 0
    pull = np.where(on_border, 0, (5 / 8 - (3 / 8 + np.cos(2 * np.pi / valence) / 4) ** 2) / valence)
    old = sparse.eye_array(size) + scaled(pull) @ (around - 2 * scaled(valence))
    old += (along - 2 * scaled(along.diagonal())) / 8

    (a, b, c), (ab, bc, ca) = triangles.T, sides.T + size
    quarters = np.stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca], axis=1).reshape(-1, 3)
    return sparse.vstack([old, new], format="csr"), quarters
