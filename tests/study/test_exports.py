import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import mien
from mien.io.table_writing import Text, to_dataframe
from mien.table import Schema, exports
from mien.table.table import Table
from tests import drawn
from tests.study.ruler import Ruler, write_clip

POINTS = [f"{axis}_{point}" for axis in "xy" for point in range(68)]


def read(path):
    return pd.read_csv(path, skipinitialspace=True)


def test_openface_as_openface_writes_it(cli, data):
    files = sorted((data / "buhmap").glob("p[12]_head-[lu][rd]_1.csv"))
    assert cli("analyze", *files, "--format", "openface", "-o", "processed").status == 0
    theirs, ours = pd.concat(map(read, files)), pd.concat(read(f"processed/{file.name}") for file in files)
    assert list(ours.columns) == list(theirs.columns)  # it was not asked for gaze or its own shape model
    same = ["frame", "face_id", "timestamp", "confidence", "success", *POINTS]
    assert ours[same].to_numpy() == pytest.approx(theirs[same].to_numpy())
    for angle in "pose_Rx", "pose_Ry", "pose_Rz":
        assert np.polyfit(theirs[angle], ours[angle], 1)[0] == pytest.approx(1, abs=0.4)
    assert (ours.AU25_c == (ours.AU25_r >= 1)).all() and ours.AU25_c.nunique() == 2
    assert ours.notna().all(axis=None)
    assert (ours.pose_Tz / theirs.pose_Tz).between(0.9, 1.1).all()
    for axis in "XYZ":
        names = [f"{axis}_{point}" for point in range(68)]
        ours_centred, theirs_centred = (t[names].sub(t[names].mean(axis=1), axis=0) for t in (ours, theirs))
        assert (ours_centred - theirs_centred).abs().mean(axis=None) < 8  # millimetres


def test_openface_files_load_whole_in_numpy_and_pandas(cli, data):
    clip, photo = data / "media/face_then_none.mov", data / "media/single_face.jpg"
    assert cli("analyze", clip, photo, "--format", "openface", "-o", "processed").status == 0
    assert np.loadtxt("processed/face_then_none.csv", delimiter=",", skiprows=1).shape == (169, 394)
    table = read("processed/face_then_none.csv")
    assert table.frame[table.success == 1].tolist() == list(range(1, 73))
    assert table.dropna().frame.tolist() == [
        frame for frame in range(1, 73) if frame != 28
    ]  # a blink: no gaze
    [face] = read("processed/single_face.csv").dropna().itertuples()
    assert np.linalg.norm([face.gaze_0_x, face.gaze_0_y, face.gaze_0_z]) == pytest.approx(1)
    # OpenFace's guess at the camera takes each point in space back to its landmark.
    width, height = Image.open(photo).size
    focal_length = (500 * width / 640 + 500 * height / 480) / 2
    assert focal_length * face.X_30 / face.Z_30 + width / 2 == pytest.approx(face.x_30, abs=0.01)
    assert face.Z_30 < face.pose_Tz < face.Z_0 and 80 < face.X_45 - face.X_36 < 105


def test_openface_keeps_the_folders_where_names_repeat(cli, tmp_path):
    for name, frames in [("p1/cam", 1), ("p2/cam", 2), ("p2/side", 3)]:
        write_clip(tmp_path / "study" / f"{name}.csv", range(frames))
    (tmp_path / "parts.csv").write_text("path,end\nstudy/p2/side.csv,0.01\nstudy/p2/side.csv,9\n")
    mien.analyze_to(tmp_path / "study", tmp_path / "out", format="openface", model=Ruler())
    mien.analyze_to([], tmp_path / "cut", manifest=tmp_path / "parts.csv", format="openface", model=Ruler())
    files = [*tmp_path.glob("out/**/*.csv"), *tmp_path.glob("cut/**/*.csv")]
    assert {file.relative_to(tmp_path).as_posix(): len(read(file)) for file in files} == {
        **{"out/p1/cam.csv": 1, "out/p2/cam.csv": 2, "out/p2/side.csv": 3},
        **{"cut/side.0.csv": 1, "cut/side.1.csv": 3},
    }


def test_openface_in_one_table_names_the_sources(tmp_path):
    photos = [str(drawn.photo(1, "happiness")), str(tmp_path / "wall.png")]
    Image.new("RGB", (64, 64)).save(photos[1])
    table = mien.analyze(photos, format="openface")
    assert table[["source", "frame", "face_id", "success"]].to_numpy().tolist() == [
        [photos[0], 1, 0, 1],
        [photos[1], 1, 0, 0],
    ]
    assert table.AU12_c.tolist() == pytest.approx([1, np.nan], nan_ok=True)


