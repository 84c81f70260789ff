"""Classifiers on the projection kernel (Hamm and Lee 2008), in memory that grows only with the data.

The kernel is taken against anchors, and its principal components are the features of a linear rule.
While every training face is an anchor that is exact. Beyond, it is Nyström's low-rank approximation.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mien.arrays import Floats, Integers
from mien.learn.base import (
    Classifier,
    LikelihoodClassifier,
    ShapeEstimator,
    as_landmarks,
    at_random,
    in_blocks,
)
from mien.learn.linear import discriminant, svm

_MAX_FEATURES = 8_000_000  # numbers in the training features; the solvers need up to 24 bytes for each
_MIN_RANK = 50
_NOISE = 1e-9  # of the greatest eigenvalue


class _KernelClassifier(Classifier, ShapeEstimator):
    gamma: float | None
    n_anchors: int

    def _solve(self, features: Floats, class_indices: Integers) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the labels `y` of (n, m, k) landmarks."""
        landmarks = as_landmarks(X, "n", "m", "k")
        class_indices = self._fit_classes(y, len(landmarks))
        self._fit_mean(landmarks)
        anchors = landmarks[at_random(len(landmarks), self.n_anchors)]
        self.anchors_ = self._points(anchors)
        self.spread_ = np.mean(self._chords(self.anchors_))
        if not self.spread_ > np.finfo(float).eps ** 0.75:
            raise ValueError("expected faces that differ, but all have the same shape.")
        gram = self._kernel(self.anchors_)
        axes = _principal_axes(gram, max(_MIN_RANK, _MAX_FEATURES // len(landmarks)))
        origin = gram.mean(axis=0) @ axes
        features = self._kernel_times(landmarks, axes)
        features -= origin
        weights, offsets = self._solve(features, class_indices)
        self.dual_coef_, self.intercept_ = weights @ axes.T, offsets - weights @ origin
        return self

    def class_scores(self, X: ArrayLike) -> Floats:
        return np.asarray(self._kernel_times(self._checked(X, "n"), self.dual_coef_.T) + self.intercept_)

    def _chords(self, points: Floats) -> Floats:
        """Return the squared distances to the anchors in the kernel's space, where all have one length."""
        return 2 * (float(np.vdot(points[0], points[0])) - self._space.kernel(points, self.anchors_))

    def _kernel(self, points: Floats) -> Floats:
        """The kernel less a constant, in units of the anchors' spread, so that C and gamma need no units."""
        chords = self._chords(points) / self.spread_
        return -chords if self.gamma is None else np.exp(-self.gamma * chords) / self.gamma

    def _kernel_times(self, landmarks: Floats, matrix: Floats) -> Floats:
        return in_blocks(lambda block: self._kernel(self._points(block)) @ matrix, landmarks)


def _principal_axes(gram: Floats, rank: int) -> Floats:
    """Return the matrix that takes kernels against the anchors to their kernel principal components."""
    values, vectors = np.linalg.eigh(gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean())
    kept = np.flatnonzero(values > _NOISE * values[-1])[-rank:]
    axes = vectors[:, kept] / np.sqrt(values[kept])
    return np.asarray(axes - axes.mean(axis=0))


class KernelLDA(LikelihoodClassifier, _KernelClassifier):
    """Discriminant analysis of (n, m, k) landmarks on the projection kernel.

    Parameters
    ----------
    shrinkage
        How far to draw the covariance toward a sphere, from 0 to 1. "auto" is Ledoit and Wolf's choice.
    gamma
        A number takes the Gaussian of the kernel instead, which is exp(−gamma) at the faces' mean distance.
    n_anchors
        The most training faces to keep.
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> faces[15:, 48:, 1] += 0.2
    >>> labels = ["rest"] * 15 + ["smile"] * 15
    >>> mien.learn.KernelLDA().fit(faces[::2], labels[::2]).predict(faces[[1, 29]]).tolist()
    ['rest', 'smile']
    """

    def __init__(
        self,
        shrinkage: float | str = "auto",
        gamma: float | None = None,
        n_anchors: int = 1000,
        space: str = "grassmann",
    ) -> None:
        self.shrinkage = shrinkage
        self.gamma = gamma
        self.n_anchors = n_anchors
        self.space = space

    def _solve(self, features: Floats, class_indices: Integers) -> tuple[Floats, Floats]:
        return discriminant(features, class_indices, self.shrinkage)


class GrassmannSVC(_KernelClassifier):
    """Support vector machines for (n, m, k) landmarks on the projection kernel, one for each class.

    Parameters
    ----------
    C
        The penalty on errors. A smaller one makes the margin softer.
    gamma
        A number takes the Gaussian of the kernel instead, which is exp(−gamma) at the faces' mean distance.
    n_anchors
        The most training faces to keep.
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> faces[15:, 48:, 1] += 0.2
    >>> labels = ["rest"] * 15 + ["smile"] * 15
    >>> mien.learn.GrassmannSVC().fit(faces[::2], labels[::2]).predict(faces[[1, 29]]).tolist()
    ['rest', 'smile']
    """

    def __init__(
        self, C: float = 3.0, gamma: float | None = None, n_anchors: int = 1000, space: str = "grassmann"
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.n_anchors = n_anchors
        self.space = space

    def _solve(self, features: Floats, class_indices: Integers) -> tuple[Floats, Floats]:
        return svm(features, class_indices, self.C)
