import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from mien.faces import IBUG_68, MESH_478
from mien.faces.facs import ACTION_UNITS, EXPRESSIONS, SIDED_UNITS, UNITS
from mien.faces.layouts import MESH_TO_IBUG
from mien.io.landmarks.frames import observations
from mien.models.default import default_model
from tests.drawn import render
from training.photos import mirrored

READINGS = [*(f"p_{name}" for name in EXPRESSIONS), *UNITS]
ANGLES = ["yaw", "pitch", "roll"]


def in_layout(landmarks, layout):
    return landmarks if layout == MESH_478 else landmarks[..., MESH_TO_IBUG, :2]


def in_a_mirror(table):
    other = {
        u: u.replace("left", "right") if "left" in u else u.replace("right", "left") for u in SIDED_UNITS
    }
    return table.rename(columns=other).assign(yaw=-table.yaw, roll=-table.roll, gaze_yaw=-table.gaze_yaw)


@pytest.mark.parametrize("layout", [MESH_478, IBUG_68], ids=str)
def test_a_turned_head_is_not_an_expression(london, analyze, layout):
    tables = []
    for _, photos in london.groupby("subject"):
        faces = in_layout(np.stack(photos.landmarks), layout)
        table = analyze(faces, neutral=faces[(photos.path == photos.neutral).argmax()])
        tables.append(table.assign(label=photos.label.values, view=photos.view.values))
    turned = pd.concat(tables).query("view != 'front'")
    neutrals, smiles = turned.query("label == 'neutral'"), turned.query("label == 'happiness'")
    assert (neutrals.expression == "neutral").mean() >= 0.85
    assert (neutrals[list(UNITS)] >= 1).any(axis=1).mean() <= 0.1
    assert (smiles.expression == "happiness").mean() >= 0.8


@pytest.mark.parametrize(
    "pose", [(35, 0, 0), (-50, 0, 0), (0, 20, 0), (0, -20, 0), (0, 0, 25), (30, 15, -40)]
)
def test_pose_has_the_documented_signs(pose_for, analyze, pose):
    assert analyze([pose_for(pose)])[ANGLES].iloc[0].tolist() == pytest.approx(pose, abs=5)


@pytest.mark.parametrize("pose", [(0, 48, 0), (70, 0, 0)])
def test_a_face_turned_too_far_gets_no_reading(pose_for, analyze, pose):
    table = analyze([pose_for(pose)])
    assert table.status[0] in ("out_of_range", "no_face")
    assert table[READINGS].isna().all(axis=None)


@pytest.fixture(params=[None, "shape"], ids=["skin", "shape"])
def model(request):
    return request.param


@pytest.fixture
def act(model):
    """Return the readings of a render against the face at rest."""
    return lambda *pose, **actions: mien.analyze(render(*pose, **actions), render(), model=model).iloc[0]


@pytest.mark.parametrize("unit", [unit for unit in ACTION_UNITS if unit != "AU45"])
def test_each_action_unit_responds(act, unit):
    actions = {"AU25": {"AU16": 0.8}, "AU26": {"jaw": 0.3}, "AU27": {"jaw": 0.9}}.get(unit, {unit: 0.9})
    assert act(**actions)[unit] >= 1


def test_no_action_unit_shows_at_rest(act):
    assert act()[list(UNITS)].max() < 0.3


@pytest.mark.parametrize("name", SIDED_UNITS)
def test_one_sided_actions_read_on_their_own_side(act, model, name):
    unit, side = name.split("_")
    strengths, other = ((0.9, 0), "right") if side == "left" else ((0, 0.9), "left")
    row = act(**{unit: strengths})
    if (model, unit) == ("shape", "AU14"):  # landmarks barely show one dimple
        assert pd.isna(row[name])
    else:
        assert row[name] >= 1
        assert row[name] > 1.3 * row[f"{unit}_{other}"]


@pytest.mark.parametrize("gaze", [(20, 0), (-20, 0), (0, 15), (0, -15)])
def test_gaze_follows_the_eyes(act, model, gaze):
    lids = {"lids_up": max(gaze[1] / 45, 0), "lids_down": max(-gaze[1] / 50, 0)}  # they follow the eyes
    read = act(gaze=gaze, **lids)[["gaze_yaw", "gaze_pitch"]].to_numpy(float)
    assert read @ gaze / np.linalg.norm(read) / np.linalg.norm(gaze) > 0.9
    assert (0.33 if model else 0.6) < np.linalg.norm(read) / np.linalg.norm(gaze) < 1.4


def test_shut_eyes_have_no_gaze(act):
    row = act(AU43=1)
    assert row.status == "ok"
    assert row[["gaze_yaw", "gaze_pitch"]].isna().all()


@pytest.mark.parametrize("layout", [MESH_478, IBUG_68], ids=str)
def test_mirrored_landmarks_swap_the_sides(drawn_faces, portrait, analyze, layout):
    faces = in_layout(np.stack([*drawn_faces.landmarks, portrait("happiness", 35)]), layout)
    flipped = mirrored(faces, layout.mirror)
    seen, reflected = analyze(faces, neutral=faces[0]), analyze(flipped, neutral=flipped[0])
    columns = [*ANGLES, "gaze_yaw", "gaze_pitch", *READINGS]
    np.testing.assert_allclose(in_a_mirror(reflected)[columns], seen[columns], atol=2e-3)


def test_a_mirrored_photo_swaps_the_sides(data, tmp_path):
    photo = data / "london/photos/001_smiling_left_3quarter.jpg"
    cv2.imwrite(tmp_path / "mirrored.png", cv2.imread(photo)[:, ::-1])
    seen, reflected = mien.analyze(photo), in_a_mirror(mien.analyze(tmp_path / "mirrored.png"))
    np.testing.assert_allclose(reflected[ANGLES], seen[ANGLES], atol=4)
    np.testing.assert_allclose(reflected[list(UNITS)], seen[list(UNITS)], atol=0.7)


@given(st.floats(-np.pi, np.pi), st.floats(0.5, 2), st.floats(-0.5, 0.5), st.floats(1e-3, 1e3))
def test_no_affine_camera_changes_a_reading(portrait, angle, aspect, shear, zoom):
    model, face = default_model(MESH_478), portrait("happiness")[:, :2].astype(float)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    seen = face @ [[aspect, shear], [0, 1]] @ turn * zoom + 40
    before, after = model.score(model.encode(observations(np.stack([face, seen]))), None).values[
        :, len(ANGLES) :
    ]
    assert after == pytest.approx(before, abs=1e-3, nan_ok=True)


def test_files_with_y_up_or_no_depth_read_the_same(portrait, analyze):
    face = portrait("happiness", 35)
    columns = [*ANGLES, *READINGS]
    for variant in (face * (1, -1, -1), face[:, :2]):
        np.testing.assert_allclose(analyze([variant])[columns], analyze([face])[columns], atol=2e-3)


def test_a_reading_does_not_depend_on_its_batch(drawn_faces):
    model, faces = default_model(MESH_478), drawn_faces.landmarks
    together = model.score(model.encode(observations(faces)), None).values
    apart = [model.score(model.encode(observations(face[None])), None).values[0] for face in faces]
    np.testing.assert_array_equal(apart, together)


def test_68_points_in_another_order_get_no_reading(portrait, analyze):
    face = in_layout(portrait("neutral"), IBUG_68)
    table = analyze([face, np.roll(face, 17, axis=0), np.random.default_rng(0).permutation(face)])
    assert (table.status == "ok").tolist() == [True, False, False]
