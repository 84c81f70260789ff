"""One recording over time, in the compact form that the page keeps. assets/data.js reads it."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Flags, Floats, Integers
from mien.faces.facs import ACTION_UNITS, GAZE, POSE, VISIBILITY
from mien.report.faces import Shapes
from mien.report.palette import ANGLES
from mien.table import Table
from mien.table.schema import BOX, ERROR, FACELESS, SPEAKING, STATUSES
from mien.timeseries.gaps import Timeline

MISSING = -(2**15)  # stored in place of an empty cell
PAGE_STATUSES = (*STATUSES, "missing")  # the last is for frames that the table has no row for

_BITS = 7  # of a number in each byte; the eighth says that another byte follows
_UNKNOWN_LOSS = 0.05  # of a recording's length, drawn for what a failure lost where nothing says how much
_PASSER_BY = 0.1  # a face in a smaller share of the frames keeps only the ends of its absences

# However large the study, a face keeps this many of its frames, and one frame in so many.
_MIN_ROWS, _MAX_ROW_STRIDE = 256, 128
_MIN_SHAPES, _MAX_SHAPE_STRIDE = 8, 1024


@dataclass(frozen=True)
class Channel:
    """A column of the table, as the page shows it."""

    name: str
    kind: str  # expression, unit, angle, gaze, condition, box or mark
    label: str
    step: float  # the precision that is kept
    colour: str = ""

    def values(self, table: Table) -> Floats:
        """Return the channel in each row. A mark is 1 where it applies, 0 where not, and NaN if unknown."""
        values = table.number(self.name)
        if self.kind != "mark":
            return values
        return np.where(
            np.isnan(values), np.nan, values >= SPEAKING if self.name == "speaking" else values > 0
        )

    def thinned(self, values: NDArray[Any], keep: Integers | None) -> NDArray[Any]:
        """Return the values in the rows to `keep`. A dropped frame of the neutral passes its mark back."""
        if keep is None:
            return values
        return np.fmax.reduceat(values, keep) if self.name == "baseline_weight" else values[keep]


FIXED_CHANNELS = (
    *(Channel(unit, "unit", meaning, 0.1) for unit, meaning in ACTION_UNITS.items()),
    *(Channel(angle, "angle", angle, 0.25, ANGLES[angle]) for angle in POSE),
    *(Channel(angle, "gaze", angle.replace("_", " "), 1) for angle in GAZE),
    *(Channel(name, "condition", name.replace("_", " "), 0.01) for name in (*VISIBILITY, "quality")),
    *(Channel(name, "box", name, 1) for name in BOX),
    Channel("speaking", "mark", "speaking", 1),
    Channel("baseline_weight", "mark", "neutral", 1),
)


def measured_channels(table: Table) -> list[Channel]:
    """Return the channels that are not empty throughout a recording."""
    expressions = [Channel(f"p_{label}", "expression", label, 0.01) for label in table.schema.labels]
    present = [channel for channel in (*expressions, *FIXED_CHANNELS) if channel.name in table.columns]
    return [channel for channel in present if not np.isnan(table.number(channel.name)).all()]


@dataclass(frozen=True)
class TimeAxis:
    """The frames of a recording, with an extra row at the start of each stretch that the table lacks."""

    frames: Integers  # an extra row repeats the frame before it
    positions: Floats  # in seconds or, unless `timed`, frames; they never fall
    statuses: Integers  # what each row shows of a face that has no row of its own there
    timed: bool
    step: float  # from one frame to the next, in the unit of `positions`
    end: float  # of the last frame, or of what a failure lost

    @classmethod
    def from_table(cls, table: Table, cut_short: bool = False, full_length: float | None = None) -> Self:
        """Return the axis of one recording. One that was `cut_short` should have lasted `full_length` s."""
        timeline = Timeline.from_rows(table.frames, table.number("time"))
        frames = timeline.frames
        timed = bool(timeline.rate.seconds > 0 and (np.diff(timeline.times) >= 0).all())
        positions = timeline.times if timed else frames.astype(float)
        step = timeline.rate.seconds if timed else timeline.rate.frames
        after = 1 + np.flatnonzero(timeline.gaps[1:] & (np.diff(positions) > step))
        extra = np.full(len(after), PAGE_STATUSES.index("missing"))
        end = float(positions[-1] + step) if len(frames) else 0.0
        if cut_short and len(frames):
            after, extra = np.append(after, len(frames)), np.append(extra, ERROR)
            guess = end + max(_UNKNOWN_LOSS * (end - positions[0]), step)
            end = max(full_length, end + step) if timed and full_length else guess
        return cls(
            np.insert(frames, after, frames[after - 1]),
            np.insert(positions, after, positions[after - 1] + step),
            np.insert(np.full(len(frames), FACELESS, np.int8), after, extra),
            timed,
            step,
            end,
        )

    @property
    def span(self) -> list[float]:
        """From the start of the first frame to the end."""
        return [float(self.positions[0]) if len(self.frames) else 0.0, self.end]

    @property
    def missing_length(self) -> float:
        """The length of all the stretches between frames that the table lacks."""
        rows = np.flatnonzero(self.statuses == PAGE_STATUSES.index("missing"))
        return float((self.positions[rows + 1] - self.positions[rows]).sum())


def with_times_in_order(table: Table) -> tuple[Table, int]:
    """Return a recording whose times never fall, and the number of frames whose time was changed for that."""
    timeline = Timeline.from_rows(table.frames, table.number("time"))
    given = timeline.times
    is_timed = timeline.rate.seconds > 0 and 2 * np.isfinite(given).sum() > len(given)
    if not is_timed or (np.diff(given) >= 0).all():
        return table, 0
    times = _in_order(timeline)
    column = np.where(table.frames >= 0, times[np.searchsorted(timeline.frames, table.frames)], np.nan)
    moved = int(np.count_nonzero(abs(times - given) > timeline.rate.seconds / 2))
    return replace(table, columns={**table.columns, "time": column}), moved


def _in_order(timeline: Timeline) -> Floats:
    """Return times that never fall: a stray one goes between its neighbours, and a reset clock runs on."""
    from scipy.ndimage import median_filter

    steady = timeline.frames * (timeline.rate.seconds / timeline.rate.frames)
    known = np.flatnonzero(np.isfinite(timeline.times))
    padded = np.pad(timeline.times[known], 2, constant_values=(-np.inf, np.inf))
    in_place = known[(median_filter(padded, 5) == padded)[2:-2]]  # a rising series is its own running median
    trusted = in_place if len(in_place) else known[:1]
    times = steady + np.interp(steady, steady[trusted], (timeline.times - steady)[trusted])
    steps = np.where(np.diff(times) < 0, np.diff(steady), np.diff(times))
    return np.asarray(times[0] + np.r_[0, np.cumsum(steps)])


class FaceSeries:
    """One face's values and shapes over time. They can be thinned, to keep a large study's page small."""

    def __init__(
        self,
        table: Table,
        rows: Integers,
        axis: TimeAxis,
        channels: Sequence[Channel],
        shapes: Shapes | None,
        max_rows: int,
    ) -> None:
        places = np.searchsorted(axis.frames, table.frames[rows])
        status, is_seen = axis.statuses.copy(), np.zeros(len(axis.frames), bool)
        is_seen[places] = True
        for code, name in enumerate(STATUSES):
            status[places[table.text("status").isin(name)[rows]]] = code
        needed = is_seen | _at_change(status) | (len(rows) >= _PASSER_BY * len(status))
        if len(rows) == 1 and not axis.timed:  # one specimen of many
            needed = is_seen
        self.frames, self.positions, self.status = axis.frames[needed], axis.positions[needed], status[needed]
        # Where the face is absent its last values are repeated, because that packs well.
        latest = rows[np.maximum(np.searchsorted(places, np.flatnonzero(needed), "right") - 1, 0)]
        self.peak_frames = _peak_frames(table, rows[table.has_reading[rows]], channels)
        self.shapes, self.stride, self._length, self._channels = shapes, 1, len(latest), channels
        keep = self._thin_axis(max_rows)  # first, so that a long recording's values are never all copied
        self.steps = np.empty((len(channels), len(self.frames)), np.int16)
        for place, channel in enumerate(channels):
            self.steps[place] = in_steps(channel.thinned(channel.values(table)[latest], keep), channel.step)

    def thin_rows(self, most: int) -> None:
        """Keep about `most` rows, and also each peak and the ends of every stretch of one status."""
        if (keep := self._thin_axis(most)) is not None:
            thinned = [each.thinned(row, keep) for each, row in zip(self._channels, self.steps, strict=True)]
            self.steps = np.array(thinned, np.int16).reshape(len(thinned), len(keep))

    def _thin_axis(self, most: int) -> Integers | None:
        """Drop rows from all but the values. Return those that are kept, or None if that is all of them."""
        earlier = self.stride
        while self._length / self.stride > max(most, _MIN_ROWS) and self.stride < _MAX_ROW_STRIDE:
            self.stride *= 2
        if self.stride == earlier:
            return None
        keep = _at_change(self.status) | np.isin(self.frames, list(self.peak_frames.values()))
        keep[:: self.stride // earlier] = True
        self.frames, self.positions, self.status = self.frames[keep], self.positions[keep], self.status[keep]
        return np.flatnonzero(keep)

    def thin_shapes(self, most: int) -> None:
        """Keep about `most` shapes."""
        most = max(most, 2 * _MIN_SHAPES, 2 * self._length // _MAX_SHAPE_STRIDE)
        while self.shapes and len(self.shapes) > most:
            self.shapes = self.shapes[np.arange(0, len(self.shapes), 2)]

    def packed(self) -> dict[str, Any]:
        """Return what `loadSeries` in assets/data.js reads."""
        thousandths = np.rint(1000 * self.positions).astype(np.int64)
        content = {
            "stride": self.stride,
            "peaks": self.peak_frames,
            "series": pack([self.frames, thousandths, self.status, *self.steps]),
        }
        if self.shapes:
            coordinates = self.shapes.views.reshape(len(self.shapes), -1).T
            content["shapes"] = pack([self.shapes.frames, *coordinates])
            content["views"] = self.shapes.views.shape[1]
        return content


def _peak_frames(table: Table, rows: Integers, channels: Sequence[Channel]) -> dict[str, int]:
    """Return the frame in which each action unit, and the weight in the neutral, is highest."""
    names = [each.name for each in channels if each.kind == "unit" or each.name == "baseline_weight"]
    peaks = {}
    for name in names if len(rows) > 1 else []:
        if np.fmax.reduce(values := table.number(name)[rows]) > 0:
            peaks[name] = int(table.frames[rows[np.nanargmax(values)]])
    return peaks


def _at_change(status: Integers) -> Flags:
    """Return which rows begin or end a run of one status."""
    edges = np.r_[True, status[1:] != status[:-1], True]
    return np.asarray(edges[:-1] | edges[1:])


def in_steps(values: Floats, step: float | Floats) -> Integers:
    """Return values as whole numbers of `step`, with `MISSING` for those that are empty or too large."""
    scaled = np.rint(values / step)
    return np.where(np.abs(scaled) < -MISSING, scaled, MISSING).astype(np.int16)


def pack(rows: Sequence[Integers]) -> dict[str, Any]:
    """Pack rows of equal length as each number's change from the last, in zigzag varints, deflated.

    `unpack` in assets/data.js is the inverse.
    """
    stream, parts = zlib.compressobj(strategy=zlib.Z_RLE), []  # noise has no longer repeats to look for
    step = 2**18 // len(rows[0]) + 1
    for first in range(0, len(rows), step):
        changes: Integers = np.ravel(np.diff(np.array(rows[first : first + step], np.int64), prepend=0))
        parts.append(stream.compress(_varints((changes << 1) ^ (changes >> 63))))
    text = base64.b64encode(b"".join([*parts, stream.flush()])).decode()
    return {"rows": len(rows), "length": len(rows[0]), "bytes": text}


def _varints(numbers: Integers) -> bytes:
    long = np.flatnonzero(numbers >> _BITS)  # these are few, so only they are spread over more bytes
    rest = numbers[long, None] >> np.arange(_BITS, 64, _BITS)
    tails = (rest & 127) | (rest > 127) << _BITS
    heads = (numbers & 127).astype(np.uint8)
    heads[long] |= 128
    return np.insert(heads, np.repeat(long + 1, (rest > 0).sum(axis=1)), tails[rest > 0]).tobytes()
