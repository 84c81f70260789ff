"""What the estimators on landmarks share.

Each keeps what it learns as plain arrays, in attributes that end in `_`, and predicts from those alone.
scikit-learn's solvers serve only in `fit`, so a saved model does not depend on their version.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mien.arrays import Floats, Integers
from mien.learn.spaces import SPACES, Space

BLOCK = 1_000  # faces that are worked on at once
_CENTRE_SAMPLE = 10_000  # faces; more would move the mean by about a hundredth of their spread


class ShapeEstimator(BaseEstimator):
    """An estimator that works in the `space` "grassmann" or "procrustes", about the face `mean_`."""

    space: str
    mean_: Floats

    @property
    def _space(self) -> Space:
        if self.space not in SPACES:
            raise ValueError(f"expected space to be {' or '.join(map(repr, SPACES))}, got {self.space!r}.")
        return SPACES[self.space]

    def _fit_mean(self, landmarks: Floats) -> None:
        self.mean_ = self._space.centre(evenly(landmarks, _CENTRE_SAMPLE))

    def _checked(self, X: ArrayLike, *axes: str | int) -> Floats:
        """Return landmarks of the size that `fit` saw."""
        check_is_fitted(self)
        return as_landmarks(X, *axes, *self.mean_.shape)

    def _points(self, X: ArrayLike) -> Floats:
        return self._space.points(self._checked(X, "n"), self.mean_)

    def _tangents(self, X: ArrayLike) -> Floats:
        """Return the (n, mk) velocities from the mean face."""
        landmarks = self._checked(X, "n")
        tangents = in_blocks(lambda block: self._space.log(self.mean_, self._points(block)), landmarks)
        return tangents.reshape(len(landmarks), -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class Classifier(ClassifierMixin):
    """A classifier that gives each class a score, and takes the highest."""

    classes_: NDArray[Any]

    def class_scores(self, X: Any) -> Floats:
        """Return (n, classes) scores."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Floats:
        """Return the scores or, for two classes, the lead of the second."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest label of each example in `X`, which is shaped as for `fit`."""
        best = self.class_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _fit_classes(self, y: ArrayLike, count: int) -> Integers:
        """Return each label's index in `classes_`."""
        labels = column_or_1d(y)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(labels) != count:
            raise ValueError(f"expected a label for each of {count} examples, got {len(labels)}.")
        if len(self.classes_) < 2:
            raise ValueError(f"expected at least 2 classes, got {len(self.classes_)}.")
        return class_indices


class LikelihoodClassifier(Classifier):
    """A classifier whose scores are log probabilities, up to a constant."""

    def predict_proba(self, X: Any) -> Floats:
        """Return the (n, classes) probabilities, in the order of `classes_`."""
        return np.asarray(softmax(self.class_scores(X), axis=1))


def as_landmarks(X: ArrayLike, *axes: str | int) -> Floats:
    """Return `X` as an array of these `axes`. A number is a size, and a name stands for any size."""
    array = np.asarray(X)
    fits = (isinstance(axis, str) or axis == size for axis, size in zip(axes, array.shape, strict=True))
    if array.ndim != len(axes) or not all(fits) or not array.size:
        raise ValueError(f"expected landmarks of shape ({', '.join(map(str, axes))}), got {array.shape}.")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def in_blocks(function: Callable[[Any], NDArray[Any]], rows: NDArray[Any], size: int = BLOCK) -> NDArray[Any]:
    """Return `function(rows)`, worked out `size` rows at a time so that its temporaries stay small."""
    first = function(rows[:size])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, len(rows), size):
        result[start : start + size] = function(rows[start : start + size])
    return result


def evenly(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """Return at most `most` of the `rows`, spread from the first to the last."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).round().astype(int)]


def at_random(count: int, most: int) -> Integers:
    """Return at most `most` of `count` rows, in order, and the same ones every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
