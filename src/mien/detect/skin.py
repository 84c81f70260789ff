"""The skin: a face's grey levels, warped triangle by triangle from its mesh onto the average frontal mesh.

The warp takes the view and the person's shape out of the pixels. What is left is what landmarks miss:
furrows, bulges, teeth, lids, and anything in front of the face.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np

from mien.arrays import Floats, Integers, Pixels
from mien.detect.crop import Crop
from mien.detect.network.kernels import run
from mien.detect.network.plan import BAND, PICTURE, WINDOW, Layer, plan_layers
from mien.io.archive import read_archive
from mien.jit import kernel
from mien.learn.frontal import DATA_FOLDER
from mien.learn.network import affine

SKIN_SIDE = 64  # texels
OUTSIDE = 0  # the level of a texel that lies beyond the picture's edge; no other texel has it
FLATTEST = 1.0  # grey levels that are added to a skin's standard deviation before it is divided by that
_WIDTHS = range(16, 257, 16)  # channels that fill whole vectors on any processor


@cache
def skin_map() -> dict[str, Any]:
    """Return where each texel lies on the mesh.

    `corners` and `weights` are (SKIN_SIDE², 3): a triangle's landmarks, and barycentric coordinates in it.
    `regions` is (3, SKIN_SIDE²): the weight of each texel in the brows, the eyes and the mouth.
    Models that users have saved read skins in this layout, so it must never change.
    """
    return read_archive(DATA_FOLDER / "skin-map.mien")[1]


def unwrap(pixels: Pixels, crop: Crop, landmarks: Floats, shape: tuple[int, ...]) -> Pixels:
    """Return the skin of the face with these `landmarks`, in a picture of this `shape`.

    `pixels` is the RGB content of `crop`, as the mesh was shown it.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    skin, places = np.empty((SKIN_SIDE, SKIN_SIDE), np.uint8), skin_map()
    to_crop = tuple(cv2.invertAffineTransform(crop.placement(len(pixels))).astype(np.float32).flat)
    _unwrap(grey, to_crop, landmarks, places["corners"], places["weights"], shape[0], shape[1], skin.ravel())
    return skin


def shares_outside(skins: Pixels) -> Floats:
    """Return the (n, 3) shares of the brows, the eyes and the mouth that lie beyond the picture's edge."""
    outside = skins.reshape(len(skins), SKIN_SIDE**2) == OUTSIDE
    if not outside.any():
        return np.zeros((len(skins), len(skin_map()["regions"])))
    return np.column_stack([outside[:, region > 0].mean(axis=1) for region in skin_map()["regions"]])


