"""`mien analyze` on one video, as a whole command.

python -m benchmarks.video agreement   its landmarks beside MediaPipe's
python -m benchmarks.video peer        its speed beside MediaPipe's
python -m benchmarks.video others      the same on folders of real clips, and on five faces
python -m benchmarks.video limit       1080p beside the machine's limit
python -m benchmarks.video kernels     the mesh's trunk beside LiteRT, on one core
python -m benchmarks.video memory      one minute beside ten
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import av
import numpy as np

from benchmarks import workloads
from benchmarks.footage import FPS, NOBODY, TALKING, analyze_command, beside_peer, clip, run_mien, run_peer
from benchmarks.litert import litert_part
from benchmarks.timing import peak_memory, race
from mien import read
from mien.detect.crop import Crop, sample
from mien.detect.mesh import SIDE, FaceMesh
from mien.detect.network.lanes import LANES
from mien.detect.skin import SkinNetwork
from mien.detect.weights import MESH
from mien.faces import MESH_478
from mien.io.cores import all_cores
from mien.io.video.reading import read_frames
from mien.models.default import default_model
from training.paths import DATA

RUNS = 3
RACES = [(360, 180, TALKING), (720, 180, TALKING), (360, 30, TALKING), (360, 180, NOBODY)]  # height, seconds


def agreement() -> None:
    [track] = read(TALKING, max_faces=1)
    gaps = np.linalg.norm(track.landmarks[..., :2] - run_peer("landmarks", TALKING, 1), axis=-1)
    print(f"Landmarks of talking.mp4: a median {np.median(gaps):.2f} px from MediaPipe's")


def peer() -> None:
    run_mien(TALKING, 1)
    run_peer("video", TALKING, 1)
    for height, seconds, source in RACES:
        path = clip(height, seconds, source)
        rivals = {
            "MediaPipe": partial(run_peer, "video", path, 1),
            "mien": partial(run_mien, path, 1),
            "--model shape": partial(run_mien, path, 1, "--model", "shape"),
        }
        taken = race(rivals, RUNS, warm_up=False)
        speeds = (
            f"{name} {seconds * FPS / t:.0f} ({taken['MediaPipe'] / t:.2f}x)" for name, t in taken.items()
        )
        print(f"{source.name}, {height}p, {seconds} s, frames/s:", ", ".join(speeds), flush=True)


def others() -> None:
    for path, faces in (DATA / "speech", 1), (DATA / "signing", 1), (workloads.group(30) / "group.mp4", 5):
        print(path.name, beside_peer("video", path, faces, RUNS), flush=True)


def limit() -> None:
    """The limit is every core decoding a copy of its own, and running both networks on ready crops."""
    run_mien(TALKING, 1)
    cores, short = all_cores(), clip(1080, 20)
    [track] = read(short, max_faces=1)
    crop = Crop.around(track.landmarks[0])
    pixels = sample(next(read_frames(short)).picture, crop, SIDE)
    network = SkinNetwork(default_model(MESH_478, skin=True).stored[1])

    def work(_) -> None:
        mesh = FaceMesh()
        with av.open(short) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                mesh.read(pixels, crop)
        network(track.skin)

    with ThreadPoolExecutor(cores) as pool:
        rivals = {
            "mien": partial(run_mien, clip(1080, 180), 1),
            "bare": lambda: list(pool.map(work, range(cores))),
        }
        seconds = race(rivals, RUNS, warm_up=False)
    ours, best = 180 * FPS / seconds["mien"], cores * 20 * FPS / seconds["bare"]
    print(f"1080p: mien {ours:.0f} frames/s, the limit {best:.0f}: {ours / best:.0%}")


def kernels() -> None:
    interpreter = litert_part(MESH, [0], [35, 186, 710])  # the trunk's tensors
    ours = partial(FaceMesh().run_trunk, np.zeros((SIDE, SIDE, 3), np.uint8))
    seconds = race({"mien": ours, "LiteRT": interpreter.invoke}, runs=500)
    print(f"With {32 * LANES}-bit vectors:", ", ".join(f"{n} {1e3 * t:.2f} ms" for n, t in seconds.items()))


def memory() -> None:
    run_mien(TALKING, 1)
    short, long = (peak_memory(analyze_command(clip(360, seconds), 1)) for seconds in (60, 600))
    print(f"Peak memory at 360p: {short:.0f} MB for one minute")
    print(f"For ten minutes: {long:.0f} MB, {long / short - 1:+.1%}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (agreement, peer, others, limit, kernels, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
