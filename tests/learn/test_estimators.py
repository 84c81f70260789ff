import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import mien
from mien.geometry import distance, from_landmarks, pairwise_distances
from mien.io.manifest import read_manifest
from mien.learn import (
    PGA,
    DTWTemplates,
    GaussianTemplates,
    GrassmannLDA,
    GrassmannLLE,
    GrassmannSVC,
    KernelLDA,
    TangentSpace,
)

SPACES = ["grassmann", "procrustes"]
CLASSIFIERS = [GrassmannLDA, KernelLDA, GrassmannSVC]


@pytest.fixture(scope="module")
def imm(data):
    """Each person's takes 1 (neutral), 2 (happy) and 5 (neutral)."""
    rows = [row for row in read_manifest(data / "imm" / "labels.csv") if row.source[3] in "125"]
    faces = np.array([mien.read(row)[0].landmarks[0] for row in rows])
    return faces, np.array([row.label for row in rows]), np.array([row.subject for row in rows])


@pytest.fixture(scope="module")
def imagined():
    """The same for forty imaginary people, of 20 landmarks."""
    rng = np.random.default_rng(0)
    people, smiling = np.arange(120) // 3, np.arange(120) % 3 == 1
    ways = rng.normal(0, 2, (12, 20, 2))  # in which people differ, but for the first, which is the smile
    amounts = np.column_stack([3 * smiling, rng.normal(size=(40, 11))[people]])
    faces = rng.normal(0, 60, (20, 2)) + np.tensordot(amounts, ways, 1) + rng.normal(0, 0.5, (120, 20, 2))
    return faces, np.where(smiling, "happiness", "neutral"), people


def skewed(faces, seed=0):
    """Each face under an affine camera of its own."""
    rng, k = np.random.default_rng(seed), faces.shape[-1]
    maps = np.eye(k) + 0.3 * rng.normal(size=(*faces.shape[:-2], k, k))
    return faces @ maps + 50 * rng.normal(size=(*faces.shape[:-2], 1, k))


