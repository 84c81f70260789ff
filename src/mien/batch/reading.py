"""Observing and encoding many recordings on all cores or on a cluster, with a spool for each."""

import hashlib
import pickle
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, groupby
from pathlib import Path

from mien.batch.spool import Spool, read_footer, write_footer
from mien.batch.workers import Crash, cores, run_each
from mien.errors import InputError, MienError
from mien.faces import Observations
from mien.io.manifest import Recording
from mien.io.outputs import whole_file
from mien.pipeline.encoding import Encoder, encode_all
from mien.pipeline.observing import observe
from mien.sources import Kind, excerpt, installation, kind_of, stamp

Progress = Callable[[float], object]  # is told the share of the work that is done, from 0 to 1

MAX_BUNDLE = 32  # photos or small landmark files in one job, which share its fixed costs
MIN_JOBS = 32  # bundles shrink rather than make fewer, so that the workers finish together
SMALL_BYTES = 2**20
_PARSED_ONCE_BYTES = 2**28  # a landmark file up to this size is held in memory for all of its excerpts
_PROGRESS_SECONDS = 0.5
_MOST_RUNNING = 256  # jobs whose progress is looked for

_Frames = tuple[Path, float | None, float | None, float | None]


@dataclass(frozen=True)
class Job:
    """What one worker reads in one go: one recording, or a bundle of small ones."""

    recordings: Mapping[str, Recording]  # by the keys of their spools, with absolute paths
    file: Path  # for those spools
    size: int  # bytes of input
    threads: int = 1

    @property
    def progress_file(self) -> Path:
        """Where the worker notes how far it has got, wherever it runs."""
        return self.file.with_suffix(".progress")


