import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mien
from mien.api.training import interval
from mien.cli.training import Method
from mien.models.trained.fitting import folds_by_subject
from mien.models.trained.members import METHODS
from tests import drawn


def real_rows(data, name):
    rows = pd.read_csv(data / name / "labels.csv", dtype=str)
    for column in {"path", "neutral"} & set(rows):
        rows[column] = [data / name / path for path in rows[column]]
    return rows


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *[(kind, "auto") for kind in ("stills", "pairs", "clips")],
        *[("pairs", method) for method in ("lda", "kernel-lda", "svm", "templates", "bilinear")],
        *[("clips", method) for method in ("dtw", "motion")],
    ],
)
def test_a_saved_model_reads_a_new_person(troupe, kind, method):
    trained = mien.train(troupe.manifest(troupe.rows(kind, 10)), troupe.folder / "own.mien", method=method)
    person = troupe.person(0.5 if kind == "stills" else 6)
    clips = {label: troupe.clip(person, label)[0 if kind == "clips" else -1 :] for label in troupe.labels}
    paths = [troupe.folder / troupe.save(label, clip) for label, clip in clips.items()]
    neutral = troupe.folder / troupe.save("rest", person[None]) if kind == "pairs" else None
    tables = [mien.analyze(path, neutral, model=troupe.folder / "own.mien") for path in paths]
    table = pd.concat(tables)
    assert list(table.expression) == [label for label, clip in clips.items() for _ in clip]
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1, atol=1e-3)
    pd.testing.assert_frame_equal(mien.analyze(paths[0], neutral, model=trained), tables[0])


def test_signs_are_told_apart_by_the_heads_motion_too(data, troupe, run):
    rows = real_rows(data, "buhmap")
    rows = rows[
        rows.label.isin(["neutral", "head-ud", "happiness", "happy-ud"])
        & ~rows.path.astype(str).str.contains("_[345].csv")
    ]
    figures, picture = troupe.folder / "figures.json", troupe.folder / "confusion.png"
    status, output, _ = run(
        "evaluate", troupe.manifest(rows), "--folds", 4, "--json", figures, "--plot", picture
    )
    result = json.loads(figures.read_text())
    assert (status, result["examples"], result["subjects"], result["folds"]) == (0, 64, 8, 4)
    assert result["interval"][0] < result["accuracy"] <= result["interval"][1]
    assert result["balanced_accuracy"] == result["accuracy"] == np.trace(result["confusion"]) / 64 > 0.85
    assert f"Accuracy {result['accuracy']:.3f} (95% interval" in output and "happy-ud" in output
    assert Image.open(picture).width > 300


def test_a_model_of_frontal_photos_reads_turned_ones_and_detects_only_once(data, troupe, monkeypatch):
    monkeypatch.setenv("MIEN_CACHE", str(troupe.folder / "cache"))
    rows = real_rows(data, "london").drop(columns="neutral")
    manifest = troupe.manifest(rows[(rows.view == "front") & (rows.split == "train")][:80])
    model = mien.train(manifest)
    turned = rows[rows.view.str.endswith("3quarter") & (rows.split == "dev")][:48]
    table = mien.analyze(list(turned.path), model=model)
    assert np.mean(table.expression.to_numpy() == turned.label.to_numpy()) > 0.75
    assert table.yaw.abs().min() > 15 and table.AU12.notna().all()
    kept = {path: path.stat().st_ino for path in (troupe.folder / "cache").rglob("*.spool")}
    assert mien.train(manifest).name == model.name
    assert kept and kept == {path: path.stat().st_ino for path in (troupe.folder / "cache").rglob("*.spool")}


def test_a_changed_photo_or_a_damaged_cache_is_detected_again(troupe, monkeypatch):
    monkeypatch.setenv("MIEN_CACHE", str(troupe.folder / "cache"))
    rows = drawn.manifest()[:8]
    manifest = troupe.manifest(rows.assign(path=[shutil.copy(path, troupe.folder) for path in rows.path]))
    name = mien.train(manifest, method="lda").name
    for path in (troupe.folder / "cache").rglob("*.spool"):
        os.truncate(path, 200)
    assert mien.train(manifest, method="lda").name == name
    shutil.copy(rows.path.iloc[2], troupe.folder / rows.path.iloc[0].name)
    assert mien.train(manifest, method="lda").name != name


def test_folders_of_frames_as_cohn_kanade_has_them(troupe):
    rows = troupe.rows("clips")
    for path in rows.path:
        (folder := troupe.folder / path.removesuffix(".npy")).mkdir()
        for number, frame in enumerate(np.load(troupe.folder / path)):
            np.savetxt(folder / f"S_{number:08}_landmarks.txt", frame, "%.7e")
    result = mien.evaluate(troupe.manifest(rows.assign(path=rows.path.str.removesuffix(".npy"))), folds=3)
    assert result.accuracy == 1


