"""A simulated scanner: it resamples a head, adds noise and holes, and leaves it lying any way."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mien.arrays import Floats
from mien.mesh.raster import rasterise
from mien.mesh.similarity import IDENTITY, Similarity
from mien.mesh.surface import Mesh, grid_triangles
from training.head import FACE_VERTICES, load_head

_ORIGIN = np.array([0.0, 0.0, 15.0])  # mm; rays leave from here, inside the head
_RADIUS = 90.0  # mm, at which the spacing holds
_SWEEP = np.radians([105, 80])  # to each side, and up and down
_LONGEST_EDGE = 12.0  # mm


@dataclass(frozen=True)
class Scanner:
    """How good the scans are. Lengths are in mm."""

    spacing: float = 1.6
    noise: float = 0.2
    holes: int = 4  # each from 3 to 9 in radius
    posed: bool = True

    def scan(self, rng: np.random.Generator, head: Floats) -> tuple[Mesh, Similarity]:
        """Return a scan of ICT's vertices `head`, and the pose that it was given."""
        mesh = self._resample(rng, head)
        vertices = mesh.vertices + rng.normal(0, self.noise, mesh.vertices.shape)
        front = head[:FACE_VERTICES][head[:FACE_VERTICES, 2] > 60]
        centres = vertices[np.linalg.norm(vertices - front.mean(axis=0), axis=1) < 80]
        centres = centres[rng.integers(len(centres), size=self.holes)]
        gaps = np.linalg.norm(vertices[:, None] - centres, axis=-1)
        mesh = mesh.moved(vertices).select((gaps > rng.uniform(3, 9, self.holes)).all(axis=1))
        pose = (
            Similarity(Rotation.random(rng=rng).as_matrix(), 1, rng.normal(0, 200, 3))
            if self.posed
            else IDENTITY
        )
        return shuffled(rng, mesh.moved(pose(mesh.vertices))), pose

    def _resample(self, rng: np.random.Generator, head: Floats) -> Mesh:
        """Return the outermost surface along a grid of rays."""
        x, y, z = Rotation.from_rotvec(rng.normal(0, 0.06, 3)).apply(head - _ORIGIN).T
        angles = np.column_stack([np.arctan2(x, z), -np.arctan2(y, np.hypot(x, z))])
        triangles = load_head().triangles
        triangles = triangles[(np.abs(angles) < _SWEEP + 0.1).all(axis=1)[triangles].all(axis=1)]
        columns, rows = (2 * _SWEEP * _RADIUS / self.spacing).astype(int)
        pixels = np.column_stack([(angles + _SWEEP) * _RADIUS / self.spacing, -np.sqrt(x**2 + y**2 + z**2)])
        fragments = rasterise(pixels, triangles, (rows, columns))
        mesh = Mesh(fragments.interpolate(head).reshape(-1, 3).astype(float), grid_triangles(rows, columns))
        mesh = mesh.select(fragments.covered.ravel())
        short = np.ptp(mesh.vertices[mesh.triangles], axis=1).max(axis=1) < _LONGEST_EDGE
        return Mesh(mesh.vertices, mesh.triangles[short])


def shuffled(rng: np.random.Generator, mesh: Mesh) -> Mesh:
    """Return `mesh` with its vertices and triangles in a random order, and no vertex that is not used."""
    order = rng.permutation(np.unique(mesh.triangles))
    renumbered = np.zeros(len(mesh.vertices), np.int32)
    renumbered[order] = np.arange(len(order))
    return Mesh(mesh.vertices[order], rng.permutation(renumbered[mesh.triangles]))
