"""A user's own landmarks on a scan."""

from pathlib import Path

import numpy as np

from mien.arrays import Floats
from mien.errors import InputError, reading
from mien.faces import IBUG_68, Observations, layout_for
from mien.io.landmarks import SUFFIXES, NoLandmarks, read_landmarks


def read_points(path: Path) -> Floats:
    """Return the one set of landmarks in a landmark file, or in bare lines of x, y and z."""
    try:
        sets = Observations.join(list(read_landmarks(path)))
    except NoLandmarks as error:
        with reading(path):
            lines = path.read_text("utf-8-sig", errors="replace").replace(",", " ").splitlines()
        try:
            return np.array([line.split() for line in lines if line.strip()], float)
        except ValueError:
            raise error from None
    if len(sets) != 1:
        raise InputError(path, f"holds {len(sets)} sets of landmarks, and a scan needs one.")
    if sets.layout != layout_for(sets.layout.size) and sets.layout.size == IBUG_68.size:
        raise InputError(path, "has 68 landmarks, but its labels show that they are not in iBUG order.")
    return np.asarray(sets.landmarks[0])


def landmarks_for(scan: Path, folder: Path | None) -> Path | None:
    """Return the landmark file in `folder` that is named as `scan` is. A file stands for itself."""
    if folder is None or not folder.is_dir():
        return folder
    named = [file for file in folder.iterdir() if file.stem == scan.stem and file.suffix.lower() in SUFFIXES]
    if len(named) != 1:
        raise InputError(
            scan, f"needs one landmark file named {scan.stem} in {folder}, which has {len(named)}."
        )
    return named[0]
