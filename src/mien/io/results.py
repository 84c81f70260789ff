"""The table that analysis writes: its columns, and the text in its cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from mien.arrays import Integers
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
