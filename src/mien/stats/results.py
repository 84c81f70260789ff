"""Writing the tables that the statistics give, and reading them again."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mien.errors import InputError, UsageError
from mien.faces.facs import GAZE, POSE, UNITS
from mien.io.outputs import PathLike, check_suffix, claim
from mien.io.table_writing import SUFFIXES, plain_text, write_dataframe
from mien.io.tables import open_parquet, open_table, with_index_as_columns
from mien.table import TableLike
from mien.table.schema import CONDITIONS

if TYPE_CHECKING:
    from pandas import DataFrame

# The columns by which each kind of result is recognised.
SUMMARY = frozenset({"read_share", "seconds"})
PEOPLE = SUMMARY | {"source", "recording", "face", "role", "frames_read"}  # a summary that is not pooled
EPOCHS = frozenset({"epoch", "lag"})
CONTRAST = frozenset({"measure", "difference", "p_adjusted"})

STATISTICS = ("mean", "peak", "active", "rate")  # that a summary has of a measure
WHOLE_FACE_FIGURES = ("speaking_share", "blink_rate", "head_movement", "asymmetry")
_MEASURES = frozenset({*UNITS, *POSE, *GAZE, *CONDITIONS, "valence"})
_NUMBERS = frozenset(
    {"epoch", "lag", "frames_read", "read_share", "seconds"}
    | {"difference", "effect_size", "p", "start", "end", "permutations", "n_a", "n_b"}
)


def is_figure(name: str) -> bool:
    """Return whether a summary's column of this name describes the face, such as `AU12_mean`."""
    measure, _, statistic = name.rpartition("_")
    is_measure = measure in _MEASURES or measure.startswith("p_")
    return name in WHOLE_FACE_FIGURES or (is_measure and statistic in (*STATISTICS, "asymmetry"))


def epoch_measures(names: Iterable[str]) -> list[str]:
    """Return the measures among the columns of epochs. A column before `lag` is the user's own."""
    names = list(names)
    return [name for name in names[names.index("lag") :] if name in _MEASURES or str(name).startswith("p_")]


@contextmanager
def result_file(
    output: PathLike | None, kind: str, inputs: Iterable[object], overwrite: bool
) -> Iterator[Callable[["DataFrame"], "DataFrame"]]:
    """Claim `output` before the work. Yield a function that writes a result, if wanted, and returns it."""

    def write(result: "DataFrame") -> "DataFrame":
        if output is not None:
            write_dataframe(output, result)
        return result

    if output is not None:
        check_suffix(output, SUFFIXES)
    with claim([(output, kind)], inputs, overwrite=overwrite):
        yield write


def read_result(table: TableLike, *kinds: frozenset[str]) -> "DataFrame | None":
    """Return a DataFrame or a file as a DataFrame if it is a result of one of these kinds, or else None."""
    import pandas as pd

    def is_wanted(names: Iterable[str]) -> bool:
        return any(kind <= set(names) for kind in kinds) and not {"frame", "status"} <= set(names)

    if not isinstance(table, str | os.PathLike):
        if not (isinstance(table, pd.DataFrame) and is_wanted([*table.index.names, *table.columns])):
            return None
        return with_index_as_columns(table).reset_index(drop=True)
    if Path(table).suffix.lower() == ".parquet":
        with open_parquet(table) as file:
            return file.read().to_pandas() if is_wanted(file.schema_arrow.names) else None
    try:
        sheet = open_table(table, is_wanted, "a result's columns")
    except InputError:  # the reader of tables will say what is wrong with the file
        return None
    names = list(map(plain_text, sheet.names))
    numeric = {*(epoch_measures(names) if set(names) >= EPOCHS else filter(is_figure, names))}
    numeric |= _NUMBERS - {"start", "end"} if "measure" not in names else _NUMBERS | {"p_adjusted"}
    numbers = [place for place, name in enumerate(names) if name in numeric]
    texts = [place for place, name in enumerate(names) if name and name not in numeric]
    parts = [
        pd.concat(
            [
                pd.DataFrame(batch.numbers, columns=numbers),
                pd.DataFrame(batch.texts, columns=texts).map(lambda cell: plain_text(cell) or np.nan),
            ],
            axis=1,
        )
        for batch in sheet.batches(numbers, texts)
    ]
    if not parts:
        raise InputError(table, "it has no rows.")
    return pd.concat(parts, ignore_index=True).sort_index(axis=1).rename(columns=dict(enumerate(names)))


def require_result(table: TableLike, kind: frozenset[str], verb: str) -> "DataFrame":
    """Return `read_result`, for an argument that can only be what `mien.<verb>` returned."""
    if (result := read_result(table, kind)) is None:
        found = table if isinstance(table, str | os.PathLike) else f"this {type(table).__name__}"
        raise UsageError(f"expected what mien.{verb} returned, or the path of its file, not {found}.")
    return result
