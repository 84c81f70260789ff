import json
import select
import socket
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

from mien.errors import InputError, UsageError
from mien.io.meshes import WRITTEN_SUFFIXES, guards, read_mesh, write_mesh
from mien.mesh.surface import Mesh

SQUARE = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0.5]])
RED, BLUE = (255, 0, 0), (0, 0, 255)
OBJ = "mtllib {}\nusemtl m\nv 0 0 0\nv 2 0 0\nv 2 1 0\nvt .5 .1\nvt .5 .9\nf 1/1 2/1 3/2\n"
WRL = """#VRML V2.0 utf8
# IndexedFaceSet, in a comment
DEF Face Transform {{ children [ Shape {{
  appearance Appearance {{ texture ImageTexture {{ url "{}" }} }}
  geometry IndexedFaceSet {{
    texCoord TextureCoordinate {{ point [ .5 .1, .5 .9 ] }}
    texCoordIndex [ 0, 0, 1, 1, -1, 0, 1, 1 ]
    coord DEF Points Coordinate {{ point [ 0 0 0, 2 0 0, # a comment
      2 1 0, 0 1 5e-1, ] }}
    coordIndex [ 0, 1, 2, 3, -1, 0, 2, 3 ]
}} }} ] }}"""


@pytest.fixture
def folder(tmp_path):
    """A folder with a picture that is red above and blue below."""
    Image.fromarray(np.array([[RED] * 4] * 2 + [[BLUE] * 4] * 2, np.uint8)).save(tmp_path / "skin.png")
    return tmp_path


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def colours_by_height(mesh):
    columns, rows = (mesh.paint * mesh.texture.shape[1::-1]).astype(int).T
    return {
        (y, tuple(colour)) for y, colour in zip(mesh.vertices[:, 1], mesh.texture[rows, columns], strict=True)
    }


def bnt(planes, rows, columns, name=b"skin.png"):
    header = struct.pack("<HHdH", rows, columns, -1e9, len(name)) + name + struct.pack("<I", np.size(planes))
    return header + np.asarray(planes, "<f8").tobytes()


def glb(document):
    text = json.dumps({"asset": {"version": "2.0"}, **document}).encode()
    text += b" " * (-len(text) % 4)
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
def test_a_written_mesh_reads_back(tmp_path, suffix):
    mesh = Mesh(SQUARE / 1000, np.array([[0, 1, 2], [0, 2, 3]]))
    write_mesh(tmp_path / f"a{suffix.upper()}", mesh)
    read = read_mesh(tmp_path / f"a{suffix.upper()}")
    assert read.vertices[read.triangles] == pytest.approx(mesh.vertices[mesh.triangles], abs=1e-8)


def test_an_unknown_output_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.ply"):
        write_mesh(tmp_path / "a.wrl", Mesh(SQUARE, np.array([[0, 1, 2]])))


@pytest.mark.parametrize("name", ["a.xyz", "a.obj", "a.ply"])
def test_bare_points(tmp_path, name):
    lines = [f"{'v ' * name.endswith('obj')}{x} {y} {z}\n" for x, y, z in SQUARE]
    content = trimesh.PointCloud(SQUARE).export(file_type="ply") if name.endswith("ply") else "".join(lines)
    cloud = read_mesh(written(tmp_path / name, content))
    assert cloud.vertices == pytest.approx(SQUARE) and cloud.triangles.shape == (0, 3)


def test_a_glb_scene_is_placed_as_it_says(tmp_path):
    scene = trimesh.Scene()
    for shift in (10, 20):
        moved = trimesh.transformations.translation_matrix((shift, 0, 0))
        scene.add_geometry(trimesh.Trimesh(SQUARE[:3], [[0, 1, 2]]), transform=moved)
    mesh = read_mesh(written(tmp_path / "a.glb", scene.export(file_type="glb")))
    assert sorted(mesh.vertices[mesh.triangles][..., 0].min(axis=1)) == [10, 20]


def test_vrml_polygons_and_texture(folder):
    path = written(folder / "a.wrl", WRL.format("skin.png"))
    bare = read_mesh(path, paint=False)
    assert bare.vertices == pytest.approx(SQUARE)
    assert bare.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [0, 2, 3]]
    assert colours_by_height(read_mesh(path)) == {(0, BLUE), (1, RED)}


def test_bosphorus_drops_its_background(folder):
    x, y = np.tile([0.0, 1, 2], 2), np.repeat([1.0, 0], 3)
    planes = [x, y, [5, 5, -1e9, 5, 5, 5], np.full(6, 0.5), 0.9 - 0.8 * y]
    mesh = read_mesh(written(folder / "a.bnt", bnt(planes, 2, 3)))
    assert (len(mesh.vertices), len(mesh.triangles)) == (5, 3) and (mesh.vertices[:, 2] == 5).all()
    assert colours_by_height(mesh) == {(0, BLUE), (1, RED)}


