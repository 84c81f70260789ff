"""The files that an analysis writes: the table, and the report, episodes and overlay made from it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from mien.batch.inputs import Study
from mien.errors import UsageError
from mien.faces import MESH_478
from mien.io import video
from mien.io.manifest import Recording
from mien.io.outputs import PathLike, check_suffix, whole_file
from mien.io.table_writing import SUFFIXES, Columns, Text, table_writer
from mien.pipeline.encoding import Encoded
from mien.pipeline.observing import MemoryRecording
from mien.pipeline.options import Format
from mien.pipeline.scoring import error_row
from mien.sources import Kind, kind_of, picture_size, specimen_ids
from mien.table import exports
from mien.table.gathering import Gathering
from mien.table.schema import LANDMARKS, VERSION, Schema
from mien.table.table import Table

BATCH_CELLS = 1_000_000  # laid out and written at a time, which bounds memory
BATCH_RECORDINGS = 1024
SPECIMEN = "specimen"  # the column for the ids in a .tps file


@dataclass(frozen=True)
class Outputs:
    """The files that the user asked for, and the table's layout."""

    table: Path | None
    format: Format
    landmarks: bool
    report: Path | None
    events: Path | None
    overlay: Path | None

    @classmethod
    def from_paths(
        cls, table: PathLike | None, format: Format, landmarks: bool, *others: PathLike | None
    ) -> Self:
        """Take the files as any kind of path. The `others` are the report, the events and the overlay."""
        paths = [None if path is None else Path(path) for path in (table, *others)]
        return cls(paths[0], format, landmarks, *paths[1:])

    @property
    def is_folder(self) -> bool:
        """Whether the table is to be a file for each recording, as OpenFace writes."""
        return self.format == Format.OPENFACE and self.table is not None and not self.table.suffix

    @property
    def needs_landmarks(self) -> bool:
        return self.landmarks or self.format != Format.MIEN or self.overlay is not None

    @property
    def work(self) -> Path | None:
        """The hidden folder, beside the table, where an unfinished run keeps what it has done."""
        if self.table is None:
            return None
        return self.table / ".work" if self.is_folder else self.table.with_name(f".{self.table.name}.work")

    def tables(self, recordings: Sequence[Recording]) -> list[Path]:
        """Return each recording's file in the folder of tables. Where names repeat, the folders are kept."""
        paths = [Path(os.path.abspath(recording.path)) for recording in recordings]  # noqa: PTH100
        names = [path.stem for path in paths]
        if len(set(map(str.casefold, names))) < len(names):
            levels = zip(*(path.parent.parts for path in paths), strict=False)
            shared = max(len(list(takewhile(lambda names: len(set(names)) == 1, levels))), 1)
            names = ["/".join([*path.parent.parts[shared:], path.stem]) for path in paths]
        counts = Counter(map(str.casefold, names))  # of excerpts of one file, or of cam.mp4 beside cam.avi
        names = [f"{name}.{n}" if counts[name.casefold()] > 1 else name for n, name in enumerate(names)]
        return [Path(self.table or "", f"{name}.csv") for name in names]

    def files(self, recordings: Sequence[Recording]) -> list[tuple[Path | None, str]]:
        """Check the outputs' names, and return every file that will be written, with its kind."""
        if self.table and not self.is_folder:
            check_suffix(self.table, SUFFIXES)
        if self.events:
            from mien.timeseries.episodes import EVENT_SUFFIXES

            check_suffix(self.events, EVENT_SUFFIXES)
        if self.report:
            from mien.report.page import SUFFIXES as REPORT_SUFFIXES

            check_suffix(self.report, REPORT_SUFFIXES)
        if self.overlay:
            if list(map(_is_video, recordings)) != [True]:
                raise UsageError("an overlay is drawn on one video, so give just one.")
            check_suffix(self.overlay, video.WRITTEN_SUFFIXES)
        kind = "table" if self.format == Format.MIEN else f"{self.format} table"
        tables = self.tables(recordings) if self.is_folder else [self.table]
        others = [(self.report, "report"), (self.events, "episodes"), (self.overlay, "overlay")]
        return [*((file, kind) for file in tables), *others]

    def lay_out(
        self, rows: Table, landmark_shape: Sequence[int] = (0, 0), sources: bool = False, gaze: bool = True
    ) -> Columns:
        """Return `rows` in the chosen format. `sources` adds `source` to OpenFace's, which has none."""
        if self.format == Format.MIEN:
            return rows.flattened(landmark_shape)
        theirs = (exports.pyfeat if self.format == Format.PYFEAT else exports.openface)(rows, gaze)
        added = ["source"] * (sources and self.format == Format.OPENFACE) + list(rows.schema.carried)
        return {**theirs, **{name: rows.column(name) for name in added}}

    def column_names(self, schema: Schema) -> list[str]:
        """Return the names of the table's columns, without any landmarks of mien's own format."""
        return list(self.lay_out(error_row("none", schema, {"source": "none"})))


