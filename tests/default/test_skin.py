"""The model for photos and video, which reads the skin: what it adds, and what it refuses to read."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from mien.detect import find_faces
from mien.detect.skin import SkinNetwork
from mien.faces import MESH_478
from mien.faces.facs import EXPRESSIONS, UNITS
from mien.io.archive import read_archive, write_archive
from mien.io.photo import read_photo
from mien.models.default import default_model
from tests import drawn

PROBABILITIES = [f"p_{name}" for name in EXPRESSIONS]
VISIBILITY = ["brows_visible", "eyes_visible", "mouth_visible"]
NEGATIVE = ["anger", "disgust", "fear", "sadness"]


@pytest.fixture(scope="module")
def cases(data):
    return data.parent / "cases"


@pytest.fixture(scope="module")
def smile(data):
    return read_photo(data / "london/photos/001_smiling_front.jpg")


def largest(pictures, **options):
    return mien.analyze(pictures, **options).drop_duplicates("recording").reset_index(drop=True)


def test_real_web_faces_are_read_as_their_voters_read_them(data):
    from training.photos import enlarged, ferplus

    rows, pictures = ferplus("dev")
    votes = rows[list(EXPRESSIONS)]
    labels = votes.idxmax(axis=1)[votes.max(axis=1) > 5].groupby(lambda row: votes.loc[row].idxmax()).head(16)
    table = largest([enlarged(pictures[row]) for row in labels.index])
    assert (table.expression == labels.to_numpy()).fillna(False)[table.status != "covered"].mean() >= 0.68


@pytest.mark.parametrize(("model", "most"), [(None, 0.14), ("shape", 0.24)])
def test_an_everyday_face_seldom_looks_like_an_emotion(data, model, most):
    from training.photos import fairface

    table = largest(fairface("dev")[1][:120], model=model).query("status == 'ok'")
    assert len(table) > 85
    assert table.expression.isin(NEGATIVE).mean() <= most


@pytest.mark.parametrize(
    ("name", "region", "empty", "kept"),
    [
        ("mask", "mouth", ["AU12", "AU25", "AU14_left"], ["AU01", "AU43", "gaze_yaw"]),
        ("dark_glasses", "eyes", ["AU05", "AU43", "AU45", "gaze_yaw", "gaze_pitch"], ["AU12", "AU25"]),
        ("cut_at_lips", "mouth", ["AU12", "AU26"], ["AU04", "AU43"]),
    ],
)
def test_what_is_hidden_is_not_read(cases, name, region, empty, kept):
    row = mien.analyze(cases / f"pictures/{name}.jpg", neutral=cases / "pictures/rest.jpg").iloc[0]
    assert row.status == "covered"
    assert row[f"{region}_visible"] < 0.5
    assert row[["expression", *PROBABILITIES, *empty]].isna().all()
    assert row[["yaw", *kept]].notna().all()
    assert (row[list(UNITS)].dropna() < 1).all()


def test_a_covered_face_is_no_neutral(cases):
    with pytest.raises(mien.InputError, match=r"mask\.jpg: the face is partly covered"):
        mien.analyze(cases / "pictures/rest.jpg", neutral=cases / "pictures/mask.jpg")


def test_a_brief_cover_starts_no_episode(cases, tmp_path):
    table = mien.analyze(cases / "clips/brief_cover.mp4", events=tmp_path / "events.csv")
    assert set(table.status) == {"ok", "covered"}
    assert set(table.expression.dropna()) == {"neutral"}
    assert "happiness" not in (tmp_path / "events.csv").read_text()


def test_a_hand_over_the_mouth_is_a_cover(data):
    table = mien.analyze(data / "signing/bird.mkv").set_index("frame")
    assert (table.status.loc[16:40] != "ok").mean() >= 0.85
    assert set(table.status.drop(range(10, 47))) == {"ok"}


def test_beards_glasses_and_turns_are_no_cover(london):
    table = mien.analyze(list(london.tracks), baseline="population")
    assert (table.status == "ok").mean() >= 0.99
    assert table.quality.min() > 0.7


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rgb: cv2.resize(rgb, None, fx=0.13, fy=0.13, interpolation=cv2.INTER_AREA),
        lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 6),
        lambda rgb: rgb // 8,
    ],
    ids=["small", "blurred", "dark"],
)
def test_quality_falls_with_the_picture(smile, spoil):
    sharp, spoilt = largest([smile, spoil(smile)]).quality
    assert sharp > 0.9
    assert spoilt < 0.75


def test_a_face_that_is_lost_in_blur_gets_no_reading(smile):
    table = largest([cv2.GaussianBlur(smile, (0, 0), sigma) for sigma in (14, 17, 20)])
    assert "out_of_range" in set(table.status)
    assert table[["expression", *UNITS]].isna().all(axis=None)


@pytest.mark.parametrize("degrees", range(30, 360, 30))
def test_a_face_at_any_roll_is_read_upright(degrees):
    smile = read_photo(drawn.photo(1, "happiness"))
    turn = cv2.getRotationMatrix2D((len(smile) / 2,) * 2, degrees, 1)
    upright, turned = (
        row for _, row in largest([smile, cv2.warpAffine(smile, turn, smile.shape[:2])]).iterrows()
    )
    assert abs((turned.roll - upright.roll - degrees + 180) % 360 - 180) < 4
    assert turned.expression == "happiness"
    assert pytest.approx(upright.AU12, abs=0.5) == turned.AU12


@pytest.mark.parametrize("name", ["pictures/upside_down.jpg", "clips/upside_down.mp4"])
def test_upside_down_files_are_read(cases, name):
    table = mien.analyze(cases / name)
    assert set(table.status) == {"ok"}
    assert (table.roll.abs() > 165).all()


def test_the_shape_model_reads_a_photo_as_it_reads_its_landmarks():
    smile = read_photo(drawn.photo(1, "happiness"))
    by_shape, of_landmarks = mien.analyze(smile, model="shape"), mien.analyze(find_faces(smile).landmarks)
    columns = [*PROBABILITIES, *UNITS, "model", "quality", *VISIBILITY]
    pd.testing.assert_frame_equal(by_shape[columns], of_landmarks[columns], atol=1e-3)
    assert by_shape.model[0] != mien.analyze(smile).model[0]


def test_a_neutral_may_be_of_the_other_kind():
    rest, smile = (read_photo(drawn.photo(1, label)) for label in ("neutral", "happiness"))
    for face, neutral in [(smile, find_faces(rest).landmarks), (find_faces(smile).landmarks, rest)]:
        row = mien.analyze(face, neutral=neutral).iloc[0]
        assert (row.baseline, row.expression) == ("given", "happiness")


@given(st.lists(st.integers(0, 15), min_size=1, max_size=9))
def test_a_reading_does_not_depend_on_its_batch(drawn_faces, rows):
    model = default_model(MESH_478, skin=True)
    codes = model.encode(drawn_faces)
    together = model.score(codes, codes[0]).values
    np.testing.assert_array_equal(
        model.score(model.encode(drawn_faces[np.array(rows)]), codes[0]).values, together[rows]
    )


def test_a_mirrored_skin_swaps_the_halves_of_its_embedding(drawn_faces):
    network = SkinNetwork(default_model(MESH_478, skin=True).stored[1])
    seen, reflected = (network(skins)[0] for skins in (drawn_faces.skin, drawn_faces.skin[:, :, ::-1]))
    np.testing.assert_allclose(reflected, np.roll(seen, seen.shape[1] // 2, axis=1), atol=1e-3)


def test_the_kernels_compute_plain_convolutions(drawn_faces):
    arrays = default_model(MESH_478, skin=True).stored[1]
    skin = drawn_faces.skin[0].astype(float)
    x = ((skin - skin.mean()) / (skin.std() + 1))[..., None]
    for layer in range(7):
        kernels, biases = arrays[f"skin.{layer}.kernels"].astype(float), arrays[f"skin.{layer}.biases"]
        size = len(kernels)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(x, [(1, 1), (1, 1), (0, 0)]), (size, size), (0, 1)
        )
        mixed = (
            np.einsum("yxcij,ijco->yxo", windows[:: size - 2, :: size - 2], kernels, optimize=True) + biases
        )
        x = (mixed + x if size == 3 else mixed).clip(0)
    expected = np.tensordot(x, arrays["skin.7.kernels"].astype(float), 3) + arrays["skin.7.biases"]
    np.testing.assert_allclose(SkinNetwork(arrays)(drawn_faces.skin[:1])[0][0], expected, atol=1e-3)


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """The file of a model that was trained on the drawn people."""
    path = tmp_path_factory.mktemp("own") / "own.mien"
    mien.train(drawn.manifest(), path, jobs=1)
    return path


def test_a_trained_model_uses_the_skin_and_still_reads_landmarks(data, london):
    rows = london.query("view == 'front'").head(24)
    manifest = rows[["subject", "label"]].assign(path=[data / "london" / path for path in rows.path])
    model = mien.train(manifest, jobs=1)
    assert any("skin" in name for name in model.shares)
    others = london.tail(60)
    for tracks, least in [
        (others.tracks, 0.8),
        ([replace(track, skin=None) for track in others.tracks], 0.7),
    ]:
        table = mien.analyze(list(tracks), model=model, baseline="population")
        assert (table.expression == others.label.to_numpy()).mean() >= least


def test_a_trained_model_gives_no_label_to_a_covered_face(own_model, cases):
    row = mien.analyze(cases / "pictures/mask.jpg", model=own_model).iloc[0]
    assert row.status == "covered"
    assert row[["expression", "p_neutral", "p_happiness"]].isna().all()


@pytest.mark.parametrize(
    "name", ["skin.0.kernels", "skin.3.kernels", "skin.3.biases", "skin.7.kernels", "blend"]
)
def test_a_skin_network_of_the_wrong_size_is_never_run(own_model, tmp_path, name):
    header, arrays = read_archive(own_model)
    write_archive(tmp_path / "cut.mien", header, arrays | {f"base/{name}": arrays[f"base/{name}"][:-1]})
    with pytest.raises(mien.InputError, match="damaged"):
        mien.load_model(tmp_path / "cut.mien")
