"""From pixels to landmarks."""

import math
from functools import cache

import numpy as np

from mien.detect.blaze import FAR, NEAR, Blaze
from mien.detect.crop import Crop
from mien.detect.mesh import FaceMesh
from mien.faces import MESH_478, NO_FACE, Observations


@cache
def _networks():
    return FaceMesh(), Blaze(NEAR), Blaze(FAR)


def find_faces(rgb, max_faces=10) -> Observations:
    """Return the faces in one still, the largest first."""
    mesh, *detectors = _networks()
    h, w = rgb.shape[:2]
    faces = []
    for detector in detectors:
        for crop, _ in detector(rgb, Crop(w / 2, h / 2, max(h, w))):
            if any(math.dist(crop[:2], f[0][:2]) < f[0].size / 4 for f in faces):
                continue
            for _ in range(3):
                points, confidence = mesh(rgb, crop)
                crop = Crop.around(points)
            if confidence > 0.5 and all(math.dist(crop[:2], f[0][:2]) > f[0].size / 4 for f in faces):
                faces.append((crop, points, confidence))
    faces = sorted(faces, key=lambda f: -f[0].size)[:max_faces]
    n = max(len(faces), 1)
    points = np.array([f[1] for f in faces]) if faces else np.full((1, 478, 3), np.nan, np.float32)
    low, high = points[..., :2].min(1), points[..., :2].max(1)
    return Observations(
        MESH_478,
        np.zeros(n, int),
        np.full(n, np.nan),
        np.arange(n) if faces else np.array([NO_FACE]),
        points,
        np.array([f[2] for f in faces] or [np.nan]),
        np.hstack([low, high - low]),
    )
