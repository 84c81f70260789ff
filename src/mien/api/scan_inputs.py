"""What the verbs for scans take: paths, folders and registrations, listed and then opened on the workers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mien.batch.reading import Progress
from mien.batch.workers import run_each
from mien.errors import InputError, MienError, OnProblem, UsageError
from mien.io.outputs import PathLike, result_kind
from mien.scans.folder import Registrations, names_for
from mien.scans.registration import (
    Scan,
    is_saved,
    open_registration,
)
from mien.scans.result import SUFFIX, Registration
from mien.sources import Kind, files_in, kind_of

Scans: TypeAlias = Scan | Iterable[Scan]


def one_scan(scan: object) -> Scan:
    if not isinstance(scan, str | os.PathLike | Registration):
        raise UsageError(f"expected the path of a scan, or a registration, but got {type(scan).__name__}.")
    return scan


def listed(scans: object) -> list[Path | Registration]:
    if isinstance(scans, Registrations):
        return list(scans.fits.values())
    is_many = (
        isinstance(scans, Iterable)
        and not isinstance(scans, str | bytes | np.ndarray)
        and not hasattr(scans, "columns")
    )
    items = map(one_scan, scans if is_many and isinstance(scans, Iterable) else [scans])
    return [item if isinstance(item, Registration) else Path(item) for item in items]


def meshes_in(scans: object, output: PathLike | None) -> list[Path]:
    """Return the named files, and the meshes in or below the named folders but not in `output`, each once."""
    meshes: dict[Path, Path] = {}
    for path in listed(scans):
        if isinstance(path, Registration):
            raise UsageError(f"{path.source} is registered already. register takes the paths of scans.")
        found = (
            [file for file in files_in(path, recursive=True) if kind_of(file) is Kind.SCAN]
            if path.is_dir()
            else [path]
        )
        if output is not None and path.is_dir() and not path.resolve().is_relative_to(Path(output).resolve()):
            found = [file for file in found if not file.resolve().is_relative_to(Path(output).resolve())]
        meshes |= {file.resolve(): file for file in found}
    if not meshes:
        raise MienError("found no scan.")
    return list(meshes.values())


def scans_in(scans: object) -> list[Path | Registration]:
    """Return `scans`, with each folder replaced by its saved registrations or, if it has none, its meshes."""
    found: list[Path | Registration] = []
    for scan in listed(scans):
        found += (
            (saved_in(scan) or meshes_in(scan, None)) if isinstance(scan, Path) and scan.is_dir() else [scan]
        )
    if not found:
        raise MienError("found no scan.")
    return found


def saved_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob(f"[!.]*{SUFFIX}")) if result_kind(file) != "model"]


def is_mesh(scan: Path | Registration) -> bool:
    return isinstance(scan, Path) and not is_saved(scan)


def source_of(scan: Path | Registration) -> str:
    return scan.source if isinstance(scan, Registration) else str(scan)


def names_of(scans: Sequence[Path | Registration]) -> list[str]:
    return names_for([Path(source_of(scan)) for scan in scans])


def try_to_open(scan: Path | Registration) -> Registration | InputError:
    try:
        return open_registration(scan)
    except InputError as error:
        return error


def open_each(
    scans: Sequence[Path | Registration], jobs: int | None, scheduler: str | None, progress: Progress | None
) -> Iterator[Registration | InputError]:
    """Yield the registration or the error of each scan. Those that are not yet fitted go to the workers."""
    meshes = [Path(source_of(scan)).absolute() for scan in scans if is_mesh(scan)]
    with closing(run_each(try_to_open, meshes, jobs, scheduler)) as results:
        for done, scan in enumerate(scans, start=1):
            result = next(results) if is_mesh(scan) else try_to_open(scan)
            if progress:
                progress(done / len(scans))
            yield result if isinstance(result, Registration) else InputError(source_of(scan), result.cause)


def successes(
    fits: Iterable[Registration | InputError], rows: list[int], on_problem: OnProblem
) -> Iterator[Registration]:
    """Yield the registrations among `fits`, and add the index of each to `rows`."""
    for row, fit in enumerate(fits):
        if isinstance(fit, InputError):
            on_problem(fit)
        else:
            rows.append(row)
            yield fit
