"""MediaPipe's attention mesh (Grishchenko et al. 2020): 478 landmarks from a crop of a face.

A trunk places 468 landmarks roughly. Three heads then look again, at the lips and at each eye, through
windows on one of the trunk's early maps.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, Integers, Pixels
from mien.detect.crop import Crop, Picture, sample
from mien.detect.network import Graph, Map, Plan, interpolate, make_plan, run
from mien.detect.network.lanes import LANES, repeat, store
from mien.detect.weights import MESH, read_weights
from mien.jit import inlined, kernel

SIDE = 192  # pixels, of the crop that the mesh reads

# Tensors, by their numbers in the file, which its SHA-256 pins.
_ATTENDED, _ROUGH, _LOGIT = 35, 186, 710  # the trunk's: the early map, the landmarks, whether it is a face
_WINDOWS, _PATCHES = (196, 197, 198), (199, 200, 201)  # where each head looks, and what it sees there
_FINE = 684, 687, 693, 690, 696  # the heads': the lips, the eyes and the irises

_COARSE, _IRIS, _EYELIDS = 468, 5, 16  # landmarks; an eye's region starts with its lids
_PATCH = 16  # cells a side, in a head's window
_CELL = 4  # pixels of the crop, in a cell of the attended map
_WINDOW_MARGIN = 1.5


class _Regions(NamedTuple):
    """What the kernels need of the network. Its three regions are the lips and the two eyes."""

    attended: Map
    rough: int  # a place in memory
    patches: Integers  # (3,): likewise
    points: Integers  # (3, n): the landmarks that a region's window must hold, repeated to one length
    corners: Integers  # (3, 2): the two that set its angle
    refined: Integers  # (n, 3): for each point that the heads give, its place, its region and its landmark


@cache
def _network() -> tuple[Plan, _Regions]:
    graph = Graph(read_weights(MESH))
    plan = make_plan(graph, (_ATTENDED, _ROUGH, _LOGIT), _FINE, given=_PATCHES)
    maps, options = plan.maps, [graph.makers[window].custom_options for window in _WINDOWS]
    subsets = [option["subset_idxs"] for option in options]
    refined = [(region, point) for region, subset in enumerate(subsets) for point in subset]
    refined += [(1 + i // _IRIS, _COARSE + i) for i in range(2 * _IRIS)]
    return plan, _Regions(
        maps[_ATTENDED],
        maps[_ROUGH].place,
        np.array([maps[patch].place for patch in _PATCHES]),
        np.array([np.resize(subset, max(map(len, subsets))) for subset in subsets]),
        np.array([(option["left_rotation_idx"], option["right_rotation_idx"]) for option in options]),
        np.column_stack([np.concatenate([maps[fine].places[0, ::2] for fine in _FINE]), refined]),
    )


class FaceMesh:
    """The mesh, for one thread."""

    def __init__(self) -> None:
        self._plan, self._regions = _network()
        self._memory, self._logit = self._plan.new_memory(), self._plan.maps[_LOGIT].place
        self._windows = np.empty((len(_PATCHES), 2, 3))  # from cells, counted from the centre, to the crop

    def __call__(self, picture: Picture, crop: Crop) -> tuple[Floats, float]:
        """Return the (478, 3) landmarks in the picture's pixels, and the confidence that this is a face."""
        return self.read(sample(picture, crop, SIDE), crop)

    def read(self, pixels: Pixels, crop: Crop) -> tuple[Floats, float]:
        """Return the same for a crop that has been sampled already."""
        confidence = self.run_trunk(pixels)
        return self.run_heads(pixels, crop), confidence

    def run_trunk(self, pixels: Pixels) -> float:
        """Return the confidence alone, which takes four fifths of the time."""
        run(self._plan.stages[0], self._plan.weights, self._memory, pixels, 0.0)
        return (1 + math.tanh(self._memory.item(self._logit) / 2)) / 2

    def run_heads(self, pixels: Pixels, crop: Crop) -> Floats:
        """Return the landmarks of the `pixels` that the trunk last ran on."""
        landmarks = np.empty((_COARSE + 2 * _IRIS, 3), np.float32)
        _attend(self._regions, self._memory, landmarks, self._windows)
        run(self._plan.stages[1], self._plan.weights, self._memory, pixels, 0.0)
        _refine(self._regions, self._memory, landmarks, self._windows, crop.placement(SIDE))
        return landmarks


@kernel
def _attend(regions: _Regions, memory: Floats, landmarks: Floats, windows: Floats) -> None:
    """Take the trunk's `landmarks`, and fill each head's patch with what its window sees of the early map."""
    for point in range(_COARSE):
        for axis in range(3):
            landmarks[point, axis] = memory[regions.rough + 3 * point + axis]
    origin, side, width, _ = regions.attended
    for region in range(len(windows)):
        window, patch = windows[region], regions.patches[region]
        _place(landmarks, regions.points[region], regions.corners[region], window)
        for i in range(_PATCH):
            for j in range(_PATCH):
                x, y = _mapped(window, j - (_PATCH - 1) / 2, i - (_PATCH - 1) / 2)
                x, y = x / _CELL - 0.5, y / _CELL - 0.5
                inside = 0 <= x <= side - 1 and 0 <= y <= side - 1
                for c in range(0, width, LANES):
                    seen = interpolate(memory, origin + c, side, width, x, y) if inside else repeat(0)
                    store(memory, patch + (i * _PATCH + j) * width + c, seen)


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
def _refine(regions: _Regions, memory: Floats, landmarks: Floats, windows: Floats, placement: Floats) -> None:
    """Put the heads' points in place of the trunk's, and carry all from the crop to the picture."""
    for i in range(len(regions.refined)):
        place, region, point = regions.refined[i, 0], regions.refined[i, 1], regions.refined[i, 2]
        u, v = memory[place] / _CELL - _PATCH / 2, memory[place + 1] / _CELL - _PATCH / 2
        landmarks[point, 0], landmarks[point, 1] = _mapped(windows[region], u, v)
        if point >= _COARSE:  # the heads give no depth, so an iris takes that of its lids
            landmarks[point, 2] = 0
            for lid in range(_EYELIDS):
                landmarks[point, 2] += landmarks[regions.points[region, lid], 2] / _EYELIDS
    scale = math.hypot(placement[0, 0], placement[1, 0])
    for point in range(len(landmarks)):
        x, y = _mapped(placement, np.float64(landmarks[point, 0]), np.float64(landmarks[point, 1]))
        landmarks[point, 0], landmarks[point, 1], landmarks[point, 2] = x, y, landmarks[point, 2] * scale


@inlined
def _mapped(affine: Floats, x: float, y: float) -> tuple[float, float]:
    u = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2]
    v = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2]
    return u, v
