"""Linear rules on plain vectors, each as (classes, d) weights and (classes,) offsets."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance
from sklearn.svm import LinearSVC
from sklearn.utils import gen_batches

from mien.arrays import Floats, Integers
from mien.learn.base import BLOCK, LikelihoodClassifier, evenly, in_blocks

_SHRINKAGE_SAMPLE = 20_000  # examples; by then the shrinkage is close to none
_LEAST_SHRINKAGE = 1e-6  # tangents fill only a part of their array, so their own covariance is singular


def discriminant(
    examples: Floats,
    class_indices: Integers,
    shrinkage: float | str,
    to_vectors: Callable[[Floats], Floats] = np.asarray,
) -> tuple[Floats, Floats]:
    """Return the rule of linear discriminant analysis, for classes numbered from 0.

    The examples' vectors, which must lie about the origin, are made a block at a time and not kept.
    """
    size, counts = to_vectors(examples[:1]).shape[1], np.bincount(class_indices)
    if len(examples) < size:
        # The rule lies in the span of the examples, so the covariance need be no larger than their number.
        span = np.linalg.qr((vectors := to_vectors(examples)).T)[0]
        weights, offsets = discriminant(vectors @ span, class_indices, shrinkage)
        return weights @ span.T, offsets
    if len(examples) <= len(counts):
        raise ValueError(f"expected more examples than the {len(counts)} classes, got {len(examples)}.")
    means, covariance = np.zeros((len(counts), size)), np.zeros((size, size))
    for rows in gen_batches(len(examples), BLOCK):
        vectors = to_vectors(examples[rows]).astype(float, copy=False)
        means += np.eye(len(counts))[class_indices[rows]].T @ vectors / counts[:, None]
        covariance += vectors.T @ vectors / len(examples)
    priors = counts / len(examples)
    covariance -= means.T * priors @ means
    if shrinkage == "auto":
        # The "auto" of scikit-learn's LDA scales each coordinate first, which blows up the stillest points.
        sample = in_blocks(
            lambda rows: to_vectors(examples[rows]) - means[class_indices[rows]],
            evenly(np.arange(len(examples)), _SHRINKAGE_SAMPLE),
        )
        shrinkage = ledoit_wolf_shrinkage(sample, assume_centered=True)
    if isinstance(shrinkage, str) or not 0 <= shrinkage <= 1:
        raise ValueError(f"expected shrinkage to be 'auto' or from 0 to 1, got {shrinkage!r}.")
    weights = np.linalg.lstsq(shrunk_covariance(covariance, max(shrinkage, _LEAST_SHRINKAGE)), means.T)[0].T
    offsets = np.log(priors) - (weights * means).sum(axis=1) / 2
    return weights - weights.mean(axis=0), offsets - offsets.mean()


def svm(vectors: Floats, class_indices: Integers, C: float) -> tuple[Floats, Floats]:
    """Return the rule of a support vector machine for each class against the rest."""
    solver = LinearSVC(C=C, dual=False).fit(vectors, class_indices)
    if len(solver.classes_) == 2:  # scikit-learn then keeps only the difference
        return np.vstack([-solver.coef_, solver.coef_]) / 2, np.r_[-solver.intercept_, solver.intercept_] / 2
    return solver.coef_, solver.intercept_


class ScaledLDA(LikelihoodClassifier, BaseEstimator):
    """Linear discriminant analysis of (n, d) measures in mixed units, each scaled to the same spread."""

    def __init__(self, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Floats, y: ArrayLike) -> Self:
        class_indices = self._fit_classes(y, len(X))
        centre, spread = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
        spread[spread <= np.finfo(np.float32).eps * np.abs(centre)] = np.inf  # a constant says nothing
        weights, offsets = discriminant(
            X, class_indices, self.shrinkage, lambda rows: (rows - centre) / spread
        )
        self.coef_ = weights / spread
        self.intercept_ = offsets - self.coef_ @ centre
        return self

    def class_scores(self, X: Floats) -> Floats:
        return np.asarray(X @ self.coef_.T + self.intercept_)
