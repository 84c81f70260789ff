"""The landmarks of the one face in a recording. Those that had to be detected are kept for the next time."""

import hashlib
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

import mien
from mien.arrays import Floats
from mien.errors import InputError
from mien.faces import Layout, Observations, Track, layout_for
from mien.io.atomic import whole_file
from mien.io.manifest import Recording
from mien.sources import MAIN_FACE_SHARE, Kind, excerpt, files_in, kind_of, observe, stamp

Face = tuple[Layout, Floats]  # and its (frames, m, k) landmarks


class NoFace(InputError):
    """A recording that was read, but that does not show one face to measure."""


def faces_of(recordings: Sequence[Recording], threads: int | None) -> list[Face | InputError]:
    """Return the face in each of several excerpts of one file or folder, or why there is none."""
    path, whole = recordings[0].path, cache(lambda: list(observe(path)))
    faces: list[Face | InputError] = []
    for recording in recordings:
        try:
            frames = files_in(path) if path.is_dir() else [path]
            if any(kind_of(frame) is not Kind.LANDMARKS for frame in frames[:1]):
                faces.append(_cached(recording, threads))
            else:
                track = main_track(recording, list(excerpt(iter(whole()), recording)))
                faces.append((track.layout, track.landmarks))
        except InputError as error:
            faces.append(error)
    return faces


def main_track(recording: Recording, parts: Sequence[Observations]) -> Track:
    """Return the face that a recording is of, where any others only pass by."""
    tracks = Observations.join(parts).tracks(recording.source)
    if not tracks:
        raise NoFace(
            recording.path, f"it shows no face{' between its start and end' * recording.is_excerpt}."
        )
    track = max(tracks, key=len)
    if len(track) < MAIN_FACE_SHARE * sum(map(len, tracks)):
        raise NoFace(recording.path, f"it shows {len(tracks)} faces, and mien cannot tell which is meant.")
    return track


def _cached(recording: Recording, threads: int | None) -> Face:
    path = _cache_path(recording)
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(path) as kept:
        return _layout(str(kept["layout"]), kept["landmarks"].shape[1]), kept["landmarks"]
    track = main_track(recording, list(observe(recording, threads=threads)))
    with suppress(OSError):  # a full or read-only cache costs only time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # landmarks can identify a person
        with whole_file(path) as draft:
            np.savez(draft, layout=track.layout.name, landmarks=track.landmarks)
    return track.layout, track.landmarks


def _layout(name: str, size: int) -> Layout:
    if name.startswith("scan-"):
        from mien.scans import scan_layout

        known = scan_layout()
    else:
        known = layout_for(size)
    if known != Layout(name, size):
        raise ValueError("the landmarks were found with another template.")
    return known


def _cache_path(recording: Recording) -> Path:
    path = recording.path.absolute()
    facts = (_release(), str(path), recording.start, recording.end, recording.fps, stamp(path))
    folder = Path(os.environ.get("MIEN_CACHE") or platformdirs.user_cache_path("mien")) / "landmarks"
    return folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.npz"


@cache
def _release() -> str:
    return str(mien.__version__)
