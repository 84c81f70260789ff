"""The one reader of the table: from a DataFrame or a file, in any row or column order, to its recordings.

The table is read twice. The first pass reads only what tells recordings apart, and counts each one's rows.
The second yields a recording as soon as it is complete, so a table in mien's order is never all in memory.
"""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Integers
from mien.errors import InputError, UsageError
from mien.faces import Observations, layout_for
from mien.faces.sampling import LandmarkSampler
from mien.io.table_writing import EMPTY
from mien.table.columns import as_numbers, identify_columns, landmark_columns
from mien.table.gathering import Gathering
from mien.table.schema import STATUSES
from mien.table.storage import REQUIRED, Storage, open_dataframe, open_file
from mien.table.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame

TableLike: TypeAlias = "DataFrame | str | os.PathLike[str]"

CELLS_AT_A_TIME = 2**21
_LARGEST = 1e12  # no reading, frame or time is larger
_ALWAYS = (*REQUIRED, "recording", "time", "face")

_Key = tuple[int, str]  # a recording's number and source


def read_recordings(
    table: "TableLike | Table", columns: Collection[str] | None = None, *, shapes: bool = False
) -> Iterator[Table]:
    """Yield each recording of a table.

    Parameters
    ----------
    table
        What `mien.analyze` returned, or the path of a .csv, .parquet or .xlsx file. A `Table` is taken to
        be one recording.
    columns
        Which of mien's columns to read, where not all are needed. The user's own, and those that identify
        a row, are always read. `expression` brings the probabilities with it.
    shapes
        Whether to keep a sample of any landmarks.
    """
    if isinstance(table, Table):
        yield table
    elif isinstance(table, str | os.PathLike):
        path = Path(table)
        try:
            yield from _recordings(open_file(path), columns, shapes)
        except UsageError as error:
            raise InputError(path, str(error)) from error
    else:
        yield from _recordings(open_dataframe(table), columns, shapes)


def _recordings(storage: Storage, wanted: Collection[str] | None, with_shapes: bool) -> Iterator[Table]:
    schema, places = identify_columns(storage)
    coordinates = landmark_columns(places) if with_shapes else []
    names = [name for name in schema.types if name in places]
    if wanted is not None:
        probabilities = schema.probabilities if "expression" in wanted else ()
        names = [name for name in names if name in {*_ALWAYS, *wanted, *probabilities, *schema.carried}]

    def pieces(names: list[str]) -> Iterator[tuple[_Key, Table]]:
        texts = {name: places[name] for name in names if schema.types.get(name) is str}
        numbers = {name: places[name] for name in names if name not in texts}
        for block in storage.read(numbers, texts, CELLS_AT_A_TIME // max(len(names), 8) + 1):
            block |= {name: _typed(block[name], schema.types.get(name, np.float32)) for name in numbers}
            yield from _by_recording(Table(schema, block))

    remaining: Counter[_Key] = Counter()
    for key, piece in pieces([name for name in (*REQUIRED, "recording") if name in places]):
        remaining[key] += len(piece)
    # Numbers repeat where tables were joined, and then they say nothing about the order.
    is_numbered = len({number for number, _ in remaining}) == len(remaining)
    queue = (sorted(remaining) if is_numbered else list(remaining))[::-1]

    gathered: dict[_Key, Gathering] = {}
    samplers: dict[_Key, LandmarkSampler] = defaultdict(LandmarkSampler)
    for key, piece in pieces([*names, *itertools.chain(*coordinates)]):
        if coordinates and (faces := _observations(piece, coordinates)):
            samplers[key].add(faces)
        if key not in gathered:
            gathered[key] = Gathering(remaining[key])
        gathered[key].add({name: piece.columns[name] for name in names}, len(piece))
        remaining[key] -= len(piece)
        while queue and not remaining[queue[-1]]:
            whole = Table(schema, gathered.pop(queue[-1]).columns())
            sampler = samplers.pop(queue.pop(), None)
            if unknown := set(whole.text("status").distinct()) - set(STATUSES):
                found, expected = min(unknown), ", ".join(STATUSES)
                raise UsageError(f"a row of {whole.source!r} has the status {found!r}; expected {expected}")
            sample = sampler.sample() if sampler else None
            for recording in _separated(_sorted(whole)):
                own = sample[np.isin(sample.frames, recording.frames)] if sample else None
                yield replace(recording, shapes=own or None)


def _typed(values: Any, kind: type) -> NDArray[Any]:
    """Return numbers in a column's own type, with an empty cell for each that it cannot hold."""
    if values.dtype == kind and not (abs(values) >= _LARGEST).any():
        return np.asarray(np.maximum(values, EMPTY) if kind is np.int64 else values)
    with np.errstate(invalid="ignore"):
        sane = abs(values) < _LARGEST
        if kind is np.int64:
            return np.where(sane & (values >= 0) & (values == np.floor(values)), values, EMPTY).astype(kind)
        return np.where(sane, values, np.nan).astype(kind, copy=False)


def _observations(rows: Table, names: list[list[str]]) -> Observations | None:
    """Return the faces in these rows. Where a table mixes layouts, each fills only the columns it needs."""
    found = ~np.isnan(rows.number(names[0][0]) + rows.number("frame") + rows.number("face"))
    landmarks = np.array([[rows.number(name) for name in axis] for axis in names]).T[found]
    filled = ~np.isnan(landmarks).all(axis=0)
    points, axes = int(filled[:, 0].sum()), int(filled[0].sum())
    if points < 3 or axes < 2:
        return None
    whole = np.isfinite(landmarks[:, :points, :axes]).all(axis=(1, 2))
    own = rows[np.flatnonzero(found)[whole]]
    return Observations(
        layout_for(points),
        own.frames,
        own.number("time"),
        np.asarray(own.column("face")),
        np.ascontiguousarray(landmarks[whole, :points, :axes]),
        own.number("confidence"),
        np.full((len(own), 4), np.nan),
    )


# Which row belongs to which recording


def _by_recording(block: Table) -> Iterator[tuple[_Key, Table]]:
    """Yield the rows of each source and recording number, in order of first appearance."""
    sources, numbers = block.text("source"), np.asarray(block.column("recording"))
    keys = (numbers + 1) * (len(sources.words) + 1) + sources.indices + 1
    keys[(sources.indices == EMPTY) & (block.text("status").indices == EMPTY)] = EMPTY  # a blank row
    order = np.argsort(keys, kind="stable")
    for rows in sorted(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1), key=lambda rows: rows[0]):
        if keys[rows[0]] != EMPTY:
            piece = block[slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows]
            source = sources.words[index] if (index := sources.indices[rows[0]]) != EMPTY else ""
            yield (int(numbers[rows[0]]), source), piece


