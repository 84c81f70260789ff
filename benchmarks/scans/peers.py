"""Runs one peer on the scans in a folder, in the peers' own environment: `python peers.py PEER FOLDER`.

Each `<i>.npz` holds a template, a scan and five landmarks on each. The fit goes to `<i>.<peer>.npz`.
"""

import sys
import time
from functools import partial
from pathlib import Path

import meshmonk
import numpy as np
import trimesh
from trimesh.registration import nricp_amberg, nricp_sumner, procrustes


def by_meshmonk(template, scan, marks, clicks, rigid=None):
    meshmonk.set_log_level("silent")
    return meshmonk.pyramid_register(floating=template, target=scan, rigid_params=rigid).aligned_vertices


def by_amberg(template, scan, marks, clicks):
    return nricp_amberg(template, scan, source_landmarks=marks, target_positions=clicks, use_faces=False)


def by_sumner(template, scan, marks, clicks):
    return nricp_sumner(template, scan, source_landmarks=marks, target_positions=clicks, use_faces=False)


PEERS = {
    "meshmonk": by_meshmonk,
    "meshmonk_scaled": partial(by_meshmonk, rigid={"use_scaling": True}),
    "nricp_amberg": by_amberg,
    "nricp_sumner": by_sumner,
}


def main(peer: str, folder: str) -> None:
    for path in sorted(Path(folder).glob("*[0-9].npz")):
        result, case = path.with_suffix(f".{peer}.npz"), np.load(path)
        if result.exists():
            continue
        start = time.perf_counter()
        placed = procrustes(case["template"][case["marks"]], case["clicks"], reflection=False)[0]
        template = trimesh.Trimesh(case["template"], case["template_triangles"], process=False)
        scan = trimesh.Trimesh(case["scan"], case["scan_triangles"], process=False)
        vertices = PEERS[peer](template.apply_transform(placed), scan, case["marks"], case["clicks"])
        np.savez(result, vertices=vertices, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
