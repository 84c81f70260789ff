"""Reading one recording into its spool. This is the slow step, and what a worker does."""

import hashlib
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import mien
from mien.errors import InputError, MienError
from mien.faces import Layout, Observations
from mien.io.atomic import whole_file
from mien.io.landmarks import NoLandmarks
from mien.io.manifest import Recording
from mien.models.default import default_model
from mien.models.model import Model
from mien.sources import observe, stamp
from mien.study.inputs import PathLike
from mien.study.progress import Meter
from mien.study.spool import Records, Spool, to_records

ENCODED_AT_ONCE = 256  # rows; few enough to stay in the processor's cache


@dataclass(frozen=True)
class Encoding:
    """All that decides what a spool holds, other than the recording."""

    model: Path | Model | None
    max_faces: int | None
    landmarks: bool  # whether to keep them
    shapes: bool  # whether to sample them for a report

    @classmethod
    def of(
        cls,
        model: Model | PathLike | None,
        max_faces: int | None,
        landmarks: bool = False,
        shapes: bool = False,
    ) -> Self:
        """Name a model's file so that a worker in another folder finds it."""
        portable = Path(model).absolute() if isinstance(model, str | os.PathLike) else model
        return cls(portable, max_faces, landmarks, shapes)

    @property
    def custom(self) -> Model | None:
        """The user's own model, if there is one."""
        return _load(self.model, stamp(self.model)) if isinstance(self.model, Path) else self.model

    def model_for(self, layout: Layout) -> Model:
        """Return the model that reads `layout`."""
        model = self.custom or default_model(layout)
        if model.layout != layout:
            name = self.model.name if isinstance(self.model, Path) else model.name
            raise MienError(f"found {layout.size} landmarks, but {name} was trained on the {model.layout}.")
        return model

    def key(self, recording: Recording, files: object) -> str:
        """Return a name that changes with any of the `files`, the options, the model or mien itself."""
        facts = (self._fingerprint, str(recording.path), recording.start, recording.end, recording.fps, files)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    @cached_property
    def _fingerprint(self) -> str:
        model = stamp(self.model) if isinstance(self.model, Path) else pickle.dumps(self.model)
        home = Path(mien.__file__).parent  # every install writes these afresh
        release = [
            (file.name, file.stat().st_mtime_ns)
            for file in [home / "__init__.py", *sorted(home.glob("data/*"))]
        ]
        facts = (model, release, self.max_faces, self.landmarks, self.shapes)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


@lru_cache(maxsize=1)
def _load(path: Path, version: object) -> Model:
    from mien.models.loading import load_model

    return load_model(path)


@dataclass(frozen=True)
class Job:
    """One recording to encode."""

    recording: Recording  # with an absolute path
    spool: Path
    threads: int


def encode(encoding: Encoding, job: Job) -> Spool:
    """Write the job's spool. A fault of the recording's goes in the spool; a full disk is raised."""
    if not job.spool.parent.is_dir():
        raise MienError(f"a worker cannot see {job.spool.parent}. Workers must share the output's folder.")
    spool = Spool(job.spool)
    with whole_file(job.spool) as draft, draft.open("wb") as file:
        try:
            for rows, layout in _encoded(encoding, job):
                spool.append(rows, layout, file)
        except InputError as error:
            is_whole_input = Path(error.path) == job.recording.path
            spool.error = error.cause if is_whole_input else f"{Path(error.path).name}: {error.cause}"
            spool.is_other_text = is_whole_input and isinstance(error, NoLandmarks)
        spool.finish(file)
    return spool


def shapes_path(spool: Path) -> Path:
    """Return where the report's sample of a recording's shapes is kept."""
    return spool.with_suffix(".shapes")


def _encoded(encoding: Encoding, job: Job) -> Iterator[tuple[Records, Layout]]:
    parts = _in_batches(_observed(encoding, job))
    for part in _sampling_shapes(parts, shapes_path(job.spool)) if encoding.shapes else parts:
        try:
            codes = encoding.model_for(part.layout).encode(part.landmarks[part.found])
        except MienError as error:
            raise InputError(job.recording.path, str(error)) from error
        yield to_records(part, codes, encoding.landmarks), part.layout


def _observed(encoding: Encoding, job: Job) -> Iterator[Observations]:
    with Meter(job.recording, job.spool) as meter:
        for part in _blaming_the_file(observe(job.recording, encoding.max_faces, job.threads), job.recording):
            meter.reached(part.times[-1])
            yield part


def _blaming_the_file(parts: Iterator[Observations], recording: Recording) -> Iterator[Observations]:
    """Let a file that trips a reader in some unforeseen way fail alone, rather than end the study."""
    try:
        yield from parts
    except MienError:
        raise
    except Exception as error:
        raise InputError(recording.path, f"reading it failed with {error!r}.") from error


def _in_batches(parts: Iterator[Observations]) -> Iterator[Observations]:
    """Regroup rows into batches of one size, so that no rounding depends on how a reader splits them."""
    waiting: list[Observations] = []
    try:
        for part in parts:
            waiting.append(part)
            if sum(map(len, waiting)) >= ENCODED_AT_ONCE:
                rows = Observations.join(waiting) if len(waiting) > 1 else part
                whole = len(rows) - len(rows) % ENCODED_AT_ONCE
                waiting = [rows[whole:]] if whole < len(rows) else []
                yield from (
                    rows[start : start + ENCODED_AT_ONCE] for start in range(0, whole, ENCODED_AT_ONCE)
                )
    except InputError:
        yield from [Observations.join(waiting)] if waiting else []
        raise
    yield from [Observations.join(waiting)] if waiting else []


def _sampling_shapes(parts: Iterator[Observations], path: Path) -> Iterator[Observations]:
    from mien.report.shapes import ShapeSampler

    sampler = ShapeSampler()
    try:
        for part in parts:
            sampler.add(part)
            yield part
    finally:
        if shapes := sampler.shapes():
            shapes.save(path)
