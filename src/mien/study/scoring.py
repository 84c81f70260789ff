"""From codes and neutrals to rows of readings."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from mien.arrays import Integers
from mien.faces import NO_FACE
from mien.io.cores import map_ahead
from mien.io.manifest import Recording
from mien.io.results import BASELINES
from mien.models.model import Model
from mien.study import smoothing
from mien.study.baseline import Neutral
from mien.study.rows import FACELESS, NOTHING, OK, OUT_OF_RANGE, Rows, Schema
from mien.study.spool import BLOCK_ROWS, Records, Spool

_MOST_THREADS = 4  # more would only wait for the writer
_MARGIN_ROWS = 64  # the first guess at how many rows beyond a block its smoothing needs


def score(
    recording: Recording, records: Records, model: Model, neutrals: Mapping[int, Neutral], schema: Schema
) -> Rows:
    """Return the rows for `records`, each face read against its neutral, and not yet smoothed."""
    faces = records["face"].copy()
    status = np.where(faces == NO_FACE, FACELESS, OUT_OF_RANGE)
    baseline = np.full(len(records), NOTHING)
    readings = np.full((len(records), len(schema.readings)), np.nan, np.float32)
    usable = records["usable"] > 0
    for face in set(faces[usable].tolist()):
        [own] = (usable & (faces == face)).nonzero()
        scores = model.score(records["codes"][own], neutrals[face].codes)
        own, places = own[scores.in_range], _places(model.columns, schema.readings)
        readings[own[:, None], places] = scores.values[scores.in_range]
        status[own], baseline[own] = OK, BASELINES.index(neutrals[face].origin)
    detection = records["detection"].copy()
    frames, times, landmarks = (records[name].copy() for name in ("frame", "time", "landmarks"))
    return Rows(recording, frames, times, faces, detection, status, baseline, readings, landmarks, model.name)


@cache
def _places(columns: tuple[str, ...], readings: tuple[str, ...]) -> Integers:
    return np.array([readings.index(name) for name in columns])


def score_spool(
    recording: Recording,
    spool: Spool,
    model: Model,
    neutrals: Mapping[int, Neutral],
    schema: Schema,
    smooth: float,
    threads: int,
) -> Iterator[Rows]:
    """Yield a recording's finished rows, a block at a time."""
    step = spool.rows if model.reads_clips else BLOCK_ROWS

    def block(start: int) -> Rows:
        records, before = _with_margins(spool, start, start + step, smoothing.reach(smooth))
        rows = score(recording, records, model, neutrals, schema)
        _settle(rows, spool, schema, smooth)
        return rows if spool.rows <= step else rows[before : before + step]

    starts = range(0, spool.rows, step)
    return map_ahead(block, starts, min(threads, len(starts), _MOST_THREADS))


def _with_margins(spool: Spool, start: int, stop: int, seconds: float) -> tuple[Records, int]:
    """Return a block with `seconds` more on either side, and how many rows that puts before it."""
    margin = _MARGIN_ROWS
    while True:
        before = min(margin, start)
        records = spool.read(start - before, stop + margin)
        times = records["time"]
        short_before = before < start and 0 < times[before] - times[0] < seconds
        short_after = stop + margin < spool.rows and 0 < times[-1] - times[-1 - margin] < seconds
        if not (short_before or short_after):
            return records, before
        margin *= 4


def _settle(rows: Rows, spool: Spool, schema: Schema, smooth: float) -> None:
    ok, blink = rows.status == OK, schema.readings.index("AU45")
    for face in set(rows.faces[ok].tolist()):
        [own] = (ok & (rows.faces == face)).nonzero()
        if spool.usable(face) == 1:
            rows.readings[own, blink] *= 0  # a still shows no blink
            continue
        readings, times = rows.readings[own], rows.times[own]
        smoothing.settle(readings, schema.readings, rows.frames[own], times, smooth)
        readings[np.isnan(times), blink] = np.nan  # a clip without times cannot tell
        rows.readings[own] = readings
