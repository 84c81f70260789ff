"""One recording's rows of a table of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats, Integers
from mien.io.tables import Texts
from mien.report.shapes import Shapes

Cells = Mapping[str, NDArray[Any]]

MAX_FRAME_STEP = 1.5  # of the usual step between frames; a longer one is a hole in the table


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

    def numbers(self, names: Sequence[str], rows: Integers) -> Floats:
        """Return (names, rows) readings."""
        values = np.empty((len(names), len(rows)), np.float32)
        for place, name in enumerate(names):
            values[place] = self.number(name)[rows]
        return values

    def text(self, name: str) -> Texts:
        return self.cells[name] if name in self.cells else np.full(len(self), "", dtype=object)

    @cached_property
    def ok(self) -> Flags:
        """Which rows have a reading."""
        return np.asarray((self.cells["status"] == "ok") & ~np.isnan(self.cells["frame"]))

    @cached_property
    def faces(self) -> dict[int, Integers]:
        """The rows of each face that was found, read or not."""
        found = np.flatnonzero(self.ok | ~np.isnan(self.number("face") + self.cells["frame"]))
        ids = np.nan_to_num(self.number("face")[found]).astype(int)
        order = np.argsort(ids, kind="stable")
        faces, starts = np.unique(ids[order], return_index=True)
        return dict(zip(faces.tolist(), np.split(found[order], starts[1:]), strict=False))

    @cached_property
    def frame_step(self) -> float:
        """The usual step of the frame number: more than 1 where a source skipped frames."""
        return float(np.fmax(_usual_step(self.number("frame")), 1))

    @cached_property
    def time_step(self) -> float:
        """The usual seconds from one frame to the next, or NaN."""
        return _usual_step(self.number("time"))


def _usual_step(values: Floats) -> float:
    """Return the lower median of the rises, which one hole among two steps does not move."""
    steps = np.diff(values)
    rises = np.sort(steps[steps > 0])
    return float(rises[(len(rises) - 1) // 2]) if len(rises) else np.nan
