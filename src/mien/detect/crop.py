"""Square windows on a picture. Pixel centres lie on whole numbers, as in OpenCV and MediaPipe."""

import cmath
import math
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import cv2
import numpy as np

from mien.arrays import Floats, Pixels

if TYPE_CHECKING:
    from mien.io.video.planes import Planes

Picture: TypeAlias = "Pixels | Planes"  # RGB, or a frame as it was decoded
Box = tuple[float, float, float, float]  # x, y, width, height

MARGIN = 1.5  # a crop's side over its face's, as the mesh was trained
_RIGHT_EYE_CORNER, _LEFT_EYE_CORNER = 33, 263


def box_around(landmarks: Floats) -> Box:
    plane = landmarks.T[:2].copy()
    (left, top), (right, bottom) = plane.min(1).tolist(), plane.max(1).tolist()
    return left, top, right - left, bottom - top


class Crop(NamedTuple):
    """A square by its centre and side, in pixels, turned clockwise by `angle` radians."""

    x: float
    y: float
    size: float
    angle: float = 0.0

    @classmethod
    def around(cls, landmarks: Floats, box: Box | None = None) -> Self:
        """Return the crop in which the mesh expects the face that has these 478 landmarks."""
        left, top, width, height = box or box_around(landmarks)
        dx, dy, _ = (landmarks[_LEFT_EYE_CORNER] - landmarks[_RIGHT_EYE_CORNER]).tolist()
        return cls(left + width / 2, top + height / 2, MARGIN * max(width, height), math.atan2(dy, dx))

    def placement(self, side: int) -> Floats:
        """Return the 2×3 map from this crop, drawn `side` pixels wide, to the picture."""
        cos, sin = self.size / side * math.cos(self.angle), self.size / side * math.sin(self.angle)
        half = side / 2
        return np.array([[cos, -sin, self.x - half * (cos - sin)], [sin, cos, self.y - half * (sin + cos)]])

    def within(self, other: "Crop", side: int) -> "Crop":
        """Return this crop in the pixels of `other`, drawn `side` pixels wide."""
        scale = side / other.size
        offset = complex(self.x - other.x, self.y - other.y) * cmath.rect(scale, -other.angle)
        return Crop(
            offset.real + side / 2, offset.imag + side / 2, self.size * scale, self.angle - other.angle
        )

    def distance(self, other: "Crop") -> float:
        """Return the distance between the centres, as a share of the larger side."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)

    def misfit(self, other: "Crop") -> float:
        """Return how far apart two crops are, as the shift that would disturb the mesh as much."""
        turn = abs(math.remainder(self.angle - other.angle, math.tau))
        return max(self.distance(other), abs(self.size / other.size - 1) / 2, turn / 3)


def sample(picture: Picture, crop: Crop, side: int, black_border: bool = False) -> Pixels:
    """Return the crop as an RGB picture `side` pixels wide. Past the edges it is black, or repeats them."""
    placement = crop.placement(side)
    if not isinstance(picture, np.ndarray):
        return picture.warp(placement, side, side, black_border)
    border = cv2.BORDER_CONSTANT if black_border else cv2.BORDER_REPLICATE
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(picture, placement, (side, side), None, flags, border), np.uint8)
