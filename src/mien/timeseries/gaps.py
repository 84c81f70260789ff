"""The one rule for a gap. Smoothing, blinks, speech, episodes, statistics and the report all follow it.

A face's readings form an unbroken *run* until one of these happens:

- a frame has no reading of that face;
- time stands still or goes back;
- the next frame comes late: over 1.5 times the recording's usual step, and either over half a second later
  or with frames missing in between.

So a file that holds every second frame has no gaps, and neither has a camera whose rate wavers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mien.arrays import Flags, Floats, Integers

LATE = 1.5  # times the usual step
MAX_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class FrameRate:
    """A recording's usual step from one frame to the next, in frame numbers and in seconds."""

    frames: float = 1.0
    seconds: float = np.nan

    @classmethod
    def measure(cls, frames: Integers, times: Floats) -> "FrameRate":
        """Return the rate of rows that are in order of frame."""
        return cls(float(np.fmax(_usual_step(frames), 1)), _usual_step(times))

    def is_gap(self, frames: Any, seconds: Any) -> Any:
        """Return whether steps of so many frame numbers and seconds are gaps. Seconds may be NaN."""
        on_time = seconds <= LATE * self.seconds
        missing = (frames > LATE * self.frames) | (seconds > MAX_PAUSE_SECONDS)
        return (seconds <= 0) | (missing & np.logical_not(on_time))


@dataclass(frozen=True)
class Timeline:
    """The frames of a recording, with or without a face, and the gaps between them."""

    frames: Integers  # each once, in order
    times: Floats
    rate: FrameRate
    gaps: Flags  # whether a gap comes before each frame

    @classmethod
    def from_rows(cls, frames: Integers, times: Floats, rate: FrameRate | None = None) -> "Timeline":
        """Return the timeline of rows that are in order of frame. A row with no frame is left out."""
        if not (firsts := (np.diff(frames, prepend=-1) != 0) & (frames >= 0)).all():
            frames, times = frames[firsts], times[firsts]
        rate = rate or FrameRate.measure(frames, times)
        gaps = np.zeros(len(frames), bool)
        gaps[1:] = rate.is_gap(np.diff(frames), np.diff(times))
        return cls(frames, times, rate, gaps)

    def run_starts(self, frames: Integers) -> Flags:
        """Return which of the `frames` in which one face has readings begin a run."""
        places = np.searchsorted(self.frames, frames)
        return np.asarray((np.diff(places, prepend=-2) != 1) | self.gaps[places])

    def runs(self, frames: Integers) -> list[slice]:
        """Return each run among the `frames` in which one face has readings."""
        starts = np.flatnonzero(self.run_starts(frames)).tolist()
        return list(map(slice, starts, [*starts[1:], len(frames)]))

    def end_times(self, frames: Integers) -> Floats:
        """Return when each of `frames` ends: at the next frame or, before a gap, after the usual step."""
        ends = np.where(
            np.append(self.gaps[1:], True), self.times + self.rate.seconds, np.roll(self.times, -1)
        )
        return np.asarray(ends[np.searchsorted(self.frames, frames)])


def _usual_step(values: Integers | Floats) -> float:
    """Return the upper quartile of the rises, which allows for uneven steps but ignores a few holes."""
    steps = np.diff(values)
    rises = np.sort(steps[steps > 0])
    return float(rises[3 * (len(rises) - 1) // 4]) if len(rises) else np.nan
