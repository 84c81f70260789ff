"""Fits the subdivision surface to a scan (Mpiperis et al., section 2), in the working frame."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mien.arrays import Floats
from mien.errors import UsageError
from mien.mesh.elastic import edge_differences, solve_pulls, unfold
from mien.mesh.nearest import SurfaceTree
from mien.mesh.normals import vertex_normals
from mien.mesh.similarity import fit_similarity
from mien.mesh.surface import Mesh, weld
from mien.scans.counterparts import PolarMap, nearest_counterparts
from mien.scans.prior import fit_prior
from mien.scans.start import Guides
from mien.scans.template import Template

_NOSE_TIP = 30  # in iBUG order
_DETAIL = 1.2  # mm; finer detail of a scan is averaged away
_SLIDING = 0.002  # what a point-to-plane distance still counts sideways


@dataclass(frozen=True)
class Preset:
    """Which terms a fit uses. Weights are relative to the nearest-point term, summed over the face in mm²."""

    template: str
    stiffness: tuple[float, ...]  # the elastic term's weight in each iteration
    step: float  # the paper's η
    polar: float  # the geodesic-polar term's weight at first; it fades with the stiffness
    guides: float  # the landmarks' weight
    to_plane: bool  # distances are to the scan's tangent plane, so the surface can slide
    rejects: bool  # counterparts on a border, facing another way or far off do not count; folds are undone
    prior: bool  # the elastic term holds on to the fitted face model, not to the average face


PRESETS = {
    "default": Preset("default", (10, 3, 3), 0.9, 0, 1, to_plane=True, rejects=True, prior=True),
    "paper": Preset(
        "paper", (*np.geomspace(1000, 10, 10),), 0.7, 0.1, 0, to_plane=False, rejects=False, prior=False
    ),
}


def preset_named(name: str) -> Preset:
    """Return one of the `PRESETS`."""
    if name not in PRESETS:
        raise UsageError(f"there is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]


def fit(template: Template, face: Mesh, guides: Guides, preset: Preset) -> Floats:
    """Return the control points of the fit."""
    face = weld(face, _DETAIL)
    scan = SurfaceTree(face.vertices, face.triangles)
    rest = control = fit_prior(template, scan, guides) if preset.prior else template.control_points
    # The vertices of the level before the last are samples enough: about a quarter of them all.
    count = int(template.triangles[::4, 0].max()) + 1
    areas = template.areas_of_first(count)
    edges = edge_differences(template.base_triangles, len(control))
    rows = sparse.vstack([template.matrix[:count], guides.rows, edges], format="csr")
    tip = template.landmark_matrix[[_NOSE_TIP]]
    polar = PolarMap(face, scan.project(tip @ rest)[0]) if preset.polar else None

    for stiffness in preset.stiffness:
        vertices = template.matrix @ control
        normals = vertex_normals(vertices, template.triangles)[:count]
        surface, offsets = _nearest_term(scan, vertices[:count], normals, stiffness, preset)
        if polar is not None:
            ways, paired = polar.offsets(Mesh(vertices, template.triangles), (tip @ control)[0])
            weights = paired[:count] * preset.polar * stiffness / preset.stiffness[0]
            surface, offsets = _both(surface, offsets, weights, ways[:count])
        misfits = guides.positions - guides.rows @ control
        trust = preset.guides * guides.trust(misfits)
        pulls = [
            surface * areas[:, None, None],
            np.eye(3) * (trust[:, None] / guides.spreads**2)[:, None],
            np.broadcast_to(stiffness * np.eye(3), (edges.shape[0], 3, 3)),
        ]
        ways = np.concatenate([offsets, misfits, edges @ (rest - control)])
        control = control + preset.step * solve_pulls(rows, np.concatenate(pulls), ways)
    if preset.rejects:
        average = fit_similarity(template.control_points, control)(template.control_points)
        return unfold(average, control, edges, template.matrix, template.triangles)
    return control


def _nearest_term(
    scan: SurfaceTree, points: Floats, normals: Floats, stiffness: float, preset: Preset
) -> tuple[Floats, Floats]:
    """Return the 3 × 3 weight and the offset with which the scan pulls on each point."""
    found = nearest_counterparts(scan, points, normals)
    weights: Floats = np.ones(len(points))
    if preset.rejects:
        tolerance = 1.5 * stiffness**0.25  # mm; it narrows as the surface softens and comes near
        weights = found.trust(tolerance) + 1e-6
    if preset.to_plane:
        return weights[:, None, None] * (
            normals[:, :, None] * normals[:, None] + _SLIDING * np.eye(3)
        ), found.offsets
    return weights[:, None, None] * np.eye(3), found.offsets


def _both(stiffness: Floats, offsets: Floats, weights: Floats, others: Floats) -> tuple[Floats, Floats]:
    """Return the one pull that equals a pull with 3 × 3 `stiffness` and another with plain `weights`."""
    total = stiffness + weights[:, None, None] * np.eye(3)
    forces = stiffness @ offsets[..., None] + (weights[:, None] * others)[..., None]
    return total, np.linalg.solve(total, forces)[..., 0]
