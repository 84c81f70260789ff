"""MediaPipe's attention mesh (Grishchenko et al. 2020): 478 landmarks from a crop of a face.

A trunk places 468 landmarks roughly. Three heads then look again, at the lips and at each eye, through
windows on one of the trunk's early maps. The operators that place and sample those windows are
MediaPipe's own and LiteRT lacks them, so the network runs in parts, with that work done here.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, Integers, Pixels
from mien.detect.crop import Crop, Picture, sample
from mien.detect.early_layers import SIDE, EarlyLayers
from mien.detect.network import Graph, Network
from mien.detect.weights import MESH, read_weights
from mien.jit import inlined, kernel

# Operators, input tensors and output tensors, by their numbers in the file, which its SHA-256 pins.
_TRUNK = (*range(52, 183), *range(698, 701)), (53,), (186, 710)  # to the landmarks and the face's logit
_HEADS = tuple(range(198, 687)), (199, 200, 201), (684, 687, 693, 690, 696)  # to lips, eyes and irises
_WINDOW_OPERATORS = 192, 193, 194

_COARSE, _IRIS, _EYELIDS = 468, 5, 16  # landmarks; an eye's region starts with its lids
_PATCH = 16  # cells a side, in a head's window
_CELL = 4  # pixels of the crop, in a cell of the sampled map
_WINDOW_MARGIN = 1.5


class _Regions(NamedTuple):
    """The lips and the two eyes."""

    points: Integers  # (3, n): the landmarks that a window must hold, repeated to one length
    corners: Integers  # (3, 2): the two that set its angle
    refined: Integers  # (n, 2): for each point that the heads give, its region and its landmark


@cache
def _parts() -> tuple[Graph, bytes, bytes, _Regions]:
    graph = Graph(read_weights(MESH))
    options = [graph.options(operator) for operator in _WINDOW_OPERATORS]
    subsets = [option["subset_idxs"] for option in options]
    refined = [(region, point) for region, subset in enumerate(subsets) for point in subset]
    refined += [(1 + i // _IRIS, _COARSE + i) for i in range(2 * _IRIS)]
    regions = _Regions(
        np.array([np.resize(subset, max(map(len, subsets))) for subset in subsets]),
        np.array([(option["left_rotation_idx"], option["right_rotation_idx"]) for option in options]),
        np.array(refined),
    )
    return graph, graph.part(*_TRUNK), graph.part(*_HEADS), regions


class FaceMesh:
    """The mesh, for one thread."""

    def __init__(self) -> None:
        graph, trunk, heads, self._regions = _parts()
        self._early, self._trunk, self._heads = EarlyLayers(graph), Network(trunk), Network(heads)
        self._windows = np.empty((3, 2, 3))  # from cells, counted from a window's centre, to the crop
        self._patches = np.empty((3, _PATCH, _PATCH, 32), np.float32)

    def __call__(self, picture: Picture, crop: Crop) -> tuple[Floats, float]:
        """Return the (478, 3) landmarks in the picture's pixels, and the confidence that this is a face."""
        return self.read(sample(picture, crop, SIDE), crop)

    def read(self, pixels: Pixels, crop: Crop) -> tuple[Floats, float]:
        """Return the same for a crop that has been sampled already."""
        attended, features = self._early(pixels)
        coarse, logit = self._trunk(features[1:-1, 1:-1])
        landmarks = np.empty((_COARSE + 2 * _IRIS, 3), np.float32)
        landmarks[:_COARSE] = coarse.reshape(_COARSE, 3)
        _attend(attended, landmarks, self._regions, self._windows, self._patches)
        fine = np.concatenate(self._heads(*self._patches), axis=None).reshape(-1, 2)
        _refine(landmarks, fine, self._regions, self._windows, crop.placement(SIDE))
        return landmarks, (1 + math.tanh(logit.item() / 2)) / 2


@kernel
def _attend(features: Floats, landmarks: Floats, regions: _Regions, windows: Floats, patches: Floats) -> None:
    """Place the windows, and fill the patches with what they see of `features`, which has a border."""
    last = len(features) - 3
    for region in range(len(windows)):
        _place(landmarks, regions.points[region], regions.corners[region], windows[region])
        for i in range(_PATCH):
            for j in range(_PATCH):
                x, y = _mapped(windows[region], j - (_PATCH - 1) / 2, i - (_PATCH - 1) / 2)
                x, y = x / _CELL - 0.5, y / _CELL - 0.5
                inside = 0 <= x <= last and 0 <= y <= last
                x, y = (x + 1, y + 1) if inside else (0.0, 0.0)  # the border's corner holds zeros
                row, column = int(y), int(x)
                down, right = np.float32(y - row), np.float32(x - column)
                for c in range(patches.shape[3]):
                    upper = _between(features[row, column, c], features[row, column + 1, c], right)
                    lower = _between(features[row + 1, column, c], features[row + 1, column + 1, c], right)
                    patches[region, i, j, c] = _between(upper, lower, down)


@inlined
def _place(landmarks: Floats, points: Integers, corners: Integers, window: Floats) -> None:
    a, b = corners[0], corners[1]
    angle = math.atan2(landmarks[b, 1] - landmarks[a, 1], landmarks[b, 0] - landmarks[a, 0])
    cos, sin = math.cos(angle), math.sin(angle)
    left = top = math.inf
    right = bottom = -math.inf
    for point in points:
        x, y = landmarks[point, 0], landmarks[point, 1]
        u, v = cos * x + sin * y, cos * y - sin * x
        left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    u, v = (left + right) / 2, (top + bottom) / 2
    du, dv = (right - left) * _WINDOW_MARGIN / _PATCH, (bottom - top) * _WINDOW_MARGIN / _PATCH
    window[0, 0], window[0, 1], window[0, 2] = cos * du, -sin * dv, cos * u - sin * v
    window[1, 0], window[1, 1], window[1, 2] = sin * du, cos * dv, sin * u + cos * v


@kernel
def _refine(landmarks: Floats, fine: Floats, regions: _Regions, windows: Floats, placement: Floats) -> None:
    """Put the heads' points in place of the trunk's, and carry all from the crop to the picture."""
    for i in range(len(fine)):
        region, point = regions.refined[i, 0], regions.refined[i, 1]
        u, v = fine[i, 0] / _CELL - _PATCH / 2, fine[i, 1] / _CELL - _PATCH / 2
        landmarks[point, 0], landmarks[point, 1] = _mapped(windows[region], u, v)
        if point >= _COARSE:  # the heads give no depth, so an iris takes that of its lids
            landmarks[point, 2] = 0
            for lid in range(_EYELIDS):
                landmarks[point, 2] += landmarks[regions.points[region, lid], 2] / _EYELIDS
    scale = math.hypot(placement[0, 0], placement[1, 0])
    for point in range(len(landmarks)):
        x, y = _mapped(placement, float(landmarks[point, 0]), float(landmarks[point, 1]))
        landmarks[point, 0], landmarks[point, 1], landmarks[point, 2] = x, y, landmarks[point, 2] * scale


@inlined
def _mapped(affine: Floats, x: float, y: float) -> tuple[float, float]:
    return affine[0, 0] * x + affine[0, 1] * y + affine[0, 2], affine[1, 0] * x + affine[1, 1] * y + affine[
        1, 2
    ]


@inlined
def _between(a: float, b: float, share: np.float32) -> float:
    return a + share * (b - a)  # type: ignore[return-value]
