"""What mien knows about faces: landmark layouts, observations over time, and the names of FACS."""

from mien.faces.layouts import IBUG_68, MESH_478, Layout, layout_for
from mien.faces.track import NO_FACE, Observations, Track

__all__ = ["IBUG_68", "MESH_478", "NO_FACE", "Layout", "Observations", "Track", "layout_for"]
