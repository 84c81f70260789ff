"""How well a fit lies on its scan, and whether to believe it. Lengths are mm in the working frame."""

from functools import cache

import numpy as np

from mien.arrays import Flags, Floats
from mien.mesh.nearest import SurfaceTree
from mien.mesh.similarity import fit_similarity
from mien.mesh.surface import Mesh, flipped
from mien.scans.counterparts import nearest_counterparts
from mien.scans.template import Template

_REACH = 5.0  # a surface further off is something else, such as hair
_LEAST_COVERAGE = 0.5
_LEAST_FEATURE_COVERAGE = 0.6  # of the nose, and of the mouth
_MOST_DISTANCE = 1.5
_MOST_ODDNESS = 1.55  # real scans give about 0.8, extreme grimaces 1.2, and misplaced fits 1.7 or more
_PRIOR_WEIGHT = 0.01  # mm² of mean squared misfit that one standard deviation of a mode must save
_MOST_FLIPPED = 0.01  # of the triangles


def surface_distances(scan: SurfaceTree, vertices: Floats) -> Floats:
    """Return each vertex's distance to the scan, or NaN where the scan has no surface."""
    found = nearest_counterparts(scan, vertices, np.zeros_like(vertices))
    return np.where(found.inside & (found.distances < _REACH), found.distances, np.nan)


def folds_of(template: Mesh, vertices: Floats) -> Flags:
    """Return which triangles of a fit face away from where those of the `template` do, once it is aligned."""
    return flipped(
        fit_similarity(template.vertices, vertices)(template.vertices), vertices, template.triangles
    )


def fault(template: Template, control_points: Floats, distances: Floats, folds: Flags) -> str | None:
    """Return why a fit must not be used, or None."""
    covered, regions = np.isfinite(distances), template.layout.regions
    if covered.mean() < _LEAST_COVERAGE:
        return f"the scan holds only {covered.mean():.0%} of the face"
    for name in ("nose", "mouth"):
        if (share := covered[list(regions[name])].mean()) < _LEAST_FEATURE_COVERAGE:
            return f"only {share:.0%} of the {name} could be fitted"
    if (distance := np.nanmean(distances)) > _MOST_DISTANCE:
        return f"it stayed about {distance:.1f} mm from the surface"
    if (oddness := _oddness(template, control_points, distances)) > _MOST_ODDNESS:
        return f"the scan's features are about {oddness:.1f} mm from any likely face's"
    if folds.mean() > _MOST_FLIPPED:
        return f"it folded over in {folds.sum()} triangles"
    return None


def _oddness(template: Template, control_points: Floats, distances: Floats) -> float:
    """Return the mean distance of the scan's features from the fit, plus the fit's from a likely face.

    The surface can be bent onto almost anything, so a small distance to the scan does not prove a fit right.
    """
    points, modes, solver = _likely_features(template)
    rows = template.matrix[points]
    features, average = rows @ control_points, rows @ template.control_points
    change = (fit_similarity(features, average)(features) - average).ravel()
    unexplained = np.linalg.norm((change - solver @ change @ modes).reshape(-1, 3), axis=1)
    return float(np.nanmean(distances[points]) + unexplained.mean())


@cache
def _likely_features(template: Template) -> tuple[list[int], Floats, Floats]:
    points = sorted(set().union(*template.layout.regions.values()))
    rows = template.matrix[points]
    actions = template.actions.reshape(-1, *template.control_points.shape)
    modes = np.array([(rows @ mode).ravel() for mode in (*template.identities, *actions)])
    ridge = _PRIOR_WEIGHT * rows.shape[0] * np.eye(len(modes))
    return points, modes, np.linalg.solve(modes @ modes.T + ridge, modes)
