"""`mien analyze` on one video, as a whole command.

python -m benchmarks.video agreement   its landmarks beside MediaPipe's
python -m benchmarks.video 360p        its speed beside MediaPipe's; also 720p
python -m benchmarks.video limit       1080p and 4K beside the machine's limit
python -m benchmarks.video memory      one minute beside ten
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import av
import numpy as np

from benchmarks.footage import FPS, TALKING, analyze_command, clip, run_mien, run_peer
from benchmarks.timing import peak_memory, race
from mien import read
from mien.detect.crop import Crop, sample
from mien.detect.mesh import SIDE, FaceMesh
from mien.io.cores import all_cores
from mien.io.video.reading import read_frames

RUNS = 3
# For each height: seconds, faces allowed, and the target.
RACES = {360: [(60, 1, 1.3), (180, 1, 2.5), (180, 5, 3)], 720: [(180, 1, 1.8), (180, 5, 2)]}


def agreement() -> None:
    [track] = read(TALKING, max_faces=1)
    gaps = np.linalg.norm(track.landmarks[..., :2] - run_peer("landmarks", TALKING, 1), axis=-1)
    print(f"Landmarks of talking.mp4: a median {np.median(gaps):.2f} px from MediaPipe's (target 0.5)")


def peer(height: int) -> None:
    run_mien(TALKING, 1)
    run_peer("video", TALKING, 1)
    for seconds, faces, target in RACES[height]:
        path = clip(height, seconds)
        rivals = {"mien": partial(run_mien, path, faces), "peer": partial(run_peer, "video", path, faces)}
        ours, theirs = (seconds * FPS / taken for taken in race(rivals, RUNS, warm_up=False).values())
        print(
            f"{height}p, {seconds} s, up to {faces}: mien {ours:.0f} frames/s, MediaPipe {theirs:.0f}: "
            f"{ours / theirs:.2f}x (target {target}x)"
        )


def limit() -> None:
    """The limit is every core decoding a copy of its own, and running the mesh on a crop that is ready."""
    run_mien(TALKING, 1)
    cores = all_cores()
    for height in (1080, 2160):
        short = clip(height, 20)
        crop = Crop.around(read(short, max_faces=1)[0].landmarks[0])
        pixels = sample(next(read_frames(short)).picture, crop, SIDE)
        rivals = {
            "mien": partial(run_mien, clip(height, 180), 1),
            "limit": partial(_bare, short, pixels, crop, cores),
            "decoding": partial(_bare, short, None, crop, 1),
        }
        seconds = race(rivals, RUNS, warm_up=False)
        ours, best = 180 * FPS / seconds["mien"], cores * 20 * FPS / seconds["limit"]
        decoding = seconds["decoding"] / (20 * FPS)
        inference = race({"mesh": partial(FaceMesh().read, pixels, crop)}, runs=500)["mesh"]
        apart = cores / (decoding + inference)
        print(f"{height}p: mien {ours:.0f} frames/s, the limit {best:.0f}: {ours / best:.0%} (target 80%)")
        print(
            f"  Timed apart, {1e3 * decoding:.2f} ms of decoding and {1e3 * inference:.2f} ms of inference "
            f"would allow {apart:.0f}: {ours / apart:.0%}"
        )


def _bare(path, pixels, crop, threads: int) -> None:
    def work(_) -> None:
        mesh = FaceMesh()
        with av.open(path) as container:
            container.streams.video[0].thread_count = 1
            for _ in container.decode(video=0):
                if pixels is not None:
                    mesh.read(pixels, crop)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


def memory() -> None:
    run_mien(TALKING, 1)
    short, long = (peak_memory(analyze_command(clip(360, seconds), 1)) for seconds in (60, 600))
    print(f"Peak memory at 360p: {short:.0f} MB for one minute (target 500)")
    print(f"For ten minutes: {long:.0f} MB, {long / short - 1:+.1%} (target 10%)")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (agreement, limit, memory)}
    jobs |= {f"{height}p": partial(peer, height) for height in RACES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
