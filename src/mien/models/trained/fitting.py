"""Fitting a model to a set of examples, and to nothing else."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from mien.arrays import Floats, Integers
from mien.errors import InputError
from mien.io.cores import map_ahead
from mien.learn.base import at_random
from mien.models.trained.examples import Dataset, Evidence, Examples, Representation
from mien.models.trained.features import Reference
from mien.models.trained.members import Member, members_of, method_for
from mien.models.trained.model import TrainedModel, views

Trial = tuple[Integers, Integers]  # the rows to learn from, and the rows to score

_INNER_FOLDS = 5
_L2_PENALTY = 1.0  # on a squared weight, in nats. It spreads the weight, and bounds the certainty
_TRIAL_EXAMPLES = 3_000  # on which the members are compared
_SHARED_BYTES = 2**28  # of features, among the fits that run at once
_USUAL_PERCENTILES = (2, 98)
_VIEW_MARGIN = 5.0  # degrees beyond the training's poses, within which a view is still usual


def fit(dataset: Dataset, method: str, name: str, threads: int = 1) -> TrainedModel:
    """Return a model whose members are weighed by cross-validation, by subject, inside `dataset`."""
    representation, examples = dataset.representation, dataset.examples
    method = method_for(representation.layout, method)
    labels, class_indices = np.unique(dataset.labels, return_inverse=True)
    reference, trials = Reference.from_examples(representation, examples), _trials(dataset, class_indices)
    try_member = partial(_tried, dataset, reference, class_indices, trials)
    tried = map_ahead(try_member, _members(dataset, method), threads_for(examples, threads))
    members, scores = zip(*tried, strict=True)
    tested = np.concatenate([class_indices[test] for _, test in trials])
    lengths = [len(clip) for clip in examples.clips or ()]
    return TrainedModel(
        name=name,
        method=method,
        labels=tuple(labels.tolist()),
        representation=representation,
        reference=reference,
        members=members,
        weights=_weights(members, np.stack(scores), tested),
        shape_weights=_weights(members, np.stack(scores), tested, skin=False),
        usual_views=_usual_views(representation, examples),
        clip_frames=(int(np.median(lengths)), max(lengths)) if lengths else None,
        given_neutrals=dataset.given_neutrals,
    )


def threads_for(examples: Examples, most: int) -> int:
    """Return how many fits may run at once. Each holds features as large as the examples."""
    return max(1, min(most, _SHARED_BYTES // examples.apexes.nbytes))


def _members(dataset: Dataset, method: str) -> list[Member]:
    if members := members_of(method, dataset.representation, dataset.examples.evidence):
        return members
    possible = members_of(method, dataset.representation, Evidence.CLIP)
    need = (
        f"{possible[0].needs.plural}, and found {dataset.examples.evidence.plural}"
        if possible
        else "faces in a layout that the default model reads"
    )
    raise InputError(dataset.manifest, f"the method {method} needs {need}.")


def _trials(dataset: Dataset, class_indices: Integers) -> list[Trial]:
    """Return the folds that leave every class something to learn from."""
    rows = at_random(len(class_indices), _TRIAL_EXAMPLES)
    rows = np.union1d(rows, np.unique(class_indices, return_index=True)[1])
    folds = folds_by_subject(dataset.subjects[rows], class_indices[rows], _INNER_FOLDS)
    trials = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
    trials = [
        (train, test)
        for train, test in trials
        if len(train) > len(set(class_indices[train])) > class_indices.max()
    ]
    return trials or [(rows, rows)]  # too few subjects to hold one out


def _tried(
    dataset: Dataset, reference: Reference, class_indices: Integers, trials: list[Trial], member: Member
) -> tuple[Member, Floats]:
    """Return the member fitted to all examples, and the scores that it gave in the trials."""
    features, subjects = (
        member.describe(dataset.representation, reference, dataset.examples),
        dataset.subjects,
    )
    try:
        scores = np.concatenate(
            [
                member.fitted(features[train], class_indices[train], subjects[train]).scores(features[test])
                for train, test in trials
            ]
        )
        scale = float(np.sqrt(np.mean(scores**2))) or 1.0
        return replace(member.fitted(features, class_indices, subjects), scale=scale), scores / scale
    except ValueError as error:
        raise InputError(dataset.manifest, f"{member} cannot learn from these examples: {error}") from error


def _weights(
    members: tuple[Member, ...], scores: Floats, class_indices: Integers, skin: bool = True
) -> Floats:
    """Weigh the members anew for each kind of evidence, at a strange view and at a usual one."""
    most = max(member.needs for member in members)
    weights = np.zeros((most + 1, 2, len(members)))
    can_lift = any(member.lifted for member in members)
    for evidence, usual in product(range(most + 1), range(2)):
        fit_for_it = [m.needs <= evidence and (bool(usual) or m.lifted or not can_lift) for m in members]
        fit_for_it = [
            fits and (skin or not m.needs_skin) for fits, m in zip(fit_for_it, members, strict=True)
        ]
        if any(fit_for_it):
            weights[evidence, usual, fit_for_it] = weigh(scores[fit_for_it], class_indices)
    return weights


def _usual_views(representation: Representation, examples: Examples) -> Floats:
    least, greatest = np.percentile(
        np.concatenate(views(representation, examples)), _USUAL_PERCENTILES, axis=0
    ).reshape(2, -1)
    return np.stack([least - _VIEW_MARGIN, greatest + _VIEW_MARGIN])


def folds_by_subject(subjects: NDArray[Any], labels: NDArray[Any], count: int) -> Integers:
    """Return a fold for each example: one for all of a subject's, with each label spread over the folds."""
    names, people = np.unique(subjects, return_inverse=True)
    classes, class_indices = np.unique(labels, return_inverse=True)
    shares = np.zeros((len(names), len(classes)))
    np.add.at(shares, (people, class_indices), 1)
    shares /= shares.sum(axis=0)
    filled, folds = np.zeros((min(count, len(names)), len(classes))), np.empty(len(names), int)
    for person in np.argsort(-shares.max(axis=1), kind="stable"):
        folds[person] = (filled @ (shares[person] + np.finfo(np.float32).eps)).argmin()
        filled[folds[person]] += shares[person]
    return folds[people]


def weigh(scores: Floats, class_indices: Integers) -> Floats:
    """Return the weights, none negative, under which (members, n, classes) scores best predict the classes.

    The softmax of the weighted sum is then calibrated as well. A member that adds nothing gets zero.
    """
    truth = np.eye(scores.shape[2])[class_indices]

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slope = np.tensordot(scores, np.exp(logs) - truth, 2) + 2 * _L2_PENALTY * weights
        return -np.vdot(truth, logs) + _L2_PENALTY * weights @ weights, slope

    result = minimize(loss, np.ones(len(scores)) / len(scores), jac=True, bounds=[(0, None)] * len(scores))
    return np.asarray(result.x)
