"""Finds the mirror pairs among aligned points, so that a classifier can treat the two sides as one."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mien.arrays import Floats, Integers

_POINTS = range(8, 1001)  # fewer are symmetric by chance, and more take too long to pair
_MOST_GAP = 0.1  # between a reflected point and its pair, as a share of the shape's radius


def even_part(centred: Floats, mean: Floats) -> Floats | None:
    """Return the mirror-symmetric part of each of the (n, d) `centred` rows, or None if `mean` has no mirror.

    `mean` is (m, k) points, or the same flattened.
    """
    for dimensions in (3, 2) if mean.ndim == 1 else mean.shape[-1:]:
        if dimensions in (2, 3) and mean.size % dimensions == 0 and mean.size // dimensions in _POINTS:
            shape = mean.reshape(-1, dimensions)
            gap, opposite, reflection = _best_mirror(shape - shape.mean(axis=0))
            if gap < _MOST_GAP * np.sqrt(shape.var(axis=0).sum()):
                mirrored = centred.reshape(len(centred), *shape.shape)[:, opposite] @ reflection
                return np.asarray(centred + mirrored.reshape(centred.shape)) / 2
    return None


def _best_mirror(shape: Floats) -> tuple[float, Integers, Floats]:
    def reflection(normal: Floats) -> Floats:
        return np.asarray(np.eye(len(normal)) - 2 * np.outer(normal, normal))

    def gaps(normal: Floats) -> Floats:
        return np.asarray(cdist(shape, shape @ reflection(normal)))

    # A flat shape is its own reflection in its plane, which tells nothing, so the thinnest axis is not tried.
    axes = np.linalg.eigh(shape.T @ shape)[1].T[::-1]
    slanted = [axis for axis in np.eye(len(axes)) if len(axes) == 2 or abs(axis @ axes[2]) < 0.5]
    normal = min([*axes[:2], *slanted], key=lambda normal: gaps(normal).min(axis=1).mean())
    for _ in range(3):
        opposite = linear_sum_assignment(gaps(normal) ** 2)[1]
        normal = np.linalg.svd(shape - shape[opposite], full_matrices=False)[2][0]
    return float(gaps(normal)[np.arange(len(shape)), opposite].mean()), opposite, reflection(normal)
