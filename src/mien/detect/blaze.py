"""BlazeFace (Bazarevsky et al. 2019): where in a window of the picture there may be faces."""

import cmath
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.detect.crop import Crop, Picture, sample
from mien.detect.network import Graph, Map, Plan, make_plan, run
from mien.detect.weights import FAR_DETECTOR, NEAR_DETECTOR, read_weights

_LEAST_SCORE = 0.3  # low, because the mesh has the last word


class Reach(NamedTuple):
    """One of the two detectors.

    `pull` and `growth` turn its box into the crop that the mesh will settle on, which often saves a pass.
    They are least-squares fits to the frontal and three-quarter photos of London Set training people.
    """

    weights: str
    side: int  # pixels
    grids: tuple[tuple[int, int], ...]  # the tensors of each: its anchors' logits, and their offsets
    parts: int  # a side, into which a cell of a grid is divided among its anchors
    pull: tuple[float, ...]  # on the box's centre: of the two eyes, nose, mouth and two ears
    growth: float  # from the box's side to the crop's


NEAR = Reach(
    NEAR_DETECTOR, 128, ((160, 166), (163, 169)), 1, (0.054, 0.054, 0.208, -0.182, -0.069, -0.069), 1.63
)
FAR = Reach(FAR_DETECTOR, 192, ((559, 573),), 2, (0.402, 0.402, -0.917, 0.703, 0.083, 0.083), 1.58)


class Candidate(NamedTuple):
    crop: Crop
    score: float


@cache
def _network(reach: Reach) -> Plan:
    return make_plan(Graph(read_weights(reach.weights)), [tensor for grid in reach.grids for tensor in grid])


class Detector:
    """For one thread. Call it on a picture and a window for the candidates in that window."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._plan = reach, _network(reach)
        self._memory, maps = self._plan.new_memory(), self._plan.maps
        logits, offsets = ([maps[tensor] for tensor in tensors] for tensors in zip(*reach.grids, strict=True))
        self._anchors = np.concatenate([_anchors(reach, grid) for grid in logits])
        self._logits = np.concatenate([grid.places for grid in logits], axis=None)
        self._offsets = np.concatenate([grid.places for grid in offsets], axis=None).reshape(
            len(self._logits), -1
        )

    def __call__(self, picture: Picture, window: Crop) -> list[Candidate]:
        pixels = sample(picture, window, self._reach.side, black_border=True)
        run(self._plan.stages[0], self._plan.weights, self._memory, pixels, -1.0)
        logits = self._memory[self._logits]
        [hits] = (logits > math.log(_LEAST_SCORE / (1 - _LEAST_SCORE))).nonzero()
        if not len(hits):
            return []
        scores = 1 / (1 + np.exp(-logits[hits]))
        # Each hit is eight points x + iy: the box's centre, its size, and the six keypoints.
        points = self._memory[self._offsets[hits]].view(np.complex64)
        sizes, points = np.abs(points[:, 1].real), np.delete(points, 1, axis=1) + self._anchors[hits, None]
        candidates = []
        while scores.any():
            best = scores.argmax()
            shares = scores * (np.abs(points[:, 0] - points[best, 0]) <= sizes[best] / 2)
            mean = shares / shares.sum()
            crop = self._crop(window, (mean @ points).tolist(), float(mean @ sizes))
            candidates.append(Candidate(crop, float(scores[best])))
            scores = scores - shares
        return candidates

    def _crop(self, window: Crop, points: list[complex], size: float) -> Crop:
        centre, *keypoints = points
        centre += sum(
            pull * (point - centre) for pull, point in zip(self._reach.pull, keypoints, strict=True)
        )
        x, y = (window.placement(self._reach.side) @ (centre.real, centre.imag, 1)).tolist()
        size *= self._reach.growth * window.size / self._reach.side
        return Crop(x, y, size, window.angle + cmath.phase(keypoints[1] - keypoints[0]))


def _anchors(reach: Reach, logits: Map) -> Floats:
    """Return the centres x + iy of a grid's anchors, in the order of their logits."""
    count = logits.side * reach.parts
    centres = ((np.arange(count) + 0.5) * reach.side / count).reshape(logits.side, reach.parts)
    cells = centres[None, :, None, :] + 1j * centres[:, None, :, None]
    return np.asarray(cells.repeat(logits.channels // reach.parts**2))
