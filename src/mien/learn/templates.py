"""A template for each class of movement, on the mean neutral face (Taheri et al., section III-B)."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from mien.arrays import Floats, Integers
from mien.faces import layout_for
from mien.geometry import warping_path
from mien.learn.base import Classifier, LikelihoodClassifier, ShapeEstimator, as_landmarks

_LEAST_VARIANCE = 1e-12  # radians², for examples that repeat exactly


class GaussianTemplates(LikelihoodClassifier, ShapeEstimator):
    """Classifies (n, 2, m, k) pairs of a neutral and an apex by the likelihood of the velocity between them.

    The whole face's velocity is carried to the mean neutral, and each region of it has its own Gaussian.
    `regions` maps names to points, or names some of a known layout's: "brow", "eye", "nose", "mouth". None
    means all four or, for an unknown layout, the whole face. A class's covariance takes the share `pooling`
    from that of all classes, and then the share `shrinkage` from a sphere.

    It learns `mean_`, and `templates_`: the (classes, m, k) mean velocities there.
    """

    def __init__(
        self,
        regions: Mapping[str, Sequence[int]] | Sequence[str] | None = None,
        pooling: float = 0.9,
        shrinkage: float = 0.03,
        space: str = "grassmann",
    ) -> None:
        self.regions = regions
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.space = space

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        pairs = as_landmarks(X, "n", 2, "m", "k")
        places = self._fit_classes(y, len(pairs))
        regions = self._regions(pairs.shape[2])
        self._fit_mean(pairs[:, 0])
        velocities = self.velocities(pairs)
        members = [places == place for place in range(len(self.classes_))]
        self.templates_ = np.stack([velocities[rows].mean(axis=0) for rows in members])
        velocities -= self.templates_[places]
        residuals = [velocities[:, points].reshape(len(pairs), -1) for points in regions]
        self.points_ = np.concatenate(regions)
        self.whitening_ = np.stack(
            [block_diag(*(self._whitening(region[rows], region) for region in residuals)) for rows in members]
        )
        return self

    def velocities(self, X: ArrayLike) -> Floats:
        """Return the (n, m, k) velocities of the pairs, at the mean neutral."""
        pairs = self._checked(X, "n", 2)
        return self._space.movement(pairs[:, 0], pairs[:, 1], self.mean_)

    def class_scores(self, X: ArrayLike) -> Floats:
        velocities = self.velocities(X)[:, self.points_]
        scores = []
        for template, whitening in zip(self.templates_, self.whitening_, strict=True):
            whitened = (velocities - template[self.points_]).reshape(len(velocities), -1) @ whitening.T
            scores.append(np.log(whitening.diagonal()).sum() - 0.5 * (whitened**2).sum(axis=1))
        return np.column_stack(scores)

    def _regions(self, size: int) -> list[Integers]:
        known = layout_for(size).regions
        regions = self.regions or known or {"face": range(size)}
        if isinstance(regions, Mapping):
            return [np.asarray(points) for points in regions.values()]
        if not set(regions) <= set(known):
            raise ValueError(f"expected regions among {list(known)} for {size} points, got {regions!r}.")
        return [np.asarray(known[name]) for name in regions]

    def _whitening(self, own: Floats, everyone: Floats) -> Floats:
        """Return the inverse of the Cholesky factor of one class's covariance in one region."""
        pooled = everyone.T @ everyone / len(everyone)
        covariance = (1 - self.pooling) * own.T @ own / len(own) + self.pooling * pooled
        # All classes share one sphere, or the least varied would win along every still direction.
        sphere = np.eye(len(pooled)) * (pooled.diagonal().mean() + _LEAST_VARIANCE)
        covariance = (1 - self.shrinkage) * covariance + self.shrinkage * sphere
        return np.linalg.inv(np.linalg.cholesky(covariance))


class DTWTemplates(Classifier, ShapeEstimator):
    """Classifies a list of (frames, m, k) sequences by their distance from a template, whatever their pace.

    A sequence's first frame is its neutral. Its movement from there is carried to the mean neutral, so that
    identity plays no part. A template starts as its class's sequence of median length. Then, `n_iter` times,
    all are warped to it by geodesic distance and averaged by Karcher mean.

    It learns `mean_`, and `templates_`: the frames of all templates, each of which `lengths_` measures.
    """

    def __init__(self, n_iter: int = 3, space: str = "grassmann") -> None:
        self.n_iter = n_iter
        self.space = space

    def fit(self, X: Sequence[ArrayLike], y: ArrayLike) -> Self:
        places = self._fit_classes(y, len(X))
        size = as_landmarks(X[0], "frames", "m", "k").shape[1:]
        self._fit_mean(np.stack([as_landmarks(sequence, "frames", *size)[0] for sequence in X]))
        templates = [
            self._template([self._curve(X[row]) for row in np.flatnonzero(places == place).tolist()])
            for place in range(len(self.classes_))
        ]
        self.templates_, self.lengths_ = np.concatenate(templates), np.array(list(map(len, templates)))
        return self

    def class_scores(self, X: Sequence[ArrayLike]) -> Floats:
        """Return minus the warped distance from each template, over the two lengths."""
        scores = []
        for sequence in X:
            distances = self._space.distances(self._curve(sequence), self.templates_)
            tables = np.split(distances, self.lengths_.cumsum()[:-1], axis=1)
            scores.append([-warping_path(table)[0] / sum(table.shape) for table in tables])
        return np.array(scores)

    def _curve(self, sequence: ArrayLike) -> Floats:
        """Return the sequence as the mean neutral would have made it."""
        frames = self._checked(sequence, "frames")
        return self._space.exp(self.mean_, self._space.movement(frames[0], frames, self.mean_))

    def _template(self, curves: list[Floats]) -> Floats:
        template = sorted(curves, key=len)[len(curves) // 2]
        for _ in range(self.n_iter):
            template = self._space.mean(np.stack([self._warped(curve, template) for curve in curves], axis=1))
        return template

    def _warped(self, curve: Floats, template: Floats) -> Floats:
        """Return, for each frame of `template`, the middle one of the frames of `curve` that match it."""
        _, path = warping_path(self._space.distances(template, curve))
        counts = np.bincount(path[:, 0])
        return np.asarray(curve[path[counts.cumsum() - (counts + 1) // 2, 1]])
