"""A recording's codes on disk, between its one decoding and its scoring.

A spool is fixed-size rows, then a JSON footer, then the footer's length. It is read in blocks, so memory
does not grow with the recording, and it outlives an interrupted run, which is what resuming rests on.
"""

import json
import os
import struct
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats, Integers
from mien.faces import Layout, Observations, layout_for
from mien.sources import MAIN_FACE_SHARE

BLOCK_ROWS = 2048
_LENGTH = struct.Struct("<Q")

Records = NDArray[np.void]


def record_type(code_size: int = 0, landmark_shape: tuple[int, ...] = (0, 0)) -> np.dtype[np.void]:
    """Return the type of one row. Landmarks take no room unless they are wanted in the table."""
    return np.dtype(
        [
            *[("frame", "<i8"), ("time", "<f8"), ("face", "<i8"), ("confidence", "<f4"), ("box", "<f4", 4)],
            *[("usable", "<i4"), ("codes", "<f4", (code_size,)), ("landmarks", "<f4", landmark_shape)],
        ]
    )


def to_records(seen: Observations, codes: Floats, keep_landmarks: bool) -> Records:
    """Return the rows of `seen`, given the `codes` of those that hold a face."""
    landmarks = seen.landmarks if keep_landmarks else seen.landmarks[:, :0, :0]
    rows = np.zeros(len(seen), record_type(codes.shape[1], landmarks.shape[1:]))
    rows["frame"], rows["time"], rows["face"] = seen.frames, seen.times, seen.faces
    rows["confidence"], rows["box"], rows["landmarks"] = seen.confidence, seen.boxes, landmarks
    rows["codes"][seen.found] = codes
    rows["usable"][seen.found] = np.isfinite(codes).all(axis=1)
    return rows


@dataclass
class Spool:
    """What is known of a spool without reading its rows."""

    path: Path
    rows: int = 0
    layout_name: str = ""
    layout_size: int = 0
    code_size: int = 0
    landmark_shape: tuple[int, ...] = (0, 0)
    # For each face: its first row, the row after its last, its sightings, and how many of those have codes.
    faces: dict[int, list[int]] = field(default_factory=dict)
    error: str | None = None  # why the recording ends after these rows
    is_other_text: bool = False  # whether the error is just that a sound file holds no landmarks

    @property
    def layout(self) -> Layout:
        layout, known = Layout(self.layout_name, self.layout_size), layout_for(self.layout_size)
        return known if known == layout else layout

    @cached_property
    def main_face(self) -> int | None:
        """The face that the recording is of, or None if several share it."""
        sightings = sum(seen for _, _, seen, _ in self.faces.values())
        return next((face for face, row in self.faces.items() if row[2] >= MAIN_FACE_SHARE * sightings), None)

    def usable(self, face: int) -> int:
        """Return in how many frames `face` has codes."""
        return self.faces[face][3]

    def read(self, start: int, stop: int) -> Records:
        """Return the rows from `start` up to `stop`."""
        kind = record_type(self.code_size, self.landmark_shape)
        return np.fromfile(self.path, kind, count=min(stop, self.rows) - start, offset=start * kind.itemsize)

    def codes(self, face: int, picks: Integers) -> Iterator[Floats]:
        """Yield the codes of `face` at the ascending `picks`, which count its usable frames from 0."""
        first, stop, _, _ = self.faces[face]
        passed = 0
        for start in range(first, stop, BLOCK_ROWS):
            rows = self.read(start, min(start + BLOCK_ROWS, stop))
            own = np.flatnonzero(_usable_rows(rows, face))
            yield rows["codes"][own[picks[(passed <= picks) & (picks < passed + len(own))] - passed]]
            passed += len(own)

    def append(self, rows: Records, layout: Layout, file: IO[bytes]) -> None:
        """Write `rows` to the spool's open `file`, and take note of them."""
        file.write(rows.data)
        self.layout_name, self.layout_size = layout.name, layout.size
        self.code_size, self.landmark_shape = rows["codes"].shape[1], rows["landmarks"].shape[1:]
        for face in set(rows["face"][rows["face"] >= 0].tolist()):
            own = np.flatnonzero(rows["face"] == face)
            first, _, seen, usable = self.faces.get(face, [self.rows + int(own[0]), 0, 0, 0])
            usable += int(rows["usable"][own].sum())
            self.faces[face] = [first, self.rows + int(own[-1]) + 1, seen + len(own), usable]
        self.rows += len(rows)

    def finish(self, file: IO[bytes]) -> None:
        """Write the footer to the spool's open `file`."""
        footer = json.dumps(asdict(self) | {"path": None}).encode()
        file.write(footer + _LENGTH.pack(len(footer)))

    @classmethod
    def find(cls, path: Path) -> Self | None:
        """Return the spool at `path`, or None if there is none or it is not whole."""
        try:
            with path.open("rb") as file:
                end = file.seek(-_LENGTH.size, os.SEEK_END)
                [length] = _LENGTH.unpack(file.read())
                file.seek(max(end - length, 0))
                facts: dict[str, Any] = json.loads(file.read(min(length, end)))
        except (OSError, ValueError):
            return None
        faces = {int(face): row for face, row in facts["faces"].items()}
        spool = cls(
            **facts | {"path": path, "faces": faces, "landmark_shape": tuple(facts["landmark_shape"])}
        )
        row_bytes = record_type(spool.code_size, spool.landmark_shape).itemsize
        return spool if spool.rows * row_bytes + length == end else None


def _usable_rows(rows: Records, face: int) -> Flags:
    return np.asarray((rows["face"] == face) & (rows["usable"] > 0))
