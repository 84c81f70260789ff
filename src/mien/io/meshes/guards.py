"""What a mesh file may ask for: how many vertices, and which other files."""

import io
import warnings
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from mien.arrays import Pixels
from mien.errors import InputError
from mien.limits import MAX_PIXELS, MAX_VERTICES

MAX_TRIANGLES = 3 * MAX_VERTICES  # a surface has about two for each vertex
TEXTURE_SIDE = 1024  # pixels; the detector sees a face at 192


def check_size(path: Path, vertices: int, triangles: int = 0) -> None:
    """Refuse a mesh that is past the limit."""
    for count, limit, name in ((vertices, MAX_VERTICES, "vertices"), (triangles, MAX_TRIANGLES, "faces")):
        if count > limit:
            raise InputError(path, f"has {count:,} {name}, and the limit is {limit:,}.")


def companion(path: Path, name: str) -> bytes:
    """Return the file that the mesh at `path` calls `name`, if it is in the mesh's folder or below it.

    Any other name, such as an address, a network share or a path on the scanner's machine, stands for the
    file of that name beside the mesh. So a mesh can open nothing but its own companions.
    """
    named = PureWindowsPath(name.strip())  # it splits at either kind of slash
    places = (
        [] if named.anchor or ".." in named.parts or ":" in name else [path.parent.joinpath(*named.parts)]
    )
    places += [file for file in path.parent.iterdir() if file.name.lower() == named.name.lower()]
    for place in places:
        if place.is_file():
            return place.read_bytes()
    raise FileNotFoundError(f"{name} is not beside it")


def texture_pixels(path: Path, image: Image.Image) -> Pixels | None:
    """Return an opened `image` at the size that mien needs. A damaged one gives None: the shape will do."""
    if image.width * image.height > MAX_PIXELS:
        size = f"{image.width:,} × {image.height:,}"
        raise InputError(path, f"has a texture of {size} pixels, and the limit is {MAX_PIXELS:,}.")
    try:
        image.draft("RGB", (TEXTURE_SIDE, TEXTURE_SIDE))
        return np.asarray(image.convert("RGB").resize((TEXTURE_SIDE, TEXTURE_SIDE), Image.Resampling.BOX))
    except (OSError, ValueError, SyntaxError):
        return None


def texture_named(path: Path, name: str) -> Pixels | None:
    """Return the texture that the mesh at `path` calls `name`, or None if there is no such picture."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(companion(path, name)))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return texture_pixels(path, image)
