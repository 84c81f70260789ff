"""Heads and skins of the London people: the ICT head fitted to three photos, and painted from them."""

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from mien.arrays import Floats, Pixels
from mien.faces import MESH_478
from mien.faces.layouts import MESH_TO_IBUG
from mien.mesh.normals import vertex_normals
from mien.mesh.raster import rasterise
from training import london
from training.cache import Arrays, cached, stack
from training.head import SKIN_VERTICES, load_head

SKIN_SHAPE = (448, 640)  # texels, height and width
FITTED_MODES = 50
_VIEWS = ("front", "left_3quarter", "right_3quarter")
_LANDMARK_NOISE = 0.15  # cm; weighs the fit against the identity prior

# The landmarks that sit on a fixed place of the skin. The lower inner lip is left out: it touches the upper.
_FEATURES = np.r_[17:65]
_JAW = np.r_[0:17:2]


def skins(split: str = "train") -> Arrays:
    """Return each person's `subject`, identity `weights`, remaining `detail` (v, 3) and `skin` picture."""

    def make() -> Arrays:
        rows = [row for row in london.photos(split) if row["label"] == "neutral"]
        photo = {(row["subject"], row["view"]): row for row in rows}
        subjects = sorted({row["subject"] for row in rows})
        return stack(
            [{"subject": s, **_portray([london.look_at(photo[s, v]) for v in _VIEWS])} for s in subjects]
        )

    return cached(f"training/skins-{split}", make)


def unwrap(points: Floats) -> Floats:
    """Return the texel (column, row) of points on the average head. The face gets most of the texels."""
    x, y, z = (points - (0, 1, 2)).T
    around, up = np.arctan2(x, z) / np.pi, np.arctan2(y, np.hypot(x, z)) / (np.pi / 2)
    spread = np.tanh(np.column_stack([around * 1.6, -up * 1.1])) / np.tanh([1.6, 1.1])
    return ((spread + 1) / 2 * (np.array(SKIN_SHAPE[::-1]) - 1)).astype(np.float32)


def _portray(views: list[tuple[Pixels, Floats]]) -> Arrays:
    head = load_head()
    views = [(rgb, landmarks) for rgb, landmarks in views if np.isfinite(landmarks).all()]
    seen = [landmarks[MESH_TO_IBUG, :2].astype(float) for _, landmarks in views]
    weights, cameras = _fit(seen)
    vertices = head.person(weights)

    # What the identity modes cannot reach, such as the set of the brows, is taken from the frontal photo.
    used = np.r_[_JAW, _FEATURES]
    missed = (seen[0] - _project(vertices[head.landmarks], cameras[0]))[used] @ np.linalg.pinv(cameras[0][:3])
    anchors = vertices[head.landmarks[used]]
    detail = RBFInterpolator(anchors, missed, kernel="gaussian", epsilon=0.45, degree=-1, smoothing=0.01)(
        vertices
    )
    vertices = (vertices + detail).astype(np.float32)
    skin = _paint(vertices, views, cameras)
    return {"weights": weights, "detail": detail.astype(np.float32), "skin": skin}


def _fit(seen: list[Floats]) -> tuple[Floats, list[Floats]]:
    """Return identity weights and each view's (4, 2) scaled orthographic camera, by turns."""
    head = load_head()
    mean, modes = head.vertices[head.landmarks], head.identities[:FITTED_MODES, head.landmarks]
    weights = np.zeros(FITTED_MODES)
    used = [np.r_[_JAW, _FEATURES], *[np.r_[8, _FEATURES]] * (len(seen) - 1)]
    for _ in range(8):
        points = mean + np.tensordot(weights, modes, 1)
        cameras = [_camera(points[u], s[u]) for u, s in zip(used, seen, strict=True)]
        design, target = [np.eye(FITTED_MODES)], [np.zeros(FITTED_MODES)]
        for u, s, camera in zip(used, seen, cameras, strict=True):
            pixels = np.linalg.norm(camera[:3, 0]) * _LANDMARK_NOISE
            design.append((modes[:, u] @ camera[:3]).reshape(FITTED_MODES, -1).T / pixels)
            target.append((s - _project(mean, camera))[u].ravel() / pixels)
        weights = np.linalg.lstsq(np.vstack(design), np.concatenate(target))[0]
    return weights, cameras


