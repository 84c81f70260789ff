"""Linear rules on plain vectors, each as (classes, d) weights and (classes,) offsets."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC

from mien.arrays import Floats, Integers
from mien.learn.base import LikelihoodClassifier, evenly

_SHRINKAGE_SAMPLE = 20_000  # examples; by then the shrinkage is close to none
_LEAST_SHRINKAGE = 1e-6  # tangents fill only a part of their array, so their own covariance is singular


def discriminant(vectors: Floats, places: Integers, shrinkage: float | str) -> tuple[Floats, Floats]:
    """Return the rule of linear discriminant analysis, for classes numbered from 0."""
    if len(vectors) < vectors.shape[1]:
        # The rule lies in the span of the examples, so the covariance need be no larger than their number.
        span = np.linalg.qr(vectors.T)[0]
        weights, offsets = discriminant(vectors @ span, places, shrinkage)
        return weights @ span.T, offsets
    if shrinkage == "auto":
        # scikit-learn's own "auto" scales each coordinate first, which would blow up the stillest points.
        means = np.stack([vectors[places == place].mean(axis=0) for place in range(places.max() + 1)])
        rows = evenly(np.arange(len(vectors)), _SHRINKAGE_SAMPLE)
        shrinkage = ledoit_wolf_shrinkage(vectors[rows] - means[places[rows]], assume_centered=True)
    if isinstance(shrinkage, str) or not 0 <= shrinkage <= 1:
        raise ValueError(f"expected shrinkage to be 'auto' or from 0 to 1, got {shrinkage!r}.")
    solver = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=max(shrinkage, _LEAST_SHRINKAGE))
    return _rule(solver.fit(vectors, places))


def widest_margin(vectors: Floats, places: Integers, C: float) -> tuple[Floats, Floats]:
    """Return the rule of a support vector machine for each class against the rest."""
    return _rule(LinearSVC(C=C, dual=False).fit(vectors, places))


def _rule(solver: Any) -> tuple[Floats, Floats]:
    if len(solver.classes_) == 2:  # scikit-learn then keeps only the difference
        return np.vstack([-solver.coef_, solver.coef_]) / 2, np.r_[-solver.intercept_, solver.intercept_] / 2
    return solver.coef_, solver.intercept_


class ScaledLDA(LikelihoodClassifier, BaseEstimator):
    """Linear discriminant analysis of (n, d) measures in mixed units, each scaled to the same spread."""

    def __init__(self, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Floats, y: ArrayLike) -> Self:
        places = self._fit_classes(y, len(X))
        centre, spread = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
        spread[spread <= np.finfo(np.float32).eps * np.abs(centre)] = np.inf  # a constant says nothing
        weights, offsets = discriminant((X - centre) / spread, places, self.shrinkage)
        self.coef_ = weights / spread
        self.intercept_ = offsets - self.coef_ @ centre
        return self

    def class_scores(self, X: Floats) -> Floats:
        return np.asarray(X @ self.coef_.T + self.intercept_)
