"""A table as it is stored, in a DataFrame or a file, read a block of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mien.errors import UsageError
from mien.io.table_writing import EMPTY, Column, Text, plain_text
from mien.io.tables import open_parquet, open_table, with_index_as_columns
from mien.sources import Kind, kind_of
from mien.table.schema import TYPES

if TYPE_CHECKING:
    from pandas import DataFrame

REQUIRED = ("source", "frame", "status")
EXPECTED = "the columns source, frame and status, as `mien analyze` writes them in its own format"

Places = Mapping[str, int]  # where each of some columns stands in the table


@dataclass(frozen=True)
class Storage:
    """A DataFrame or a file. `read` takes columns of numbers, columns of text and a size for its blocks."""

    names: list[str]
    read: Callable[[Places, Places, int], Iterator[dict[str, Column]]]


def open_dataframe(frame: "DataFrame") -> Storage:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        found = type(frame).__name__
        raise UsageError(f"a table is a DataFrame from mien.analyze or the path of its file, not {found}.")
    frame = with_index_as_columns(frame)

    def read(numbers: Places, texts: Places, size: int) -> Iterator[dict[str, Column]]:
        for first in range(0, len(frame), size):
            rows = frame.iloc[first : first + size]
            block: dict[str, Column] = {}
            for name, place in numbers.items():
                try:
                    block[name] = rows.iloc[:, place].to_numpy(dtype=float, na_value=np.nan)
                except (ValueError, TypeError) as error:
                    raise UsageError(f"the column {name} holds something other than numbers") from error
            for name, place in texts.items():
                indices, words = rows.iloc[:, place].factorize()
                block[name] = _text(list(words), indices)
            yield block

    return Storage(list(map(str, frame.columns)), read)


def open_file(path: Path) -> Storage:
    if path.suffix.lower() == ".parquet":
        return _open_parquet(path)
    if kind_of(path) in (Kind.PHOTO, Kind.VIDEO):
        raise UsageError("this is a recording, not a table. Give the table that `mien analyze` makes of it.")
    sheet = open_table(path, lambda names: set(map(str.casefold, names)) >= set(REQUIRED), EXPECTED)

    def read(numbers: Places, texts: Places, size: int) -> Iterator[dict[str, Column]]:
        for batch in sheet.batches(list(numbers.values()), list(texts.values())):
            block: dict[str, Column] = dict(zip(numbers, batch.numbers.T, strict=True))
            for name, cells in zip(texts, batch.texts.T, strict=True):
                # Text seldom changes from one row to the next, so only the changes are looked up.
                starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
                changes = Text.from_cells(cells[starts])
                indices = changes.indices.repeat(np.diff(starts, append=len(cells)))
                block[name] = _text(list(map(plain_text, changes.words)), indices)
            yield block

    return Storage(list(map(plain_text, sheet.names)), read)


def _open_parquet(path: Path) -> Storage:
    with open_parquet(path) as file:
        names = file.schema_arrow.names

    def read(numbers: Places, texts: Places, size: int) -> Iterator[dict[str, Column]]:
        places = {**numbers, **texts}
        with open_parquet(path, [names[place] for place in texts.values()]) as file:
            for batch in file.iter_batches(size, columns=[names[place] for place in places.values()]):
                yield {
                    name: _from_arrow(name, batch[names[place]], name in texts)
                    for name, place in places.items()
                }

    return Storage([name if not name.startswith("__index_level_") else "" for name in names], read)


def _from_arrow(name: str, cells: Any, is_text: bool) -> Column:
    import pyarrow as pa

    try:
        if is_text:
            cells = cells.dictionary_encode()
            indices = cells.indices.fill_null(EMPTY) if cells.null_count else cells.indices
            return _text(cells.dictionary.to_pylist(), indices)
        is_whole = TYPES.get(name) is np.int64 and cells.type == pa.int64()
        if not (is_whole or pa.types.is_floating(cells.type)):
            cells = cells.cast(pa.float64())
        return np.asarray(cells.to_numpy(zero_copy_only=False))
    except pa.ArrowException as error:
        raise UsageError(f"the column {name} cannot be read ({error})") from error


def _text(values: list[Any], indices: Any) -> Text:
    """Return cells of any type as text. Subject 1 stays "1" where an empty cell has made it 1.0."""
    spelled = Text.from_cells(
        None if value != value or value is None else str(value).removesuffix(".0" * isinstance(value, float))
        for value in values
    )
    if len(spelled.words) == len(values):  # none is empty or repeated, so the indices stand
        return Text(spelled.words, np.asarray(indices, int))
    return Text(spelled.words, np.append(spelled.indices, EMPTY)[np.asarray(indices)])
