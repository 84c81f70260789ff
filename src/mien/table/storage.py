"""A table as it is stored, in a DataFrame or a file, read a block of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mien.errors import InputError, UsageError, reading
from mien.io.table_writing import EMPTY, Column, Text, plain_text
from mien.io.tables import open_table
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
    if index := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(index)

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
    import pyarrow as pa
    from pyarrow import parquet

    def batches(columns: list[str] | None = None, texts: list[str] | None = None, size: int = 0) -> Any:
        # Given a name and not a file, Arrow would follow one that reads as an address, such as s3://.
        with reading(path), path.open("rb") as file:
            try:
                # With `pre_buffer`, Arrow keeps all that it has read.
                content = parquet.ParquetFile(file, read_dictionary=texts, pre_buffer=False)
                yield from content.iter_batches(size, columns=columns) if size else [content.schema_arrow]
            except pa.ArrowException as error:
                raise InputError(path, f"not a readable Parquet file ({error})") from error

    [stored] = batches()
    names = stored.names

    def read(numbers: Places, texts: Places, size: int) -> Iterator[dict[str, Column]]:
        text_names = [names[place] for place in texts.values()]
        for batch in batches([*(names[place] for place in numbers.values()), *text_names], text_names, size):
            block: dict[str, Column] = {}
            for name, place in [*numbers.items(), *texts.items()]:
                cells = batch[names[place]]
                try:
                    if name in texts:
                        cells = cells.dictionary_encode()
                        indices = cells.indices.fill_null(EMPTY) if cells.null_count else cells.indices
                        block[name] = _text(cells.dictionary.to_pylist(), indices)
                    else:
                        is_whole = TYPES.get(name) is np.int64 and cells.type == pa.int64()
                        cells = (
                            cells
                            if is_whole or pa.types.is_floating(cells.type)
                            else cells.cast(pa.float64())
                        )
                        block[name] = cells.to_numpy(zero_copy_only=False)
                except pa.ArrowException as error:
                    raise UsageError(f"the column {name} cannot be read ({error})") from error
            yield block

    return Storage([name if not name.startswith("__index_level_") else "" for name in names], read)


def _text(values: list[Any], indices: Any) -> Text:
    """Return cells of any type as text. Subject 1 stays "1" where an empty cell has made it 1.0."""
    spelled = Text.from_cells(
        None if value != value or value is None else str(value).removesuffix(".0" * isinstance(value, float))
        for value in values
    )
    if len(spelled.words) == len(values):  # none is empty or repeated, so the indices stand
        return Text(spelled.words, np.asarray(indices, int))
    return Text(spelled.words, np.append(spelled.indices, EMPTY)[np.asarray(indices)])
