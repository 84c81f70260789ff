"""Steps 4 and 5, score and smooth: from codes and neutrals to rows of the table."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mien.arrays import Flags, Floats, Integers
from mien.faces import NO_FACE, Layout
from mien.faces.facs import EXPRESSIONS, VISIBLE
from mien.io.manifest import Recording
from mien.io.table_writing import EMPTY, Column, Text
from mien.models.model import Model
from mien.pipeline.encoding import Records
from mien.pipeline.neutral import Neutral
from mien.table.schema import (
    BOX,
    COVERED,
    ERROR,
    FACELESS,
    LANDMARKS,
    OK,
    OUT_OF_RANGE,
    STATUSES,
    Schema,
    manifest_name,
)
from mien.table.table import Table
from mien.timeseries.blinks import blinks
from mien.timeseries.gaps import FrameRate, Timeline
from mien.timeseries.smoothing import centred_mean
from mien.timeseries.speech import (
    EXPRESSION_SECONDS,
    LOOKS_BACK_SECONDS,
    SHAPE_LEANING,
    speaking,
    through_speech,
)

_NEGATIVE = ("anger", "disgust", "fear", "sadness")


class Roles(NamedTuple):
    """Where some columns stand among a schema's readings."""

    probabilities: slice
    eyelids: Integers  # too quick to smooth
    blink: int
    roll: int
    speaking: int
    mouth_visible: int
    has_default_labels: bool

    def leaning(self, values: Floats) -> float:
        """Return how far speech leans to neutral, given a frame's readings. Only the skin shows a cover."""
        return SHAPE_LEANING if self.has_default_labels and np.isnan(values[self.mouth_visible]) else 0.0


@cache
def roles(schema: Schema) -> Roles:
    """Return the places of the readings that are not treated like the rest."""
    names, first = schema.readings, schema.readings.index(schema.probabilities[0])
    blink, roll, speech, mouth = map(names.index, ("AU45", "roll", "speaking", "mouth_visible"))
    eyelids = np.array([place for place, name in enumerate(names) if name.startswith(("AU43", "AU45"))])
    return Roles(
        slice(first, first + len(schema.labels)),
        eyelids,
        blink,
        roll,
        speech,
        mouth,
        schema.labels == EXPRESSIONS,
    )


def score(
    records: Records, model: Model, neutrals: Mapping[int, Neutral], schema: Schema
) -> tuple[Integers, Floats]:
    """Read each frame alone, against its face's neutral. Return its status and the schema's readings."""
    faces, usable = records["face"], records["usable"] > 0
    status = np.where(faces == NO_FACE, FACELESS, OUT_OF_RANGE)
    readings = np.full((len(records), len(schema.readings)), np.nan, np.float32)
    for face in set(faces[usable].tolist()):
        [own] = (usable & (faces == face)).nonzero()
        codes, neutral = records["codes"][own], neutrals[face]
        scores = model.score(codes, neutral.codes)
        if neutral.trust < 1:
            alone = model.score(codes, None).values
            blend = alone + np.float32(neutral.trust) * (scores.values - alone)
            scores = replace(scores, values=np.where(np.isnan(alone), scores.values, blend))
        own, places = own[scores.in_range], _places(model.columns, schema)
        readings[own[:, None], places] = scores.values[scores.in_range]
        status[own] = OK if scores.covered is None else np.where(scores.covered[scores.in_range], COVERED, OK)
    return status, readings


@cache
def _places(columns: tuple[str, ...], schema: Schema) -> Integers:
    return np.array([schema.readings.index(name) for name in columns])


def reach(seconds: float) -> float:
    """Return how far, in seconds, one frame can lie from another and still change its smoothed readings."""
    return seconds + EXPRESSION_SECONDS / 2 + LOOKS_BACK_SECONDS


def smooth(
    readings: Floats,
    status: Integers,
    records: Records,
    rate: FrameRate,
    layout: Layout,
    schema: Schema,
    seconds: float,
) -> None:
    """Follow each face's `readings` through time, in place: smooth them, and find blinks and speech."""
    role, read = roles(schema), (status == OK) | (status == COVERED)
    if records["frame"][0] == records["frame"][-1]:
        readings[:, role.blink] *= 0  # a still shows no blink
        return
    timeline = Timeline.from_rows(records["frame"], records["time"], rate)
    for face in set(records["face"][read].tolist()):
        [own] = (read & (records["face"] == face)).nonzero()
        values, frames, times = readings[own], records["frame"][own], records["time"][own]
        closure, (lips, lids) = values[:, role.eyelids], records["openings"][own].T
        timed, mouth_hidden = ~np.isnan(times), values[:, role.mouth_visible] < VISIBLE

        for run in _runs(timeline, frames, timed) if seconds else ():
            if len(run) > 1:
                part = values[run]
                part[:, role.roll] = np.unwrap(part[:, role.roll], period=360)
                part = centred_mean(part, times[run], seconds)
                part[:, role.roll] -= 360 * np.round(part[:, role.roll] / 360)
                values[run] = part
        values[:, role.eyelids] = closure

        for run in _runs(timeline, frames, timed & ~np.isnan(values[:, role.blink])):
            values[run, role.blink] = blinks(values[run, role.blink], lids[run], times[run], layout)
        values[~timed, role.blink] *= 0 if len(own) == 1 else np.nan  # a clip without times cannot tell

        for run in _runs(timeline, frames, timed & ~np.isnan(lips) & ~mouth_hidden):
            values[run, role.speaking] = speech = speaking(lips[run], times[run])
            if seconds:
                values[run, role.probabilities] = through_speech(
                    values[run, role.probabilities], speech, times[run], role.leaning(values[run[0]])
                )
        readings[own] = values


