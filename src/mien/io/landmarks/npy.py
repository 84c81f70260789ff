"""NumPy arrays (.npy, .npz): one face (m, k), or frames (n, m, k). Nothing is ever unpickled."""

import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from mien.arrays import Floats
from mien.faces import Observations
from mien.io.landmarks.frames import Malformed, check_count, observations
from mien.limits import MAX_UNPACKED_BYTES

CHUNK_NUMBERS = 2**20
_DAMAGE = (
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),  # from a header
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError),  # from an archive
)


def read_npy(path: Path) -> Iterator[Observations]:
    with _naming_damage(), path.open("rb") as file:
        yield from _stream(file)


def read_npz(path: Path) -> Iterator[Observations]:
    """Read the array `landmarks`, or else the only one of a fitting shape, and `times` if it is there."""
    with _naming_damage(), zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Malformed(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes; use .npy")
        names = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        landmarks = names.get("landmarks") or _only_faces(archive)
        times = _times(archive, names["times"], landmarks) if "times" in names else None
        with archive.open(landmarks) as file:
            for rows in _stream(file):
                yield rows if times is None else replace(rows, times=times[rows.frames])


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Malformed(f"not a readable NumPy file ({error})") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy_format.read_magic(file) == (1, 0)
    return (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(file)


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as file:
        return _header(file)[0]


def _holds_faces(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and shape[-1] in (2, 3) and min(shape) >= 0


def _only_faces(archive: zipfile.ZipFile) -> str:
    fitting = [name for name in archive.namelist() if _holds_faces(_shape(archive, name))]
    if len(fitting) != 1:
        raise Malformed(f"no array is named 'landmarks', and {len(fitting)} have the shape of landmarks")
    return fitting[0]


def _times(archive: zipfile.ZipFile, name: str, landmarks: str) -> Floats:
    frames = math.prod(_shape(archive, landmarks)[:-2])
    with archive.open(name) as file:
        shape, _, dtype = _header(file)
        if shape != (frames,) or dtype.kind not in "fiu":
            raise Malformed(f"'times' must hold a number for each of the {frames} frames")
        return np.frombuffer(file.read(), dtype, frames).astype(float)


def _stream(file: IO[bytes]) -> Iterator[Observations]:
    shape, by_column, dtype = _header(file)
    if not _holds_faces(shape) or dtype.kind not in "fiu":
        raise Malformed(f"expected numbers of shape (frames, points, 2 or 3), found {dtype} of shape {shape}")
    total, size, axes = (1, *shape)[-3:]
    frame_bytes = check_count(size) * axes * dtype.itemsize
    if by_column and total * frame_bytes > MAX_UNPACKED_BYTES:  # such an array cannot be read in parts
        raise Malformed(f"in Fortran order and over the limit of {MAX_UNPACKED_BYTES:,} bytes; use C order")
    step = max(1, total if by_column else CHUNK_NUMBERS // (size * axes))
    for first in range(0, total, step):
        wanted = min(step, total - first)
        content = file.read(wanted * frame_bytes)
        got = len(content) // frame_bytes
        if got == wanted or (got and not by_column):
            values = np.frombuffer(content, dtype, got * size * axes)
            points = values.reshape((got, size, axes), order="F" if by_column else "C")
            yield observations(points.astype(float, order="C"), frames=np.arange(first, first + got))
        if got < wanted:
            raise Malformed(f"the file ends after {first + got} of {total} frames")
