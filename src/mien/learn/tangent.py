"""Linear models in the tangent space at the mean face."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from mien.arrays import Floats
from mien.learn.base import LikelihoodClassifier, ShapeEstimator, as_landmarks
from mien.learn.linear import discriminant
from mien.learn.spaces import centred


class TangentSpace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ShapeEstimator):
    """Turn (n, m, k) landmarks into (n, mk) vectors: their velocities from the mean face.

    Parameters
    ----------
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Attributes
    ----------
    mean_ : ndarray of shape (m, k)
        The Karcher mean of the training faces.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> mien.learn.TangentSpace().fit_transform(faces).shape
    (30, 136)
    """

    def __init__(self, space: str = "grassmann") -> None:
        self.space = space

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the mean shape of (n, m, k) landmarks."""
        self.mean_ = self._space.centre(as_landmarks(X, "n", "m", "k"))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return the velocities from the mean shape to (n, m, k) landmarks, one to a row."""
        return self._tangents(X)

    @property
    def _n_features_out(self) -> int:
        return self.mean_.size

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Return the (n, m, k) shapes that the vectors lead to. They have no camera."""
        check_is_fitted(self)
        return self._space.exp(self.mean_, np.reshape(X, (len(np.asarray(X)), *self.mean_.shape)))


class PGA(TangentSpace):
    """Principal geodesic analysis (Fletcher et al. 2004) of (n, m, k) landmarks.

    Parameters
    ----------
    n_components
        A number of components, a share of the variance, or None for all.
    space
        "grassmann", or "procrustes" for the usual PCA.

    Attributes
    ----------
    mean_ : ndarray of shape (m, k)
        The Karcher mean of the training faces.
    components_ : ndarray of shape (n_components, m, k)
        The principal directions, as velocities at the mean.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each, and its share of the whole.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> list(mien.learn.PGA(2).set_output(transform="pandas").fit_transform(faces).columns)
    ['pga0', 'pga1']
    """

    def __init__(self, n_components: int | float | None = None, space: str = "grassmann") -> None:
        self.n_components = n_components
        self.space = space

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the mean shape and the principal geodesics of (n, m, k) landmarks."""
        tangents = super().fit(X)._tangents(X)
        solver = "covariance_eigh" if len(tangents) > tangents.shape[1] else "full"
        pca = PCA(self.n_components, copy=False, svd_solver=solver).fit(tangents)
        self.components_: Floats = pca.components_.reshape(-1, *self.mean_.shape)
        self.explained_variance_: Floats = pca.explained_variance_
        self.explained_variance_ratio_: Floats = pca.explained_variance_ratio_
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return the (n, components) scores of (n, m, k) landmarks."""
        return self._tangents(X) @ self.components_.reshape(-1, self.mean_.size).T

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Return the (n, m, k) shapes of these coordinates. `denoise` also gives them back their camera."""
        check_is_fitted(self)
        return super().inverse_transform(np.tensordot(np.asarray(X), self.components_, 1))

    def denoise(self, X: ArrayLike) -> Floats:
        """Return the landmarks as the kept components see them, in the coordinates of `X`."""
        landmarks = self._checked(X, "n")
        offsets = centred(landmarks)
        return landmarks - offsets + self._space.restore(self.inverse_transform(self.transform(X)), offsets)


class GrassmannLDA(LikelihoodClassifier, ShapeEstimator):
    """Linear discriminant analysis of (n, m, k) landmarks, in the tangent space at their mean.

    Parameters
    ----------
    shrinkage
        How far to draw the covariance toward a sphere, from 0 to 1. "auto" is Ledoit and Wolf's choice.
    space
        "grassmann", or "procrustes" for the Euclidean baseline.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.normal(size=(68, 2)) + 0.01 * rng.normal(size=(30, 68, 2))
    >>> faces[15:, 48:, 1] += 0.2
    >>> labels = ["rest"] * 15 + ["smile"] * 15
    >>> mien.learn.GrassmannLDA().fit(faces[::2], labels[::2]).predict(faces[[1, 29]]).tolist()
    ['rest', 'smile']
    """

    def __init__(self, shrinkage: float | str = "auto", space: str = "grassmann") -> None:
        self.shrinkage = shrinkage
        self.space = space

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the labels `y` of (n, m, k) landmarks."""
        landmarks = as_landmarks(X, "n", "m", "k")
        class_indices = self._fit_classes(y, len(landmarks))
        self._fit_mean(landmarks)
        self.coef_, self.intercept_ = discriminant(landmarks, class_indices, self.shrinkage, self._tangents)
        return self

    def class_scores(self, X: ArrayLike) -> Floats:
        return self._tangents(X) @ self.coef_.T + self.intercept_
