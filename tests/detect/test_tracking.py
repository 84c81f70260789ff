import itertools
import threading

import numpy as np
import pytest
from PIL import Image

from benchmarks import cuts
from mien.detect import find_faces, observe_frames, observe_video
from mien.errors import InputError
from mien.faces import NO_FACE, Observations
from mien.io.video.reading import read_frames
from tests.detect.scenes import centres, film, observed, pushed, scene
from tests.drawn import portrait


@pytest.fixture(params=["file", "live"])
def watch(request, tmp_path):
    """Both ways to track frames."""
    if request.param == "live":
        return pushed
    return lambda pictures, **options: observed(film(tmp_path / "clip.mp4", pictures), **options)


@pytest.mark.parametrize(
    ("name", "faces"),
    [
        ("talking.mp4", [0] * 472),
        ("single_face.mp4", [0] * 72),
        ("face_then_none.mov", [0] * 72 + [NO_FACE] * 97),
        ("no_face.mp4", [NO_FACE] * 95),  # its lettering fools the mesh alone
    ],
)
def test_real_clips_give_a_row_a_frame(data, name, faces):
    seen = observed(data / "media" / name)
    assert seen.faces.tolist() == faces
    assert seen.frames.tolist() == list(range(len(faces)))
    assert np.isnan(seen.landmarks[~seen.found]).all()


def test_a_tracked_frame_has_the_landmarks_of_the_same_still(watch):
    head = portrait(height=320, label="happiness", yaw=35)
    pictures = [scene((head, 300 + 2 * step, 180)) for step in range(8)]
    tracked, still = watch(pictures).landmarks[-1], find_faces(pictures[-1]).landmarks[0]
    assert np.linalg.norm(tracked - still, axis=1).mean() < 1.3


def crossing(frames, people=(1, 4), turn_back=False):
    behind, in_front = (portrait(person) for person in people)
    reach = np.linspace(-200, 200, frames)
    xs = 320 + (-np.abs(reach) if turn_back else reach)
    return [scene((behind, x, 175), (in_front, 640 - x, 185)) for x in xs], np.stack([xs, 640 - xs])


@pytest.mark.parametrize(
    ("frames", "people", "turn_back"),
    [(30, (1, 2), False), (90, (4, 5), False), (60, (3, 6), True)],
)
def test_ids_stay_with_two_people_who_meet(watch, frames, people, turn_back):
    pictures, xs = crossing(frames, people, turn_back)
    seen = watch(pictures)
    assert set(seen.faces) == {0, 1}
    assert seen.faces[-2:].tolist() == [0, 1]
    on_the_left = seen.faces[centres(seen[:2])[:, 0].argmin()]
    expected = xs[(seen.faces != on_the_left).astype(int), seen.frames]
    assert np.abs(centres(seen)[:, 0] - expected).max() < 25


def test_the_result_is_the_same_on_any_number_of_threads(tmp_path):
    path = film(tmp_path / "clip.mp4", crossing(110)[0])
    one, *others = (observed(path, threads=threads) for threads in (1, 2, 5))
    for other in others:
        for name in ("frames", "times", "faces", "landmarks", "confidence", "boxes"):
            np.testing.assert_array_equal(getattr(other, name), getattr(one, name))


@pytest.mark.parametrize(("gap", "place"), [(8, 200), (70, 450)])
def test_a_person_who_comes_back_has_the_same_id(watch, gap, place):
    before, after = scene((portrait(), 200, 180)), scene((portrait(label="happiness"), place, 180))
    seen = watch([before] * 10 + [scene()] * gap + [after] * 10)
    assert set(seen.faces[seen.found]) == {0}
    assert seen.found[-7:].all()


@pytest.mark.parametrize("gap", [0, 60])
def test_another_person_in_the_same_place_has_a_new_id(watch, gap):
    first, second = (scene((portrait(person), 320, 180)) for person in (1, 4))
    seen = watch([first] * 10 + [scene()] * gap + [second] * 30)
    assert (seen.faces[0], seen.faces[-1]) == (0, 1)