def test_excerpts_train_a_model_that_follows_a_long_recording(troupe):
    def recording(labels):
        person = troupe.person()
        return np.concatenate(
            [
                half
                for label in labels
                for clip in [troupe.clip(person, label, 5)]
                for half in (clip, clip[::-1])
            ]
        )

    rows = [
        {"path": path, "subject": subject, "label": label, "start": start, "end": start + 1, "fps": 10}
        for subject in range(6)
        for path in [troupe.save(subject, recording(troupe.labels))]
        for start, label in enumerate(troupe.labels)
    ]
    model = mien.train(troupe.manifest(pd.DataFrame(rows)))
    labels = ["wink", "frown", "frown", "pout", "wink"]
    table = mien.analyze(troupe.folder / troupe.save("long", recording(labels)), model=model)
    assert list(table.expression[4::10]) == labels


def test_a_blink_is_no_apex(troupe):
    model = mien.train(troupe.manifest(troupe.rows("clips")), method="lda")
    clip = troupe.clip(troupe.person(), "pout", 24)
    clip[6:9] += 3 * troupe.movements["wink"]
    assert set(mien.analyze(troupe.folder / troupe.save("new", clip), model=model).expression) == {"pout"}


def test_labels_that_only_name_people_cannot_be_learned(troupe):
    rows = [
        {
            "path": troupe.save(f"{subject}-{take}", troupe.clip(person, "pout")[-1:]),
            "subject": subject,
            "label": "ab"[subject % 2],
        }
        for subject in range(40)
        for person in [troupe.person()]
        for take in range(3)
    ]
    result = mien.evaluate(troupe.manifest(pd.DataFrame(rows)), folds=4)
    assert result.interval[0] < 0.5 and result.accuracy < 0.7
    assert result.interval[1] - result.interval[0] > 0.26  # 120 separate examples would give 0.18


def test_a_model_that_learned_nothing_reads_nothing(troupe):
    rows = troupe.rows("stills").query("label == 'pout'")
    model = mien.train(troupe.manifest(pd.concat([rows.assign(label=label) for label in "ab"])), method="lda")
    assert list(mien.analyze(troupe.folder / "0-pout.npy", model=model).status) == ["out_of_range"]


def test_the_order_of_rows_does_not_matter(troupe):
    rows = troupe.rows("pairs")
    for name, order in [("a", rows), ("b", rows.sample(frac=1, random_state=0))]:
        mien.train(troupe.manifest(order), troupe.folder / name / "own.mien")
    assert (troupe.folder / "a/own.mien").read_bytes() == (troupe.folder / "b/own.mien").read_bytes()


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_subjects_whole_and_spread_a_rare_label(seed):
    rng = np.random.default_rng(seed)
    subjects = np.r_[np.arange(30), rng.integers(30, size=200)]
    labels = np.r_[np.where(rng.permutation(30) < 2, 9, 0), rng.integers(4, size=200)]
    folds = folds_by_subject(subjects, labels, 10)
    assert len(set(zip(subjects, folds, strict=True))) == 30 and len(set(folds)) == 10
    assert len(set(folds[labels == 9])) == 2


def test_the_interval_of_separate_examples_is_wilsons():
    assert interval(np.arange(1000) < 810, np.arange(1000)) == pytest.approx((0.7845, 0.8331), abs=2e-4)


def test_a_row_that_is_its_own_neutral_is_no_example(troupe):
    rows = troupe.rows("pairs")
    own = rows.drop_duplicates("neutral").assign(path=lambda rows: rows.neutral, label="rest")
    result = mien.evaluate(troupe.manifest(pd.concat([rows, own])), method="lda", folds=2)
    assert (result.examples, result.labels) == (18, list(troupe.labels))


def test_68_points_in_another_order_train_without_the_default_model(troupe):
    others = type(troupe)(troupe.folder, size=68, dimensions=3)
    model = mien.train(others.manifest(others.rows("pairs")))
    assert model.columns == ("p_frown", "p_pout", "p_wink")


def test_two_subjects_are_enough(troupe):
    rows = troupe.rows("clips", people=2)
    assert mien.evaluate(troupe.manifest(pd.concat([rows, rows])), method="dtw").accuracy == 1
    assert mien.train(troupe.manifest(rows)).labels == troupe.labels


def test_an_unreadable_file_is_named_and_the_rest_is_learned(troupe, run):
    manifest = troupe.manifest(troupe.rows("pairs"))
    (troupe.folder / "1-pout.npy").write_bytes(b"\x93NUMPY?")
    troupe.save("2-rest", np.full((1, 14, 2), np.nan))
    status, output, complaints = run("train", manifest, "-o", troupe.folder / "own.mien")
    assert status == 1 and "stills with a neutral" in output and (troupe.folder / "own.mien").exists()
    assert "1-pout.npy" in complaints and complaints.count("its neutral cannot be used") == 3
    with pytest.warns(UserWarning, match="left out"):
        assert mien.evaluate(manifest, method="lda", folds=2).skipped == 4


