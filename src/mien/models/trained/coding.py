"""What a trained model keeps of each frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mien import geometry
from mien.arrays import Flags, Floats, Integers
from mien.errors import MienError
from mien.faces import MESH_478, Layout
from mien.learn.frontal import POSE_COLUMNS, SHIPPED, shipped
from mien.learn.spaces import GRASSMANN, centred
from mien.models.default import DefaultModel, in_range

_IRISES = range(468, 478)


@dataclass(frozen=True)
class Coder:
    """A frame's code is its chosen landmarks as they were seen, then the code of the `base` model, if any.

    The base is the default model for the layout. It gives the lift, the head's pose and its own readings.
    """

    layout: Layout
    dimensions: int
    points: Integers  # the chosen landmarks
    mirror: Integers  # among the chosen, the one opposite each; empty where that is not known
    base: DefaultModel | None

    @classmethod
    def of(cls, layout: Layout, dimensions: int) -> Self:
        points = np.arange(layout.size)
        if layout == MESH_478:
            # The mesh's other points follow these, and the irises follow the gaze.
            points = np.setdiff1d(np.concatenate([*layout.outlines, *layout.regions.values()]), _IRISES)
        mirror = np.searchsorted(points, np.array(layout.mirror)[points]) if layout.mirror else points[:0]
        base = DefaultModel(*shipped(layout)) if layout in SHIPPED else None
        return cls(layout, dimensions, points, mirror, base)

    @property
    def seen_size(self) -> int:
        """How many numbers of a code are landmarks."""
        return len(self.points) * self.dimensions

    @property
    def regions(self) -> dict[str, list[int]]:
        """The layout's regions among the chosen landmarks, or else the whole face."""
        regions = self.layout.regions or {"face": tuple(self.points)}
        return {name: np.flatnonzero(np.isin(self.points, own)).tolist() for name, own in regions.items()}

    def encode(self, landmarks: Floats) -> Floats:
        """Return the codes of (n, m, k) landmarks. Either part is NaN where it cannot be measured."""
        if landmarks.shape[-1] < self.dimensions:
            raise MienError(
                f"found {landmarks.shape[-1]}-D landmarks, but the model needs {self.dimensions}-D ones."
            )
        chosen = landmarks[:, self.points, : self.dimensions].astype(np.float32)
        chosen[np.isnan(geometry.from_landmarks(chosen, strict=False)[:, 0, 0])] = np.nan
        seen = chosen.reshape(len(chosen), self.seen_size)
        return np.hstack([seen, self.base.encode(landmarks)], dtype=np.float32) if self.base else seen

    def base_codes(self, codes: Floats) -> Floats:
        return codes[..., self.seen_size :]

    def measurable(self, codes: Floats) -> Flags:
        """Return which codes are finite, and of a face that is not turned too far."""
        finite = np.asarray(np.isfinite(codes).all(axis=1))
        return finite & in_range(self.base_codes(codes)) if self.base else finite

    def shapes(self, codes: Floats, lifted: bool) -> Floats:
        """Return the chosen landmarks, as they were seen or, if `lifted`, as from the front."""
        if self.base and lifted:
            return self.base.frontal(self.base_codes(codes))[:, self.points].astype(np.float64)
        return codes[:, : self.seen_size].reshape(len(codes), -1, self.dimensions).astype(np.float64)

    def poses(self, codes: Floats) -> Floats:
        """Return yaw, pitch and roll in degrees, or no columns if there is no base."""
        return self.base_codes(codes)[..., :POSE_COLUMNS]

    def average(self, codes: Floats) -> Floats:
        """Return one code for a few frames of a face, whose head may move between them."""
        if len(codes) == 1:
            return np.asarray(codes[0])
        shapes = centred(self.shapes(codes, lifted=False))
        seen = GRASSMANN.restore(geometry.from_landmarks(shapes), shapes[len(shapes) // 2]).mean(axis=0)
        return np.concatenate([seen.ravel(), self.base_codes(codes).mean(axis=0)], dtype=np.float32)
