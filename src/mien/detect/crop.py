"""Square windows on a picture. Pixel centres lie on whole numbers, as in OpenCV and MediaPipe."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from mien.arrays import Floats, Pixels

MARGIN = 1.5  # a crop's side over its face's, as the mesh was trained
_OUTER_EYE_CORNERS = 33, 263


class Crop(NamedTuple):
    """A square by its centre and side, in pixels, turned clockwise by `angle` radians."""

    x: float
    y: float
    size: float
    angle: float = 0.0

    @classmethod
    def around(cls, landmarks: Floats) -> Self:
        """Return the crop in which the mesh expects the face that has these 478 landmarks."""
        dx, dy = (landmarks[_OUTER_EYE_CORNERS[1], :2] - landmarks[_OUTER_EYE_CORNERS[0], :2]).tolist()
        plane = np.ascontiguousarray(landmarks[:, :2].T)
        (left, top), (right, bottom) = plane.min(1).tolist(), plane.max(1).tolist()
        size = MARGIN * max(right - left, bottom - top)
        return cls((left + right) / 2, (top + bottom) / 2, size, math.atan2(dy, dx))

    def placement(self, side: int) -> Floats:
        """Return the 2×3 map from this crop, drawn `side` pixels wide, to the picture."""
        cos, sin = self.size / side * math.cos(self.angle), self.size / side * math.sin(self.angle)
        half = side / 2
        return np.array([[cos, -sin, self.x - half * (cos - sin)], [sin, cos, self.y - half * (sin + cos)]])


def sample(rgb: Pixels, crop: Crop, side: int, border: int = cv2.BORDER_REPLICATE) -> Pixels:
    """Return the crop as a picture `side` pixels wide."""
    placement = crop.placement(side)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(rgb, placement, (side, side), flags=flags, borderMode=border)
