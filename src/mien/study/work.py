"""A study's spools: which can be kept from an earlier run, and getting the workers to make the rest."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path

from mien.io.manifest import Recording
from mien.sources import stamp
from mien.study.encoding import Encoding, Job, encode
from mien.study.progress import Progress
from mien.study.spool import Spool
from mien.study.workers import Crash, cores, run_each


class Work:
    """Gives each recording's spool, waiting for the workers where need be."""

    def __init__(
        self, folder: Path, encoding: Encoding, recordings: Sequence[Recording], resume: bool
    ) -> None:
        self.encoding = encoding
        self.crashed = False
        self._paths: dict[Recording, Path] = {}
        self._spools: dict[Path, Spool] = {}
        self._to_do: dict[Path, tuple[Recording, int]] = {}  # with its size in bytes
        self._arrivals: Iterator[Spool] = iter(())
        for recording in dict.fromkeys(map(_bare, recordings)):
            files = stamp(recording.path)
            path = self._paths[recording] = folder / encoding.key(recording, files)
            if resume and (kept := Spool.find(path)) and kept.error is None:
                self._spools[path] = kept
            else:
                self._to_do[path] = recording, 1 + sum(size for size, *_ in files)

    def count_read(self, recordings: Sequence[Recording]) -> int:
        """Return how many of `recordings` have been read without fault so far."""
        spools = (self._spools.get(self._paths[_bare(recording)]) for recording in recordings)
        return sum(spool is not None and spool.error is None for spool in spools)

    @contextmanager
    def running(
        self, jobs: int | None, scheduler: str | None, alone: bool, progress: Progress
    ) -> Iterator[None]:
        """Have workers at hand for the block. One recording `alone` needs none, even with a neutral."""
        sizes = {path: size for path, (_, size) in self._to_do.items()}
        progress.expect(sizes)
        # A video gets the cores in proportion to its share of the bytes left, so that none idles at the end.
        left = reversed(list(accumulate(reversed(sizes.values()))))
        count = 1 if scheduler else cores(jobs)
        queue = [
            Job(recording, path, count if alone else max(1, round(count * size / total)))
            for (path, (recording, size)), total in zip(self._to_do.items(), left, strict=True)
        ]
        task = partial(encode, self.encoding)
        with closing(run_each(task, queue, jobs, scheduler)) as from_workers:
            results = map(task, queue) if alone and not scheduler else from_workers
            self._arrivals = self._collect(queue, results, progress)
            yield

    def spool(self, recording: Recording) -> Spool:
        path = self._paths[_bare(recording)]
        while path not in self._spools:
            spool = next(self._arrivals)
            self._spools[spool.path] = spool
        return self._spools[path]

    def _collect(
        self, queue: list[Job], results: Iterator[Spool | Crash], progress: Progress
    ) -> Iterator[Spool]:
        for job, result in zip(queue, results, strict=True):
            progress.finish(job.spool)
            self.crashed |= isinstance(result, Crash)
            yield Spool(job.spool, error=result.cause) if isinstance(result, Crash) else result


def _bare(recording: Recording) -> Recording:
    """Return just what decides a recording's frames, so that a file that is listed twice is read once."""
    return Recording(
        "", recording.path.absolute(), start=recording.start, end=recording.end, fps=recording.fps
    )
