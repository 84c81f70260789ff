from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mien
from mien.pipeline import steps
from mien.table import gathering, reading
from mien.timeseries.episodes import write_events

SMILE = [0, 0.5, 1.5, 3, 2, 1, 0.5, 0]


def spans(table, **options):
    return mien.events(table, **options)[["onset_frame", "offset_frame"]].to_numpy().tolist()


def test_an_episode_has_its_onset_apex_offset_and_peak(clip):
    [episode] = mien.events(clip(about={"subject": "007"}, AU12=SMILE)).to_dict("records")
    assert episode == {
        **{"source": "a.mp4", "subject": "007", "face": 0, "kind": "action_unit", "event": "AU12"},
        **{"onset": 0.2, "apex": 0.3, "offset": 0.6, "duration": 0.4, "peak": 3},
        **{"onset_frame": 2, "apex_frame": 3, "offset_frame": 5, "complete": True},
    }


def test_expressions_and_blinks_come_in_order_of_onset(clip):
    fear = np.array([0, 0.1, 0.7, 0.45, 0.9, 0.1])
    expression = np.where(fear > 0.5, "fear", "neutral")
    found = mien.events(clip(expression=expression, p_neutral=1 - fear, p_fear=fear, AU45=[0, 4, 0, 0, 0, 0]))
    assert found[["kind", "event", "onset_frame", "offset_frame", "peak"]].to_numpy().tolist() == [
        ["blink", "blink", 1, 1, 4],
        ["expression", "fear", 2, 4, 0.9],
    ]


def test_a_shallow_dip_does_not_end_an_episode(clip):
    assert spans(clip(AU04=[0.9, 1.1, 0.9, 1.1, 0.9, 0.2, 1.2, 0])) == [[1, 3], [6, 6]]


def test_a_flicker_is_left_out_unless_it_is_a_blink(clip):
    table = clip(AU04=[0, 2, 0, 0], AU45=[0, 0, 2, 0], time=np.arange(4) / 30)
    assert spans(table) == [[2, 2]]
    assert spans(table, min_duration=0) == [[1, 1], [2, 2]]


def test_no_episode_spans_frames_without_a_reading(clip):
    table = clip(AU12=[0, 2, 2, 2, 2, 2, 2, 0], status=["ok"] * 3 + ["out_of_range"] + ["ok"] * 4)
    for holed in (table, table.drop(index=3)):
        assert spans(holed) == [[1, 2], [4, 6]]
        assert mien.events(holed).offset.tolist() == [0.3, 0.7]
        assert not mien.events(holed).complete.any()


def test_faces_and_recordings_are_kept_apart(clip):
    pair = pd.concat([clip(AU12=SMILE), clip(AU12=SMILE[::-1], face=1)]).sort_values("frame", kind="stable")
    trials = clip("b.mp4", {"trial": ["x"] * 4 + ["y"] * 4}, AU12=SMILE)
    found = mien.events(pd.concat([trials, pair, pair]))
    assert found[["source", "face", "apex_frame"]].to_numpy().tolist() == [
        *(["b.mp4", 0, 3], ["b.mp4", 0, 4]),
        *[["a.mp4", 0, 3], ["a.mp4", 1, 4]] * 2,
    ]


def test_a_column_that_the_user_added_does_not_cut_a_recording(clip):
    assert spans(clip(AU12=SMILE).assign(heart_rate=range(8))) == [[2, 5]]


def test_manifest_columns_with_names_like_miens_are_kept(clip):
    table = clip(about={"onset": "early", "p_value": "low"}, AU12=SMILE, expression="neutral", p_neutral=1)
    assert mien.events(table).loc[0, ["manifest_onset", "p_value", "onset"]].tolist() == ["early", "low", 0.2]


def test_stills_and_empty_tables_have_no_episodes(clip):
    for table in (clip(AU12=[3]), clip(AU12=[3])[:0]):
        assert mien.events(table).empty
        assert "peak" in mien.events(table)


@given(st.lists(st.sampled_from([0, 0.8, 1, 2.5, 4, np.nan]), min_size=2, max_size=30))
def test_episodes_cover_every_present_frame_once(clip, levels):
    levels, covered = np.array(levels), np.zeros(len(levels))
    for episode in mien.events(clip(AU01=levels, AU02=levels[::-1])).query("event == 'AU01'").itertuples():
        inside = slice(episode.onset_frame, episode.offset_frame + 1)
        covered[inside] += 1
        assert episode.peak == levels[episode.apex_frame] == levels[inside].max()
        assert levels[inside].min() > 0
    assert (covered[levels >= 1] == 1).all()


