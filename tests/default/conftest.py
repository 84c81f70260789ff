import numpy as np
import pandas as pd
import pytest

import mien
from mien.faces import MESH_478


@pytest.fixture(scope="session")
def london(data):
    """The manifest of the `dev` people, with each photo's landmarks."""
    rows = pd.read_csv(data / "london/labels.csv", dtype=str).query("split == 'dev'")
    rows = rows[~rows.view.str.contains("profile")].reset_index(drop=True)
    return rows.assign(landmarks=[mien.read(data / "london" / p)[0].landmarks[0] for p in rows.path])


@pytest.fixture(scope="session")
def portrait(london):
    """The landmarks of one person's photos, by label and view."""
    return london[london.subject == "001"].set_index(["label", "view"]).landmarks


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
def pose_for(data):
    """Render the average face doing something, and return what the detector sees."""
    from mien.detect import find_faces
    from training.expressions import Act
    from training.people import everyone
    from training.skins import skins
    from training.studio import Scene, photograph

    person = everyone(skins("dev"))

    def landmarks(pose=(0, 0, 0), **actions):
        picture = photograph(person, Act.of(**actions), np.array(pose), Scene.plain(400))[0]
        seen = find_faces(picture)
        assert seen.layout == MESH_478
        return seen.landmarks[0]

    return landmarks
