"""Landmark files: one module a format, behind one table of readers."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from mien.errors import InputError, reading
from mien.faces import Observations
from mien.io.landmarks import asf, bnd, bosphorus, delimited, dlib_xml, ljson, npy, pts, tem, tps
from mien.io.landmarks.frames import Malformed, NoLandmarks
from mien.io.landmarks.writing import WRITABLE, write_landmarks
from mien.io.tables import NoHeader

__all__ = ["SUFFIXES", "WRITABLE", "NoLandmarks", "read_landmarks", "write_landmarks"]

_READERS: dict[str, Callable[[Path], Iterator[Observations]]] = {
    ".asf": asf.read,
    ".bnd": bnd.read,
    ".csv": delimited.read_text,
    ".ljson": ljson.read,
    ".lm2": bosphorus.read_lm2,
    ".lm3": bosphorus.read_lm3,
    ".npy": npy.read_npy,
    ".npz": npy.read_npz,
    ".pts": pts.read,
    ".tem": tem.read,
    ".tps": tps.read,
    ".tsv": delimited.read_text,
    ".txt": delimited.read_text,
    ".xlsx": delimited.read_table,
    ".xml": dlib_xml.read,
}
SUFFIXES = frozenset(_READERS)


def read_landmarks(path: str | os.PathLike[str]) -> Iterator[Observations]:
    """Stream a landmark file in chunks of whole frames. Damage raises InputError after all that was read."""
    reader = _READERS.get(Path(path).suffix.lower())
    if reader is None:
        raise InputError(path, f"not a landmark file; mien reads {', '.join(_READERS)}")
    rows = 0
    try:
        with reading(Path(path)):
            for chunk in reader(Path(path)):
                rows += len(chunk)
                yield chunk
    except Malformed as error:
        raise InputError(path, str(error)) from error
    except NoHeader as error:
        raise NoLandmarks(path, error.cause) from error
    if not rows:
        raise InputError(path, "holds no rows of landmarks")
