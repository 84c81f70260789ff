"""Fits the linear face model to a scan: pose, identity and actions, by Gauss-Newton steps.

Its result is the shape that the elastic term then holds on to, in place of the average face.
"""

from functools import cache

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from mien.arrays import Floats
from mien.mesh.nearest import SurfaceTree
from mien.mesh.normals import vertex_normals
from mien.mesh.similarity import IDENTITY, Similarity
from mien.scans.counterparts import nearest_counterparts
from mien.scans.start import Guides
from mien.scans.template import Template

_POSE = 7  # parameters: a turn, a growth and a shift
# mm of misfit that is tolerated, step by step. The guides alone take the first steps.
_TOLERANCES = (0, 0, 6, 4, 3, 2, 1.5, 1.5, 1.5)
_PATCH = 3.0  # mm² over which the model's misfit is much the same, and so counts as one observation
_ACTION_COST = 4.0  # for each unit of an action's strength; most actions are absent from most faces
_ACTION_SPREAD, _LOPSIDEDNESS = 0.6, 0.15  # of the strength of both sides together, and of their difference


def fit_prior(template: Template, scan: SurfaceTree, guides: Guides) -> Floats:
    """Return the control points of the model's face that best explains the scan, in the working frame."""
    modes, sampled, precision = _model(template)
    guide_modes = (guides.rows @ modes.reshape(len(modes), -1)).reshape(-1, *modes.shape[1:])
    pose, control = IDENTITY, template.control_points
    weights: Floats = np.zeros(modes.shape[-1])
    for tolerance in _TOLERANCES:
        terms = _guide_terms(guides, control, pose, guide_modes, trusting=pose is IDENTITY)
        if tolerance:
            terms.append(_surface_term(template, scan, control, pose, sampled, tolerance))
        jacobian, misfits = map(np.concatenate, zip(*terms, strict=True))
        target = misfits / pose.scale + jacobian[:, _POSE:] @ weights
        motion, weights = np.split(_solve(jacobian, target, precision, 2 * len(template.actions)), [_POSE])
        turn = Rotation.from_rotvec(motion[:3]).as_matrix()
        pose = pose.after(Similarity(turn, np.exp(motion[3]), motion[4:]))
        control = template.control_points + modes @ weights
    return pose(control)


# A term is the weighted misfits along some directions, and how each parameter changes them.
# The parameters act in the model's own frame, which `pose` takes to the working frame.
_Term = tuple[Floats, Floats]


def _guide_terms(
    guides: Guides, control: Floats, pose: Similarity, modes: Floats, trusting: bool
) -> list[_Term]:
    points, shifted = guides.rows @ control, guides.rows.sum(axis=1)[:, None]  # no shift moves a difference
    misfits = guides.positions - guides.rows @ pose(control)
    weights = np.sqrt(guides.trust(misfits * (not trusting)))[:, None] / guides.spreads
    return [
        (_rows(points, np.outer(weight, axis), modes, shifted), weight * misfit)
        for axis, weight, misfit in zip(pose.rotation, weights.T, misfits.T, strict=True)
    ]


def _surface_term(
    template: Template, scan: SurfaceTree, control: Floats, pose: Similarity, modes: Floats, tolerance: float
) -> _Term:
    vertices, count = template.matrix @ control, len(modes)
    points, normals = vertices[:count], vertex_normals(vertices, template.triangles)[:count]
    found = nearest_counterparts(scan, pose(points), normals @ pose.rotation.T)
    weights = np.sqrt(template.areas_of_first(count) / _PATCH * found.trust(tolerance)) / tolerance
    directions = normals * weights[:, None]
    return _rows(points, directions, modes), (directions * (found.offsets @ pose.rotation)).sum(axis=1)


@cache
def _model(template: Template) -> tuple[Floats, Floats, Floats]:
    """Return the (n, 3, modes) model, the same at the sampled vertices, and the prior's precision."""
    size, actions = len(template.control_points), len(template.actions)
    warps = (template.warps[:, None, :, None] * np.eye(3)[:, None]).reshape(-1, size, 3)
    shapes = np.concatenate([template.identities, warps])
    modes = np.concatenate([shapes, template.actions.reshape(-1, size, 3)]).transpose(1, 2, 0).copy()
    sampled = (template.matrix[: 2 * size] @ modes.reshape(size, -1)).reshape(-1, *modes.shape[1:])
    sides = np.ones((2, 2)) / (2 * _ACTION_SPREAD) ** 2 + np.array([[1, -1], [-1, 1]]) / _LOPSIDEDNESS**2
    precision = block_diag(1e-6 * np.eye(_POSE), np.eye(len(shapes)), *[sides] * actions)
    return modes, sampled.astype(np.float32), precision


def _rows(points: Floats, directions: Floats, modes: Floats, shifted: Floats | int = 1) -> Floats:
    """Return how far each point moves along its direction, for each parameter."""
    growth = np.einsum("ij,ij->i", points, directions)[:, None]
    along = (directions[:, None].astype(modes.dtype) @ modes)[:, 0]
    return np.concatenate([np.cross(points, directions), growth, directions * shifted, along], axis=1)


def _solve(jacobian: Floats, target: Floats, precision: Floats, actions: int) -> Floats:
    """Return the most probable parameters, of which the last `actions` cannot be negative."""
    system, pull = jacobian.T @ jacobian + precision, jacobian.T @ target
    free, bound = slice(None, -actions), slice(-actions, None)
    eliminated = cho_solve(cho_factor(system[free, free]), np.column_stack([system[free, bound], pull[free]]))
    root = cholesky(system[bound, bound] - system[bound, free] @ eliminated[:, :-1])
    rest = pull[bound] - system[bound, free] @ eliminated[:, -1] - _ACTION_COST
    strengths = nnls(root, solve_triangular(root, rest, trans="T"))[0]
    return np.concatenate([eliminated[:, -1] - eliminated[:, :-1] @ strengths, strengths])
