"""BlazeFace: where in a window of the picture there may be faces."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.detect.crop import MARGIN, Crop, sample
from mien.detect.network import Network
from mien.detect.weights import FAR_DETECTOR, NEAR_DETECTOR, read_weights


class Range(NamedTuple):
    weights: str
    side: int
    grids: tuple[tuple[int, int], ...]


NEAR = Range(NEAR_DETECTOR, 128, ((16, 2), (8, 6)))
FAR = Range(FAR_DETECTOR, 192, ((48, 1),))


class Blaze:
    def __init__(self, reach: Range) -> None:
        self._network, self._side = Network(read_weights(reach.weights)), reach.side
        self._anchors = np.concatenate(
            [
                ((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * reach.side / cells).repeat(
                    count, 0
                )
                for cells, count in reach.grids
            ]
        )

    def __call__(self, rgb: Pixels, window: Crop, least: float = 0.4) -> list[tuple[Crop, float]]:
        pixels = sample(rgb, window, self._side, cv2.BORDER_CONSTANT)
        boxes, logits = self._network(pixels * np.float32(2 / 255) - 1)
        hits = np.flatnonzero(logits > math.log(least / (1 - least)))
        scores = 1 / (1 + np.exp(-logits[hits, 0]))
        boxes = boxes[hits, :8].astype(float)
        boxes[:, :2] += self._anchors[hits]
        found, placement = [], window.placement(self._side)
        while len(scores):
            best = boxes[scores.argmax()]
            same = np.hypot(*(boxes[:, :2] - best[:2]).T) <= abs(best[2]) / 2
            x, y, w, h, rx, ry, lx, ly = scores[same] @ boxes[same] / scores[same].sum()
            crop = Crop(
                *(placement @ (x, y, 1)),
                MARGIN * max(w, h) * window.size / self._side,
                window.angle + math.atan2(ly - ry, lx - rx),
            )
            found.append((crop, float(scores.max())))
            boxes, scores = boxes[~same], scores[~same]
        return found
