"""Checks on a file that is about to be written, to make before any work."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from mien.errors import UsageError


def check_suffix(path: str | os.PathLike[str], suffixes: Collection[str]) -> str:
    """Return an output's suffix in lower case. Refuse one that is not among `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    return suffix


def protect_inputs(output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an `output` that is one of the `inputs`, under whatever name."""
    target = Path(output)
    if target.exists() and any(Path(path).exists() and target.samefile(path) for path in inputs):
        raise UsageError(f"{output} is also an input, and would be replaced. Choose another output.")
