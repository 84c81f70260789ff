"""Which columns of a table hold landmarks."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

from mien.faces import Layout, layout_for
from mien.io.landmarks.frames import MIN_LANDMARKS, Malformed, check_count

_COORDINATE = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<family>(?:.*[_. ])?)(?P<axis>[xyz])[_. ]?(?P<point>\d{1,9})",  # x_0, x0, mesh_x_0
        r"(?P<family>\D*)(?P<point>\d{1,9})[_. ]?(?P<axis>[xyz])",  # 0x, lm0_x, landmark_0_x
        r"(?P<family>)(?P<point>.+)[_. ](?P<axis>[xyz])",  # nose_tip_x
    )
)
_MAX_NAME = 100  # characters; a longer cell is not a coordinate's name
_OTHER_MEASURES = ("gaze", "eye_lmk", "box")  # named like landmarks in OpenFace's tables and in mien's


@dataclass(frozen=True)
class PointColumns:
    """The columns of a table that has a face a row."""

    layout: Layout
    axes: int
    columns: tuple[int, ...]  # x, y and perhaps z of the first point, then of the second, and so on


@functools.lru_cache(maxsize=8)  # the files of a study share one header
def point_columns(names: tuple[str, ...]) -> PointColumns | None:
    """Return the columns of the face's points, or None if these names have none."""
    families = {key: axes for key, axes in _families(names).items() if len(axes["x"]) >= MIN_LANDMARKS}
    if not families:
        return None

    def preference(key: tuple[bool, str, bool]) -> tuple[bool, bool, int, bool]:
        numbered, family, _ = key
        # OpenFace's x_0 and y_0 are what the camera saw; its X_0, Y_0 and Z_0 come from a fitted model.
        return numbered, not family, len(families[key]["x"]), not families[key]["z"]

    key = max(families, key=preference)
    axes, numbered = families[key], key[0]
    points = sorted(axes["x"].keys() | axes["y"].keys(), key=int if numbered else None)
    check_count(len(points))
    if numbered:
        points = [
            str(point) for point in range(min(int(points[0]), 1), int(points[-1]) + 1)[: len(points) + 1]
        ]
    used = "xyz" if axes["z"] else "xy"
    if absent := [(axis, point) for point in points for axis in used if point not in axes[axis]]:
        raise Malformed("the column for {} of landmark {} is missing".format(*absent[0]))
    layout = layout_for(len(points)) if numbered else Layout("", len(points))
    return PointColumns(layout, len(used), tuple(axes[axis][point] for point in points for axis in used))


def _families(names: tuple[str, ...]) -> dict[tuple[bool, str, bool], dict[str, dict[str, int]]]:
    """Sort columns by how their names are built, then by axis, then by point."""
    families: dict[tuple[bool, str, bool], dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    repeated = {}
    for column, name in enumerate(names):
        if len(name) > _MAX_NAME or name.lower().startswith(_OTHER_MEASURES):
            continue
        if match := next(filter(None, (pattern.fullmatch(name) for pattern in _COORDINATE)), None):
            numbered = match["point"].isdecimal()
            key = (numbered, match["family"].lower(), match["axis"].isupper())
            point = str(int(match["point"])) if numbered else match["point"].lower()
            if families[key][match["axis"].lower()].setdefault(point, column) != column:
                repeated[key] = name
    for key, name in repeated.items():
        # In OpenFace's names put in one letter case, z belongs to the second x and y.
        if len(families[key]["x"]) >= MIN_LANDMARKS and not families[key].pop("z", None):
            raise Malformed(f"two columns are named {name!r}; keep one")
    return families
