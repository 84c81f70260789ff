"""Epochs: readings locked to stimulus markers, on a common time grid."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mien.arrays import Floats, Integers
from mien.errors import InputError, UsageError
from mien.io.numerals import parse_time, split_time_unit
from mien.io.outputs import PathLike
from mien.io.table_writing import plain_text
from mien.io.tables import header_words, open_parquet, open_table
from mien.stats.results import result_file
from mien.stats.selection import (
    OTHER,
    as_names,
    as_text,
    check_seconds,
    constant_cells,
    counted_rows,
    default_measures,
    find_people,
    listing,
    measure_values,
    recordings_for,
    warn_of_unassigned,
)
from mien.table import Table, TableLike, read_recordings
from mien.timeseries.gaps import Timeline

if TYPE_CHECKING:
    from pandas import DataFrame

Markers: TypeAlias = "TableLike | Mapping[str, TableLike]"

MAX_SAMPLES = 1_000_000  # in one epoch
_SAME_TIME = 0.0006  # seconds; many files round their timestamps to milliseconds
_OWN_COLUMNS = ("recording", "face", "epoch", "onset", "lag")
_SPELLINGS = {"onset": "onset(_time)?", "source": "source|path", "subject": "(subject|participant)(_id)?"}


def epochs(
    table: TableLike,
    markers: Markers,
    before: float,
    after: float,
    *,
    measures: str | Sequence[str] | None = None,
    subtract_before: bool = False,
    rate: float | None = None,
    speech: bool = True,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> "DataFrame":
    """Cut out the readings around each marker, and put them on a common time grid.

    A value lies on the straight line between two neighbouring frames. Where the face has no reading, or
    frames are missing, it is empty: a gap is never filled.

    Parameters
    ----------
    table
        What `mien.analyze` returned, or the path of its file. It is read one recording at a time.
    markers
        A DataFrame or a file, such as a BIDS events.tsv, with an `onset` in seconds on the recording's
        clock. Columns that the table also has, such as `source` or `subject`, say which recordings a
        marker belongs to; with none, it belongs to all. Other columns are passed on. A dictionary gives
        each source its own markers.
    before, after
        The seconds to keep on either side of each onset.
    measures
        The columns to keep. By default these are the action units, the probabilities and `valence`.
    subtract_before
        Whether to subtract each epoch's mean before the onset. An epoch with no reading there is empty.
    rate
        Samples a second. By default it is the recordings' median frame rate, rounded.
    speech
        Whether to use the frames in which the person speaks.
    output
        A .csv or .parquet file to write the epochs to.
    overwrite
        Whether to replace a file that is not mien's own earlier result.

    Returns
    -------
    pandas.DataFrame
        A row for each `epoch` and `lag`, which is the time from the onset in seconds. Passers-by are left
        out.

    Examples
    --------
    >>> markers = pd.DataFrame({"onset": [3.5], "trial_type": ["joke"]})
    >>> trials = mien.epochs(mien.analyze(sample), markers, before=0.5, after=1, rate=10)
    >>> len(trials), float(trials.lag.min())
    (16, -0.5)
    """
    import pandas as pd

    check_seconds(before=before, after=after)
    names = as_names(measures, "measures")
    inputs = [table, *(markers.values() if isinstance(markers, Mapping) else [markers])]
    with result_file(output, "epochs", inputs, overwrite) as write:
        matcher = _Matcher(_read_markers(markers))
        lags = lag_grid(before, after, _usual_rate(table) if rate is None else rate)
        if subtract_before and lags[0] >= 0:
            raise UsageError("there is no time to subtract: `before` must be at least one sample long.")
        about: list[dict[str, Any]] = []
        parts, unassigned, untimed = [], [], []
        for recording in recordings_for(table, names or None, speech):
            names = names or default_measures(recording.schema)
            timeline = Timeline.from_rows(recording.frames, recording.number("time"))
            people = find_people(recording)
            if people and all(person.role == OTHER for person in people):
                unassigned.append(recording.source)
            if len(timeline.frames) and np.isnan(timeline.rate.seconds):
                untimed.append(recording.source)
                continue
            is_counted = counted_rows(recording, speech)
            for person in (person for person in people if person.role != OTHER):
                cells = constant_cells(recording, recording.schema.carried, person.rows)
                cells = {f"manifest_{name}" if name in _OWN_COLUMNS else name: c for name, c in cells.items()}
                identity = {"recording": recording.recording, "face": min(person.faces)}
                found = matcher.find({"source": recording.source, **cells, **identity}, timeline)
                times = np.add.outer([marker["onset"] for marker in found], lags)
                values = resample(recording, timeline, person.rows[is_counted[person.rows]], names, times)
                parts.append(_less_mean_before(values, lags) if subtract_before else values)
                about += [{"source": recording.source, **cells, **marker, **identity} for marker in found]
        if untimed:
            warnings.warn(f"left out {listing(untimed)}: photos and files with no times.", stacklevel=2)
        warn_of_unassigned(unassigned)
        matcher.report()
        trials = pd.DataFrame(about).assign(epoch=range(len(about)))
        own = [name for name in trials.columns if name not in _OWN_COLUMNS]
        trials = trials[[*own, *_OWN_COLUMNS[:-1]]].astype({"recording": "Int64"})
        trials = trials.rename(columns={name: f"marker_{name}" for name in names})
        rows = trials.loc[trials.index.repeat(len(lags))].reset_index(drop=True)
        readings = pd.DataFrame(np.concatenate(parts, axis=1).reshape(len(names), -1).T, columns=names)
        readings = readings if measures else readings.dropna(axis=1, how="all")
        return write(pd.concat([rows.assign(lag=np.tile(lags, len(trials))), readings], axis=1))


def lag_grid(before: float, after: float, rate: float) -> Floats:
    """Return evenly spaced seconds from `-before` to `after`, one of which is 0."""
    if not (isinstance(rate, Real) and 0 < rate < np.inf):
        raise UsageError(f"rate must be a number of samples a second, not {rate!r}.")
    if (before + after) * rate > MAX_SAMPLES:
        raise UsageError(f"that is over the limit of {MAX_SAMPLES:,} samples. Times are given in seconds.")
    return (np.arange(-int(before * rate + 1e-6), int(after * rate + 1e-6) + 1) / rate).round(9)


def resample(
    recording: Table, timeline: Timeline, rows: Integers, names: Sequence[str], times: Floats
) -> Floats:
    """Return (names, *times.shape) values of one person's `rows`, with NaN wherever a time is in a gap."""
    runs = np.cumsum(timeline.run_starts(recording.frames[rows]))
    known = recording.number("time")[rows]
    order = np.argsort(known, kind="stable")[: np.count_nonzero(~np.isnan(known))]
    if not len(order):
        return np.full((len(names), *times.shape), np.nan, np.float32)
    at = times.ravel()
    place = np.searchsorted(known[order], at + _SAME_TIME, "right")
    left, right = order[np.maximum(place - 1, 0)], order[np.minimum(place, len(order) - 1)]
    on_frame = abs(at - known[left]) <= _SAME_TIME
    between = (right == left + 1) & (runs[left] == runs[right])
    share = np.divide(
        at - known[left], known[right] - known[left], out=np.full(len(at), np.nan), where=between
    )
    first, second = (measure_values(recording, names, rows[side]) for side in (left, right))
    values = np.where(on_frame, first, first + share * (second - first)).astype(np.float32)
    if "roll" in names:  # it wraps round at 180°
        row = names.index("roll")
        turn = (second[row] - first[row] + 180) % 360 - 180
        values[row] = np.where(on_frame, first[row], (first[row] + share * turn + 180) % 360 - 180)
    return values.reshape(len(names), *times.shape)


