"""The two representations of shape that Taheri et al. compare, behind one set of operations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mien import geometry
from mien.arrays import Floats
from mien.geometry import GeometryError

_ALIGNMENTS = 5  # rounds of generalised Procrustes analysis; faces settle in two


@dataclass(frozen=True)
class Space:
    """Operations on (..., m, k) points, as in `mien.geometry`."""

    centre: Callable[[Floats], Floats]  # the mean point of (n, m, k) landmarks
    points: Callable[[Floats, Floats], Floats]  # landmarks, and the centre that they are aligned to
    restore: Callable[[Floats, Floats], Floats]  # points, and the centred landmarks whose camera they get
    log: Callable[[Floats, Floats], Floats]
    exp: Callable[[Floats, Floats], Floats]
    transport: Callable[[Floats, Floats, Floats], Floats]
    mean: Callable[[Floats], Floats]
    distances: Callable[[Floats, Floats], Floats]
    kernel: Callable[[Floats, Floats], Floats]

    def movement(self, neutral: Floats, landmarks: Floats, centre: Floats) -> Floats:
        """Return the velocity from each `neutral` to its `landmarks`, carried to the face `centre`."""
        start = self.points(neutral, centre)
        return self.transport(self.log(start, self.points(landmarks, centre)), start, centre)


def centred(landmarks: Floats) -> Floats:
    """Return (..., m, k) landmarks less their centroid."""
    size = landmarks.shape[-2]
    return np.asarray(landmarks - np.full((1, size), 1 / size) @ landmarks)


def _unit(landmarks: Floats) -> Floats:
    offsets = centred(landmarks)
    sizes = np.sqrt(np.einsum("...ij,...ij->...", offsets, offsets))[..., None, None]
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise GeometryError("some landmarks are not finite, or all lie at one place.")
    offsets /= sizes
    return offsets


def _turned(shapes: Floats, target: Floats) -> Floats:
    """Rotate centred `shapes` onto `target`, without reflection."""
    left, _, right = np.linalg.svd(shapes.mT @ target)
    left[..., -1] *= np.linalg.det(left @ right)[..., None]
    return np.asarray(shapes @ (left @ right))


def _procrustes_mean(landmarks: Floats) -> Floats:
    shapes = _unit(landmarks)
    centre = shapes[0]
    for _ in range(_ALIGNMENTS):
        centre = _turned(shapes, centre).mean(axis=0)
    return np.asarray(centre)


def _similar(shapes: Floats, target: Floats) -> Floats:
    turned = _turned(shapes, target)
    scale = (turned * target).sum(axis=(-2, -1)) / (turned * turned).sum(axis=(-2, -1))
    return np.asarray(turned * scale[..., None, None])


def _inner_products(a: Floats, b: Floats) -> Floats:
    return np.asarray(a.reshape(len(a), -1) @ b.reshape(len(b), -1).T)


def _straight_distances(a: Floats, b: Floats) -> Floats:
    squares = (a * a).sum(axis=(1, 2))[:, None] + (b * b).sum(axis=(1, 2)) - 2 * _inner_products(a, b)
    return np.asarray(np.sqrt(squares.clip(0)))


GRASSMANN = Space(
    centre=lambda landmarks: geometry.mean(geometry.from_landmarks(landmarks)),
    points=lambda landmarks, _: geometry.from_landmarks(landmarks),
    restore=lambda points, landmarks: points @ (points.mT @ landmarks),
    log=geometry.log,
    exp=geometry.exp,
    transport=geometry.transport,
    mean=geometry.mean,
    distances=geometry.pairwise_distances,
    kernel=geometry.projection_kernel,
)

# The paper's baseline: remove position, size and rotation, and treat what is left as a vector.
PROCRUSTES = Space(
    centre=_procrustes_mean,
    points=lambda landmarks, centre: _turned(_unit(landmarks), centre),
    restore=_similar,
    log=lambda base, point: point - base,
    exp=lambda base, tangent: base + tangent,
    transport=lambda tangent, start, end: tangent,
    mean=lambda points: points.mean(axis=-3),
    distances=_straight_distances,
    kernel=_inner_products,
)

SPACES = {"grassmann": GRASSMANN, "procrustes": PROCRUSTES}
