"""Fig. 4: recovering one person's landmarks from noise, with principal components learned on clean frames."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import mien
from benchmarks.taheri.common import BUHMAP, COLOURS, new_figure, print_table, read_faces
from mien.arrays import Floats
from mien.learn import PGA
from mien.learn.spaces import centred
from training.paths import DATA

NOISE = (0, 1, 2, 4, 8)  # standard deviation of each coordinate, in % of the face's RMS radius
COMPONENTS = 10
# An affine camera has two more parameters than a similarity, so the last is the equal of PGA in size.
METHODS = {
    "PGA": (PGA(COMPONENTS), COLOURS["Grassmann"], "-"),
    "PCA": (PGA(COMPONENTS, "procrustes"), COLOURS["Euclidean"], "-"),
    "PCA, 2 more components": (PGA(COMPONENTS + 2, "procrustes"), COLOURS["Euclidean"], ":"),
}


def people(manifest: Path) -> list[tuple[Floats, Floats]]:
    """Return each person's frames to learn from and to test on: alternate clips, or the halves of one."""
    faces = read_faces(manifest)
    clips = [faces.where(faces.subjects == subject).clips for subject in np.unique(faces.subjects)]
    clips = [own if len(own) > 1 else np.array_split(own[0], 2) for own in clips]
    return [(np.concatenate(own[::2]), np.concatenate(own[1::2])) for own in clips]


def errors(pga: PGA, train: Floats, test: Floats) -> list[float]:
    """Return the mean distance of a recovered landmark from the clean one, at each level of noise."""
    radii = np.sqrt((centred(test) ** 2).sum(axis=2).mean(axis=1))[:, None] / 100
    noise = np.random.default_rng(0).normal(size=test.shape) * radii[..., None]
    pga.fit(train)
    return [
        np.mean(np.linalg.norm(pga.denoise(test + level * noise) - test, axis=2) / radii) for level in NOISE
    ]


def run(manifest: Path | None) -> Figure:
    if manifest:
        sets = {manifest.stem: people(manifest)}
    else:
        signers = [
            mien.read(path)[0].landmarks[..., :2] for path in sorted(DATA.glob("gfe/*_datapoints.txt"))
        ]
        sets = {"GFE": [np.array_split(frames, 2) for frames in signers], "BUHMAP": people(BUHMAP)}
    figure, (panels,) = new_figure(1, len(sets), 4, 3)
    rows = []
    for panel, (name, splits) in zip(panels, sets.items(), strict=True):
        for method, (pga, colour, style) in METHODS.items():
            curve = np.mean([errors(pga, *split) for split in splits], axis=0)
            panel.plot(NOISE, curve, style, color=colour, marker=".", label=method)
            rows.append([name, method, *curve])
        panel.set(title=name, xlabel="noise, % of face radius", ylabel="error, % of face radius", ylim=0)
    panels[0].legend(frameon=False)
    print_table(["Data", "Method", *(f"{level}% noise" for level in NOISE)], rows, digits=2)
    return figure
