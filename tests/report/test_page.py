"""The report, used as a reader would use it. Each test that takes `view` runs in every browser."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from importlib.resources import files

import av
import numpy as np
import pandas as pd
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from selenium.webdriver import Keys

import mien
from mien.faces import sampling
from mien.faces.facs import ACTION_UNITS, EXPRESSIONS, POSE
from mien.io.landmarks.frames import observations
from mien.report import page as report_page
from mien.report import summaries
from mien.report.page_data import TimeAxis, with_times_in_order
from mien.table import read_recordings
from tests.report.browsers import until

HAPPINESS, HATCHING, SPEAKING, COVERED, NEUTRAL = "#f5b631", "#e3e0da", "#2a9d8f", "#e0762e", "#4a5568"
DEMO = files("mien") / "data" / "demo.mp4"


@pytest.fixture
def report(view, tmp_path):
    """Write the report of some recordings, and open it."""

    def write_and_open(*recordings, **how):
        mien.write_report(pd.concat(recordings), tmp_path / "r.html")
        return view(tmp_path / "r.html", **how)

    return write_and_open


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A folder with the sample clip, its table and its report, which has since been moved."""
    folder = tmp_path_factory.mktemp("demo")
    (folder / "before" / "my clips").mkdir(parents=True)
    video = shutil.copy(DEMO, folder / "before" / "my clips" / "smile #1 100%.mp4")
    mien.analyze(video, output=folder / "before/t.parquet", landmarks=True, report=folder / "before/t.html")
    return (folder / "before").rename(folder / "after")


@pytest.fixture(scope="session")
def study(tmp_path_factory, clip):
    """A study of 320 recordings of unequal lengths, as its table and its report."""
    rng, clips = np.random.default_rng(0), []
    for subject in range(1, 11):
        for label in ("neutral", "happy", "head up", "head down"):
            for take in range(8):
                about = {
                    "subject": f"p{subject}",
                    "label": label,
                    "site": "north" if take < subject else "south",
                }
                units = {unit: rng.uniform(0, 4) + rng.uniform(0, 1, 3 + take) for unit in ("AU06", "AU12")}
                clips.append(clip(f"p{subject}_{label}_{take}.mp4", about, **units))
    table, path = pd.concat(clips), tmp_path_factory.mktemp("study") / "study.html"
    mien.write_report(table, path)
    return table, path


def stretch(picture, colour):
    """Return from where to where a colour is seen across a picture, as shares of its width."""
    [columns] = (picture[..., :3] == list(bytes.fromhex(colour[1:]))).all(axis=2).any(axis=0).nonzero()
    return [columns[0] / picture.shape[1], (columns[-1] + 1) / picture.shape[1]] if len(columns) else []


def across(*shares):
    return pytest.approx(list(shares), abs=0.01)


def ink(page, canvas):
    drawn = page.pixels(canvas)[..., 3] > 100
    assert drawn.sum() > 300
    return drawn


def lopsidedness(page, canvas):
    """Return how far the middle of a drawn face's ink lies from the canvas's, in widths."""
    drawn = ink(page, canvas)
    return abs(np.nonzero(drawn)[1].mean() / drawn.shape[1] - 0.5)


def page_data(path):
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1])


def assert_summary_is_pythons(page, table, by, statistic="mean"):
    expected = mien.summarize(table, by=by).set_index(by)
    titles, *rows = until(lambda: page.rows("#summary"), lambda rows: len(rows) == len(expected) + 1)
    for row in (dict(zip(titles, row, strict=True)) for row in rows):
        own = expected.loc[tuple(row[name] for name in by) if len(by) > 1 else row[by[0]]]
        assert (int(row["Subjects"]), int(row["Recordings"])) == (own.subjects, own.recordings)
        for unit in ("AU06", "AU12"):
            precision = {"mean": 0.0051, "peak": 0.051}[statistic]
            assert float(row[unit]) == pytest.approx(own[f"{unit}_{statistic}"], abs=precision)


# One recording


