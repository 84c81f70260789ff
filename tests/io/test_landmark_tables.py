import numpy as np
import pandas as pd
import pytest

import mien
from mien.errors import InputError
from mien.faces import IBUG_68, NO_FACE, Observations
from mien.io import tables
from mien.io.landmarks import NoLandmarks, read_landmarks

FACES = np.random.default_rng(0).uniform(10, 900, (4, 68, 3)).round(2)
TRIANGLE = "x0,y0,x1,y1,x2,y2"


def read(path):
    return Observations.join(list(read_landmarks(path)))


def read_text(tmp_path, text):
    (tmp_path / "faces.csv").write_text(text, encoding="utf-8", newline="")
    return read(tmp_path / "faces.csv")


def triangle(x):
    return f"{x},0,{x + 4},0,{x},3"


@pytest.fixture(params=[2**23, 150], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("name", ["buhmap/p1_neutral_1.csv", "formats/openface_1.csv"])
def test_openface_gives_image_points_and_frames_from_zero(data, name):
    rows, expected = read(data / name), pd.read_csv(data / name, skipinitialspace=True)
    assert rows.layout == IBUG_68
    assert rows.frames.tolist() == list(range(len(expected)))
    assert rows.times == pytest.approx(expected.timestamp)
    assert rows.confidence == pytest.approx(expected.confidence)
    assert rows.landmarks[:, 30] == pytest.approx(expected[["x_30", "y_30"]].to_numpy())


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.lower,
        str.swapcase,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(", ", "\t").replace(" ", ""),
        lambda text: text.replace(",", " "),
        lambda text: "\ufeffSession 3\r\n\r\n" + text.replace("\n", "\r\n") + "," * 385 + "\r\n",
    ],
)
def test_openface_as_people_save_it(data, tmp_path, change):
    clean = read(data / "buhmap/p1_neutral_1.csv")
    saved = read_text(tmp_path, change((data / "buhmap/p1_neutral_1.csv").read_text()))
    assert np.array_equal(saved.landmarks, clean.landmarks)
    assert np.array_equal(saved.times, clean.times)


@pytest.mark.parametrize("name", ["pyfeat_video.csv", "pyfeat_image.csv"])
def test_pyfeat(data, name):
    rows, expected = read(data / "formats" / name), pd.read_csv(data / "formats" / name)
    assert rows.frames.tolist() == expected.frame.tolist()
    assert rows.landmarks[:, 67] == pytest.approx(expected[["x_67", "y_67"]].to_numpy())
    assert rows.boxes == pytest.approx(expected.filter(like="FaceRect").to_numpy())
    assert rows.confidence == pytest.approx(expected.FaceScore)


@pytest.mark.parametrize("format", ["mien", "openface", "pyfeat"])
def test_miens_own_tables_read_back(drawn_landmarks, tmp_path, format):
    source = drawn_landmarks
    mien.analyze(source, output=tmp_path / "t.csv", landmarks=True, format=format)
    assert read(tmp_path / "t.csv").frames.tolist() == read(source).frames.tolist()
    assert read(tmp_path / "t.csv").landmarks == pytest.approx(read(source).landmarks)


def test_miens_own_table_of_two_layouts_is_refused(drawn_face, drawn_landmarks, tmp_path):
    mien.analyze([drawn_face, drawn_landmarks], output=tmp_path / "t.csv", landmarks=True, jobs=1)
    with pytest.raises(InputError, match="different kinds of landmarks"):
        read(tmp_path / "t.csv")


def test_kinect_tables_lose_their_depth_and_get_rising_times(data):
    rows = read(data / "gfe/a_topics_datapoints.txt")
    expected = np.loadtxt(data / "gfe/a_topics_datapoints.txt", skiprows=1, max_rows=1)
    assert rows.landmarks.shape == (1796, 100, 2)
    assert np.array_equal(rows.landmarks[0], expected[1:].reshape(100, 3)[:, :2])
    assert (np.diff(rows.times) >= 0).all()


