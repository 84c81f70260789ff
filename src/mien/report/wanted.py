"""Which columns of a table of results hold what."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mien.errors import UsageError
from mien.faces.facs import GAZE, POSE, UNITS
from mien.io.landmarks.frames import MIN_LANDMARKS
from mien.io.results import BOX, is_own_column
from mien.io.tables import column_key
from mien.limits import MAX_LANDMARKS

REQUIRED = frozenset(["source", "frame", "status"])
EXPECTED = "the columns source, frame and status, as `mien analyze` writes them in its own format"
_NUMBERS = ("frame", "time", "face", "confidence", *BOX, *POSE, *GAZE, *UNITS)
_TEXTS = ("source", "status", "error", "model", "baseline", "expression")
_PROBABILITY = re.compile("[pP][_ ]")
_SPELLING = {name.casefold(): name for name in (*_NUMBERS, *_TEXTS)}


@dataclass(frozen=True)
class Wanted:
    """The columns that are wanted, each with its place in the table."""

    numbers: dict[str, int]
    texts: dict[str, int]
    labels: tuple[str, ...]
    manifest: tuple[str, ...]
    keys: tuple[str, ...]  # where one changes, another recording begins
    landmarks: tuple[tuple[str, ...], ...]  # the names for x, for y and perhaps for z

    @classmethod
    def among(cls, names: Sequence[str], with_landmarks: bool) -> Self:
        places = {_spelled(name): place for place, name in enumerate(names) if name}
        if not places.keys() >= REQUIRED:
            raise UsageError(f"the table needs {EXPECTED}")
        probabilities = _probabilities(list(places))
        places |= {f"p_{label}": places.pop(name) for label, name in probabilities.items()}
        labels = tuple(probabilities)
        manifest = tuple(name for name in places if not is_own_column(name, labels))
        landmarks = _landmark_names(places) if with_landmarks else ()
        numbers = itertools.chain(_NUMBERS, (f"p_{label}" for label in labels), *landmarks)
        # Analysis puts a manifest's columns between these two. Any other may change with every frame.
        left, right = sorted([places["source"], places["frame"]])
        return cls(
            {name: places[name] for name in numbers if name in places},
            {name: places[name] for name in (*_TEXTS, *manifest) if name in places},
            labels,
            manifest,
            ("source", *(name for name in manifest if left < places[name] < right)),
            landmarks,
        )


def _spelled(name: str) -> str:
    """Return one of mien's names as mien spells it, and any other as it is."""
    key = column_key(name)
    return key if re.fullmatch(r"[xyz]_\d+", key) else _SPELLING.get(key, name)


def _probabilities(names: list[str]) -> dict[str, str]:
    """Return each label's column. These follow `expression`; a `p_value` elsewhere is the user's."""
    after = names[names.index("expression") + 1 :] if "expression" in names else []
    following = list(itertools.takewhile(_PROBABILITY.match, after))
    columns = following or filter(_PROBABILITY.match, names)
    return {name[2:] if name[0] == "p" else name[2:].lower(): name for name in columns}


def _landmark_names(places: dict[str, int]) -> tuple[tuple[str, ...], ...]:
    size = next(point for point in itertools.count() if f"x_{point}" not in places)
    axes = [tuple(f"{axis}_{point}" for point in range(size)) for axis in "xyz"]
    whole = tuple(itertools.takewhile(lambda names: places.keys() >= set(names), axes))
    return whole if len(whole) > 1 and MIN_LANDMARKS <= size <= MAX_LANDMARKS and "face" in places else ()
