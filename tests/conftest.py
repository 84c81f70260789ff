import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from mien.cli import main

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


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run a command, and return its exit status, its output and its complaints."""

    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)))
        return Outcome(end.value.code, *capsys.readouterr())

    return run
