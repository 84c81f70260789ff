"""Readings over time: smoothing, and telling a blink from closed eyes.

Both work in seconds, not frames, and on one face's unbroken runs of frames, so nothing crosses a gap.
"""

import math
from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mien.arrays import Floats, Integers

MAX_BLINK_SECONDS = 0.5  # where FACS divides a blink (AU45) from closed eyes (AU43)
MAX_STEP_SECONDS = 1.0  # a longer pause between two frames is a gap
_SHORTEST_SECONDS = 1e-4  # a narrower window would be lost in rounding


def reach(seconds: float) -> float:
    """Return how far, in seconds, a frame can lie from another and still change its readings."""
    return max(seconds, MAX_BLINK_SECONDS) + MAX_STEP_SECONDS


def settle(values: Floats, names: tuple[str, ...], frames: Integers, times: Floats, seconds: float) -> None:
    """Smooth one face's (n, columns) `values` in place, with no lag, and leave only blinks in AU45."""
    eyelids, blink, roll = _roles(names)
    closure = values[:, eyelids]
    lasting = values[:, blink].copy()  # a frame on its own shows no blink
    starts, stops = _runs(frames, times)
    for start, stop in np.column_stack([starts, stops])[stops - starts > 1]:
        run, clock = values[start:stop], times[start:stop]
        lasting[start:stop] = _lasting(run[:, blink], clock)
        if seconds:
            run[:, roll] = np.unwrap(run[:, roll], period=360)
            run[:] = _centred_mean(run, clock, seconds)
            run[:, roll] -= 360 * np.round(run[:, roll] / 360)
    values[:, eyelids] = closure
    values[:, blink] -= lasting


class Trailing:
    """Does for one face's live frames what `settle` does for a recording, from the past alone."""

    def __init__(self, names: tuple[str, ...], seconds: float) -> None:
        self._eyelids, self._blink, self._roll = _roles(names)
        self._seconds = max(seconds, _SHORTEST_SECONDS)
        self._frame, self._time = -1, -math.inf
        self._spans = deque[tuple[float, float, Floats]]()  # a frame stands for the time since the last
        self._closures: deque[tuple[float, float]] = deque()

    def settle(self, values: Floats, frame: int, time: float) -> None:
        """Replace the next frame's `values` in place."""
        raw, spans, closures = values.copy(), self._spans, self._closures
        if _joined(frame - self._frame, time - self._time):
            if spans:
                raw[self._roll] += 360 * round((spans[-1][2][self._roll] - raw[self._roll]) / 360, 0)
            spans.append((self._time, time, raw))
        else:
            spans.clear()
            closures.clear()
        self._frame, self._time = frame, time
        closures.append((time, float(raw[self._blink])))
        while closures[0][0] < time - MAX_BLINK_SECONDS:
            closures.popleft()
        while spans and spans[0][1] <= time - self._seconds:
            spans.popleft()
        if len(spans) > 1:
            weights = np.array([stop - max(start, time - self._seconds) for start, stop, _ in spans])
            values[:] = weights @ [past for _, _, past in spans] / weights.sum()
            values[self._roll] = math.remainder(values[self._roll], 360)
            values[self._eyelids] = raw[self._eyelids]
        values[self._blink] -= min(closure for _, closure in closures)


@cache
def _roles(names: Sequence[str]) -> tuple[Integers, int, int]:
    """Return the columns of the eyelids, which are too quick to smooth, of the blink, and of roll."""
    eyelids = [column for column, name in enumerate(names) if name.startswith(("AU43", "AU45"))]
    return np.array(eyelids), names.index("AU45"), names.index("roll")


def _runs(frames: Integers, times: Floats) -> tuple[Integers, Integers]:
    """Return where each unbroken run starts, and where it stops."""
    joined = _joined(np.diff(frames), np.diff(times))
    edges = np.concatenate([[0], np.flatnonzero(~joined) + 1, [len(frames)]])
    return edges[:-1], edges[1:]


def _joined(frames: Any, seconds: Any) -> Any:
    """Return whether steps of so many frames and seconds leave no gap."""
    return (frames == 1) & (seconds > 0) & (seconds <= MAX_STEP_SECONDS)


def _centred_mean(values: Floats, times: Floats, seconds: float) -> Floats:
    """Return the mean over `seconds` around each time. The window narrows at the ends, to stay centred."""
    times, seconds = times - times[0], max(seconds, _SHORTEST_SECONDS)
    # Each frame stands for the time from halfway after the one before it to halfway before the next.
    padded = np.concatenate([[2 * times[0] - times[1]], times, [2 * times[-1] - times[-2]]])
    edges = (padded[:-1] + padded[1:]) / 2
    half = np.minimum(seconds / 2, np.minimum(times - edges[0], edges[-1] - times))
    integral = np.zeros((len(edges), values.shape[1]))
    np.cumsum(values * np.diff(edges)[:, None], axis=0, out=integral[1:])

    def integral_to(time: Floats) -> Floats:
        frame = np.clip(np.searchsorted(edges, time) - 1, 0, len(times) - 1)
        return np.asarray(integral[frame] + values[frame] * (time - edges[frame])[:, None])

    mean = (integral_to(times + half) - integral_to(times - half)) / (2 * half)[:, None]
    return np.asarray(np.clip(mean, values.min(axis=0), values.max(axis=0)))  # against rounding


def _lasting(closure: Floats, times: Floats) -> Floats:
    """Return the part of `closure` that outlasts a blink: its morphological opening."""
    half = MAX_BLINK_SECONDS / 2
    windows = np.searchsorted(times, np.add.outer(times, [-half, half]).ravel())
    eroded = np.minimum.reduceat(np.append(closure, closure[0]), windows)[::2]
    return np.minimum(closure, np.maximum.reduceat(np.append(eroded, eroded[0]), windows)[::2])
