"""Rows of the table, from the scorer to the writers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats, Integers
from mien.faces import NO_FACE
from mien.faces.facs import EXPRESSIONS, GAZE, POSE
from mien.io.manifest import Recording
from mien.io.results import BASELINES, BOX, STATUSES, UNITS, Columns, Text
from mien.models.model import Model
from mien.study.inputs import carried

OK, FACELESS, OUT_OF_RANGE, ERROR = range(len(STATUSES))
NOTHING = -1  # in a column of integers or of indices into text


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of one recording."""

    recording: Recording
    frames: Integers
    times: Floats
    faces: Integers
    detection: Floats  # (n, 5): confidence, then the box
    status: Integers  # indices into STATUSES
    baseline: Integers  # indices into BASELINES
    readings: Floats  # (n, len(schema.readings)); NaN unless ok
    landmarks: Floats  # (n, m, k); m is 0 unless they were asked for
    model: str | None = None
    error: str | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Schema:
    """The columns of one table. Every table has pose, gaze and action units; empty if its model has not."""

    labels: tuple[str, ...] = EXPRESSIONS
    extra: tuple[str, ...] = ()  # readings that only this model gives
    carried: tuple[str, ...] = ()  # from the manifest
    landmarks: tuple[int, ...] = (0, 0)  # points and axes

    @classmethod
    def of(cls, custom: Model | None, carried: tuple[str, ...] = ()) -> Self:
        """Return the columns for a user's own model, or for the default ones."""
        if custom is None:
            return cls(carried=carried)
        usual = cls(custom.labels).readings
        return cls(custom.labels, tuple(name for name in custom.columns if name not in usual), carried)

    @cached_property
    def readings(self) -> tuple[str, ...]:
        return (*POSE, *GAZE, *(f"p_{label}" for label in self.labels), *UNITS, *self.extra)

    def error_row(self, recording: Recording, cause: str) -> Rows:
        """Return the row that says why a recording has no more rows."""
        nothing, unknown = np.array([NOTHING]), np.full((1, len(self.readings)), np.nan, np.float32)
        return Rows(
            recording,
            frames=nothing,
            times=np.array([np.nan]),
            faces=np.array([NO_FACE]),
            detection=unknown[:, : 1 + len(BOX)],
            status=np.array([ERROR]),
            baseline=nothing,
            readings=unknown,
            landmarks=np.empty((1, 0, 0), np.float32),
            error=cause,
        )

    def columns(self, batch: Sequence[Rows]) -> Columns:
        """Lay out the rows of `batch`, which may come from several recordings."""
        sizes = [len(rows) for rows in batch]

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(rows, name) for rows in batch])

        def text(cells: Iterable[str | None]) -> Text:
            words: dict[str, int] = {}
            indices = [words.setdefault(cell, len(words)) if cell else NOTHING for cell in cells]
            return Text(list(words), np.repeat(indices, sizes))

        manifest = [carried(rows.recording) for rows in batch]
        status, readings = joined("status"), joined("readings")
        first = len(POSE + GAZE)
        by_name = list(zip(self.readings, np.ascontiguousarray(readings.T), strict=True))
        likeliest = readings[:, first : first + len(self.labels)].argmax(axis=1)
        return {
            "source": text(rows.recording.source for rows in batch),
            **{name: text(cells.get(name) for cells in manifest) for name in self.carried},
            "frame": joined("frames"),
            "time": joined("times"),
            "face": joined("faces"),
            "status": Text(STATUSES, status),
            "error": text(rows.error for rows in batch),
            "model": text(rows.model for rows in batch),
            **dict(zip(("confidence", *BOX), joined("detection").T, strict=True)),
            **dict(by_name[:first]),
            "baseline": Text(BASELINES, joined("baseline")),
            "expression": Text(self.labels, np.where(status == OK, likeliest, NOTHING)),
            **dict(by_name[first:]),
            **self._landmark_columns(batch),
        }

    def _landmark_columns(self, batch: Sequence[Rows]) -> Columns:
        points, axes = self.landmarks
        if not points:
            return {}
        values = np.full((axes, points, sum(map(len, batch))), np.nan, np.float32)
        start = 0
        for rows in batch:
            n, m, k = rows.landmarks[:, :points, :axes].shape
            values[:k, :m, start : start + n] = rows.landmarks[:, :points, :axes].T
            start += n
        return {
            f"{axis}_{point}": values[a, point]
            for a, axis in enumerate("xyz"[:axes])
            for point in range(points)
        }
