"""Which way up a face's coordinates are."""

from mien.arrays import Floats
from mien.faces.layouts import Layout

_PICTURED_SIZES = (468, 478)  # MediaPipe's meshes have depth, but come from pictures


def as_pictured(landmarks: Floats, layout: Layout) -> Floats:
    """Return x and y of (..., m, k) landmarks with y down, as in a picture. A scanner's y points up."""
    flat = landmarks[..., :2]
    if layout.size in _PICTURED_SIZES:
        return flat
    if layout.regions.get("brow") and layout.regions.get("mouth"):
        brow, mouth = (flat[..., layout.regions[region], 1].mean(axis=-1) for region in ("brow", "mouth"))
        y_is_up = (brow > mouth).sum() > (brow < mouth).sum()
    else:
        y_is_up = landmarks.shape[-1] == 3
    return flat * (1, -1) if y_is_up else flat
