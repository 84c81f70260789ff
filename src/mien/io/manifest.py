"""Manifests: a table with a row for each recording of a study."""

import math
import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from mien.errors import InputError
from mien.io.tables import Table, open_table

_KNOWN_COLUMNS = ("path", "subject", "label", "neutral", "start", "end", "fps")


def is_placeholder(cell: str) -> bool:
    """Return whether a cell is how R, pandas or a person says that there is no value."""
    return cell.casefold() in ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown")


@dataclass(frozen=True)
class Recording:
    """A file, or a folder that holds one clip a frame a file, with what the user says about it."""

    source: str  # the path as given
    path: Path  # where it is
    subject: str | None = None
    label: str | None = None
    neutral: Path | None = None
    start: float | None = None  # seconds
    end: float | None = None  # seconds; a frame at this very time is left out
    fps: float | None = None  # for a source that has no times of its own
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the user's own

    @classmethod
    def of(cls, source: "Recording | str | os.PathLike[str]") -> "Recording":
        """Return `source` itself, or the whole of the recording at that path."""
        return source if isinstance(source, Recording) else cls(os.fspath(source), Path(source))

    @property
    def is_excerpt(self) -> bool:
        """Whether only a part of the file is meant."""
        return self.start is not None or self.end is not None

    @property
    def is_own_neutral(self) -> bool:
        """Whether this is measured against itself, and so has no movement by construction."""
        return not self.is_excerpt and self.neutral is not None and self.neutral.samefile(self.path)


def read_manifest(path: str | os.PathLike[str]) -> list[Recording]:
    """Return the recordings that a manifest lists. If some files are missing, name them all."""
    table = open_table(path, lambda names: "path" in map(str.casefold, names), "a 'path' column")
    known = {name: column for name in _KNOWN_COLUMNS if (column := table.find(name)) is not None}
    own = [name for name in table.names if name and table.find(name) not in known.values()]
    recordings, missing = [], {}
    for line, cells in table.rows():
        recording = _recording(table, line, cells, known, own)
        recordings.append(recording)
        for name, file in [("path", recording.path), ("neutral", recording.neutral)]:
            if file is not None and file not in missing and not os.path.exists(file):  # noqa: PTH110
                missing[file] = f"\n  line {line}: {cells[known[name]]}"
    if missing:
        count = "1 file is" if len(missing) == 1 else f"{len(missing)} files are"
        listing = "".join(missing.values())
        raise InputError(path, f"{count} missing (paths are relative to the manifest):{listing}")
    if not recordings:
        raise InputError(path, "it lists no recordings.")
    return recordings


def _recording(table: Table, line: int, cells: list[str], known: dict[str, int], own: list[str]) -> Recording:
    given = {name: cells[column] for name, column in known.items() if cells[column]}
    if is_placeholder(given.get("neutral", "")):
        given.pop("neutral", None)
    numbers = {
        name: number
        for name in ("start", "end", "fps")
        if name in given and not math.isnan(number := table.number(given[name], line, known[name]))
    }
    if "path" not in given:
        raise InputError(table.path, f"line {line} has no path.")
    if not 0 <= numbers.get("start", 0) < numbers.get("end", math.inf):
        raise InputError(table.path, f"line {line}: start must be 0 or more, and end must come after it.")
    if not 0 < numbers.get("fps", 1) < math.inf:
        raise InputError(table.path, f"line {line}: fps must be more than 0.")
    folder = table.path.parent
    return Recording(
        source=given["path"],
        path=_locate(given["path"], folder),
        subject=given.get("subject"),
        label=given.get("label"),
        neutral=_locate(given["neutral"], folder) if "neutral" in given else None,
        columns={name: cells[table.names.index(name)] for name in own},
        **numbers,
    )


def _locate(text: str, folder: Path) -> Path:
    """Find a path that may have been typed on Windows, or whose file was named on a Mac."""
    portable = PureWindowsPath(text).as_posix()
    spellings = [folder / spelling for spelling in (text, portable, unicodedata.normalize("NFD", portable))]
    return next(filter(os.path.exists, spellings), spellings[0])
