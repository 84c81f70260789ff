"""Running a kernel over arrays whose leading axes broadcast, on threads where that pays."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import TypeVar

import numba
import numpy as np
from numpy.typing import ArrayLike

from mien.arrays import Floats
from mien.errors import MienError

Result = TypeVar("Result")

_NUMBERS_PER_THREAD = 500_000  # about 0.4 ms of work, which is a few times the cost of starting a thread
_STACKED = itemgetter(None)  # a matrix as a stack of one


class GeometryError(MienError, ValueError):
    """Arrays for which the geometry has no answer."""


def as_matrices(array: ArrayLike) -> Floats:
    """Return `array` as contiguous (..., m, k) doubles."""
    matrices = np.ascontiguousarray(array, float)
    shape = matrices.shape
    if len(shape) < 2 or not shape[-2] > shape[-1] > 0:
        raise GeometryError(f"expected an (..., m, k) array of m points in k < m dimensions, got {shape}.")
    return matrices


def as_set(array: ArrayLike) -> Floats:
    """Return `array` as contiguous (..., n, m, k) doubles, with n > 0."""
    matrices = as_matrices(array)
    if matrices.ndim < 3 or not matrices.shape[-3]:
        raise GeometryError(f"expected an (..., n, m, k) array of at least one point, got {matrices.shape}.")
    return matrices


def check_sizes(*arrays: Floats) -> None:
    if len({array.shape[-2:] for array in arrays}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise GeometryError(f"expected arrays that agree in their last two axes, got {shapes}.")


def share(work: Callable[[int, int], Result], rows: int, numbers_per_row: int) -> list[Result]:
    """Call `work(start, stop)` on parts of `range(rows)`.

    Threads last for one call only, so callers may themselves be threads or forked processes.
    """
    count = min(rows * numbers_per_row // _NUMBERS_PER_THREAD, numba.config.NUMBA_NUM_THREADS, rows)
    if count < 2:
        return [work(0, rows)]
    edges = [rows * part // count for part in range(count + 1)]
    with ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(work, edges[1:-1], edges[2:])
        return [work(0, edges[1]), *others]


def run(kernel: Callable[..., bool], *operands: ArrayLike, scalar: bool = False) -> tuple[Floats, bool]:
    """Return a matrix, or a `scalar`, for each set of broadcast `operands`, and whether none is NaN."""
    arrays = list(map(as_matrices, operands))
    shape = arrays[0].shape
    for array in arrays:
        if array.shape != shape:
            shape, arrays = _broadcast(arrays)
            break
    m, k = shape[-2:]
    if len(shape) == 2:  # one face, for which reshaping and sharing would cost more than the kernel
        out = np.empty(1 if scalar else (1, m, k))
        return out[0, ...], kernel(*map(_STACKED, arrays), out, 0, 1, (0,) * k)
    rows = math.prod(shape[:-2])
    out, stacks = np.empty(rows if scalar else (rows, m, k)), [array.reshape(-1, m, k) for array in arrays]
    sound = share(lambda start, stop: kernel(*stacks, out, start, stop, (0,) * k), rows, m * k)
    return out.reshape(shape[:-2] if scalar else shape), all(sound)


def _broadcast(arrays: list[Floats]) -> tuple[tuple[int, ...], list[Floats]]:
    check_sizes(*arrays)
    shape = np.broadcast(*arrays).shape
    sizes = (shape[-2] * shape[-1], math.prod(shape))  # a kernel itself repeats a single matrix
    return shape, [a if a.size in sizes else np.ascontiguousarray(np.broadcast_to(a, shape)) for a in arrays]
