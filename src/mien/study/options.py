"""The choices that shape an analysis. The command line reads this, so it imports nothing heavy."""

import math
from enum import StrEnum
from typing import TypeVar

from mien.errors import UsageError

SMOOTH_SECONDS = 0.15

Choice = TypeVar("Choice", bound=StrEnum)


class Baseline(StrEnum):
    """Over what a face's neutral is estimated."""

    RECORDING = "recording"
    SUBJECT = "subject"
    POPULATION = "population"


class Format(StrEnum):
    """Whose columns the table has."""

    MIEN = "mien"
    OPENFACE = "openface"
    PYFEAT = "pyfeat"


def choose(kind: type[Choice], value: str) -> Choice:
    """Return the member of `kind` that `value` names."""
    try:
        return kind(value)
    except ValueError:
        raise UsageError(
            f"{kind.__name__.lower()} must be one of {', '.join(kind)}, not {value!r}."
        ) from None


def check_reading(neutral: object, baseline: str | None, smooth: float, max_faces: int | None) -> None:
    """Refuse choices that cannot work, for files or for live frames."""
    if baseline is not None and choose(Baseline, baseline) and neutral is not None:
        raise UsageError("give a neutral or a baseline to estimate, not both.")
    if not 0 <= smooth < math.inf:
        raise UsageError(f"smooth must be 0 or more seconds, not {smooth}.")
    if max_faces is not None and max_faces < 1:
        raise UsageError(f"max_faces must be at least 1, not {max_faces}.")
