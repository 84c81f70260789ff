"""A table of results, from memory or from a file, taken apart into its recordings."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats
from mien.errors import InputError, UsageError, reading
from mien.faces import Observations
from mien.io.landmarks.frames import MIN_LANDMARKS, observations
from mien.io.results import STATUSES, Columns, Text, plain_text
from mien.io.tables import Texts, open_table
from mien.report.readings import Cells, Readings
from mien.report.shapes import ShapeSampler
from mien.report.wanted import EXPECTED, REQUIRED, Wanted

if TYPE_CHECKING:
    from pandas import DataFrame

Results: TypeAlias = "DataFrame | str | os.PathLike[str]"

CELLS_AT_A_TIME = 2**21
_LARGEST = 1e12  # no reading, frame or time is larger


def recordings(table: "Results | list[Columns]", with_shapes: bool = False) -> Iterator[Readings]:
    """Yield each recording of `table`. A file is streamed, so only one recording is in memory."""
    if isinstance(table, str | os.PathLike):
        return _from_file(Path(table), with_shapes)
    if isinstance(table, list):  # as analysis lays them out, which spares it the cost of pandas
        columns = Wanted.among(list(table[0]), with_shapes)
        return _split((_laid_out_cells(batch, columns) for batch in table), columns)
    columns = Wanted.among(list(map(str, table.columns)), with_shapes)
    return _split(_frame_cells(table, columns), columns)


def _from_file(path: Path, with_shapes: bool) -> Iterator[Readings]:
    try:
        yield from (_from_parquet if path.suffix.lower() == ".parquet" else _from_csv)(path, with_shapes)
    except UsageError as error:
        raise InputError(path, str(error)) from error


def _from_parquet(path: Path, with_shapes: bool) -> Iterator[Readings]:
    import pyarrow as pa
    from pyarrow import parquet

    # Given a name and not a file, Arrow would follow one that reads as an address, such as s3://.
    with reading(path), path.open("rb") as file:
        try:
            content = parquet.ParquetFile(file, pre_buffer=False)  # else Arrow keeps all that it has read
            names = content.schema_arrow.names
            wanted = Wanted.among(names, with_shapes)
            names = [names[place] for place in sorted([*wanted.numbers.values(), *wanted.texts.values()])]
            columns = Wanted.among(names, with_shapes)
            batches = content.iter_batches(CELLS_AT_A_TIME // len(names) + 1, columns=names)
            frames = (batch.to_pandas(ignore_metadata=True) for batch in batches)
            yield from _split((cells for frame in frames for cells in _frame_cells(frame, columns)), columns)
        except pa.ArrowException as error:
            raise InputError(path, f"not a readable Parquet file ({error})") from error


def _from_csv(path: Path, with_shapes: bool) -> Iterator[Readings]:
    table = open_table(path, lambda names: set(map(str.casefold, names)) >= REQUIRED, EXPECTED)
    columns = Wanted.among(list(map(plain_text, table.names)), with_shapes)

    def chunks() -> Iterator[Cells]:
        for batch in table.batches(list(columns.numbers.values()), list(columns.texts.values())):
            filled = (batch.texts != "").any(axis=1)  # a spreadsheet leaves rows of bare separators
            texts = dict(zip(columns.texts, map(_unguarded, batch.texts[filled].T), strict=True))
            if filled.any():
                yield _number_cells(batch.numbers[filled], columns) | texts

    return _split(chunks(), columns)


def _unguarded(texts: Texts) -> Texts:
    plain = {word: plain_text(word) for word in set(texts)}
    return np.array([plain[word] for word in texts], dtype=object)


def _frame_cells(frame: "DataFrame", columns: Wanted) -> Iterator[Cells]:
    step = CELLS_AT_A_TIME // len(frame.columns) + 1
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        try:
            numbers = rows.iloc[:, list(columns.numbers.values())].to_numpy(dtype=float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise UsageError(f"a column of readings holds something other than numbers: {error}") from error
        cells = _number_cells(numbers, columns)
        for name, place in columns.texts.items():
            indices, words = rows.iloc[:, place].factorize()
            cells[name] = np.array([*map(str, words), ""], dtype=object)[indices]  # a missing cell is -1
        yield cells


def _laid_out_cells(batch: Columns, columns: Wanted) -> Cells:
    cells = _number_cells(np.array([batch[name] for name in columns.numbers], dtype=float).T, columns)
    for name in columns.texts:
        text = cast(Text, batch[name])
        cells[name] = np.array([*text.words, ""], dtype=object)[text.indices]
    return cells


def _number_cells(numbers: Floats, columns: Wanted) -> dict[str, NDArray[Any]]:
    """Return each column, with NaN for what cannot be a reading, a frame or a face."""
    cells = dict(zip(columns.numbers, np.where(np.abs(numbers) < _LARGEST, numbers, np.nan).T, strict=True))
    for name in cells.keys() & {"frame", "face"}:
        cells[name] = np.where((cells[name] >= 0) & (cells[name] % 1 == 0), cells[name], np.nan)
    return cells


def _split(chunks: Iterator[Cells], columns: Wanted) -> Iterator[Readings]:
    kept = (columns.numbers | columns.texts).keys() - set(itertools.chain(*columns.landmarks))
    single = columns.numbers.keys() - {"frame", "time", "face"}  # as analysis made them
    for _, numbered in itertools.groupby(_pieces(chunks, columns.keys), key=lambda pair: pair[0]):
        sampler = ShapeSampler()
        pieces: dict[str, list[NDArray[Any]]] = {name: [] for name in kept}
        for _, piece in numbered:
            if columns.landmarks and (rows := _observations(piece, columns.landmarks)):
                sampler.add(rows)
            for name in kept:
                # A copy, so that the landmarks beside it in memory can go.
                pieces[name].append(piece[name].astype(np.float32 if name in single else piece[name].dtype))
        cells = {name: np.concatenate(pieces.pop(name)) for name in kept}
        if unknown := set(cells["status"]) - set(STATUSES):
            source, expected = cells["source"][0], ", ".join(STATUSES)
            raise UsageError(
                f"a row of {source!r} has the status {min(unknown)!r}; expected one of {expected}"
            )
        manifest = {name: cells[name][0] for name in columns.manifest if len(set(cells[name])) == 1}
        yield Readings(cells["source"][0], manifest, columns.labels, cells, sampler.shapes())


def _pieces(chunks: Iterator[Cells], keys: Sequence[str]) -> Iterator[tuple[int, Cells]]:
    """Yield runs of rows, each with the number of its recording."""
    number, previous = 0, None
    for cells in chunks:
        begins = _begins(cells, previous or cells, keys)
        previous = cells
        for first, end in itertools.pairwise(sorted({0, *np.flatnonzero(begins), len(begins)})):
            number += int(begins[first])
            yield number, {name: column[first:end] for name, column in cells.items()}


def _begins(cells: Cells, previous: Cells, keys: Sequence[str]) -> Flags:
    """Return which rows begin a recording: a key changes, or the order of frames and faces starts again."""

    def before(name: str) -> NDArray[Any]:
        return np.concatenate([previous[name][-1:], cells[name][:-1]])

    frames, earlier = cells["frame"], before("frame")
    next_face = cells["face"] > before("face") if "face" in cells else False
    # An error's row has no frame, and is the last of its recording.
    continues = (frames > earlier) | ((frames == earlier) & next_face) | np.isnan(frames)
    return np.asarray(~continues | np.any([cells[key] != before(key) for key in keys], axis=0))


def _observations(cells: Cells, names: Sequence[Sequence[str]]) -> Observations | None:
    """Return the faces in these rows. Where a table mixes layouts, each fills only the columns it needs."""
    found = ~np.isnan(cells[names[0][0]] + cells["frame"] + cells["face"])
    landmarks = np.array([[cells[name] for name in axis] for axis in names]).T[found]
    filled = ~np.isnan(landmarks).all(axis=0)
    size, axes = int(filled[:, 0].sum()), int(filled[0].sum())
    if size < MIN_LANDMARKS or axes < 2:
        return None
    frames, faces = (cells[name][found].astype(int) for name in ("frame", "face"))
    return observations(np.ascontiguousarray(landmarks[:, :size, :axes]), frames=frames, faces=faces)