def _usual_rate(table: TableLike) -> float:
    rates = []
    for recording in read_recordings(table, ()):
        timeline = Timeline.from_rows(recording.frames, recording.number("time"))
        steps = np.diff(timeline.times)[~timeline.gaps[1:]]
        rates += [1 / np.nanmean(steps)] if (steps > 0).any() else []
    if not rates:
        raise UsageError(
            "epochs need recordings with times. Give an `fps` in the manifest where there are none."
        )
    return max(round(float(np.median(rates))), 1)


def _less_mean_before(values: Floats, lags: Floats) -> Floats:
    earlier = values[..., lags < 0]
    with np.errstate(invalid="ignore"):
        means = np.nansum(earlier, axis=-1) / np.count_nonzero(~np.isnan(earlier), axis=-1)
    return np.asarray(values - means[..., None], np.float32)


# Markers


def _read_markers(markers: Markers) -> list[dict[str, Any]]:
    """Return each marker's cells, with its `onset` in seconds."""
    import pandas as pd

    if isinstance(markers, Mapping):
        return [{**row, "source": os.fspath(s)} for s, own in markers.items() for row in _read_markers(own)]
    if not isinstance(markers, str | os.PathLike):
        if not isinstance(markers, pd.DataFrame):
            found = type(markers).__name__
            raise UsageError(f"markers are a DataFrame or a file with an `onset` column, not {found}.")
        return _parse_markers(markers, ".")
    if Path(markers).suffix.lower() == ".parquet":
        with open_parquet(markers) as file:
            frame, decimal = file.read().to_pandas(), "."
    else:
        sheet = open_table(markers, lambda names: "onset" in map(_role, names), "an `onset` column", ",;\t")
        rows = [[plain_text(cell) for cell in cells] for _, cells in sheet.rows()]
        frame, decimal = (
            pd.DataFrame(rows, columns=sheet.names).drop(columns="", errors="ignore"),
            sheet.decimal,
        )
    try:
        return _parse_markers(frame.mask(frame.isin(["", "n/a"])), decimal)  # BIDS writes n/a for no value
    except UsageError as error:
        raise InputError(markers, str(error)) from error


def _role(name: str) -> str:
    """Return mien's name for a column of the markers, or else its own."""
    words, _ = split_time_unit(header_words(name))
    return next((role for role, spelling in _SPELLINGS.items() if re.fullmatch(spelling, words)), name)


