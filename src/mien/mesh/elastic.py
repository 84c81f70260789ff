"""The linear solve of an elastic fit: control points that are pulled on, and that hold on to each other."""

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded

from mien.arrays import Floats, Integers
from mien.jit import kernel
from mien.mesh.normals import vertex_normals
from mien.mesh.surface import edges_of, flipped, triangle_normals

_UNFOLDINGS = 30  # rounds at most
_CREASE = 0.3  # the cosine below which a triangle stands on edge among its neighbours
_PATIENCE = 6  # rounds after which the smoothed patch takes in its neighbours


def edge_differences(triangles: Integers, size: int) -> sparse.csr_array:
    """Return the matrix D for which |D (v − v⁰)|² is the elastic energy (Mpiperis et al., equation 3)."""
    edges = edges_of(triangles)[0]
    weights = np.sqrt((1 / np.bincount(edges.ravel())[edges]).sum(axis=1))
    entries = np.outer(weights, [1, -1]).ravel(), edges.ravel(), np.arange(len(edges) + 1) * 2
    return sparse.csr_array(entries, shape=(len(edges), size))


def solve_pulls(rows: sparse.csr_array, stiffness: Floats, offsets: Floats) -> Floats:
    """Return the (n, 3) movement m of the control points that minimises the sum of e' stiffness e.

    Here e is a row of `rows @ m - offsets`, and `stiffness` is (len(offsets), 3, 3). The solve is quick
    if the points that share a row have near indices.
    """
    rows.sort_indices()
    reach = int((rows.indices[rows.indptr[1:] - 1] - rows.indices[rows.indptr[:-1]]).max())
    band = np.zeros((3 * rows.shape[1], 3 * reach + 3))
    _assemble(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data, stiffness, band)
    forces = rows.T @ np.einsum("nij,nj->ni", stiffness, offsets)
    movement = solveh_banded(band.T, forces.ravel(), overwrite_ab=True, lower=True, check_finite=False)
    return np.asarray(movement.reshape(-1, 3))


def unfold(
    rest: Floats, control: Floats, edges: sparse.csr_array, matrix: sparse.csr_array, triangles: Integers
) -> Floats:
    """Smooth the movement from `rest` to `control` where it flips or creases `matrix @ control`."""
    before, laplacian = matrix @ rest, edges.T @ edges
    least = np.minimum(_smoothness(before, triangles) - 0.1, _CREASE)
    involved = np.zeros(len(control), bool)
    for attempt in range(1, _UNFOLDINGS + 1):
        after = matrix @ control
        folded = triangles[flipped(before, after, triangles) | (_smoothness(after, triangles) < least)]
        if not folded.size:
            break
        involved |= matrix[folded.ravel()].sum(axis=0) > 0
        if attempt % _PATIENCE == 0:
            involved = abs(laplacian) @ involved > 0
        steps = np.divide(0.7, laplacian.diagonal(), out=np.zeros(len(control)), where=involved)
        control = control - steps[:, None] * (laplacian @ (control - rest))
    return control


def _smoothness(vertices: Floats, triangles: Integers) -> Floats:
    """Return the least cosine between each triangle's normal and those of its corners."""
    own, corners = triangle_normals(vertices, triangles), vertex_normals(vertices, triangles)[triangles.T]
    return np.asarray(
        np.einsum("ti,cti->ct", own, corners).min(axis=0) / (np.linalg.norm(own, axis=1) + 1e-12)
    )


@kernel
def _assemble(starts: Integers, columns: Integers, shares: Floats, stiffness: Floats, band: Floats) -> None:
    """Add up the normal equations. band[i, k] is the entry k places below the diagonal in column i."""
    for row in range(len(stiffness)):
        for first in range(starts[row], starts[row + 1]):
            for second in range(first, starts[row + 1]):
                share, apart = shares[first] * shares[second], 3 * (columns[second] - columns[first])
                for i in range(3):
                    for j in range(0 if apart else i, 3):
                        band[3 * columns[first] + i, apart + j - i] += share * stiffness[row, i, j]