def test_the_face_is_shown_as_seen_and_from_the_front(view, demo):
    table = pd.read_parquet(demo / "t.parquet")
    turned = table.loc[table.yaw.idxmax()]
    page = view(demo / "t.html", f"#1?t={turned.time}")
    assert lopsidedness(page, "#seen") > 0.04 > 2 * lopsidedness(page, "#front")
    assert int(page.texts("#angles dd")[0][:-1]) == pytest.approx(turned.yaw, abs=0.7)
    page.go_to(f"#1?t={table.time[table.p_happiness.idxmax()]}")
    page.expect("#verdict", "happiness")
    [summary] = mien.summarize(table).itertuples()
    titles, means, *_ = page.rows("#whole-units")
    assert float(means[titles.index("AU12")]) == pytest.approx(summary.AU12_mean, abs=0.0051)


def test_the_video_beside_the_page_keeps_in_step_with_the_timeline(view, demo):
    page, table = view(demo / "t.html", "#1?t=4.2"), pd.read_parquet(demo / "t.parquet")

    def frames():
        """Return the frames of the video and of the timeline, at one instant."""
        both = "[node.currentTime, node.seeking, document.getElementById('clock').textContent]"
        [[time, _, clock]] = until(lambda: page.each("video", both), lambda found: found and not found[0][1])
        return int(25 * time), int(clock.split()[-1])

    assert frames() == (105, 105)
    [picture], [box] = page.boxes("#picture"), page.boxes("#box")
    width = page.each("video", "node.videoWidth")[0]
    assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(table.box_x[105] / width, abs=0.01)
    page.press(Keys.RIGHT)
    assert frames() == (106, 106)
    page.click("#play")
    until(frames, lambda both: both[0] > 115 and abs(both[0] - both[1]) <= 2)
    page.click("#play")
    page.expect("#play", "Play")
    video, timeline = frames()
    assert video == timeline > 115 and page.each("video", "node.paused") == [True]


def test_a_video_that_is_elsewhere_can_be_chosen(view, demo, tmp_path):
    page = view(shutil.copy(demo / "t.html", tmp_path / "t.html"), "#1?t=8")
    page.expect("#player-note", "The video was not found beside this page")
    (tmp_path / "notes.mp4").write_text("no video")
    page.run("arguments[0].hidden = false", page.find("#files"))  # the button opens the system's dialog
    page.find("#files").send_keys(str(tmp_path / "notes.mp4"))
    page.expect("#player-note", "This browser cannot show notes.mp4")
    page.find("#files").send_keys(str(DEMO))
    page.expect("#player-note", "This is demo.mp4, and not smile #1 100%.mp4.")
    until(lambda: page.each("video", "Math.floor(25 * node.currentTime)") == [200])


def test_the_timeline_puts_expressions_and_gaps_where_they_happen(report, clip):
    happy = np.repeat([0.0, 1, np.nan, 0], 25)
    status = np.repeat(["ok", "ok", "out_of_range", "ok"], 25)
    page = report(clip(status=status, p_neutral=1 - happy, p_happiness=happy))
    picture = page.pixels("#expression-plot")
    assert stretch(picture, HAPPINESS) == across(0.25, 0.5)
    assert stretch(picture, HATCHING) == across(0.5, 0.75)
    page.expect("#gaps", "0:05.0 to 0:07.5 (turned too far or unclear)")
    page.expect("#notes", "Only 75% of the frames were read")
    page.expect("#shape-note", "--landmarks")
    page.click("#gaps button")
    page.expect("#verdict", "Turned too far or unclear")
    page.press(Keys.END, Keys.LEFT, Keys.LEFT)
    page.expect("#clock", "frame 97")
    page.click("#play")
    page.expect("#clock", "frame 99")
    page.expect("#play", "Play")


def test_the_keys_work_after_a_click_on_the_timeline_or_a_button(report, clip):
    happy = np.repeat([0.0, 1, 0, 0], 25)
    page = report(clip(p_neutral=1 - happy, p_happiness=happy))

    def smile():
        start, end = stretch(page.pixels("#expression-plot"), HAPPINESS)
        return round(end - start, 2)

    page.click_across("#plot", 0.375)
    page.expect("#clock", "frame 37")
    page.press(Keys.RIGHT, Keys.RIGHT, Keys.LEFT, "+")
    page.expect("#clock", "frame 38")
    assert smile() == 0.5
    page.click("#zoom-out")  # which can then do no more, but keeps the focus
    assert smile() == 0.25
    page.press_with(Keys.SHIFT, Keys.LEFT)
    page.expect("#clock", "frame 28")
    page.press("=")
    assert smile() == 0.5
    page.press("-")
    assert smile() == 0.25
    page.click_across("#scrubber", 0.5)
    page.press(Keys.HOME, Keys.RIGHT)
    page.expect("#clock", ["0:00.10  ·  frame 1"])
    page.press(Keys.SPACE)
    page.expect("#play", "Pause")


