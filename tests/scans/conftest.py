import numpy as np
import pytest

import mien
from mien.cli import main
from mien.io.meshes import read_mesh, write_mesh


@pytest.fixture(scope="session")
def james(data):
    return data / "scans/james/james.obj"


@pytest.fixture(scope="session")
def demo(data):
    return data / "scans/meshmonk/DemoFace_10K.obj"


@pytest.fixture(scope="session")
def drawn_scan(tmp_path_factory):
    return mien.sample_scan(tmp_path_factory.mktemp("drawn") / "face.obj", person=1)


@pytest.fixture(scope="session")
def demo_fit(demo):
    return mien.register(demo)


@pytest.fixture(scope="session")
def sitting(data, tmp_path_factory):
    """Scans of three unseen synthetic people, each neutral, happy and surprised, and their true heads."""
    from training.expressions import Act
    from training.scans.scanner import Scanner
    from training.scans.sitters import Sitter

    acts = {
        "neutral": Act.of(),
        "happiness": Act.of(AU12=0.9, AU06=0.5, AU10=0.3, AU16=0.3),
        "surprise": Act.of(AU01=0.8, AU02=0.8, AU05=0.5, jaw=0.5),
    }
    rng, folder, heads = np.random.default_rng(77), tmp_path_factory.mktemp("sitting"), {}
    for person in "abc":
        sitter = Sitter.drawn(rng)
        for label, act in acts.items():
            head = sitter.act(act)[0]
            scan, pose = Scanner(spacing=2.5, holes=1).scan(rng, head)
            write_mesh(folder / f"{person}-{label}.ply", scan)
            heads[f"{person}-{label}"] = pose(head.vertices)
    return folder, heads


@pytest.fixture(scope="session")
def registered(sitting, tmp_path_factory):
    """The folder that `mien register` makes of those scans."""
    folder = tmp_path_factory.mktemp("registered")
    with pytest.raises(SystemExit, match="0"):
        main(["register", str(sitting[0]), "-o", str(folder), "--jobs", "1"])
    return folder


@pytest.fixture(scope="session")
def head(demo, demo_fit):
    """The demo scan at its own size, lying as the average face does."""
    scan, placed = read_mesh(demo), demo_fit.base.alignment(demo_fit.control_points)
    return scan.moved((placed(scan.vertices) - (0, 0, 90)) / placed.scale + (0, 0, 90))
