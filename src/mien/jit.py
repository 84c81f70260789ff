"""Numba, set up the one way that mien uses it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache of machine code, with two changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches the kernel's own file alone, and would miss a change to a function that it inlines.
        self._cache_file._source_stamp = _digest(function.__module__.split(".")[1])

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load all that its compiler needs, SciPy included: a quarter of mien's start-up.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)


@cache
def _digest(package: str) -> bytes:
    sources = [Path(__file__), *sorted(Path(__file__).with_name(package).rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it. It releases the GIL, so threads can share work."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written, not even the user's cache
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile `function` into each kernel that calls it, where sizes are known. Python cannot call it."""
    compile_ = numba.njit(
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        fastmath=_FAST_MATH,
        error_model="numpy",
    )
    return cast(Function, compile_(function))
