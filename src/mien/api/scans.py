"""The verbs that fit scans: register and match, and transfer's part for scans."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mien.api.scan_inputs import (
    Scans,
    is_mesh,
    meshes_in,
    names_of,
    open_each,
    saved_in,
    scans_in,
    source_of,
)
from mien.arrays import Floats
from mien.batch.reading import Progress
from mien.batch.workers import Crash, run_each
from mien.errors import InputError, OnProblem, UsageError, warn_of_problem
from mien.io.meshes import WRITTEN_SUFFIXES, read_mesh
from mien.io.outputs import PathLike, check_suffix, claim
from mien.io.table_writing import write_dataframe
from mien.mesh.surface import Mesh, flipped
from mien.models.scan_model import face_model
from mien.scans.fitting import preset_named
from mien.scans.folder import QUALITY, OutputFolder, Registrations, names_for
from mien.scans.landmarks import (
    Points,
    UserLandmarks,
    landmarks_for,
)
from mien.scans.registration import (
    Scan,
    is_saved,
    load_tessellation,
    open_registration,
    register_mesh,
)
from mien.scans.result import SUFFIX, Registration, check_one_template
from mien.scans.template import load_template
from mien.scans.tessellation import Tessellation
from mien.scans.tracking import FaceTracker

if TYPE_CHECKING:
    from pandas import DataFrame


def register(
    scans: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    landmarks: "Points | None" = None,
    template: PathLike | None = None,
    preset: str = "default",
    sequence: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_problem: OnProblem = warn_of_problem,
    progress: Progress | None = None,
) -> Registration | Registrations:
    """Fit mien's template to the face in each scan, whatever its unit and orientation.

    Parameters
    ----------
    scans
        A mesh or a point cloud, a folder to search, or a list of these.
    output
        A folder for each scan's files, `quality.csv` and `aligned.npz`.
    landmarks
        Your own points, to start from in place of the detector: a file, a mapping from names to positions,
        or an array of 5 or 68 points. For several scans, a folder with a file named for each.
    template
        A mesh of a face, whose tessellation the results then have.
    preset
        "default", or "paper" for the fit as published.
    sequence
        Whether the scans are the frames of one recording. Each then starts from the one before, and all
        share one identity.
    jobs, scheduler
        The number of cores to use, or the address of a Dask scheduler.
    overwrite
        Whether to replace files that are not earlier results for the same scans.
    on_problem
        A function that is given the error of each scan that fails. By default, each gives a warning.
    progress
        A function that is told the share of the work that is done.

    Returns
    -------
    Registration or Registrations
        One file gives its registration, or raises `InputError`. A folder or a list gives a sequence of
        those that could be fitted, with their `quality` and the `failures` of the others.

    Examples
    --------
    >>> fit = mien.register(mien.sample_scan("face.ply"))
    >>> fit.vertices.shape, fit.quality["upper_lip_distance"] < 0.5
    ((12134, 3), True)
    """
    is_one = isinstance(scans, str | os.PathLike) and not Path(scans).is_dir()
    paths = meshes_in(scans, output)
    folder = None if output is None else OutputFolder(Path(output).absolute())
    given = _landmarks_option(landmarks, len(paths))
    if sequence and (landmarks is not None or preset != "default"):
        raise UsageError("a sequence is followed with the default preset, and takes no landmarks.")
    task = _RegisterTask(folder, preset, None if template is None else Path(template).absolute(), given)
    named = dict(zip(names_for(paths), (path.absolute() for path in paths), strict=True))
    template_hash = (task.tessellation or load_template(preset_named(preset).template)).hash
    fits: dict[str, Registration | Path] = {}
    failures: dict[str, InputError] = {}
    with ExitStack() as stack:
        if folder is not None:
            folder.check(named, template_hash, overwrite)
            outputs = [*(file for name in named for file in folder.files(name)), *folder.summaries()]
            note = stack.enter_context(
                claim(outputs, [*paths, template, given], overwrite=overwrite, folder=folder.path)
            )
        items = list(named.items())
        results = (
            task.in_sequence(items)
            if sequence
            else stack.enter_context(closing(run_each(task, items, jobs, scheduler)))
        )
        for done, (name, path, result) in enumerate(zip(named, paths, results, strict=True), start=1):
            if isinstance(result, InputError | Crash):
                failures[name] = InputError(named[name] if folder else path, result.cause)
                if not is_one:
                    on_problem(failures[name])
            else:
                fits[name] = result if isinstance(result, Path) else replace(result, source=os.fspath(path))
            for file, _ in folder.files(name) if folder else ():
                note(file)
            if progress:
                progress(done / len(paths))
        if folder is not None and (fits or not (folder.path / QUALITY).exists()):
            folder.summarise(failures)
    if is_one and failures:
        raise next(iter(failures.values()))
    registered = Registrations(fits, failures)
    return registered[0] if is_one else registered


def _landmarks_option(landmarks: "Points | None", scans: int) -> Path | UserLandmarks | None:
    if landmarks is None:
        return None
    given = (
        Path(landmarks).absolute()
        if isinstance(landmarks, str | os.PathLike)
        else UserLandmarks.from_any(landmarks)
    )
    if scans > 1 and not (isinstance(given, Path) and given.is_dir()):
        raise UsageError("one set of landmarks can serve one scan. For several, give a folder.")
    return given


@dataclass(frozen=True)
class _RegisterTask:
    """Registers one named scan, in a worker. It returns the saved file, or the fit, or why that failed."""

    folder: OutputFolder | None
    preset: str
    template: Path | None
    landmarks: Path | UserLandmarks | None

    @property
    def tessellation(self) -> Tessellation | None:
        preset_named(self.preset)
        return None if self.template is None else load_tessellation(self.template, self.preset)

    def __call__(
        self, item: tuple[str, Path], tracker: FaceTracker | None = None
    ) -> Registration | Path | InputError:
        (name, path), given = item, self.landmarks
        try:
            mesh = read_mesh(path)
            if isinstance(given, Path):
                given = UserLandmarks.from_any(landmarks_for(path, given) if given.is_dir() else given)
            if tracker is None:
                scan = register_mesh(mesh, str(path), preset_named(self.preset), given, self.tessellation)
            else:
                scan = tracker.fit(mesh, str(path)).finished(self.tessellation)
        except InputError as error:
            return error if error.path == str(path) else InputError(path, str(error))
        return scan.registration if self.folder is None else self.folder.write(name, scan)

    def in_sequence(self, items: Iterable[tuple[str, Path]]) -> Iterator[Registration | Path | InputError]:
        return map(partial(self, tracker=FaceTracker()), items)


def match(
    probes: Scans,
    gallery: Scans,
    *,
    top: int | None = None,
    output: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> "DataFrame":
    """Rank the faces of a gallery by their likeness to each probe, whatever the expression.

    Parameters
    ----------
    probes
        Scans, registrations, or folders of either.
    gallery
        A folder that `mien.register` wrote, or registrations.
    top
        How many faces to list for each probe. By default, all of them.
    output
        A .csv or .parquet file for the table.
    jobs, scheduler, overwrite, progress
        As for `mien.register`.

    Returns
    -------
    pandas.DataFrame
        The columns are probe, rank, match, distance and error. A probe that fails has one row.

    Examples
    --------
    >>> gallery = [mien.register(mien.sample_scan(f"person{i}.ply", person=i)) for i in (1, 2)]
    >>> mien.match(mien.sample_scan("probe.ply", person=2, smile=0.8), gallery).match[0]
    'person2'
    """
    import pandas as pd

    if top is not None and top < 1:
        raise UsageError(f"top must be at least 1, not {top}.")
    if output is not None:
        check_suffix(output, (".csv", ".parquet"))
    scans, rows = scans_in(probes), list[tuple[object, ...]]()
    with claim([(output, "matches")], scans, overwrite=overwrite):
        names, signatures, templates = _read_gallery(gallery)
        for scan, probe in zip(scans, open_each(scans, jobs, scheduler, progress), strict=True):
            if isinstance(probe, InputError):
                rows.append((source_of(scan), None, None, np.nan, probe.cause))
                continue
            if not is_mesh(scan):
                check_one_template(templates | {source_of(scan): probe.template})
            distances = np.linalg.norm(signatures - _signature(probe), axis=1)
            ranked = enumerate(np.argsort(distances, kind="stable")[:top], start=1)
            rows += [(source_of(scan), rank, names[i], float(distances[i]), None) for rank, i in ranked]
        table = pd.DataFrame(rows, columns=["probe", "rank", "match", "distance", "error"])
        table = table.astype({"rank": "Int64", "match": "str", "error": "str"})
        # A run that read nothing replaces nothing.
        if output is not None and (table["error"].isna().any() or not Path(output).exists()):
            write_dataframe(output, table)
    return table


def _read_gallery(gallery: Scans) -> tuple[list[str], Floats, dict[str, str]]:
    """Return the faces' names, their signatures, and the template of the first."""
    is_path = isinstance(gallery, str | os.PathLike)
    if isinstance(gallery, str | os.PathLike) and not is_saved(gallery) and not saved_in(Path(gallery)):
        raise InputError(gallery, "holds no registered scans. Make a gallery with `mien register`.")
    scans = [scan for scan in scans_in(gallery) if not (is_path and is_mesh(scan))]
    signatures, templates = [], {}
    for fit in map(open_registration, scans):
        templates[fit.source] = fit.template
        signatures.append(_signature(fit))
    check_one_template(templates)
    return names_of(scans), np.array(signatures), dict([next(iter(templates.items()))])


