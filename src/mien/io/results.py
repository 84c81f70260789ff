"""The table that analysis writes: its columns, and its CSV and Parquet files."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mien.arrays import Integers
from mien.errors import UsageError
from mien.faces.facs import GAZE, POSE, UNITS

VERSION = 1  # later releases may add columns, but keep the meaning of these
SUFFIXES = (".csv", ".parquet")

STATUSES = ("ok", "no_face", "out_of_range", "error")
BASELINES = ("given", "estimated", "population")
BOX = ("box_x", "box_y", "box_width", "box_height")
_FIXED = ("source", "frame", "time", "face", "status", "error", "model", "confidence", *BOX, *POSE, *GAZE)
_OWN = frozenset(map(str.casefold, (*_FIXED, "baseline", "expression", *UNITS)))

# A spreadsheet runs a cell that starts with one of these as a formula, unless the cell is a number.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Text:
    """A column of text with few distinct cells. Row i holds `words[indices[i]]`, or nothing if that is -1."""

    words: Sequence[str]
    indices: Integers


# A number is missing where a float is NaN or an integer is negative.
Columns = Mapping[str, NDArray[Any] | Text]


def is_own_column(name: str, labels: Sequence[str]) -> bool:
    """Return whether `name`, in any letter case, is a column of mien's, for a model with these `labels`."""
    name = name.casefold()
    probabilities = (f"p_{label}".casefold() for label in labels)
    return name in _OWN or name in probabilities or bool(re.fullmatch(r"[xyz]_\d+", name))


def spreadsheet_text(cell: str) -> str:
    """Return `cell` with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def plain_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell


def check_suffix(path: str | os.PathLike[str], suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse an output whose suffix is not one of `suffixes`."""
    if Path(path).suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}.")


def _to_arrow(columns: Columns, spell: Callable[[str], str]) -> pa.Table:
    """Return `columns` as an Arrow table, with all text passed through `spell`."""
    arrays = [
        _words(cells, spell) if isinstance(cells, Text) else _numbers(cells) for cells in columns.values()
    ]
    return pa.Table.from_arrays(arrays, names=list(map(spell, columns)))


# These two build arrays from buffers because `pyarrow.array` imports pandas, which takes a third of a second.
def _numbers(values: NDArray[Any]) -> pa.Array:
    values = np.ascontiguousarray(values)
    present = np.packbits(~np.isnan(values) if values.dtype.kind == "f" else values >= 0, bitorder="little")
    buffers = [pa.py_buffer(present), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _words(text: Text, spell: Callable[[str], str]) -> pa.Array:
    words = [spell(word).encode(errors="replace") for word in text.words]  # a file's name may not be UTF-8
    ends = np.cumsum([0, *map(len, words)], dtype=np.int32)
    dictionary = pa.StringArray.from_buffers(len(words), pa.py_buffer(ends), pa.py_buffer(b"".join(words)))
    return pa.DictionaryArray.from_arrays(_numbers(text.indices.astype(np.int32)), dictionary)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    """Yield a function that appends rows to a CSV or Parquet file. All rows must have the same columns."""
    is_csv = path.suffix.lower() == ".csv"
    with path.open("wb") as file, ExitStack() as stack:
        writer = None

        def write(columns: Columns) -> None:
            nonlocal writer
            table = _to_arrow(columns, spreadsheet_text if is_csv else str)
            if writer is None:
                writer = stack.enter_context((_csv_writer if is_csv else _parquet_writer)(file, table.schema))
            writer.write_table(table)

        yield write


def _csv_writer(file: Any, schema: pa.Schema) -> Any:
    from pyarrow import csv

    # Arrow would quote every name, which scripts that split the header at commas do not expect.
    names = [name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in schema.names]
    file.write(f"{','.join(names)}\n".encode())
    return csv.CSVWriter(file, schema, write_options=csv.WriteOptions(include_header=False))


def _parquet_writer(file: Any, schema: pa.Schema) -> Any:
    from pyarrow import parquet

    texts = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    # Without Arrow's own schema in the file, readers see plain text, not categories.
    writer = parquet.ParquetWriter(file, schema, use_dictionary=texts, store_schema=False)
    writer.add_key_value_metadata({"mien.table.version": str(VERSION)})
    return writer