def test_pyfeat_as_pyfeat_writes_it(data):
    theirs = read(data / "formats/pyfeat_video.csv")
    ours = mien.analyze(data / "formats/pyfeat_video.csv", format="pyfeat")
    assert list(ours.columns.drop(["X", "Y", "Z"])) == [*theirs.columns, "approx_time"]
    assert ours[["Pitch", "Roll", "Yaw", "X", "Y", "Z"]].notna().all(axis=None)
    same = ["frame", "FaceRectX", "FaceRectHeight", "FaceScore", *POINTS]
    assert ours[same].to_numpy() == pytest.approx(theirs[same].to_numpy())
    assert ours.AU12.between(0, 1).all() and ours.AU11.isna().all()
    assert np.corrcoef(ours.Roll, theirs.Roll)[0, 1] < -0.5  # that file is from 0.6, before the sign changed


def test_the_mesh_gives_the_68_points(data):
    theirs = read(data / "formats/pyfeat_image.csv")
    ours = mien.analyze(data / "media/single_face.jpg", format="pyfeat")
    misses = np.hypot(*(ours[POINTS] - theirs[POINTS]).to_numpy().reshape(2, 68))
    assert (
        misses[17:].max() < 0.07 * theirs.FaceRectWidth[0] and misses.max() < 0.12 * theirs.FaceRectWidth[0]
    )
    # Turned anticlockwise in the picture, a head tilts to its own right.
    tilted = np.asarray(Image.open(data / "media/single_face.jpg").rotate(20))
    assert mien.analyze(tilted, format="pyfeat").Roll[0] - ours.Roll[0] == pytest.approx(0.35, abs=0.05)
    assert ours.AU12[0] > 0.5 and ours.happiness[0] > 0.5


def exported(convert, **readings):
    columns = {name: np.array([readings.get(name, 0.0)]) for name in [*Schema().readings, "time"]}
    rows = Table(Schema(), columns | {"source": Text.repeat("a", 1), "status": Text.repeat("ok", 1)})
    return to_dataframe([convert(rows, gaze=True)])


def test_angles_are_taken_apart_in_their_order():
    pose = {"yaw": 40.0, "pitch": 25.0, "roll": -30.0}
    y_up = Rotation.from_euler("yxz", [pose["yaw"], -pose["pitch"], pose["roll"]], degrees=True).as_matrix()
    y_down = Rotation.from_matrix(np.diag([1, -1, -1]) @ y_up @ np.diag([1, -1, -1]))
    openface, pyfeat = exported(exports.openface, **pose), exported(exports.pyfeat, **pose)
    assert [openface[f"pose_R{axis}"][0] for axis in "xyz"] == pytest.approx(y_down.as_euler("XYZ"))
    a, b, c = y_down.inv().as_euler("xyz")
    assert [pyfeat[name][0] for name in ("Pitch", "Yaw", "Roll")] == pytest.approx([a, -b, c])


def test_openface_gaze_is_the_heads_and_the_eyes_together():
    left = exported(exports.openface, yaw=20.0, gaze_yaw=10.0)
    up = exported(exports.openface, pitch=20.0, gaze_pitch=-5.0)
    assert np.degrees([left["gaze_angle_x"], up["gaze_angle_y"]]).ravel() == pytest.approx([30, -15])


def test_pyfeat_angles_are_positive_upwards_and_to_the_subjects_right():
    left = exported(exports.pyfeat, yaw=20.0, gaze_yaw=10.0).iloc[0]
    up = exported(exports.pyfeat, pitch=20.0, gaze_pitch=-5.0).iloc[0]
    angles = [left.Yaw, left.gaze_yaw, left.gaze_angle, up.Pitch, up.gaze_pitch]
    assert np.degrees(angles) == pytest.approx([-20, -30, 30, 20, 15])


def test_pyfeat_units_are_probabilities_and_times_are_minutes():
    columns = exported(exports.pyfeat, AU01=1.0, AU02=5.0, time=125.9)
    assert [columns[unit][0] for unit in ("AU04", "AU01", "AU02")] == pytest.approx([0, 0.5, 0.99], abs=0.005)
    assert columns["approx_time"].tolist() == ["02:05"]
