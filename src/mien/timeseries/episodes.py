"""Episodes: the stretches in which an action unit, an expression or a blink is present."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats, Integers
from mien.errors import MienError, UsageError
from mien.faces.facs import ACTION_UNITS, PRESENT
from mien.io.elan import Annotation, write_elan
from mien.io.outputs import PathLike, check_suffix, claim
from mien.io.table_writing import SUFFIXES, write_dataframe
from mien.table import Table, TableLike, read_recordings
from mien.table.schema import SPEAKING
from mien.timeseries.gaps import Timeline

if TYPE_CHECKING:
    from pandas import DataFrame

EVENT_SUFFIXES = (*SUFFIXES, ".eaf")
MIN_DURATION = 0.05  # seconds: more than one frame of ordinary video
SUSTAINED = 0.75  # of the level that begins an episode; a dip that stays above it does not end one
BLINK = "AU45"

_LEVELS_AT_ONCE = 2**20

_COLUMNS = {
    "face": int,
    "kind": object,
    "event": object,
    **dict.fromkeys(("onset", "apex", "offset", "duration", "peak"), float),
    **dict.fromkeys(("onset_frame", "apex_frame", "offset_frame"), int),
    "in_speech": float,
    "complete": bool,
}


def events(table: "TableLike | Table", min_duration: float = MIN_DURATION) -> "DataFrame":
    """Find the episodes of each action unit, expression and blink.

    Parameters
    ----------
    table
        What `mien.analyze` returned, or the path of its file.
    min_duration
        Shorter episodes, in seconds, are left out, except blinks.

    Returns
    -------
    pandas.DataFrame
        A row for each episode. `onset` is the time of the first frame in which it is present, `apex` that of
        its `peak`, and `offset` the time at which its last frame ends. It is not `complete` if it touches an
        end of the recording or a stretch with no reading. `in_speech` says whether the person was speaking
        for most of it.

    Examples
    --------
    >>> episodes = mien.events(mien.analyze(sample))
    >>> "happiness" in set(episodes.event)
    True
    """
    import pandas as pd

    parts: list[dict[str, NDArray[Any]]] = []
    about: list[dict[str, Any]] = []
    known: dict[str, None] = {"source": None}
    optional: dict[str, bool] = {"recording": False, "in_speech": False}  # whether the table gives them
    for recording in read_recordings(table, (*ACTION_UNITS, "expression", "speaking")):
        own = {f"manifest_{name}" if name in _COLUMNS else name: t for name, t in recording.manifest.items()}
        known |= dict.fromkeys(name for name, text in own.items() if text or len(recording) > 1)
        optional["recording"] |= "recording" in recording.columns
        optional["in_speech"] |= "speaking" in recording.columns
        timeline = Timeline.from_rows(recording.frames, recording.number("time"))
        for face, rows in recording.faces.items():
            if recording.has_reading[rows].sum() > 1:  # a still has no course in time
                parts.append(find_episodes(recording, timeline, face, min_duration))
                about.append({"source": recording.source, **own, "recording": recording.recording})
    counts = [len(part["face"]) for part in parts]
    names = [*known, "recording"] if optional["recording"] else list(known)
    columns: dict[str, Any] = {
        name: np.array([None if row.get(name) == "" else row.get(name) for row in about], object).repeat(
            counts
        )
        for name in names
    }
    for name, kind in _COLUMNS.items():
        if optional.get(name, True):
            columns[name] = np.concatenate([np.empty(0, kind), *(part[name] for part in parts)])
    types = {"recording": "Int64", "in_speech": "boolean"}
    return pd.DataFrame(columns).astype({name: kind for name, kind in types.items() if optional[name]})


def find_episodes(
    recording: Table, timeline: Timeline, face: int, min_duration: float = MIN_DURATION
) -> dict[str, NDArray[Any]]:
    """Return the episodes of one face that has readings, as columns, in order of onset."""
    rows = recording.faces[face][recording.has_reading[recording.faces[face]]]
    frames, times = recording.frames[rows], recording.number("time")[rows]
    starts, ends = timeline.run_starts(frames), timeline.end_times(frames)
    groups = [_episodes(signals, starts) for signals in _signals(recording, rows)]
    kinds, names, first, apex, last, peaks, complete = map(np.concatenate, zip(*groups, strict=True))
    speaking = recording.number("speaking")[rows]
    spoken, told = (np.r_[0, np.cumsum(flags)] for flags in (speaking >= SPEAKING, ~np.isnan(speaking)))
    spoken, told = spoken[last + 1] - spoken[first], told[last + 1] - told[first]
    found = {
        "face": np.full(len(first), face),
        "kind": kinds,
        "event": names,
        "onset": times[first],
        "apex": times[apex],
        "offset": ends[last].round(6),
        "duration": (ends[last] - times[first]).round(6),
        "peak": peaks.astype(float).round(6),
        "onset_frame": frames[first],
        "apex_frame": frames[apex],
        "offset_frame": frames[last],
        "in_speech": np.where(told > 0, 2 * spoken > told, np.nan),
        "complete": complete,
    }
    kept = np.flatnonzero(~(found["duration"] < min_duration) | (found["kind"] == "blink"))
    order = kept[np.argsort(first[kept], kind="stable")]
    return {name: column[order] for name, column in found.items()}


class _Signals(NamedTuple):
    """Some expressions or action units, with a row of the arrays for each, and a column for each frame."""

    kinds: list[str]
    names: list[str]
    levels: Floats
    present: Flags
    sustained: Flags
    unknown: Flags


def _signals(recording: Table, rows: Integers) -> Iterator[_Signals]:
    """Yield the expressions, then the action units: all at once or, of a long recording, a few at a time."""
    expression, at_once = recording.text("expression")[rows], 1 + _LEVELS_AT_ONCE // (len(rows) + 1)
    shown = sorted(set(expression.distinct()) - {"", "neutral"})
    for labels in (shown[i : i + at_once] for i in range(0, len(shown), at_once)):
        chosen = np.array([expression.isin(label) for label in labels])
        columns = [f"p_{label if label in recording.schema.labels else label.lower()}" for label in labels]
        levels = recording.numbers(columns, rows)
        nearly = expression.isin("neutral") & (levels >= SUSTAINED * recording.number("p_neutral")[rows])
        unknown = np.broadcast_to(expression.isin(""), chosen.shape)
        yield _Signals(["expression"] * len(labels), labels, levels, chosen, chosen | nearly, unknown)
    for units in (list(ACTION_UNITS)[i : i + at_once] for i in range(0, len(ACTION_UNITS), at_once)):
        kinds = ["blink" if unit == BLINK else "action_unit" for unit in units]
        names, levels = ["blink" if unit == BLINK else unit for unit in units], recording.numbers(units, rows)
        yield _Signals(
            kinds, names, levels, levels >= PRESENT, levels >= SUSTAINED * PRESENT, np.isnan(levels)
        )


def _episodes(signals: _Signals, starts: Flags) -> tuple[NDArray[Any], ...]:
    """Return each episode's kind and name; its first, highest and last row; its peak; and if it is whole."""
    signal, first, apex, last = _stretches(signals.levels, signals.present, signals.sustained, starts)
    unknown = np.pad(signals.unknown, ((0, 0), (1, 1)))
    cut_before = starts[first] | unknown[signal, first]
    cut_after = np.append(starts, True)[last + 1] | unknown[signal, last + 2]
    kinds, names = np.array([signals.kinds, signals.names], object)[:, signal]
    return kinds, names, first, apex, last, signals.levels[signal, apex], ~cut_before & ~cut_after


