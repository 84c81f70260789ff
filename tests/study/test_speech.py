"""Speech and blinks, on real people."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from mien.faces.openings import openings
from mien.io.video.reading import read_frames
from mien.timeseries.speech import speaking, through_speech


@pytest.fixture(scope="module")
def speaker(data):
    """He speaks from 1.0 s to 2.1 s, and blinks in frames 43 and 51."""
    return data / "speech/bbaf2n.mpg"


@pytest.fixture(scope="module", params=["recorded", "landmarks", "live"])
def table(request, speaker, tmp_path_factory):
    if request.param == "live":
        analyzer = mien.Analyzer()
        frames = (analyzer.push(frame.picture.rgb(), frame.time) for frame in read_frames(speaker))
        return pd.concat(frames, ignore_index=True)
    if request.param == "recorded":
        return mien.analyze(speaker)
    [track], path = mien.read(speaker), tmp_path_factory.mktemp("speech") / "face.npz"
    np.savez(path, landmarks=track.landmarks, times=track.times)
    return mien.analyze(path)


def test_speech_is_found_and_is_no_emotion(table):
    assert table.speaking[table.time.between(1.4, 2.0)].min() > 0.5 > table.speaking[table.time > 2.85].max()
    assert (table.expression == "neutral").mean() >= 0.95


def test_without_the_skin_most_of_a_sentence_is_still_neutral(data):
    table = mien.analyze(sorted(data.glob("speech/*.mpg")), model="shape")
    assert (table.expression == "neutral").mean() >= 0.8


def test_each_blink_is_found_once(table):
    blinks = mien.events(table).query("kind == 'blink'")
    assert blinks.apex_frame.tolist() == pytest.approx([43, 51], abs=1)


def test_action_units_stay_true_to_each_frame(speaker):
    table = mien.analyze(speaker)
    [track], spoken = mien.read(speaker), table.time.between(1, 2.1)
    raw = mien.analyze(speaker, smooth=0).AU25
    assert np.corrcoef(raw[spoken], openings(track.landmarks, track.layout)[spoken, 0])[0, 1] > 0.85
    nearby = raw.rolling(5, center=True)  # the 0.15 s of the smoothing, and not the 1.6 s of an expression
    assert table.AU25.between(nearby.min(), nearby.max())[spoken].all()
    assert set(mien.events(table).query("event == 'AU25' and 1 < apex < 2.1").in_speech) == {True}


def test_a_silent_smile_is_no_speech_and_keeps_its_onset(data):
    table = mien.analyze(data / "media/single_face.mp4")
    assert table.speaking[table.time < 2].max() < 0.5
    assert table.p_happiness.between(0.1, 0.9).sum() <= 6


def test_shut_and_narrowed_eyes_do_not_flutter(data):
    crying = mien.analyze(manifest=pd.DataFrame({"path": [data / "media/talking.mp4"], "end": 3}))
    assert mien.events(crying).query("kind == 'blink'").empty


@given(st.sampled_from([10, 25, 30, 60, 120]), st.floats(0, 100), st.floats(3, 30))
def test_syllables_are_speech_and_steps_are_not_at_any_rate(fps, start, size):
    times = start + np.arange(4 * fps) / fps
    assert speaking(size * np.sin(2 * np.pi * 3.7 * times), times).min() > 0.5
    assert speaking(size * (abs(times - start - 2) < 0.7), times).max() < 0.01


def test_at_a_low_rate_speech_cannot_be_told():
    assert np.isnan(speaking(np.tile([0.0, 9], 10), np.arange(20) / 5)).all()


def test_in_speech_only_what_outlasts_a_syllable_is_an_expression():
    times = np.arange(200) / 25
    happy = (np.arange(200) % 25 < 4) | (times > 6)
    speech = (times < 4).astype(float)
    read = through_speech(np.column_stack([~happy, happy]).astype(float), speech, times, 0)[:, 1]
    assert read[speech > 0].max() < 0.5
    assert read[speech == 0].tolist() == happy[speech == 0].tolist()
