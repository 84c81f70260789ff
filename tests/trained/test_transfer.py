import av
import numpy as np
import pytest

import mien
from mien.geometry import distance, from_landmarks
from tests import drawn

CAMERA = np.array([[0.7, 0.25], [0.45, 1.1]])


def apart(a, b):
    return distance(from_landmarks(a), from_landmarks(b))


def test_a_face_under_another_camera_moves_as_that_camera_would_see_it(troupe):
    person = troupe.person()
    clip = np.repeat(person[None], 5, axis=0)
    clip[:, :3, 1] += np.linspace(0, 20, 5)[:, None]  # a jaw drops, and the rest stays
    source, target = (
        troupe.folder / troupe.save(*item) for item in [("a", clip), ("b", clip[:1] @ CAMERA + 50)]
    )
    np.testing.assert_allclose(mien.transfer(source, target), clip @ CAMERA + 50, atol=0.01)


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".npz"])
def test_a_long_clip_is_written_as_it_is_returned(troupe, suffix):
    clip = troupe.clip(troupe.person(), "pout", frames=40_000)
    clip[::1000] = np.nan
    target, output = troupe.person(), troupe.folder / f"moved{suffix}"
    moved = mien.transfer(clip, target, output)
    assert len(moved) == 40_000 - 40
    np.testing.assert_allclose(moved[-1], mien.transfer(clip[[1, -1]], target)[-1], atol=1e-6)
    np.testing.assert_allclose(mien.read(output)[0].landmarks, moved, atol=1e-4)
    with pytest.raises(mien.UsageError, match="up to 10,000 frames"):
        mien.transfer(clip, target, troupe.folder / "moved.gif")


@pytest.mark.parametrize("strength", [0, 0.5, 2, -1])
def test_strength_scales_a_real_smile_on_another_person(data, strength):
    source, target = data / "buhmap/p1_happiness_1.csv", data / "buhmap/p2_neutral_1.csv"
    smile, face = mien.read(source)[0].landmarks, mien.read(target)[0].landmarks[0]
    moved = mien.transfer(source, target, strength=strength)
    np.testing.assert_allclose(apart(face, moved), abs(strength) * apart(smile[0], smile), atol=1e-9)
    widths = np.linalg.norm(moved[:, 54] - moved[:, 48], axis=1)
    assert np.sign(np.round(widths[apart(smile[0], smile).argmax()] - widths[0], 6)) == np.sign(strength)


def test_the_command_writes_landmarks_with_their_times(sample, tmp_path, run):
    source, target = sample, drawn.photo(2)
    assert run("transfer", source, target, "-o", tmp_path / "moved.csv", "--strength", 1.5)[0] == 0
    [written] = mien.read(tmp_path / "moved.csv")
    np.testing.assert_allclose(written.landmarks, mien.transfer(source, target, strength=1.5), atol=1e-4)
    np.testing.assert_allclose(written.times, mien.read(source)[0].times, atol=1e-5)


@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_a_photos_smile_becomes_an_animation(tmp_path, suffix):
    smile, neutral, other = drawn.photo(1, "happiness"), drawn.photo(1), drawn.photo(2)
    assert mien.transfer(smile, other, tmp_path / f"smile{suffix}", neutral=neutral).shape == (1, 478, 3)
    with av.open(tmp_path / f"smile{suffix}") as video:
        frames = [frame.to_ndarray(format="gray").astype(int) for frame in video.decode(video=0)]
    changes = [(abs(frame - frames[0]) > 100).sum() for frame in frames]
    assert changes[len(frames) // 2] > 500 > 10 * changes[-1]


def test_what_cannot_be_transferred_is_refused(troupe, run):
    person = troupe.person()
    faces = {
        "clip": troupe.clip(person, "pout"),
        "still": person[None],
        "few": person[None, :9],
        "flat": person[None, :, [0, 0]],
    }
    clip, still, few, flat = (troupe.folder / troupe.save(*item) for item in faces.items())
    output = troupe.folder / "moved.npy"
    for arguments, status, cause in [
        ((still, clip, "-o", output), 2, "needs a neutral"),
        ((clip, few, "-o", output), 1, "few.npy: it has the 9-point layout"),
        ((clip, flat, "-o", output), 1, "flat.npy: the landmarks at index 0 are collinear"),
        ((clip, still, "-o", still), 2, "also an input"),
        ((clip, still, "-o", troupe.folder / "moved.doc"), 2, "must end in"),
        ((clip, still, "-o", output, "--strength", "nan"), 2, "must be a number"),
        ((clip, troupe.folder / "scan.obj", "-o", output), 2, "mixed"),
    ]:
        code, _, complaint = run("transfer", *arguments)
        assert (code, cause in complaint) == (status, True), complaint
    assert not output.exists()
