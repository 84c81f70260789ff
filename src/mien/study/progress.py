"""How far a study has got. Workers leave a note beside each unfinished spool, wherever they run."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from mien.io.manifest import Recording
from mien.sources import Kind, kind_of

Result = TypeVar("Result")

NOTE_SECONDS = 0.5  # between a worker's notes
_MOST_RUNNING = 256  # jobs whose notes are looked for


class Meter:
    """A worker's note of the share of one video that it has read."""

    def __init__(self, recording: Recording, file: Path) -> None:
        self._recording, self._file = recording, file
        self._due = time.monotonic() + NOTE_SECONDS
        self._end = recording.end

    def reached(self, seconds: float) -> None:
        """Note that the recording has been read up to `seconds`, unless the last note is fresh."""
        if time.monotonic() < self._due or kind_of(self._recording.path) is not Kind.VIDEO:
            return
        from mien.io.video.reading import duration

        self._due = time.monotonic() + NOTE_SECONDS
        self._end = self._end or duration(self._recording.path)
        start = self._recording.start or 0
        if self._end and self._end > start:
            with suppress(OSError):  # if the disk is full, writing the spool will say so
                _note(self._file).write_text(f"{min((seconds - start) / (self._end - start), 1)}")


def _note(file: Path) -> Path:
    return file.with_suffix(".progress")


class Progress:
    """The share of a study's bytes that has been read. Any thread may ask."""

    def __init__(self) -> None:
        self._jobs: list[tuple[Path, int]] = []
        self._finished = self._done = self._total = 0

    def expect(self, sizes: dict[Path, int]) -> None:
        """Take each job's file of spools, with the bytes that go into it."""
        self._jobs, self._total = list(sizes.items()), sum(sizes.values())

    def counting(self, results: Iterator[Result]) -> Iterator[Result]:
        """Pass on the jobs' results."""
        for (_, size), result in zip(self._jobs, results, strict=True):
            self._finished, self._done = self._finished + 1, self._done + size
            yield result

    def share(self) -> float:
        finished, done = self._finished, float(self._done)
        for file, size in self._jobs[finished : finished + _MOST_RUNNING]:
            with suppress(OSError, ValueError):  # there is no note yet, or it is being replaced
                done += size if file.exists() else size * float(_note(file).read_text())
        return done / max(self._total, 1)
