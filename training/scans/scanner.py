"""A simulated scanner: it resamples a head, adds noise and holes, and leaves it lying any way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from mien.mesh.raster import rasterise
from mien.mesh.similarity import IDENTITY, Similarity
from mien.mesh.surface import Mesh, grid_triangles
from training.head import FACE_VERTICES

_ORIGIN = np.array([0.0, 0.0, 15.0])  # mm; rays leave from here, inside the head
_RADIUS = 90.0  # mm, at which the spacing holds
_SWEEP = np.radians([105, 80])  # to each side, and up and down
_LONGEST_EDGE = 12.0  # mm


@dataclass(frozen=True)
class Scanner:
    """How good the scans are. Lengths are in mm."""

    spacing: float = 1.6
    noise: float = 0.2
    blur: float = 0.0  # real scanners round off lids and lips
    holes: int = 4  # each from 3 to 9 in radius
    posed: bool = True

    def scan(self, rng: np.random.Generator, head: Mesh) -> tuple[Mesh, Similarity]:
        """Return a scan of a `head` in ICT's axes, and the pose that it was given."""
        mesh = self._resample(rng, head)
        vertices = mesh.vertices + rng.normal(0, self.noise, mesh.vertices.shape)
        front = head.vertices[:FACE_VERTICES][head.vertices[:FACE_VERTICES, 2] > 60]
        centres = vertices[np.linalg.norm(vertices - front.mean(axis=0), axis=1) < 80]
        centres = centres[rng.integers(len(centres), size=self.holes)]
        gaps = cdist(vertices, centres)
        mesh = mesh.moved(vertices).select((gaps > rng.uniform(3, 9, self.holes)).all(axis=1))
        pose = (
            Similarity(Rotation.random(rng=rng).as_matrix(), 1, rng.normal(0, 200, 3))
            if self.posed
            else IDENTITY
        )
        return shuffled(rng, mesh.moved(pose(mesh.vertices))), pose

    def _resample(self, rng: np.random.Generator, head: Mesh) -> Mesh:
        """Return the outermost surface along a grid of rays."""
        x, y, z = Rotation.from_rotvec(rng.normal(0, 0.06, 3)).apply(head.vertices - _ORIGIN).T
        angles = np.column_stack([np.arctan2(x, z), -np.arctan2(y, np.hypot(x, z))])
        triangles = head.triangles[(np.abs(angles) < _SWEEP + 0.1).all(axis=1)[head.triangles].all(axis=1)]
        columns, rows = (2 * _SWEEP * _RADIUS / self.spacing).astype(int)
        pixels = np.column_stack([(angles + _SWEEP) * _RADIUS / self.spacing, -np.sqrt(x**2 + y**2 + z**2)])
        fragments = rasterise(pixels, triangles, (rows, columns))
        blur = (self.blur / self.spacing,) * 2 + (0,)
        share = gaussian_filter(fragments.covered[..., None].astype(np.float32), blur).clip(1e-6)
        vertices = (gaussian_filter(fragments.interpolate(head.vertices), blur) / share).reshape(-1, 3)
        paint = None if head.paint is None else fragments.interpolate(head.paint).reshape(len(vertices), -1)
        mesh = Mesh(vertices.astype(float), grid_triangles(rows, columns), paint, head.texture)
        mesh = mesh.select(fragments.covered.ravel())
        short = np.ptp(mesh.vertices[mesh.triangles.T], axis=0).max(axis=1) < _LONGEST_EDGE
        return replace(mesh, triangles=mesh.triangles[short])


def shuffled(rng: np.random.Generator, mesh: Mesh) -> Mesh:
    """Return `mesh` with its vertices and triangles in a random order, and no vertex that is not used."""
    order = rng.permutation(np.flatnonzero(np.bincount(mesh.triangles.ravel())))
    renumbered = np.zeros(len(mesh.vertices), np.int32)
    renumbered[order] = np.arange(len(order))
    triangles = renumbered[mesh.triangles][rng.permutation(len(mesh.triangles))]
    return Mesh(
        mesh.vertices[order], triangles, None if mesh.paint is None else mesh.paint[order], mesh.texture
    )
