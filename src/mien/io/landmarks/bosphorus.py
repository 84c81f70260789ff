"""Bosphorus landmarks (.lm2 in pixels, .lm3 in millimetres). Which points a file holds varies."""

from collections.abc import Iterator
from pathlib import Path

from mien.arrays import Floats
from mien.faces import Layout, Observations
from mien.faces.other_layouts import BOSPHORUS_22, BOSPHORUS_NAMES
from mien.io.landmarks.frames import Malformed, observations
from mien.io.landmarks.lines import Line, next_line, parse_count, parse_points, read_lines, take


def read_lm3(path: Path) -> Iterator[Observations]:
    lines = read_lines(path)
    pairs = take(lines, 2 * _count(lines), "lines of names and coordinates")
    yield _by_name(pairs[::2], parse_points(pairs[1::2], widths=(3,)))


def read_lm2(path: Path) -> Iterator[Observations]:
    lines = read_lines(path)
    count = _count(lines)
    names = _block(lines, "Labels:", count)
    yield _by_name(names, parse_points(_block(lines, "2D Image coordinates:", count), widths=(2,)))


def _count(lines: Iterator[Line]) -> int:
    number, text = next_line(lines, "the number of landmarks")
    return parse_count(number, text.split()[0])


def _block(lines: Iterator[Line], title: str, count: int) -> list[Line]:
    number, text = next_line(lines, repr(title))
    if text.casefold() != title.casefold():
        raise Malformed(f"line {number}: expected {title!r}, found {text[:40]!r}")
    return take(lines, count)


def _by_name(names: list[Line], points: Floats) -> Observations:
    """Keep the 22 points of a frontal face. A file that lacks some has a layout that says which."""
    rows = {text.casefold(): row for row, (_, text) in enumerate(names)}
    if absent := [name for name in BOSPHORUS_NAMES if name not in rows]:
        return observations(points[None], Layout(f"Bosphorus (no {', '.join(absent)})", len(points)))
    return observations(points[None, [rows[name] for name in BOSPHORUS_NAMES]], BOSPHORUS_22)
