"""The 68 points that other trackers would report for the rendered faces."""

import numpy as np

from mien.arrays import Floats
from training.renders import ACTS_PER_SCENE, SCENES_PER_PERSON
from training.studio import pose_head, project

_STIFFEST = 0.7  # the greatest share of a rare movement that a tracker misses
_COMMON_MODES = 4  # of movement, which every tracker follows


def projected(true_68: Floats, poses: Floats, rng: np.random.Generator) -> Floats:
    """Return the true landmarks as a perspective camera sees them, with a tracker's habits and jitter."""
    count = len(true_68)
    people, scenes = count // (ACTS_PER_SCENE * SCENES_PER_PERSON), count // ACTS_PER_SCENE
    # Each tracker, and each person who marks faces, puts the points in slightly different places.
    habits = _smooth_noise(rng, true_68[0], people, 0.09) + rng.normal(0, 0.04, (people, 68, 3))
    # A tracker that fits a shape model follows only part of a movement, and least of a rare one.
    scenes_68 = true_68.astype(np.float32).reshape(scenes, ACTS_PER_SCENE, -1)
    moves = scenes_68 - scenes_68[:, :1]
    modes = np.linalg.eigh(np.einsum("saf,sag->fg", moves, moves, optimize=True))[1][:, ::-1]
    stiffness = rng.uniform(0, _STIFFEST, people).repeat(SCENES_PER_PERSON)[:, None, None]
    lost = (moves @ modes) * stiffness * (1 - np.exp(-np.arange(len(modes)) / _COMMON_MODES))
    points = (scenes_68 - lost @ modes.T).reshape(true_68.shape) + habits.repeat(count // people, axis=0)
    # A tracker's errors also change with the view, and from frame to frame.
    for angles in poses.T[:2]:
        points += (
            _smooth_noise(rng, true_68[0], people, 0.13).repeat(count // people, axis=0)
            * angles[:, None, None]
            / 30
        )
    jitter = _smooth_noise(rng, true_68[0], count, 0.03) + rng.normal(0, 0.02, points.shape)
    points += jitter * rng.uniform(0, 1.5, (count, 1, 1))
    distances = np.exp(rng.uniform(np.log(35), np.log(300), scenes)).repeat(ACTS_PER_SCENE)
    return project(pose_head(points, poses), distances[:, None], (100, 100))[..., :2].astype(np.float32)


def _smooth_noise(rng: np.random.Generator, face: Floats, count: int, size: float) -> Floats:
    """Return (count, 68, 3) errors of `size` cm that neighbouring points share. The jaw's are larger."""
    gaps = np.linalg.norm(face[:, None].astype(float) - face, axis=2)
    blur = np.exp(-0.5 * (gaps / 1.5) ** 2)
    blur *= np.where(np.arange(68) < 17, 2.5, 1)[:, None] * size / np.linalg.norm(blur, axis=1, keepdims=True)
    return blur @ rng.normal(size=(count, 68, 3))
