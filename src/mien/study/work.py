"""A study's spools: which can be kept from an earlier run, and getting the workers to make the rest."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path

from mien.io.manifest import Recording
from mien.sources import Kind, kind_of, stamp
from mien.study.encoding import Encoding, encode
from mien.study.jobs import Job
from mien.study.progress import Progress
from mien.study.spool import Spool, read_footer
from mien.study.workers import Crash, cores, run_each

MAX_BUNDLE = 32  # photos or small landmark files in one job, which share its fixed costs
MIN_JOBS = 32  # bundles shrink rather than make fewer, so that the workers finish together
SMALL_BYTES = 2**20

_Frames = tuple[Path, float | None, float | None, float | None]


class Work:
    """Gives each recording's spool, waiting for the workers where need be."""

    def __init__(
        self, folder: Path, encoding: Encoding, recordings: Sequence[Recording], resume: bool
    ) -> None:
        self.encoding = encoding
        self.crashed = False
        self._folder = folder
        self._keys: dict[_Frames, str] = {}
        self._to_do: dict[str, Recording] = {}
        self._sizes: dict[str, int] = {}  # bytes
        self._arrivals: Iterator[list[Spool]] = iter(())
        earlier = (
            [spool for file in folder.glob("[!.]*.spool") for spool in read_footer(file)] if resume else []
        )
        self._spools = {spool.key: spool for spool in earlier if spool.error is None}
        here = Path.cwd()
        for frames in dict.fromkeys(map(_frames, recordings)):
            path, start, end, fps = frames
            bare, files = Recording("", here / path, start=start, end=end, fps=fps), stamp(path)
            key = self._keys[frames] = encoding.key(bare, files)
            if key not in self._spools:
                self._to_do[key], self._sizes[key] = bare, 1 + sum(size for size, *_ in files)

    @contextmanager
    def running(
        self, jobs: int | None, scheduler: str | None, alone: bool, progress: Progress
    ) -> Iterator[None]:
        """Have workers at hand for the block. One recording `alone` needs none, even with a neutral."""
        queue = list(self._jobs())
        sizes = [sum(map(self._sizes.__getitem__, job.recordings)) for job in queue]
        progress.expect({job.file: size for job, size in zip(queue, sizes, strict=True)})
        count = 1 if scheduler else cores(jobs)
        # A video gets cores in proportion to its share of the bytes left, so that none idles at the end.
        left = list(accumulate(reversed(sizes)))[::-1]
        queue = [
            replace(job, threads=count if alone else max(1, round(count * size / total)))
            for job, size, total in zip(queue, sizes, left, strict=True)
        ]
        if alone and not scheduler:
            results = (encode(self.encoding, job) for job in queue)
        else:
            results = self._from_workers(queue, jobs, scheduler)
        with closing(results):
            self._arrivals = progress.counting(results)
            yield

    def spool(self, recording: Recording) -> Spool:
        key = self._keys[_frames(recording)]
        while key not in self._spools:
            self._spools |= {spool.key: spool for spool in next(self._arrivals)}
        return self._spools[key]

    def count_read(self, recordings: Sequence[Recording]) -> int:
        """Return how many of `recordings` have been read without fault so far."""
        spools = (self._spools.get(self._keys[_frames(recording)]) for recording in recordings)
        return sum(spool is not None and spool.error is None for spool in spools)

    def _jobs(self) -> Iterator[Job]:
        most = min(MAX_BUNDLE, max(1, len(self._to_do) // MIN_JOBS))
        for kind, group in groupby(self._to_do, self._small_kind):
            keys, size = list(group), most if kind else 1
            for bundle in (keys[start : start + size] for start in range(0, len(keys), size)):
                name = hashlib.sha256("".join(bundle).encode()).hexdigest()[:32]
                recordings = {key: self._to_do[key] for key in bundle}
                yield Job(recordings, self._folder / f"{name}.spool", self.encoding.max_faces)

    def _small_kind(self, key: str) -> Kind | None:
        kind = kind_of(self._to_do[key].path)
        return (
            kind
            if kind is Kind.PHOTO or (kind is Kind.LANDMARKS and self._sizes[key] < SMALL_BYTES)
            else None
        )

    def _from_workers(
        self, queue: list[Job], jobs: int | None, scheduler: str | None
    ) -> Generator[list[Spool], None, None]:
        """Yield each job's spools."""
        with closing(
            run_each(partial(encode, self.encoding), queue, jobs, scheduler, isolate=True)
        ) as results:
            for job, result in zip(queue, results, strict=True):
                if not isinstance(result, Crash):
                    yield result
                elif len(job.recordings) > 1:  # find the one that is to blame
                    yield [spool for [spool] in self._from_workers(job.split(), jobs, scheduler)]
                else:
                    self.crashed = True
                    yield [Spool(job.file, key, error=result.cause) for key in job.recordings]


def _frames(recording: Recording) -> _Frames:
    """Return what decides a recording's frames, so that a file that is listed twice is read once."""
    return recording.path, recording.start, recording.end, recording.fps
