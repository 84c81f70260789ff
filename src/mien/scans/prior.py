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
_TOLERANCES = (0, 0, 6, 4, 3, 2, 2, 1.5, 1.5, 1.5)
_PATCH = 30.0  # mm² over which the model's misfit is much the same, and so counts as one observation
_ACTION_COST = 8.0  # for each unit of an action's strength; most actions are absent from most faces
_ACTION_SPREAD, _LOPSIDEDNESS = 0.6, 0.15  # of the strength of both sides together, and of their difference
_GUIDE_TOLERANCE = 3.0  # spreads at which a guide counts half


def fit_prior(template: Template, scan: SurfaceTree, guides: Guides) -> Floats:
    """Return the control points of the model's face that best explains the scan, in the working frame."""
    modes, sampled, precision = _model(template)
    count = len(sampled)
    guide_modes = (guides.rows @ modes.reshape(len(modes), -1)).reshape(-1, 3, modes.shape[-1])
    areas = template.areas[:count] * template.areas.sum() / template.areas[:count].sum()
    pose, weights, control = IDENTITY, np.zeros(modes.shape[-1]), template.control_points
    for step, tolerance in enumerate(_TOLERANCES):
        # Each observation is a misfit along one direction. The rows are built in the model's own frame.
        points = guides.rows @ control
        misfits = (guides.positions - pose(points)) / guides.spreads
        trust = (1 + (step > 0) * (misfits**2).sum(axis=1, keepdims=True) / _GUIDE_TOLERANCE**2) ** -0.5
        rows = [
            _rows(points, axis * (trust / guides.spreads)[:, [i]], guide_modes)
            for i, axis in enumerate(pose.rotation)
        ]
        targets = [(misfits * trust).T.ravel()]
        if tolerance:
            vertices = template.matrix @ control
            normals = vertex_normals(vertices, template.triangles)[:count]
            found = nearest_counterparts(scan, pose(vertices[:count]), normals @ pose.rotation.T)
            share = areas / _PATCH * found.trust(tolerance)
            directions = normals * (np.sqrt(share) / tolerance)[:, None]
            rows.append(_rows(vertices[:count], directions, sampled))
            targets.append(np.einsum("ij,ij->i", directions, found.offsets @ pose.rotation))
        jacobian = np.concatenate(rows, dtype=np.float32)
        target = np.concatenate(targets, dtype=np.float32) / pose.scale + jacobian[:, _POSE:] @ weights
        motion, weights = np.split(
            _solve(jacobian, target, precision, template.actions.shape[0] * 2), [_POSE]
        )
        pose = pose.after(
            Similarity(Rotation.from_rotvec(motion[:3]).as_matrix(), np.exp(motion[3]), motion[4:])
        )
        control = template.control_points + modes @ weights
    return pose(control)


@cache
def _model(template: Template) -> tuple[Floats, Floats, Floats]:
    """Return the (n, 3, modes) model, the same at the vertices that are sampled, and the prior's precision."""
    size, actions = len(template.control_points), len(template.actions)
    modes = (
        np.concatenate([template.identities, template.actions.reshape(-1, size, 3)]).transpose(1, 2, 0).copy()
    )
    sampled = (template.matrix[: 2 * size] @ modes.reshape(size, -1)).reshape(-1, *modes.shape[1:])
    sides = np.ones((2, 2)) / (2 * _ACTION_SPREAD) ** 2 + np.array([[1, -1], [-1, 1]]) / _LOPSIDEDNESS**2
    precision = block_diag(1e-6 * np.eye(_POSE), np.eye(len(template.identities)), *[sides] * actions)
    return modes, sampled.astype(np.float32), precision


def _rows(points: Floats, directions: Floats, modes: Floats) -> Floats:
    """Return how far each point moves along its direction, for each parameter."""
    growth = np.einsum("ij,ij->i", points, directions)[:, None]
    along = (directions[:, None].astype(modes.dtype) @ modes)[:, 0]
    return np.concatenate([np.cross(points, directions), growth, directions, along], axis=1, dtype=np.float32)


def _solve(jacobian: Floats, target: Floats, precision: Floats, actions: int) -> Floats:
    """Return the most probable parameters, of which the last `actions` cannot be negative."""
    jacobian = jacobian.astype(np.float64)
    system, pull = jacobian.T @ jacobian + precision, jacobian.T @ target
    free, bound = slice(None, -actions), slice(-actions, None)
    eliminated = cho_solve(cho_factor(system[free, free]), np.column_stack([system[free, bound], pull[free]]))
    root = cholesky(system[bound, bound] - system[bound, free] @ eliminated[:, :-1])
    rest = pull[bound] - system[bound, free] @ eliminated[:, -1] - _ACTION_COST / 2
    strengths = nnls(root, solve_triangular(root, rest, trans="T"))[0]
    return np.concatenate([eliminated[:, -1] - eliminated[:, :-1] @ strengths, strengths])
