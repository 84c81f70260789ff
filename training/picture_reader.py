"""Fitting the reader of shape and skin together, alone and against a neutral.

No real angry, sad or frightened face in the training data comes with its neutral. So FER+'s faces are given
imagined ones, which keep much of how the face differs from the average face of its expression.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mien.arrays import Floats, Integers
from mien.faces.facs import EXPRESSIONS, MAX_INTENSITY, UNIT_REGIONS, UNITS
from training.cache import Arrays
from training.examples import blended
from training.expressions import intensities
from training.fitting import (
    GAZE_UNIT,
    cross_entropy,
    huber,
    minimise,
    unit_reflection,
    where_known,
)
from training.labels import ferplus_classes, rendered_classes, typical_units, visibility
from training.mirror import MirrorNetwork, flips
from training.photos import COPIES, PLAIN, SPOILT, TURNED, VIEWS
from training.recipe import ReaderRecipe
from training.renders import ACTS_PER_SCENE, draw_pairs, passing
from training.skin_fitting import Pictures
from training.skin_network import EMBEDDING

_HAPPINESS = EXPRESSIONS.index("happiness")
_SMILES = 1.5, 3.2, 4.2  # the AU12 of the faintest of London's smiles, the usual and the broadest


@dataclass(frozen=True)
class Pairs:
    """Codes of faces and of their neutrals, with what should be read. NaN marks what is not known."""

    faces: Floats
    neutrals: Floats
    classes: Floats  # (n, len(EXPRESSIONS)), times the example's weight
    units: Floats  # (n, len(UNITS)), 0 to 5
    unit_weights: Floats  # (n, 1)
    gaze: Floats  # (n, 2), degrees


class Supply:
    """An endless supply of pairs. Each record of the `pictures` has a `code`, NaN if it has no face."""

    def __init__(self, pictures: Pictures, recipe: ReaderRecipe) -> None:
        self.recipe = recipe
        self._prepare_web(pictures.ferplus)
        self._prepare_renders(pictures.renders)
        london = pictures.london["code"].reshape(-1, len(VIEWS), 2, COPIES, self.web.shape[1])[:, :3]
        self.london = np.where(np.isnan(london), np.nanmean(london, axis=3, keepdims=True), london)
        # Nobody coded these smiles. Each is taken to be present, and as strong as it is large.
        smiles = np.diff(self.london.mean(axis=3), axis=2).mean(axis=(1, 2))
        sizes = smiles @ smiles.mean(axis=0)
        self.smiles = np.interp(sizes, [0, np.median(sizes), sizes.max()], _SMILES)
        everyday = pictures.fairface
        plain = np.searchsorted(everyday["photo"], everyday["photo"])
        clear = np.isin(everyday["way"], [PLAIN, SPOILT, TURNED]) & np.isfinite(
            everyday["code"] + everyday["code"][plain]
        ).all(axis=1)
        self.everyday, self.everyday_plain = everyday["code"][clear], everyday["code"][plain[clear]]
        guesses = np.hstack([self.everyday_plain, np.ones((clear.sum(), 1))]) @ self._to_votes
        self.calm = np.flatnonzero(guesses[:, 0] > 0.55)

    def _prepare_web(self, web: Arrays) -> None:
        plain = np.searchsorted(web["photo"], web["photo"])
        rows = np.isin(web["way"], [PLAIN, TURNED]) & np.isfinite(web["code"] + web["code"][plain]).all(
            axis=1
        )
        self.web, self.web_plain = web["code"][rows], web["code"][plain[rows]]
        self.votes, first = (classes[web["photo"][rows]] for classes in ferplus_classes("train"))
        self.web_classes = self.votes + self.recipe.first_label * (first - self.votes)
        self.web_units = typical_units(self.votes)
        chances = np.where(web["way"][rows] == PLAIN, 1, 0.5)
        chances /= np.bincount(web["photo"][rows], chances)[web["photo"][rows]]
        chances *= self.votes @ (chances @ self.votes) ** -self.recipe.balance
        self.web_chances = np.cumsum(chances) / chances.sum()
        self.means = np.linalg.lstsq(self.votes, self.web_plain)[0]
        self.own = self.web_plain - self.votes @ self.means
        self.resting = np.flatnonzero(self.votes[:, 0] > 0.6)
        self._to_votes = np.linalg.lstsq(np.hstack([self.web, np.ones((len(self.web), 1))]), self.votes)[0]

    def _prepare_renders(self, renders: Arrays) -> None:
        self.renders, hidden = renders["code"], visibility(renders["hidden"]) < 0.5
        units = intensities(renders["strengths"], renders["lip_gap"])
        classes = rendered_classes(renders["label"], renders["intensity"], self.recipe.faintest)
        self.classes = np.where(hidden.any(axis=1, keepdims=True), np.nan, classes)
        self.units = np.where(hidden[:, list(UNIT_REGIONS)], np.nan, units)
        self.gaze = np.where(hidden[:, 1:2] | (units[:, [UNITS.index("AU43")]] > 3), np.nan, renders["gaze"])
        self.found = np.isfinite(self.renders[:, 0]) & (abs(renders["pose"][:, :2]) < (64, 42)).all(axis=1)
        self.usable = np.flatnonzero(self.found & self.found[::ACTS_PER_SCENE].repeat(ACTS_PER_SCENE))
        self.yaws = renders["pose"][:, 0]
        slips = self.usable[(passing(renders) & ~hidden.any(axis=1))[self.usable]]
        self.slips = self.renders[slips] - self.renders[slips - slips % ACTS_PER_SCENE]

    def draw(self, rng: np.random.Generator) -> list[Tensor]:
        """Return the fields of a batch of `Pairs`."""
        kinds = self._from_web, self._rendered, self._from_london, self._at_rest
        parts = [
            vars(kind(rng, count)).values() for kind, count in zip(kinds, self.recipe.counts, strict=True)
        ]
        pairs = Pairs(*(np.concatenate(part, dtype=np.float32) for part in zip(*parts, strict=True)))
        slipped = rng.random(len(pairs.faces)) < self.recipe.slip_share
        pairs.neutrals[slipped] += rng.choice(self.slips, slipped.sum())
        return [torch.from_numpy(field) for field in vars(pairs).values()]

    def _from_web(self, rng: np.random.Generator, count: int) -> Pairs:
        rows = np.searchsorted(self.web_chances[:-1], rng.random(count))
        at_rest = self.votes[rows, :1]
        likeness = rng.uniform(0.3 + 0.35 * at_rest, 0.85 + 0.12 * at_rest)
        strangers = self.own[rng.choice(self.resting, count)]
        neutrals = self.means[0] + likeness * self.own[rows] + np.sqrt(1 - likeness**2) * strangers
        # Some expressions are made fainter, and some faces are moved towards a sharp portrait's look.
        fading = (
            rng.uniform(0, self.recipe.fading, (count, 1)) * (rng.random((count, 1)) < 0.4) * (1 - at_rest)
        )
        faces = self.web[rows] - fading * (self.web_plain[rows] - neutrals)
        portraits = self.london[
            rng.integers(len(self.london), size=count), 0, 0, rng.integers(COPIES, size=count)
        ]
        shift = (
            (portraits - self.means[0])
            * rng.random((count, 1))
            * (rng.random((count, 1)) < self.recipe.portrait_share)
        )
        # The skin network has seen these very faces, and is surer of them than it will be of any other.
        doubt = rng.standard_normal((count, EMBEDDING), np.float32) * self.recipe.doubt
        faces[:, -EMBEDDING:] += doubt
        neutrals[:, -EMBEDDING:] += likeness * doubt
        units, weights = self.web_units[rows] * (1 - fading), np.full((count, 1), self.recipe.web_unit_weight)
        return Pairs(
            faces + shift, neutrals + shift, self.web_classes[rows], units, weights, _unknown(count, 2)
        )

    def _rendered(self, rng: np.random.Generator, count: int) -> Pairs:
        rows = rng.choice(self.usable, count)
        resting, others = draw_pairs(rng, rows, self.found)
        # Part of the movements are added to a real face that is seen from about the same side.
        who, copies = rng.integers(len(self.london), size=count), rng.integers(COPIES, size=(2, count))
        real = (rng.random((count, 1)) < self.recipe.mixed_share) * rng.uniform(0.4, 1, (count, 1))
        base = self.london[who, self._view(rows), 0, copies[0]]
        other = self.london[who, self._view(others), 0, np.where(others == resting, *copies)]
        faces = self.renders[rows] + real * (base - self.renders[resting])
        neutrals = self.renders[others] + real * (other - self.renders[others])
        classes = self.classes[rows] * self.recipe.render_weight
        return Pairs(
            faces,
            neutrals,
            classes,
            self.units[rows],
            np.ones((count, 1)),
            np.where(real, np.nan, self.gaze[rows]),
        )

    def _view(self, rows: Integers) -> Integers:
        return np.select([self.yaws[rows] < -22, self.yaws[rows] > 22], [1, 2])

    def _from_london(self, rng: np.random.Generator, count: int) -> Pairs:
        who, other = rng.integers(len(self.london), size=(2, count))
        view, smiling, copies = (
            rng.integers(3, size=count),
            rng.integers(2, size=count),
            rng.integers(COPIES, size=(2, count)),
        )
        neutral_view = np.where(rng.random(count) < 0.7, 0, rng.integers(3, size=count))
        toward = rng.random((count, 1)) * (rng.random((count, 1)) < 0.7)

        shown = partial(blended, self.london, who, other, toward)
        classes = np.eye(len(EXPRESSIONS))[smiling * _HAPPINESS]
        units = np.where(smiling[:, None], np.where(typical_units(classes) < 0.2, 0, np.nan), 0)
        units[:, UNITS.index("AU12")] = smiling * self.smiles[who]
        faces, neutrals = shown(view, smiling, copies[0]), shown(neutral_view, 0, copies[1])
        return Pairs(faces, neutrals, classes, units, np.ones((count, 1)), _unknown(count, 2))

    def _at_rest(self, rng: np.random.Generator, count: int) -> Pairs:
        """Return two pictures of one everyday face. Their lips and lids may be anywhere."""
        rows, classes = rng.choice(self.calm, count), np.eye(len(EXPRESSIONS))[np.zeros(count, int)]
        faces, neutrals = self.everyday[rows], self.everyday_plain[rows]
        return Pairs(
            faces, neutrals, classes, typical_units(classes), np.full((count, 1), 0.5), _unknown(count, 2)
        )


def fit_reader(pictures: Pictures, reflection: Tensor, recipe: ReaderRecipe, seed: int) -> Arrays:
    """Return the weights of the reader, for codes that a mirror changes by this `reflection`."""
    rng, supply = np.random.default_rng(seed), Supply(pictures, recipe)
    torch.manual_seed(seed)
    readings = torch.block_diag(torch.eye(len(EXPRESSIONS)), unit_reflection(), flips([-1, 1]))
    inputs = torch.block_diag(reflection, reflection, torch.eye(2))
    reader = MirrorNetwork(inputs, recipe.hidden, readings, recipe.dropout)
    is_skin = torch.arange(len(reflection)) >= len(reflection) - EMBEDDING

    def loss() -> Tensor:
        faces, neutrals, classes, units, unit_weights, gaze = supply.draw(rng)
        # A neutral is known in half of the examples. One that comes from a landmark file has no skin.
        known = torch.rand(len(faces), 1) < torch.tensor([0.5, 0.46])
        faces = faces + torch.randn(faces.shape) * torch.rand(len(faces), 1) * recipe.noise
        changes = (faces - neutrals) * torch.where(is_skin, known[:, 1:], known[:, :1])
        read = reader(torch.cat([faces, changes, known], 1))
        logits, strengths, looks = read.split([len(EXPRESSIONS), len(UNITS), 2], dim=1)
        action = where_known(
            lambda *pair: cross_entropy(*pair) * unit_weights, strengths, units / MAX_INTENSITY
        )
        return (
            -(logits.log_softmax(1) * classes.nan_to_num()).sum(1).mean()
            + recipe.unit_weight * action
            + recipe.gaze_weight * where_known(huber, looks, gaze / GAZE_UNIT)
        )

    minimise(loss, reader.parameters(), recipe.steps, recipe)
    return reader.arrays(
        "both", np.array([1.0] * (len(EXPRESSIONS) + len(UNITS)) + [GAZE_UNIT] * 2, np.float32)
    )


def _unknown(count: int, width: int) -> Floats:
    return np.full((count, width), np.nan)
