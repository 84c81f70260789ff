"""Single pictures beside MediaPipe: folders of photos, `Analyzer.push`, and start-up.

python -m benchmarks.photos
"""

import os
import subprocess
import tempfile
import time
from functools import partial

import numpy as np

import mien
from benchmarks import workloads
from benchmarks.footage import MIEN, TALKING, analyze_command, beside_peer, run_peer
from benchmarks.timing import race
from mien.io.video.reading import read_frames
from training.paths import DATA

PHOTOS = 1000
RUNS = 5


def folders() -> None:
    for make in (workloads.photos_without_profiles, workloads.photos, workloads.everyday_photos):
        print(PHOTOS, make.__name__.replace("_", " "), beside_peer("photos", make(PHOTOS), 1, RUNS))


def push_times() -> list[float]:
    analyzer, seconds = mien.Analyzer(max_faces=1), []
    for frame in read_frames(TALKING):
        rgb, start = frame.picture.rgb(), time.perf_counter()
        analyzer.push(rgb, frame.time)
        seconds.append(time.perf_counter() - start)
    return seconds


def live() -> None:
    runs = [(push_times(), run_peer("frame-times", TALKING, 1)) for _ in range(5)]
    for percentile in (50, 99):
        ours, theirs = 1e3 * np.median(np.percentile(runs, percentile, axis=2), axis=0)
        print(f"A live frame, percentile {percentile}: mien {ours:.2f} ms, MediaPipe {theirs:.2f} ms")


def start_up() -> None:
    run = partial(subprocess.run, check=True, capture_output=True)
    photo = analyze_command(DATA / "media" / "single_face.jpg", 1)
    with tempfile.TemporaryDirectory() as cache:
        # Where the install is read-only, Numba keeps its code in the user's cache, just as it does here.
        elsewhere = partial(run, photo, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        first = race({"The first photo after an install": elsewhere}, runs=1, warm_up=False)
        later = {
            "mien --help": partial(run, [MIEN, "--help"]),
            "One photo": partial(run, photo),
            "One photo, with compiled code kept outside the install": elsewhere,
        }
        for name, seconds in (first | race(later)).items():
            print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    start_up()
    folders()
    live()
