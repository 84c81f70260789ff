"""The Grassmannian G(m, k): the shapes of m landmarks in k dimensions, whatever the affine camera."""

from mien.geometry.batches import GeometryError
from mien.geometry.grassmann import distance, exp, from_landmarks, geodesic, log, mean, transport
from mien.geometry.pairs import pairwise_distances, projection_kernel
from mien.geometry.warping import dtw, warping_path

__all__ = [
    "GeometryError",
    "distance",
    "dtw",
    "exp",
    "from_landmarks",
    "geodesic",
    "log",
    "mean",
    "pairwise_distances",
    "projection_kernel",
    "transport",
    "warping_path",
]
