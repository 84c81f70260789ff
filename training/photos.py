"""What the detector sees in the photos of the London `train` people, each spoilt in several ways."""

import cv2
import numpy as np

from mien.arrays import Floats
from mien.detect.crop import Crop, sample
from mien.faces import MESH_478
from training import london
from training.cache import Arrays, cached
from training.renders import settle
from training.studio import SIDE, Flaws

LABELS = ("neutral", "happiness")
VIEWS = ("front", "left_3quarter", "right_3quarter", "left_profile", "right_profile")
COPIES = 16  # the first two are clean; the odd ones are seen in a mirror


def photo_landmarks(seed: int) -> Floats:
    """Return (people, VIEWS, LABELS, COPIES, 478, 3) landmarks, NaN where no face is found."""

    def make() -> Arrays:
        rng = np.random.default_rng(seed)
        rows = {(row["subject"], row["view"], row["label"]): row for row in london.photos("train")}
        subjects = sorted({subject for subject, _, _ in rows})
        seen = [
            [[_copies(rng, rows[s, view, label]) for label in LABELS] for view in VIEWS] for s in subjects
        ]
        return {"landmarks": np.array(seen, np.float32)}

    return cached(f"training/photos-{seed}", make)["landmarks"]


def mirrored(landmarks: Floats, mirror: tuple[int, ...] = MESH_478.mirror) -> Floats:
    """Return (..., m, k) landmarks as a mirror would show them."""
    flipped = landmarks[..., list(mirror), :]
    flipped[..., 0] *= -1
    return flipped


def _copies(rng: np.random.Generator, row: dict[str, str]) -> Floats:
    rgb, landmarks = london.look_at(row)
    copies = np.full((COPIES, *landmarks.shape), np.nan, np.float32)
    if np.isnan(landmarks).any():
        return copies
    crop = Crop.around(landmarks)
    portrait = sample(rgb, crop._replace(size=crop.size * 1.3), 2 * SIDE)
    for copy in range(COPIES):
        picture = cv2.flip(portrait, 1) if copy % 2 else portrait
        if copy >= 2:
            picture = Flaws.random(rng, poor_share=0.4).spoil(cv2.pyrDown(picture), rng)
        side = len(picture)
        seen = settle(picture, Crop(side / 2, side / 2, side / 1.3), rng)
        copies[copy] = mirrored(seen) if copy % 2 else seen
    return copies