def _sorted(table: Table) -> Table:
    frames, faces = table.frames.astype(np.uint64), np.asarray(table.column("face"))  # errors come last
    if (frames[1:] > frames[:-1]).all():
        return table
    return table[np.lexsort((faces, frames))]


def _separated(table: Table) -> Iterator[Table]:
    """Take apart recordings that share a source and a number, or that have no number."""
    parts = [table]
    if table.recording is None and len(table) > 1:
        cuts = [table.text(name).indices for name in table.schema.carried if _names_excerpts(table, name)]
        if cuts:
            _, firsts, groups = np.unique(cuts, axis=1, return_index=True, return_inverse=True)
            parts = [table[groups.ravel() == group] for group in np.argsort(firsts)]
    for part in parts:
        copies = _copy_numbers(part)
        yield from (part[copies == copy] for copy in range(copies.max() + 1)) if copies.any() else [part]


def _names_excerpts(table: Table, name: str) -> bool:
    """Return whether a column of the user's, in a table with no `recording`, came from the manifest.

    Such a column keeps each value over a stretch of frames. A measurement, such as a heart rate, changes
    from one frame to the next, or comes back to the same numbers.
    """
    cells = table.text(name)
    if name in ("subject", "label") or (cells.indices == cells.indices[0]).all():
        return name in ("subject", "label")
    frames = np.unique(table.frames, return_inverse=True)[1]
    values, places = np.unique([cells.indices, frames], axis=1)
    starts = np.flatnonzero(np.r_[True, (np.diff(values) != 0) | (np.diff(places) > 1)])
    lengths = np.diff(starts, append=len(values))
    lasting = (lengths > 1) | (places[starts] == frames[table.frames == EMPTY].max(initial=-1))
    is_numeric = not np.isnan(as_numbers(cells)).all()
    return bool(lasting.all() and not (is_numeric and len(starts) > len(set(values.tolist()))))


def _copy_numbers(table: Table) -> Integers:
    """Return how many earlier rows have the same frame and face. Each copy is another recording."""
    frames, faces, rows = table.frames, np.asarray(table.column("face")), np.arange(len(table))
    repeats = np.r_[False, (frames[1:] == frames[:-1]) & (faces[1:] == faces[:-1])]
    return rows - np.maximum.accumulate(np.where(repeats, 0, rows))
