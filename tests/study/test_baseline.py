import numpy as np
import pytest
from PIL import Image

import mien
from tests import drawn
from tests.study.ruler import Ruler, write_clip


def analyze(*inputs, **options):
    return mien.analyze(*inputs, model=Ruler(), smooth=0, **options)


@pytest.fixture
def study(tmp_path):
    """Ann rests at 1 and smiles all through her second clip. Bob rests at 0.5."""
    for name, smile in {"ann1": [1, 1, 2], "ann2": [3, 3, 4], "bob": [0.5, 2]}.items():
        write_clip(tmp_path / f"{name}.csv", smile)
    (tmp_path / "study.csv").write_text("path,subject\nann2.csv,ann\nbob.csv,bob\nann1.csv,ann\n")
    return tmp_path / "study.csv"


@pytest.mark.parametrize(
    ("baseline", "origin", "smile"),
    [
        (None, "estimated", [2, 2, 3, 0, 1.5, 0, 0, 1]),
        ("recording", "estimated", [0, 0, 1, 0, 1.5, 0, 0, 1]),
        ("population", "population", [3, 3, 4, 0.5, 2, 1, 1, 2]),
    ],
)
def test_a_subject_has_one_neutral_unless_told_otherwise(study, baseline, origin, smile):
    table = analyze(manifest=study, baseline=baseline)
    assert table.AU12.tolist() == smile
    assert set(table.baseline) == {origin}


def test_missing_values_from_r_do_not_make_strangers_one_subject(study):
    study.write_text('"","path","subject","neutral"\n"1","ann2.csv",NA,NA\n"2","bob.csv",NA,NA\n')
    with pytest.warns(match="'NA' is read as an empty cell"):
        assert analyze(manifest=study).AU12.tolist() == [0, 0, 1, 0, 1.5]


def test_a_still_is_never_its_own_neutral(tmp_path):
    write_clip(tmp_path / "still.csv", 3)
    (tmp_path / "study.csv").write_text("path,subject\nstill.csv,ann\nstill.csv,ann\n")
    for table in analyze(tmp_path / "still.csv"), analyze(manifest=tmp_path / "study.csv"):
        assert set(zip(table.baseline, table.AU12, strict=True)) == {("population", 3)}


def test_the_sample_spans_a_long_recording(tmp_path):
    smile = np.where(np.arange(9000) < 8900, 4, 1)
    assert analyze(write_clip(tmp_path / "long.csv", smile)).AU12.tolist() == (smile - 1).tolist()


def test_a_given_neutral_serves_every_file(study):
    table = analyze([study.with_name("ann1.csv"), study.with_name("ann2.csv")], study.with_name("ann1.csv"))
    assert table.AU12.tolist() == [0, 0, 1, 2, 2, 3]
    assert set(table.baseline) == {"given"}


def test_one_neutral_is_refused_for_several_subjects(study):
    with pytest.raises(mien.UsageError, match="cannot serve 2 subjects"):
        analyze(manifest=study, neutral=study.with_name("ann1.csv"))


def test_a_passer_by_does_not_get_the_subjects_neutral(tmp_path):
    clip = write_clip(tmp_path / "clip.csv", [3] * 20 + [2, 2.5], faces=[0] * 20 + [1, 1])
    table = analyze(clip, write_clip(tmp_path / "rest.csv", 1))
    assert table.groupby("face").baseline.first().tolist() == ["given", "estimated"]
    assert table.AU12.tolist() == [2] * 20 + [0, 0.5]


def test_two_who_share_a_recording_each_get_their_own(tmp_path):
    clip = write_clip(tmp_path / "clip.csv", [3, 2, 4, 2], frames=[0, 0, 1, 1], faces=[0, 1, 0, 1])
    with pytest.warns(match="2 faces share it"):
        table = analyze(clip, write_clip(tmp_path / "rest.csv", 1))
    assert table.AU12.tolist() == [0, 0, 1, 0]
    assert set(table.baseline) == {"estimated"}


def test_a_bad_neutral_fails_only_the_rows_that_name_it(study):
    write_clip(study.with_name("nobody.csv"), np.nan)
    study.write_text("path,neutral\nann1.csv,nobody.csv\nbob.csv,\n")
    with pytest.warns(match="ann1.csv: its neutral cannot be used.*nobody.csv.*this has none"):
        table = analyze(manifest=study)
    assert table.status.tolist() == ["error", "ok", "ok"]


