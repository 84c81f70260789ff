"""Which of a stored table's columns are mien's, however they are spelled, and which are the user's own."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mien.arrays import Floats
from mien.errors import UsageError
from mien.faces.facs import EXPRESSIONS
from mien.io.table_writing import EMPTY, Text
from mien.io.tables import column_key
from mien.limits import MAX_LANDMARKS
from mien.table.schema import NEWER_COLUMNS, TYPES, Schema, coordinate_names, manifest_name, own_name
from mien.table.storage import EXPECTED, REQUIRED, Places, Storage

_SAMPLE_ROWS = 1000  # that show whether a column with a doubtful name is mien's or the user's
_PROBABILITY = re.compile("[pP][_ ]")


def identify_columns(storage: Storage) -> tuple[Schema, dict[str, int]]:
    """Return the table's schema, and the place of each column under the name that it has there."""
    places = {own_name(column_key(name)) or name: place for place, name in enumerate(storage.names) if name}
    if not places.keys() >= set(REQUIRED):
        raise UsageError(f"the table needs {EXPECTED}")
    doubtful = [name for name in places if name in NEWER_COLUMNS or _PROBABILITY.match(name)]
    sampled = {name: places[name] for name in (*doubtful, "status", "expression") if name in places}
    sample: dict[str, Any] = next(storage.read({"frame": places["frame"]}, sampled, _SAMPLE_ROWS), {})
    sample = {name: cells[:_SAMPLE_ROWS] for name, cells in sample.items() if name in sampled}
    # A table that has mien's settings is of a release in which all the newer names are mien's.
    is_new = "settings" in sample and any(word.startswith("mien=") for word in sample["settings"].distinct())
    for name in () if is_new else NEWER_COLUMNS:
        if name in sample and not _could_be_own(name, sample):
            place = places.pop(name)
            places[manifest_name(storage.names[place])] = place
    labels = _labels([name for name in doubtful if name not in NEWER_COLUMNS], sample)
    places |= {f"p_{label}": places.pop(name) for label, name in labels.items()}
    own = Schema(tuple(labels))
    carried = tuple(name for name in places if name not in own.types and not own_name(name))
    return replace(own, carried=carried), places


def _could_be_own(name: str, sample: Mapping[str, Text]) -> bool:
    """Return whether a column holds what mien would write under that name."""
    cells = sample[name]
    if name == "settings":
        return all(word.startswith("mien=") for word in cells.distinct() if word)
    if name != "recording" and (sample["status"].isin("no_face", "error") & ~cells.isin("")).any():
        return False
    if TYPES.get(name) is str:
        return True
    values = as_numbers(cells)[~cells.isin("")]
    if name == "recording":
        return bool(((values >= 0) & (values % 1 == 0)).all())
    return bool((abs(values) <= 1.001).all())


def _labels(names: list[str], sample: Mapping[str, Text]) -> dict[str, str]:
    """Return each label's column, among `names` that start with p_. A `p_value` is the user's own."""
    labels = {name[2:] if name[0] == "p" else name[2:].lower(): name for name in names}
    if sample:
        known = {*EXPRESSIONS, *(sample["expression"].words if "expression" in sample else ())}
        labels = {
            label: name for label, name in labels.items() if label in known or _could_be_own(name, sample)
        }
        total = np.nansum([as_numbers(sample[name]) for name in labels.values()], axis=0)
        if np.any(total > 1.01):
            labels = {label: name for label, name in labels.items() if label in known}
    order = EXPRESSIONS if labels.keys() <= set(EXPRESSIONS) else sorted(labels)
    return {label: labels[label] for label in order if label in labels}


def as_numbers(cells: Text) -> Floats:
    """Return NaN for each cell that is not a number."""

    def number(word: str) -> float:
        try:
            return float(word.replace(",", "."))
        except ValueError:
            return np.nan

    used, indices = np.unique(cells.indices, return_inverse=True)
    return np.array([np.nan if index == EMPTY else number(cells.words[index]) for index in used])[indices]


def landmark_columns(places: Places) -> list[list[str]]:
    """Return the names of the landmarks' columns: for x, for y and perhaps for z."""
    points = next(point for point in itertools.count() if f"x_{point}" not in places)
    names = coordinate_names(points, 3)
    axes = [names[axis * points : (axis + 1) * points] for axis in range(3)]
    whole = list(itertools.takewhile(lambda axis: places.keys() >= set(axis), axes))
    return whole if len(whole) > 1 and 3 <= points <= MAX_LANDMARKS and "face" in places else []
