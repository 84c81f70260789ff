"""BlazeFace (Bazarevsky et al. 2019): where in a window of the picture there may be faces."""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats
from mien.detect.crop import Crop, Picture, sample
from mien.detect.network import Network
from mien.detect.weights import FAR_DETECTOR, NEAR_DETECTOR, read_weights

_LEAST_SCORE = 0.3  # low, because the mesh has the last word


class Reach(NamedTuple):
    """One of the two detectors.

    `pull` and `growth` turn its box into the crop that the mesh will settle on, which often saves a pass.
    They are least-squares fits to the frontal and three-quarter photos of London Set training people.
    """

    weights: str
    side: int  # pixels
    grids: tuple[tuple[int, int], ...]  # cells a side, and anchors a cell
    pull: tuple[float, ...]  # on the box's centre: of the two eyes, nose, mouth and two ears
    growth: float  # from the box's side to the crop's


NEAR = Reach(NEAR_DETECTOR, 128, ((16, 2), (8, 6)), (0.054, 0.054, 0.208, -0.182, -0.069, -0.069), 1.63)
FAR = Reach(FAR_DETECTOR, 192, ((48, 1),), (0.402, 0.402, -0.917, 0.703, 0.083, 0.083), 1.58)


class Candidate(NamedTuple):
    crop: Crop
    score: float


class Detector:
    """Call it on a picture and a window for the candidates in that window."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._network = reach, Network(read_weights(reach.weights))
        self._anchors = np.concatenate([_grid(reach.side, cells).repeat(each) for cells, each in reach.grids])

    def __call__(self, picture: Picture, window: Crop) -> list[Candidate]:
        side = self._reach.side
        pixels = sample(picture, window, side, cv2.BORDER_CONSTANT)
        offsets, logits = self._network(pixels * np.float32(2 / 255) - 1)
        hits = np.flatnonzero(logits > math.log(_LEAST_SCORE / (1 - _LEAST_SCORE)))
        scores = 1 / (1 + np.exp(-logits[hits, 0]))
        # Each hit is eight points x + iy: the box's centre, its size, and the six keypoints.
        points = offsets[hits].view(np.complex64)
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


def _grid(side: int, cells: int) -> Floats:
    centres = (np.arange(cells) + 0.5) * side / cells
    return np.ravel(centres + 1j * centres[:, None])