SAVE = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "german.csv": lambda table, path: table.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig"
    ),
    "capitals.csv": lambda table, path: table.rename(
        columns=lambda name: name if name == "subject" else name.upper()
    ).to_csv(path, index=False),
    "words.csv": lambda table, path: table.rename(columns=lambda n: n.replace("_", " ")).to_csv(
        path, index=False
    ),
    "indexed.csv": lambda table, path: table.to_csv(path),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", SAVE)
def test_a_saved_table_gives_the_same_episodes(clip, tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "CELLS_AT_A_TIME", 30)
    columns = {"expression": ["neutral"] * 4 + ["fear"] * 4, "p_neutral": 0.1, "p_fear": np.arange(8) / 10}
    table = pd.concat([clip(source, {"subject": "007"}, **columns, AU12=SMILE) for source in "aab"])
    SAVE[name](table, tmp_path / name)
    assert len(mien.events(table)) == 6
    pd.testing.assert_frame_equal(mien.events(tmp_path / name), mien.events(table))


def test_readings_that_wait_on_disk_give_the_same_results(sample, tmp_path, monkeypatch):
    tracks, names = mien.read(sample), {"output": "t.csv", "events": "e.csv", "report": "r.html"}

    def results():
        mien.analyze(tracks, **{option: tmp_path / name for option, name in names.items()})
        mien.summarize(tmp_path / "t.csv", output=tmp_path / "summary.csv")
        mien.write_report(tmp_path / "t.csv", tmp_path / "again.html")
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    monkeypatch.setattr(reading, "CELLS_AT_A_TIME", 5000)
    monkeypatch.setattr(steps, "BLOCK_ROWS", 100)
    in_memory = results()
    monkeypatch.setattr(gathering, "MAX_ROWS_IN_MEMORY", 10)
    assert results() == in_memory


def test_another_kind_of_table_is_refused(drawn_landmarks):
    with pytest.raises(mien.InputError, match=r"a\.csv: .*source, frame and status"):
        mien.events(drawn_landmarks)


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_events_are_written_as_a_table(clip, tmp_path, suffix, read):
    found = mien.events(clip(AU12=SMILE))
    write_events(found, tmp_path / f"e{suffix}")
    assert read(tmp_path / f"e{suffix}").to_dict("records") == found.to_dict("records")


def tiers(path):
    document = ElementTree.parse(path).getroot()
    times = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) for slot in document.iter("TIME_SLOT")}
    assert list(times.values()) == sorted(times.values())
    assert [part.tag for part in document if part.tag != "TIER"] == [
        "HEADER",
        "TIME_ORDER",
        "LINGUISTIC_TYPE",
    ]
    return {
        tier.get("TIER_ID"): [
            (times[a.get("TIME_SLOT_REF1")], times[a.get("TIME_SLOT_REF2")], a.findtext("ANNOTATION_VALUE"))
            for a in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        for tier in document.iter("TIER")
    }


def test_elan_has_a_tier_for_each_event_and_links_the_video(clip, tmp_path):
    found = mien.events(clip(AU12=SMILE, expression=["fear"] * 3 + ["anger"] * 5))
    write_events(found, tmp_path / "out/e.eaf", {"a.mp4": tmp_path / "a b.mp4"})
    assert tiers(tmp_path / "out/e.eaf") == {
        "AU12": [(200, 600, "AU12")],
        "expression": [(0, 300, "fear"), (300, 800, "anger")],
    }
    assert ElementTree.parse(tmp_path / "out/e.eaf").find("HEADER/MEDIA_DESCRIPTOR").attrib == {
        "MEDIA_URL": (tmp_path / "a b.mp4").as_uri(),
        "MIME_TYPE": "video/mp4",
        "RELATIVE_MEDIA_URL": "./../a b.mp4",
    }


def test_elan_tiers_never_hold_overlaps(clip, tmp_path):
    write_events(mien.events(pd.concat([clip(source, AU12=SMILE) for source in "aab"])), tmp_path / "e.eaf")
    smile = [(200, 600, "AU12")]
    assert tiers(tmp_path / "e.eaf") == {"a / AU12": smile, "a / AU12 (2)": smile, "b / AU12": smile}


@pytest.mark.parametrize(("start", "cause"), [(np.nan, "fps"), (1.4e9, "start of the recording")])
def test_elan_needs_times_it_can_hold(clip, tmp_path, start, cause):
    found = mien.events(clip(AU12=SMILE, time=start + np.arange(8)))
    with pytest.raises(mien.MienError, match=cause):
        write_events(found, tmp_path / "e.eaf")
    assert not list(tmp_path.iterdir())
