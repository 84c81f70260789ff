"""Any input to landmarks: the one table of readers."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from enum import Enum
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np

from mien.errors import InputError, UsageError
from mien.faces import Observations, Track
from mien.io.manifest import Recording

REGISTRATION = ".mien"  # models have this suffix too
_SYSTEM_FOLDERS = ("$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle")


class Kind(Enum):
    """What a file holds. The value is the module that knows its suffixes."""

    PHOTO = "mien.io.photo"
    LANDMARKS = "mien.io.landmarks"
    VIDEO = "mien.io.video"
    SCAN = "mien.io.meshes"


def kind_of(path: Path) -> Kind | None:
    """Return what a file holds, by its suffix, or None if mien has no reader for it."""
    return _kind_by_suffix(path.suffix.lower())


@lru_cache
def _kind_by_suffix(suffix: str) -> Kind | None:
    if suffix == REGISTRATION:
        return Kind.SCAN
    return next((kind for kind in Kind if suffix in import_module(kind.value).SUFFIXES), None)


def files_in(folder: Path, recursive: bool = False) -> list[Path]:
    """Return the files of `folder` that have a reader, in natural order: `take2` before `take10`."""
    if recursive:
        files = [file for file in walk(folder) if not os.path.isdir(file)]  # noqa: PTH112
    else:
        files = [path for path in _listing(folder) if kind_of(path) and not path.is_dir()]
    return [file for file in files if file.suffix.lower() != REGISTRATION]


def walk(root: Path) -> Iterator[Path]:
    """Yield the files under `root` that have a reader, and the subfolders that cannot be listed.

    However many links lead to a file, it comes once, and under its own name if that is under `root`.
    """
    real_root, seen = Path(os.path.realpath(root)), set()

    def visit(folder: Path, real_folder: Path) -> Iterator[Path]:
        for path in _listing(folder):
            real = real_folder / path.name
            if os.path.islink(path):  # noqa: PTH114
                real = Path(os.path.realpath(path))
                is_listed = (
                    real.is_relative_to(real_root) and real.exists() and (real.is_dir() or kind_of(real))
                )
                is_listed = is_listed and not any(map(_is_clutter, real.relative_to(real_root).parts))
                if is_listed or real_root.is_relative_to(real):
                    continue
            if real in seen:
                continue
            seen.add(real)
            if not os.path.isdir(path):  # noqa: PTH112
                yield from [path] if kind_of(path) else []
                continue
            try:
                yield from visit(path, real)
            except OSError:
                yield path

    return visit(root, real_root)


def _listing(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not _is_clutter(path.name)), key=_natural_order)


def _is_clutter(name: str) -> bool:
    """Return whether a name is hidden, or is what a system, a file server or Office leaves among files."""
    return name.startswith((".", "~$")) or name in _SYSTEM_FOLDERS


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path.name


def picture_size(path: Path) -> tuple[int, int] | None:
    """Return the width and height of a photo, a video or a folder of frames; None for anything else."""
    with suppress(InputError, OSError):
        first = next(iter(files_in(path)), path) if path.is_dir() else path
        if kind_of(first) is Kind.PHOTO:
            from mien.io.photo import photo_size

            return photo_size(first)
        if kind_of(first) is Kind.VIDEO:
            from mien.io.video.reading import read_frames

            with closing(read_frames(first)) as frames:
                return next((frame.picture.shape[::-1] for frame in frames), None)
    return None


def specimen_ids(path: Path) -> list[str]:
    """Return the name that a .tps file gives each of its frames. Other files give none."""
    if path.suffix.lower() == ".tps":
        from mien.io.landmarks.point_lists import read_tps_ids

        with suppress(InputError, OSError):  # reading its landmarks will report that
            return read_tps_ids(path)
    return []


def stamp(path: Path) -> tuple[tuple[int, ...], ...]:
    """Return the size and times of a file, or of each frame in a folder; nothing if it cannot be read."""
    try:
        states = [file.stat() for file in (files_in(path) if path.is_dir() else [path])]
    except OSError:
        return ()
    # The last is the time of any change, which even a copy that keeps the file's date cannot set back.
    return tuple((state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states)


@cache
def installation() -> tuple[object, ...]:
    """Return what changes with every install of mien, for results that are kept between runs."""
    home = Path(__file__).parent
    return tuple(file.stat().st_mtime_ns for file in [home / "__init__.py", *sorted(home.glob("data/*"))])


def read(path: Recording | str | os.PathLike[str], max_faces: int | None = None) -> list[Track]:
    """Read the landmarks of each face in one recording.

    Parameters
    ----------
    path
        A photo, video, landmark file or scan, or a folder that holds one clip with a file for each frame.
    max_faces
        The most faces to find in one picture. The default is 100.

    Returns
    -------
    list of Track
        A track for each face, in the order of their ids. It is empty if there is no face.

    Examples
    --------
    >>> [track] = mien.read(sample)
    >>> track.landmarks.shape[1:]
    (478, 3)
    """
    if not isinstance(path, Recording | str | os.PathLike):
        raise UsageError(f"expected the path of one file or folder, but got {type(path).__name__}.")
    recording = Recording.from_path(path)
    parts = list(observe(recording, max_faces))
    return Observations.join(parts).tracks(recording.source)


def observe(
    source: Recording | str | os.PathLike[str], max_faces: int | None = None, threads: int | None = None
) -> Iterator[Observations]:
    """Yield the landmarks of a recording, a few frames at a time: at least one row, or else an error.

    A damaged file raises `InputError` after all that did decode. A video is read on `threads` cores,
    by default all of them.
    """
    recording = Recording.from_path(source)
    empty = True
    try:
        for part in _reader(recording, max_faces, threads):
            if len(part):
                empty = False
                yield part
    except OSError as error:
        raise InputError(error.filename or recording.path, error.strerror or str(error)) from error
    if empty:
        where = " between its start and end" if recording.is_excerpt else ""
        raise InputError(recording.path, f"it has no frames{where}.")


def _reader(recording: Recording, max_faces: int | None, threads: int | None) -> Iterator[Observations]:
    path = recording.path
    if path.is_dir():
        return excerpt(_observe_folder(recording, max_faces, threads), recording)
    if not path.exists():
        raise InputError(path, "no such file.")
    if not path.stat().st_size:
        raise InputError(path, "the file is empty.")
    if kind_of(path) is Kind.VIDEO:
        from mien.detect import observe_video

        return observe_video(path, max_faces, recording.start, recording.end, threads)
    return excerpt(_observe_file(path, max_faces), recording)


def _observe_file(path: Path, max_faces: int | None) -> Iterator[Observations]:
    match kind_of(path):
        case Kind.PHOTO:
            from mien.detect import observe_photo

            return observe_photo(path, max_faces)
        case Kind.LANDMARKS:
            from mien.io.landmarks import read_landmarks

            return read_landmarks(path)
        case Kind.SCAN:
            from mien.scans import observe_scan

            return observe_scan(path)
    raise InputError(
        path, "by its suffix, this is not a photo, video, landmark file or scan that mien reads."
    )


def _observe_folder(
    recording: Recording, max_faces: int | None, threads: int | None
) -> Iterator[Observations]:
    """Read one clip that is stored one file a frame."""
    files = files_in(recording.path)
    kinds = Counter(map(kind_of, files))
    if not files:
        raise InputError(recording.path, "the folder holds no file that mien reads.")
    if Kind.SCAN in kinds:  # the other files are the frames' textures and landmarks
        from mien.scans import observe_scan_frames

        return observe_scan_frames([file for file in files if kind_of(file) is Kind.SCAN])
    if len(kinds) > 1 or Kind.VIDEO in kinds:
        found = ", ".join(f"{count} {kind.name.lower()}" for kind, count in kinds.items() if kind)
        cause = f"a folder that is one clip holds one file a frame, all of one kind. Found: {found}."
        raise InputError(recording.path, cause)
    if Kind.PHOTO in kinds:
        from mien.detect import observe_frames

        return observe_frames(files, recording.fps, max_faces, threads)
    return _one_frame_each(files)


def _one_frame_each(files: Sequence[Path]) -> Iterator[Observations]:
    shape = None
    for frame, path in enumerate(files):
        for part in _observe_file(path, 1):
            shape = shape or part.landmarks.shape[1:]
            if part.frames.any():
                raise InputError(path, "it holds several frames, but its folder is read as one file a frame.")
            if part.landmarks.shape[1:] != shape:
                raise InputError(path, f"its landmarks are not laid out like those of {files[0].name}.")
            yield replace(part, frames=np.full(len(part), frame), times=np.full(len(part), np.nan))


def excerpt(parts: Iterator[Observations], recording: Recording) -> Iterator[Observations]:
    """Time the frames by the recording's `fps` where the source does not, and keep those in its span."""
    start = -np.inf if recording.start is None else recording.start
    end = np.inf if recording.end is None else recording.end
    for part in parts:
        if recording.fps and np.isnan(part.times).all():
            part = replace(part, times=part.frames / recording.fps)
        if recording.is_excerpt:
            if len(part) and np.isnan(part.times).all():
                raise InputError(recording.path, "it has no times, so its start and end need an fps too.")
            part = part[(start <= part.times) & (part.times < end)]
        yield part
