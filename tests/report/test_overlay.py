from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest

import mien
from mien.io.photo import read_photo
from mien.io.video.reading import read_frames
from mien.io.video.writing import write_video
from mien.report.overlay import write_overlay
from mien.table import read_recordings
from tests import drawn


def test_the_overlay_keeps_each_frames_time_and_draws_on_the_face(tmp_path):
    photo = read_photo(drawn.photo(1))
    times, pictures = [0, 0.04, 0.3, 0.33, 1.0], [photo, photo, np.zeros_like(photo), photo, photo]
    write_video(tmp_path / "in.mp4", zip(times, pictures, strict=True))
    table = mien.analyze(tmp_path / "in.mp4", landmarks=True, overlay=tmp_path / "out.mp4")
    frames = list(read_frames(tmp_path / "out.mp4"))
    assert [frame.time for frame in frames] == pytest.approx(times)
    change = np.abs(frames[0].picture.rgb() - photo.astype(int)).max(axis=2)
    x, y = table.loc[0, ["x_152", "y_152"]].astype(int)
    assert change[y - 1 : y + 2, x - 1 : x + 2].max() > 40  # the chin is on an outline
    assert change[-60:, -100:].mean() < 10
    assert frames[2].picture.rgb()[:400].max() < 10


def test_an_excerpt_starts_at_zero_with_its_own_sound(data, tmp_path):
    source, manifest = data / "media" / "talking.mp4", tmp_path / "study.csv"
    manifest.write_text(f"path,start,end\n{source},10,11\n")
    table = mien.analyze(manifest=manifest, overlay=tmp_path / "out.mp4")
    start = table["time"][0]
    assert [frame.time for frame in read_frames(tmp_path / "out.mp4")] == pytest.approx(
        table["time"] - start, abs=1e-4
    )
    with av.open(source) as whole, av.open(tmp_path / "out.mp4") as part:
        sound = [bytes(packet) for packet in part.demux(audio=0) if packet.size]
        expected = [
            bytes(p) for p in whole.demux(audio=0) if p.size and start <= p.pts * p.time_base < start + 1
        ]
    assert sound[:45] == expected[:45]


def test_a_truncated_video_is_drawn_as_far_as_it_goes(sample, tmp_path):
    path = tmp_path / "in.mkv"
    write_video(
        path,
        ((frame.time, frame.picture.rgb()) for frame in read_frames(sample, 0, 3)),
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(match="cut short"):
        table = mien.analyze(path, overlay=tmp_path / "out.mp4")
    assert len(list(read_frames(tmp_path / "out.mp4"))) == (table["status"] == "ok").sum() > 10


def test_what_is_covered_is_not_drawn_and_the_rest_is(sample, tmp_path):
    manifest = pd.DataFrame({"path": [sample], "start": [4.0], "end": [4.05]})
    table = mien.analyze(manifest=manifest, landmarks=True)[:1]
    landmarks = np.stack([table.filter(regex=rf"^{axis}_\d+$") for axis in "xy"], axis=-1)
    covered = table.assign(
        status="covered", mouth_visible=0.1, expression=None, p_happiness=np.nan, AU12=np.nan
    )
    green = {}
    for name, rows in {"whole": table, "covered": covered}.items():
        [recording] = read_recordings(rows)
        recording = replace(recording, columns={**recording.columns, "landmarks": landmarks})
        write_overlay(sample, [recording], tmp_path / f"{name}.mp4")
        [frame] = read_frames(tmp_path / f"{name}.mp4")
        rgb = frame.picture.rgb().astype(int)
        for part, point in {"lip": 17, "brow": 334}.items():
            x, y = landmarks[0, point].astype(int)
            green[name, part] = bool((rgb[..., 1] - rgb[..., 0])[y - 2 : y + 3, x - 2 : x + 3].max() > 10)
    assert [key for key, is_drawn in green.items() if not is_drawn] == [("covered", "lip")]
