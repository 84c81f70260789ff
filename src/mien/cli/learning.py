"""What `mien train` and `mien evaluate` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mien.cli import INPUT_FAILED, complain
from mien.cli.progress import progress_bar
from mien.errors import InputError

Manifest = Annotated[Path, Argument(help="A table with the columns path, subject and label.")]
Method = Annotated[
    str,
    Option(metavar="NAME", help="auto, lda, kernel-lda, svm, templates, dtw, motion, readings or bilinear."),
]


class Watch:
    """Shows the progress of a job on a manifest, and the rows that it leaves out."""

    def __init__(self) -> None:
        self._share, self._failed = 0.0, False

    def progress(self, share: float) -> None:
        self._share = share

    def skip(self, error: InputError) -> None:
        from mien.models.trained.landmarks import NoFace

        complain(f"Left out {error}")
        self._failed |= not isinstance(error, NoFace)

    @contextmanager
    def bar(self, title: str) -> Iterator[None]:
        with progress_bar(title, lambda: self._share):
            yield

    def finish(self) -> None:
        """Exit with a failure if a file could not be read. One that only shows no face is no failure."""
        if self._failed:
            raise Exit(INPUT_FAILED)
