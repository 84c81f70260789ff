"""Builds the two templates: base mesh, face model, landmarks and the detector's anchors."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from mien.arrays import Floats, Integers
from mien.io.archive import write_archive
from mien.mesh.nearest import Places, SurfaceTree
from mien.mesh.subdivision import subdivide
from mien.scans.template import Template
from training.cache import cached
from training.head import load_head
from training.paths import SHIPPED
from training.scans.anchors import calibrate
from training.scans.base_mesh import lay_out
from training.scans.chart import MM, load_chart

# Control points, levels of subdivision, and whether the eyes and the mouth are closed over.
DESIGNS = {"default": (800, 2, False), "paper": (169, 3, True)}


def build_template(name: str) -> None:
    """Write the template `name` into the package."""
    head, (triangles, mirror, places) = load_head(), on_head(name)
    levels = DESIGNS[name][1]
    matrix, fine = subdivide(triangles, levels)
    solver = np.linalg.solve((matrix.T @ matrix).toarray(), matrix.T.toarray())

    def control(shapes: Floats) -> Floats:
        """Return the control points whose surface lies closest to each (..., v, 3) shape of the head."""
        columns = np.moveaxis(shapes, -2, 0).reshape(shapes.shape[-2], -1)
        points = (solver @ places.of(MM * columns)).reshape(len(solver), *shapes.shape[:-2], 3)
        return np.moveaxis(points, 0, -2)

    average = control(head.vertices)
    average = np.round((average + average[mirror[: len(average)]] * (-1, 1, 1)) / 2, 2)
    landmarks = SurfaceTree(matrix @ average, fine).nearest(MM * head.vertices[head.landmarks])
    identities, actions = control(head.identities), control(head.actions)
    template = Template(average, triangles, levels, mirror, landmarks, identities, actions, None, None)
    template = replace(
        template, **{kind: calibrate(template, places, kind) for kind in ("shaded", "painted")}
    )

    arrays = {"control_points": average, "base_triangles": triangles.astype(np.int32), "mirror": mirror}
    arrays |= {"identities": _compact(identities), "actions": _compact(actions)}
    for part in ("landmarks", "shaded", "painted"):
        arrays |= {f"{part}.{field}": array for field, array in vars(getattr(template, part)).items()}
    write_archive(SHIPPED / f"template-{name}.mien", {"kind": "template", "levels": levels}, arrays)


@cache
def on_head(name: str) -> tuple[Integers, Integers, Places]:
    """Return the base triangles of template `name`, and each vertex's opposite and its place on ICT's head."""
    count, levels, closed = DESIGNS[name]

    def make() -> dict:
        chart = load_chart(closed)
        flat, triangles = lay_out(chart, count, _coarse_spacing if closed else _spacing)
        matrix = subdivide(triangles, levels)[0]
        mirror = KDTree(matrix @ flat).query(matrix @ flat * (-1, 1))[1].astype(np.int32)
        return {"triangles": triangles, "mirror": mirror, **vars(chart.nearest(matrix @ chart.lift(flat)))}

    stored = cached(f"scans/base-mesh-{name}", make)
    return stored["triangles"], stored["mirror"], Places(stored["corners"], stored["weights"])


def _spacing(points: Floats) -> Floats:
    """Return edge lengths that are short at the eyes, nostrils and lips, and fairly short at the brows."""
    head = load_head()
    marks = MM * head.vertices[head.landmarks]
    to_openings, to_features = KDTree(marks[30:]).query(points)[0], KDTree(marks[17:]).query(points)[0]
    return np.minimum(np.minimum(3.6 + 0.22 * to_openings, 5.2 + 0.25 * to_features), 11)


def _coarse_spacing(points: Floats) -> Floats:
    return 9 + 0.8 * _spacing(points)


def _compact(modes: Floats) -> Floats:
    """Round to 1/256 mm, far below any scanner's noise, so that the file compresses."""
    return (np.round(modes * 256) / 256).astype(np.float16)
