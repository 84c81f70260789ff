import shutil

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from PIL import Image
from scipy.spatial.transform import Rotation

import mien
from mien.io.meshes import read_mesh, write_mesh
from mien.mesh.similarity import fit_similarity
from mien.scans.template import load_template


def shape_gap(a, b):
    return np.linalg.norm(fit_similarity(a.vertices, b.vertices)(a.vertices) - b.vertices, axis=1).mean()


def test_register_writes_each_scan_and_all_of_them(registered):
    table, aligned = pd.read_csv(registered / "quality.csv"), np.load(registered / "aligned.npz")
    assert list(table.name) == list(aligned["names"]) and (table.status == "ok").all()
    assert set(table.template) == {load_template().hash} == {str(aligned["template"])}
    assert aligned["vertices"].shape == (9, len(aligned["mirror"]), 3)
    assert np.linalg.norm(aligned["vertices"] - load_template().vertices, axis=-1).mean() < 6
    fitted = mien.Registration.load(registered / "a-happiness.mien")
    assert read_mesh(registered / "a-happiness.obj").vertices == pytest.approx(fitted.vertices, 1e-6, 1e-8)
    assert mien.read(registered / "a-happiness.landmarks.csv")[0].landmarks[0] == pytest.approx(
        fitted.landmarks, rel=1e-5
    )
    assert np.std(Image.open(registered / "a-happiness.png")) > 20
    assert (table.distance[0], table.coverage[0]) == pytest.approx((fitted.distance, fitted.coverage))


def test_a_bad_scan_fails_alone_and_keeps_its_earlier_fit(drawn_scan, tmp_path, run):
    for visit in ("one", "two"):
        (tmp_path / visit).mkdir()
        shutil.copyfile(drawn_scan, tmp_path / visit / "=face.obj")
    output = tmp_path / "out"
    assert run("register", tmp_path, "-o", output, "--jobs", 1)[0] == 0
    (tmp_path / "one/=face.obj").write_text("v 1 2 3\n")
    status, _, printed = run("register", tmp_path, "-o", output, "--jobs", 1)
    assert status == 1 and "too little surface" in printed
    assert list(pd.read_csv(output / "quality.csv").status) == ["ok", "failed"]
    assert len(list(output.glob("one*"))) == 4 and len(np.load(output / "aligned.npz")["vertices"]) == 1
    before = {file: file.read_bytes() for file in output.iterdir()}
    (tmp_path / "marks.csv").write_text("not landmarks")
    assert run("register", tmp_path / "two", "-o", output, "--landmarks", tmp_path / "marks.csv")[0] == 1
    assert {file: file.read_bytes() for file in output.iterdir()} == before


