"""Who is who, where several faces share a recording."""

import cv2
import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch import reading
from mien.io.photo import read_photo
from mien.io.video.writing import write_video
from tests import drawn


def read(person, label="neutral"):
    return cv2.resize(read_photo(drawn.photo(person, label)), (340, 340), interpolation=cv2.INTER_AREA)


def film(path, pictures, fps=10):
    write_video(path, ((number / fps, rgb) for number, rgb in enumerate(pictures)), fps)
    return path


def swaying(rgb, frame):
    return np.roll(rgb, round(4 * np.sin(frame)), axis=1)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Person 1 smiles on the left, and is away in frames 8 to 11. Person 4 rests on the right."""
    left, right = read(1, "happiness"), read(4)
    frames = (
        np.hstack([swaying(left, n) * (not 8 <= n < 12), swaying(right, n)]).astype(np.uint8)
        for n in range(20)
    )
    return film(tmp_path_factory.mktemp("pair") / "pair.mp4", frames)


def test_two_rows_give_each_of_a_pair_their_own_rows_from_one_decoding(pair, monkeypatch):
    jobs, listing = [], reading.Batch._jobs
    monkeypatch.setattr(reading.Batch, "_jobs", lambda self: jobs.extend(listing(self)) or jobs)
    neutrals = [drawn.photo(1), drawn.photo(4)]
    manifest = pd.DataFrame(
        {"path": pair, "subject": ["ann", "bob"], "position": ["left", "right"], "neutral": neutrals}
    )
    table = mien.analyze(manifest=manifest)
    assert sum(r.path == pair for job in jobs for r in job.recordings.values()) == 1
    ann, bob = (table[table.subject == name] for name in ("ann", "bob"))
    assert ann.frame.tolist() == bob.frame.tolist() == list(range(20))
    assert ann.frame[ann.status == "no_face"].tolist() == [8, 9, 10, 11]
    assert ann.box_x.max() < 300 < bob.box_x.min()
    assert set(ann.expression.dropna()) == {"happiness"} and set(bob.expression) == {"neutral"}
    assert set(table.baseline.dropna()) == {"given"}


def test_a_position_can_be_a_box(pair, cli):
    assert cli("analyze", pair, "--position", "340 0 340 340", "-o", "t.csv").status == 0
    assert pd.read_csv("t.csv").box_x.gt(300).tolist() == [True] * 20
    with pytest.warns(match="no face was found at the given position"):
        assert set(mien.analyze(pair, position=(0, 0, 10, 10)).status) == {"no_face"}


def test_one_person_is_not_both_of_a_pair():
    photo = drawn.photo(1)
    with pytest.warns(match="only one person"):
        table = mien.analyze(manifest=pd.DataFrame({"path": photo, "position": ["left", "right"]}))
    assert table.status.tolist() == ["error", "error"]


def test_a_face_that_never_moves_is_a_picture(tmp_path):
    person, poster = read(1, "happiness"), read(4)
    clip = film(tmp_path / "clip.mp4", (np.hstack([poster, swaying(person, n)]) for n in range(12)))
    table = mien.analyze(manifest=pd.DataFrame({"path": [clip], "position": "left"}))
    assert len(table) == 12 and table.box_x.min() > 300


def test_a_poster_does_not_take_the_neutral_away(data):
    clips = data.parent / "cases/clips"
    table = mien.analyze(clips / "poster.mp4", clips / "poster_rest.jpg")
    large = table.box_width > 100
    assert set(zip(table.baseline[large], table.expression[large], strict=True)) == {("given", "happiness")}
    assert "given" not in set(table.baseline[~large])


@pytest.mark.parametrize("is_live", [False, True], ids=["recorded", "live"])
def test_the_neutral_stays_with_a_person_who_leaves_and_comes_back(tmp_path, is_live):
    rest, smile, stranger = read(1), read(1, "happiness"), read(4)
    nobody = np.full_like(rest, 200)
    scenes = [(rest, nobody)] * 10 + [(nobody, nobody)] * 40 + [(stranger, smile)] * 15
    pictures = [swaying(np.hstack(scene), n) for n, scene in enumerate(scenes)]
    if is_live:
        analyzer = mien.Analyzer(rest)
        table = pd.concat([analyzer.push(rgb, n / 10) for n, rgb in enumerate(pictures)])
    else:
        table = mien.analyze(film(tmp_path / "clip.mp4", pictures), rest)
    last = table[table.frame == 64].sort_values("box_x")
    assert (last.baseline == "given").tolist() == [False, True]
    assert last.expression.iloc[1] == "happiness"