@pytest.mark.parametrize("pattern", ["{a}_{n}", "{a}{m}", "{n}{a}", "lm{n}_{a}", "mesh_{a}_{n}", "{A}.{m}"])
@pytest.mark.parametrize(
    ("suffix", "separator"), [(".csv", ","), (".tsv", "\t"), (".txt", " "), (".xlsx", "")]
)
def test_plain_wide_tables(tmp_path, pattern, suffix, separator):
    names = [pattern.format(a=a, A=a.upper(), n=n, m=n + 1) for n in range(68) for a in "xyz"]
    frame, path = pd.DataFrame(FACES.reshape(4, -1), columns=names).iloc[:, ::-1], tmp_path / f"f{suffix}"
    frame.to_csv(path, sep=separator, index=False) if separator else frame.to_excel(path, index=False)
    assert read(path).layout == IBUG_68
    assert np.array_equal(read(path).landmarks, FACES)


def test_an_indent_does_not_shift_the_columns(tmp_path):
    rows = read_text(tmp_path, "x0 y0 x1 y1 x2 y2 \n 1 2 3 4 5 6\n")
    assert rows.landmarks.tolist() == [[[1, 2], [3, 4], [5, 6]]]


def test_named_points_have_one_order_whatever_the_columns(tmp_path):
    rows = read_text(tmp_path, "nose_y,nose_x,chin_x,chin_y,ear_x,ear_y\n6,5,1,2,3,4\n")
    assert rows.landmarks.tolist() == [[[1, 2], [3, 4], [5, 6]]]


def test_long_tables(tmp_path, any_blocks):
    shuffled = np.random.default_rng(1).permutation(68)
    lines = [f"{f},{f / 2},{p},{FACES[f, p, 0]},{FACES[f, p, 1]}" for f in (0, 1, 3) for p in shuffled]
    lines.insert(2 * 68, "2,1,,,")
    rows = read_text(tmp_path, "\n".join(["Frame,time,landmark,X,Y", *lines[:-1]]))
    assert rows.layout == IBUG_68
    assert rows.times.tolist() == [0, 0.5, 1, 1.5]
    assert rows.faces.tolist() == [0, 0, NO_FACE, NO_FACE]  # the last lacks a point
    assert np.array_equal(rows.landmarks[:2], FACES[:2, :, :2])


def test_failed_frames_stay_as_rows_without_a_face(tmp_path, any_blocks):
    cells = [
        f"1,{triangle(1)}",
        f"0,{triangle(1)}",
        "1,0,0,0,0,0,0",
        "1,,,,,,",
        "1,1,2,3,inf,5,6",
        f"1,{triangle(2)}",
    ]
    lines = [f"{n + 1},{n / 10},0.9,{row}" for n, row in enumerate(cells)]
    rows = read_text(tmp_path, "\n".join([f"frame,timestamp,confidence,success,{TRIANGLE}", *lines]))
    assert rows.frames.tolist() == list(range(6))
    assert rows.found.tolist() == [True, False, False, False, False, True]
    assert np.isnan(rows.landmarks[1:5]).all()
    assert rows.times[3] == 0.3


def test_openface_stamps_no_time_on_a_folder_of_pictures(tmp_path):
    lines = [f"{n},0,0.9,1,{triangle(n)}" for n in (1, 2)]
    rows = read_text(tmp_path, "\n".join([f"frame,timestamp,confidence,success,{TRIANGLE}", *lines]))
    assert np.isnan(rows.times).all()


def test_faces_keep_the_ids_of_the_file(tmp_path, any_blocks):
    lines = [f"{f},{face},{triangle(100 * face)}" for f in range(20) for face in (3, 1)]
    rows = read_text(
        tmp_path, "\n".join([f"frame,face_id,{TRIANGLE}", *lines, "20,1,0,0,0,0,0,0", "20,3,,,,,,"])
    )
    assert rows.faces.tolist() == [1, 3] * 20 + [NO_FACE]
    assert np.array_equal(rows.landmarks[:-1, 0, 0], 100 * rows.faces[:-1])


def test_faces_without_ids_are_followed_by_their_place(tmp_path, any_blocks):
    places = [[10], *[[300 + n, 10 + n][:: (-1) ** n] for n in range(20)], [320]]
    lines = [f"{frame},{triangle(x)}" for frame, xs in enumerate(places) for x in xs]
    rows = read_text(tmp_path, "\n".join([f"frame,{TRIANGLE}", *lines]))
    assert np.array_equal(rows.faces, rows.landmarks[:, 0, 0] >= 300)


