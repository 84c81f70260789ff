"""What one worker reads in one go."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from mien.errors import InputError, MienError
from mien.faces import Observations
from mien.io.manifest import Recording
from mien.sources import Kind, kind_of, observe
from mien.study.progress import Meter


@dataclass(frozen=True)
class Damage:
    """Why a recording has no more rows."""

    cause: str
    is_other_text: bool = False  # whether it is just that a sound file holds no landmarks


Stream = Iterable[Observations | Damage]  # of one recording; damage comes last


@dataclass(frozen=True)
class Job:
    """One recording, or a bundle of small ones."""

    recordings: Mapping[str, Recording]  # by the keys of their spools, with absolute paths
    file: Path  # for those spools
    max_faces: int | None
    threads: int = 1

    def split(self) -> "list[Job]":
        """Return a job for each recording."""
        return [
            replace(self, recordings={key: recording}, file=self.file.with_stem(key))
            for key, recording in self.recordings.items()
        ]

    def stream(self, recording: Recording) -> Stream:
        """Yield what one of the job's recordings holds."""
        meter = Meter(recording, self.file)
        parts = observe(recording, self.max_faces, self.threads)
        if self.threads > 1 and kind_of(recording.path) is Kind.LANDMARKS:
            parts = _read_ahead(parts)
        try:
            for part in parts:
                meter.reached(part.times[-1])
                yield part
        except InputError as error:
            from mien.io.landmarks import NoLandmarks  # photos and video need none of the rest

            if Path(error.path) == recording.path:
                yield Damage(error.cause, isinstance(error, NoLandmarks))
            else:
                yield Damage(f"{Path(error.path).name}: {error.cause}")
        except MienError:
            raise
        except Exception as error:  # a file that trips a reader in some unforeseen way fails alone
            yield Damage(f"reading it failed with {error!r}.")


def _read_ahead(parts: Iterator[Observations]) -> Iterator[Observations]:
    """Yield `parts`, each of which is parsed on another thread while the one before is encoded."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = pool.submit(next, parts, None)
            yield part
