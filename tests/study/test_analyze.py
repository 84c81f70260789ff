import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mien
from mien.faces.facs import ACTION_UNITS, EXPRESSIONS
from mien.io.video.reading import read_frames
from mien.io.video.writing import write_video
from tests import drawn
from tests.study.ruler import Ruler, write_clip

READINGS = ["yaw", "pitch", "roll", *(f"p_{label}" for label in EXPRESSIONS), *ACTION_UNITS]


@pytest.fixture
def nod(drawn_landmarks, tmp_path):
    return shutil.copyfile(drawn_landmarks, tmp_path / "nod.csv")


def test_every_real_photo_and_video_gives_its_rows(data):
    table = mien.analyze(data / "media")
    by_name = {os.path.split(source)[1]: rows for source, rows in table.groupby("source", sort=False)}
    assert list(by_name) == sorted(by_name) and len(by_name) == 9
    talking = by_name["talking.mp4"]
    assert talking.frame.tolist() == list(range(472)) and talking.time.is_monotonic_increasing
    assert set(zip(talking.face, talking.status, strict=True)) == {(0, "ok"), (0, "covered")}
    assert by_name["five_faces.jpg"].face.tolist() == [0, 1, 2, 3, 4]
    assert set(by_name["five_faces.jpg"].baseline) == {"population"}
    assert set(by_name["no_face.jpg"].status) == set(by_name["no_face.mp4"].status) == {"no_face"}
    assert by_name["face_then_none.mov"].status.iloc[[0, -1]].tolist() == ["ok", "no_face"]
    ok = table.status == "ok"
    assert table[READINGS].notna().eq(ok, axis=0)[table.status != "covered"].all(axis=None)
    assert table.loc[ok, list(ACTION_UNITS)].stack().between(0, 5).all()
    alone = mien.analyze(data / "media/single_face.mp4")
    pd.testing.assert_frame_equal(
        alone.assign(recording=list(by_name).index("single_face.mp4")),
        by_name["single_face.mp4"].reset_index(drop=True),
        check_dtype=False,
        check_exact=True,
    )


def test_csv_parquet_and_python_agree(cli, nod):
    assert cli("analyze", "nod.csv", "-o", "out/t.csv").status == 0
    assert cli("analyze", "nod.csv", "-o", "out/t.parquet").status == 0
    table = mien.analyze("nod.csv")
    pd.testing.assert_frame_equal(pd.read_parquet("out/t.parquet"), table)
    pd.testing.assert_frame_equal(pd.read_csv("out/t.csv", dtype=dict(table.dtypes)), table)
    assert {path.name for path in (nod.parent / "out").iterdir()} == {"t.csv", "t.parquet"}


def test_its_landmarks_read_back_to_the_same_table(cli, drawn_face):
    Image.fromarray(drawn_face).save(photo := "face.png")
    cli("analyze", photo, "--landmarks", "--model", "shape", "-o", "t.csv")
    assert mien.read("t.csv")[0].landmarks == pytest.approx(mien.read(photo)[0].landmarks, abs=1e-3)
    again = mien.analyze("t.csv")[READINGS].to_numpy()
    assert again == pytest.approx(pd.read_csv("t.csv")[READINGS].to_numpy(), abs=1e-3)


def test_layouts_can_share_a_table(nod):
    table = mien.analyze([nod, drawn.photo(1)], landmarks=True).drop_duplicates("recording")
    assert table[["x_67", "x_68", "z_0"]].notna().to_numpy().tolist() == [[True, False, False], [True] * 3]
    assert table.model.nunique() == 2


def test_a_turned_face_is_no_guess(tmp_path):
    table = mien.analyze(write_clip(tmp_path / "a.csv", [1, 1, np.nan], yaw=[0, 80, 0]), model=Ruler())
    assert table.status.tolist() == ["ok", "out_of_range", "no_face"]
    assert table.loc[1:, "yaw":].isna().all(axis=None)
    assert table.face.isna().tolist() == [False, False, True]


def test_bad_inputs_fail_alone(cli, nod, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "noise.jpg").write_bytes(b"no picture")
    (tmp_path / "notes.doc").write_text("text")
    (tmp_path / "cut.csv").write_bytes(nod.read_bytes()[:30_000])
    (tmp_path / "vacant").mkdir()
    np.save(tmp_path / "five_points.npy", np.random.default_rng(0).normal(size=(5, 2)))
    bad = [
        "empty.mp4",
        "noise.jpg",
        "notes.doc",
        "gone.png",
        "cut.csv",
        "vacant",
        "five_points.npy",
    ]
    outcome = cli("analyze", *bad, "nod.csv", "-o", "t.csv")
    table = pd.read_csv("t.csv")
    errors = table[table.status == "error"]
    assert outcome.status == 1
    assert errors.source.tolist() == bad
    assert outcome.err.splitlines() == (errors.source + ": " + errors.error).tolist()
    decoded = (tmp_path / "cut.csv").read_text().count("\n") - 1
    assert table.status[table.source == "cut.csv"].tolist() == ["ok"] * decoded + ["error"]
    assert set(table.status[table.source == "nod.csv"]) == {"ok"}


