import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("mien", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("mien")


@pytest.fixture(scope="session", autouse=True)
def landmark_cache(tmp_path_factory):
    """Keep the tests' detected landmarks out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def missing():
    """Skip a test for want of something. In CI, where nothing may be missing, fail it."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def data(missing):
    """The folder of real data."""
    folder = Path(os.environ.get("MIEN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing(f"no test data in {folder}; set MIEN_DATA")
    return folder.resolve()
