"""A table of results, from memory or from a file, taken apart into its recordings."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats
from mien.errors import InputError, UsageError
from mien.faces import Observations
from mien.faces.facs import GAZE, POSE
from mien.io.landmarks.frames import observations
from mien.io.results import BOX, UNITS, is_own_column, plain_text
from mien.io.tables import Texts, open_table, reading
from mien.report.shapes import Shapes, ShapeSampler

if TYPE_CHECKING:
    from pandas import DataFrame

Results: TypeAlias = "DataFrame | str | os.PathLike[str]"
Cells = Mapping[str, NDArray[Any]]

MAX_FRAME_STEP = 1.5  # of the usual step between frames; a longer one is a hole in the table
CELLS_AT_A_TIME = 2**22
_REQUIRED = ("source", "frame", "status")
_EXPECTED = "the columns source, frame and status, as `mien analyze` writes them in its own format"
_NUMBERS = ("frame", "time", "face", *BOX, *POSE, *GAZE, *UNITS)
_TEXTS = ("source", "status", "error", "model", "baseline", "expression")
_SPELLING = {name.casefold(): name for name in (*_NUMBERS, *_TEXTS)}


@dataclass(frozen=True)
class Readings:
    """The rows of one recording. A number or a text that the table lacks reads as NaN or as ""."""

    source: str
    manifest: Mapping[str, str]  # the user's columns
    labels: tuple[str, ...]  # each has a column `p_<label>`
    cells: Cells
    shapes: Shapes | None = None

    def __len__(self) -> int:
        return len(self.cells["source"])

    def number(self, name: str) -> Floats:
        return self.cells[name] if name in self.cells else np.full(len(self), np.nan)

    def numbers(self, names: Sequence[str]) -> Floats:
        """Return (names, rows)."""
        return np.array([self.number(name) for name in names]).reshape(len(names), len(self))

    def text(self, name: str) -> Texts:
        return self.cells[name] if name in self.cells else np.full(len(self), "", dtype=object)

    @property
    def ok(self) -> Flags:
        """Which rows have a reading."""
        return np.asarray((self.cells["status"] == "ok") & ~np.isnan(self.cells["frame"]))

    def faces(self) -> dict[int, NDArray[np.intp]]:
        """Return the rows of each face that was found, read or not."""
        found = np.flatnonzero(self.ok | (~np.isnan(self.number("face") + self.cells["frame"])))
        ids = np.nan_to_num(self.number("face")[found]).astype(int)
        order = np.argsort(ids, kind="stable")
        faces, starts = np.unique(ids[order], return_index=True)
        return dict(zip(faces.tolist(), np.split(found[order], starts[1:]), strict=False))

    def usual_step(self, name: str) -> float:
        """Return the median step of `frame` or `time` from one frame to the next, or NaN if there is none."""
        steps = np.diff(self.number(name))
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan


def recordings(table: Results, with_shapes: bool = False) -> Iterator[Readings]:
    """Yield each recording of `table`. A file is streamed, so only one recording is in memory."""
    if not isinstance(table, str | os.PathLike):
        if not set(_REQUIRED) <= set(table.columns):
            raise UsageError(f"The table needs {_EXPECTED}.")
        columns = _Columns.among(list(map(str, table.columns)), with_shapes)
        return _split(_from_frame(table, columns), columns)
    return (_from_parquet if Path(table).suffix.lower() == ".parquet" else _from_csv)(
        Path(table), with_shapes
    )


@dataclass(frozen=True)
class _Columns:
    """The columns that are wanted, each with its place in the table."""

    numbers: dict[str, int]
    texts: dict[str, int]
    labels: tuple[str, ...]
    manifest: tuple[str, ...]
    keys: tuple[str, ...]  # where one changes, another recording begins
    landmarks: tuple[tuple[str, ...], ...]  # the names for x, for y and perhaps for z

    @classmethod
    def among(cls, names: Sequence[str], with_landmarks: bool) -> "_Columns":
        places = {_SPELLING.get(name.casefold(), name): place for place, name in enumerate(names) if name}
        labels = _labels(list(places))
        manifest = tuple(name for name in places if not is_own_column(name, labels))
        spelled = {name.casefold(): name for name in places} if with_landmarks else {}
        size = next(point for point in itertools.count() if f"x_{point}" not in spelled)
        axes = ([spelled.get(f"{axis}_{point}", "") for point in range(size)] for axis in "xyz")
        landmarks = tuple(map(tuple, itertools.takewhile(lambda axis: axis and all(axis), axes)))
        probabilities = {
            f"p_{label}": places.get(f"p_{label}", places.get(f"P_{label}", 0)) for label in labels
        }
        return cls(
            {name: places[name] for name in itertools.chain(_NUMBERS, *landmarks) if name in places}
            | probabilities,
            {name: places[name] for name in (*_TEXTS, *manifest) if name in places},
            labels,
            manifest,
            # A column that the user added afterwards stands further right, and may change with every frame.
            ("source", *(name for name in manifest if places[name] < places["status"])),
            landmarks if len(landmarks) > 1 else (),
        )


def _labels(names: list[str]) -> tuple[str, ...]:
    """Return the model's labels. Their columns follow `expression`; a `p_value` elsewhere is the user's."""

    def is_probability(name: str) -> bool:
        return name[:2].lower() == "p_"

    after = names[names.index("expression") + 1 :] if "expression" in names else []
    return tuple(
        name[2:] for name in [*itertools.takewhile(is_probability, after)] or filter(is_probability, names)
    )


def _from_frame(frame: "DataFrame", columns: _Columns) -> Iterator[Cells]:
    step = CELLS_AT_A_TIME // len(frame.columns) + 1
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        try:
            numbers = rows.iloc[:, list(columns.numbers.values())].to_numpy(dtype=float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise UsageError(f"A column of readings holds something other than numbers: {error}") from error
        cells = dict(zip(columns.numbers, numbers.T, strict=True))
        for name, place in columns.texts.items():
            indices, words = rows.iloc[:, place].factorize()
            cells[name] = np.array([*map(str, words), ""], dtype=object)[indices]  # a missing cell is -1
        yield cells


def _from_parquet(path: Path, with_shapes: bool) -> Iterator[Readings]:
    import pyarrow as pa
    from pyarrow import parquet

    # Given a name and not a file, Arrow would follow one that reads as an address, such as s3://.
    with reading(path), path.open("rb") as file:
        try:
            content = parquet.ParquetFile(file)
            names = content.schema_arrow.names
            if not set(_REQUIRED) <= set(names):
                raise InputError(path, f"does not have {_EXPECTED}")
            wanted = _Columns.among(names, with_shapes)
            names = [names[place] for place in sorted([*wanted.numbers.values(), *wanted.texts.values()])]
            columns = _Columns.among(names, with_shapes)
            batches = content.iter_batches(CELLS_AT_A_TIME // len(names) + 1, columns=names)
            frames = (batch.to_pandas(ignore_metadata=True) for batch in batches)
            yield from _split((cells for frame in frames for cells in _from_frame(frame, columns)), columns)
        except (pa.ArrowException, UsageError) as error:
            raise InputError(path, f"not a readable Parquet table ({error})") from error


def _from_csv(path: Path, with_shapes: bool) -> Iterator[Readings]:
    table = open_table(path, lambda names: set(_REQUIRED) <= set(map(str.casefold, names)), _EXPECTED)
    columns = _Columns.among(list(map(plain_text, table.names)), with_shapes)

    def chunks() -> Iterator[Cells]:
        for batch in table.batches(list(columns.numbers.values()), list(columns.texts.values())):
            cells: dict[str, NDArray[Any]] = dict(zip(columns.numbers, batch.numbers.T, strict=True))
            for name, texts in zip(columns.texts, batch.texts.T, strict=True):
                cells[name] = texts.copy()
                for word in set(texts):
                    if plain_text(word) != word:
                        cells[name][texts == word] = plain_text(word)
            filled = cells["status"] != ""
            if filled.any():
                yield cells if filled.all() else {name: column[filled] for name, column in cells.items()}

    return _split(chunks(), columns)


def _split(chunks: Iterator[Cells], columns: _Columns) -> Iterator[Readings]:
    landmark_names = set(itertools.chain(*columns.landmarks))
    for _, numbered in itertools.groupby(_pieces(chunks, columns.keys), key=lambda pair: pair[0]):
        sampler, pieces = ShapeSampler(), []
        for _, piece in numbered:
            if rows := _observations(piece, columns.landmarks):
                sampler.add(rows)
            # Copies, so that the landmarks that share their memory can go.
            pieces.append(
                {name: column.copy() for name, column in piece.items() if name not in landmark_names}
            )
        cells = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        manifest = {
            name: cells[name][0] for name in columns.manifest if (cells[name] == cells[name][0]).all()
        }
        yield Readings(cells["source"][0], manifest, columns.labels, cells, sampler.shapes())


def _pieces(chunks: Iterator[Cells], keys: Sequence[str]) -> Iterator[tuple[int, Cells]]:
    """Yield runs of rows, each with the number of its recording."""
    number, last = 0, None
    for cells in chunks:
        # Each row is compared with the one before, which for the first is in the previous chunk.
        order = {name: cells[name] for name in (*keys, "frame", "face") if name in cells}
        before = {name: np.concatenate([(last or order)[name][-1:], order[name][:-1]]) for name in order}
        begins = order["frame"] < before["frame"]
        begins |= (order["frame"] == before["frame"]) & ~np.greater(
            order.get("face", 0), before.get("face", 0)
        )
        for key in keys:
            begins |= order[key] != before[key]
        last = order
        for first, end in itertools.pairwise(sorted({0, *np.flatnonzero(begins), len(begins)})):
            number += int(begins[first])
            yield number, {name: column[first:end] for name, column in cells.items()}


def _observations(cells: Cells, names: Sequence[Sequence[str]]) -> Observations | None:
    """Return the faces in these rows. Where a table mixes layouts, each fills only the columns it needs."""
    if not names or "face" not in cells:
        return None
    found = ~np.isnan(cells[names[0][0]] + cells["frame"] + cells["face"])
    landmarks = np.array([[cells[name][found] for name in axis] for axis in names]).T
    filled = ~np.isnan(landmarks).all(axis=0)
    size, axes = filled[:, 0].sum(), filled[0].sum()
    if size < 3 or axes < 2:
        return None
    frames, faces = (cells[name][found].astype(int) for name in ("frame", "face"))
    return observations(np.ascontiguousarray(landmarks[:, :size, :axes]), frames=frames, faces=faces)
