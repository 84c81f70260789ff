"""The estimators beside geomstats, and the memory of training: python -m benchmarks.learning

It also times DTW beside dtaidistance on real clips.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mien
from benchmarks import workloads
from benchmarks.geometry import HEADER, warping
from benchmarks.timing import peer_python, race, seconds_and_memory
from mien import geometry
from mien.io.manifest import read_manifest
from mien.learn import PGA
from training.paths import DATA

SHAPES = 200  # geomstats takes milliseconds for each
CLIPS = 2000  # which hold about 100,000 frames
LIMIT = 1000  # MB
FIT = (
    "import sys, numpy, mien; data = numpy.load(sys.argv[1]);"
    "getattr(mien.learn, sys.argv[2])().fit(data['frames'], data['labels'])"
)


def against_geomstats(landmarks: np.ndarray, folder: Path) -> None:
    points = geometry.from_landmarks(landmarks)
    np.save(folder / "points.npy", points)
    python = peer_python("geomstats", "geomstats==2.8.0", "numpy<2")
    command = [python, "-P", Path(__file__).with_name("geomstats_peer.py"), folder / "points.npy"]
    runs = [json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for _ in range(3)]
    ours = race({"Karcher mean": lambda: geometry.mean(points), "PGA": lambda: PGA(10).fit(landmarks)})
    for work, seconds in ours.items():
        theirs = statistics.median(run["seconds"][work] for run in runs)
        times = f"mien {seconds * 1e3:.2f} ms, geomstats {theirs * 1e3:.0f} ms"
        print(f"{work} of {len(points)} faces of G(68,2): {times}, {theirs / seconds:.0f}x (target 20x)")
    mean = geometry.mean(points)
    print(f"The projectors of the two means differ by {abs(mean @ mean.T - runs[0]['mean']).max():.0e}.")


def memory(folder: Path) -> None:
    manifest = workloads.clips(CLIPS) / "manifest.csv"
    rows = read_manifest(manifest)
    frames = [np.load(row.path) for row in rows]
    labels = np.repeat([row.label for row in rows], list(map(len, frames)))
    np.savez(folder / "frames.npz", frames=np.concatenate(frames), labels=labels)
    estimators = ("PGA", "GrassmannLLE", "GrassmannLDA", "KernelLDA", "GrassmannSVC")
    commands = {
        **{f"{name}.fit": ["-c", FIT, folder / "frames.npz", name] for name in estimators},
        "mien train": ["-m", "mien", "train", manifest, "-o", folder / "model.mien"],
    }
    for name, arguments in commands.items():
        seconds, peak = seconds_and_memory([sys.executable, *arguments])
        print(f"{name} on {len(labels):,} frames: {peak:.0f} MB (target under {LIMIT}), {seconds:.1f} s")


def main() -> None:
    rows = read_manifest(DATA / "buhmap" / "labels.csv")
    clips = [mien.read(row)[0].landmarks for row in rows]
    with tempfile.TemporaryDirectory() as name:
        against_geomstats(np.array([clip[len(clip) // 2] for clip in clips[:SHAPES]]), Path(name))
        print(HEADER)
        warping(
            geometry.from_landmarks(np.concatenate(clips[:40])),
            geometry.from_landmarks(np.concatenate(clips[40:80])),
        )
        memory(Path(name))


if __name__ == "__main__":
    main()
