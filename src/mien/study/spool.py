"""A recording's codes on disk, between its one decoding and its scoring.

A spool is a run of fixed-size rows. A file holds one spool, or many small ones, and then a JSON footer.
It is read in blocks, so memory does not grow with the recording, and it outlives an interrupted run.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats, Integers
from mien.faces import NO_FACE, Layout, Observations
from mien.faces.layouts import layout_named
from mien.sources import MAIN_FACE_SHARE

BLOCK_ROWS = 2048
_MAGIC = b"mien spool 1"
_TAIL = struct.Struct(f"<{len(_MAGIC)}sQI")  # then where the footer starts, and its checksum

Records = NDArray[np.void]


@cache
def _record_type(code_size: int, landmark_shape: tuple[int, ...]) -> np.dtype[np.void]:
    """Return the type of one row. Landmarks take no room unless they are wanted in the table."""
    return np.dtype(
        [
            *[("frame", "<i8"), ("time", "<f8"), ("face", "<i8"), ("detection", "<f4", 5)],
            *[("usable", "<i4"), ("codes", "<f4", (code_size,)), ("landmarks", "<f4", landmark_shape)],
        ]
    )


def to_records(seen: Observations, codes: Floats, keep_landmarks: bool) -> Records:
    """Return the rows of `seen`, given the `codes` of those that hold a face."""
    landmarks = seen.landmarks if keep_landmarks else seen.landmarks[:, :0, :0]
    rows = np.zeros(len(seen), _record_type(codes.shape[1], landmarks.shape[1:]))
    rows["frame"], rows["time"], rows["face"] = seen.frames, seen.times, seen.faces
    detection, found = rows["detection"], seen.found
    detection[:, 0], detection[:, 1:], rows["landmarks"] = seen.confidence, seen.boxes, landmarks
    rows["codes"][found] = codes
    rows["usable"][found] = np.isfinite(codes).all(axis=1)
    return rows


@dataclass
class Spool:
    """What is known of a spool without reading its rows."""

    file: Path
    key: str  # changes with whatever would change the rows
    offset: int = 0  # bytes before the first row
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
        return layout_named(self.layout_name, self.layout_size)

    @property
    def main_face(self) -> int | None:
        """The face that the recording is of, or None if several share it."""
        sightings = sum(seen for _, _, seen, _ in self.faces.values())
        return next((face for face, row in self.faces.items() if row[2] >= MAIN_FACE_SHARE * sightings), None)

    def usable(self, face: int) -> int:
        """Return in how many frames `face` has codes."""
        return self.faces[face][3]

    def read(self, start: int, stop: int) -> Records:
        """Return the rows from `start` up to `stop`."""
        kind = _record_type(self.code_size, self.landmark_shape)
        with self.file.open("rb") as file:
            file.seek(self.offset + start * kind.itemsize)
            return np.frombuffer(file.read((min(stop, self.rows) - start) * kind.itemsize), kind)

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
        self.offset = self.offset if self.rows else file.tell()
        file.write(rows.tobytes())
        self.layout_name, self.layout_size = layout.name, layout.size
        self.code_size, self.landmark_shape = rows["codes"].shape[1], rows["landmarks"].shape[1:]
        faces = rows["face"]
        for face in set(faces.tolist()) - {NO_FACE}:
            [own] = (faces == face).nonzero()
            first, _, seen, usable = self.faces.get(face, [self.rows + int(own[0]), 0, 0, 0])
            usable += int(np.count_nonzero(rows["usable"][own]))
            self.faces[face] = [first, self.rows + int(own[-1]) + 1, seen + len(own), usable]
        self.rows += len(rows)


def write_footer(spools: Sequence[Spool], file: IO[bytes]) -> None:
    """End the open `file` that holds the rows of `spools`."""
    footer = json.dumps([vars(spool) | {"file": None} for spool in spools]).encode()
    file.write(footer + _TAIL.pack(_MAGIC, file.tell(), zlib.crc32(footer)))


def read_footer(path: Path) -> list[Spool]:
    """Return the spools in a file; none if it is not whole, or is of another version."""
    try:
        with path.open("rb") as file:
            end = file.seek(-_TAIL.size, os.SEEK_END)
            magic, start, checksum = _TAIL.unpack(file.read())
            footer = file.read(end - file.seek(start)) if magic == _MAGIC and start < end else b""
    except OSError:
        return []
    spools = []
    for facts in json.loads(footer) if footer and zlib.crc32(footer) == checksum else []:
        faces = {int(face): row for face, row in facts["faces"].items()}
        spools.append(
            Spool(**facts | {"file": path, "faces": faces, "landmark_shape": tuple(facts["landmark_shape"])})
        )
    return spools


def _usable_rows(rows: Records, face: int) -> Flags:
    return np.asarray((rows["face"] == face) & (rows["usable"] > 0))
