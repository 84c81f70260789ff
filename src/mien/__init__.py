"""Facial expressions, action units and head pose from the shape of a face, whatever the view."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien import geometry as geometry
    from mien import learn as learn
    from mien import plot as plot
    from mien.errors import InputError as InputError
    from mien.errors import MienError as MienError
    from mien.errors import UsageError as UsageError
    from mien.faces import Layout as Layout
    from mien.faces import Track as Track
    from mien.models.evaluation import evaluate as evaluate
    from mien.models.loading import load_model as load_model
    from mien.models.matching import match as match
    from mien.models.training import train as train
    from mien.models.transferring import transfer as transfer
    from mien.report.episodes import events as events
    from mien.scans.registration import Registration as Registration
    from mien.scans.registration import register as register
    from mien.sources import read as read
    from mien.study.analysis import analyze as analyze
    from mien.study.live import Analyzer as Analyzer

# Each public name is imported on first use, so that `import mien` and `mien --help` stay instant.
_SUBMODULES = ("geometry", "learn", "plot")
_HOMES = {
    "Analyzer": "study.live",
    "InputError": "errors",
    "Layout": "faces",
    "MienError": "errors",
    "Registration": "scans.registration",
    "Track": "faces",
    "UsageError": "errors",
    "analyze": "study.analysis",
    "evaluate": "models.evaluation",
    "events": "report.episodes",
    "load_model": "models.loading",
    "match": "models.matching",
    "read": "sources",
    "register": "scans.registration",
    "train": "models.training",
    "transfer": "models.transferring",
}
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("mien")
    if name in _SUBMODULES:
        return import_module(f"mien.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mien.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mien' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
