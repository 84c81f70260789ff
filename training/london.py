"""The London photos, and what the detector sees in them."""

import csv

from mien.arrays import Floats, Pixels
from mien.detect import find_faces
from mien.io.photo import read_photo
from training.paths import DATA

FOLDER = DATA / "london"


def photos(split: str) -> list[dict[str, str]]:
    """Return the manifest's rows for the `train` or the `dev` people."""
    with (FOLDER / "labels.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["split"] == split]


def look_at(row: dict[str, str]) -> tuple[Pixels, Floats]:
    """Return a photo and its 478 landmarks, which are NaN if the detector finds no face."""
    rgb = read_photo(FOLDER / row["path"])
    return rgb, find_faces(rgb, max_faces=1).landmarks[0]
