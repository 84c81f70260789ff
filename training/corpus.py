"""Renders and photos in the coordinates that the networks take."""

from dataclasses import dataclass

import numpy as np

from mien.arrays import Floats, Integers
from mien.faces import Layout
from mien.geometry import from_landmarks, log, transport
from mien.learn.frontal import Chart
from mien.learn.network import affine
from training.photos import mirrored
from training.renders import ACTS_PER_SCENE

_BLOCK = 1200 * ACTS_PER_SCENE  # faces at a time, in whole scenes


@dataclass(frozen=True)
class Space:
    """Principal components of the velocity, each of which keeps or changes its sign in a mirror."""

    chart: Chart
    projection: Floats  # (m × k + 1, d), as `affine` takes it
    signs: Floats  # (d,)
    reach: float

    @classmethod
    def fit(
        cls, layout: Layout, points: Integers, frontal: Floats, sample: Floats, size: int, whitening: float
    ) -> "Space":
        """Chart the `points` around the average of `frontal` faces, with `size` components of a `sample`."""
        average = symmetric_average(frontal[..., :2], layout)[points]
        chart = Chart(points, average - average.mean(axis=0))
        both = np.stack([chart(sample)[0], chart(mirrored(sample, layout.mirror))[0]])
        both = both[:, np.isfinite(both).all(axis=(0, 2))]
        centre, axes, spreads, signs = mirror_components(both, size)
        weights = axes / (spreads**whitening * np.median(spreads) ** (1 - whitening) * 2)
        projection = np.vstack([weights, -centre @ weights]).astype(np.float32)
        return cls(chart, projection, signs, 1.3 * np.percentile(np.linalg.norm(both[0], axis=1), 99.5))

    def place(self, landmarks: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the components, cameras and rolls of (n, m, k) landmarks."""
        parts = (self.chart(landmarks[i : i + _BLOCK]) for i in range(0, len(landmarks), _BLOCK))
        placed = [(affine(velocities, self.projection), *rest) for velocities, *rest in parts]
        return tuple(np.concatenate(part, dtype=np.float32) for part in zip(*placed, strict=True))

    def movements(self, landmarks: Floats, group: int) -> Floats:
        """Return each face's velocity from the first of its `group`, parallel transported to the average."""
        base = from_landmarks(self.chart.average)
        moved = []
        for i in range(0, len(landmarks), _BLOCK):
            shapes = from_landmarks(landmarks[i : i + _BLOCK, self.chart.points, :2], strict=False)
            shapes = shapes.reshape(-1, group, *base.shape)
            velocities = transport(
                log(shapes[:, :1], shapes, strict=False), shapes[:, :1], base, strict=False
            )
            moved.append(velocities.reshape(-1, base.size).astype(np.float32) @ self.projection[:-1])
        return np.concatenate(moved)


def symmetric_average(faces: Floats, layout: Layout) -> Floats:
    """Return the average of nearly frontal faces and their mirror images, at unit size."""
    faces = faces[np.isfinite(faces).all(axis=(1, 2))].astype(float)
    faces -= faces.mean(axis=1, keepdims=True)
    average = (faces / np.linalg.norm(faces, axis=(1, 2), keepdims=True)).mean(axis=0)
    return (average + mirrored(average, layout.mirror)) / 2


def mirror_components(both: Floats, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the centre, principal axes, spreads and mirror signs of (2, n, d) vectors and reflections."""
    centre = both.mean(axis=(0, 1))
    halves = [(both[0] + both[1]) / 2 - centre, (both[0] - both[1]) / 2]
    variances, axes = zip(*(np.linalg.eigh(half.T @ half / len(half)) for half in halves), strict=True)
    largest = np.argsort(-np.concatenate(variances))[:size]
    signs = np.where(largest < len(centre), 1.0, -1.0)
    return centre, np.hstack(axes)[:, largest], np.sqrt(np.concatenate(variances)[largest]), signs