@pytest.mark.parametrize("name", ["skin.png", "SKIN.PNG", r"C:\scans\skin.png", "./skin.png"])
def test_a_texture_is_found_as_scanners_name_it(folder, name):
    written(folder / "a.mtl", f"newmtl m\nmap_Kd {name}\n")
    mesh = read_mesh(written(folder / "a.obj", f"# café\n{OBJ.format('a.mtl')}".encode("latin-1")))
    assert colours_by_height(mesh) == {(0, BLUE), (1, RED)}


def test_each_material_keeps_its_texture(folder):
    Image.new("RGB", (2, 2), (0, 255, 0)).save(folder / "green.png")
    written(folder / "a.mtl", "newmtl m\nmap_Kd skin.png\nnewmtl n\nmap_Kd green.png\n")
    more = "usemtl n\nv 0 7 0\nv 1 7 0\nv 0 7 1\nf 4/1 5/1 6/2\n"
    path = written(folder / "a.obj", OBJ.format("a.mtl") + more)
    assert colours_by_height(read_mesh(path)) == {(0, BLUE), (1, RED), (7, (0, 255, 0))}
    assert read_mesh(path, paint=False).triangles.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_missing_or_damaged_texture_leaves_the_shape(folder):
    written(folder / "cut.png", (folder / "skin.png").read_bytes()[:45])
    for name in ("gone.png", "cut.png"):
        written(folder / "a.mtl", f"newmtl m\nmap_Kd {name}\n")
        for path in (
            written(folder / "a.obj", OBJ.format("a.mtl")),
            written(folder / "a.wrl", WRL.format(name)),
        ):
            mesh = read_mesh(path)
            assert mesh.paint is None and len(mesh.triangles)


def test_a_mesh_opens_no_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/skin.png"
        written(tmp_path / "a.mtl", f"newmtl m\nmap_Kd {address}\n")
        for name, content in [
            ("a.obj", OBJ.format(address)),
            ("b.obj", OBJ.format("a.mtl")),
            ("a.wrl", WRL.format(address)),
            ("a.bnt", bnt(np.ones((5, 4)), 2, 2, address.encode())),
        ]:
            assert read_mesh(written(tmp_path / name, content)).texture is None
        with pytest.raises(InputError):
            read_mesh(written(tmp_path / "a.glb", glb({"buffers": [{"uri": address, "byteLength": 4}]})))
        with pytest.raises(InputError, match="cannot be read"):
            read_mesh(address.replace(".png", ".obj"))
        assert not select.select([server], [], [], 0)[0]


def test_a_mesh_opens_nothing_outside_its_folder(folder):
    (folder / "inner").mkdir()
    for name in ("../skin.png", folder / "skin.png"):
        assert read_mesh(written(folder / "inner/a.wrl", WRL.format(name))).texture is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 900000000\nproperty float x\nend_header\n"),
        ("a.off", "OFF\n900000000 1 0\n"),
        ("a.bnt", bnt([], 60000, 60000)),
        ("a.glb", glb({"accessors": [{"count": 900000000, "type": "VEC3", "componentType": 5126}]})),
    ],
)
def test_a_stated_size_past_the_limit_is_refused(tmp_path, name, content):
    with pytest.raises(InputError, match="vertices, and the limit is 20,000,000"):
        read_mesh(written(tmp_path / name, content))


@pytest.mark.parametrize("suffix", [*WRITTEN_SUFFIXES, ".wrl"])
def test_an_actual_size_past_the_limit_is_refused(tmp_path, monkeypatch, suffix):
    path = written(tmp_path / f"a{suffix}", WRL.format(""))
    if suffix != ".wrl":
        write_mesh(path, Mesh(SQUARE, np.array([[0, 1, 2], [0, 2, 3]])))
    monkeypatch.setattr(guards, "MAX_VERTICES", 3)
    with pytest.raises(InputError, match="the limit is 3"):
        read_mesh(path)


def test_a_texture_past_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(guards, "MAX_PIXELS", 15)
    with pytest.raises(InputError, match="texture of 4 × 4"):
        read_mesh(written(folder / "a.wrl", WRL.format("skin.png")))


DAMAGED = {
    "empty.obj": "",
    "words.ply": "not a mesh",
    "short.glb": b"glTF",
    "short.bnt": b"\x02\x00",
    "cut.bnt": bnt(np.ones((5, 4)), 2, 2)[:-1],
    "cut.wrl": WRL.format("")[:-14],
    "words.wrl": WRL.format("").replace("2 0 0", "2 x 0"),
    "pair.wrl": WRL.format("").replace("2 0 0", "2 0"),
    "beyond.wrl": WRL.format("skin.png").replace("2, 3, -1", "2, 4, -1"),
    "beyond.off": "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n",
    "mesh.dae": "<COLLADA/>",
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_an_error_that_names_the_file(folder, name):
    with pytest.raises(InputError, match=name):
        read_mesh(written(folder / name, DAMAGED[name]))
