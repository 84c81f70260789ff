"""The .tps files of morphometrics. Each specimen is a frame, and a person of its own."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mien.faces import Observations
from mien.io.landmarks.frames import Malformed, observations
from mien.io.landmarks.lines import parse_count, parse_points, read_lines, take

MISSING_POINT = -1  # in every coordinate, as tpsDig marks it


def read(path: Path) -> Iterator[Observations]:
    lines, specimens, shape = read_lines(path), itertools.count(), None
    for number, text in lines:
        key, _, value = text.partition("=")
        if key.strip().upper() not in ("LM", "LM3"):
            continue  # curves, outlines, the id, the picture's name and its scale
        points = parse_points(take(lines, parse_count(number, value)))
        shape = shape or points.shape
        if points.shape != shape:
            found, first = ("×".join(map(str, sizes)) for sizes in (points.shape, shape))
            raise Malformed(
                f"line {number}: this specimen has {found} coordinates, but the first has {first}"
            )
        points[(points == MISSING_POINT).all(axis=1)] = np.nan
        if points.shape[1] == 2:
            points[:, 1] *= -1  # the format's y points up, and a picture's down
        specimen = next(specimens)
        yield observations(points[None], frames=np.array([specimen]), faces=specimen)
    if shape is None:
        raise Malformed("found no 'LM=' line")