def test_register_replaces_no_file_of_the_users(drawn_scan, tmp_path, run):
    for name in ("face.obj", "other/face.obj"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(drawn_scan, tmp_path / name)
        assert run("register", tmp_path / name, "-o", tmp_path)[0] == 2
    assert (tmp_path / "face.obj").read_bytes() == drawn_scan.read_bytes()
    assert run("register", tmp_path / "face.obj", "-o", tmp_path / "out")[0] == 0
    status, _, printed = run("register", tmp_path / "other/face.obj", "-o", tmp_path / "out")
    assert status == 2 and "would be replaced" in printed


def test_templates_are_not_mixed(demo, registered, tmp_path, run):
    status, _, printed = run("register", demo, "-o", registered, "--preset", "paper")
    assert status == 2 and "cannot be mixed" in printed
    mien.register(demo, preset="paper").save(tmp_path / "paper.mien")
    mien.register(demo, template=demo.with_name("Template.obj")).save(tmp_path / "lab.mien")
    with pytest.raises(mien.UsageError, match="cannot be mixed"):
        mien.match(tmp_path / "lab.mien", registered)
    with pytest.raises(mien.InputError, match="base mesh"):
        mien.read(tmp_path / "paper.mien")


def test_a_folder_of_landmarks_and_a_cluster(demo, tmp_path, run):
    shutil.copyfile(demo.with_name("DemoFaceLandmarks.csv"), tmp_path / f"{demo.stem}.txt")
    options = ["-o", tmp_path / "out", "--landmarks", tmp_path]
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        status, _, printed = run(
            "register",
            demo,
            demo.with_name("Template.obj"),
            *options,
            "--scheduler",
            cluster.scheduler_address,
        )
    assert status == 1 and "needs one landmark file named Template" in printed
    assert list(pd.read_csv(tmp_path / "out/quality.csv").status) == ["ok", "failed"]


@pytest.mark.parametrize("given", [False, True])
def test_analyze_reads_the_expression(registered, given):
    for person in "abc":
        scans = [registered / f"{person}-{label}.mien" for label in ("happiness", "surprise")]
        table = mien.analyze(scans, neutral=registered / f"{person}-neutral.mien" if given else None, jobs=1)
        assert list(table.expression) == ["happiness", "surprise"]
        assert table.AU12[0] > 2.5 > 1 > table.AU12[1] and table.AU26[1] > 2.5 > 1 > table.AU26[0]


def test_real_faces_at_rest_read_as_neutral_in_the_tables_pose(demo, tmp_path):
    scan = read_mesh(demo.with_name("Template.obj"))
    poses = []
    for yaw, pitch, roll in [(0, 0, 0), (30, 0, 0), (0, 20, 0), (0, 0, 25)]:
        turn = Rotation.from_euler("yxz", [yaw, -pitch, roll], degrees=True)
        write_mesh(tmp_path / "face.ply", scan.moved(turn.apply(scan.vertices)))
        row = mien.analyze(tmp_path / "face.ply").iloc[0]
        assert (row.status, row.expression) == ("ok", "neutral") and np.isnan(row.gaze_yaw)
        poses.append([row.yaw, row.pitch, row["roll"]])
    assert np.diag(np.subtract(poses[1:], poses[0])) == pytest.approx([30, 20, 25], abs=3)


def test_transfer_takes_an_expression_off_and_puts_another_on(registered, tmp_path, run):
    def face(name):
        return mien.Registration.load(registered / f"{name}.mien")

    surprised = registered / "a-surprise.mien"
    resting = mien.transfer(surprised, surprised, strength=0)
    assert shape_gap(resting, face("a-neutral")) < 0.4 * shape_gap(face("a-surprise"), face("a-neutral"))
    for neutral in ([], ["--neutral", registered / "b-neutral.mien"]):
        assert (
            run(
                "transfer", registered / "b-happiness.mien", surprised, *neutral, "-o", tmp_path / "new.mien"
            )[0]
            == 0
        )
        gaps = {
            name: shape_gap(mien.Registration.load(tmp_path / "new.mien"), face(name))
            for name in np.load(registered / "aligned.npz")["names"]
        }
        assert min(gaps, key=gaps.get) == "a-happiness"


def test_transfer_keeps_a_labs_tessellation(demo, registered, tmp_path):
    target = mien.register(demo, template=demo.with_name("Template.obj"))
    target.save(tmp_path / "target.mien")
    moved = mien.transfer(registered / "a-surprise.mien", tmp_path / "target.mien", tmp_path / "moved.ply")
    assert (read_mesh(tmp_path / "moved.ply").triangles == target.triangles).all()
    chin = np.linalg.norm(target.vertices - target.landmarks[8], axis=1).argmin()
    assert (
        np.linalg.norm(moved.vertices[chin] - moved.landmarks[8])
        < 5
        < target.landmarks[8, 1] - moved.landmarks[8, 1]
    )


def test_match_ignores_the_expression(sitting, registered, tmp_path, run):
    for person in "abc":
        shutil.copyfile(registered / f"{person}-neutral.mien", tmp_path / f"{person}.mien")
    probes = [
        registered / f"{person}-{label}.mien" for person in "abc" for label in ("happiness", "surprise")
    ]
    table = mien.match(probes, tmp_path)
    assert "".join(table.match[table["rank"] == 1]) == "aabbcc"
    assert table.distance[table["rank"] == 1].max() < table.distance[table["rank"] > 1].min()
    output = tmp_path / "ranks.csv"
    status, _, printed = run(
        "match", sitting[0] / "b-surprise.ply", "gone.ply", "--gallery", tmp_path, "--top", 1, "-o", output
    )
    assert status == 1 and "gone.ply: cannot be read" in printed
    assert list(pd.read_csv(output).match.fillna("")) == ["b", ""]
    assert run("match", probes[0], "--gallery", sitting[0])[0] == 1


def test_many_scans_are_registered_from_python_and_compose(tmp_path):
    scans = [mien.sample_scan(tmp_path / f"{person}.ply", person=person) for person in (1, 2)]
    with pytest.warns(UserWarning, match=r"gone\.ply"):
        fits = mien.register([*scans, tmp_path / "gone.ply"], jobs=1)
    assert list(fits.quality.status) == ["ok", "ok", "failed"] and list(fits.failures) == ["gone"]
    assert list(mien.match(fits[1], fits).match) == ["2", "1"]
    assert list(mien.analyze(fits).expression) == ["neutral", "neutral"]
    assert shape_gap(mien.transfer(fits[0], fits[0], strength=0), fits[0]) < 0.1
    with pytest.raises(mien.UsageError, match=r"expected the path of a scan.*ndarray"):
        mien.register(fits[0].vertices)


def test_scans_can_be_added_to_a_folder_from_another_machine(tmp_path, monkeypatch):
    for person in (1, 2):
        monkeypatch.setenv("MIEN_CACHE", str(tmp_path / f"cache{person}"))
        fit = mien.register(mien.sample_scan(tmp_path / f"{person}.ply", person=person), tmp_path / "out")
    aligned = np.load(tmp_path / "out/aligned.npz")
    assert list(aligned["names"]) == ["1", "2"] and (aligned["filled"][1] == np.isnan(fit.distances)).all()
    assert pd.read_csv(tmp_path / "out/quality.csv").lower_lip_distance[1] == pytest.approx(
        fit.quality["lower_lip_distance"]
    )
