"""What the benchmarks of video and photos share: their clips, and the two commands that they race."""

import compileall
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import av
import cv2

import mien
from benchmarks.timing import peer_python, race
from mien.io.outputs import whole_file
from mien.io.video.reading import read_frames
from mien.io.video.writing import write_video
from training.paths import CACHE, DATA

FOOTAGE = CACHE / "footage"
TALKING = DATA / "media" / "talking.mp4"
NOBODY = DATA / "media" / "no_face.mp4"
MIEN = Path(sys.executable).with_name("mien")
FPS = 24

# pip does this for an install, and did it for the peer.
compileall.compile_dir(Path(mien.__file__).parent, quiet=1)


def clip(height: int, seconds: int, source: Path = TALKING) -> Path:
    """Return a video at another size, repeated to last `seconds`."""
    once, path = (FOOTAGE / f"{source.stem}-{height}p{length}.mp4" for length in ("", f"-{seconds}s"))
    if not once.exists():
        size = height * 16 // 9, height
        frames = (
            (frame.number / FPS, cv2.resize(frame.picture.rgb(), size)) for frame in read_frames(source)
        )
        write_video(once, frames, FPS, crf=23)
    if not path.exists():
        _repeat(once, path, seconds * FPS)
    return path


def _repeat(once: Path, path: Path, frames: int) -> None:
    with av.open(once) as source, whole_file(path) as draft, av.open(draft, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        for number in range(frames):
            original = packets[number % len(packets)]
            packet = av.Packet(bytes(original))
            packet.stream, packet.is_keyframe = stream, original.is_keyframe
            packet.time_base, packet.duration = original.time_base, original.duration
            packet.pts = packet.dts = number * original.duration
            target.mux(packet)


def analyze_command(path: Path, max_faces: int) -> list[str | Path]:
    return [MIEN, "analyze", path, "--max-faces", str(max_faces), "-o", FOOTAGE / "table.csv"]


def run_mien(path: Path, max_faces: int, *options: str) -> None:
    subprocess.run([*analyze_command(path, max_faces), *options], check=True, capture_output=True)


def run_peer(job: str, path: Path, max_faces: int) -> list:
    python = peer_python("mediapipe", "mediapipe==0.10.21")
    command = [python, Path(__file__).with_name("mediapipe_peer.py"), job, path, str(max_faces)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def beside_peer(job: str, path: Path, max_faces: int, runs: int) -> str:
    """Race both commands, and return their times and ratio."""
    rivals = {"mien": partial(run_mien, path, max_faces), "peer": partial(run_peer, job, path, max_faces)}
    ours, theirs = race(rivals, runs, warm_up=False).values()
    return f"mien {ours:.2f} s, MediaPipe {theirs:.2f} s: {theirs / ours:.2f}x"
