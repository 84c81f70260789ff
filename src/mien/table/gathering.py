"""Putting one recording's rows together as they come. The readings of a long one wait on disk."""

import tempfile
import weakref
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mien.arrays import Floats
from mien.io.table_writing import Columns, Text

MAX_ROWS_IN_MEMORY = 2**18  # over two hours at 30 frames/s


class Gathering:
    """Takes up to `capacity` rows, in parts that have the same columns. No number is held twice."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self.rows = capacity, 0
        self._cells: dict[str, Any] = {}
        self._on_disk = _DiskColumns(capacity) if capacity > MAX_ROWS_IN_MEMORY else None

    def add(self, columns: Columns, count: int) -> None:
        """Take the next `count` rows."""
        for name, cells in columns.items():
            if isinstance(cells, Text):
                narrow = cells.indices.astype(np.min_scalar_type(-1 - len(cells.words)))
                self._cells.setdefault(name, []).append(Text(cells.words, narrow))
            elif count == self._capacity:
                self._cells[name] = cells
            elif self._on_disk is not None and cells.dtype == np.float32:
                self._on_disk.write(name, self.rows, cells)
            else:
                if not self.rows:
                    self._cells[name] = np.empty(self._capacity, cells.dtype)
                self._cells[name][self.rows : self.rows + count] = cells
        self.rows += count

    def columns(self) -> Columns:
        """Return all the rows that were added."""
        held = {
            name: Text.concatenate(cells) if isinstance(cells, list) else cells[: self.rows]
            for name, cells in self._cells.items()
        }
        return ChainMap(held, self._on_disk) if self._on_disk else held  # type: ignore[arg-type]


class _DiskColumns(Mapping[str, Floats]):
    """Columns of float32 in a file that has no name. Each is read whenever it is asked for."""

    def __init__(self, capacity: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._capacity, self._length = capacity, 0
        self._starts: dict[str, int] = {}  # bytes

    def write(self, name: str, first_row: int, cells: Floats) -> None:
        start = self._starts.setdefault(name, len(self._starts) * self._capacity * cells.itemsize)
        self._file.seek(start + first_row * cells.itemsize)
        self._file.write(cells.tobytes())
        self._length = first_row + len(cells)

    def __getitem__(self, name: str) -> Floats:
        self._file.seek(self._starts[name])
        return np.fromfile(self._file, np.float32, self._length)

    def __contains__(self, name: object) -> bool:
        return name in self._starts

    def __iter__(self) -> Iterator[str]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)
