"""The learned map from a face seen at any angle to a code that does not depend on the view."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from mien.arrays import Floats, Integers
from mien.errors import MienError
from mien.faces import IBUG_68, MESH_478, Layout
from mien.geometry import from_landmarks, log
from mien.io.archive import read_archive
from mien.learn.network import Network, affine

DATA_FOLDER = Path(__file__).parents[1] / "data"
SHIPPED = {MESH_478: "mesh478.mien", IBUG_68: "ibug68.mien"}
POSE_COLUMNS = 3  # a code starts with yaw, pitch and roll


@cache
def shipped(layout: Layout) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header and arrays of the model that ships for `layout`."""
    if layout not in SHIPPED:
        if twin := next((other for other in SHIPPED if other.size == layout.size), None):
            raise MienError(f"its points are not in the order of the {twin}. Reorder them or use mien train.")
        known = " and the ".join(map(str, SHIPPED))
        raise MienError(f"found the {layout}, but the default model reads the {known}. Use mien train.")
    return read_archive(DATA_FOLDER / SHIPPED[layout])


@dataclass(frozen=True)
class Chart:
    """Coordinates around the average face: what an affine camera does to it, and what none can."""

    points: Integers  # the landmarks that are used
    average: Floats  # (len(points), 2): frontal, upright, centred and symmetric

    def __call__(self, landmarks: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the velocities (n, 2m), the cameras' stretch and shear (n, 2), and their rolls in degrees.

        Depth is not read: the detector guesses it from the same picture, and it adds no accuracy.
        """
        x = np.ascontiguousarray(landmarks[:, self.points, :2], np.float64)
        base, inverse = self._base_and_inverse
        velocities = log(base, from_landmarks(x, strict=False), strict=False)
        with np.errstate(invalid="ignore", divide="ignore"):
            (a, b), (c, d) = (inverse @ x).transpose(1, 2, 0)
            # No face is seen from behind, so a reflection means that the source's y axis points up.
            down = np.sign(a * d - b * c)
            across, along = a + 1j * b * down, d * down - 1j * c
            turn, strain = across + along, (across - along) / (across + along)
        cameras = np.column_stack([strain.real, strain.imag])
        return velocities.reshape(len(x), self.average.size), cameras, -np.angle(turn, deg=True)

    @cached_property
    def _base_and_inverse(self) -> tuple[Floats, Floats]:
        """The average face as a point of the Grassmannian, and its pseudo-inverse."""
        extents = np.linalg.norm(self.average, axis=0)
        return np.ascontiguousarray(self.average / extents), (self.average / extents**2).T


@dataclass(frozen=True)
class ShapeEncoder:
    """Turns landmarks into codes: the head's pose, then numbers that describe the face itself."""

    chart: Chart
    projection: Floats  # from a velocity to its principal components
    reach: float  # radians; a shape further than this from the average is no face in this layout
    pose: Network
    lift: Network
    decoder: Floats  # from a code to frontal landmarks

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Return the encoder that a model file holds."""
        chart = Chart(arrays["points"], arrays["average"])
        pose, lift = Network.named("pose", arrays), Network.named("lift", arrays)
        projection = np.ascontiguousarray(arrays["projection"])  # it is stored column by column
        return cls(chart, projection, float(arrays["reach"]), pose, lift, arrays["decoder"])

    def encode(self, landmarks: Floats) -> Floats:
        """Return the codes of (n, m, k) landmarks; NaN where they are no face."""
        velocities, cameras, rolls = self.chart(landmarks)
        components = affine(velocities, self.projection)
        poses = self.pose(np.concatenate([components, cameras], axis=1, dtype=np.float32))
        poses[:, 2] = (poses[:, 2] + rolls + 180) % 360 - 180
        codes = np.concatenate([poses, self.lift(components)], axis=1)
        codes[~(np.einsum("ij,ij->i", velocities, velocities) < self.reach**2)] = np.nan
        return codes

    def frontal(self, codes: Floats) -> Floats:
        """Return the (n, m, 2) landmarks that a frontal camera would have seen: millimetres, with y down."""
        return affine(codes[:, POSE_COLUMNS:], self.decoder).reshape(
            len(codes), self.decoder.shape[1] // 2, 2
        )
