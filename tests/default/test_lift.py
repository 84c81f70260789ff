import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from mien import geometry
from mien.faces.layouts import MESH_TO_IBUG
from mien.learn import PGA, GrassmannLDA, Lift


@pytest.fixture(params=[slice(None), MESH_TO_IBUG], ids=["478", "68"])
def points(request):
    return request.param


@pytest.fixture
def faces(points, drawn_faces):
    return drawn_faces.landmarks[:, points, :2].copy()


def test_a_classifier_of_frontal_faces_works_on_turned_ones(london, points):
    faces, frontal = np.stack(london.landmarks)[:, points, :2], london.view == "front"
    folds = [
        (np.flatnonzero(frontal & (london.subject != s)), np.flatnonzero(~frontal & (london.subject == s)))
        for s in london.subject.unique()
    ]

    def accuracy(*steps):
        return cross_val_score(make_pipeline(*steps), faces, london.label, cv=folds).mean()

    assert accuracy(Lift(), GrassmannLDA()) >= accuracy(GrassmannLDA()) + 0.05


def test_the_lift_brings_views_of_one_face_together(london, points):
    faces, neutral = np.stack(london.landmarks)[:, points, :2], london.label == "neutral"
    front, turned = neutral & (london.view == "front"), neutral & (london.view == "left_3quarter")

    def gap(landmarks):
        shapes = geometry.from_landmarks(landmarks)
        return geometry.distance(shapes[front], shapes[turned]).mean()

    assert gap(Lift().fit_transform(faces)) < gap(faces) / 4


def test_a_pipeline_with_the_lift_gives_named_columns(faces):
    pipeline = make_pipeline(Lift(), PGA(2)).set_output(transform="pandas")
    assert list(pipeline.fit_transform(faces).columns) == list(pipeline.get_feature_names_out())
    assert len(pipeline[0].get_feature_names_out()) == pipeline[0].transform(faces)[0].size


def test_pairs_are_lifted_face_by_face(faces):
    pairs = faces[:6].reshape(3, 2, -1, 2)
    np.testing.assert_array_equal(
        Lift().fit_transform(pairs), Lift().transform(faces[:6]).reshape(pairs.shape)
    )


def test_lifted_lips_do_not_zigzag(london):
    lifted = Lift().transform(np.stack(london.landmarks))
    upper, lower = [81, 82, 13, 312, 311], [178, 87, 14, 317, 402]
    gaps = lifted[:, lower, 1] - lifted[:, upper, 1]
    assert np.abs(np.diff(gaps, axis=1)).max() < 3  # mm


def test_other_layouts_and_broken_faces_are_refused(faces):
    with pytest.raises(ValueError, match=r"got \(5, 58, 2\)"):
        Lift().fit(faces[:5, :58])
    faces[3] = np.nan
    with pytest.raises(ValueError, match="index 3"):
        Lift().transform(faces)