@pytest.mark.parametrize(("people", "cause"), [([], "has none"), ([1, 2], "has 2"), (None, "no such file")])
def test_a_bad_neutral_for_all_stops_the_run(cli, tmp_path, people, cause):
    if people is not None:
        wall = np.full((200, 50, 3), 215, np.uint8)
        Image.fromarray(np.hstack([wall, *map(drawn.portrait, people)])).save("rest.png")
    outcome = cli("analyze", drawn.photo(1), "--neutral", "rest.png")
    assert outcome.status == 1
    assert "rest.png" in outcome.err and cause in outcome.err
    assert {file.name for file in tmp_path.iterdir()} <= {"rest.png"}


def test_a_neutral_of_another_layout_is_an_error(drawn_landmarks):
    with pytest.warns(match="478-point.*neutral.*68-point"):
        table = mien.analyze(drawn.photo(1), drawn_landmarks)
    assert table.status.tolist() == ["error"]


def test_a_clip_that_is_all_smile_stays_a_smile(data, tmp_path):
    [face] = mien.read(data / "media/single_face.jpg")
    jitter = np.random.default_rng(0).normal(0, 0.2, (60, 478, 3))
    np.savez(tmp_path / "smile.npz", landmarks=face.landmarks + jitter, times=np.arange(60) / 30)
    table = mien.analyze(tmp_path / "smile.npz")
    assert set(table.expression) == {"happiness"}
    assert table.AU12.min() > 1


def test_the_table_says_which_frames_the_neutral_came_from(study):
    table = analyze(manifest=study)
    assert set(table.baseline_source) == {"subject"}
    assert table.baseline_weight.tolist() == [0, 0, 0, 1, 0, 0.5, 0.5, 0]
    assert set(analyze(manifest=study, baseline="recording").baseline_source) == {"recording"}
    assert analyze(manifest=study, baseline="population").baseline_weight.isna().all()
    rest = study.with_name("ann1.csv")
    assert set(analyze(study.with_name("bob.csv"), rest).baseline_source) == {str(rest)}


def test_a_doubtful_estimate_leans_toward_the_population(study):
    table = mien.analyze(study.with_name("ann2.csv"), model=Ruler(trust=0.25), smooth=0)
    assert table.AU12.tolist() == [2.25, 2.25, 3.25]
    assert table.baseline_weight.sum() == 0.25


@pytest.fixture
def rests_at_one_second(tmp_path):
    return write_clip(tmp_path / "clip.csv", [0.5] * 30 + [2] * 30 + [3] * 30)


@pytest.mark.parametrize("span", [(1, 2), ("0:01", "0:02")])
def test_the_user_can_say_when_the_face_is_at_rest(rests_at_one_second, span):
    table = analyze(rests_at_one_second, neutral_start=span[0], neutral_end=span[1])
    assert table.AU12[::30].tolist() == [-1.5, 0, 1]
    assert set(zip(table.baseline, table.baseline_source, strict=True)) == {("given", "recording")}
    assert table.frame[table.baseline_weight > 0].tolist() == list(range(30, 60))


def test_the_rest_may_lie_outside_the_excerpt_or_in_another_file(rests_at_one_second, tmp_path):
    write_clip(tmp_path / "other.csv", [4, 4])
    (tmp_path / "study.csv").write_text(
        "path,start,neutral,neutral_start,neutral_end\nclip.csv,2,,1,2\nother.csv,,clip.csv,,1\n"
    )
    table = analyze(manifest=tmp_path / "study.csv")
    assert table.groupby("recording").AU12.mean().tolist() == [1, 3.5]
    assert set(table.baseline) == {"given"}


def test_a_rest_with_no_face_is_an_error(rests_at_one_second):
    with pytest.warns(match="no face was read between"):
        assert analyze(rests_at_one_second, neutral_start=60).status.tolist() == ["error"]
    with pytest.raises(mien.UsageError, match="must come after"):
        analyze(rests_at_one_second, neutral_start=2, neutral_end=1)
