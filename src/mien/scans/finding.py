"""Finds the face in a scan of any size and orientation, by drawing it and running the detector."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mien.arrays import Floats, Pixels
from mien.detect import find_faces
from mien.detect.crop import Crop
from mien.detect.face import networks
from mien.faces import MESH_478
from mien.mesh.similarity import Similarity, fit_similarity
from mien.mesh.surface import Mesh, weld
from mien.scans.drawing import Camera, draw
from mien.scans.start import Guides, Start, face_part
from mien.scans.template import Anchors, Template

CLOSE_UP = Camera((0, 2), 260, 256)  # on the working frame, in mm
_OVERVIEW = Camera((0, 0), 2.3, 224)  # on the scan, at a radius of 1
_FRAMED_SHARES = (0.98, 0.45)  # of the vertices; the second framing gets past a body, a wall or stray pieces
_DIRECTIONS = 24  # they leave no direction more than about 30 degrees from one of them
_SAMPLE = 5000  # vertices that set the framing
_MISFIT = 7.5  # mm, at the median; faces lie nearer than this to the average one, and hollow ones further
_DEPTH_MISFIT = 4.5  # mm, likewise, in depth alone; most faces seen upside down fail this
# Upper and lower points of the inner lips, then of the lids.
_OPENINGS = np.array([(81, 178), (82, 87), (13, 14), (312, 317), (311, 402), (159, 145), (386, 374)])
_SHUT, _SHUT_SPREAD = 1.0, 0.3  # mm between lips or lids that are shut, and the spread of that gap
_PLAIN = 6.0  # the standard deviation of colours that show nothing


def find_starts(scan: Mesh, template: Template) -> Iterator[Start]:
    """Yield the faces that can be seen in `scan`, the likeliest first. The same one may come again."""
    coloured = scan.texture is not None or (scan.paint is not None and scan.paint.std(axis=0).max() > _PLAIN)
    for to_working in _sightings(scan, template, coloured):
        for painted in (True, False) if coloured else (False,):  # the shape alone serves if colour misleads
            if start := _close_up(scan, to_working, template, painted=painted):
                yield start


def front_landmarks(picture: Pixels) -> Floats | None:
    """Return the (478, 2) landmarks of the face that fills a `CLOSE_UP`, or None if there is none."""
    mesh = networks.mesh()
    middle = CLOSE_UP.pixels / 2
    rough, _ = mesh(picture, Crop(middle, middle, CLOSE_UP.pixels))
    crop = Crop.around(rough)
    # The mean with the mirror image has less noise, and no bias to one side.
    last = CLOSE_UP.pixels - 1
    points, confidence = mesh(picture, crop)
    mirrored, also = mesh(picture[:, ::-1].copy(), Crop(last - crop.x, crop.y, crop.size, -crop.angle))
    if min(confidence, also) < 0.5:
        return None
    return np.asarray((points[:, :2] + mirrored[list(MESH_478.mirror), :2] * (-1, 1) + (last, 0)) / 2)


def _sightings(scan: Mesh, template: Template, coloured: bool) -> Iterator[Similarity]:
    """Yield rough maps from the scan to the working frame, as the detector sees faces from all around."""
    sample = scan.vertices[:: len(scan.vertices) // _SAMPLE + 1]
    centre = np.median(sample, axis=0)
    distances = np.linalg.norm(sample - centre, axis=1)
    for painted in (False, True) if coloured else (False,):
        for radius in np.quantile(distances[distances > 0], _FRAMED_SHARES):
            framed = scan.select(np.linalg.norm(scan.vertices - centre, axis=1) < 2 * radius)
            if not painted and len(framed.vertices) > _OVERVIEW.pixels**2:
                framed = weld(framed, radius * _OVERVIEW.width / _OVERVIEW.pixels)
            for rotation in _views(sample[distances <= radius]):
                to_view = Similarity(rotation, 1 / radius, -rotation @ centre / radius)
                picture, depths = draw(framed.moved(to_view(framed.vertices)), _OVERVIEW, painted=painted)
                for pixels in _faces_any_way_up(picture):
                    to_working = _place(pixels, depths, _OVERVIEW, template, template.shaded)
                    if to_working is not None:
                        yield to_working.after(to_view)


def _views(sample: Floats) -> Iterator[Floats]:
    """Yield rotations that turn the scan to the camera: as stored, along its own axes, and then every way."""
    yield np.eye(3)
    axes = np.linalg.eigh(np.cov(sample.T))[1].T  # a face looks along the thinnest, or the next
    heights = np.linspace(-1, 1, 2 * _DIRECTIONS + 1)[1::2]
    turns = np.arange(_DIRECTIONS) * np.pi * (3 - np.sqrt(5))
    sphere = np.column_stack([np.cos(turns), np.sin(turns), heights / np.sqrt(1 - heights**2)])
    for towards in (axes[0], -axes[0], axes[1], -axes[1], *sphere):
        towards = towards / np.linalg.norm(towards)
        right = np.cross(axes[2], towards)
        right /= np.linalg.norm(right)
        yield np.stack([right, np.cross(towards, right), towards])


def _faces_any_way_up(picture: Pixels) -> Iterator[Floats]:
    """Yield the (478, 2) landmarks of the faces in a square `picture`, trying it at each quarter turn."""
    for quarters in (0, 2, 1, 3):
        faces = find_faces(np.ascontiguousarray(np.rot90(picture, quarters)), 2)
        for points in faces.landmarks[faces.found]:
            x, y = points[:, 0], points[:, 1]
            for _ in range(quarters):
                x, y = len(picture) - 1 - y, x
            yield np.column_stack([x, y])


def _place(
    pixels: Floats, depths: Floats, camera: Camera, template: Template, anchors: Anchors
) -> Similarity | None:
    """Return the map from the camera's frame that puts the surface under the landmarks on the average face.

    Return None if that surface is not shaped like a face: it may be flat, or the hollow back of one.
    """
    pixels = pixels[anchors.points]
    columns, rows = np.rint(pixels).astype(int).clip(0, camera.pixels - 1).T
    seen = camera.unproject(np.column_stack([pixels, depths[rows, columns]]))
    hit = np.isfinite(seen[:, 2])
    if hit.mean() < 0.5 or np.ptp(seen[hit]) == 0:
        return None
    seen, average = seen[hit], template.vertices[anchors.vertices[hit]]
    weights = np.ones(len(seen))
    for _ in range(5):
        placed = fit_similarity(average, seen, weights).inverse()
        misfits = np.linalg.norm(placed(seen) - average, axis=1)
        weights = 1 / (1 + (misfits / _MISFIT) ** 2) ** 2
    # Depths must rise and fall with the average face's, and by at least half as much.
    relief = np.cov(placed(seen)[:, 2], average[:, 2], aweights=weights)
    depth_misfit = np.median(np.abs(placed(seen) - average)[:, 2])
    alike = np.median(misfits) < _MISFIT and depth_misfit < _DEPTH_MISFIT and relief[0, 1] > relief[1, 1] / 2
    return placed if alike else None


def _close_up(scan: Mesh, to_working: Similarity, template: Template, *, painted: bool) -> Start | None:
    """Look at the face from the front, and again from the front that the first look finds."""
    anchors = template.painted if painted else template.shaded

    def look(to_camera: Similarity) -> tuple[Floats, Similarity] | None:
        picture, depths = draw(face_part(scan, to_camera), CLOSE_UP, painted=painted)
        pixels = front_landmarks(picture)
        turn = None if pixels is None else _place(pixels, depths, CLOSE_UP, template, anchors)
        return None if pixels is None or turn is None else (pixels, turn.after(to_camera))

    first = look(to_working)
    second = first and look(first[1])
    return Start(first[1], _guides(second[0], template, anchors)) if first and second else None


def _guides(pixels: Floats, template: Template, anchors: Anchors) -> Guides:
    """Return guides for x and y alone. The depth under a landmark can be that of a tooth, or of nothing."""
    seen = CLOSE_UP.unproject(np.column_stack([pixels, np.zeros(len(pixels))]))
    rows, positions = template.matrix[anchors.vertices], seen[anchors.points]
    positions[:, :2] -= anchors.offsets
    spreads = np.column_stack([anchors.spreads, np.full(len(positions), np.inf)])
    # Shape alone cannot tell thin lips from parted ones, or a lid from an eyeball. The detector often can.
    upper, lower = np.searchsorted(anchors.points, _OPENINGS).T
    gaps = np.abs(np.diff(seen[_OPENINGS, 1]))
    doubts = np.where([False, True, False], _SHUT_SPREAD * (1 + (gaps / _SHUT) ** 2), np.inf)
    return Guides(
        sparse.vstack([rows, rows[upper] - rows[lower]], format="csr"),
        np.concatenate([positions, positions[upper] - positions[lower]]),
        np.concatenate([spreads, doubts]),
    )
