"""A recording's codes on disk, between its one decoding and its scoring.

A spool is a run of fixed-size rows. A file holds one spool, or many small ones, and then a JSON footer.
It is read in blocks, so memory does not grow with the recording, and it outlives an interrupted run.
The same files make up the work folder of an analysis and the cache that training keeps.
"""

import json
import os
import shutil
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO

import numpy as np

from mien.faces import Observations
from mien.io.outputs import cache_folder, whole_file
from mien.pipeline.encoding import Encoded, Records
from mien.pipeline.people import Sightings

MAX_CACHE_BYTES = 2 * 2**30

_MAGIC = b"mien spool 2"
_TAIL = struct.Struct(f"<{len(_MAGIC)}sQI")  # then where the footer starts, and its checksum


@dataclass(kw_only=True)
class Spool(Encoded):
    """Codes whose rows stay in a file until they are read."""

    file: Path
    key: str  # changes with whatever would change the rows
    offset: int = 0  # bytes before the first row

    def __post_init__(self) -> None:
        self.writer: IO[bytes] | None = None  # the open draft of `file`, while rows are appended

    def read(self, start: int, stop: int) -> Records:
        kind = self.record_type
        with self.file.open("rb") as file:
            file.seek(self.offset + start * kind.itemsize)
            return np.frombuffer(file.read((min(stop, self.rows) - start) * kind.itemsize), kind)

    def keep_shapes(self, shapes: Observations) -> None:
        arrays = {name: value for name, value in vars(shapes).items() if isinstance(value, np.ndarray)}
        with whole_file(self._shapes_file) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def shapes(self) -> Observations | None:
        if not (self.rows and self._shapes_file.exists()):
            return None
        with np.load(self._shapes_file) as arrays:
            names = {each.name for each in fields(Observations)} & set(arrays)
            return Observations(self.layout, **{name: arrays[name] for name in names})

    @property
    def _shapes_file(self) -> Path:
        return self.file.with_name(f"{self.key}.shapes")

    def _store(self, records: Records) -> None:
        assert self.writer is not None
        self.offset = self.offset if self.rows else self.writer.tell()
        self.writer.write(records.tobytes())


def write_footer(spools: Sequence[Spool], file: IO[bytes]) -> None:
    """End the open `file` that holds the rows of `spools`."""
    names = [each.name for each in fields(Spool) if each.name != "file"]
    footer = json.dumps(
        [{name: getattr(spool, name) for name in names} for spool in spools], default=vars
    ).encode()
    file.write(footer + _TAIL.pack(_MAGIC, file.tell(), zlib.crc32(footer)))


def read_footer(path: Path) -> list[Spool]:
    """Return the spools in a file; none if it is not whole, or is of another version."""
    try:
        with path.open("rb") as file:
            end = file.seek(-_TAIL.size, os.SEEK_END)
            magic, start, checksum = _TAIL.unpack(file.read())
            footer = file.read(end - file.seek(start)) if magic == _MAGIC and start < end else b""
    except OSError:
        return []
    spools = []
    for facts in json.loads(footer) if footer and zlib.crc32(footer) == checksum else []:
        with suppress(KeyError, TypeError):
            faces = {int(face): Sightings(**seen) for face, seen in facts["faces"].items()}
            shape = tuple(facts["landmark_shape"])
            spools.append(Spool(**facts | {"file": path, "faces": faces, "landmark_shape": shape}))
    return spools


def make_private(folder: Path) -> None:
    """Make a folder that only its owner can open, since the shape of a face can identify a person."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(OSError):  # some shares have no permissions
        folder.chmod(0o700)


def landmark_cache() -> Path:
    """Return the folder in which training keeps the faces that it found in pictures and scans."""
    return cache_folder() / "landmarks"


def cache_info() -> tuple[Path, int]:
    """Say where `mien.train` and `mien.evaluate` keep the faces that they found in pictures and scans.

    They are kept so that the same files need not be read twice. They can identify people, so only their owner
    can open the folder. It lies in the user's cache folder, or in `MIEN_CACHE`, and holds at most 2 GB.

    Returns
    -------
    folder : pathlib.Path
        Where they are.
    size : int
        The bytes that they take.

    Examples
    --------
    >>> mien.cache_info()[0].name
    'landmarks'
    """
    return landmark_cache(), sum(file.stat().st_size for file in landmark_cache().glob("*"))


def trim_cache() -> None:
    """Delete the files that were used least recently, until the cache is within its limit."""
    with suppress(OSError):  # another run may be doing the same
        files = sorted(
            ((file.stat(), file) for file in landmark_cache().iterdir()), key=lambda f: -f[0].st_mtime
        )
        total = 0
        for state, file in files:
            total += state.st_size
            if total > MAX_CACHE_BYTES:
                file.unlink()


def clear_cache() -> int:
    """Delete the faces that `mien.train` and `mien.evaluate` have kept from pictures and scans.

    Returns
    -------
    int
        The number of bytes that were freed.

    Examples
    --------
    >>> freed = mien.clear_cache()
    >>> mien.clear_cache()
    0
    """
    _, size = cache_info()
    if landmark_cache().exists():
        shutil.rmtree(landmark_cache())
    return size
