"""A picture of a fit: the scan with its landmarks, then the fitted mesh coloured by distance."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mien.arrays import Floats, Pixels
from mien.mesh.similarity import Similarity
from mien.mesh.surface import Mesh
from mien.scans.drawing import Camera, draw
from mien.scans.result import Registration
from mien.scans.start import face_part

_CAMERA = Camera((0, 0), 230, 360)
_PIVOT = np.array([0, 0, 70.0])  # mm, in the middle of the head
_YAWS = (0, -45, 45)  # degrees
_RANGE = 1.0  # mm on the average face, at which the colours end
_VIRIDIS = cv2.applyColorMap(np.linspace(60, 255, 256).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
_PALETTE = _VIRIDIS.reshape(-1, 3)[:, ::-1]  # RGB, without the darkest end
_FILLED_IN = (205, 205, 205)
_WHITE = (255, 255, 255)
_LEGEND_HEIGHT = 34  # pixels


def picture_of(fitted: Registration, scan: Mesh, to_working: Similarity) -> Pixels:
    """Return the RGB picture of a fit to `scan`."""
    panels = [draw(face_part(scan, to_working), _CAMERA, painted=True)[0]]
    for x, y, _ in np.rint(_CAMERA.project(to_working(fitted.landmarks))).astype(int).tolist():
        cv2.circle(panels[0], (x, y), 2, (0, 200, 255), cv2.FILLED, cv2.LINE_AA)
    shares = np.nan_to_num(fitted.distances * to_working.scale / _RANGE).clip(0, 1)
    colours: Floats = np.where(
        np.isnan(fitted.distances)[:, None], _FILLED_IN, _PALETTE[(255 * shares).astype(int)]
    )
    for yaw in _YAWS:
        turned = Rotation.from_euler("y", yaw, degrees=True).apply(to_working(fitted.vertices) - _PIVOT)
        panels.append(draw(Mesh(turned, fitted.triangles, colours), _CAMERA, painted=True, relief=0.8)[0])
    return np.vstack([np.hstack(panels), _legend(fitted, _RANGE / to_working.scale, len(panels))])


def _legend(fitted: Registration, longest: float, panels: int) -> Pixels:
    legend = np.zeros((_LEGEND_HEIGHT, panels * _CAMERA.pixels, 3), np.uint8)
    bar = _CAMERA.pixels * (panels - 2) + 20
    legend[10:24, bar : bar + len(_PALETTE)] = _PALETTE
    summary = f"mean distance {fitted.distance:.2g}, coverage {fitted.coverage:.0%}, {fitted.flipped} flipped"
    scale = f"{longest:.2g} or more, in the scan's units. Grey: filled in"
    for left, text in [(10, summary), (bar - 16, "0"), (bar + len(_PALETTE) + 6, scale)]:
        cv2.putText(legend, text, (left, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)
    return legend
