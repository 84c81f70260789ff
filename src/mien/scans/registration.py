"""Registers a scan: finds the face, fits the template, and checks the fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from os import PathLike, fspath
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from mien.errors import InputError, UsageError, reading
from mien.io.meshes import read_mesh
from mien.mesh.clouds import triangulate
from mien.mesh.nearest import SurfaceTree
from mien.mesh.surface import Mesh
from mien.scans.fitting import PRESETS, Preset, fit, preset_named
from mien.scans.quality import fault, folds_of, surface_distances
from mien.scans.result import SUFFIX, Registration
from mien.scans.start import Start, face_part, start_from
from mien.scans.template import Template, load_template
from mien.scans.tessellation import Tessellation

__all__ = ["Registration", "register"]

Pathlike = str | PathLike[str]

_FEWEST_TRIANGLES = 100
_ATTEMPTS = 4  # sightings of a face that get a fit before the scan is given up
_FARTHEST = 1e30  # a coordinate beyond this marks a missing point, as NaN does
# The solves are too small to share. On a busy machine, threads that wait for each other are far slower.
_BLAS = ThreadpoolController().select(user_api="blas")


def register(
    scan: Pathlike,
    *,
    landmarks: ArrayLike | Pathlike | None = None,
    template: Pathlike | None = None,
    preset: str = "default",
) -> Registration:
    """Fit mien's template to the face in a scan of any unit and orientation.

    `landmarks`, an array or a file, replace the detector: 68 × 3 in iBUG order with NaN for those not known,
    or 5 × 3 for the inner eye corners, the nose tip and the mouth corners, the subject's right first.
    `template` is a mesh of a face, whose tessellation the result then has. `preset` is "default" or "paper".
    Raises `InputError` if there is no face, or if the fit went wrong.
    """
    settings = preset_named(preset)
    tessellation = None if template is None else load_tessellation(template, preset)
    start = given_start(landmarks, load_template(settings.template))
    return register_mesh(read_mesh(scan), fspath(scan), settings, start, tessellation)


def open_scan(scan: Pathlike | Registration) -> Registration:
    """Return the registration, on the default base mesh, of a scan or of a file that `register` wrote."""
    if not isinstance(scan, Registration):
        saved = Path(scan).suffix.lower() == SUFFIX
        scan = replace(Registration.load(scan), source=fspath(scan)) if saved else register(scan)
    default = load_template()
    if scan.base_mesh != default.hash or scan.control_points.shape != default.control_points.shape:
        cause = f"was fitted with base mesh {scan.base_mesh}, and this needs the default, {default.hash}."
        raise InputError(scan.source, f"{cause} Register the scan again.")
    return scan


def register_mesh(
    scan: Mesh,
    source: str,
    preset: Preset = PRESETS["default"],
    start: Start | None = None,
    tessellation: Tessellation | None = None,
) -> Registration:
    """Register a mesh or a point cloud that is already in memory. `source` names it in errors."""
    with _BLAS.limit(limits=1):
        scan, template = surface_of(scan, source), load_template(preset.template)
        failures = []
        for each in _starts(scan, template) if start is None else [start]:
            try:
                return _attempt(scan, source, template, preset, each, tessellation)
            except InputError as error:
                failures.append(error)
    raise failures[0] if failures else InputError(source, "found no face in the scan, from any direction.")


def load_tessellation(path: Pathlike, preset: str) -> Tessellation:
    """Return a lab's own template, which is registered once for as long as its file stays the same."""
    with reading(path):
        state = Path(path).stat()
    return _tessellation(fspath(path), preset, (state.st_ino, state.st_size, state.st_ctime_ns))


@lru_cache(maxsize=2)
def _tessellation(path: str, preset: str, _state: tuple[int, ...]) -> Tessellation:
    mesh = read_mesh(path, paint=False)
    if not mesh.triangles.size or not np.isfinite(mesh.vertices).all():
        raise InputError(path, "cannot be a template, which needs triangles and finite vertices.")
    fitted = register_mesh(mesh, path, PRESETS[preset])
    return Tessellation.of(mesh, fitted.control_points, load_template(PRESETS[preset].template))


def given_start(landmarks: ArrayLike | Pathlike | None, template: Template) -> Start | None:
    """Return the start that a user's `landmarks` give, if there are any."""
    if landmarks is None:
        return None
    if not isinstance(landmarks, str | PathLike):
        return start_from(np.asarray(landmarks, float), template)
    from mien.scans.given import read_points

    try:
        return start_from(read_points(Path(landmarks)), template)
    except UsageError as error:
        raise InputError(landmarks, str(error)) from error


def surface_of(scan: Mesh, source: str) -> Mesh:
    """Return `scan` with triangles, and without vertices that are missing or unused."""
    keep = np.abs(scan.vertices).max(axis=1) < _FARTHEST
    if scan.triangles.size:
        scan = scan.select(keep & (np.bincount(scan.triangles.ravel(), minlength=len(keep)) > 0))
    elif keep.sum() > _FEWEST_TRIANGLES:
        scan = triangulate(scan.select(keep))
    if len(scan.triangles) < _FEWEST_TRIANGLES or not np.ptp(scan.vertices, axis=0).all():
        raise InputError(source, "has too little surface to hold a face.")
    return scan


def _starts(scan: Mesh, template: Template) -> Iterator[Start]:
    from mien.scans.finding import find_starts  # given landmarks need no detector

    return islice(find_starts(scan, template), _ATTEMPTS)


def _attempt(
    scan: Mesh,
    source: str,
    template: Template,
    preset: Preset,
    start: Start,
    tessellation: Tessellation | None,
) -> Registration:
    face = face_part(scan, start.to_working)
    if len(face.triangles) < _FEWEST_TRIANGLES:
        raise InputError(source, "has next to no surface where its landmarks are.")
    control, tree = fit(template, face, start.guides, preset), SurfaceTree(face.vertices, face.triangles)
    mesh, vertices = Mesh(template.vertices, template.triangles), template.matrix @ control
    distances, folds = surface_distances(tree, vertices), folds_of(mesh, vertices)
    if reason := fault(template, control, distances, folds):
        raise InputError(source, f"the fit failed: {reason}.")
    if tessellation is not None:
        mesh, vertices = tessellation.mesh, tessellation.settle(tessellation.carry(vertices), tree)
        distances, folds = surface_distances(tree, vertices), folds_of(mesh, vertices)
    back = start.to_working.inverse()
    return Registration(
        source=source,
        template=(tessellation or template).hash,
        base_mesh=template.hash,
        vertices=back(vertices),
        triangles=mesh.triangles.copy(),
        control_points=back(control),
        landmarks=back(template.landmark_matrix @ control),
        mirror=(tessellation or template).mirror.copy(),
        distances=distances * back.scale,
        flipped=int(folds.sum()),
    )
