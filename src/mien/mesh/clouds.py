"""Triangles for a bare point cloud: each point's Delaunay fan in its own tangent plane."""

import numpy as np
from scipy.spatial import KDTree

from mien.arrays import Floats, Integers
from mien.jit import kernel
from mien.mesh.surface import Mesh, grid_cells, group_means

MOST_POINTS = 150_000  # a denser cloud is thinned to about this
_NEIGHBOURS = 16
_PROBES = 1000  # points at which the spacing is measured


def triangulate(cloud: Mesh) -> Mesh:
    """Return a mesh through the points of `cloud`. Its triangles wind either way, and holes stay open."""
    cloud = _thin(cloud)
    points = cloud.vertices
    if len(points) <= _NEIGHBOURS:
        return cloud
    neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)[1][:, 1:]
    offsets = points[neighbours] - points[:, None]
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    tangents = np.linalg.eigh(centred.mT @ centred)[1][..., 1:]
    following = np.full(neighbours.shape, -1)
    _fans(offsets @ tangents, following)
    centre, spoke = np.nonzero(following >= 0)
    corners = [centre, neighbours[centre, spoke], neighbours[centre, following[centre, spoke]]]
    triangles = np.sort(np.stack(corners, axis=1), axis=1)
    first = np.unique(np.ravel_multi_index(tuple(triangles.T), (len(points),) * 3), return_index=True)[1]
    return Mesh(points, triangles[first].astype(np.int32), cloud.paint, cloud.texture)


def _thin(cloud: Mesh) -> Mesh:
    """Merge points that all but coincide, and as many more as it takes to come near `MOST_POINTS`."""
    points = cloud.vertices
    probes = points[:: len(points) // _PROBES + 1]
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    reach = np.median(tree.query(probes, [min(_NEIGHBOURS, len(points))])[0])
    if not reach > 0:
        return cloud.select(np.zeros(len(points), bool))
    spacing = reach * np.sqrt(np.pi / _NEIGHBOURS)
    cells = grid_cells(points, spacing * max(np.sqrt(len(points) / MOST_POINTS), 0.3))
    paint = None if cloud.paint is None else group_means(cloud.paint, cells)
    return Mesh(group_means(points, cells), cloud.triangles, paint, cloud.texture)


@kernel
def _fans(flat: Floats, following: Integers) -> None:
    """For each point and each Delaunay edge to a neighbour, note the next neighbour anticlockwise."""
    count = flat.shape[1]
    for p in range(len(flat)):
        for i in range(count):
            x, y = flat[p, i, 0], flat[p, i, 1]
            # Circles through the point and neighbour i differ in how far left of that edge they are centred.
            least, most, third = -np.inf, np.inf, -1
            for j in range(count):
                u, v = flat[p, j, 0], flat[p, j, 1]
                side = x * v - y * u
                if j == i:
                    continue
                centre = (u * (u - x) + v * (v - y)) / (2 * side)
                if side > 0 and centre < most:
                    most, third = centre, j
                elif side < 0 and centre > least:
                    least = centre
            # The circle must be empty, and small: a wide one belongs to a sliver along a border.
            if least <= most + 1e-9 and abs(most) < 3:
                following[p, i] = third
