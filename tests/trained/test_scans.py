from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mien
from mien.scans import scan_layout


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Five raw scans at rest, and the registration of each with its brows raised by 4 mm, in another pose."""
    folder, rows = tmp_path_factory.mktemp("scans"), []
    for subject in range(5):
        fitted = mien.register(path := mien.sample_scan(folder / f"{subject}.obj", person=subject))
        points, up = fitted.control_points.copy(), fitted.landmarks[27] - fitted.landmarks[8]
        points[list(scan_layout().regions["brow"])] += 4 * up / np.linalg.norm(up)
        replace(fitted, control_points=np.roll(points, subject, axis=1) / 10).save(folder / f"{subject}.mien")
        rows += [(path, subject, "rest"), (folder / f"{subject}.mien", subject, "raised")]
    return pd.DataFrame(rows, columns=["path", "subject", "label"])


def test_scans_and_registrations_train_a_bilinear_model(scans, troupe, monkeypatch):
    monkeypatch.setenv("MIEN_CACHE", str(troupe.folder / "cache"))
    assert mien.train(troupe.manifest(scans[:8]), troupe.folder / "own.mien").method == "bilinear"
    tables = [mien.analyze(path, model=troupe.folder / "own.mien") for path in scans.path[8:]]
    assert list(pd.concat(tables).expression) == ["rest", "raised"]
    result = mien.evaluate(troupe.manifest(scans), folds=2)
    assert (result.examples, result.method) == (10, "bilinear") and result.accuracy >= 0.8


def test_the_command_moves_a_scan(scans, tmp_path, run):
    heights = []
    for strength in (0, 1):
        options = ["--neutral", scans.path[0], "--strength", strength, "-o", tmp_path / "moved.mien"]
        assert run("transfer", scans.path[1], scans.path[2], *options)[0] == 0
        landmarks = mien.Registration.load(tmp_path / "moved.mien").landmarks
        heights.append(np.linalg.norm(landmarks[17:27].mean(axis=0) - landmarks[8]))
    assert 2 < heights[1] - heights[0] < 5
