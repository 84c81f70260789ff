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
    """Classify (n, 2, m, k) pairs of a neutral and an apex by the likelihood of the velocity between them.

    The whole face's velocity is carried to the mean neutral, and each region of it has its own Gaussian.

    Parameters
    ----------
    regions
        A mapping from names to points, or some of a known layout's: "brow", "eye", "nose", "mouth". None
        means all four or, for an unknown layout, the whole face.
    pooling
        The share of a class's covariance that is taken from that of all classes.
    shrinkage
        The share that is then taken from a sphere.
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Attributes
    ----------
    mean_ : ndarray of shape (m, k)
        The mean neutral.
    templates_ : ndarray of shape (classes, m, k)
        Each class's mean velocity there.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> faces[15:, 48:, 1] += 0.2
    >>> labels = ["rest"] * 15 + ["smile"] * 15
    >>> pairs = np.stack([faces[[0] * 29], faces[1:]], axis=1)
    >>> mien.learn.GaussianTemplates().fit(pairs, labels[1:]).predict(pairs[[0, -1]]).tolist()
    ['rest', 'smile']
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
        """Learn the labels `y` of (n, 2, m, k) pairs of a neutral and an apex."""
        pairs = as_landmarks(X, "n", 2, "m", "k")
        class_indices = self._fit_classes(y, len(pairs))
        regions = self._regions(pairs.shape[2])
        self._fit_mean(pairs[:, 0])
        velocities = self.velocities(pairs)
        members = [class_indices == index for index in range(len(self.classes_))]
        self.templates_ = np.stack([velocities[rows].mean(axis=0) for rows in members])
        velocities -= self.templates_[class_indices]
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
    """Classify a list of (frames, m, k) sequences by their distance from a template, whatever their pace.

    A sequence's first frame is its neutral. Its movement from there is carried to the mean neutral, so that
    identity plays no part. A template starts as its class's sequence of median length.

    Parameters
    ----------
    n_iter
        How many times a class's sequences are warped to its template and averaged by Karcher mean.
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Attributes
    ----------
    mean_ : ndarray of shape (m, k)
        The mean neutral.
    templates_, lengths_ : ndarray
        The frames of all templates, and how many each template has.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> faces[15:, 48:, 1] += 0.2
    >>> labels = ["rest"] * 15 + ["smile"] * 15
    >>> clips = [faces[0:4], faces[4:10], faces[[10, 15, 16]], faces[[11, 12, 17, 18]]]
    >>> model = mien.learn.DTWTemplates().fit(clips, ["rest", "rest", "smile", "smile"])
    >>> model.predict([faces[[13, 20, 21, 22]]]).tolist()
    ['smile']
    """

    def __init__(self, n_iter: int = 3, space: str = "grassmann") -> None:
        self.n_iter = n_iter
        self.space = space

    def fit(self, X: Sequence[ArrayLike], y: ArrayLike) -> Self:
        """Learn the labels `y` of clips, each of (frames, m, k) landmarks."""
        class_indices = self._fit_classes(y, len(X))
        size = as_landmarks(X[0], "frames", "m", "k").shape[1:]
        self._fit_mean(np.stack([as_landmarks(sequence, "frames", *size)[0] for sequence in X]))
        templates = [
            self._template([self._curve(X[row]) for row in np.flatnonzero(class_indices == index).tolist()])
            for index in range(len(self.classes_))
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
