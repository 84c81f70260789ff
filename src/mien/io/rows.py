"""Small tables that are built row by row."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from mien.io.atomic import whole_file
from mien.io.results import Text, table_writer

Row = tuple[str | int | float, ...]


def write_rows(path: str | PathLike[str], names: Sequence[str], rows: Sequence[Row]) -> None:
    """Write at least one row as CSV or Parquet. Empty text, NaN and negative integers are left empty."""
    columns = {
        name: Text(cells.tolist(), np.where(cells == "", -1, np.arange(len(rows))))
        if cells.dtype.kind == "U"
        else cells
        for name, cells in zip(names, map(np.array, zip(*rows, strict=True)), strict=True)
    }
    with whole_file(path) as draft, table_writer(draft) as write:
        write(columns)