class Batch:
    """The spools of some recordings. A file that is listed twice is read once.

    Parameters
    ----------
    recordings
        In the order in which they will be needed.
    encoder
        What to make of their faces.
    folder
        Where the spools go.
    reuse
        Whether to take sound spools that an earlier run left in `folder`.
    """

    def __init__(self, recordings: Iterable[Recording], encoder: Encoder, folder: Path, reuse: bool) -> None:
        self.crashed = False
        self._encoder, self._folder = encoder, folder
        self._keys: dict[_Frames, str] = {}
        self._to_do: dict[str, Recording] = {}
        self._sizes: dict[str, int] = {}  # bytes
        self._queue: list[Job] = []
        self._arrivals: Iterator[list[Spool]] = iter(())
        self._finished = 0  # jobs
        earlier = (
            [spool for file in folder.glob("[!.]*.spool") for spool in read_footer(file)] if reuse else []
        )
        sound = {spool.key: spool for spool in earlier if spool.error is None}
        self._spools: dict[str, Spool] = {}
        model = stamp(encoder.model) if isinstance(encoder.model, Path) else None
        here, setup = Path.cwd(), hashlib.sha256(pickle.dumps((encoder, model, installation()))).hexdigest()
        for path, start, end, fps in dict.fromkeys(map(_frames, recordings)):
            files = stamp(path)
            key = self._keys[path, start, end, fps] = _digest(setup, str(here / path), start, end, fps, files)
            if key in sound:
                self._spools[key] = sound[key]
            else:
                self._to_do[key] = Recording("", here / path, start=start, end=end, fps=fps)
                self._sizes[key] = 1 + sum(size for size, *_ in files)
        for file in {spool.file for spool in self._spools.values()}:
            with suppress(OSError):
                file.touch()  # so that a cache drops it last

    @contextmanager
    def running(
        self, jobs: int | None, scheduler: str | None, progress: Progress | None, alone: bool = False
    ) -> Iterator[None]:
        """Have workers read ahead during the block. One recording `alone` needs none, even with a neutral."""
        queue, count = list(self._jobs()), 1 if scheduler else cores(jobs)
        # A video gets cores in proportion to its share of the bytes left, so that none idles at the end.
        # Bytes are a rough guide to the work, and a spare thread costs little, so the share is doubled.
        left = list(accumulate(job.size for job in reversed(queue)))[::-1]
        self._queue = [
            replace(job, threads=count if alone else min(count, max(1, round(2 * count * job.size / total))))
            for job, total in zip(queue, left, strict=True)
        ]
        if alone and not scheduler:
            results = (read_job(self._encoder, job) for job in self._queue)
        else:
            results = self._from_workers(self._queue, jobs, scheduler)
        with closing(results), _reporting(self._share_read, progress):
            self._arrivals = results
            yield

    def spool(self, recording: Recording) -> Spool:
        """Return a recording's codes, waiting for the workers if need be."""
        key = self._keys[_frames(recording)]
        while key not in self._spools:
            self._spools |= {spool.key: spool for spool in next(self._arrivals)}
            self._finished += 1
        return self._spools[key]

    def count_read(self, recordings: Iterable[Recording]) -> int:
        """Return how many of `recordings` have been read without fault so far."""
        spools = (self._spools.get(self._keys.get(_frames(recording), "")) for recording in recordings)
        return sum(spool is not None and spool.error is None for spool in spools)

    def _jobs(self) -> Iterator[Job]:
        most = min(MAX_BUNDLE, max(1, len(self._to_do) // MIN_JOBS))
        files: dict[Path | str, list[str]] = defaultdict(list)
        for key, recording in self._to_do.items():
            is_shared = kind_of(recording.path) is Kind.LANDMARKS and self._sizes[key] < _PARSED_ONCE_BYTES
            files[recording.path if is_shared else key].append(key)
        for kind, group in groupby(files.values(), lambda keys: self._small_kind(keys[0])):
            members, size = list(group), most if kind else 1
            for start in range(0, len(members), size):
                yield self._job([key for keys in members[start : start + size] for key in keys])

    def _job(self, keys: Sequence[str]) -> Job:
        file = self._folder / f"{_digest(*keys)}.spool"
        return Job({key: self._to_do[key] for key in keys}, file, sum(self._sizes[key] for key in keys))

    def _small_kind(self, key: str) -> Kind | None:
        kind = kind_of(self._to_do[key].path)
        is_small = kind is Kind.PHOTO or (kind is Kind.LANDMARKS and self._sizes[key] < SMALL_BYTES)
        return kind if is_small else None

    def _from_workers(
        self, queue: list[Job], jobs: int | None, scheduler: str | None
    ) -> Generator[list[Spool], None, None]:
        """Yield each job's spools."""
        read = partial(read_job, self._encoder)
        with closing(run_each(read, queue, jobs, scheduler, isolate=True)) as results:
            for job, result in zip(queue, results, strict=True):
                if not isinstance(result, Crash):
                    yield result
                elif len(job.recordings) > 1:  # find the one that is to blame
                    singles = [self._job([key]) for key in job.recordings]
                    yield [spool for [spool] in self._from_workers(singles, jobs, scheduler)]
                else:
                    self.crashed = True
                    yield [Spool(file=job.file, key=key, error=result.cause) for key in job.recordings]

    def _share_read(self) -> float:
        finished = self._finished
        done = float(sum(job.size for job in self._queue[:finished]))
        for job in self._queue[finished : finished + _MOST_RUNNING]:
            with suppress(OSError, ValueError):  # there is no note yet, or it is being replaced
                done += job.size if job.file.exists() else job.size * float(job.progress_file.read_text())
        return done / max(sum(job.size for job in self._queue), 1)


@contextmanager
def temporary_folder(scheduler: str | None) -> Iterator[Path]:
    """Yield a private folder for spools that need not outlive the block."""
    # Dask's workers see the user's folders, but not this machine's temporary one.
    with tempfile.TemporaryDirectory(prefix=".mien-", dir=Path.cwd() if scheduler else None) as folder:
        yield Path(folder)


@contextmanager
def _reporting(share: Callable[[], float], progress: Progress | None) -> Iterator[None]:
    """Tell `progress` the `share` during the block, from another thread, and that all is done at its end."""
    if progress is None:
        yield
        return
    finished = threading.Event()

    def report() -> None:
        while not finished.wait(_PROGRESS_SECONDS):
            progress(share())

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
    progress(1.0)


def _frames(recording: Recording) -> _Frames:
    """Return what decides a recording's frames."""
    return recording.path, recording.start, recording.end, recording.fps


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


# What follows runs in a worker.


def read_job(encoder: Encoder, job: Job) -> list[Spool]:
    """Observe and encode the job's recordings, and write their spools.

    A fault of a recording's goes in its spool. Any other, such as a full disk, is raised.
    """
    if not job.file.parent.is_dir():
        raise MienError(f"a worker cannot see {job.file.parent}. Workers must share the output's folder.")
    spools = [Spool(file=job.file, key=key) for key in job.recordings]
    with whole_file(job.file) as draft, draft.open("wb") as file:
        for spool in spools:
            spool.writer = file
        paths = [recording.path for recording in job.recordings.values()]
        encode_all(zip(spools, _streams(job, encoder), paths, strict=True), encoder)
        write_footer(spools, file)
    for spool in spools:
        spool.writer = None
    job.progress_file.unlink(missing_ok=True)
    return spools


def _streams(job: Job, encoder: Encoder) -> Iterator[Iterator[Observations]]:
    """Yield the observations of each of the job's recordings."""
    for path, group in groupby(job.recordings.values(), lambda recording: recording.path):
        recordings, kind = list(group), kind_of(path)
        if len(recordings) > 1:
            whole = cache(partial(_parse_whole, path))
            yield from (_excerpt_of(whole, recording) for recording in recordings)
            continue
        parts = observe(recordings[0], encoder.max_faces, job.threads)
        if kind is Kind.VIDEO:
            yield _noting_progress(parts, recordings[0], job.progress_file)
        else:
            yield _read_ahead(parts) if kind is Kind.LANDMARKS and job.threads > 1 else parts


def _parse_whole(path: Path) -> tuple[list[Observations], InputError | None]:
    parts: list[Observations] = []
    try:
        parts.extend(observe(Recording.from_path(path)))
    except InputError as error:
        return parts, error
    return parts, None


def _excerpt_of(
    whole: Callable[[], tuple[list[Observations], InputError | None]], recording: Recording
) -> Iterator[Observations]:
    parts, damage = whole()
    own = list(filter(len, excerpt(iter(parts), recording)))
    yield from own
    if damage or not own:
        raise damage or InputError(recording.path, "it has no frames between its start and end.")


def _read_ahead(parts: Iterator[Observations]) -> Iterator[Observations]:
    """Yield `parts`, each of which is parsed on another thread while the one before is encoded."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = pool.submit(next, parts, None)
            yield part


def _noting_progress(parts: Iterator[Observations], video: Recording, file: Path) -> Iterator[Observations]:
    """Yield `parts`, and now and then write to `file` the share of the `video` that they have covered."""
    from mien.io.video.reading import duration

    start, end, due = video.start or 0, video.end, time.monotonic() + _PROGRESS_SECONDS
    for part in parts:
        if time.monotonic() > due:
            end, due = end or duration(video.path), time.monotonic() + _PROGRESS_SECONDS
            if end and end > start:
                with suppress(OSError):  # if the disk is full, writing the spool will say so
                    file.write_text(f"{min((part.times[-1] - start) / (end - start), 1)}")
        yield part