def _parse_markers(frame: "DataFrame", decimal: str) -> list[dict[str, Any]]:
    frame = frame.rename(columns=str)
    onsets = [name for name in frame.columns if _role(name) == "onset"]
    if len(onsets) != 1:
        raise UsageError(
            f"markers need one `onset` column, in seconds. These have {listing(frame.columns, 30)}."
        )
    cells = frame[onsets[0]]
    cells = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
    unit = split_time_unit(header_words(onsets[0]))[1] or 1
    frame = frame.rename(columns={"epoch": "marker_epoch", "lag": "marker_lag"})
    frame = frame.rename(columns={name: _role(name) for name in frame.columns if _role(name) not in frame})
    if frame.columns.has_duplicates:
        raise UsageError(f"two columns of the markers mean {frame.columns[frame.columns.duplicated()][0]!r}.")
    markers = frame.to_dict("records")
    for number, (marker, cell) in enumerate(zip(markers, cells, strict=True), 1):
        try:
            marker["onset"] = parse_time(as_text(cell) or "", decimal, unit)
        except ValueError as error:
            raise UsageError(f"the onset of marker {number}: {error}.") from None
    return list(markers)


class _Matcher:
    """Finds each recording's markers, and keeps track of those that belong to none."""

    def __init__(self, markers: list[dict[str, Any]]) -> None:
        self._markers, self._used = markers, np.zeros(len(markers), bool)
        self._onsets = np.array([marker["onset"] for marker in markers], float)
        self._columns = list(dict.fromkeys(name for marker in markers for name in marker))
        self._indexes: dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]] = {}
        self._sources: dict[tuple[str | None, ...], str] = {}  # that each of the markers' names has matched
        self._files: dict[int, str] = {}  # where each marker that names a subject was used
        self._unmarked: list[str] = []

    def find(self, cells: Mapping[str, Any], timeline: Timeline) -> list[dict[str, Any]]:
        """Return the markers that agree with a person's `cells` and that fall within the recording."""
        shared = tuple(name for name in self._columns if name in cells and name != "source")
        key, source = tuple(as_text(cells[name]) for name in shared), cells["source"]
        parts = PureWindowsPath(source).parts
        endings = [_path_key("/".join(parts[first:])) for first in range(1, len(parts))]
        names = [_path_key(source), *endings, _path_key(PureWindowsPath(source).stem), None]
        if "source" in self._columns:
            names.pop()
        name = next((name for name in names if (name, *key) in self._index(shared)), "")
        numbers = np.array(self._index(shared).get((name, *key), []), int)
        if name and (other := self._sources.setdefault((name, *key), source)) != source:
            raise UsageError(
                f"the markers' source {name!r} could be {other} or {source}. Give its whole path."
            )
        # An excerpt that was cut at a marker begins up to one frame after it.
        onsets, first = self._onsets[numbers], np.nanmin(timeline.times) - timeline.rate.seconds
        numbers = numbers[(first + _SAME_TIME < onsets) & (onsets <= np.nanmax(timeline.times) + _SAME_TIME)]
        for number in numbers.tolist() if "subject" in shared else ():
            if (other := self._files.setdefault(number, source)) != source:
                raise UsageError(
                    f"a marker of subject {cells['subject']} fits both {other} and {source}. Give the "
                    "markers a `source` column, or another column of the manifest that tells these apart."
                )
        self._used[numbers] = True
        self._unmarked += [] if len(numbers) else [source]
        return [{k: v for k, v in self._markers[n].items() if k not in cells} for n in numbers.tolist()]

    def _index(self, shared: tuple[str, ...]) -> dict[tuple[str | None, ...], list[int]]:
        if shared not in self._indexes:
            index = self._indexes.setdefault(shared, defaultdict(list))
            for number, marker in enumerate(self._markers):
                source = as_text(marker.get("source"))
                index[source and _path_key(source), *(as_text(marker.get(n)) for n in shared)].append(number)
        return self._indexes[shared]

    def report(self) -> None:
        """Say which markers and recordings found no partner, and refuse if none did."""
        keys = ["source"] * ("source" in self._columns) + [name for key in self._indexes for name in key]
        if "subject" in self._columns and "subject" not in keys and self._indexes:
            raise UsageError("the markers name subjects, but the table has no `subject` column.")
        unused = [self._markers[number] for number in np.flatnonzero(~self._used)]
        examples = listing(
            " ".join([*(str(m.get(k)) for k in dict.fromkeys(keys)), f"at {m['onset']:g} s"]) for m in unused
        )
        if not self._used.any():
            matched = f", and {listing(keys)} must be written as in the table" if keys else ""
            raise UsageError(
                f"no marker falls within a recording that shows a face: {examples or 'there are none'}. "
                f"Onsets are seconds from the start of the file{matched}."
            )
        if unused:
            count = f"{len(unused)} of {len(self._markers)} markers"
            warnings.warn(f"left out {count}, in no recording that shows a face: {examples}.", stacklevel=3)
        if self._unmarked:
            warnings.warn(f"found no marker for a recording of {listing(self._unmarked)}.", stacklevel=3)


def _path_key(path: str) -> str:
    """Return a path with either kind of slash in one spelling."""
    return PureWindowsPath(path).as_posix()
