"""The Grassmannian G(m, k): the space of shapes of m landmarks in k dimensions, whatever the affine camera."""

from mien.geometry.batches import GeometryError
from mien.geometry.grassmann import distance, exp, from_landmarks, geodesic, log, mean, transport

__all__ = ["GeometryError", "distance", "exp", "from_landmarks", "geodesic", "log", "mean", "transport"]
