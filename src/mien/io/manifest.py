"""Manifests: a table with a row for each recording of a study."""

import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from mien.errors import InputError, UsageError
from mien.io.numerals import parse_number, parse_time, split_time_unit
from mien.io.tables import NoHeader, Sheet, header_words, open_table, with_index_as_columns

if TYPE_CHECKING:
    from pandas import DataFrame

Position: TypeAlias = Literal["left", "right", "largest"] | tuple[float, float, float, float]
Tell: TypeAlias = Callable[[str], object]

_FILE = r"(video|image|photo|clip|recording|scan|media|movie)"
_PATH = r"(file|path|file_?path|file_?name)"
_START, _END = r"(start|begin)(_?time)?", r"(end|stop)(_?time)?"
_NEUTRAL = r"(neutral|baseline)"
# The spellings of each column, as `header_words` gives them and without a unit of time.
_SPELLINGS = {
    "path": rf"({_FILE}_?)?{_PATH}s?|{_FILE}s?|full_path",
    "subject": r"(subject|subj|participant|patient|person)(_?(id|no|nr|number|code))?|subjects|participants",
    "label": r"labels|(class|emotion|expression)_label",
    "neutral": rf"{_NEUTRAL}_?({_PATH}|{_FILE}|{_FILE}_{_PATH})|neutral_face",
    "start": rf"{_START}|(clip|time)_start",
    "end": rf"{_END}|(clip|time)_end",
    "neutral_start": rf"{_NEUTRAL}_{_START}",
    "neutral_end": rf"{_NEUTRAL}_{_END}",
    "fps": r"frame_?rate(_(fps|hz))?|frames_per_second",
    "position": r"face_position",
}
_TIMES = ("start", "end", "neutral_start", "neutral_end")
# Columns that may or may not be meant to cut the recording. Either guess could give a wrong result.
_AMBIGUOUS = {
    "start": r"onset(_time)?|(start|begin|first)_?frames?",
    "end": r"offset(_time)?|(end|stop|last)_?frames?",
}
_NOT_AVAILABLE = ("", "na", "n/a", "#n/a", "nan", "<na>", "null")  # "none" is a common label
_QUOTES = ('""', "''", "“”")


def is_placeholder(cell: str) -> bool:
    """Return whether a cell is how R, pandas or a person says that there is no value."""
    return cell.casefold() in (*_NOT_AVAILABLE, "-", "?", "none", "unknown")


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
    neutral_start: float | None = None  # seconds, in `neutral` or else in the recording itself
    neutral_end: float | None = None
    position: Position | None = None  # which face is meant; a box is x, y, width and height
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the user's own

    @classmethod
    def from_path(cls, source: "Recording | str | os.PathLike[str]") -> "Recording":
        """Return `source` itself, or the whole of the recording at that path."""
        if isinstance(source, Recording):
            return source
        # Bytes of a name that are not UTF-8 are spelled out, as in caf\xe9.mp4, for outputs to hold.
        name = os.fspath(source).encode(errors="surrogateescape").decode(errors="backslashreplace")
        return cls(name, Path(source))

    @property
    def is_excerpt(self) -> bool:
        """Whether only a part of the file is meant."""
        return self.start is not None or self.end is not None

    @property
    def is_own_neutral(self) -> bool:
        """Whether this is measured against itself, and so has no movement by construction."""
        if self.is_excerpt or self.neutral_start is not None or self.neutral_end is not None:
            return False
        return self.neutral is not None and self.neutral.samefile(self.path)


def parse_position(value: str | Sequence[float]) -> Position:
    """Return `left`, `right`, `largest`, or the box that four numbers give as x, y, width and height."""
    try:
        if isinstance(value, str):
            text = value.strip("()[] ").casefold()
            if text in ("left", "right", "largest"):
                return text  # type: ignore[return-value]
            cells = re.split(r"[,;]?\s+|;", text)  # between spaces, a comma inside a number is decimal
            numbers = [float(cell.replace(",", ".")) for cell in (cells if cells[1:] else text.split(","))]
        else:
            numbers = list(map(float, value))
        x, y, width, height = numbers
        if math.isfinite(x + y + width + height) and min(width, height) > 0:
            return x, y, width, height
    except (TypeError, ValueError):
        pass
    raise UsageError(f"a position is left, right, largest or a box as 'x y width height', not {value!r}.")


