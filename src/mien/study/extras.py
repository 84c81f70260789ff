"""What is made from the table: the report, the events and the overlay."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mien.io.manifest import Recording
from mien.io.results import Columns
from mien.sources import Kind, kind_of
from mien.study.encoding import shapes_path
from mien.study.outputs import Outputs, Sheet
from mien.study.rows import Rows, Schema
from mien.study.spool import Spool


class Extras:
    """Takes what it needs of each recording as the rows go by, and writes once the table is safe."""

    def __init__(self, outputs: Outputs, schema: Schema) -> None:
        self._outputs, self._schema, self._sheet = outputs, schema, Sheet(schema)
        self._episodes: list[Any] = []
        self._videos: dict[str, Path] = {}
        self._latest: tuple[Recording, Spool] | None = None
        if outputs.report:
            from mien.report.page import Report

            self._report = Report()

    def passing(self, blocks: Iterator[Rows], recording: Recording, spool: Spool) -> Iterator[Rows]:
        """Yield the `blocks` of one recording."""
        self._latest = recording, spool
        if not (self._outputs.report or self._outputs.events):
            yield from blocks
            return
        kept = []
        for rows in blocks:
            kept.append(replace(rows, landmarks=rows.landmarks[:, :0].copy()))
            yield rows
        self._take(list(self._sheet.batches(kept)), recording, spool)

    def _take(self, table: list[Columns], recording: Recording, spool: Spool) -> None:
        from mien.report.episodes import events
        from mien.report.shapes import Shapes

        if self._outputs.report:
            shapes = shapes_path(spool)
            self._report.add(table, Shapes.load(shapes) if shapes.exists() else None)
        if self._outputs.events:
            self._episodes.append(events(table))
            if kind_of(recording.path) is Kind.VIDEO:
                self._videos[recording.source] = recording.path

    def write(self, score: Callable[[Recording], Iterator[Rows]]) -> None:
        """Write the files. The overlay has its video's rows scored again, rather than keep every landmark."""
        if self._outputs.report:
            self._report.write(self._outputs.report)
        if self._outputs.events:
            import pandas as pd

            from mien.report.episodes import write_events

            found = [part for part in self._episodes if len(part)] or self._episodes[:1]
            write_events(pd.concat(found, ignore_index=True), self._outputs.events, self._videos)
        if self._outputs.overlay and self._latest and self._latest[1].rows:
            from mien.report.overlay import write_overlay
            from mien.study.dataframes import to_frame

            recording, spool = self._latest
            schema = replace(self._schema, landmarks=spool.landmark_shape)
            tables = (to_frame(schema.groups([rows])) for rows in score(recording))
            write_overlay(recording.path, tables, self._outputs.overlay)
