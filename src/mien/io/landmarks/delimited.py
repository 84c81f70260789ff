"""Delimited text and workbooks: tell the kinds of landmark table apart by their header."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from mien.faces import Observations
from mien.io.landmarks import gfe, long, wide
from mien.io.landmarks.columns import point_columns
from mien.io.landmarks.frames import observations
from mien.io.landmarks.lines import parse_points, read_lines
from mien.io.landmarks.rows import observe_rows
from mien.io.tables import open_table
from mien.limits import MAX_LANDMARKS

_NUMBER = r"[-+]?(?:\d{1,30}(?:[.,]\d{0,30})?(?:e[-+]?\d+)?|nan)"
_BARE_POINT = re.compile(rf"{_NUMBER}(?:(?:\s*[,;]\s*|\s+){_NUMBER}){{1,2}}", re.IGNORECASE)


def read_table(path: Path) -> Iterator[Observations]:
    table = open_table(
        path,
        lambda names: point_columns(names) or long.is_header(names),
        "landmark columns, such as x_0, y_0, x_1, y_1, or frame, landmark, x, y",
    )
    if points := point_columns(table.names):
        kind = gfe if table.names[:4] == gfe.HEADER_START else wide
        return observe_rows(kind.read_rows(table, points))
    return observe_rows(long.read_rows(table))


def read_text(path: Path) -> Iterator[Observations]:
    """Read a table or, as in CK+, one face with a point a line and no header."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.read(200).lstrip().partition("\n")[0].strip()
    if not _BARE_POINT.fullmatch(first):
        return read_table(path)
    separator = ";" if ";" in first else " " if re.search(r"\d\s+[-+\d]", first) else ","
    lines = itertools.islice(read_lines(path), MAX_LANDMARKS + 1)
    return iter([observations(parse_points((n, text.replace(separator, " ")) for n, text in lines)[None])])