class _NothingRead(Exception):
    """Drops the draft of a table of errors alone, which must not replace an earlier one."""


class ResultWriter:
    """Takes the rows of one recording after another. The files appear when its `with` block succeeds."""

    def __init__(
        self,
        outputs: Outputs,
        schema: Schema,
        landmark_shape: Sequence[int],
        study: Study,
        encoded: Callable[[Recording], Encoded],
        drafts: Path,
        note: Callable[[Path], None],
        keep: bool,
    ) -> None:
        self.kept: list[Columns] = []  # the whole table, if `keep` asks for it
        self.written: list[Path] = []
        self._outputs, self._landmark_shape, self._drafts, self._note = outputs, landmark_shape, drafts, note
        self._keep, self._names_sources = keep, len(study.recordings) > 1 and not outputs.is_folder
        self._schema = schema
        self._files = {}
        if outputs.is_folder:
            self._files = dict(zip(map(id, study.recordings), outputs.tables(study.recordings), strict=True))
        is_one_export = outputs.format != Format.MIEN and not outputs.is_folder
        self._gaze = is_one_export and any(_shows_gaze(encoded(recording)) for recording in study.recordings)
        self._batch_rows = BATCH_CELLS // (len(outputs.column_names(schema)) + 3 * landmark_shape[0])
        self._open = ExitStack()
        self._append: Callable[[Columns], None] | None = None
        self._waiting: list[Table] = []  # so that a study of photos pays no cost for each
        self._waiting_rows = 0
        self._file_has_rows = self._has_rows = False  # other than those of errors
        self._readings: Gathering | None = None  # of the current recording, for the report and the episodes
        self._episodes: list[Any] = []
        self._videos: dict[str, Path] = {}
        if outputs.report:
            from mien.report.page import Report

            self._report = Report(outputs.report)

    def __enter__(self) -> Self:
        if self._outputs.table and not self._outputs.is_folder:
            self._open_table(self._outputs.table)
        return self

    def begin(self, recording: Recording, encoded: Encoded, rows: Callable[[], Iterator[Table]]) -> None:
        """Start a recording. The overlay has its `rows` scored again, rather than keep every landmark."""
        self._current = recording, encoded, rows
        self._readings = Gathering(encoded.rows) if self._outputs.report or self._outputs.events else None
        self._errors: list[Table] = []
        self._size = None if self._outputs.format == Format.MIEN else _picture_size(recording)
        self._specimens = [] if SPECIMEN in recording.columns else specimen_ids(recording.path)
        if self._outputs.is_folder:
            self._gaze = _shows_gaze(encoded)
            self._open_table(self._files[id(recording)])

    def write(self, rows: Table) -> None:
        """Take the recording's next rows."""
        if "error" not in rows.columns:
            self._file_has_rows = self._has_rows = True
            if any(self._specimens):
                names = Text.from_cells(self._specimens[frame] for frame in rows.frames)
                rows = replace(rows, columns={**rows.columns, SPECIMEN: names})
            if self._readings is not None:
                readings = {name: cells for name, cells in rows.columns.items() if name != LANDMARKS}
                self._readings.add(readings, len(rows))
        else:
            self._errors.append(rows)
        is_export = self._outputs.format != Format.MIEN
        self._waiting.append(exports.prepare(rows, self._size) if is_export else rows)
        self._waiting_rows += len(rows)
        if self._waiting_rows >= self._batch_rows or len(self._waiting) == BATCH_RECORDINGS:
            self._flush()

    def end(self) -> None:
        """Finish the recording."""
        recording, encoded, _ = self._current
        if self._outputs.is_folder:
            self._close_table(self._files[id(recording)])
        readings, self._readings = self._readings, None
        if readings is None or not (readings.rows or self._errors):
            return
        read = [Table(self._schema, readings.columns())] if readings.rows else []
        rows = Table.concatenate(read + self._errors)
        if self._outputs.report:
            self._report.add(replace(rows, shapes=encoded.shapes()), recording)
        if self._outputs.events:
            from mien.timeseries.episodes import events

            self._episodes.append(events(rows))
            if _is_video(recording):
                self._videos[recording.source] = recording.path

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._open:
            if error is not None:
                self._open.__exit__(kind, error, trace)
                return
            self._flush()
            if self._outputs.table and not self._outputs.is_folder:
                self._close_table(self._outputs.table)
        others = [self._write_report, self._write_events, self._write_overlay]
        for path, write in zip(
            (self._outputs.report, self._outputs.events, self._outputs.overlay), others, strict=True
        ):
            if path and (self._has_rows or not path.exists()):
                write(path)
                self.written += [path] if path.exists() else []

    def _open_table(self, path: Path) -> None:
        # The draft is in the work folder, so that a kill leaves no litter.
        draft = self._open.enter_context(whole_file(path, self._drafts))
        metadata = {"mien.table.version": str(VERSION)} if self._outputs.format == Format.MIEN else {}
        self._append, self._file_has_rows = self._open.enter_context(table_writer(draft, metadata)), False

    def _close_table(self, path: Path) -> None:
        self._flush()
        with suppress(_NothingRead):
            with self._open:
                if path.exists() and not self._file_has_rows:
                    raise _NothingRead
            self._note(path)
            self.written = [self._outputs.table or path]

    def _flush(self) -> None:
        if self._waiting:
            rows, self._waiting, self._waiting_rows = Table.concatenate(self._waiting), [], 0
            columns = self._outputs.lay_out(rows, self._landmark_shape, self._names_sources, self._gaze)
            if self._append:
                self._append(columns)
            if self._keep:
                self.kept.append(columns)

    def _write_report(self, path: Path) -> None:
        self._report.write()

    def _write_events(self, path: Path) -> None:
        import pandas as pd

        from mien.timeseries.episodes import save_episodes

        found = [part for part in self._episodes if len(part)] or self._episodes[:1]
        save_episodes(pd.concat(found, ignore_index=True), path, self._videos)

    def _write_overlay(self, path: Path) -> None:
        from mien.report.overlay import write_overlay

        recording, encoded, blocks = self._current
        if encoded.rows:
            write_overlay(recording.path, blocks(), path)


def _is_video(recording: Recording) -> bool:
    return not isinstance(recording, MemoryRecording) and kind_of(recording.path) is Kind.VIDEO


def _shows_gaze(encoded: Encoded) -> bool:
    return encoded.landmark_shape[0] == MESH_478.size  # the only layout with irises


def _picture_size(recording: Recording) -> tuple[int, int] | None:
    if not isinstance(recording, MemoryRecording):
        return picture_size(recording.path)
    content = recording.content
    return (content.shape[1], content.shape[0]) if getattr(content, "dtype", None) == "uint8" else None
