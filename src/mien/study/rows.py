"""Rows of the table, from the scorer to the writers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats, Integers
from mien.faces import NO_FACE
from mien.faces.facs import EXPRESSIONS, GAZE, POSE, UNITS
from mien.io.manifest import Recording
from mien.io.results import BASELINES, BOX, STATUSES, Columns, Text
from mien.models.model import Model
from mien.study.inputs import carried

OK, FACELESS, OUT_OF_RANGE, ERROR = range(len(STATUSES))
NOTHING = -1  # in a column of integers or of indices into text

# Names, with their one column of text or their (columns, rows) numbers.
Groups = Mapping[tuple[str, ...], NDArray[Any] | Text]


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
        columns: dict[str, NDArray[Any] | Text] = {}
        for names, cells in self.groups(batch).items():
            columns.update(zip(names, [cells] if isinstance(cells, Text) else cells.copy(), strict=True))
        return columns

    def groups(self, batch: Sequence[Rows]) -> Groups:
        """Like `columns`, with neighbouring columns of numbers left together."""
        owners = np.arange(len(batch)).repeat([len(rows) for rows in batch])

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(rows, name) for rows in batch])

        def text(cells: Iterable[str | None]) -> Text:
            words: dict[str, int] = {}
            indices = [words.setdefault(cell, len(words)) if cell else NOTHING for cell in cells]
            return Text(list(words), np.array(indices)[owners])

        manifest = [carried(rows.recording) for rows in batch if self.carried]
        status, readings = joined("status"), joined("readings").T
        first = len(POSE + GAZE)
        likeliest = readings[first : first + len(self.labels)].argmax(axis=0)
        return {
            ("source",): text(rows.recording.source for rows in batch),
            **{(name,): text(cells.get(name) for cells in manifest) for name in self.carried},
            ("frame",): joined("frames")[None],
            ("time",): joined("times")[None],
            ("face",): joined("faces")[None],
            ("status",): Text(STATUSES, status),
            ("error",): text(rows.error for rows in batch),
            ("model",): text(rows.model for rows in batch),
            ("confidence", *BOX): joined("detection").T,
            self.readings[:first]: readings[:first],
            ("baseline",): Text(BASELINES, joined("baseline")),
            ("expression",): Text(self.labels, np.where(status == OK, likeliest, NOTHING)),
            self.readings[first:]: readings[first:],
            **({self._coordinates: self._landmarks(batch)} if self._coordinates else {}),
        }

    @cached_property
    def _coordinates(self) -> tuple[str, ...]:
        points, axes = self.landmarks
        return tuple(f"{axis}_{point}" for axis in "xyz"[:axes] for point in range(points))

    def _landmarks(self, batch: Sequence[Rows]) -> Floats:
        """Return a row for each of the coordinates; NaN where a recording has fewer points or axes."""
        points, axes = self.landmarks
        values = np.full((axes, points, sum(map(len, batch))), np.nan, np.float32)
        start = 0
        for rows in batch:
            n, m, k = rows.landmarks[:, :points, :axes].shape
            values[:k, :m, start : start + n] = rows.landmarks[:, :points, :axes].T
            start += n
        return values.reshape(axes * points, -1)
