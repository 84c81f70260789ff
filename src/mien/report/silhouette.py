"""The outline of a turned face. The far half of the mesh's rim is then hidden behind the cheek."""

import numpy as np

from mien.arrays import Floats
from mien.faces import MESH_478

_FOREHEAD_TOP = 10
_RIM = sorted({point for outline in MESH_478.outlines if outline[0] == _FOREHEAD_TOP for point in outline})
# On the subject's right: the forehead, the cheek and the side of the chin.
_SKIN = (68, 69, 71, 104, 105, 108, 156, 143, 111, 116, 117, 50, 123, 187, 205, 207, 216, 214, 210, 211, 32)
_ENCLOSED = [*_RIM, *_SKIN, *(MESH_478.mirror[point] for point in _SKIN)]
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_NORMALS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


def with_silhouette(meshes: Floats) -> Floats:
    """Return (n, 478, 2) meshes with the rim moved out to the convex hull of the face without its nose."""
    centres = meshes[:, _ENCLOSED].mean(axis=1, keepdims=True)
    heights = (meshes[:, _ENCLOSED] - centres).astype(np.float32) @ _NORMALS
    with np.errstate(invalid="ignore", divide="ignore"):  # a mesh with no area has no hull
        way_out = (heights[:, : len(_RIM)] / heights.max(axis=1, keepdims=True)).max(axis=2, keepdims=True)
        moved = meshes.copy()
        moved[:, _RIM] = centres + (meshes[:, _RIM] - centres) / way_out
    return moved
