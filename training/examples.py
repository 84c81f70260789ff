"""Drawing training examples: pairs of a face and its neutral, from renders, from photos, and from both mixed.

Renders alone leave a gap to real faces. So most examples put a rendered movement on a real neutral face
that is seen from the same side, together with the errors that the detector makes on that real face.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

from mien.arrays import Floats, Integers
from mien.faces.facs import EXPRESSIONS, UNITS
from training.cache import Arrays
from training.corpus import Space
from training.expressions import intensities
from training.labels import rendered_classes
from training.photos import COPIES
from training.recipe import Recipe
from training.renders import ACTS_PER_SCENE, draw_pairs, passing

_WIDEST = (66, 44)  # degrees of yaw and pitch, past which a render teaches only the pose
_AT_REST = 0.25  # the greatest chance of a smile in a face that counts as at rest
_NO_PART_IN_A_SMILE = np.isin([int(unit[2:4]) for unit in UNITS], (1, 2, 4, 5, 9, 15, 18, 22, 27, 28))


@dataclass(frozen=True)
class Batch:
    """Faces and their neutrals as components, with what should be read. NaN marks what is not known."""

    faces: Floats
    neutrals: Floats
    classes: Floats  # (n, len(EXPRESSIONS)) probabilities
    units: Floats  # (n, len(UNITS)), 0 to 5
    gaze: Floats  # (n, 2), degrees
    frontal: Floats  # the true frontal shape
    movement: Floats  # the true frontal shape less the neutral's

    @classmethod
    def join(cls, batches: list["Batch"]) -> "Batch":
        parts = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*(np.concatenate(part, dtype=np.float32) for part in parts))


class Examples:
    """An endless supply of batches from one tracker's view of the renders and the photos."""

    def __init__(
        self,
        space: Space,
        renders: Arrays,
        seen: Floats,
        frontal: Floats,
        photos: Floats,
        everyday: Floats,
        recipe: Recipe,
    ) -> None:
        self.recipe, self.signs, self.frontal = recipe, space.signs.astype(np.float32), frontal
        self.faces, self.cameras, self.rolls = space.place(seen)
        self.movements = space.movements(seen, ACTS_PER_SCENE)
        self.poses, self.gaze = renders["pose"].astype(np.float32), renders["gaze"]
        self.units = intensities(renders["strengths"], renders["lip_gap"])
        self.classes = rendered_classes(renders["label"], renders["intensity"], recipe.faintest)

        measurable = np.isfinite(self.movements).all(axis=1) & (abs(self.poses[:, :2]) < _WIDEST).all(axis=1)
        measurable &= np.linalg.norm(self.movements, axis=1) < np.nanpercentile(
            np.linalg.norm(self.movements, axis=1), 99.7
        )
        measurable &= ~(renders["hidden"] > 0.15).any(axis=1)
        self.usable, self.measurable = np.flatnonzero(measurable), measurable

        self.slips = self.movements[measurable & passing(renders)]

        # A neutral face is the average one at its pose, plus what is the person's and the detector's own.
        resting = self.usable[self.usable % ACTS_PER_SCENE == 0]
        terms, angles = PolynomialFeatures(4).fit_transform, renders["pose"][:, :2] / 45
        average = Ridge(1e-3).fit(terms(angles[resting]), self.faces[resting])
        self.average = average.predict(terms(angles)).astype(np.float32)

        people = len(photos)
        self.photos = space.place(photos[:, :3].reshape(-1, *photos.shape[-2:]))[0].reshape(
            people, 3, 2, COPIES, -1
        )
        self.photos = np.where(
            np.isnan(self.photos), np.nanmean(self.photos, axis=3, keepdims=True), self.photos
        )
        real = self.photos[:, :, 0].reshape(-1, len(self.signs))
        pose_of = Ridge(1.0).fit(self.faces[resting], self.poses[resting, :2]).predict
        poses = pose_of(real)
        own = (real - average.predict(terms(poses / 45))).reshape(people, 3, COPIES, -1).astype(np.float32)
        self.side_yaw = float(abs(poses[:, 0].reshape(people, 3, COPIES)[:, 1:]).mean())
        # Views by the sign of their yaw: negative, frontal, positive. Each person also appears in a mirror.
        own = own[:, [1, 0, 2]]
        self.own = np.concatenate([own, own[:, ::-1] * self.signs])
        self.shared = self.own.mean(axis=(0, 2))
        self.own -= self.shared[:, None]
        self.spreads = self.own.std(axis=(0, 1, 2))

        # FairFace has no labels. Its faces at rest are those that look least like London's smiles. They only
        # carry rendered movements: taught as calm photos, they teach that no real face shows an emotion.
        faces = space.place(everyday)[0]
        faces = faces[np.isfinite(faces).all(axis=1)]
        faces = faces[(abs(pose_of(faces)) < (55, 30)).all(axis=1)]
        smiles = np.indices(self.photos.shape[:-1])[2].ravel()
        smiling = LogisticRegression(C=0.02).fit(self.photos.reshape(len(smiles), -1), smiles)
        faces = faces[smiling.predict_proba(faces)[:, 1] < _AT_REST]
        faces = np.concatenate([faces, faces * self.signs])
        poses = pose_of(faces)
        order = np.argsort(poses[:, 0])
        self.crowd_yaws = poses[order, 0]
        self.crowd = (faces - average.predict(terms(poses / 45)))[order].astype(np.float32)

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        """Return `count` examples."""
        real = round(count * self.recipe.photo_share)
        batch = Batch.join([self._rendered(rng, count - real), self._photographed(rng, real)])
        slipped = rng.random(count) < self.recipe.slip_share
        batch.neutrals[slipped] += rng.choice(self.slips, slipped.sum())
        batch.movement[slipped] = np.nan
        strange = _noise(rng, count, self.spreads * self.recipe.strangeness)
        for faces in (batch.faces, batch.neutrals):
            faces += strange + _noise(rng, count, np.full_like(self.spreads, self.recipe.noise))
        return batch

    def _rendered(self, rng: np.random.Generator, count: int) -> Batch:
        rows = rng.choice(self.usable, count)
        resting, neutrals = draw_pairs(rng, rows, self.measurable)

        mixed = rng.random((count, 1)) < self.recipe.mixed_share
        angle = rng.uniform(0, self.recipe.mixing, (count, 1))
        real, rendered = np.cos(angle) * mixed, np.where(mixed, np.sin(angle), 1)
        people = self._strangers(rng, count)
        # Each of FairFace's people is seen from one side only, so a render takes one at about its own yaw.
        nearest = np.searchsorted(self.crowd_yaws, self.poses[rows, 0]).clip(400, len(self.crowd) - 400)
        crowd = self.crowd[nearest + rng.integers(-400, 400, count)]
        crowd -= self._real_part(rng, people, self.poses[rows, 0])[0]
        from_crowd = rng.random((count, 1)) < self.recipe.everyday_base

        def at_rest(rows: Integers) -> Floats:
            shared, own = self._real_part(rng, people, self.poses[rows, 0])
            own = np.where(from_crowd, 0.85 * crowd + 0.5 * own, own)
            return (
                self.average[rows]
                + shared * mixed
                + own * real
                + (self.faces[rows] - self.average[rows]) * rendered
            )

        base = at_rest(resting)
        faces = np.where(mixed, base + self.movements[rows], self.faces[rows])
        same = ((neutrals == resting) & (rng.random(count) < 0.6))[:, None]
        frontal = np.where(mixed, np.nan, self.frontal[rows])
        movement = self.frontal[rows] - self.frontal[neutrals]
        gaze = self.gaze[rows]
        return Batch(
            faces,
            np.where(same, base, at_rest(neutrals)),
            self.classes[rows],
            self.units[rows],
            gaze,
            frontal,
            movement,
        )

    def _strangers(self, rng: np.random.Generator, count: int) -> tuple[Integers, Floats]:
        """Return pairs of real people, and weights that blend them without making them more average."""
        angle = rng.uniform(-np.pi, np.pi, count)
        weights = np.stack([np.cos(angle), np.sin(angle)]) * rng.uniform(0.8, self.recipe.spread, count)
        return rng.integers(len(self.own), size=(2, count)), weights[..., None].astype(np.float32)

    def _real_part(
        self, rng: np.random.Generator, people: tuple[Integers, Floats], yaws: Floats
    ) -> tuple[Floats, Floats]:
        """Return how all real faces, then these people's, differ from the average render at these yaws."""
        who, weights = people
        side, copy = np.where(yaws < 0, 0, 2), rng.integers(COPIES, size=who.shape)
        turn = np.minimum(abs(yaws) / self.side_yaw, 1.2)[:, None]
        shared = self.shared[1] * (1 - turn) + self.shared[side] * turn
        own = self.own[who, 1, copy] * (1 - turn) + self.own[who, side, copy] * turn
        return shared, (own * weights).sum(axis=0)

    def _photographed(self, rng: np.random.Generator, count: int) -> Batch:
        who, other = rng.integers(len(self.photos), size=(2, count))
        view, smiling = rng.integers(3, size=count), rng.random(count) < self.recipe.smile_share
        neutral_view = np.where(rng.random(count) < 0.7, 0, rng.integers(3, size=count))
        copy = rng.integers(COPIES, size=(2, count))
        toward = rng.uniform(0, 1, (count, 1)) * (rng.random((count, 1)) < 0.7)

        shown = partial(blended, self.photos, who, other, toward)
        smile = smiling[:, None]
        classes = np.eye(len(EXPRESSIONS))[np.where(smiling, EXPRESSIONS.index("happiness"), 0)]
        units = np.where(smile & ~_NO_PART_IN_A_SMILE, np.nan, 0)
        unknown = np.full((count, self.frontal.shape[1]), np.nan)
        faces, neutrals = shown(view, smiling.astype(int), copy[0]), shown(neutral_view, 0, copy[1])
        return Batch(faces, neutrals, classes, units, unknown[:, :2], unknown, np.where(smile, unknown, 0))


def blended(
    photos: Floats, who: Integers, other: Integers, toward: Floats, view: Integers, *shot: ArrayLike
) -> Floats:
    """Return each person's photo of a view and a shot, moved part of the way onto another's face."""
    return photos[who, view, *shot] + toward * (photos[other, view, 0, 0] - photos[who, view, 0, 0])


def _noise(rng: np.random.Generator, count: int, most: Floats) -> Floats:
    """Return rows of Gaussian noise whose spread is anything from nothing to `most`."""
    return rng.standard_normal((count, len(most)), np.float32) * rng.random((count, 1), np.float32) * most
