"""Sharing the steps of one long recording between cores. The parsers and kernels release the GIL."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    """Like `map`, with up to `threads` results in the making."""
    if threads < 2 or len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(function, item) for item in items[:threads])
        for item in items[threads:]:
            result = coming.popleft().result()
            coming.append(pool.submit(function, item))
            yield result
        yield from (future.result() for future in coming)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, each of which is made on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