def actors(count, m=68, k=2, seed=0):
    """Neutrals that differ far more than the three movements that they make, and those movements."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    average, movements = fixed.normal(size=(m, k)), 0.02 * fixed.normal(size=(3, m, k))
    labels = np.arange(count) % 3
    noise = 0.01 * rng.normal(size=(count, m, k))
    return average + 0.15 * rng.normal(size=(count, m, k)), movements[labels] + noise, labels


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_see_smiles_on_new_people(imm, kind, space):
    faces, labels, people = imm
    assert cross_val_score(kind(space=space), faces, labels, groups=people, cv=GroupKFold(5)).mean() > 0.9


@pytest.mark.parametrize(
    "estimator", [GrassmannLDA(), KernelLDA(), KernelLDA(gamma=0.5), GrassmannSVC()], ids=repr
)
def test_classifiers_ignore_the_camera(imagined, estimator):
    faces, labels, _ = imagined
    scores = clone(estimator).fit(faces[:90], labels[:90]).decision_function(faces[90:])
    seen = skewed(faces)
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(seen[:90], labels[:90])))
    np.testing.assert_allclose(fitted.decision_function(seen[90:]), scores, atol=1e-3)


def test_the_procrustes_baseline_ignores_only_similarities(imagined):
    faces = imagined[0]
    tangents = TangentSpace("procrustes").fit(faces)
    turned = 3 * faces @ [[0.6, 0.8], [-0.8, 0.6]] + 7
    np.testing.assert_allclose(tangents.transform(turned), tangents.transform(faces), atol=1e-12)
    assert abs(tangents.transform(faces * [1, 1.3]) - tangents.transform(faces)).max() > 0.01


@pytest.mark.parametrize("first", [TangentSpace(), PGA(10), GrassmannLLE(20, 10)], ids=repr)
def test_transformers_work_in_a_grid_search_over_a_pipeline(imagined, first):
    faces, labels, people = imagined
    pipeline = make_pipeline(first, StandardScaler(), LogisticRegression())
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[0][0]}__space": SPACES}, cv=GroupKFold(3), error_score="raise"
    )
    assert search.fit(faces, labels, groups=people).cv_results_["mean_test_score"].min() > 0.8


@pytest.mark.parametrize("space", SPACES)
def test_pga_with_every_component_gives_the_landmarks_back(imagined, space):
    faces = imagined[0]
    np.testing.assert_allclose(PGA(space=space).fit(faces).denoise(faces), faces, atol=1e-6)


def test_pga_is_pca_of_the_velocities_and_removes_noise(imm):
    faces = skewed(imm[0])
    pga = PGA(20).fit(faces)
    expected = PCA(20).fit(TangentSpace().fit_transform(faces)).explained_variance_
    np.testing.assert_allclose(pga.explained_variance_, expected)
    noisy = faces + np.random.default_rng(0).normal(0, 5, faces.shape)
    assert np.std(pga.denoise(noisy) - faces) < 0.75 * 5
    shapes = pga.inverse_transform(pga.transform(noisy))
    assert distance(shapes, from_landmarks(pga.denoise(noisy))).max() < 1e-9


def test_the_svc_is_a_linear_machine_on_the_projectors():
    neutrals, movements, labels = actors(60, m=10, k=3)
    faces = neutrals + 10 * movements
    points = from_landmarks(faces)
    projectors = (points @ points.mT).reshape(60, -1)
    projectors = (projectors - projectors[:45].mean(axis=0)) / np.sqrt(projectors[:45].var(axis=0).sum())
    expected = LinearSVC(C=3, dual=False).fit(projectors[:45], labels[:45]).decision_function(projectors[45:])
    scores = GrassmannSVC(C=3).fit(faces[:45], labels[:45]).decision_function(faces[45:])
    np.testing.assert_allclose(scores, expected, atol=0.01)


@pytest.mark.parametrize("kind", [KernelLDA, GrassmannSVC])
def test_few_anchors_serve_many_faces(kind):
    neutrals, movements, labels = actors(2600, m=12)
    faces = neutrals + 10 * movements
    fitted = kind(n_anchors=60).fit(faces[:2400], labels[:2400])
    assert len(fitted.anchors_) == 60
    assert fitted.score(faces[2400:], labels[2400:]) > 0.9


def test_lle_on_procrustes_shapes_is_scikit_learns(imagined):
    faces = imagined[0]
    ours = GrassmannLLE(10, 2, space="procrustes").fit(faces[:100])
    vectors = TangentSpace("procrustes").fit(faces[:100]).transform(faces)
    theirs = LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense").fit(vectors[:100])
    np.testing.assert_allclose(
        abs(ours.transform(faces[100:])), 10 * abs(theirs.transform(vectors[100:])), atol=1e-4
    )


@pytest.mark.parametrize("n_anchors", [60, 2000])
def test_lle_unrolls_a_curve_and_places_new_faces_on_it(n_anchors):
    (neutral, *_), (first, second, _), _ = actors(3)
    along = np.linspace(0, 4.5, 200)[:, None, None]
    faces = skewed(neutral + 5 * np.cos(along) * first + 5 * np.sin(along) * second)
    lle = GrassmannLLE(10, 1, n_anchors=n_anchors)
    for embedding in (lle.fit_transform(faces[::2]), lle.transform(faces[1::2])):
        assert abs(np.corrcoef(embedding[:, 0], np.arange(100))[0, 1]) > 0.98


@pytest.mark.parametrize(("m", "k"), [(68, 2), (30, 3)])
def test_gaussian_templates_read_movement_and_not_identity(m, k):
    neutrals, movements, labels = actors(90, m, k)
    pairs = skewed(np.stack([neutrals, neutrals + movements], axis=1))
    assert cross_val_score(GaussianTemplates(), pairs, labels, cv=3).mean() > 0.95
    assert cross_val_score(GaussianTemplates(space="procrustes"), pairs, labels, cv=3).mean() < 0.9
    probabilities = GaussianTemplates().fit(pairs, labels).predict_proba(pairs)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_a_region_sees_only_its_own_points():
    neutrals, movements, labels = actors(150)
    movements[:, :48] = np.random.default_rng(1).normal(0, 0.01, (150, 48, 2))
    pairs = np.stack([neutrals, neutrals + movements], axis=1)
    search = GridSearchCV(
        GaussianTemplates(), {"regions": [["mouth"], ["brow"], {"lips": range(48, 60)}]}, cv=3
    )
    mouth, brow, lips = search.fit(pairs, labels).cv_results_["mean_test_score"]
    assert min(mouth, lips) > 0.95 and brow < 0.7


@pytest.mark.parametrize("space", SPACES)
def test_dtw_templates_read_order_whatever_the_pace_and_the_person(space):
    rng = np.random.default_rng(0)
    neutrals, (first, second, *_), _ = actors(24)
    sequences, labels = [], np.arange(24) % 2
    for neutral, label in zip(neutrals, labels, strict=True):
        phase = np.linspace(0, 1, rng.integers(12, 40))[:, None, None] ** rng.uniform(0.5, 2)
        wave = np.sin(2 * np.pi * phase) * (1 - 2 * label)
        sequences.append(neutral + wave.clip(0) * first + (-wave).clip(0) * second)
    assert cross_val_score(DTWTemplates(space=space), sequences, labels, cv=3).mean() == 1


def test_a_dtw_template_of_one_sequence_is_that_sequence():
    neutrals, movements, _ = actors(2)
    sequences = [neutrals[0] + np.linspace(0, 1, 9 + i)[:, None, None] * movements[i] for i in range(2)]
    fitted = DTWTemplates().fit(sequences, ["a", "b"])
    expected = from_landmarks(np.concatenate(sequences))
    assert pairwise_distances(fitted.templates_, expected).diagonal().max() < 1e-9


@pytest.mark.parametrize("kind", [*CLASSIFIERS, TangentSpace, PGA, GrassmannLLE])
def test_errors_say_what_was_expected_and_what_came(kind):
    faces, _, labels = actors(30)
    method = "predict" if kind in CLASSIFIERS else "transform"
    with pytest.raises(NotFittedError):
        getattr(kind(), method)(faces)
    with pytest.raises(ValueError, match=r"\(n, 68, 2\), got \(30, 66, 2\)"):
        getattr(kind().fit(faces, labels), method)(faces[:, :66])
    with pytest.raises(ValueError, match=r"\(n, m, k\), got \(30, 136\)"):
        kind().fit(faces.reshape(30, -1), labels)
    with pytest.raises(ValueError, match="got 'flat'"):
        kind(space="flat").fit(faces, labels)
    faces[4, 2] = np.nan
    for space in SPACES:
        with pytest.raises(ValueError, match=r"not (all )?finite"):
            kind(space=space).fit(faces, labels)


def test_lda_of_thousands_of_faces_is_scikit_learns_in_the_tangent_space():
    neutrals, movements, labels = actors(2_500, m=12)
    faces, labels = neutrals + movements, np.minimum(labels, 1)
    vectors = TangentSpace().fit_transform(faces)
    expected = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(vectors, labels)
    found = GrassmannLDA(shrinkage=0.1).fit(faces, labels)
    assert found.predict_proba(faces) == pytest.approx(expected.predict_proba(vectors), abs=1e-6)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="at least 2 classes"):
        GrassmannLDA().fit(actors(6)[0], ["a"] * 6)


@pytest.mark.parametrize(
    ("transformer", "last"),
    [(TangentSpace(), "tangentspace135"), (PGA(3), "pga2"), (GrassmannLLE(n_anchors=20), "grassmannlle1")],
    ids=repr,
)
def test_transformers_name_their_features_and_give_dataframes(transformer, last):
    faces = actors(30)[0]
    with pytest.raises(NotFittedError):
        transformer.get_feature_names_out()
    pipeline = make_pipeline(clone(transformer), StandardScaler())
    expected = pipeline.fit_transform(faces)
    frame = pipeline.set_output(transform="pandas").fit_transform(faces)
    assert list(frame.columns) == list(pipeline.get_feature_names_out()) and frame.columns[-1] == last
    np.testing.assert_allclose(frame, expected, atol=1e-9)
