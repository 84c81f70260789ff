import numpy as np
import pandas as pd
import pytest

import mien
from mien.detect import find_faces
from mien.faces import Observations
from mien.io.photo import read_photo
from tests import drawn


@pytest.fixture(scope="session")
def london(data):
    """The manifest of the `dev` people, with each photo's track and its landmarks."""
    rows = pd.read_csv(data / "london/labels.csv", dtype=str).query("split == 'dev'")
    rows = rows[~rows.view.str.contains("profile")].reset_index(drop=True)
    tracks = [mien.read(data / "london" / path)[0] for path in rows.path]
    return rows.assign(tracks=np.fromiter(tracks, object), landmarks=[track.landmarks[0] for track in tracks])


@pytest.fixture(scope="session")
def drawn_faces():
    """The observations of each drawn person at rest, and then smiling."""
    photos = [drawn.photo(person, label) for label in ("neutral", "happiness") for person in drawn.PEOPLE]
    return Observations.join([find_faces(read_photo(path)) for path in photos])


@pytest.fixture(scope="session")
def portrait():
    """Return the landmarks of one drawn person, by label and yaw."""
    return lambda label, yaw=0: mien.read(drawn.photo(1, label, yaw))[0].landmarks[0]


@pytest.fixture
def analyze(tmp_path):
    """Analyse an array of landmarks as a user's file."""

    def run(landmarks, neutral=None, **options):
        np.save(tmp_path / "faces.npy", np.asarray(landmarks))
        if neutral is not None:
            np.save(tmp_path / "neutral.npy", neutral[None])
            options["neutral"] = tmp_path / "neutral.npy"
        elif "baseline" not in options:
            options["baseline"] = "population"
        return mien.analyze(tmp_path / "faces.npy", smooth=0, **options)

    return run


@pytest.fixture(scope="session")
def pose_for():
    """Return what the detector sees in a render."""
    return lambda *pose, **actions: find_faces(drawn.render(*pose, **actions)).landmarks[0]
