"""`mien models`."""

from pathlib import Path
from typing import Annotated

import typer


def models(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Where to keep them. By default, where mien looks for them."),
    ] = None,
) -> None:
    """Fetch the detector's files ahead of time, for machines with no network."""
    from mien.detect.weights import fetch_models

    print(f"The detector's files are in {fetch_models(folder)}")
    if folder:
        print("On a machine with no network, copy that folder and set MIEN_MODELS to it.")
