"""scikit-learn estimators for landmarks, sequences of them, and aligned scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.learn.lift import Lift as Lift

# Each is imported on first use, since scikit-learn takes a second to load and analysis does not need it.
_HOMES = {
    "Lift": "lift",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"mien.learn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mien.learn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
