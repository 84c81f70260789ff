import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import mien
from mien import plot
from mien.faces import IBUG_68
from mien.faces.other_layouts import BU3DFE_83


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def face(data):
    return mien.read(data / "formats/takeo.pts")[0].landmarks[0]


def test_a_face_is_drawn_upright_by_its_outlines(ax, face):
    lines = plot.face(face, ax=ax).collections[0].get_segments()
    assert len(lines) == len(IBUG_68.outlines)
    assert np.array_equal(lines[0], face[:17])
    assert ax.yaxis_inverted()


def test_a_scanners_y_points_up(ax):
    points = np.c_[np.arange(83), -np.arange(83), np.ones(83)]
    assert not plot.face(points, BU3DFE_83, ax=ax).yaxis_inverted()


def test_an_unknown_layout_is_drawn_as_dots(ax, face):
    assert np.array_equal(plot.face(face[:20], ax=ax).collections[0].get_offsets(), face[:20])


def test_arrows_are_the_displacement_and_stay_in_view(ax, face):
    arrows = plot.velocity(face, np.tile([0, 50], (68, 1)), scale=2, ax=ax).collections[-1]
    assert set(arrows.U) == {0} and set(arrows.V) == {100}
    assert ax.yaxis_inverted() and max(ax.get_ylim()) >= face[:, 1].max() + 100


def test_a_timeline_shows_the_active_units_and_breaks_at_gaps(ax, clip):
    plot.timeline(clip(AU01=0, AU12=[1, 2, 9, 3], status=["ok", "ok", "no_face", "ok"]), ax=ax)
    [line] = ax.lines
    assert np.array_equal(line.get_xydata(), [[0, 1], [0.1, 2], [0.2, np.nan], [0.3, 3]], equal_nan=True)
    assert [text.get_text() for text in ax.get_legend().texts] == ["AU12 lip corner puller"]
    assert ax.collections[0].get_paths()[0].get_extents().intervalx == pytest.approx([0.2, 0.3])


def test_a_timeline_shows_any_column_of_numbers(ax, clip):
    plot.timeline(clip(AU12=[1, 2], confidence=[0.5, 1], mine=[7, 8]), ["confidence", "mine"], ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0.5, 1], [7, 8]]


def test_confusion_shades_by_row_and_is_saved(ax, tmp_path):
    plot.confusion([[3, 1, 0], [0, 40, 0], [0, 0, 0]], ["a", r"$\oops$", "never"], ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 0]]
    assert [text.get_text() for text in ax.texts[:5]] == ["3", "1", "0", "0", "40"]
    plot.save(ax, tmp_path / "c.PNG")
    assert Image.open(tmp_path / "c.PNG").format == "PNG"


def test_wrong_arguments_say_what_was_expected(ax, clip, face, tmp_path):
    table = clip(AU12=[1, 2])
    for call, cause in [
        (lambda: plot.face(face[None]), "one face"),
        (lambda: plot.face(face[:9], IBUG_68), "68-point iBUG"),
        (lambda: plot.velocity(face, face[:9]), "9 displacements"),
        (lambda: plot.timeline(pd.concat([table, table])), "one recording"),
        (lambda: plot.timeline(table, "AU99"), "AU99"),
        (lambda: plot.timeline(table, face=3), "no face 3"),
        (lambda: plot.confusion([[1]], ["a", "b"]), "2×2"),
        (lambda: plot.save(ax, tmp_path / "a.doc"), r"\.png"),
    ]:
        with pytest.raises(mien.UsageError, match=cause):
            call()
