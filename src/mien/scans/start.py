"""Where a fit starts: the face's place in the scan, and the landmarks that guide it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mien.arrays import Floats
from mien.errors import UsageError
from mien.faces import IBUG_68
from mien.mesh.similarity import Similarity, fit_similarity
from mien.mesh.surface import Mesh
from mien.scans.template import Template

# The five that MeshMonk asks for: inner eye corners, nose tip and mouth corners, the subject's right first.
FIVE_LANDMARKS = (39, 42, 30, 48, 54)
_GIVEN_SPREAD = 1.0  # mm by which a user's landmark may be off
_JAW_SPREAD = 5.0  # mm; nothing marks a place along the jaw
_TOLERANCE = 3.0  # spreads at which a guide counts half
_FACE_BOX = np.array([(-115, -135, -10), (115, 130, 165)])  # mm; it holds any face with its mouth wide open


@dataclass(frozen=True)
class Guides:
    """Points of the template, or differences between two of them, and where they were seen."""

    rows: sparse.csr_array  # (k, n), over the control points
    positions: Floats  # (k, 3), in the working frame
    spreads: Floats  # (k, 3): standard deviations in mm; infinite along an axis that was not seen

    def trust(self, misfits: Floats) -> Floats:
        """Return a weight for each guide, which falls as the fit's `misfits` show it to be wrong."""
        return np.asarray(1 / (1 + ((misfits / self.spreads) ** 2).sum(axis=1) / _TOLERANCE**2))


@dataclass(frozen=True)
class Start:
    """A face in a scan. The working frame has it about where the average face is, and as large."""

    to_working: Similarity
    guides: Guides


def face_part(scan: Mesh, to_working: Similarity) -> Mesh:
    """Return the part of `scan` around the face, in the working frame."""
    vertices = to_working(scan.vertices)
    return scan.moved(vertices).select(((vertices > _FACE_BOX[0]) & (vertices < _FACE_BOX[1])).all(axis=1))


def start_from(landmarks: Floats, template: Template) -> Start:
    """Return the start for a user's 5 or 68 `landmarks`. Those that are NaN are left out."""
    if landmarks.shape not in [(len(FIVE_LANDMARKS), 3), (IBUG_68.size, 3)]:
        raise UsageError(f"expected 5 × 3 or 68 × 3 landmarks, got {' × '.join(map(str, landmarks.shape))}.")
    known = np.isfinite(landmarks).all(axis=1)
    points = np.array(FIVE_LANDMARKS if len(landmarks) == len(FIVE_LANDMARKS) else range(IBUG_68.size))[known]
    given = landmarks[known]
    if len(given) < 3 or np.linalg.matrix_rank(given - given.mean(axis=0)) < 2:
        raise UsageError("at least three of the landmarks must be known, and not lie on one line.")
    rows = template.landmark_matrix[points]
    spreads = np.where(points < IBUG_68.regions["brow"][0], _JAW_SPREAD, _GIVEN_SPREAD)
    to_working = fit_similarity(rows @ template.control_points, given, spreads**-2).inverse()
    return Start(to_working, Guides(rows, to_working(given), np.repeat(spreads[:, None], 3, axis=1)))
