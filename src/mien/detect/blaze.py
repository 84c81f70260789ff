"""BlazeFace (Bazarevsky et al. 2019): where in a window of the picture there may be faces."""

import cmath
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats, Integers
from mien.detect.crop import Crop, Picture, sample
from mien.detect.network import Graph, Map, Plan, make_plan, run
from mien.detect.weights import FAR_DETECTOR, NEAR_DETECTOR, read_weights
from mien.jit import inlined, kernel

Points = NDArray[np.complex128]

_LEAST_LOGIT = math.log(0.3 / 0.7)  # a low score, because the mesh has the last word
_POINTS = 8  # that an anchor gives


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
        self._offsets = np.concatenate([grid.places[:, :: 2 * _POINTS] for grid in offsets], axis=None)
        self._merged = np.empty((len(self._anchors), _POINTS), complex)

    def __call__(self, picture: Picture, window: Crop) -> list[Candidate]:
        reach, plan = self._reach, self._plan
        pixels = sample(picture, window, reach.side, black_border=True)
        run(plan.stages[0], plan.weights, self._memory, pixels, -1.0)
        count = _merge(self._memory, self._logits, self._offsets, self._anchors, self._merged)
        return [self._candidate(window, *row) for row in self._merged[:count].tolist()]

    def _candidate(self, window: Crop, centre: complex, box: complex, *keypoints: complex) -> Candidate:
        side, pulls = self._reach.side, zip(self._reach.pull, keypoints, strict=True)
        centre += sum(pull * (point - centre) for pull, point in pulls)
        x, y = (window.placement(side) @ (centre.real, centre.imag, 1)).tolist()
        size, score = box.real * self._reach.growth * window.size / side, box.imag
        return Candidate(Crop(x, y, size, window.angle + cmath.phase(keypoints[1] - keypoints[0])), score)


@kernel
def _merge(memory: Floats, logits: Integers, offsets: Integers, anchors: Points, merged: Points) -> int:
    """Average the anchors that see one face, the surest face first, and return how many faces there are.

    An anchor gives eight points x + iy: the box's centre, its size, and the six keypoints. So does a row
    of `merged`, but with the score in place of the box's height.
    """
    scores, hits, count = np.empty(len(logits)), np.empty(len(logits), np.intp), 0
    for anchor in range(len(logits)):
        if memory[logits[anchor]] > _LEAST_LOGIT:
            scores[count], hits[count] = 1 / (1 + math.exp(-memory[logits[anchor]])), anchor
            count += 1
    for face in range(count + 1):
        best, score = 0, 0.0
        for hit in range(count):
            if scores[hit] > score:
                best, score = hits[hit], scores[hit]
        if not score:
            break
        centre, total = _point(memory, offsets[best], anchors[best], 0), 0.0
        size = abs(memory[offsets[best] + 2])
        for n in range(_POINTS):
            merged[face, n] = 0
        for hit in range(count):
            at, anchor = offsets[hits[hit]], anchors[hits[hit]]
            if abs(_point(memory, at, anchor, 0) - centre) <= size / 2:
                for n in range(_POINTS):
                    merged[face, n] += scores[hit] * _point(memory, at, anchor, n)
                total, scores[hit] = total + scores[hit], 0
        for n in range(_POINTS):
            merged[face, n] *= 1 / total
        merged[face, 1] = complex(merged[face, 1].real, score)
    return face


@inlined
def _point(memory: Floats, offsets: int, anchor: complex, number: int) -> complex:
    x, y = float(memory[offsets + 2 * number]), float(memory[offsets + 2 * number + 1])
    return complex(abs(x), y) if number == 1 else anchor + complex(x, y)


def _anchors(reach: Reach, logits: Map) -> Points:
    """Return the centres x + iy of a grid's anchors, in the order of their logits."""
    count = logits.side * reach.parts
    centres = ((np.arange(count) + 0.5) * reach.side / count).reshape(logits.side, reach.parts)
    cells = centres[None, :, None, :] + 1j * centres[:, None, :, None]
    return np.asarray(cells.repeat(logits.channels // reach.parts**2))