def _signature(fit: Registration) -> Floats:
    model = face_model()
    return np.asarray(model.signatures(model.encode(fit.control_points[None]))[0])


def transfer_scan(
    source: Scan,
    target: Scan,
    output: PathLike | None = None,
    *,
    neutral: Scan | None = None,
    strength: float = 1.0,
) -> Registration:
    """Return `target` with the expression of `source`, times `strength`, in place of its own.

    A strength of 0 makes the target neutral. With the source's `neutral`, the measured movement is carried
    over; without it, the model's reading of it. Either way it is adapted to the target's face.
    """
    if output is not None:
        check_suffix(output, [*WRITTEN_SUFFIXES, SUFFIX])
    fit, template = open_registration(target), load_template()
    moving = fit if source == target else open_registration(source)
    resting = None if neutral is None else open_registration(neutral).control_points
    control_points = face_model().transfer(moving.control_points, fit.control_points, resting, strength)
    vertices = template.matrix @ control_points
    if fit.template != template.hash:
        vertices = Tessellation.from_mesh(
            Mesh(fit.vertices, fit.triangles), fit.control_points, template
        ).carry(vertices)
    result = replace(
        fit,
        vertices=vertices,
        control_points=control_points,
        landmarks=template.landmark_matrix @ control_points,
        distances=np.full(len(vertices), np.nan),  # it now lies on no scan
        flipped=int(flipped(fit.vertices, vertices, fit.triangles).sum()),
    )
    if output is not None:
        result.write(output)
    return result