def read_manifest(source: "str | os.PathLike[str] | DataFrame", tell: Tell | None = None) -> list[Recording]:
    """Return the recordings that a manifest lists. If some files are missing, name them all.

    Paths are relative to the manifest's folder or, in a DataFrame, to the working folder. `tell` is given a
    line of text for each column or cell that was read as something other than its exact spelling.
    """
    tell = tell or (lambda line: None)
    if isinstance(source, str | os.PathLike):
        manifest = _Manifest(_open(source), in_memory=False)
    else:
        manifest = _Manifest(_sheet_from_dataframe(source), in_memory=True)
    recordings = manifest.recordings()
    if manifest.sheet.encoding.startswith("cp"):
        tell(f"The manifest is not UTF-8, and is read in Windows code page {manifest.sheet.encoding[2:]}.")
    for role, column in manifest.columns.items():
        if manifest.sheet.names[column].casefold() != role:
            tell(f"The manifest's column {manifest.sheet.names[column]!r} is read as {role}.")
    for role in ("subject", "label"):
        recordings = _unify(recordings, role, tell)
    if 0 < (blank := sum(recording.subject is None for recording in recordings)) < len(recordings):
        tell(f"The manifest gives no subject in {blank} of its {len(recordings)} rows.")
    return recordings


def _has_path(names: tuple[str, ...]) -> bool:
    return any(re.fullmatch(_SPELLINGS["path"], header_words(name)) for name in names)


def _open(path: str | os.PathLike[str]) -> Sheet:
    try:  # the exact name comes first, because a title above the header may be a word such as "Videos"
        return open_table(path, lambda names: "path" in map(str.casefold, names), "", separators=",;\t")
    except NoHeader:
        return open_table(path, _has_path, "a 'path' column")


def _sheet_from_dataframe(frame: "DataFrame") -> Sheet:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"a manifest is a path or a pandas DataFrame, not {type(frame).__name__}.")
    frame = with_index_as_columns(frame)
    names = tuple(str(name).strip() for name in frame.columns)
    if not _has_path(names):
        raise UsageError(f"a manifest needs a 'path' column; this one has {', '.join(names) or 'none'}.")
    frame = frame.convert_dtypes()  # so that subject 1 beside an empty cell is not 1.0
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            frame.isetitem(place, frame.iloc[:, place].dt.total_seconds())
    content = frame.to_csv(index=False, header=False, lineterminator="\n").encode() or b"\n"
    return Sheet(Path("manifest"), names, ",", ".", 0, content)