@pytest.mark.parametrize("numbers_run_on", [False, True])
def test_missing_frames_are_hatched_and_count_as_unread(report, clip, numbers_run_on):
    table = clip(AU12=[2.0] * 100).drop(range(20, 70))
    page = report(table.assign(frame=range(50)) if numbers_run_on else table)
    assert stretch(page.pixels("#unit-plot"), HATCHING) == across(0.2, 0.7)
    page.expect("#facts", "10.0 s  ·  100 frames, 50% read")
    page.expect("#gaps", "0:02.0 to 0:07.0 (frames missing)")
    page.click_across("#plot", 0.5)
    page.expect("#verdict", "Frames missing")
    page.expect("[data-unit=AU12] span", ["–"])


@pytest.fixture(scope="session")
def cut_short(tmp_path_factory):
    """The sample clip with most of its bytes lost, with its table and report."""
    path = tmp_path_factory.mktemp("cut") / "cut.mkv"
    with av.open(str(DEMO)) as source, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.warns(match="cut short"):
        return mien.analyze(path, report=path.with_suffix(".html")), path.with_suffix(".html")


def test_a_video_that_was_cut_short_shows_what_was_lost(view, report, cut_short):
    table, path = cut_short
    share = (table.status == "ok").sum() / 300
    page = view(path)
    page.expect("#facts", f"12.0 s  ·  300 frames, {int(100 * share + 1e-6)}% read")
    assert stretch(page.pixels("#angle-plot"), HATCHING) == across(share, 1)
    page = report(table.assign(source="gone.mkv"))  # with no header to give its length
    page.expect("#facts", "frames before it failed")
    assert "% read" not in page.text("#facts") and stretch(page.pixels("#angle-plot"), HATCHING)[1] == 1


@pytest.mark.parametrize("stray", [0.05, 99])
def test_a_time_out_of_order_leaves_the_axis_in_seconds(report, clip, stray):
    table = clip(AU12=[2.0] * 100)
    table.loc[50, "time"] = stray
    page = report(table, address="#1?t=5")
    assert page.text("#axis-name") == "Time" and page.texts("#ticks span")[-1] == "0:10"
    page.expect("#clock", "0:05.00  ·  frame 50")
    page.expect("#facts", "10.0 s  ·  100 frames, 100% read")
    page.expect("#notes", "out of order")


@given(st.lists(st.floats(0, 100) | st.just(np.nan), min_size=2, max_size=30), st.booleans())
def test_the_axis_never_falls_and_keeps_times_that_are_in_order(clip, times, in_order):
    times = np.sort(times) if in_order else np.array(times)
    [table] = read_recordings(clip(time=times))
    axis = TimeAxis.from_table(with_times_in_order(table)[0])
    assert (np.diff([*axis.positions, axis.end]) >= 0).all()
    if in_order and axis.timed and np.isfinite(times).all():
        assert set(times) <= set(axis.positions)


def test_each_face_has_a_place_and_a_share_and_the_link_keeps_the_choice(report, clip):
    box = {"box_y": 50, "box_width": 100, "box_height": 100}
    first, second = (
        clip(yaw=[-20.0] * 200, box_x=500, **box),
        clip(yaw=[170.0] * 200, face=4, box_x=20, **box),
    )
    page = report(first, second[120:160], address="#1?t=13")
    assert page.texts("#faces button") == [
        "Face 0 on the right0:00.0–0:19.9 · 100% read · the subject",
        "Face 4 on the left0:12.0–0:15.9 · 20% read",
    ]
    page.press("+", Keys.RIGHT)
    ticks = page.texts("#ticks span")
    page.click("#faces button:last-child")
    page.expect("#angles dd", ["170°"])
    until(lambda: "face=4" in page.driver.current_url)
    page.driver.refresh()
    page.expect("#angles dd", ["170°"])
    page.expect("#facts", "20% read")
    page.expect("#clock", "frame 131")
    page.expect("#gaps", "0:00.0 to 0:12.0 (no face)")
    assert page.texts("#ticks span") == ticks and "0:00" not in ticks


