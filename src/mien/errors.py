"""The errors that mien raises on purpose. The command line prints each as one line."""

from os import PathLike, fspath


class MienError(Exception):
    """Something that the user can put right."""


class UsageError(MienError, ValueError):
    """Options or arguments that cannot work, whatever the files hold."""


class InputError(MienError, ValueError):
    """A file that cannot be used, and the cause."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        self.path, self.cause = fspath(path), cause
        super().__init__(self.path, cause)  # both, so that the error survives the trip from a worker

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"
