"""Run docs/study.md as a reader would."""

import re
import shlex
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from mien.io.photo import read_photo
from mien.io.video.reading import read_frames
from mien.io.video.writing import write_video

PAGE = Path(__file__).parents[2] / "docs" / "study.md"
SPANS = {"comedy": (3.8, 4.6), "lecture": (1.6, 2.4)}  # seconds of the demo's clip: smiling, and at rest


@pytest.fixture
def videos(tmp_path):
    for condition, (start, end) in SPANS.items():
        frames = list(read_frames(files("mien") / "data/demo.mp4", start, end))
        for subject, direction in ("01", 1), ("02", -1):
            pictures = ((frame.time - start, frame.picture.rgb()[:, ::direction].copy()) for frame in frames)
            write_video(tmp_path / "videos" / f"{subject}_{condition}.mp4", pictures)


def test_the_page_runs_and_finds_the_smile(cli, videos, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(code, {})
        else:
            program, *arguments = shlex.split(code)
            assert (program, cli(*arguments).status) == ("mien", 0)
    smile = pd.read_csv("smile.csv", index_col="condition")
    assert list(smile.columns) == ["01", "02"]
    assert (smile.loc["comedy"] - smile.loc["lecture"]).min() > 1
    assert set(pd.read_csv("events.csv").query("event == 'AU12'").condition) == {"comedy"}
    assert "02_lecture.mp4" in Path("report.html").read_text(encoding="utf-8")
    assert read_photo("smile.png").std() > 0
