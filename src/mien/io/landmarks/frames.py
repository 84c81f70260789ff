"""From a file's points to observations: what every format shares."""

import numpy as np
from numpy.typing import ArrayLike

from mien.arrays import Flags, Floats, Integers
from mien.errors import InputError
from mien.faces import NO_FACE, Layout, Observations, layout_for
from mien.limits import MAX_LANDMARKS

MIN_LANDMARKS = 3  # fewer have no shape
MAX_COORDINATE = 1e15  # beyond any unit; its square still fits in float32


class Malformed(Exception):
    """A file that breaks its format. `read_landmarks` adds the file's name."""


class NoLandmarks(InputError):
    """A sound file that holds something else, such as notes or labels. A folder search passes over it."""


def check_count(count: int) -> int:
    """Return a number of landmarks on one face, if mien can take it."""
    if count > MAX_LANDMARKS:
        raise Malformed(f"found {count:,} landmarks on a face, over the limit of {MAX_LANDMARKS:,}")
    if count < MIN_LANDMARKS:
        raise Malformed(f"found {count} landmarks on a face, but a shape needs at least {MIN_LANDMARKS}")
    return count


def usable(landmarks: Floats) -> Flags:
    """Return which of (n, m, k) faces have all their points. Trackers write zeros or NaN when they fail."""
    rows = landmarks.reshape(len(landmarks), -1)
    high, low = rows.max(axis=1), rows.min(axis=1)
    return np.asarray((high > low) & (high < MAX_COORDINATE) & (low > -MAX_COORDINATE))


def observations(
    landmarks: Floats,
    layout: Layout | None = None,
    *,
    frames: Integers | None = None,
    faces: ArrayLike = 0,
    times: Floats | None = None,
    confidence: Floats | None = None,
    boxes: Floats | None = None,
) -> Observations:
    """Return (n, m, k) landmarks as observations; unless told otherwise, of one face in frames from 0."""
    n, size, _ = landmarks.shape
    check_count(size)
    found = usable(landmarks) & (np.asarray(faces) != NO_FACE)

    def where_found(values: Floats | None, *shape: int) -> Floats:
        if values is None:
            return np.full((n, *shape), np.nan)
        return values if found.all() else np.where(found.reshape(n, *[1] * len(shape)), values, np.nan)

    rows = Observations(
        layout or layout_for(size),
        np.arange(n) if frames is None else frames,
        np.full(n, np.nan) if times is None else np.where(np.isfinite(times), times, np.nan),
        np.where(found, faces, NO_FACE),
        where_found(landmarks, *landmarks.shape[1:]),
        where_found(confidence),
        where_found(boxes, 4),
    )
    return rows if (rows.frames[1:] > rows.frames[:-1]).all() else _in_order(rows)


def _in_order(rows: Observations) -> Observations:
    """Sort by frame and face, and keep a row without a face only where its frame has no other."""
    rows = rows[np.lexsort((rows.faces, ~rows.found, rows.frames))]
    opens_frame = np.diff(rows.frames, prepend=-1) > 0
    repeated = rows.found & ~opens_frame & (rows.faces == np.roll(rows.faces, 1))
    if repeated.any():
        row = repeated.argmax()
        raise Malformed(f"face {rows.faces[row]} occurs twice in frame {rows.frames[row]}")
    return rows[rows.found | opens_frame]