def test_a_lone_still_among_clips_is_left_out(troupe, run):
    manifest = troupe.manifest(troupe.rows("clips"))
    troupe.save("0-wink", troupe.person()[None])
    status, output, complaints = run("train", manifest, "-o", troupe.folder / "own.mien")
    assert status == 0 and "from clips" in output and "0-wink.npy: it is a lone still" in complaints


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="label"), "needs a 'label' column"),
        (lambda rows: rows.drop(columns="subject"), "needs a 'subject' column"),
        (
            lambda rows: rows.assign(subject=rows.subject.where(rows.index != 4)),
            "1-pout.npy has a label but no subject",
        ),
        (lambda rows: rows.assign(label="same"), "at least 2 different labels"),
        (lambda rows: rows.query("label != 'wink' or subject == 's3'"), "'wink' has only one subject, s3"),
    ],
)
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_manifest_that_cannot_serve_is_named_with_the_cause(troupe, run, command, change, cause):
    manifest = troupe.manifest(change(troupe.rows("stills")))
    status, _, complaint = run(command, manifest, *["-o", troupe.folder / "own.mien"] * (command == "train"))
    assert status == 1 and complaint.startswith(f"{manifest}: ") and cause in complaint
    assert not (troupe.folder / "own.mien").exists()


@pytest.mark.parametrize(
    ("shape", "kind"), [((13, 2), "13-point layout in 2-D"), ((14, 3), "14-point layout in 3-D")]
)
def test_the_odd_layout_is_the_one_that_is_named(troupe, shape, kind):
    manifest = troupe.manifest(troupe.rows("stills"))
    troupe.save("0-frown", troupe.rng.normal(size=(1, *shape)))
    with pytest.raises(
        mien.InputError, match=f"0-frown.npy: it has the {kind}, but 0-pout.npy has the 14-point"
    ):
        mien.train(manifest)


@pytest.mark.parametrize(
    ("method", "need"),
    [("dtw", "clips"), ("templates", "stills with a neutral"), ("readings", "faces in a layout")],
)
def test_a_method_says_what_it_needs(troupe, method, need):
    with pytest.raises(mien.InputError, match=f"the method {method} needs {need}"):
        mien.train(troupe.manifest(troupe.rows("stills")), method=method)


def test_analysis_refuses_what_the_model_cannot_read(troupe, run):
    model, table = troupe.folder / "own.mien", troupe.folder / "table.csv"
    mien.train(troupe.manifest(troupe.rows("pairs")), model, method="templates")
    for landmarks, cause in [
        (troupe.person()[None, :12], "found 12 landmarks, but own.mien was trained on the 14-point layout"),
        (troupe.person()[None], "needs stills with a neutral"),
    ]:
        status, _, complaint = run(
            "analyze", troupe.folder / troupe.save("new", landmarks), "--model", model, "-o", table
        )
        assert status == 1 and "new.npy" in complaint and cause in complaint
        assert list(pd.read_csv(table).status) == ["error"]


def test_wrong_usage_replaces_nothing(troupe, run):
    manifest = troupe.manifest(troupe.rows("stills"))
    before = {path: path.read_bytes() for path in troupe.folder.iterdir()}
    for arguments in [
        ("train", "-o", manifest),
        ("train", "-o", troupe.folder / "own.csv"),
        ("evaluate", "--json", troupe.folder / "0-wink.npy"),
        ("evaluate", "--plot", troupe.folder / "plot.txt"),
        ("evaluate", "--method", "magic"),
    ]:
        assert run(*arguments, manifest)[0] == 2
    assert {path: path.read_bytes() for path in troupe.folder.iterdir()} == before


def test_the_help_names_every_method():
    assert all(method in Method.__metadata__[0].help for method in METHODS)


def test_one_person_is_evaluated_by_folding_over_another_column(troupe):
    rows = troupe.rows("stills")
    rows = rows.assign(path=[troupe.folder / p for p in rows.path], session=rows.subject, subject="ann")
    with pytest.raises(mien.InputError, match=r"only one subject.*fold by another column"):
        mien.evaluate(rows)
    result = mien.evaluate(rows, method="lda", folds=3, fold_by="session", jobs=1)
    assert (result.subjects, result.folds) == (1, 3) and "3 folds by session" in str(result)


def test_the_cache_is_private_named_bounded_and_can_be_cleared(troupe, run, monkeypatch):
    monkeypatch.setenv("MIEN_CACHE", str(troupe.folder / "cache"))
    manifest = troupe.manifest(drawn.manifest()[:8])
    printed = run("train", manifest, "-o", troupe.folder / "own.mien", "--method", "svm").out
    folder, size = mien.cache_info()
    assert str(folder) in printed and "holds the shapes of some of the training faces" in printed
    assert size > 0 and folder.stat().st_mode & 0o077 == 0
    monkeypatch.setattr("mien.batch.spool.MAX_CACHE_BYTES", size // 2)
    mien.train(manifest, method="lda")
    assert 0 < mien.cache_info()[1] <= size // 2
    assert run("cache", "--clear").status == 0 and not folder.exists()
