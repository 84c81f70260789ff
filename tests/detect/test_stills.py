import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mien
from mien.detect import find_faces, observe_photo
from mien.detect.crop import Crop
from mien.detect.mesh import FaceMesh
from mien.errors import UsageError
from mien.io.photo import read_photo
from mien.io.video.reading import read_frames
from tests.detect.scenes import centres, scene
from tests.drawn import portrait


@pytest.mark.parametrize(
    ("name", "count"), [("five_faces.jpg", 5), ("single_face.jpg", 1), ("alpha.png", 1), ("no_face.jpg", 0)]
)
def test_real_photos_give_their_faces_largest_first(data, name, count):
    [seen] = observe_photo(data / "media" / name)
    assert (seen.found.sum(), len(seen)) == (count, max(count, 1))
    assert not (np.diff(seen.boxes[:, 2] * seen.boxes[:, 3]) > 0).any()


@pytest.mark.parametrize("max_faces", [1, 2, 4])
def test_a_limit_keeps_the_largest(data, max_faces):
    rgb = read_photo(data / "media" / "five_faces.jpg")
    np.testing.assert_allclose(find_faces(rgb, max_faces).boxes, find_faces(rgb).boxes[:max_faces], atol=2)


def test_every_three_quarter_view_is_found_once(data):
    for path in sorted((data / "london" / "photos").glob("*3quarter.jpg"))[::7]:
        assert find_faces(read_photo(path)).faces.tolist() == [0], path.name


@pytest.mark.parametrize(("label", "yaw"), [("neutral", 0), ("happiness", 35)])
def test_a_face_that_fills_the_picture_is_found(label, yaw):
    head = portrait(1, 500, label, yaw)
    left, top, width, height = find_faces(head).boxes[0].astype(int)
    assert find_faces(head[top + height // 8 : top + height, left : left + width]).faces.tolist() == [0]


@pytest.mark.parametrize(("size", "height"), [((1080, 1920), 110), ((2160, 3840), 85), ((1920, 1080), 150)])
def test_small_faces_are_found_anywhere_in_a_large_picture(size, height):
    places = np.array([(0.04, 0.06), (0.33, 0.5), (0.5, 0.93), (0.67, 0.2), (0.95, 0.9)]) * size[::-1]
    heads = [portrait(person, height) for person in (1, 2, 3, 4, 5)]
    found = centres(
        find_faces(scene(*((head, *place) for head, place in zip(heads, places, strict=True)), size=size))
    )
    np.testing.assert_allclose(found[found[:, 0].argsort()], places, atol=height / 6)


def test_an_ear_is_no_face(data):
    for name in ("099_neutral_right_3quarter", "105_smiling_left_3quarter"):
        photo = cv2.resize(read_photo(data / "london" / "photos" / f"{name}.jpg"), (1350, 1350))
        assert len(find_faces(photo)) == 1


PHANTOM_PRONE = "017_smiling_left", "042_neutral_left", "132_neutral_right", "142_smiling_right"


@pytest.mark.parametrize("name", PHANTOM_PRONE)
def test_no_face_is_read_off_the_cheek_of_a_profile(data, name):
    profile, turned = (
        read_photo(data / "london/photos" / f"{name}_{view}.jpg") for view in ("profile", "3quarter")
    )
    following = mien.Analyzer()
    for shift in range(20):
        assert following.push(turned, 2 * shift).status.tolist() == ["ok"]
        for analyzer in (following, mien.Analyzer()):
            assert "ok" not in analyzer.push(np.roll(profile, shift, 1), 2 * shift + 0.04).status.tolist()


def test_a_small_face_beside_a_large_one_is_found():
    picture = scene((portrait(1, 500), 300, 300), (portrait(2, 190), 520, 380), size=(600, 800))
    assert find_faces(picture).faces.tolist() == [0, 1]


def test_a_class_photo_gives_everyone():
    heads = [portrait(person, 150) for person in range(1, 9)]
    placed = [
        (heads[(row + seat) % 8], 150 + 180 * seat, 200 + 220 * row) for row in range(4) for seat in range(10)
    ]
    assert len(find_faces(scene(*placed, size=(1080, 1920)))) == 40


@pytest.mark.parametrize("turns", [1, 3])
def test_a_face_on_its_side_has_the_same_landmarks(turns):
    head = portrait(height=300)
    x, y, _ = find_faces(head).landmarks[0].T
    expected = (y, head.shape[1] - 1 - x) if turns == 1 else (head.shape[0] - 1 - y, x)
    found = find_faces(np.rot90(head, turns)).landmarks[0, :, :2]
    assert np.linalg.norm(found - np.transpose(expected), axis=1).mean() < 1


@pytest.mark.parametrize("height", [1600, 200])
def test_a_large_jpeg_has_landmarks_in_its_own_pixels(tmp_path, height):
    path = tmp_path / "phone.jpg"
    Image.fromarray(scene((portrait(height=height), 2500, 1200), size=(3024, 4032))).save(path)
    [seen], whole = observe_photo(path), find_faces(read_photo(path))
    assert np.abs(seen.landmarks - whole.landmarks).mean() < height / 400
    np.testing.assert_allclose(seen.boxes[0, :2], seen.landmarks[0, :, :2].min(axis=0), atol=1e-3)


def test_lettering_is_no_face_at_any_turn(data):
    for frame in list(read_frames(data / "media/no_face.mp4"))[40::2]:
        rgb = cv2.resize(frame.picture.rgb(), (640, 360))
        assert not any(find_faces(np.rot90(rgb, turns)).found.any() for turns in range(4))


@pytest.mark.parametrize(
    "name",
    ["024_neutral_front", "042_smiling_front", "061_smiling_left_3quarter", "070_neutral_right_3quarter"],
)
def test_no_face_is_made_up_on_one_that_is_upside_down(data, name):
    table = mien.analyze(np.rot90(read_photo(data / f"london/photos/{name}.jpg"), 2))
    assert table.roll.abs().tolist() == pytest.approx([180], abs=25)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 30), st.integers(0, 2**32 - 1))
def test_noise_holds_no_face(height, width, grain, seed):
    noise = np.random.default_rng(seed).integers(
        0, 256, (height // grain + 1, width // grain + 1, 3), np.uint8
    )
    assert not find_faces(cv2.resize(noise, (width, height))).found.any()


@pytest.mark.parametrize(
    "picture", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_what_is_no_rgb_picture_is_refused(picture):
    with pytest.raises(UsageError, match="uint8 RGB"):
        find_faces(picture)


def test_the_mesh_gives_what_mediapipe_does(data):
    # From mediapipe 0.10.21 with refine_landmarks, after 20 frames of this one photo.
    expected = {
        1: (268.3, 301.3, -45.8),  # nose tip
        152: (277.4, 399.2, 10.8),  # chin
        14: (276.1, 344.3, -9.6),  # lower lip
        61: (235.0, 328.6, 16.9),  # right lip corner
        159: (229.4, 243.9, 4.7),  # right upper lid
        334: (324.9, 214.4, -16.1),  # left brow
        468: (234.4, 247.7, 8.6),  # right iris
        474: (322.7, 244.9, -2.2),  # left iris
    }
    rgb, mesh = read_photo(data / "media" / "single_face.jpg"), FaceMesh()
    landmarks = find_faces(rgb).landmarks[0]
    for _ in range(5):
        landmarks, _ = mesh(rgb, Crop.around(landmarks))
    np.testing.assert_allclose(landmarks[list(expected)], list(expected.values()), atol=0.4)
