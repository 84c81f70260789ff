"""Step 2, encode: from landmarks to the model's codes, which are all that is kept of a frame."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats
from mien.errors import InputError, MienError, UsageError
from mien.faces import MESH_478, Layout, Observations
from mien.faces.layouts import MESH_468_SIZE, layout_named
from mien.faces.openings import openings
from mien.faces.sampling import LandmarkSampler
from mien.models.model import Model, WithoutIrises
from mien.pipeline.options import SHAPE_MODEL
from mien.pipeline.people import Sightings, count_sightings
from mien.sources import stamp

BLOCK_ROWS = 2048  # read and scored at a time, which bounds memory
_ENCODED_AT_ONCE = 32  # rows, at the least. Fewer cost more in calls, and more keep a video's decoder waiting

Records = NDArray[np.void]  # a row for each face in each frame, of the type that `record_type` gives


@cache
def record_type(code_size: int, landmark_shape: tuple[int, ...]) -> np.dtype[np.void]:
    """Return the type of one row. Landmarks take no room unless they are wanted in the table."""
    return np.dtype(
        [
            ("frame", "<i8"),
            ("time", "<f8"),
            ("face", "<i8"),
            ("detection", "<f4", 5),  # the confidence, then the box
            ("openings", "<f4", 2),  # of the lips and of the lids
            ("usable", "<i4"),  # whether the codes are finite
            ("codes", "<f4", (code_size,)),
            ("landmarks", "<f4", landmark_shape),
        ]
    )


@dataclass
class Encoded:
    """One recording's codes, and what is known about it. `batch.spool.Spool` keeps the same on disk."""

    rows: int = 0
    layout_name: str = ""
    landmark_shape: tuple[int, ...] = (0, 0)  # points and axes, as observed
    has_landmarks: bool = False  # whether the records hold them
    has_skin: bool = False  # whether the faces came from pictures
    code_size: int = 0
    faces: dict[int, Sightings] = field(default_factory=dict)
    error: str | None = None  # why the recording ends after these rows
    is_other_text: bool = False  # whether the error is only that a sound file holds no landmarks

    def __post_init__(self) -> None:
        self._parts: list[Records] = []
        self._shapes: Observations | None = None

    @property
    def layout(self) -> Layout:
        return layout_named(self.layout_name, self.landmark_shape[0])

    @property
    def record_type(self) -> np.dtype[np.void]:
        return record_type(self.code_size, self.landmark_shape if self.has_landmarks else (0, 0))

    def append(self, records: Records, observations: Observations) -> None:
        """Add the `records` that were made from `observations`."""
        self._store(records)
        self.layout_name, self.landmark_shape = observations.layout.name, observations.landmarks.shape[1:]
        self.code_size, self.has_landmarks = records["codes"].shape[1], records["landmarks"].size > 0
        self.has_skin = observations.skin is not None
        count_sightings(self.faces, observations, records["usable"] > 0, self.rows)
        self.rows += len(records)

    def read(self, start: int, stop: int) -> Records:
        """Return the rows from `start` up to `stop`."""
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0][start:stop]

    def blocks(self, face: int) -> Iterator[Records]:
        """Yield the rows of one face, a block at a time."""
        sightings = self.faces[face]
        for start in range(sightings.first_row, sightings.end_row, BLOCK_ROWS):
            records = self.read(start, min(start + BLOCK_ROWS, sightings.end_row))
            yield records[records["face"] == face]

    def keep_shapes(self, shapes: Observations) -> None:
        """Keep a sample of the landmarks, for the report."""
        self._shapes = shapes

    def shapes(self) -> Observations | None:
        """Return the sample of the landmarks, if one was kept."""
        return self._shapes

    def _store(self, records: Records) -> None:
        self._parts.append(records)


