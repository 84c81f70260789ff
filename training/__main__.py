"""Build the default models and the sample clip: `python -m training`.

Each step is seeded and kept in .cache/, so an interrupted build goes on where it stopped.
"""

import argparse
import os

import numpy as np
import torch

from mien.io.archive import write_archive
from training.assembly import assemble, ibug_material, mesh_material
from training.demo import draw_demo
from training.paths import SHIPPED
from training.photos import photo_landmarks
from training.recipe import IBUG_RECIPE, MESH_RECIPE
from training.renders import renders


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batches", type=int, default=56, help="of 2,400 renders each")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes that render")
    options = parser.parse_args()

    rendered, photos = renders(options.batches, options.seed, options.jobs), photo_landmarks(options.seed)
    torch.set_num_threads(1)  # so that the sums, and with them the weights, are the same on every run
    mesh = mesh_material(rendered, photos)
    ibug = ibug_material(rendered, photos, np.random.default_rng(options.seed))
    for material, recipe in [(mesh, MESH_RECIPE), (ibug, IBUG_RECIPE)]:
        write_archive(SHIPPED / f"{material.name}.mien", *assemble(material, rendered, recipe, options.seed))
        print(f"wrote {material.name}.mien")
    draw_demo(SHIPPED / "demo.mp4")


if __name__ == "__main__":
    main()
