"""Fig. 8: recognising movements by their templates, in 8 folds by subject."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from benchmarks.taheri.common import (
    BUHMAP,
    SPACES,
    Faces,
    new_figure,
    predictions,
    print_table,
    read_faces,
    render_faces,
)
from mien import plot
from mien.learn import DTWTemplates, GaussianTemplates
from training.expressions import Act

FOLDS = 8
PEOPLE = 48
# As in Bosphorus, an upper-face unit's label starts with UFAU. Each half of the face is a problem of its own.
HALVES = {True: ("brow", "eye"), False: ("nose", "mouth")}


def single_units(rng: np.random.Generator) -> dict[str, list[Act]]:
    """The paper's 17 action units, each at half to full strength."""
    actions = {
        **{f"UFAU_{unit}": {f"AU{unit:02}": 1} for unit in (1, 2, 4)},
        **{f"LFAU_{unit}": {f"AU{unit}": 1} for unit in (10, 12, 15, 16, 17, 18, 20, 24, 28)},
        "LFAU_12L": {"AU12": (1, 0)},
        "LFAU_12R": {"AU12": (0, 1)},
        "LFAU_25": {"AU10": 0.15, "AU16": 0.25, "jaw": 0.05},
        "LFAU_26": {"jaw": 0.3},
        "LFAU_27": {"jaw": 1},
    }
    return {label: [Act(Act.of(**full).strengths * rng.uniform(0.5, 1))] for label, full in actions.items()}


def by_gaussians(faces: Faces, space: str) -> np.ndarray:
    predicted = np.empty_like(faces.labels)
    for upper, names in HALVES.items():
        if (rows := np.strings.startswith(faces.labels, "UFAU") == upper).any():
            half = faces.where(rows)
            templates = GaussianTemplates(
                {name: faces.regions[name] for name in names if name in faces.regions} or faces.regions,
                space=space,
            )
            pairs = np.array([clip[[0, -1]] for clip in half.clips])
            predicted[rows] = predictions(templates, pairs, half.labels, half.subjects, FOLDS)
    return predicted


def by_warping(faces: Faces, space: str) -> np.ndarray:
    return predictions(DTWTemplates(space=space), faces.clips, faces.labels, faces.subjects, FOLDS)


def under_affine_cameras(faces: Faces) -> Faces:
    """Give each clip an affine camera of its own: the case that the paper's method is made for."""
    rng = np.random.default_rng(0)
    clips = [clip @ (np.eye(2) + rng.normal(0, 0.25, (2, 2)).clip(-0.4, 0.4)) for clip in faces.clips]
    return Faces(clips, faces.labels, faces.subjects, faces.regions)


def compare(sets: dict[str, Faces], classify: object) -> Figure:
    """Print each set's mean recall, and draw the first one's confusion matrices."""
    results = {name: [classify(faces, space) for space in SPACES.values()] for name, faces in sets.items()}
    print_table(
        ["Data", "Examples", *SPACES],
        [
            [name, len(faces.labels), *(balanced_accuracy_score(faces.labels, p) for p in results[name])]
            for name, faces in sets.items()
        ],
    )
    name, faces = next(iter(sets.items()))
    labels = np.unique(faces.labels)
    figure, (panels,) = new_figure(1, len(SPACES), *[1.8 + 0.3 * len(labels)] * 2)
    for panel, title, predicted in zip(panels, SPACES, results[name], strict=True):
        plot.confusion(confusion_matrix(faces.labels, predicted), labels, ax=panel).set_title(
            f"{title}: {name}"
        )
    return figure


def run_gaussians(manifest: Path | None) -> Figure:
    if manifest:
        return compare({manifest.stem: read_faces(manifest)}, by_gaussians)
    frontal = render_faces("units", PEOPLE, single_units)
    sets = {
        "renders, frontal": frontal,
        "the same, under affine cameras": under_affine_cameras(frontal),
        "renders, yaw to ±45°": render_faces("units-turned", PEOPLE, single_units, yaw=45),
    }
    return compare(sets, by_gaussians)


def run_warping(manifest: Path | None) -> Figure:
    faces = read_faces(manifest or BUHMAP)
    name = manifest.stem if manifest else "BUHMAP"
    return compare({name: faces, "the same, under affine cameras": under_affine_cameras(faces)}, by_warping)
