"""Finds the scans among a user's files and folders."""

from collections.abc import Sequence
from pathlib import Path

from mien.sources import Kind, files_in, kind_of


def scans_in(inputs: Sequence[Path], outside: Path | None = None) -> list[Path]:
    """Return the files among `inputs`, and the meshes in or below its folders but not in `outside`."""
    scans = []
    for path in inputs:
        if not path.is_dir():
            scans.append(path)
            continue
        found = [file for file in files_in(path, recursive=True) if kind_of(file) is Kind.SCAN]
        if outside is not None and not path.resolve().is_relative_to(outside.resolve()):
            found = [file for file in found if not file.resolve().is_relative_to(outside.resolve())]
        scans += found
    return scans