def test_one_click_finds_a_peak_and_small_values_are_dark(report, clip):
    page = report(clip(AU06=np.r_[4.0, [0.3] * 99], AU12=np.where(np.arange(100) == 61, 0.8, 0.2)))
    page.expect("#clock", "frame 0")
    page.click("[title='Go to the peak of AU12']")
    page.expect("#clock", "frame 61")
    page.expect(".pair[data-unit] span", ["0.3", "0.8"])
    for colour in page.each(".pair[data-unit] span", "getComputedStyle(node).color"):
        assert max(map(int, re.findall(r"\d+", colour))) < 100


def test_covered_and_speaking_stretches_are_marked(report, clip):
    covered = np.arange(100) >= 70
    page = report(
        clip(
            status=np.where(covered, "covered", "ok"),
            speaking=np.repeat([0.4, 0.6, 0, 0], 25),
            mouth_visible=np.where(covered, 0.1, 1),
            p_happiness=np.where(covered, np.nan, 1),
            AU01=2.0,
            AU12=np.where(covered, np.nan, 3),
        ),
        address="#1?t=3",
    )
    marks, (brows, mouth) = page.pixels("#mark-plot"), np.array_split(page.pixels("#unit-plot"), 2)
    assert stretch(marks, SPEAKING) == across(0.25, 0.5) and stretch(marks, COVERED) == across(0.7, 1)
    assert stretch(brows, HATCHING) == [] and stretch(mouth, HATCHING) == across(0.7, 1)
    assert stretch(page.pixels("#expression-plot"), HATCHING) == across(0.7, 1)
    page.expect("#verdict", ["happiness, speaking"])
    page.press(Keys.END)
    page.expect("#verdict", ["Partly covered"])
    page.expect(".pair[data-unit] span", ["2.0", "–"])
    page.expect("#conditions", "mouth visible10%")
    page.expect("#notes", "partly covered in 30% of the frames")


def test_the_neutral_is_named_marked_and_drawn(report, demo, tmp_path):
    whole = pd.read_parquet(demo / "t.parquet")[::5].copy()
    whole = whole.assign(subject="s7", baseline="estimated", baseline_source="subject", baseline_weight=0.0)
    widest = whole.AU26.idxmax()  # a strange neutral, but one that is easy to know again
    whole.loc[widest, "baseline_weight"] = 1
    Image.new("RGB", (30, 20)).save(tmp_path / "rest.png")
    other = whole[:10].assign(source="b.mp4", recording=1, baseline_weight=0.0)
    given_one = other.assign(source="c.mp4", recording=2, baseline="given", baseline_source="rest.png")
    page = report(whole, other, given_one, address="#2")
    page.expect("#facts", "neutral pooled over the recordings of subject s7")
    pooled = ink(page, "#rest")
    assert (pooled != ink(page, "#front")).sum() > 200
    page.click("#neutral a")
    page.expect("#neutral", "1 frame of this recording")
    assert stretch(page.pixels("#mark-plot"), NEUTRAL) == across(widest / 300, (widest + 5) / 300)
    page.click("#neutral button")
    page.expect("#clock", f"frame {widest}")
    assert (pooled != ink(page, "#front")).sum() < 20
    page.go_to("#3")
    page.expect("#facts", "neutral given in rest.png")
    until(lambda: page.each("#neutral img", "node.naturalWidth") == [30])


# A study


def test_the_summary_is_pythons_for_any_grouping_and_filter(view, study):
    table, path = study
    page = view(path)
    assert_summary_is_pythons(page, table, ["label"])
    page.choose("#then-by", "site")
    assert_summary_is_pythons(page, table, ["label", "site"])
    page.type("#filter", "P1")  # and not p10
    assert_summary_is_pythons(page, table[table.subject == "p1"], ["label", "site"])
    page.choose("#then-by", "(nothing)")
    page.choose("#statistic", "peak intensity")
    page.type("#filter", "north head")
    chosen = table[(table.site == "north") & table.label.str.contains("head")]
    assert_summary_is_pythons(page, chosen, ["label"], "peak")
    assert not page.text("#split")
    page.choose("#group-by", "site")  # two labels together are no group that Python pooled
    page.expect("#summary small", ["label: head up", "label: head down"])
    assert page.text("#split")


