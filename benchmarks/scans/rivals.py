"""The other registration programs, which run in an environment of their own."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.scans.cases import Case
from benchmarks.timing import peer_python
from mien.arrays import Floats
from mien.mesh.surface import Mesh
from mien.scans.template import fingerprint
from training.paths import CACHE

# MeshMonk runs as its README shows, and again with its rigid step first, which may rescale the template.
PEERS = ("meshmonk", "meshmonk_scaled", "nricp_amberg", "nricp_sumner")


def peer_fits(
    peer: str, template: Mesh, landmarks: Floats, cases: Sequence[Case], folder: Path | None = None
) -> list[dict[str, Floats]]:
    """Return the `vertices` and `seconds` of each fit. Those that `folder` already holds are not redone."""
    folder = folder or CACHE / "scans" / "peers" / fingerprint(
        template.vertices, *(case.scan.vertices for case in cases)
    )
    folder.mkdir(parents=True, exist_ok=True)
    shared = {"template": template.vertices, "template_triangles": template.triangles}
    shared["marks"] = KDTree(template.vertices).query(landmarks)[1]
    for index, case in enumerate(cases):
        scan = {"scan": case.scan.vertices, "scan_triangles": case.scan.triangles, "clicks": case.clicks}
        np.savez(folder / f"{index}.npz", **shared, **scan)
    python = peer_python("registration", "meshmonk==0.3.0", "trimesh", "scipy", "rtree")
    subprocess.run([python, Path(__file__).with_name("peers.py"), peer, folder], check=True)
    return [dict(np.load(folder / f"{index}.{peer}.npz")) for index in range(len(cases))]
