"""WebMorph and PsychoMorph templates (.tem): a count, the points, then lines that mien does not need."""

from collections.abc import Iterator
from pathlib import Path

from mien.faces import Observations
from mien.faces.other_layouts import WEBMORPH_189
from mien.io.landmarks.frames import observations
from mien.io.landmarks.lines import next_line, parse_count, parse_points, read_lines, take


def read(path: Path) -> Iterator[Observations]:
    lines = read_lines(path)
    count = parse_count(*next_line(lines, "the number of landmarks"))
    points = parse_points(take(lines, count))
    yield observations(points[None], WEBMORPH_189 if count == WEBMORPH_189.size else None)