def test_groups_past_the_limit_are_shown_in_parts(report, clip, monkeypatch):
    monkeypatch.setattr(summaries, "MAX_GROUPS", 0)
    clips = [clip(f"{n}.mp4", {"a": "xy"[n % 2], "b": "uv"[n // 4]}, AU12=[n / 2] * 2) for n in range(8)]
    page = report(*clips, address="#study?by=a")
    page.expect("#summary td.heat", ["1.50", "2.00"])
    page.type("#filter", "a:x b:v")
    page.expect("#summary small", ["4.mp4", "6.mp4"])
    page.expect("#summary td.heat", ["2.00", "3.00"])


def test_failures_are_counted_and_grouped_and_excerpts_are_told_apart(report, clip):
    def failed(name, cause):
        return clip(name, {"arm": "a"}, status=["error"], error=cause, frame=np.nan, face=np.nan)

    long = clip("long.mp4", {"arm": "b"}, AU12=[1.0] * 90, baseline="given")
    recordings = [
        clip("good.mp4", {"arm": "a"}, AU12=[3.0] * 2, baseline="population"),
        *(failed(f"{number}.mp4", f"it ends at {number}.50 s") for number in (1, 12)),
        failed("3.mp4", "it holds no video"),
        *(long[:30], long[60:], long[60:]),
        clip("photo.jpg", {"arm": "b"}, AU12=[4.0], time=np.nan),
    ]
    page = report(*(table.assign(recording=number) for number, table in enumerate(recordings)))
    assert page.rows("#summary")[1:] == [["a", "1 of 4", "25%", "", "3.00"], ["b", "4", "100%", "", "2.50"]]
    assert page.texts("#problems summary") == [
        "Failed: it ends at … s (2 recordings)",
        "No neutral of the person's own (1 recording)",
        "Failed: it holds no video (1 recording)",
    ]
    page.type("#filter", "long")
    excerpts = ["long.mp4 (0:00.0–0:03.0)", "long.mp4 (0:06.0–0:09.0) #6", "long.mp4 (0:06.0–0:09.0) #7"]
    page.expect("#recordings a", excerpts)
    page.expect("#problems", "Nothing stands out")
    page.go_to("#8")
    page.expect("#units", ["AU12 lip corner puller4.0"])
    page.go_to("#4")
    page.expect("#notes", ["Failed: it holds no video."])


def test_every_recording_is_listed_and_the_list_sorts_and_filters(view, study):
    page = view(study[1])
    assert len(page.texts("#recordings a")) == 320 == len(page.each("#chooser", "[...node.options]")[0]) - 1
    page.click("#recordings th:nth-child(2) button")
    page.click("#recordings th:nth-child(2) button")
    assert page.texts("#recordings td:nth-child(2)")[::32] == [f"p{number}" for number in range(10, 0, -1)]
    page.type("#filter", 'south "head up" _7')
    page.expect("#recordings a", [f"p{number}_head up_7.mp4" for number in range(7, 0, -1)])
    page.click("#recordings a")
    page.expect("#source", "p7_head up_7.mp4")
    page.click("#next")
    page.expect("#source", "p6_head up_7.mp4")


@pytest.mark.parametrize("leave_for", ["a recording", "another page"])
def test_controls_and_tables_agree_after_going_back(view, study, tmp_path, leave_for):
    table, path = study
    page = view(path)
    page.choose("#group-by", "site")
    page.choose("#then-by", "subject")
    page.type("#filter", "happy")
    if leave_for == "a recording":
        page.click("#recordings a")
        page.expect("#source", "p1_happy_0.mp4")
        page.expect("#clock", "frame")
        page.press(Keys.HOME, Keys.RIGHT)  # moving about adds nothing to the history
    else:
        until(lambda: "happy" in page.driver.current_url)
        (tmp_path / "other.html").write_text("Another page")
        page.driver.get((tmp_path / "other.html").as_uri())
    page.driver.back()
    page.expect("#matches", "80 of 320")
    assert (page.chosen("#group-by"), page.chosen("#then-by")) == ("site", "subject")
    assert page.each("#filter", "node.value") == ["happy"]
    assert_summary_is_pythons(page, table[table.label == "happy"], ["site", "subject"])


# Any page


@pytest.fixture(scope="session")
def demo_study(demo):
    table = pd.read_parquet(demo / "t.parquet").assign(source="my clips/smile #1 100%.mp4")
    halves = table.assign(recording=table.frame // 150, label=np.where(table.frame < 150, "first", "second"))
    mien.write_report(halves.assign(subject="s1"), demo / "study.html")
    return demo / "study.html"


def test_a_narrow_window_keeps_the_face_the_labels_and_the_columns_in_view(view, demo_study):
    page = view(demo_study, "#study?by=label&and=subject", width=700, height=600)
    cells = "#summary td, #summary th, #recordings td"
    assert len(page.boxes("#summary td.heat")) > 40 and max(box["right"] for box in page.boxes(cells)) <= 700
    assert not any(page.each(cells, "node.scrollWidth > node.clientWidth"))
    page.click("#recordings a")
    until(lambda: page.boxes("video"))
    page.run("arguments[0].scrollIntoView(false)", page.find("#ticks"))
    assert page.run("return scrollY") > 200
    for box in page.boxes("#seen, #front, #picture, #ticks"):
        assert min(box["left"], box["top"]) >= 0 and box["right"] <= 700 and box["bottom"] <= 601
    assert "AU15lip corner depressor" in page.texts(".label")
    assert not any(page.each(".label, html", "node.scrollWidth > node.clientWidth"))


def test_a_printout_has_the_face_with_its_timeline_and_every_column(view, demo_study):
    page = view(demo_study)
    if page.driver.name not in ("chrome", "firefox"):
        pytest.skip("WebKit's driver cannot print")

    def first_sheet():
        sheet = pypdf.PdfReader(io.BytesIO(base64.b64decode(page.driver.print_page()))).pages[0]
        return "".join(sheet.extract_text().split())

    assert "".join(unit for unit in ACTION_UNITS if unit != "AU45") in first_sheet()
    page.click("#recordings a")
    until(lambda: page.boxes("video"))
    text = first_sheet()
    assert all(words in text for words in ("Asseen", "lipcornerdepressor", "Headpose", "0:05"))
    assert "Choose" not in text  # the player, and so the video, is left out


@pytest.mark.parametrize("recordings", [1, 2])
def test_text_stays_text(report, clip, recordings):
    text = "</script></title><!--<script><img src=x onerror=alert(1)>{{ 7*7 }}\"'&amp;"
    about = {text: text, "__proto__": text, "subject": text}
    columns = {"model": text, "expression": text, "baseline": "given", "baseline_source": text}
    table = clip(f"{text}.mp4", about, **columns, **{f"p_{text}": [1.0] * 3})
    table.loc[2, ["status", "error", "baseline_source", f"p_{text}"]] = "error", text, None, np.nan
    page = report(*[table] * recordings)
    if recordings > 1:
        page.expect("#summary strong", [text])
        page.click("#problems a")
        page.expect("#clock", "frame")
    for selector in ("#source", "#verdict", "#facts", "#notes", "#neutral", "header .quiet"):
        page.expect(selector, text)
    assert page.run("return [document.images.length, document.scripts.length]") == [1, 2]


def test_a_photo_is_included_only_when_asked_for(view, run, demo_study, tmp_path):
    assert "data:image" not in demo_study.read_text("utf-8")
    table = pd.read_parquet(demo_study.with_name("t.parquet"))[:9].assign(source="smile #1 100%.mp4")
    table.to_parquet(tmp_path / "t.parquet")
    assert run("report", tmp_path / "t.parquet", "--photos", demo_study.with_name("my clips")).status == 0
    page = view(tmp_path / "t.html")
    [photo] = until(lambda: page.each("#photo img", "node.naturalWidth && node.src"), all)
    assert np.std(Image.open(io.BytesIO(base64.b64decode(photo.split(",")[1])))) > 10
    assert lopsidedness(page, "#front") < 0.02


@pytest.fixture(scope="session")
def hour(clip, tmp_path_factory):
    """The report of an hour in which nothing repeats."""
    rng, frames, path = np.random.default_rng(0), 108_000, tmp_path_factory.mktemp("hour") / "r.html"
    columns = {unit: rng.uniform(0, 5, frames) for unit in ACTION_UNITS}
    columns |= {f"p_{label}": rng.uniform(0, 1, frames) for label in EXPRESSIONS}
    columns |= {angle: rng.uniform(-40, 40, frames) for angle in POSE}
    [table] = read_recordings(clip(**columns, time=np.arange(frames) / 30))
    faces = mien.read(DEMO)[0].landmarks[rng.integers(300, size=3375)]
    shapes = observations(faces + rng.normal(size=faces.shape).astype("f4"), frames=np.arange(0, frames, 32))
    report = report_page.Report(path)
    report.add(replace(table, shapes=shapes))
    report.write()
    return path


def test_an_hour_of_noise_fits_in_ten_megabytes(view, hour):
    assert hour.stat().st_size < 10e6
    page = view(hour)
    page.press(Keys.END)
    page.expect("#clock", "59:59.97")
    page.expect("#shape-note", "frame 107968")


def test_a_large_study_is_thinned_but_keeps_its_gaps_peaks_and_neutral(report, clip, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_ROWS", 1000)
    frames = np.arange(2000)
    columns = {"status": np.where(frames == 1001, "no_face", "ok"), "AU12": np.where(frames == 333, 4.5, 1)}
    columns |= {"baseline_weight": 1.0 * np.isin(frames, [501, 1501])}
    page = report(*(clip(name, **columns) for name in "ab"), address="#1?t=0")
    page.expect("#gaps", "1:40.1 to 1:40.2 (no face)")
    page.expect("#gaps", "one frame in 8")
    assert stretch(page.pixels("#mark-plot"), NEUTRAL) == across(0.25, 0.75)
    page.click("[data-unit=AU12] button")
    page.expect("#clock", "frame 333")
    page.expect("[data-unit=AU12]", ["4.54.5"])


# With no browser


def test_the_page_may_look_only_for_local_files_that_are_surely_the_source(clip, tmp_path):
    sources = ["a/take.mp4", "b/take.mp4", "a/other.mp4", "http://localhost/x.mp4", "/gone/y.mp4", "z.csv"]
    mien.write_report(pd.concat([clip(name, AU12=[1.0]) for name in sources]), tmp_path / "r.html")
    media = [recording["media"] for recording in page_data(tmp_path / "r.html")["recordings"]]
    assert [each and each["addresses"] for each in media] == [
        ["./a/take.mp4"],
        ["./b/take.mp4"],
        ["./a/other.mp4", "./other.mp4"],
        ["./http%3A/localhost/x.mp4", "./x.mp4"],
        ["./y.mp4"],
        None,
    ]
    policy = re.search(r'Policy" content="(.*?)"', (tmp_path / "r.html").read_text("utf-8"))[1]
    allowed = {source for rule in policy.split("; ") for source in rule.split()[1:] if "sha256" not in source}
    assert policy.startswith("default-src 'none';") and allowed == {"'none'", "data:", "blob:", "file:"}


def test_landmark_files_get_shapes_without_landmarks_in_the_table(drawn_landmarks, tmp_path):
    table = mien.analyze([drawn_landmarks], report=tmp_path / "r.html")
    [face] = page_data(tmp_path / "r.html")["recordings"][0]["faces"]
    assert "x_0" not in table and (face["shapes"]["length"], face["views"]) == (len(table), 2)


def test_the_sample_of_shapes_does_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE", 20)
    rows = observations(
        np.random.default_rng(0).normal(size=(200, 5, 2)),
        frames=np.arange(200) // 2,
        faces=np.arange(200) % 2,
    )
    for size in (2, 14, 200):
        sampler = sampling.LandmarkSampler()
        for first in range(0, 200, size):
            sampler.add(rows[first : first + size])
        assert sampler.sample().frames.tolist() == np.repeat(np.arange(0, 100, 16), 2).tolist()


@pytest.mark.parametrize(
    ("name", "content", "output", "status", "cause"),
    [
        ("t.csv", "frame, timestamp\n", "r.html", 1, "t.csv: found no header with the columns source"),
        ("t.csv", "source,frame,status\n", "r.html", 1, "t.csv: the table has no rows"),
        (
            "t.csv",
            "source,frame,status\na,0,ok\nTotal,0,\n",
            "r.html",
            1,
            "t.csv: a row of 'Total' has the status",
        ),
        ("t.parquet", "text", "r.html", 1, "t.parquet: not a readable Parquet file"),
        ("t.csv", "source,frame,status\na,0,ok\n", "t.csv", 2, "must end in .html"),
    ],
)
def test_a_wrong_table_or_output_is_named(tmp_path, run, name, content, output, status, cause):
    (tmp_path / name).write_text(content)
    outcome = run("report", tmp_path / name, "-o", tmp_path / output)
    assert outcome.status == status and cause in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]