def _stretches(levels: Floats, present: Flags, sustained: Flags, cut: Flags) -> tuple[Integers, ...]:
    """Return the signal, and the first, highest and last present row, of each sustained stretch."""
    places, heights = np.flatnonzero(present), levels[present]  # in all signals, end to end
    begins = np.flatnonzero(sustained & (cut | ~np.roll(sustained, 1, axis=1)))
    edges = np.unique(np.searchsorted(places, np.r_[begins, present.size]))
    first, last = edges[:-1], edges[1:] - 1
    peaks = np.fmax.reduceat(heights, first).repeat(np.diff(edges))
    highest = np.flatnonzero((heights == peaks) | np.isnan(peaks))
    signal, rows = np.divmod(places[[first, highest[np.searchsorted(highest, first)], last]], len(cut))
    return signal[0], *rows


def write_events(
    episodes: "DataFrame",
    output: PathLike,
    videos: Mapping[str, PathLike] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write episodes as a table, or as tiers for ELAN.

    Parameters
    ----------
    episodes
        What `mien.events` returned.
    output
        A .csv, .parquet or .eaf file.
    videos
        Where each source's video is. ELAN links the video if there is only one.
    overwrite
        Whether to replace a file that is not mien's own earlier result.

    Examples
    --------
    >>> mien.write_events(mien.events(mien.analyze(sample)), "episodes.eaf", {str(sample): sample})
    """
    if not {"source", "face", "kind", "event", "onset", "offset"} <= set(getattr(episodes, "columns", ())):
        raise UsageError("episodes must be a DataFrame from mien.events.")
    check_suffix(output, EVENT_SUFFIXES)
    with claim([(output, "episodes")], overwrite=overwrite):
        save_episodes(episodes, Path(output), {name: Path(path) for name, path in (videos or {}).items()})


def save_episodes(episodes: "DataFrame", output: Path, videos: Mapping[str, Path]) -> None:
    """Do as `write_events`, for a caller that has claimed the file."""
    if output.suffix.lower() != ".eaf":
        write_dataframe(output, episodes)
        return
    sources = {*episodes["source"], *videos}
    video = next(iter(videos.values())) if videos and len(sources) == 1 else None
    write_elan(output, _tiers(episodes, name_source=len(sources) > 1), video)


def _tiers(episodes: "DataFrame", name_source: bool) -> dict[str, list[Annotation]]:
    """Return a tier for expressions and one for each other event, for each face of each source."""
    untimed = episodes["source"][episodes["onset"].isna()]
    if len(untimed):
        raise MienError(f"{untimed.iloc[0]}: it has no times, which ELAN needs. Give its fps in a manifest.")
    name_face = bool(episodes["face"].any())
    tiers: dict[str, list[Annotation]] = defaultdict(list)
    for row in (
        episodes[["source", "face", "kind", "event", "onset", "offset"]]
        .sort_values("onset", kind="stable")
        .itertuples()
    ):
        parts = [row.source] * name_source + [f"face {row.face}"] * name_face
        name = tier = " / ".join([*parts, "expression" if row.kind == "expression" else row.event])
        lane = 1
        while tiers[tier] and tiers[tier][-1].end > row.onset + 1e-4:  # a manifest's excerpts may overlap
            lane += 1
            tier = f"{name} ({lane})"
        tiers[tier].append(Annotation(row.onset, row.offset, row.event))
    return dict(sorted(tiers.items()))
