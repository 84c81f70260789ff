"""The table as a DataFrame, the same as pandas would read from its Parquet file."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from mien.arrays import Integers
from mien.io.results import Columns, Text
from mien.study.rows import Groups

_FEW_ROWS = 16  # as in one live frame, whose text is much like the last frame's


def joined_frame(batches: Iterable[Columns]) -> pd.DataFrame:
    """Return the rows of all `batches`."""
    grouped: Iterable[Groups] = (
        {(name,): cells if isinstance(cells, Text) else cells[None] for name, cells in columns.items()}
        for columns in batches
    )
    return pd.concat(map(to_frame, grouped), ignore_index=True)


def to_frame(groups: Groups) -> pd.DataFrame:
    """Return `groups` as a DataFrame. The usual constructor takes longer than finding a face."""
    names, places = _layout(tuple(groups))
    blocks: list[tuple[Any, ...]] = []
    numbers: dict[Any, list[tuple[Any, Integers]]] = defaultdict(list)
    for cells, place in zip(groups.values(), places, strict=True):
        if isinstance(cells, Text):
            blocks.append((_strings(cells), place))
        else:
            values = (
                np.where(cells < 0, np.nan, cells) if cells.dtype.kind == "i" and cells.min() < 0 else cells
            )
            numbers[values.dtype].append((values, place))
    blocks += [tuple(map(np.concatenate, zip(*alike, strict=True))) for alike in numbers.values()]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(blocks[0][0].shape[-1]), names.view())


@lru_cache(maxsize=8)
def _layout(groups: tuple[tuple[str, ...], ...]) -> tuple[pd.Index, list[Integers]]:
    """Return the names of all columns, and the places of each group's."""
    names = pd.Index([name for group in groups for name in group])
    return names, np.split(np.arange(len(names)), np.cumsum(list(map(len, groups)))[:-1])


def _strings(text: Text) -> Any:
    if len(text.indices) <= _FEW_ROWS:
        return _few_strings(tuple(text.words), *text.indices.tolist()).copy()
    return _taken(text.words, text.indices)


@lru_cache(maxsize=256)
def _few_strings(words: tuple[str, ...], *indices: int) -> Any:
    return _taken(words, indices)


def _taken(words: Iterable[str], indices: Any) -> Any:
    legal = [word.encode(errors="replace").decode() for word in words]  # a file's name may not be UTF-8
    return pd.array([*legal, None], "str").take(np.asarray(indices))  # so index -1 gives nothing
