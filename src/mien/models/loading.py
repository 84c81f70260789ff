"""Opening a saved model."""

from os import PathLike

from mien.errors import InputError, MienError
from mien.io.archive import read_archive
from mien.models.model import Model


def load_model(path: str | PathLike[str]) -> Model:
    """Return the model that `mien train` wrote to a `.mien` file. Opening one never runs code."""
    header, arrays = read_archive(path)
    from mien.models.trained.storage import KIND, restore  # scikit-learn is slow to load

    if header.get("kind") != KIND:
        raise InputError(path, f"it holds a {header.get('kind')!r}, not a model that mien train wrote.")
    try:
        return restore(header, arrays)
    except (ArithmeticError, AttributeError, LookupError, MienError, TypeError, ValueError) as error:
        cause = f"it is damaged, or uses a part that only a newer mien has ({type(error).__name__}: {error})."
        raise InputError(path, cause) from error