def test_a_cut_video_keeps_its_frames_and_a_folder_of_photos_is_a_clip(sample, tmp_path):
    frames = [(frame.time, frame.picture.rgb()) for frame in read_frames(sample, 0, 1)]
    write_video(tmp_path / "whole.mkv", frames)
    whole = (tmp_path / "whole.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "take").mkdir()
    for number, (_, rgb) in enumerate(frames[:3]):
        Image.fromarray(rgb).save(tmp_path / "take" / f"{number}.jpg")
    (tmp_path / "study.csv").write_text("path,fps\ncut.mkv,\ntake,10\n")
    with pytest.warns(match="cut.mkv"):
        table = mien.analyze(manifest=tmp_path / "study.csv", jobs=1)
    *decoded, last = table.status[table.source == "cut.mkv"]
    assert set(decoded) == {"ok"} and len(decoded) < len(frames) and last == "error"
    assert table[["frame", "time", "face"]][-3:].to_numpy().tolist() == [[0, 0, 0], [1, 0.1, 0], [2, 0.2, 0]]


def test_a_folder_search_passes_over_notes_and_its_own_output(cli, nod, tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\nnod.csv,yes\n")
    (tmp_path / "._nod.csv").write_bytes(b"\x00\x05")
    (tmp_path / "loop").symlink_to(tmp_path)
    for _ in range(2):
        outcome = cli("analyze", ".", "-o", "t.csv")
        assert (outcome.status, outcome.err) == (0, "labels.csv: passed over, as it holds no landmarks.\n")
        assert set(pd.read_csv("t.csv").source) == {"nod.csv"}


@pytest.mark.parametrize(
    "arguments",
    [
        "nod.csv -o nod.csv",
        ". -o nod.csv",
        "nod.csv -o link.csv",
        "nod.csv --events nod.csv",
        "other.csv --neutral nod.csv -o nod.csv",
        "--manifest study.csv -o nod.csv",
        "--manifest study.csv -o study.csv",
        "nod.csv --format openface -o .",
    ],
)
def test_no_output_replaces_an_input(cli, nod, tmp_path, arguments):
    (tmp_path / "link.csv").hardlink_to(nod)
    (tmp_path / "study.csv").write_text("path\nnod.csv\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli("analyze", *arguments.split())
    assert outcome.status == 2 and "also an input" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name some files"),
        ("nod.csv -o t.xlsx", ".csv or .parquet"),
        ("nod.csv --smooth -1", "smooth must be"),
        ("nod.csv --max-faces 0", "--max-faces"),
        ("nod.csv --baseline subject", "subject column"),
        ("nod.csv --baseline recording --neutral nod.csv", "not both"),
        ("nod.csv -o t.csv --events t.csv", "2 outputs"),
        ("nod.csv --overlay o.mp4", "one video"),
    ],
)
def test_wrong_usage(cli, nod, arguments, cause):
    outcome = cli("analyze", *arguments.split())
    assert outcome.status == 2 and cause in outcome.err


def test_the_default_output_replaces_nothing(cli, nod):
    assert [cli("analyze", nod).out.split()[-1] for _ in range(2)] == ["mien.csv", "mien-2.csv"]


def test_a_trained_model(cli, data, nod):
    trained = mien.train(data / "imm/labels.csv", "smile.mien", method="lda")
    faces = sorted((data / "imm").glob("*-[12]?.asf"))
    outcome = cli("analyze", *faces, nod, "--model", "smile.mien", "-o", "t.parquet")
    table = pd.read_parquet("t.parquet")[:-1]
    assert "found 68 landmarks, but smile.mien was trained on the 58-point" in outcome.err
    assert (table.expression == ["neutral", "happiness"] * 40).mean() > 0.9
    assert mien.analyze(faces[5], model=trained).p_happiness[0] == table.p_happiness[5]


def test_the_demo(cli, tmp_path):
    assert cli("demo", "-o", "tour").status == 0
    table = pd.read_csv("tour/demo.csv").set_index("time")
    assert set(table.expression[3.9:4.3]) == {"happiness"}
    assert table.AU45[0.8:1.3].max() > 1
    assert table.yaw.min() < -30 and table.yaw.max() > 30
    assert "<html" in (tmp_path / "tour/demo.html").read_text(encoding="utf-8")


def test_an_excerpt_with_an_overlay(sample, tmp_path):
    (tmp_path / "study.csv").write_text(f"path,start,end\n{sample},0.5,1\n")
    table = mien.analyze(manifest=tmp_path / "study.csv", overlay=tmp_path / "drawn.mp4")
    assert table.time.between(0.5, 1, inclusive="left").all() and "x_0" not in table
    assert len(list(read_frames(tmp_path / "drawn.mp4"))) >= len(table) > 10


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [(["--help"], "numpy"), (["analyze", "nod.csv", "-o", "t.parquet"], "pandas sklearn cv2 av matplotlib")],
)
def test_a_command_imports_only_what_it_needs(nod, arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "mien", *arguments]
    log = subprocess.run(command, cwd=nod.parent, capture_output=True, text=True, check=True).stderr
    imported = {line.split()[-1] for line in log.splitlines()}
    assert "typer" in imported and imported.isdisjoint(heavy.split())
