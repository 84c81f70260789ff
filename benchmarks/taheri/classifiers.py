"""Table I: five classifiers on the five frames at each apex, leaving one subject out."""

from pathlib import Path

import numpy as np
from sklearn.metrics import recall_score

from benchmarks.taheri.common import BUHMAP, Faces, predictions, print_table, read_faces, render_faces
from benchmarks.taheri.transport import apart
from mien.arrays import Floats
from mien.faces.facs import EXPRESSIONS
from mien.learn import GrassmannLDA, GrassmannSVC, KernelLDA
from training.expressions import Act, emotion

FRAMES = 5
PEOPLE = 30
CLASSIFIERS = {
    "E-LDA": GrassmannLDA(space="procrustes"),
    "G-LDA": GrassmannLDA(),
    "G-KLDA": KernelLDA(n_anchors=400),
    "E-SVM": GrassmannSVC(n_anchors=400, space="procrustes"),
    "G-SVM": GrassmannSVC(n_anchors=400),
}


def six_expressions(rng: np.random.Generator) -> dict[str, list[Act]]:
    apexes = {name: emotion(rng, name) for name in EXPRESSIONS[1:]}
    return {
        name: [Act(act.strengths * share) for share in np.linspace(0.85, 1, FRAMES)]
        for name, act in apexes.items()
    }


def apex(clip: Floats) -> Floats:
    """Return the frames in a row that are furthest from the first: in a rising sequence, the last."""
    first = np.convolve(apart(clip[0], clip), np.ones(min(FRAMES, len(clip))), "valid").argmax()
    return clip[first : first + FRAMES]


def table(name: str, faces: Faces) -> None:
    apexes = list(map(apex, faces.clips))
    labels, subjects = (column.repeat(list(map(len, apexes))) for column in (faces.labels, faces.subjects))
    rows = []
    for title, classifier in CLASSIFIERS.items():
        predicted = predictions(
            classifier, np.concatenate(apexes), labels, subjects, folds=len(set(subjects))
        )
        recalls = 100 * recall_score(labels, predicted, average=None)
        rows.append([title, *recalls, recalls.mean()])
    print_table([name, *np.unique(labels), "Mean"], rows, digits=1)
    print()


def run(manifest: Path | None) -> None:
    if manifest:
        table(manifest.stem, read_faces(manifest))
    else:
        table("BUHMAP", read_faces(BUHMAP))
        table("Renders", render_faces("expressions", PEOPLE, six_expressions))
