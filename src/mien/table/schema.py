"""The columns of the table. This is the only place that defines them; docs/table.md gives their meaning."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mien.faces.facs import EXPRESSIONS, GAZE, POSE, UNITS, VISIBILITY

VERSION = 1  # later releases may add columns, but keep the meaning of these

STATUSES = ("ok", "no_face", "out_of_range", "error", "covered")
OK, FACELESS, OUT_OF_RANGE, ERROR, COVERED = range(len(STATUSES))

BOX = ("box_x", "box_y", "box_width", "box_height")
CONDITIONS = (*VISIBILITY, "quality", "speaking")  # under which a reading was made, each from 0 to 1
SPEAKING = 0.5  # the value of `speaking` from which a frame counts as speech
LANDMARKS = "landmarks"  # one (n, m, k) column in memory, and x_0, x_1, ... in a file

# The type of each column, in the table's order. A manifest's columns follow `source`, the labels'
# probabilities follow `expression`, and the landmarks come last.
TYPES: dict[str, type] = {
    "source": str,
    "frame": np.int64,
    "time": np.float64,
    "face": np.int64,
    "recording": np.int64,
    **dict.fromkeys(("status", "error", "model", "settings"), str),
    **dict.fromkeys(("confidence", *BOX, *POSE, *GAZE, *CONDITIONS), np.float32),
    "baseline": str,
    "baseline_source": str,
    "baseline_weight": np.float32,
    "expression": str,
    **dict.fromkeys(("valence", *UNITS), np.float32),
}

# Release 0.1 left these names free, so a manifest may use them, and a table from that release may hold them.
NEWER_COLUMNS = ("recording", "settings", *CONDITIONS, "baseline_source", "baseline_weight", "valence")

_COORDINATE = re.compile(r"[xyz]_\d+")
_SPELLINGS = {name.casefold(): name for name in TYPES}


def own_name(name: str) -> str | None:
    """Return mien's spelling of one of its fixed or landmark columns, or None for any other name."""
    key = name.casefold()
    return key if _COORDINATE.fullmatch(key) else _SPELLINGS.get(key)


def manifest_name(name: str) -> str:
    """Return the name that a column of the user's has in the table."""
    return f"manifest_{name}" if name.casefold() in NEWER_COLUMNS else name


def coordinate_names(points: int, axes: int) -> list[str]:
    """Return the names of the landmarks' columns: all x, then all y, then any z."""
    return [f"{axis}_{point}" for axis in "xyz"[:axes] for point in range(points)]


@dataclass(frozen=True)
class Schema:
    """The columns of one table: those in `TYPES`, and those that depend on the model and the manifest."""

    labels: tuple[str, ...] = EXPRESSIONS  # each has a column `p_<label>`
    carried: tuple[str, ...] = ()  # the user's own columns, which hold text

    @cached_property
    def probabilities(self) -> tuple[str, ...]:
        """The names of the labels' columns."""
        return tuple(f"p_{label}" for label in self.labels)

    @cached_property
    def readings(self) -> tuple[str, ...]:
        """The columns that a model may fill."""
        return (*POSE, *GAZE, *CONDITIONS, *self.probabilities, *UNITS)

    @cached_property
    def types(self) -> dict[str, type]:
        """The type of every column but the landmarks, in the table's order."""
        following: dict[str, dict[str, type]] = {
            "source": dict.fromkeys(self.carried, str),
            "expression": dict.fromkeys(self.probabilities, np.float32),
        }
        types: dict[str, type] = {}
        for name, kind in TYPES.items():
            types |= {name: kind, **following.get(name, {})}
        return types

    def clashes(self) -> list[str]:
        """Return the user's columns whose names, in any letter case, are also mien's."""
        probabilities = set(map(str.casefold, self.probabilities))
        return [name for name in self.carried if own_name(name) or name.casefold() in probabilities]
