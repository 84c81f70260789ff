"""The errors that mien raises on purpose. The command line prints each as one line."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike, fspath


class MienError(Exception):
    """Something that the user can put right. mien's other errors derive from it.

    Examples
    --------
    >>> try:
    ...     mien.read("missing.mp4")
    ... except mien.MienError as error:
    ...     print(error)
    missing.mp4: no such file.
    """


class UsageError(MienError, ValueError):
    """Options or arguments that cannot work, whatever the files hold.

    Examples
    --------
    >>> try:
    ...     mien.read(sample, max_faces=0)
    ... except mien.UsageError as error:
    ...     print(error)
    max_faces must be at least 1, not 0.
    """


class InputError(MienError, ValueError):
    """A file that cannot be used, and the cause.

    Parameters
    ----------
    path
        The file, which is kept as text in the attribute `path`.
    cause
        What is wrong with it, which is kept in the attribute `cause`.

    Examples
    --------
    >>> try:
    ...     mien.read("missing.mp4")
    ... except mien.InputError as error:
    ...     print((error.path, error.cause))
    ('missing.mp4', 'no such file.')
    """

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        self.path, self.cause = fspath(path), cause
        super().__init__(self.path, cause)  # both, so that the error survives the trip from a worker

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


OnProblem = Callable[[InputError], object]  # is told of each input that is left out, and why


def warn_of_problem(error: InputError) -> None:
    """Warn that an input is left out."""
    warnings.warn(f"left out {error}", stacklevel=2)


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Name the file and the cause when it cannot be opened, or is not text."""
    try:
        yield
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(path, "not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')") from error
