"""Readings over time: smoothing, and telling a blink from closed eyes.

Both work in seconds, not frames, and on one face's unbroken runs of frames, so nothing crosses a gap.
"""

from collections.abc import Sequence
from functools import cache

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
            run[:, roll] = _wrapped(run[:, roll])
    values[:, eyelids] = closure
    values[:, blink] -= lasting


def settle_latest(
    values: Floats, names: tuple[str, ...], frames: Integers, times: Floats, seconds: float
) -> Floats:
    """Return the last row of one face's `values` as `settle` would, but from the past alone."""
    eyelids, blink, roll = _roles(names)
    start = _runs(frames, times)[0][-1]
    values, age = values[start:].copy(), times[-1] - times[start:]
    latest: Floats = values[-1].copy()
    if seconds and len(values) > 1:
        # Each frame stands for the time since the one before it.
        weights = -np.diff(np.minimum(age, seconds))
        values[:, roll] += 360 * np.round((latest[roll] - values[:, roll]) / 360)
        latest[:] = weights @ values[1:] / weights.sum()
        latest[roll] = _wrapped(latest[roll])
    latest[eyelids] = values[-1, eyelids]
    latest[blink] -= values[age <= MAX_BLINK_SECONDS, blink].min()
    return latest


@cache
def _roles(names: Sequence[str]) -> tuple[list[int], int, int]:
    """Return the columns of the eyelids, which are too quick to smooth, of the blink, and of roll."""
    eyelids = [column for column, name in enumerate(names) if name.startswith(("AU43", "AU45"))]
    return eyelids, names.index("AU45"), names.index("roll")


def _runs(frames: Integers, times: Floats) -> tuple[Integers, Integers]:
    """Return where each unbroken run starts, and where it stops."""
    steps = np.diff(times)
    joined = (np.diff(frames) == 1) & (steps > 0) & (steps <= MAX_STEP_SECONDS)
    edges = np.concatenate([[0], np.flatnonzero(~joined) + 1, [len(frames)]])
    return edges[:-1], edges[1:]


def _wrapped(degrees: Floats) -> Floats:
    return np.asarray(degrees - 360 * np.round(degrees / 360))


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
