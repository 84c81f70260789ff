"""Choosing among classifiers by cross-validation: each gets the weight that its held-out scores earn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from mien.arrays import Floats, Integers

_RESTRAINT = 1.0  # the penalty on a squared weight, in nats. It spreads the weight, and bounds the certainty


def folds_by_subject(subjects: NDArray[Any], labels: NDArray[Any], count: int) -> Integers:
    """Return a fold for each example: one for all of a subject's, with each label spread over the folds."""
    names, people = np.unique(subjects, return_inverse=True)
    classes, places = np.unique(labels, return_inverse=True)
    shares = np.zeros((len(names), len(classes)))
    np.add.at(shares, (people, places), 1)
    shares /= shares.sum(axis=0)
    filled, folds = np.zeros((min(count, len(names)), len(classes))), np.empty(len(names), int)
    for person in np.argsort(-shares.max(axis=1), kind="stable"):
        folds[person] = (filled @ (shares[person] + np.finfo(np.float32).eps)).argmin()
        filled[folds[person]] += shares[person]
    return folds[people]


def weigh(scores: Floats, places: Integers) -> Floats:
    """Return the weights, none negative, under which (members, n, classes) scores best foretell the classes.

    The softmax of the weighted sum is then calibrated as well. A member that adds nothing gets zero.
    """
    truth = np.eye(scores.shape[2])[places]

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slope = np.tensordot(scores, np.exp(logs) - truth, 2) + 2 * _RESTRAINT * weights
        return -np.vdot(truth, logs) + _RESTRAINT * weights @ weights, slope

    result = minimize(loss, np.ones(len(scores)) / len(scores), jac=True, bounds=[(0, None)] * len(scores))
    return np.asarray(result.x)
