"""How well a fit lies on its scan, and whether to believe it. Lengths are mm in the working frame."""

import numpy as np

from mien.arrays import Floats, Integers
from mien.mesh.nearest import SurfaceTree
from mien.mesh.surface import triangle_normals
from mien.scans.counterparts import nearest_counterparts
from mien.scans.template import Template

_REACH = 5.0  # a surface further off is something else, such as hair
_LEAST_COVERAGE = 0.5
_LEAST_FEATURE_COVERAGE = 0.6  # of the nose, and of the mouth
_MOST_DISTANCE = 1.5
_MOST_STRAIN = 1.6  # mean distance of the features from the face model's best face, across the surface
_MOST_FLIPPED = 0.01  # of the triangles


def surface_distances(scan: SurfaceTree, vertices: Floats) -> Floats:
    """Return each vertex's distance to the scan, or NaN where the scan has no surface."""
    found = nearest_counterparts(scan, vertices, np.zeros_like(vertices))
    return np.where(found.inside & (found.distances < _REACH), found.distances, np.nan)


def count_flipped(before: Floats, after: Floats, triangles: Integers) -> int:
    """Return how many triangles face away from where they faced `before`."""
    agreement = (triangle_normals(before, triangles) * triangle_normals(after, triangles)).sum(axis=1)
    return int(np.count_nonzero(agreement < 0))


def fault(template: Template, distances: Floats, flipped: int, strain: Floats | None) -> str | None:
    """Return why a fit must not be used, or None. `strain` is each control point's, if there was a prior."""
    covered, regions = np.isfinite(distances), template.layout.regions
    if covered.mean() < _LEAST_COVERAGE:
        return f"the scan holds only {covered.mean():.0%} of the face"
    for name in ("nose", "mouth"):
        if (share := covered[list(regions[name])].mean()) < _LEAST_FEATURE_COVERAGE:
            return f"only {share:.0%} of the {name} could be fitted"
    if (distance := np.nanmean(distances)) > _MOST_DISTANCE:
        return f"the fit stayed about {distance:.1f} mm from the surface"
    features = sorted(set().union(*regions.values()))
    if strain is not None and (mean := strain[features].mean()) > _MOST_STRAIN:
        return f"the surface is about {mean:.1f} mm from any likely face"
    if flipped > _MOST_FLIPPED * len(template.triangles):
        return f"the fit folded over in {flipped} triangles"
    return None