class SkinNetwork:
    """A convolutional network from skins to their embeddings, on the detector's kernels.

    `arrays` holds `skin.<layer>.kernels`, as (row, column, input, output), and `skin.<layer>.biases`.
    A 4×4 kernel halves its map, and a 3×3 one adds to it. The last layer is linear, over the whole map.
    """

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        tables = []
        for number in range(sum(name.startswith("skin.") for name in arrays) // 2):
            kernels, biases = arrays[f"skin.{number}.kernels"], arrays[f"skin.{number}.biases"]
            tables.append(
                (len(kernels), np.vstack([kernels.reshape(-1, len(biases)), biases], dtype=np.float32))
            )
        self._last = tables.pop()[1]
        first = PICTURE + 1
        shapes, layers = dict.fromkeys([PICTURE, first], (1, SKIN_SIDE, SKIN_SIDE, 1)), {}
        for source, (size, table) in enumerate(tables, first):
            _, side, _, channels = shapes[source]
            if size not in (3, 4) or len(table) != size**2 * channels + 1 or table.shape[1] not in _WIDTHS:
                raise ValueError("the skin network's layers do not fit together")
            side //= size - 2
            if min(side**2, 32) * len(table) > BAND or side < 4 or (size == 3 and table.shape[1] != channels):
                raise ValueError("a layer of the skin network has a size that mien cannot run")
            shapes[source + 1] = 1, side, side, table.shape[1]
            mixers = np.vstack([table, 0 * table[-1]])  # the slopes of a plain ReLU
            layers[source + 1] = Layer(WINDOW, source, source if size == 3 else None, mixers=mixers)
        self._plan = plan_layers(shapes.__getitem__, layers, [len(layers)], [max(layers)], [first])
        self._input, self._output = self._plan.maps[first], self._plan.maps[max(layers)]

    def __call__(self, skins: Pixels) -> tuple[Floats, Floats]:
        """Return the embeddings of (n, SKIN_SIDE, SKIN_SIDE) skins, and their contrasts in grey levels."""
        plan, skins = self._plan, np.ascontiguousarray(skins, np.uint8)
        if skins.shape[1:] != (SKIN_SIDE, SKIN_SIDE):
            raise ValueError(f"expected (n, {SKIN_SIDE}, {SKIN_SIDE}) skins, got {skins.shape}.")
        [steps], memory = plan.stages, plan.new_memory()
        first, last = (
            memory[each.place :][: each.side**2 * each.width] for each in (self._input, self._output)
        )
        maps, contrasts = np.empty((len(skins), len(last)), np.float32), np.empty(len(skins), np.float32)
        for face, skin in enumerate(skins.reshape(len(skins), len(first))):
            contrasts[face] = _standardize(skin, first)
            run(steps, plan.weights, memory, skins, 0.0)
            maps[face] = last
        return affine(maps, self._last), contrasts


@kernel
def _standardize(skin: Pixels, out: Floats) -> float:
    """Put the flat `skin` in `out`, less its mean and over its contrast. Return that contrast."""
    count = total = squares = 0
    for texel in range(len(skin)):
        level: Any = np.intp(skin[texel])
        count, total, squares = count + (level != OUTSIDE), total + level, squares + level * level
    mean = np.float32(total / max(count, 1))
    contrast = np.float32(math.sqrt(count * squares - total * total) / max(count, 1))
    gain = np.float32(1 / (contrast + FLATTEST))
    for texel in range(len(skin)):
        out[texel] = (np.float32(skin[texel]) - mean) * gain if skin[texel] != OUTSIDE else np.float32(0)
    return float(contrast)


@kernel
def _unwrap(
    grey: Any,
    to_crop: tuple[np.float32, ...],
    landmarks: Floats,
    corners: Integers,
    weights: Floats,
    height: int,
    width: int,
    skin: Pixels,
) -> None:
    # A texel is about two of the crop's pixels wide, so unsmoothed detail would alias.
    side = len(grey) - 1
    smooth = np.empty((side, side), np.uint8)
    for i in range(side):
        for j in range(side):
            smooth[i, j] = (grey[i, j] + grey[i, j + 1] + grey[i + 1, j] + grey[i + 1, j + 1] + 3) >> 2
    last = np.float32(side - 1.001)
    ux, uy, u0, vx, vy, v0 = to_crop
    for texel in range(len(skin)):
        x = y = np.float32(0)
        for corner in range(3):
            point, weight = corners[texel, corner], weights[texel, corner]
            x, y = x + weight * landmarks[point, 0], y + weight * landmarks[point, 1]
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            skin[texel] = OUTSIDE
            continue
        # The smoothing moved the picture by half a pixel.
        u = min(max(ux * x + uy * y + u0 - np.float32(0.5), np.float32(0)), last)
        v = min(max(vx * x + vy * y + v0 - np.float32(0.5), np.float32(0)), last)
        column, row = np.uint16(u), np.uint16(v)
        across, down = u - np.float32(column), v - np.float32(row)
        a, b = np.float32(smooth[row, column]), np.float32(smooth[row, column + 1])
        c, d = np.float32(smooth[row + 1, column]), np.float32(smooth[row + 1, column + 1])
        upper, lower = a + across * (b - a), c + across * (d - c)
        skin[texel] = max(int(upper + down * (lower - upper) + np.float32(0.5)), OUTSIDE + 1)
