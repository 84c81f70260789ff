"""The table as a DataFrame, the same as pandas would read from its Parquet file."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from mien.io.results import Columns, Text

_FEW_ROWS = 16  # as in one live frame, whose text is much like the last frame's


def joined_frame(batches: Iterable[Columns]) -> pd.DataFrame:
    """Return the rows of all `batches`."""
    return pd.concat(map(to_frame, batches), ignore_index=True)


def to_frame(columns: Columns) -> pd.DataFrame:
    """Return `columns` as a DataFrame. The usual constructor takes longer than finding a face."""
    blocks: list[tuple[Any, Any]] = []
    numbers: dict[Any, dict[int, Any]] = defaultdict(dict)
    for place, cells in enumerate(columns.values()):
        if isinstance(cells, Text):
            blocks.append((_strings(cells), np.array([place])))
        elif cells.dtype.kind == "i" and cells.min() < 0:
            numbers[np.dtype(float)][place] = np.where(cells < 0, np.nan, cells)
        else:
            numbers[cells.dtype][place] = cells
    blocks += [(np.array(list(group.values())), np.fromiter(group, np.intp)) for group in numbers.values()]
    rows = pd.RangeIndex(blocks[0][0].shape[-1])
    return create_dataframe_from_blocks(blocks, rows, _names(tuple(columns)).view())


@lru_cache(maxsize=8)
def _names(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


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
