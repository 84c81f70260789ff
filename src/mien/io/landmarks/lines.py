"""Reading the small text formats, which hold a point a line."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mien.arrays import Floats
from mien.io.landmarks.frames import Malformed, check_count
from mien.io.numerals import parse_number
from mien.io.tables import MAX_LINE_BYTES

Line = tuple[int, str]  # its number, from 1, and its text


def read_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that are neither blank nor a `#` comment."""
    # Only ASCII carries meaning in these formats; names and comments may be in any code page.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), ""), 1):
            if (text := line.strip()) and not text.startswith("#"):
                yield number, text


def take(lines: Iterator[Line], count: int, what: str = "landmarks") -> list[Line]:
    """Return the next `count` lines, which the file has promised."""
    taken = list(itertools.islice(lines, count))
    if len(taken) < count:
        raise Malformed(f"the file ends after {len(taken)} of {count} {what}")
    return taken


def next_line(lines: Iterator[Line], expected: str) -> Line:
    """Return the next line, which must exist."""
    if line := next(lines, None):
        return line
    raise Malformed(f"the file ends before {expected}")


def parse_count(number: int, text: str) -> int:
    """Return the number of landmarks that a line states."""
    try:
        return check_count(int(text))
    except ValueError:
        raise Malformed(f"line {number}: expected the number of landmarks, found {text[:40]!r}") from None


def parse_points(lines: Iterable[Line], widths: tuple[int, ...] = (2, 3)) -> Floats:
    """Return a row of numbers for each line. All lines hold equally many, which is one of `widths`."""
    rows = []
    for number, text in lines:
        cells = text.split()
        if len(cells) not in widths:
            expected = " or ".join(map(str, widths))
            raise Malformed(f"line {number}: expected {expected} numbers, found {text[:40]!r}")
        widths = (len(cells),)
        try:
            rows.append([parse_number(cell, "," if "," in cell else ".") for cell in cells])
        except ValueError as error:
            raise Malformed(f"line {number}: {error}") from None
    check_count(len(rows))
    return np.array(rows)