def test_joined_recordings_share_no_face_and_no_frame(tmp_path, any_blocks):
    lines = [f"{source},{frame},0,{triangle(1)}" for source in ("a.mp4", "b.mp4") for frame in range(9)]
    rows = read_text(tmp_path, "\n".join([f"source,frame,face,{TRIANGLE}", *lines]))
    assert rows.frames.tolist() == list(range(18))
    assert rows.faces.tolist() == [0] * 9 + [1] * 9


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("30,0,1,0,5", "line 32 is cut short"),
        (f"Total,0,{triangle(1)}", "line 32, column frame: 'Total' is not a number"),
        (f"3,0,{triangle(1)}", "after frame 29, the frame numbers go back"),
        (f",0,{triangle(1)}", "a frame must be a whole number"),
        (f"30,0,{triangle(1)}\n30,0,{triangle(2)}", "face 0 occurs twice in frame 30"),
    ],
)
def test_damage_is_raised_after_all_frames_before_it(tmp_path, any_blocks, last, cause):
    lines = [f"frame,face,{TRIANGLE}", *(f"{n},0,{triangle(n)}" for n in range(30)), last]
    (tmp_path / "cut.csv").write_text("\n".join(lines))
    frames = []
    with pytest.raises(InputError, match=cause):
        for chunk in read_landmarks(tmp_path / "cut.csv"):
            frames += chunk.frames.tolist()
    assert frames == list(range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x0,y0,x1,y1,x2\n1,2,3,4,5", "the column for y of landmark 2 is missing"),
        ("x0,y0,x1,y1,x3,y3\n1,2,3,4,5,6", "the column for x of landmark 2 is missing"),
        (f"{TRIANGLE},x0\n1,2,3,4,5,6,7", "two columns are named 'x0'"),
        (f"{TRIANGLE}\n", "holds no rows"),
        ("point,x,y\n0,1,2\n1,3,4\n2,5,6\n0,1,2", "occurs twice"),
        ("frame,point,x,y\n0,0,1,2\n1,0,3,4\n0,1,5,6", "must follow one another"),
    ],
)
def test_a_wrong_table_is_named_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"faces.csv: .*{cause}"):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    ["path,subject\na.mp4,1\n", "frame,gaze_0_x,gaze_0_y,gaze_1_x,gaze_1_y,gaze_angle_x,gaze_angle_y\n"],
)
def test_other_tables_hold_no_landmarks(tmp_path, text):
    with pytest.raises(NoLandmarks):
        read_text(tmp_path, text)


def timed(tmp_path, name, cells, long=False):
    if long:
        rows = [f"{cell},{x},{y}" for cell in cells for x, y in [(0, 0), (4, 0), (0, 3)]]
        return read_text(tmp_path, "\n".join([f"{name},x,y", *rows])).times.tolist()
    rows = [f"{cell},{triangle(1)}" for cell in cells]
    return read_text(tmp_path, "\n".join([f"{name},{TRIANGLE}", *rows])).times.tolist()


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("timestamp_ms", lambda ms: ms),
        ("Time (ms)", lambda ms: ms),
        ("TimeStamp [µs]", lambda ms: 1000 * ms),
        ("Time (s)", lambda ms: ms / 1000),
        ("time", lambda ms: f"00:01:{ms / 1000 - 60:06.3f}"),
    ],
)
def test_times_in_the_unit_of_the_header(tmp_path, any_blocks, name, spell, long):
    milliseconds = range(60_000, 60_800, 40)
    expected = [ms / 1000 for ms in milliseconds]
    assert timed(tmp_path, name, list(map(spell, milliseconds)), long) == pytest.approx(expected)


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(("step", "unit"), [(33, "ms"), (4.2, "ms"), (33_333, "us"), (1 / 1800, "min")])
def test_an_implausible_rate_is_refused_with_its_cure(tmp_path, step, unit, long):
    cells = [step * frame for frame in range(9)]
    with pytest.raises(InputError, match=rf"seconds apart.*'timestamp \({unit}\)'"):
        timed(tmp_path, "timestamp", cells, long)
    assert 0.004 < timed(tmp_path, f"timestamp ({unit})", cells, long)[1] < 0.034
    assert timed(tmp_path, "timestamp (s)", cells, long) == cells
