"""BU-3DFE landmarks (.bnd): a vertex index, then x, y and z in millimetres, on each line."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from mien.faces import Observations
from mien.faces.other_layouts import BU3DFE_83
from mien.io.landmarks.frames import Malformed, observations
from mien.io.landmarks.lines import parse_points, read_lines
from mien.limits import MAX_LANDMARKS


def read(path: Path) -> Iterator[Observations]:
    points = parse_points(itertools.islice(read_lines(path), MAX_LANDMARKS + 1), widths=(4,))
    if len(points) != BU3DFE_83.size:
        raise Malformed(f"found {len(points)} landmarks, but a .bnd file has {BU3DFE_83.size}")
    yield observations(points[None, :, 1:], BU3DFE_83)
