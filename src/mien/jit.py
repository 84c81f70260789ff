"""Numba, set up the one way that mien uses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it. It releases the GIL, so threads can share work."""
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compile_(function))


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
