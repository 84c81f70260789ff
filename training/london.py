"""The London photos, and what the detector sees in them."""

import csv

import numpy as np

from mien.arrays import Floats, Pixels
from mien.detect import find_faces
from mien.io.photo import read_photo
from training.paths import DATA

FOLDER = DATA / "london"

# The detector's points that lie nearest to the 68 of iBUG.
# fmt: off
MESH_TO_IBUG = np.array([
    127, 234, 93, 132, 172, 136, 149, 148, 152, 377, 378, 365, 397, 361, 323, 454, 356,  # jaw
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,  # brows
    168, 197, 5, 4, 98, 97, 2, 326, 327,  # nose
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,  # eyes
    61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91, 78, 81, 13, 311, 308, 402, 14, 178,  # lips
])
# fmt: on


def photos(split: str) -> list[dict[str, str]]:
    """Return the manifest's rows for the `train` or the `dev` people."""
    with (FOLDER / "labels.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["split"] == split]


def look_at(row: dict[str, str]) -> tuple[Pixels, Floats]:
    """Return a photo and its 478 landmarks, which are NaN if the detector finds no face."""
    rgb = read_photo(FOLDER / row["path"])
    return rgb, find_faces(rgb, max_faces=1).landmarks[0]
