"""Landmarks over time: as readers stream them, and as one face's track."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mien.arrays import Flags, Floats, Integers
from mien.faces.layouts import Layout

NO_FACE = -1

_ROW_FIELDS = ("frames", "times", "faces", "landmarks", "confidence", "boxes")


@dataclass(frozen=True)
class Observations:
    """Consecutive frames of one source: a row for each face in each frame, ordered by frame, then face.

    A frame without a face keeps one row, whose face is `NO_FACE` and whose landmarks are NaN.
    Landmarks are in the source's own units. For pictures those are pixels: x to the right, y down,
    z away from the camera. What the source does not give (a time, a confidence, a box) is NaN.
    """

    layout: Layout
    frames: Integers  # (n,), from 0
    times: Floats  # (n,), seconds
    faces: Integers  # (n,), from 0; an id stays with its person
    landmarks: Floats  # (n, m, k)
    confidence: Floats  # (n,), 0 to 1
    boxes: Floats  # (n, 4): x, y, width, height

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | Integers | Flags) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS})

    @property
    def found(self) -> Flags:
        """Which rows hold a face."""
        return np.asarray(self.faces != NO_FACE)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, which share a layout."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_FIELDS
        }
        return replace(parts[0], **columns)

    def tracks(self, source: str) -> "list[Track]":
        """Return one track for each face."""
        masks = {face: self.faces == face for face in np.unique(self.faces[self.found]).tolist()}
        rows = {face: self if own.all() else self[own] for face, own in masks.items()}
        return [
            Track(source, face, self.layout, r.frames, r.times, r.landmarks, r.confidence, r.boxes)
            for face, r in rows.items()
        ]


@dataclass(frozen=True)
class Track:
    """One face through one source, in the frames where it was found. Units are those of `Observations`."""

    source: str
    face: int
    layout: Layout
    frames: Integers  # (n,)
    times: Floats  # (n,)
    landmarks: Floats  # (n, m, k)
    confidence: Floats  # (n,)
    boxes: Floats  # (n, 4)

    def __len__(self) -> int:
        return len(self.frames)
