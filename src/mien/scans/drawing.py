"""Pictures of a scan, for the detector and for people."""

from dataclasses import dataclass

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.mesh.raster import rasterise
from mien.mesh.surface import Mesh

_SKIN = np.array([232, 186, 160], np.float32)
_BACKGROUND = np.array([60, 45, 45], np.float32)  # dark, as a hole at the mouth or the eyes should be
_LIGHT = np.array([0, 0.6, 0.8], np.float32)
_SMOOTHING = 1.0  # pixels; it hides facets and noise
_HOLLOW_WIDTH = 3.5  # pixels over which a hollow is told from its surroundings
_HOLLOW_DEPTH = 2.0  # pixels at which a hollow is at its darkest


@dataclass(frozen=True)
class Camera:
    """Looks down the z axis, without perspective, at a square with y up."""

    centre: tuple[float, float]
    width: float
    pixels: int

    def project(self, points: Floats) -> Floats:
        """Return column, row and depth, all in pixels."""
        scale = self.pixels / self.width * np.array([1, -1, -1])
        return np.asarray((points - (*self.centre, 0)) * scale + (self.pixels / 2, self.pixels / 2, 0))

    def unproject(self, pixels: Floats) -> Floats:
        """Undo `project`."""
        scale = self.width / self.pixels * np.array([1, -1, -1])
        return np.asarray((pixels - (self.pixels / 2, self.pixels / 2, 0)) * scale + (*self.centre, 0))


def draw(mesh: Mesh, camera: Camera, *, painted: bool = False, relief: float = 0.25) -> tuple[Pixels, Floats]:
    """Return an RGB picture of `mesh`, and each pixel's depth as `Camera.project` counts it, or NaN.

    The shading comes from the depths alone, so seams and the triangles' winding make no difference.
    A mesh that is `painted` in its own colours gets the share `relief` of that shading.
    """
    points = camera.project(mesh.vertices)
    fragments = rasterise(points, mesh.triangles, (camera.pixels, camera.pixels))
    covered = fragments.covered.astype(np.float32)
    depths = fragments.interpolate(points[:, 2:])[..., 0]

    def blurred(image: Floats, width: float) -> Floats:
        share = np.maximum(cv2.GaussianBlur(covered, (0, 0), width), 1e-6)
        return np.asarray(cv2.GaussianBlur(image, (0, 0), width) / share)

    smooth = blurred(depths, _SMOOTHING)
    down, right = np.gradient(smooth)
    lit = (_LIGHT[0] * right - _LIGHT[1] * down + _LIGHT[2]) / np.sqrt(1 + right**2 + down**2)
    hollow = ((smooth - blurred(depths, _HOLLOW_WIDTH)) / _HOLLOW_DEPTH).clip(0, 1)
    shade = ((0.15 + 0.85 * lit.clip(0, 1)) * (1 - 0.75 * hollow))[..., None]
    if painted and mesh.paint is not None:
        colours = _colours(fragments.interpolate(mesh.paint), mesh.texture) * (1 - relief + relief * shade)
        shown = fragments.covered
    else:
        colours = _SKIN * shade
        shown = cv2.blur(covered, (3, 3)) > 0.3  # pinholes close
    picture = np.where(shown[..., None], colours, _BACKGROUND).clip(0, 255).astype(np.uint8)
    return picture, np.where(fragments.covered, depths, np.nan)


def _colours(paint: Floats, texture: Pixels | None) -> Floats:
    paint = np.nan_to_num(paint, posinf=0, neginf=0)
    if texture is None:
        return paint
    places = ((paint % 1) * texture.shape[1::-1] - 0.5).astype(np.float32)
    looked_up = cv2.remap(
        texture, places[..., 0], places[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    return np.asarray(looked_up, np.float32)
