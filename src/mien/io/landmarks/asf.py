"""AAM shape files (.asf), as in the IMM face database."""

from collections.abc import Iterator
from pathlib import Path

from mien.faces import Observations
from mien.faces.other_layouts import IMM_58
from mien.io.landmarks.frames import observations
from mien.io.landmarks.lines import next_line, parse_count, parse_points, read_lines, take

# Points are fractions of a picture whose size the file does not give. IMM's is known.
IMM_PICTURE_PIXELS = (640, 480)


def read(path: Path) -> Iterator[Observations]:
    lines = read_lines(path)
    count = parse_count(*next_line(lines, "the number of landmarks"))
    # A line is: path, type, x, y, point, previous point, next point and, from some writers, three flags.
    points = parse_points(take(lines, count), widths=(7, 10))[None, :, 2:4]
    yield observations(points * IMM_PICTURE_PIXELS, IMM_58) if count == IMM_58.size else observations(points)
