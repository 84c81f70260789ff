"""Speech: telling it from the lips, and reading an expression through it.

In speech the lips part and meet several times a second. A smile or a yawn also parts them, but it stays, so
the measure is how much of the lips' movement is undone within a syllable. A single step, however sharp,
scores nothing.
"""

from collections import deque

import numpy as np

from mien.arrays import Floats
from mien.table.schema import SPEAKING

EXPRESSION_SECONDS = 1.6  # of speech, over which an expression is averaged
LOOKS_BACK_SECONDS = 0.8  # how far the past bears on `speaking`
# Without the skin, an open or stretched mouth in speech is easily taken for an emotion. This many nats in
# favour of neutral halve such frames in real speech, and cost an eighth of the held emotions in renders.
SHAPE_LEANING = 1.5
MAX_STEP_SECONDS = 0.13  # between frames; at a lower rate, syllables cannot be seen
MIN_SECONDS = 0.3  # of a run; a shorter one cannot tell

_RATE = 25  # samples a second, whatever the recording's own rate
_SYLLABLE = 7  # samples
_BEFORE, _AFTER = 10, 6  # samples in the window. The lips move before the sound comes.
_JITTER_MM, _FULL_MM = 0.3, 1.8  # a swing of the lips that counts for nothing, and one that counts in full
_EVEN_ODDS = 0.24  # the mean count over the window at which `speaking` is a half
_LEAST_PROBABILITY = 0.002
_LIVE_LAG_SECONDS = 0.15
_LIVE_UPDATE_SECONDS = 0.09


def speaking(gap: Floats, times: Floats) -> Floats:
    """Return how clearly each frame of one unbroken run is speech, from 0 to 1, or NaN if it cannot tell.

    `gap` is the distance between the lips, from `faces.openings`.
    """
    duration = times[-1] - times[0]
    if not MIN_SECONDS <= duration <= MAX_STEP_SECONDS * (len(times) - 1):
        return np.full(len(times), np.nan)
    grid = np.arange(np.floor(times[0] * _RATE), np.ceil(times[-1] * _RATE) + 1) / _RATE
    margin = np.arange(1, _SYLLABLE + 1) / _RATE  # so that a step at either end is seen to stay
    samples = np.interp(np.concatenate([grid[0] - margin[::-1], grid, grid[-1] + margin]), times, gap)
    # The morphological closing and opening: what is left without brief dips, and without brief peaks.
    upper, negated_lower = -_running_max(-_running_max(np.stack([samples, -samples])))
    swings = (upper + negated_lower)[_SYLLABLE:-_SYLLABLE] / 2
    counts = np.clip((swings - _JITTER_MM) / (_FULL_MM - _JITTER_MM), 0, 1)
    totals, places = np.concatenate([[0], counts.cumsum()]), np.arange(len(grid))
    first, end = np.maximum(places - _BEFORE, 0), np.minimum(places + _AFTER + 1, len(grid))
    odds = (np.interp(times, grid, (totals[end] - totals[first]) / (end - first)) / _EVEN_ODDS) ** 3
    return np.asarray(odds / (1 + odds))


def _running_max(rows: Floats) -> Floats:
    """Return the maximum over a syllable around each sample of each row."""
    offsets = np.arange(_SYLLABLE)[:, None] - _SYLLABLE // 2
    return np.asarray(rows.take(offsets + np.arange(rows.shape[1]), axis=1, mode="clip").max(axis=1))


def speech_weight(speech: Floats) -> Floats:
    """Return how far a frame's expression gives way to that of the speech around it, from 0 to 1."""
    return np.asarray(np.fmin(np.fmax(speech / SPEAKING * 2 - 1, 0), 1))


def through_speech(probabilities: Floats, speech: Floats, times: Floats, leaning: float) -> Floats:
    """Return the (n, labels) `probabilities` of one unbroken run, with those in speech averaged over it.

    Silent frames neither change nor count, so the onset of a silent smile stays sharp. In speech, the first
    label gains the log odds `leaning`.
    """
    weights = np.where(np.isnan(probabilities[:, 0]), 0, speech_weight(speech))[:, None]
    if not weights.any():
        return probabilities
    # The window keeps its width at the ends of the run, where a narrower one would hold a single syllable.
    totals = np.cumsum(np.pad(weights * _evidence(np.nan_to_num(probabilities)), ((1, 0), (0, 0))), axis=0)
    first, end = np.searchsorted(
        times, np.add.outer([-EXPRESSION_SECONDS / 2, EXPRESSION_SECONDS / 2], times)
    )
    return np.asarray(
        probabilities + weights * (_lasting(totals[end] - totals[first], leaning) - probabilities)
    )


def _evidence(probabilities: Floats) -> Floats:
    """Return what is summed over speech: the logarithms of a frame's probabilities, and then a count."""
    logs = np.log(probabilities + np.float64(_LEAST_PROBABILITY))
    return np.concatenate([logs, np.ones_like(logs[..., :1])], axis=-1)


def _lasting(sums: Floats, leaning: float) -> Floats:
    """Return the geometric mean. A label that some syllables rule out loses to one that all of them allow."""
    odds = np.exp(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-9))
    odds[..., 0] *= np.exp(leaning)
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


class LiveSpeech:
    """Does the same for one unbroken run of live frames, from the past alone."""

    def __init__(self, leaning: float) -> None:
        self._leaning = leaning
        self._lips: deque[tuple[float, float]] = deque()  # times and gaps
        self._spoken: deque[tuple[float, Floats]] = deque()  # times and weighted evidence
        self._speech, self._due = np.nan, -np.inf

    def push(self, gap: float, probabilities: Floats, time: float) -> tuple[float, Floats]:
        """Take the next frame, and return its `speaking` and its probabilities through any speech."""
        if np.isnan(gap):
            self._lips.clear()
            return gap, probabilities
        self._lips.append((time, gap))
        while self._lips[0][0] < time - LOOKS_BACK_SECONDS - _LIVE_LAG_SECONDS:
            self._lips.popleft()
        if time >= self._due:
            times, gaps = np.array(self._lips).T
            # Whether the latest movement will be undone is not yet known, so the answer is a little late.
            self._speech = float(np.interp(time - _LIVE_LAG_SECONDS, times, speaking(gaps, times)))
            self._due = time + _LIVE_UPDATE_SECONDS
        while self._spoken and self._spoken[0][0] < time - EXPRESSION_SECONDS:
            self._spoken.popleft()
        if not self._speech > SPEAKING / 2 or np.isnan(probabilities[0]):
            return self._speech, probabilities
        weight = speech_weight(np.array(self._speech))
        self._spoken.append((time, weight * _evidence(probabilities)))
        sums = np.sum([weighted for _, weighted in self._spoken], axis=0)
        return self._speech, probabilities + weight * (_lasting(sums, self._leaning) - probabilities)
