"""Using the machine's cores from one process."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

# For processes in which mien shares out the cores itself. The libraries' own pools would only be in the way.
ONE_THREAD_EACH = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)

Item = TypeVar("Item")
Result = TypeVar("Result")


def take_over_process() -> None:
    """Set up a process that is mien's alone. Call it before NumPy and OpenCV load."""
    os.environ.update(ONE_THREAD_EACH | dict(os.environ))
    # A thread that wakes then waits its turn, so the decoder and the mesh spoil each other's cache less.
    with suppress(AttributeError, OSError):  # only Linux has this
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def all_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield `function(item)` in order. Only a few more items than `threads` are taken ahead of need."""
    if threads == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            while len(waiting) > threads + 1 or (waiting and waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
