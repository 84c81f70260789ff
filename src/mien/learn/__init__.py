"""scikit-learn estimators for landmarks, sequences of them, and aligned scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.learn.bilinear import AsymmetricBilinear as AsymmetricBilinear
    from mien.learn.bilinear import SymmetricBilinear as SymmetricBilinear
    from mien.learn.bilinear_classifier import BilinearClassifier as BilinearClassifier
    from mien.learn.embedding import GrassmannLLE as GrassmannLLE
    from mien.learn.kernel import GrassmannSVC as GrassmannSVC
    from mien.learn.kernel import KernelLDA as KernelLDA
    from mien.learn.lift import Lift as Lift
    from mien.learn.tangent import PGA as PGA
    from mien.learn.tangent import GrassmannLDA as GrassmannLDA
    from mien.learn.tangent import TangentSpace as TangentSpace
    from mien.learn.templates import DTWTemplates as DTWTemplates
    from mien.learn.templates import GaussianTemplates as GaussianTemplates

# Each is imported on first use, since scikit-learn takes a second to load and analysis does not need it.
_HOMES = {
    "AsymmetricBilinear": "bilinear",
    "BilinearClassifier": "bilinear_classifier",
    "SymmetricBilinear": "bilinear",
    "DTWTemplates": "templates",
    "GaussianTemplates": "templates",
    "GrassmannLDA": "tangent",
    "GrassmannLLE": "embedding",
    "GrassmannSVC": "kernel",
    "KernelLDA": "kernel",
    "PGA": "tangent",
    "TangentSpace": "tangent",
    "Lift": "lift",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"mien.learn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mien.learn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
