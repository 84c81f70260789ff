"""Fig. 5: do expressions separate when locally linear embedding reduces faces to one number?"""

from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from benchmarks.taheri.common import IMM, LONDON, SPACES, new_figure, print_table, read_faces
from mien.arrays import Floats
from mien.learn import GrassmannLLE

NEIGHBOURS = (8, 12, 20, 30)  # the paper gives no number, so all are reported
DRAWN = 12
AXES = 5  # to see whether the expression is merely not the first thing that the embedding finds


def separation(values: Floats, labels: np.ndarray) -> float:
    """Return the mean AUC over pairs of classes, in either order: 0.5 is none, and 1 is perfect."""
    pairs = [np.isin(labels, pair) for pair in combinations(np.unique(labels), 2)]
    return float(np.mean([0.5 + abs(roc_auc_score(labels[rows], values[rows]) - 0.5) for rows in pairs]))


def run(manifest: Path | None) -> Figure:
    if manifest:
        sets = {manifest.stem: read_faces(manifest, neutrals=False)}
    else:
        sets = {
            "IMM, frontal": read_faces(IMM, lambda row: row.columns["view"] == "front"),
            "IMM, all views": read_faces(IMM),
            "London, frontal": read_faces(LONDON, lambda row: row.columns["view"] == "front", neutrals=False),
            "London, to three-quarter": read_faces(
                LONDON, lambda row: "profile" not in row.columns["view"], neutrals=False
            ),
        }
    figure, panels = new_figure(len(SPACES), len(sets), 2.8, 2)
    rows = []
    for column, (name, faces) in zip(panels.T, sets.items(), strict=True):
        apexes = np.array([clip[-1] for clip in faces.clips])
        for panel, (title, space) in zip(column, SPACES.items(), strict=True):
            values = {
                count: GrassmannLLE(count, 1, space=space).fit_transform(apexes)[:, 0] for count in NEIGHBOURS
            }
            axes = GrassmannLLE(DRAWN, AXES, space=space).fit_transform(apexes).T
            best = max(separation(axis, faces.labels) for axis in axes)
            rows.append(
                [name, title, *(separation(values[count], faces.labels) for count in NEIGHBOURS), best]
            )
            bins = np.histogram_bin_edges(values[DRAWN], 20)
            for label in np.unique(faces.labels):
                panel.hist(values[DRAWN][faces.labels == label], bins, alpha=0.6, density=True, label=label)
            panel.set(title=f"{name}\n{title}", yticks=[])
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=6
    )
    print_table(
        ["Data", "Space", *(f"{count} neighbours" for count in NEIGHBOURS), f"Best of {AXES} axes"],
        rows,
        digits=2,
    )
    return figure
