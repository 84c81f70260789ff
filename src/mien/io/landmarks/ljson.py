"""Menpo's .ljson, versions 1 to 3. Of several groups of landmarks, the largest is the face."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mien.faces import Layout, Observations, layout_for
from mien.io.landmarks.frames import Malformed, observations

MAX_BYTES = 2**24  # the file is parsed whole; one face takes a thousandth of this

# Tried in order, since "eyebrow" holds "eye".
_REGION_WORDS = {"brow": "brow", "eye": "eye", "nose": "nose", "mouth": "mouth", "lip": "mouth"}


def read(path: Path) -> Iterator[Observations]:
    if path.stat().st_size > MAX_BYTES:
        raise Malformed(f"larger than the limit of {MAX_BYTES:,} bytes")
    try:
        group = _largest_group(json.loads(path.read_bytes()))
        points = np.array(group["landmarks"]["points"], dtype=float)  # null becomes NaN
        if points.ndim != 2 or points.shape[1] not in (2, 3):
            raise Malformed("each point must have 2 or 3 coordinates")
        layout = _layout(group, len(points))
    except KeyError as error:
        raise Malformed(f"not an LJSON file: it has no {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise Malformed(f"not an LJSON file ({error})") from error
    # y comes first.
    yield observations(points[None, :, ::-1] if points.shape[1] == 2 else points[None], layout)


def _largest_group(document: Any) -> Any:
    if document["version"] == 1:  # each label holds its own points
        points: list[Any] = []
        labels = []
        for part in document["groups"]:
            first = len(points)
            points += [landmark["point"] for landmark in part["landmarks"]]
            labels.append({"label": part["label"], "mask": range(first, len(points))})
        return {"landmarks": {"points": points}, "labels": labels}
    groups = document["groups"].values() if "groups" in document else [document]
    return max(groups, key=lambda group: len(group["landmarks"]["points"]))


def _layout(group: Any, size: int) -> Layout:
    """Return the known layout of that size, unless the file's labels show another order."""
    regions: dict[str, tuple[int, ...]] = {}
    for label in group.get("labels", ()):
        words = (region for word, region in _REGION_WORDS.items() if word in label["label"].lower())
        if label["mask"] and (region := next(words, None)):
            regions[region] = tuple(sorted({*regions.get(region, ()), *_indices(label["mask"], size)}))
    known = layout_for(size)
    if known.name and all(set(points) & set(known.regions[name]) for name, points in regions.items()):
        return known
    outlines = tuple(_indices(pair, size) for pair in group["landmarks"].get("connectivity") or () if pair)
    return Layout("", size, regions, outlines=outlines)


def _indices(values: Any, size: int) -> tuple[int, ...]:
    if not all(type(value) is int and 0 <= value < size for value in values):
        raise Malformed(f"a label or a line refers to a point that is not among the {size}")
    return tuple(values)