def _camera(points: Floats, pixels: Floats) -> Floats:
    u, scales, vt = np.linalg.svd(np.linalg.lstsq(points - points.mean(0), pixels - pixels.mean(0))[0], False)
    linear = u @ vt * scales.mean()
    return np.vstack([linear, pixels.mean(0) - points.mean(0) @ linear])


def _project(points: Floats, camera: Floats) -> Floats:
    return points @ camera[:3] + camera[3]


def _paint(vertices: Floats, views: list[tuple[Pixels, Floats]], cameras: list[Floats]) -> Pixels:
    """Blend the photos into one skin: the frontal one over the features, the others over the sides."""
    head = load_head()
    texels = unwrap(head.vertices)
    triangles = head.triangles[(head.triangles < SKIN_VERTICES).all(axis=1)]
    triangles = triangles[np.ptp(texels[triangles, 0], axis=1) < SKIN_SHAPE[1] / 2]  # not across the seam
    outermost = -np.linalg.norm(head.vertices - (0, 1, 2), axis=1)
    atlas = rasterise(np.column_stack([texels, outermost]), triangles, SKIN_SHAPE)
    normals = vertex_normals(vertices, head.triangles)
    colour, total = np.zeros((*SKIN_SHAPE, 3)), np.zeros((*SKIN_SHAPE, 1))
    for view, ((rgb, landmarks), camera) in enumerate(zip(views, cameras, strict=True)):
        toward = np.cross(camera[:3, 1], camera[:3, 0])
        toward /= np.linalg.norm(toward)
        pixels = _project(vertices, camera)
        near = _FEATURES[vertices[head.landmarks[_FEATURES], 0] * np.sign(toward[0]) > -1]
        used = np.r_[_FEATURES if view == 0 else near]
        missed = landmarks[MESH_TO_IBUG[used], :2] - pixels[head.landmarks[used]]
        anchors = vertices[head.landmarks[used]]
        pixels += RBFInterpolator(anchors, missed, kernel="gaussian", epsilon=0.7, degree=-1, smoothing=0.01)(
            vertices
        )
        sideways = np.clip((head.vertices[:, 0] * np.sign(toward[0]) - 4.2) / 2, 0, 1)
        if view == 0:
            trust = np.clip((6.6 - abs(head.vertices[:, 0])) / 2, 1e-4, 1) * np.clip(normals[:, 2], 0.05, 1)
        else:
            trust = sideways * np.clip(normals @ toward, 0.05, 1)
        where = atlas.interpolate(np.column_stack([pixels - 0.5, trust]))
        seen = cv2.remap(
            _hide_eyes(rgb, landmarks),
            where[..., :2].copy(),
            None,
            cv2.INTER_CUBIC,
            None,
            cv2.BORDER_REPLICATE,
        )
        colour += seen * where[..., 2:]
        total += where[..., 2:]
    skin = (colour / np.maximum(total, 1e-9)).astype(np.uint8)
    return np.where(atlas.covered[..., None], skin, cv2.dilate(skin, np.ones((5, 5))))


def _hide_eyes(rgb: Pixels, landmarks: Floats) -> Pixels:
    """Paint over the eyeballs, whose white would otherwise show on a closing lid."""
    rgb = rgb.copy()
    eye = landmarks[list(MESH_478.regions["eye"]), :2] - 0.5
    for outline in np.split(eye, 2):
        mask = cv2.fillConvexPoly(
            np.zeros(rgb.shape[:2], np.uint8), cv2.convexHull(outline.round().astype(np.int32)), 1
        )
        rim = cv2.dilate(mask, np.ones((5, 5))) > mask
        rgb[mask > 0] = np.percentile(rgb[rim], 25, axis=0)
    return rgb
