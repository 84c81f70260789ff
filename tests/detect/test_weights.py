import shutil
import zipfile

import pytest

from mien.cli import main
from mien.detect import weights
from mien.errors import MienError

NAMES = weights.NEAR_DETECTOR, weights.FAR_DETECTOR, weights.MESH


@pytest.fixture(scope="module")
def files():
    return {name: weights.read_weights(name) for name in NAMES}


@pytest.fixture
def publish(files, tmp_path, monkeypatch):
    """Point pip at an empty local index, and return a function that puts a wheel in it."""
    index = tmp_path / "index"
    index.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))

    def publish(content):
        with zipfile.ZipFile(index / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                "mediapipe-0.10.21.dist-info/METADATA",
                "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n",
            )
            wheel.writestr("mediapipe-0.10.21.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            for name, data in content.items():
                wheel.writestr(f"mediapipe/modules/{name}", data)

    return publish


def test_mien_models_fills_a_folder_that_then_serves_offline(files, publish, tmp_path, monkeypatch):
    publish(files)
    with pytest.raises(SystemExit, match="0"):
        main(["models", str(tmp_path / "models")])
    shutil.rmtree(tmp_path / "index")
    monkeypatch.setenv("MIEN_MODELS", str(tmp_path / "models"))
    assert {name: weights.read_weights(name) for name in NAMES} == files


def test_a_damaged_file_in_the_cache_is_fetched_again(files, publish, tmp_path, monkeypatch):
    publish(files)
    monkeypatch.delenv("MIEN_MODELS", raising=False)
    monkeypatch.setattr(weights, "models_folder", lambda: tmp_path)
    (tmp_path / weights.MESH).write_bytes(files[weights.MESH][:1000])
    assert weights.read_weights(weights.MESH) == files[weights.MESH]


@pytest.mark.parametrize(("tampered", "cause"), [(False, "Could not fetch"), (True, "wrong SHA-256")])
def test_a_failed_fetch_says_what_to_do_and_leaves_nothing(files, publish, tmp_path, tampered, cause):
    if tampered:
        publish(files | {weights.MESH: b"something else"})
    with pytest.raises(MienError, match=f"{cause}.*mien models DIR.*MIEN_MODELS"):
        weights.fetch_models(tmp_path / "models")
    assert not list((tmp_path / "models").iterdir())


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_a_folder_of_the_users_is_checked_and_never_written(tmp_path, monkeypatch, fault):
    monkeypatch.setenv("MIEN_MODELS", str(tmp_path))
    if fault == "damaged":
        (tmp_path / weights.MESH).write_bytes(b"half")
    with pytest.raises(MienError, match=f"{weights.MESH} is {fault}"):
        weights.read_weights(weights.MESH)
    assert len(list(tmp_path.iterdir())) == (fault == "damaged")