def _runs(timeline: Timeline, frames: Integers, among: Flags) -> list[Integers]:
    """Return the rows of each unbroken run that lies `among` some of one face's `frames`."""
    [rows] = among.nonzero()
    return [rows[run] for run in timeline.runs(frames[rows])] if len(rows) else []


def only(records: Records, faces: Collection[int]) -> tuple[Records, Flags]:
    """Return `records` as if no other faces had been found, and which rows to keep: one for each frame."""
    records, own = records.copy(), np.isin(records["face"], list(faces))
    records["face"][~own], records["usable"][~own] = NO_FACE, 0
    records["detection"][~own] = records["landmarks"][~own] = np.nan
    opens_frame = np.diff(records["frame"], prepend=-1) > 0
    return records, own | (opens_frame & ~np.isin(records["frame"], records["frame"][own]))


def tabulate(
    records: Records,
    status: Integers,
    readings: Floats,
    neutrals: Mapping[int, Neutral],
    schema: Schema,
    constants: Mapping[str, str | int | None],
    origin: int = 0,
) -> Table:
    """Return the finished rows.

    `constants` are the cells that stay the same through the recording. `origin` is the `id` of its codes.
    """
    read, faces = (status == OK) | (status == COVERED), records["face"].copy()
    probabilities = readings[:, roles(schema).probabilities]
    likeliest = np.where(np.isnan(probabilities[:, 0]), EMPTY, probabilities.argmax(axis=1))
    columns: dict[str, Column] = {
        **_repeated(constants, len(records)),
        "frame": records["frame"].copy(),
        "time": records["time"].copy(),
        "face": faces,
        "status": Text(STATUSES, status),
        "expression": Text(schema.labels, likeliest),
        LANDMARKS: records["landmarks"].copy(),
    }
    columns.update(zip(("confidence", *BOX), records["detection"].T.copy(), strict=True))
    columns.update(zip(schema.readings, by_column := readings.T.copy(), strict=True))
    if {"happiness", *_NEGATIVE} <= set(schema.labels):
        happy, *negative = by_column[
            _places(tuple(f"p_{name}" for name in ("happiness", *_NEGATIVE)), schema)
        ]
        columns["valence"] = happy - np.max(negative, axis=0)
    present = sorted(set(faces[read].tolist()))
    owners = np.where(read, np.searchsorted(present, faces), EMPTY)
    for name, cells in [
        ("baseline", Text.from_cells([*(neutrals[face].baseline for face in present), None])),
        ("baseline_source", Text.from_cells([*(neutrals[face].source for face in present), None])),
    ]:
        columns[name] = cells[owners]
    columns["baseline_weight"] = weights = np.full(len(records), np.nan, np.float32)
    for face in present:
        if neutrals[face].frames:
            own = read & (faces == face)
            frames, shares = neutrals[face].frames.get((origin, face), (np.array([EMPTY]), np.zeros(1)))
            nearest = np.minimum(np.searchsorted(frames, records["frame"][own]), len(frames) - 1)
            weights[own] = np.where(frames[nearest] == records["frame"][own], shares[nearest], 0)
    return Table(schema, columns)


def error_row(cause: str, schema: Schema, constants: Mapping[str, str | int | None]) -> Table:
    """Return the row that says why a recording has no more rows."""
    cells = {**constants, "frame": EMPTY, "model": None, "error": " ".join(cause.splitlines())}
    return Table(schema, _repeated(cells, 1) | {"status": Text(STATUSES, np.array([ERROR]))})


def manifest_cells(recording: Recording) -> dict[str, str]:
    """Return the cells of a recording's row in the manifest that pass through to the table."""
    named = {"subject": recording.subject, "label": recording.label}
    own = {manifest_name(name): cell for name, cell in recording.columns.items()}
    return {name: cell for name, cell in named.items() if cell is not None} | own


def _repeated(cells: Mapping[str, str | int | None], count: int) -> dict[str, Column]:
    return {
        name: np.full(count, cell) if isinstance(cell, int) else Text.repeat(cell, count)
        for name, cell in cells.items()
    }
