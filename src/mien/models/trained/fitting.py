"""Fitting a model to a set of examples, and to nothing else."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from mien.arrays import Floats, Integers
from mien.errors import InputError
from mien.learn.base import at_random
from mien.models.trained.coding import Coder
from mien.models.trained.dataset import Dataset
from mien.models.trained.examples import Evidence, Examples
from mien.models.trained.features import Reference
from mien.models.trained.members import Member, members_of, method_for
from mien.models.trained.model import TrainedModel, views
from mien.models.trained.weighing import folds_by_subject, weigh

Trial = tuple[Integers, Integers]  # the rows to learn from, and the rows to score

_INNER_FOLDS = 5
_TRIAL_EXAMPLES = 3_000  # on which the members are compared
_USUAL_PERCENTILES = (2, 98)
_VIEW_MARGIN = 5.0  # degrees beyond the training's poses, within which a view is still usual


def fit(dataset: Dataset, method: str, name: str, threads: int = 1) -> TrainedModel:
    """Return a model whose members are weighed by cross-validation, by subject, inside `dataset`."""
    coder, examples = dataset.coder, dataset.examples
    method = method_for(coder.layout, method)
    labels, places = np.unique(dataset.labels, return_inverse=True)
    reference, trials = Reference.of(coder, examples), _trials(dataset, places)
    with ThreadPoolExecutor(threads) as pool:
        tried = pool.map(partial(_tried, dataset, reference, places, trials), _members(dataset, method))
        members, scores = zip(*tried, strict=True)
    tested = np.concatenate([places[test] for _, test in trials])
    lengths = [len(clip) for clip in examples.clips or ()]
    return TrainedModel(
        name=name,
        method=method,
        labels=tuple(labels.tolist()),
        coder=coder,
        reference=reference,
        members=members,
        weights=_weights(members, np.stack(scores), tested),
        usual_views=_usual_views(coder, examples),
        clip_frames=(int(np.median(lengths)), max(lengths)) if lengths else None,
        given_neutrals=dataset.given_neutrals,
    )


def _members(dataset: Dataset, method: str) -> list[Member]:
    if members := members_of(method, dataset.coder, dataset.examples.evidence):
        return members
    possible = members_of(method, dataset.coder, Evidence.CLIP)
    need = (
        f"{possible[0].needs.plural}, and found {dataset.examples.evidence.plural}"
        if possible
        else "faces in a layout that the default model reads"
    )
    raise InputError(dataset.manifest, f"the method {method} needs {need}.")


def _trials(dataset: Dataset, places: Integers) -> list[Trial]:
    """Return the folds that leave every class something to learn from."""
    rows = at_random(len(places), _TRIAL_EXAMPLES)
    rows = np.union1d(rows, np.unique(places, return_index=True)[1])
    folds = folds_by_subject(dataset.subjects[rows], places[rows], _INNER_FOLDS)
    trials = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
    trials = [(train, test) for train, test in trials if len(train) > len(set(places[train])) > places.max()]
    return trials or [(rows, rows)]  # too few subjects to hold one out


def _tried(
    dataset: Dataset, reference: Reference, places: Integers, trials: list[Trial], member: Member
) -> tuple[Member, Floats]:
    """Return the member fitted to all examples, and the scores that it gave in the trials."""
    features, subjects = member.describe(dataset.coder, reference, dataset.examples), dataset.subjects
    try:
        scores = np.concatenate(
            [
                member.fitted(features[train], places[train], subjects[train]).scores(features[test])
                for train, test in trials
            ]
        )
        scale = float(np.sqrt(np.mean(scores**2))) or 1.0
        return replace(member.fitted(features, places, subjects), scale=scale), scores / scale
    except ValueError as error:
        raise InputError(dataset.manifest, f"{member} cannot learn from these examples: {error}") from error


def _weights(members: tuple[Member, ...], scores: Floats, places: Integers) -> Floats:
    """Weigh the members anew for each kind of evidence, at a strange view and at a usual one."""
    most = max(member.needs for member in members)
    weights = np.zeros((most + 1, 2, len(members)))
    can_lift = any(member.lifted for member in members)
    for evidence, usual in product(range(most + 1), range(2)):
        fit_for_it = [m.needs <= evidence and (bool(usual) or m.lifted or not can_lift) for m in members]
        if any(fit_for_it):
            weights[evidence, usual, fit_for_it] = weigh(scores[fit_for_it], places)
    return weights


def _usual_views(coder: Coder, examples: Examples) -> Floats:
    least, greatest = np.percentile(
        np.concatenate(views(coder, examples)), _USUAL_PERCENTILES, axis=0
    ).reshape(2, -1)
    return np.stack([least - _VIEW_MARGIN, greatest + _VIEW_MARGIN])