@pytest.mark.parametrize(("name", "people"), [("cut_at_12_fps.mp4", 2), ("eight_people_cuts.mp4", 8)])
def test_each_cut_gives_a_new_id(data, name, people):
    faces = observed(data.parent / "cases" / "clips" / name).faces
    assert [face for face, _ in itertools.groupby(faces)] == list(range(people))


def test_at_five_frames_a_second_ids_follow_people_through_cuts_light_smiles_and_turns(data):
    first, second, third = (cuts.photo(person) for person in ("002", "003", "004"))
    lit = (first * cuts.LIGHTS[0]).clip(0, 255).astype(np.uint8)
    smiling, turned = cuts.photo("002", "smiling_front"), cuts.photo("002", "neutral_left_3quarter")
    shots = [first, lit, first, second, first, third, first, smiling, turned]
    assert cuts.ids_by_shot(shots, 5) == [0, 0, 0, 1, 0, 2, 0, 0, 0]


def test_a_late_face_is_found_from_its_first_frame(tmp_path):
    host, guest = (portrait(1), 150, 180), (portrait(4, 130), 480, 180)
    seen = observed(film(tmp_path / "clip.mp4", [scene(host)] * 33 + [scene(host, guest)] * 25))
    assert seen.frames[seen.faces == 1].tolist() == list(range(33, 58))


def test_a_late_face_is_found_in_the_last_frames(tmp_path):
    host, guest = (portrait(1), 150, 180), (portrait(4, 130), 480, 180)
    seen = observed(film(tmp_path / "clip.mp4", [scene(host)] * 33 + [scene(host, guest)] * 9))
    assert seen.frames[seen.faces == 1].tolist() == list(range(33, 42))


def test_a_late_face_is_found_live_within_a_second():
    host, guest = (portrait(1), 150, 180), (portrait(4, 130), 480, 180)
    assert pushed([scene(host)] * 3 + [scene(host, guest)] * 25).faces[-2:].tolist() == [0, 1]


def test_a_small_face_that_enters_a_large_frame_is_found(tmp_path):
    host, guest, size = (portrait(1, 500), 500, 500), (portrait(4, 120), 1700, 900), (1080, 1920)
    seen = observed(
        film(tmp_path / "clip.mp4", [scene(host, size=size)] * 5 + [scene(host, guest, size=size)] * 20)
    )
    assert seen.frames[seen.faces == 1].tolist() == list(range(5, 25))


def test_one_face_means_the_same_one_until_a_much_larger_comes(watch):
    first = portrait(1, 170), 150, 180
    alike, larger = (portrait(4, 175), 450, 180), (portrait(4, 330), 450, 180)
    seen = watch([scene(first)] * 5 + [scene(first, alike)] * 40 + [scene(first, larger)] * 35, max_faces=1)
    assert len(seen) == 80
    assert (seen.faces[:45] == 0).all()
    assert (seen.faces[-1], centres(seen)[-1, 0] > 320) == (1, True)


def test_a_face_is_dropped_as_it_leaves_the_picture(watch):
    xs = np.arange(500, 760, 8)
    seen = watch([scene((portrait(), x, 180)) for x in xs])
    assert seen.found[xs < 600].all()
    assert not seen.found[xs > 645].any()


def test_an_excerpt_keeps_the_numbers_and_times_of_the_file(sample):
    wanted = [(frame.number, frame.time) for frame in read_frames(sample) if 11 <= frame.time < 11.5]
    seen = observed(sample, start=11, end=11.5)
    assert list(zip(seen.frames, seen.times, strict=True)) == wanted


def test_a_folder_of_frames_outlives_one_bad_frame(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for path in paths:
        Image.fromarray(portrait()).save(path)
    paths[1].write_bytes(b"not a picture")
    parts = []
    with pytest.raises(InputError, match=r"1\.png"):
        parts.extend(observe_frames(paths, fps=10))
    seen = Observations.join(parts)
    assert (seen.frames.tolist(), seen.times.tolist(), seen.faces.tolist()) == (
        [0, 2, 3],
        [0, 0.2, 0.3],
        [0] * 3,
    )


def test_stopping_early_leaves_no_thread(sample):
    before = threading.active_count()
    parts = observe_video(sample, threads=3)
    next(parts)
    parts.close()
    assert threading.active_count() == before
