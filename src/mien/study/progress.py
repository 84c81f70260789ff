"""How far a study has got. Workers leave a note beside each unfinished spool, wherever they run."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from mien.io.manifest import Recording
from mien.sources import Kind, kind_of

NOTE_SECONDS = 0.5  # between a worker's notes
_NOTES = "progress"


class Meter:
    """A worker's note of the share of one video that it has read."""

    def __init__(self, recording: Recording, spool: Path) -> None:
        self._recording, self._note = recording, spool.parent / _NOTES / spool.name
        self._due = time.monotonic() + NOTE_SECONDS
        self._end = recording.end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._note.unlink(missing_ok=True)

    def reached(self, seconds: float) -> None:
        """Note that the recording has been read up to `seconds`, unless the last note is fresh."""
        if time.monotonic() < self._due or kind_of(self._recording.path) is not Kind.VIDEO:
            return
        from mien.io.video.reading import duration

        self._due = time.monotonic() + NOTE_SECONDS
        self._end = self._end or duration(self._recording.path)
        start = self._recording.start or 0
        if self._end and self._end > start:
            self._note.parent.mkdir(exist_ok=True)
            self._note.write_text(f"{min((seconds - start) / (self._end - start), 1)}")


class Progress:
    """The share of a study's bytes that has been read. Any thread may ask."""

    def __init__(self) -> None:
        self._waiting: dict[Path, int] = {}
        self._total = self._done = 0
        self._notes: Path | None = None

    def expect(self, sizes: dict[Path, int]) -> None:
        """Take the bytes that go into each spool."""
        self._waiting, self._total = dict(sizes), sum(sizes.values())
        self._notes = next((spool.parent / _NOTES for spool in sizes), None)

    def finish(self, spool: Path) -> None:
        self._done += self._waiting.pop(spool)

    def share(self) -> float:
        done = float(self._done)
        for note in self._notes.glob("*") if self._notes else []:
            with suppress(OSError, ValueError):  # a worker is just replacing it
                done += float(note.read_text()) * self._waiting.get(note.parents[1] / note.name, 0)
        return done / max(self._total, 1)
