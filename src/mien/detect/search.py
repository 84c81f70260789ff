"""Looking for faces: which windows of a picture to show to which detector."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mien.detect.blaze import FAR, NEAR, Candidate, Reach
from mien.detect.crop import Crop, Picture
from mien.detect.face import (
    NEW,
    SAME_PLACE,
    Face,
    holds_in_a_mirror,
    networks,
    righted,
    second_opinions,
    settle,
)

_NEAR_SURE, _FAR_SURE = 0.3, 0.15  # a crop above this share of its window is one that a detector finds
_DOMINANT = 0.8  # a crop above this share of the picture's shorter side leaves no room for a rival
_TILE_STEP = 3  # from one size of window to the next
_TILE_LEVELS = 2
_SMALLEST_TILE = 420  # pixels; the faces that a smaller one would add are too small to measure
_LARGEST_UNTILED = 720  # pixels
_TILE_OVERLAP = 0.2
_CLOSE_UP = 1.7  # a window this many times the picture leaves room around a face that fills it
_SIZE_DOUBT = 1.15  # how much larger a face may prove than its candidate
_INCUMBENCY = 1.7  # how many times a followed face's area a newcomer needs, to take its place
_CONVINCING = 0.75  # a detector's score; under it, a face needs a second opinion on a close view
_SECOND_OPINION = 0.7  # there faces score about 0.9, and lettering that fools the mesh up to 0.6
_WORTH_A_LOOK = 0.55  # the same, on the candidate's own rough crop
# A grimace, a hand or hard light lowers the detector's score. In a portrait, the mesh decides.
_PORTRAIT = 0.55  # the least share of the longer side that the crop takes
_SURER = 0.1  # by which the score of a doubted candidate must rise, for it to be tried again
_NO_EAR = 0.82  # an ear can score over 0.7, so a small face at the side of a head needs this
_EAR_DISTANCE, _EAR_SIZE = 0.7, 0.5  # at most, in sides of the head's crop


class Window(NamedTuple):
    reach: Reach
    crop: Crop
    adds_below: float  # a size of crop; larger faces have been found before this window's turn


class Plan(NamedTuple):
    """The windows for one size of picture."""

    whole: tuple[Window, ...]
    tiles: tuple[Window, ...]  # for small faces
    last_resort: tuple[Window, ...]  # for a face that fills the picture, or is not upright


@lru_cache(maxsize=16)
def plan_for(height: int, width: int) -> Plan:
    everything = Crop(width / 2, height / 2, max(height, width))
    whole = (
        Window(NEAR, everything, _DOMINANT * min(height, width)),
        Window(FAR, everything, _NEAR_SURE * everything.size),
    )
    tiles: list[Window] = []
    size = everything.size
    for _ in range(_TILE_LEVELS):
        if size > _LARGEST_UNTILED:
            missed, size = _FAR_SURE * size, max(size / _TILE_STEP, _SMALLEST_TILE)
            centres = itertools.product(_tile_centres(width, size), _tile_centres(height, size))
            tiles += [Window(FAR, Crop(x, y, size), missed) for x, y in centres]
    unusual = [everything._replace(size=_CLOSE_UP * everything.size)]
    unusual += [everything._replace(angle=turn * math.pi / 2) for turn in (1, -1, 2)]
    return Plan(whole, tuple(tiles), tuple(Window(NEAR, crop, math.inf) for crop in unusual))


def _tile_centres(length: int, size: float) -> list[float]:
    steps = math.ceil((length - size) / (size * (1 - _TILE_OVERLAP)))
    return np.linspace(size / 2, length - size / 2, steps + 1).tolist() if steps > 0 else [length / 2]


def keep_largest(followed: Sequence[Face], new: Sequence[Face], max_faces: int) -> list[Face]:
    """Return the `max_faces` largest, largest first, with a lead for the faces that are being followed."""
    ranked = [(face.area * _INCUMBENCY, face) for face in followed] + [(face.area, face) for face in new]
    return [face for _, face in sorted(ranked, key=lambda pair: -pair[0])[:max_faces]]


class Search:
    """One picture's faces, as found so far. Work that could not change which are kept is not done.

    `doubted` holds the unconvincing candidates that came to nothing, such as lettering. Those that a search
    of a recent frame left are passed over.
    """

    def __init__(
        self,
        picture: Picture,
        max_faces: int,
        followed: Sequence[Face] = (),
        doubted: Iterable[Candidate] = (),
    ) -> None:
        self._picture, self._max_faces, self._followed = picture, max_faces, followed
        self._earlier, self.doubted = tuple(doubted), list[Candidate]()
        self._new: list[Face] = []
        self._refused: list[Crop] = []  # what a detector was sure of, but the mesh was not: mostly profiles
        self.plan = plan_for(*picture.shape[:2])

    @property
    def faces(self) -> list[Face]:
        return keep_largest(self._followed, self._new, self._max_faces)

    @property
    def saw_nothing(self) -> bool:
        return not (self._followed or self._new or self._refused)

    def everywhere(self) -> list[Face]:
        self.look(self.plan.whole)
        if self.saw_nothing:
            self.look(self.plan.last_resort)
        self.look(self.plan.tiles)
        return self.faces

    def look(self, windows: Iterable[Window]) -> None:
        for window in windows:
            if self.needs(window):
                candidates = networks.detector(window.reach)(self._picture, window.crop)
                for candidate in sorted(candidates, key=lambda candidate: -candidate.crop.size):
                    self._try(candidate)

    def needs(self, window: Window) -> bool:
        return window.adds_below > self._size_to_beat()

    def _size_to_beat(self) -> float:
        faces = self.faces
        return faces[-1].crop.size if len(faces) == self._max_faces else 0.0

    def _try(self, candidate: Candidate) -> None:
        (crop, score), known = candidate, [*self._followed, *self._new]
        taken = [face.crop for face in known] + self._refused
        if crop.size * _SIZE_DOUBT <= self._size_to_beat() or any(_overlap(crop, other) for other in taken):
            return
        if score < _CONVINCING:
            if any(
                score < old.score + _SURER and crop.misfit(old.crop) < SAME_PLACE for old in self._earlier
            ):
                return
            self.doubted.append(candidate)
            if not self._is_portrait(crop) and not self._is_seen(crop, _WORTH_A_LOOK):
                return  # the mesh would take several times as long to say so
        face = settle(self._picture, crop, NEW)
        if face is None:
            self._refused += [crop] if score >= _CONVINCING else []
        elif not face.is_among(known):
            face = righted(self._picture, face, candidate)
            if self._believes(face, score, taken):
                self._new.append(face)
                self.doubted = [other for other in self.doubted if other is not candidate]

    def _believes(self, face: Face, score: float, heads: Sequence[Crop]) -> bool:
        crop = face.crop
        at_an_ear = any(
            crop.size < _EAR_SIZE * head.size and crop.distance(head) < _EAR_DISTANCE for head in heads
        )
        if at_an_ear:
            return self._is_seen(crop, _NO_EAR)
        if score >= _CONVINCING:
            return True
        is_likely = self._is_portrait(crop) or self._is_seen(crop, _SECOND_OPINION)
        return is_likely and holds_in_a_mirror(self._picture, face)

    def _is_portrait(self, crop: Crop) -> bool:
        return bool(crop.size * _SIZE_DOUBT > _PORTRAIT * max(self._picture.shape[:2]))

    def _is_seen(self, crop: Crop, needed: float) -> bool:
        opinions = second_opinions(self._picture, crop)
        return any(opinion.score >= needed and _overlap(opinion.crop, crop) for opinion in opinions)


def _overlap(a: Crop, b: Crop) -> bool:
    return a.distance(b) < SAME_PLACE
