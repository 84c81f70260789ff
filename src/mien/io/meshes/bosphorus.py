"""Bosphorus `.bnt` range images: a grid of x, y, z and the place of each point in the photo."""

import struct
from pathlib import Path

import numpy as np

from mien.errors import InputError
from mien.io.meshes.guards import check_size, texture_named
from mien.mesh.surface import Mesh, grid_triangles

_HEADER = struct.Struct("<HHdH")  # rows, columns, the z that marks background, the length of the photo's name
_COUNT = struct.Struct("<I")
_PLANES = 5
_LONGEST_EDGE = 10  # times the median; a longer one bridges a step in depth


def parse(path: Path, content: bytes, paint: bool) -> Mesh:
    """Return the mesh of the grid, without its background."""
    try:
        rows, columns, background, name_length = _HEADER.unpack_from(content)
        start = _HEADER.size + name_length + _COUNT.size
        (count,) = _COUNT.unpack_from(content, start - _COUNT.size)
    except struct.error as error:
        raise InputError(path, "is cut short in its header.") from error
    check_size(path, rows * columns)
    if count != _PLANES * rows * columns or len(content) < start + 8 * count:
        raise InputError(path, f"is damaged: it does not hold the {rows} × {columns} points that it states.")
    planes = np.frombuffer(content, "<f8", count, start).reshape(_PLANES, rows * columns)

    name = content[_HEADER.size : _HEADER.size + name_length].decode(errors="replace").strip("\0")
    texture = texture_named(path, name) if paint else None
    mesh = Mesh(
        planes[:3].T, grid_triangles(rows, columns), None if texture is None else planes[3:].T, texture
    )
    mesh = mesh.select((planes[2] != background) & np.isfinite(planes[:3]).all(axis=0))
    if not mesh.triangles.size:
        return mesh
    with np.errstate(over="ignore", invalid="ignore"):
        spans = np.ptp(mesh.vertices[mesh.triangles], axis=1).max(axis=1)
        short = spans <= _LONGEST_EDGE * np.median(spans)
    return Mesh(mesh.vertices, mesh.triangles[short], mesh.paint, texture)