@dataclass(frozen=True)
class Encoder:
    """Turns observations into codes. Its fields are all that decides the result, but for the recording."""

    model: Path | Model | str | None = None  # a user's own, `SHAPE_MODEL`, or None for the default
    max_faces: int | None = None
    keeps_landmarks: bool = False
    keeps_shapes: bool = False  # whether to sample the landmarks for a report

    def __post_init__(self) -> None:
        if isinstance(self.model, str | os.PathLike) and self.model != SHAPE_MODEL:
            object.__setattr__(self, "model", Path(self.model).absolute())  # a worker may be elsewhere
        elif not (self.model is None or self.model == SHAPE_MODEL or hasattr(self.model, "given_neutral")):
            found = type(self.model).__name__
            raise UsageError(f"model must be 'shape', a .mien file or what mien.train gave, not {found}.")

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Send a worker the name of a model's file, not the model that has been loaded from it."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def custom(self) -> Model | None:
        """The user's own model, if there is one."""
        if isinstance(self.model, Path):
            return _load(self.model, stamp(self.model))
        return None if isinstance(self.model, str) else self.model

    def model_for(self, layout: Layout, has_skin: bool = False) -> Model:
        """Return the model that reads faces in `layout`, which come with their skin or without."""
        from mien.models.default import default_model  # slow, so workers are started first

        if layout == Layout("", MESH_468_SIZE) and not self.custom:
            return cast(Model, WithoutIrises(self.model_for(MESH_478)))
        model = self.custom or default_model(layout, has_skin and self.model is None)
        if model.layout != layout:
            name = self.model.name if isinstance(self.model, Path) else model.name
            raise MienError(f"found {layout.size} landmarks, but {name} was trained on the {model.layout}.")
        return model

    def codes(self, faces: Observations) -> Floats:
        """Return the codes of rows that each hold a face."""
        return self.model_for(faces.layout, faces.skin is not None).encode(faces)

    def records(self, observations: Observations) -> Records:
        """Return a record for each row, whether or not it holds a face."""
        found = observations.found
        codes = self.codes(observations if found.all() else observations[found])
        landmarks = observations.landmarks if self.keeps_landmarks else observations.landmarks[:, :0, :0]
        records = np.zeros(len(observations), record_type(codes.shape[1], landmarks.shape[1:]))
        records["frame"], records["time"] = observations.frames, observations.times
        records["face"], records["landmarks"] = observations.faces, landmarks
        records["detection"][:, 0], records["detection"][:, 1:] = observations.confidence, observations.boxes
        records["openings"] = openings(observations.landmarks, observations.layout)
        records["codes"][found] = codes
        records["usable"][found] = np.isfinite(codes).all(axis=1)
        return records


@lru_cache(maxsize=1)
def _load(path: Path, version: object) -> Model:
    from mien.models.model import load_model

    return load_model(path)


def encode(observations: Iterable[Observations], encoder: Encoder, path: Path) -> Encoded:
    """Return the codes of the recording at `path`. If it is damaged, they say so after the last row."""
    encoded = Encoded()
    encode_all([(encoded, observations, path)], encoder)
    return encoded


def encode_all(recordings: Iterable[tuple[Encoded, Iterable[Observations], Path]], encoder: Encoder) -> None:
    """Fill each `Encoded` from its observations. Batches span recordings, so that photos share a call."""
    batch: list[tuple[Encoded, Observations]] = []
    for encoded, observations, path in recordings:
        sampler = LandmarkSampler()
        for part in _until_damage(observations, encoded, path):
            if batch and _form(part) != _form(batch[0][1]):
                _flush(batch, encoder)
            batch.append((encoded, part))
            if encoder.keeps_shapes:
                sampler.add(part)
            if sum(len(rows.frames) for _, rows in batch) >= _ENCODED_AT_ONCE:
                _flush(batch, encoder)
            if encoded.error:
                break
        if shapes := sampler.sample():
            encoded.keep_shapes(shapes)
    _flush(batch, encoder)


def _until_damage(parts: Iterable[Observations], encoded: Encoded, path: Path) -> Iterator[Observations]:
    """Yield `parts`, and note in `encoded` why they end, if that is the recording's fault."""
    try:
        yield from parts
    except InputError as error:
        from mien.io.landmarks import NoLandmarks  # photos and video need none of the rest

        is_own = Path(error.path) == path
        encoded.error = error.cause if is_own else f"{Path(error.path).name}: {error.cause}"
        encoded.is_other_text = is_own and isinstance(error, NoLandmarks)
    except MienError:
        raise
    except Exception as error:  # a file that trips a reader in some unforeseen way fails alone
        encoded.error = f"reading it failed with {error!r}."


def _flush(batch: list[tuple[Encoded, Observations]], encoder: Encoder) -> None:
    if not batch:
        return
    try:
        records = encoder.records(
            Observations.join([part for _, part in batch]) if batch[1:] else batch[0][1]
        )
    except MienError as error:
        for encoded, _ in batch:
            encoded.error = str(error)
    else:
        start = 0
        for encoded, part in batch:
            encoded.append(records[start : start + len(part)], part)
            start += len(part)
    batch.clear()


def _form(part: Observations) -> object:
    return part.layout, part.landmarks.shape[1:], part.landmarks.dtype, part.skin is None
