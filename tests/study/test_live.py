from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import mien
from mien.io.photo import read_photo
from mien.io.video.reading import read_frames
from tests import drawn


@pytest.fixture(scope="module")
def frames():
    """The demo's first 4.5 seconds: a blink at 1 s, and a smile from 3.4 s."""
    return [
        (frame.picture.rgb(), frame.time) for frame in read_frames(files("mien") / "data/demo.mp4", 0, 4.5)
    ]


def stream(frames, **options):
    analyzer = mien.Analyzer(**options)
    return pd.concat([analyzer.push(*frame) for frame in frames], ignore_index=True)


def test_live_frames_give_the_table(frames):
    table = stream(frames)
    assert list(table.columns) == list(mien.analyze(frames[0][0]).columns)
    assert table.frame.tolist() == list(range(len(frames)))
    assert table.baseline.iloc[[0, -1]].tolist() == ["population", "estimated"]
    assert table.AU45[table.time.between(0.8, 1.3)].max() > 1
    assert set(table.expression[table.time > 4]) == {"happiness"}


def test_smoothing_is_a_mean_of_the_past(frames):
    step = frames[1][1]
    raw, smooth = (stream(frames[:20], smooth=seconds) for seconds in (0, 3 * step))
    assert smooth.yaw[3:].to_numpy() == pytest.approx(raw.yaw.rolling(3).mean()[3:], abs=1e-3)
    assert smooth.AU43.equals(raw.AU43)


def test_a_neutral_goes_to_one_face_only():
    analyzer = mien.Analyzer(drawn.photo(1), landmarks=True)
    subject, other = (read_photo(drawn.photo(person, "happiness")) for person in (1, 4))
    for frame in range(40):
        rows = analyzer.push(np.hstack([subject, other * (frame > 0)]), frame / 30)
    assert rows.baseline[0] == "given" != rows.baseline[1]
    assert rows.x_1[0] < subject.shape[1] < rows.x_1[1]


def test_no_face_and_wrong_input():
    analyzer, blank = mien.Analyzer(), np.zeros((90, 120, 3), np.uint8)
    assert analyzer.push(blank, 1).status.tolist() == ["no_face"]
    for rgb, time in [(blank, 0.5), (blank, np.nan), (blank / 255, 2)]:
        with pytest.raises(mien.UsageError):
            analyzer.push(rgb, time)
    assert analyzer.push(blank, 1.5).frame.tolist() == [1]


def test_changing_one_frames_rows_leaves_the_next_alone():
    analyzer, blank = mien.Analyzer(), np.zeros((90, 120, 3), np.uint8)
    first = analyzer.push(blank, 0)
    first.loc[0, "status"], first.columns.name = "edited", "mine"
    first.insert(0, "trial", 1)
    second = analyzer.push(blank, 1)
    assert (second.status[0], second.columns.name, second.columns[0]) == ("no_face", None, "source")


def test_each_frames_rows_are_its_own(frames):
    analyzer = mien.Analyzer(landmarks=True)
    first, second = (analyzer.push(*frames[number]) for number in (0, 100))
    assert (first.frame[0], second.frame[0], second.time[0]) == (0, 1, frames[100][1])
    third = analyzer.push(*frames[101])
    assert first.AU12[0] < 1 < second.AU12[0] != third.AU12[0] and third.x_61[0] != first.x_61[0]


def test_the_neutral_can_be_set_while_it_runs(frames):
    analyzer = mien.Analyzer(baseline="population", smooth=0)
    with pytest.raises(mien.UsageError, match="no face is in view"):
        analyzer.set_neutral()
    before = [analyzer.push(*frame) for frame in frames[:10]][-1]
    analyzer.set_neutral()
    after = analyzer.push(*frames[10])
    assert (before.baseline[0], after.baseline[0], after.baseline_source[0]) == (
        "population",
        "given",
        "recording",
    )
    analyzer.set_neutral(frames[0][0])
    assert analyzer.push(*frames[100]).loc[0, ["baseline_source", "expression"]].tolist() == [
        "picture",
        "happiness",
    ]