class _Manifest:
    """A sheet, and the meaning of its columns."""

    def __init__(self, sheet: Sheet, in_memory: bool) -> None:
        self.sheet, self._in_memory = sheet, in_memory
        self.columns = {role: column for role in _SPELLINGS if (column := self._find(role)) is not None}
        self._refuse_ambiguous()
        # A column that stands in for subject or label also keeps its name, by which the user will group.
        used = {c for role, c in self.columns.items() if role not in ("subject", "label")}
        used |= {column for role in ("subject", "label") if (column := sheet.find(role)) is not None}
        self._own = {name: c for c, name in enumerate(sheet.names) if name and sheet.find(name) not in used}

    def recordings(self) -> list[Recording]:
        recordings, missing = [], {}
        for line, cells in self.sheet.rows():
            where = f"row {line - 1}" if self._in_memory else f"line {line}"
            recording = self._recording(where, cells)
            recordings.append(recording)
            for role, file in [("path", recording.path), ("neutral", recording.neutral)]:
                if file is not None and file not in missing and not os.path.exists(file):  # noqa: PTH110
                    missing[file] = f"\n  {where}: {cells[self.columns[role]]}"
        if missing:
            count = "1 file is" if len(missing) == 1 else f"{len(missing)} files are"
            base = "working folder" if self._in_memory else "manifest"
            listing = "".join(missing.values())
            raise InputError(self.sheet.path, f"{count} missing (paths are relative to the {base}):{listing}")
        if not recordings:
            raise InputError(self.sheet.path, "it lists no recordings.")
        return recordings

    def _find(self, role: str) -> int | None:
        """Return the column with that very name, or else the only one with another spelling of it."""
        if (exact := self.sheet.find(role)) is not None:
            return exact
        columns = self._matching(f"{role}|{_SPELLINGS[role]}", timed=role in _TIMES)
        if len(columns) > 1:
            names = " and ".join(repr(self.sheet.names[column]) for column in columns)
            cause = f"the columns {names} could each be the {role}. Name one of them {role!r}."
            raise InputError(self.sheet.path, cause)
        return columns[0] if columns else None

    def _matching(self, pattern: str, timed: bool) -> list[int]:
        keys = map(header_words, self.sheet.names)
        bare = (split_time_unit(key)[0] if timed else key for key in keys)
        return [column for column, key in enumerate(bare) if re.fullmatch(pattern, key)]

    def _refuse_ambiguous(self) -> None:
        for role, pattern in _AMBIGUOUS.items():
            if role == "end" and "start" in self.columns:
                pattern += "|duration|length"
            if role not in self.columns and (columns := self._matching(pattern, timed=True)):
                name = self.sheet.names[columns[0]]
                raise InputError(
                    self.sheet.path,
                    f"the column {name!r} may or may not give the {role} of the part to read. If it does, "
                    f"give that time in seconds in a column {role!r}. If not, add an empty column {role!r}.",
                )

    def _recording(self, where: str, cells: list[str]) -> Recording:
        values: dict[str, Any] = {}
        for role, column in self.columns.items():
            try:
                values[role] = self._parse(role, cells[column])
            except ValueError as error:
                cause = f"{where}, column {self.sheet.names[column]}: {error}"
                raise InputError(self.sheet.path, cause) from None
        values = {role: value for role, value in values.items() if value is not None}
        if "path" not in values:
            raise InputError(self.sheet.path, f"{where} has no path.")
        for start, end in [("start", "end"), ("neutral_start", "neutral_end")]:
            if not 0 <= values.get(start, 0) < values.get(end, math.inf):
                cause = f"{where}: {start} must be 0 or more, and {end} must come after it."
                raise InputError(self.sheet.path, cause)
        if not 0 < values.get("fps", 1) < math.inf:
            raise InputError(self.sheet.path, f"{where}: fps must be more than 0.")
        source = values["path"]
        for role in values.keys() & {"path", "neutral"}:
            values[role] = _locate(values[role], self.sheet.path.parent)
        return Recording(
            source, columns={name: cells[column] for name, column in self._own.items()}, **values
        )

    def _parse(self, role: str, cell: str) -> object:
        """Return the value of a cell, or None if it has none."""
        if role in ("subject", "label"):
            return cell or None
        if not cell or (role != "path" and is_placeholder(cell)):
            return None
        if role in ("path", "neutral"):  # Windows' "Copy as path" adds quotes
            return (cell[1:-1] if cell[0] + cell[-1] in _QUOTES else cell) or None
        if role == "position":
            return parse_position(cell)
        if role == "fps":
            return parse_number(cell, self.sheet.decimal)
        _, unit = split_time_unit(header_words(self.sheet.names[self.columns[role]]))
        return parse_time(cell, self.sheet.decimal, unit or 1)


def _unify(recordings: list[Recording], role: str, tell: Tell) -> list[Recording]:
    """Give subjects or labels that differ only in letter case their commonest spelling, and drop NA."""
    groups = defaultdict(list)
    for name, _ in Counter(filter(None, (getattr(r, role) for r in recordings))).most_common():
        groups[" ".join(unicodedata.normalize("NFKC", name).casefold().split())].append(name)
    changes: dict[str, Any] = {}
    for key, names in groups.items():
        common = None if key in _NOT_AVAILABLE else names[0]
        for name in names:
            if name != common:
                changes[name] = common
                tell(f"The {role} {name!r} is read as {repr(common) if common else 'an empty cell'}.")
    return [
        replace(r, **{role: changes[getattr(r, role)]}) if getattr(r, role) in changes else r
        for r in recordings
    ]


def _locate(text: str, folder: Path) -> Path:
    """Find a path that may have been typed on Windows, or whose file was named on a Mac."""
    portable = PureWindowsPath(text).as_posix()
    spellings = [text, portable, unicodedata.normalize("NFD", portable), os.path.expanduser(text)]  # noqa: PTH111
    return next(filter(os.path.exists, (folder / spelling for spelling in spellings)), folder / text)
