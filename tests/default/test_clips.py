"""Real clips with default settings: the neutral, covers and cuts."""

import numpy as np
import pandas as pd
import pytest

import mien
from mien.io.video.reading import read_frames
from tests.drawn import render


@pytest.fixture(scope="module")
def clips(data):
    return data.parent / "cases/clips"


def test_a_face_at_rest_before_a_smile_is_neutral(data):
    expression = mien.analyze(data / "media/single_face.mp4").expression
    assert expression[expression != expression.shift()].tolist() == ["neutral", "happiness"]


def test_a_mild_smile_that_fills_most_of_a_clip_is_not_subtracted(clips):
    table = mien.analyze(clips / "mostly_mild_smile.mp4")
    assert set(table.expression[:3]) == {"neutral"}
    assert set(table.expression[7:]) == {"happiness"}
    assert table.AU12[7:].min() > table.AU12[:3].max() + 0.5


def test_crying_behind_a_hand_is_no_happiness(data):
    table = mien.analyze(data / "media/talking.mp4").set_index("frame")
    assert table.status[110] == "covered"
    assert set(table.expression.loc[20:115].dropna()) == {"sadness"}


@pytest.mark.parametrize(("name", "people"), [("cut_at_12_fps", 2), ("eight_people_cuts", 8)])
def test_a_cut_gives_nobody_an_emotion(clips, name, people):
    table = mien.analyze(clips / f"{name}.mp4")
    assert table.face.nunique() == people
    assert set(table.expression) == {"neutral"}


@pytest.mark.parametrize("subject", ["p5", "p7"])
def test_a_subjects_resting_takes_are_neutral(data, subject):
    manifest = pd.read_csv(data / "buhmap/labels.csv").query("subject == @subject")
    table = mien.analyze(manifest=manifest.assign(path=[data / "buhmap" / path for path in manifest.path]))
    assert (table.query("label == 'neutral' and status == 'ok'").expression == "neutral").mean() >= 0.9


@pytest.mark.parametrize("model", [None, "shape"])
def test_a_neutral_with_parted_lips_or_a_blink_makes_no_smile_of_rest(data, model):
    """The speaker rests at first, then speaks, and blinks in frames 43 and 51."""
    pictures = [frame.picture.rgb() for frame in read_frames(data / "speech/bbaf2n.mpg")]
    parted = mien.analyze(pictures, model=model, jobs=1).AU25.idxmax()
    for neutral in (parted, 43):
        table = mien.analyze(pictures[:10], pictures[neutral], model=model, jobs=1)
        assert set(table.expression) == {"neutral"}
        assert table.AU12.max() < 1


@pytest.mark.parametrize("model", [None, "shape"])
def test_looking_down_is_not_closed_eyes(model):
    down = mien.analyze(render((0, -10, 0), gaze=(0, -25), lids_down=0.5), render(), model=model).iloc[0]
    assert down.AU43 < 1
    assert np.isfinite(down.gaze_pitch)
