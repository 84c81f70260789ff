"""Fuzz the mesh readers: `python tests/fuzz_meshes.py CORPUS_DIR [OPTIONS]`. See fuzz.py."""

import struct
from pathlib import Path

import atheris
import numpy as np
import trimesh
from fuzz import SCRATCH, fuzz
from PIL import Image

with atheris.instrument_imports(include=["mien.io", "mien.mesh"]):
    from mien.io.meshes import bosphorus, common, guards, read_mesh, vrml  # noqa: F401

WRL = """#VRML V2.0 utf8
Shape { appearance Appearance { texture ImageTexture { url "t.png" } } geometry IndexedFaceSet {
coord Coordinate { point [ 0 0 0, 1 0 0, 1 1 0, 0 1 1 ] } coordIndex [ 0, 1, 2, 3, -1, 0 2 1 -1 ]
texCoord TextureCoordinate { point [ 0 0, 1 0, 1 1 ] } texCoordIndex [ 0 1 2 0 -1 0 1 2 -1 ] } }"""
BNT = struct.pack("<HHdH5sI", 2, 3, -1e9, 5, b"t.png", 30) + np.arange(30.0).tobytes()
SHAPE = trimesh.Trimesh(np.eye(4, 3), [[0, 1, 2], [1, 2, 3]])
SEEDS = [
    *[("a.wrl", WRL), ("a.bnt", BNT)] * 3,  # these two parsers are mien's own
    ("a.obj", "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 1\nf 1/1 2/2 3/1\n"),
    ("a.ply", SHAPE.export(file_type="ply", encoding="ascii")),
    ("a.xyz", "1 2 3\n4 5 6\n"),
    *((f"a.{kind}", SHAPE.export(file_type=kind)) for kind in ("off", "stl", "glb")),
]


def check(path):
    for mesh in (read_mesh(path), read_mesh(path, paint=False)):
        assert mesh.vertices.shape[1:] == mesh.triangles.shape[1:] == (3,)
        assert ((mesh.triangles >= 0) & (mesh.triangles < len(mesh.vertices))).all()
        assert mesh.paint is None or mesh.paint.shape == (
            len(mesh.vertices),
            3 if mesh.texture is None else 2,
        )


if __name__ == "__main__":
    Image.new("RGB", (4, 4)).save(Path(SCRATCH.name, "t.png"))
    Path(SCRATCH.name, "a.mtl").write_text("newmtl m\nmap_Kd t.png\n")
    guards.TEXTURE_SIDE = 4  # enlarging the texture would take most of the time
    fuzz(check, SEEDS)
