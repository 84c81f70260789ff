"""MediaPipe's attention mesh: 478 landmarks from a crop of a face."""

import math
from functools import cache

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from mien.arrays import Floats, Pixels
from mien.detect.crop import Crop, Picture, sample
from mien.detect.network import Network, between
from mien.detect.weights import MESH, read_weights
from mien.jit import kernel

SIDE = 192


@cache
def _parts():
    model = schema.ModelT.InitFromPackedBuf(read_weights(MESH), 0)
    options = [
        flexbuffers.Loads(bytes(model.subgraphs[0].operators[k].customOptions)) for k in (192, 193, 194)
    ]
    points = np.array([np.resize(o["subset_idxs"], 80) for o in options])
    ends = np.array([(o["left_rotation_idx"], o["right_rotation_idx"]) for o in options])
    return (
        between(model, [0], [35, 186, 710]),
        between(model, [199, 200, 201], [684, 687, 693, 690, 696]),
        points,
        ends,
    )


class FaceMesh:
    """Call it on an RGB picture and a crop for (478, 3) landmarks in pixels, and a confidence."""

    def __init__(self) -> None:
        trunk, heads, self._points, self._ends = _parts()
        self._trunk, self._heads = Network(trunk), Network(heads)

    def __call__(self, picture: Picture, crop: Crop) -> tuple[Floats, float]:
        return self.read(sample(picture, crop, SIDE), crop)

    def read(self, pixels: Pixels, crop: Crop) -> tuple[Floats, float]:
        """Return the same for a crop that has been sampled already."""
        features, coarse, logit = self._trunk(pixels * np.float32(1 / 255))
        coarse = coarse.reshape(-1, 3)
        windows, patches = _attend(features, coarse, self._points, self._ends)
        fine = np.concatenate(self._heads(*patches), axis=None).reshape(-1, 2)
        landmarks = _assemble(coarse, fine, windows, self._points, crop.placement(SIDE))
        return landmarks, 0.5 + 0.5 * math.tanh(logit.item() / 2)


@kernel
def _attend(features, coarse, points, ends):
    windows = np.empty((3, 2, 3), np.float32)
    patches = np.zeros((3, 16, 16, 32), np.float32)
    for r in range(3):
        angle = math.atan2(
            coarse[ends[r, 1], 1] - coarse[ends[r, 0], 1], coarse[ends[r, 1], 0] - coarse[ends[r, 0], 0]
        )
        cos, sin = math.cos(angle), math.sin(angle)
        left = top = 1e9
        right = bottom = -1e9
        for p in points[r]:
            u, v = cos * coarse[p, 0] + sin * coarse[p, 1], cos * coarse[p, 1] - sin * coarse[p, 0]
            left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
        u, v, du, dv = (
            (left + right) / 2,
            (top + bottom) / 2,
            (right - left) * 1.5 / 16,
            (bottom - top) * 1.5 / 16,
        )
        w = windows[r]
        w[0, 0], w[0, 1], w[0, 2] = cos * du, -sin * dv, cos * u - sin * v
        w[1, 0], w[1, 1], w[1, 2] = sin * du, cos * dv, sin * u + cos * v
        for i in range(16):
            for j in range(16):
                x = (w[0, 0] * (j - 7.5) + w[0, 1] * (i - 7.5) + w[0, 2]) / 4 - 0.5
                y = (w[1, 0] * (j - 7.5) + w[1, 1] * (i - 7.5) + w[1, 2]) / 4 - 0.5
                if 0 <= x <= 47 and 0 <= y <= 47:
                    a, b = min(int(y), 46), min(int(x), 46)
                    fy, fx = np.float32(y - a), np.float32(x - b)
                    for c in range(32):
                        upper = features[a, b, c] + fx * (features[a, b + 1, c] - features[a, b, c])
                        lower = features[a + 1, b, c] + fx * (
                            features[a + 1, b + 1, c] - features[a + 1, b, c]
                        )
                        patches[r, i, j, c] = upper + fy * (lower - upper)
    return windows, patches


@kernel
def _assemble(coarse, fine, windows, points, placement):
    out = np.zeros((478, 3), np.float32)
    for p in range(468):
        for c in range(3):
            out[p, c] = coarse[p, c]
    k = 0
    for r, count, first in ((0, 80, -1), (1, 71, -1), (2, 71, -1), (1, 5, 468), (2, 5, 473)):
        w = windows[r]
        for i in range(count):
            p = points[r, i] if first < 0 else first + i
            u, v = fine[k, 0] / 4 - 8, fine[k, 1] / 4 - 8
            out[p, 0], out[p, 1] = w[0, 0] * u + w[0, 1] * v + w[0, 2], w[1, 0] * u + w[1, 1] * v + w[1, 2]
            if first >= 0:
                for q in range(16):
                    out[p, 2] += coarse[points[r, q], 2] / 16
            k += 1
    scale = math.hypot(placement[0, 0], placement[1, 0])
    for p in range(478):
        u, v = out[p, 0], out[p, 1]
        out[p, 0] = placement[0, 0] * u + placement[0, 1] * v + placement[0, 2]
        out[p, 1] = placement[1, 0] * u + placement[1, 1] * v + placement[1, 2]
        out[p, 2] *= scale
    return out
