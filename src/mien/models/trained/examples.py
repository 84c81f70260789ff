"""Stills and clips, reduced to what the classifiers look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from scipy.ndimage import median_filter

from mien import geometry
from mien.arrays import Floats, Integers
from mien.models.trained.coding import Coder

_STEADY_FRAMES = 3  # that are averaged for a clip's neutral and for its apex
_FRAMES_PER_STEADY_FRAME = 8  # a short clip moves too fast to spare three
_BLINK_FRAMES = 9  # a peak that lasts for under half of this is no apex


class Evidence(IntEnum):
    """How much is known of an example. Each kind includes those before it."""

    FACE = 0
    NEUTRAL = 1
    CLIP = 2

    @property
    def plural(self) -> str:
        return ("stills", "stills with a neutral", "clips")[self]


@dataclass(frozen=True)
class Examples:
    """The codes of n examples."""

    apexes: Floats  # (n, d)
    neutrals: Floats | None = None  # (n, d)
    clips: Sequence[Floats] | None = None  # each (frames, d)

    @classmethod
    def of(cls, coder: Coder, clips: Sequence[Floats], given: Sequence[Floats | None]) -> Self:
        """Return examples of one or more frames each. A clip with no `given` neutral starts from its own."""
        neutrals = [
            opening(coder, clip) if neutral is None and len(clip) > 1 else neutral
            for clip, neutral in zip(clips, given, strict=True)
        ]
        apexes = np.array([_apex(coder, *pair) for pair in zip(clips, neutrals, strict=True)])
        known = [neutral for neutral in neutrals if neutral is not None]
        if len(known) < len(clips):
            return cls(apexes)
        return cls(apexes, np.array(known), clips if min(map(len, clips)) > 1 else None)

    @property
    def evidence(self) -> Evidence:
        return Evidence((self.neutrals is not None) + (self.clips is not None))

    def __len__(self) -> int:
        return len(self.apexes)

    def __getitem__(self, rows: Integers) -> Self:
        neutrals = None if self.neutrals is None else self.neutrals[rows]
        clips = None if self.clips is None else [self.clips[row] for row in rows]
        return type(self)(self.apexes[rows], neutrals, clips)


def opening(coder: Coder, clip: Floats) -> Floats:
    """Return the code of the face that a clip starts with."""
    return coder.average(clip[: _steady(clip)])


def _steady(clip: Floats) -> int:
    return min(_STEADY_FRAMES, 1 + len(clip) // _FRAMES_PER_STEADY_FRAME)


def _apex(coder: Coder, clip: Floats, neutral: Floats | None) -> Floats:
    """Return the code of the face where it stays furthest from its neutral."""
    if neutral is None or len(clip) == 1:
        return np.asarray(clip[0])
    points = geometry.from_landmarks(coder.shapes(np.vstack([neutral, clip]), lifted=True))
    reach = geometry.distance(points[0], points[1:])
    if len(clip) > 2 * _BLINK_FRAMES:
        reach = np.minimum(reach, median_filter(reach, _BLINK_FRAMES, mode="nearest"))
    count = _steady(clip)
    first = int(np.convolve(reach, np.ones(count), "valid").argmax())
    return coder.average(clip[first : first + count])
