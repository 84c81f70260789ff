"""For points of the template, their counterparts on the scan."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mien.arrays import Flags, Floats
from mien.mesh.geodesic import polar_coordinates
from mien.mesh.nearest import SurfaceTree
from mien.mesh.surface import Mesh, triangle_normals

_LEAST_AGREEMENT = 0.5  # the cosine between normals that belong together
_BORDER_SLACK = 0.7  # mm
_POLAR_CAP = 4.0  # mm around the nose tip that count as flat
_POLAR_SLACK = 3.0  # mm between polar coordinates that count as the same


@dataclass(frozen=True)
class Counterparts:
    """The nearest points of a scan."""

    offsets: Floats  # (n, 3), from each point to its counterpart
    inside: Flags  # False where the counterpart is on the scan's border, because the point lies past it
    facing: Flags  # False where the scan faces another way than the template

    @property
    def distances(self) -> Floats:
        """How far each point is from the scan."""
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", self.offsets, self.offsets)))

    def trust(self, tolerance: float) -> Floats:
        """Return weights that reject by border and by normal, and fall to a quarter at the `tolerance`."""
        return np.asarray(self.inside * self.facing / (1 + (self.distances / tolerance) ** 2) ** 2)


def nearest_counterparts(scan: SurfaceTree, points: Floats, normals: Floats) -> Counterparts:
    """Return the counterparts of `points`, which have unit `normals`."""
    places = scan.nearest(points)
    offsets = places.of(scan.vertices) - points
    theirs = triangle_normals(scan.vertices, places.corners)
    theirs /= np.maximum(np.linalg.norm(theirs, axis=1, keepdims=True), 1e-12)
    # Within a surface, the way to the nearest point is along the normal. From past a border it is sideways.
    # That test needs no connectivity, so cracks and unwelded seams do not count as borders.
    along = np.abs(np.einsum("ij,ij->i", offsets, theirs))
    sideways = np.sqrt(np.maximum(np.einsum("ij,ij->i", offsets, offsets) - along**2, 0))
    inside = sideways < _BORDER_SLACK + 0.7 * along
    agreement = np.einsum("ij,ij->i", normals, theirs)
    # Near 0 if the triangles wind both ways.
    winding = np.sign(agreement[inside]).sum() / max(inside.sum(), 1)
    agreement = agreement * np.sign(winding) if abs(winding) > 0.8 else np.abs(agreement)
    return Counterparts(offsets, inside, agreement > _LEAST_AGREEMENT)


class PolarMap:
    """Pairs points that have the same geodesic polar coordinates about the nose tip (the paper's eq. 4)."""

    def __init__(self, scan: Mesh, tip: Floats) -> None:
        coordinates = self._coordinates(scan, tip)
        reached = np.isfinite(coordinates[:, 0])
        self._vertices, self._tree = scan.vertices[reached], KDTree(coordinates[reached])

    def offsets(self, surface: Mesh, tip: Floats) -> tuple[Floats, Flags]:
        """Return the way from each vertex of `surface` to its counterpart, and whether it has one."""
        gaps, nearest = self._tree.query(self._coordinates(surface, tip))
        return self._vertices[nearest] - surface.vertices, gaps < _POLAR_SLACK

    @staticmethod
    def _coordinates(mesh: Mesh, tip: Floats) -> Floats:
        # In the working frame the ridge of the nose runs up from the tip, on the scan and the template alike.
        axes = np.array([[0.0, 1, 0], [1, 0, 0]])
        return polar_coordinates(mesh.vertices, mesh.triangles, tip, axes, _POLAR_CAP)
