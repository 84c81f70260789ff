"""Numba, set up the one way that mien uses it."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _cache_class() -> Any:
    """Return Numba's cache of machine code, with two changes.

    Both reach below Numba's public interface. Whatever fails in them costs the cache, and nothing else.
    """
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class Cache(FunctionCache):  # type: ignore[misc]
        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__(function)
            # Numba watches only the kernel's own file, and would miss a change to what it inlines.
            del self._cache_file._source_stamp  # fails if Numba has moved it
            self._cache_file._source_stamp = _digest(function.__module__.split(".")[1])

        def load_overload(self, signature: Any, context: Any) -> Any:
            # Numba would first load its whole compiler, and SciPy: a quarter of mien's start-up.
            with suppress(Exception):
                rtsys.initialize(context)
                if compiled := self._load_overload(signature, context):
                    return compiled
            _announce()
            return None

        def save_overload(self, *arguments: Any) -> None:
            with suppress(Exception):
                super().save_overload(*arguments)

    return Cache


@cache
def _announce() -> None:
    logging.getLogger("mien").info("Compiling for this processor. This is done once, and takes some seconds.")


@cache
def _digest(package: str) -> bytes:
    sources = [Path(__file__), *sorted(Path(__file__).with_name(package).rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it. It releases the GIL, so threads can share work."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, fastmath=_FAST_MATH, error_model="numpy")(
        function
    )
    with suppress(Exception):  # Numba has changed, or no folder can be written, not even the user's cache
        compiled._cache = _cache_class()(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile `function` into each kernel that calls it, where sizes are known. Python cannot call it."""
    compile_ = numba.njit(
        forceinline=True,
        _nrt=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        fastmath=_FAST_MATH,
        error_model="numpy",
    )
    return cast(Function, compile_(function))
