"""Inputs of any size, made from the public data and kept under .cache/."""

import csv
import itertools
import shutil
import subprocess
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, wraps
from pathlib import Path

import cv2
import numpy as np

import mien
from benchmarks.footage import MIEN, TALKING
from mien.io.manifest import read_manifest
from mien.io.photo import read_photo
from mien.io.video.writing import write_video
from training import london
from training.paths import CACHE, DATA

PHOTOS = london.FOLDER / "photos"
FPS = 30
NOISE_PIXELS = 0.3  # on every landmark, so that nothing repeats


def kept(make: Callable[..., None]) -> Callable[..., Path]:
    """Turn `make(folder, *sizes)` into a function of the sizes that fills a folder once, and returns it."""

    @wraps(make)
    def folder_for(*sizes: int) -> Path:
        folder = CACHE / "benchmarks" / "-".join([make.__name__, *map(str, sizes)])
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder, *sizes)
            (folder / ".ready").touch()
        return folder

    return folder_for


def copy_round(files: Sequence[Path], folder: Path, count: int) -> None:
    """Fill `folder` with `count` files, going round `files` as often as that takes."""
    for number, file in zip(range(count), itertools.cycle(files)):
        shutil.copyfile(file, folder / f"{number:05}{file.suffix}")


@kept
def photos(folder: Path, count: int) -> None:
    """London Set photos, two in five of them full profiles."""
    copy_round(sorted(PHOTOS.iterdir()), folder, count)


@kept
def photos_without_profiles(folder: Path, count: int) -> None:
    copy_round([path for path in sorted(PHOTOS.iterdir()) if "profile" not in path.name], folder, count)


@kept
def everyday_photos(folder: Path, count: int) -> None:
    """FairFace's photos of people who were not trained on."""
    rows = csv.DictReader((DATA / "fairface" / "labels.csv").read_text().splitlines())
    with zipfile.ZipFile(DATA / "fairface" / "photos.zip") as archive:
        archive.extractall(folder, [row["path"] for row in rows if row["split"] == "dev"][:count])


@kept
def group(folder: Path, seconds: int) -> None:
    """A photo of five people, filmed by a camera that sways."""
    photo = read_photo(DATA / "media" / "five_faces.jpg")
    sways = ((time, 20 * np.sin(time)) for time in np.arange(seconds * FPS) / FPS)
    frames = (
        (time, cv2.warpAffine(photo, np.array([[1, 0, x], [0, 1, 0]]), (1000, 666))) for time, x in sways
    )
    write_video(folder / "group.mp4", frames, FPS, crf=23)


@kept
def scans(folder: Path, count: int) -> None:
    copy_round(sorted((DATA / "scans" / "meshmonk" / "simulated").glob("*.obj")), folder, count)


@kept
def gallery(folder: Path, count: int) -> None:
    subprocess.run([MIEN, "register", scans(count), "-o", folder], check=True, stdout=subprocess.DEVNULL)


@kept
def recording(folder: Path, frames: int) -> None:
    """`faces.npy`, the detector's landmarks of talking.mp4 forth and back, and a manifest that lists it."""
    clip = mien.read(TALKING, max_faces=1)[0].landmarks
    clip, rng = np.concatenate([clip, clip[::-1]]), np.random.default_rng(0)
    faces = np.lib.format.open_memmap(folder / "faces.npy", "w+", np.float32, (frames, *clip.shape[1:]))
    for first in range(0, frames, len(clip)):
        part = faces[first : first + len(clip)]
        part[:] = clip[: len(part)] + NOISE_PIXELS * rng.standard_normal(part.shape, np.float32)
    faces.flush()
    np.save(folder / "face.npy", clip[:1])
    (folder / "manifest.csv").write_text(f"path,fps\nfaces.npy,{FPS}\n")


@kept
def table(folder: Path, frames: int) -> None:
    """`table.csv`, the results for that recording."""
    mien.analyze(manifest=recording(frames) / "manifest.csv", output=folder / "table.csv")


@cache
def _london_faces() -> list[tuple[str, str, np.ndarray]]:
    rows = [row for row in london.photos("train") if "profile" not in row["view"]]
    return [(row["subject"], row["label"], london.look_at(row)[1][None]) for row in rows]


@kept
def stills(folder: Path, count: int) -> None:
    """A file of 478 landmarks for each London photo, labelled in `manifest.csv`."""
    _labelled(folder, _london_faces(), count)


@kept
def clips(folder: Path, count: int) -> None:
    """A file of 68 landmarks for each BUHMAP clip, of about 50 frames, labelled in `manifest.csv`."""
    rows = read_manifest(DATA / "buhmap" / "labels.csv")
    _labelled(folder, [(row.subject, row.label, mien.read(row)[0].landmarks) for row in rows], count)


def _labelled(folder: Path, examples: Sequence[tuple[str, str, np.ndarray]], count: int) -> None:
    """Go round the examples, each time as new subjects."""
    rng, rows = np.random.default_rng(0), [("path", "subject", "label")]
    for number in range(count):
        turn, index = divmod(number, len(examples))
        subject, label, landmarks = examples[index]
        noise = NOISE_PIXELS * rng.standard_normal(landmarks.shape, np.float32)
        np.save(folder / f"{number}.npy", landmarks + noise)
        rows.append((f"{number}.npy", f"{subject}-{turn}", label))
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@kept
def model(folder: Path) -> None:
    """`own.mien`, trained on stills."""
    mien.train(stills(500) / "manifest.csv", folder / "own.mien")
