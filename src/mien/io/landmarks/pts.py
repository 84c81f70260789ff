"""The .pts files of 300-W and its kin: a short header, then a point a line between braces."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from mien.faces import Observations
from mien.io.landmarks.frames import Malformed, observations
from mien.io.landmarks.lines import next_line, parse_count, parse_points, read_lines, take


def read(path: Path) -> Iterator[Observations]:
    lines = read_lines(path)
    header = itertools.takewhile(lambda line: line[1] != "{", lines)
    counts = [parse_count(n, text.partition(":")[2]) for n, text in header if text.lower()[:8] == "n_points"]
    if not counts:
        raise Malformed("found no 'n_points:' line")
    *body, (number, last) = take(lines, counts[0])
    points = parse_points([*body, (number, last.removesuffix("}"))])
    if not last.endswith("}") and next_line(lines, "the closing brace")[1] != "}":
        raise Malformed(f"holds more than the {counts[0]} landmarks that its header states")
    yield observations(points[None])
