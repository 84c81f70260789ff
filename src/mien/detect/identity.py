"""Keeping an id with its person: by where they were heading, and by how they look."""

import math
from collections.abc import Sequence

import numpy as np

from mien.detect.face import Face

_BRIEF = 2.0  # seconds out of sight, for which a person's place still says who they are
_COAST = 0.5  # seconds out of sight, for which they are taken to keep moving
_NEXT_FRAME = 0.15  # seconds; over a longer step a head can turn enough to look like someone else
_VELOCITY_MEMORY = 0.15  # seconds
_NEARBY = 0.6  # crop sides from where a person was expected

# Distances between looks. On the London Set, one person's neutral and smiling photos are 0.2 apart, and
# two people's 0.75; from one video frame to the next, a look moves by 0.04.
_NOVEL, _ALIKE, _UNLIKE = 0.15, 0.5, 0.55
_LOOK_WEIGHT = 2.0  # crop sides for a unit of that distance
_LOOKS_KEPT = 48  # of one person
_PEOPLE_KEPT = 100


class _Person:
    def __init__(self, number: int, face: Face, time: float) -> None:
        self.number, self.seen_at = number, time
        self._place, self._velocity = complex(*face.crop[:2]), 0j
        self._looks = np.tile(face.look, (_LOOKS_KEPT, 1))  # the latest, then others that differ
        self._stored = 1

    def compare(self, face: Face, time: float) -> tuple[float, float]:
        """Return the cost of calling `face` this person, infinite if it cannot be, and how new its look is."""
        likeness = self._looks @ face.look
        away, novelty = time - self.seen_at, _distance(likeness[1:].max())
        unlike = min(novelty, _distance(likeness[0]))
        expected = self._place + self._velocity * min(away, _COAST)
        off = min(abs(complex(*face.crop[:2]) - expected) / face.crop.size, 1.0) if away <= _BRIEF else 1.0
        is_cut = away <= _NEXT_FRAME and unlike > _UNLIKE
        possible = unlike <= _ALIKE or (off <= _NEARBY and not is_cut)
        return off + _LOOK_WEIGHT * unlike if possible else math.inf, novelty

    def see(self, face: Face, time: float, novelty: float) -> None:
        place, step = complex(*face.crop[:2]), time - self.seen_at
        self._velocity += (place - self._place - self._velocity * step) / (step + _VELOCITY_MEMORY)
        self._place, self.seen_at, self._looks[0] = place, time, face.look
        if novelty > _NOVEL:
            self._looks[1 + self._stored % (_LOOKS_KEPT - 1)] = face.look
            self._stored += 1


def _distance(cosine: float) -> float:
    return math.sqrt(max(2 - 2 * float(cosine), 0))


class People:
    """Everyone seen so far in one video. Ids count from 0, in order of first sight and then of size."""

    def __init__(self) -> None:
        self._people: list[_Person] = []
        self._count = 0
        self._clock, self._last_time = 0.0, math.nan

    def identify(self, faces: Sequence[Face], time: float) -> dict[int, Face]:
        """Return the next frame's faces by id, in order of id."""
        step, self._last_time = time - self._last_time, time
        self._clock += step if step >= 0 else 2 * _NEXT_FRAME  # a step of unknown length is a short gap
        pairs = [
            (*person.compare(face, self._clock), place, person)
            for place, face in enumerate(faces)
            for person in self._people
        ]
        named: dict[int, Face] = {}
        nameless = dict(enumerate(faces))
        for cost, novelty, place, person in sorted(pairs, key=lambda pair: pair[0]):
            if cost < math.inf and place in nameless and person.number not in named:
                named[person.number] = nameless.pop(place)
                person.see(faces[place], self._clock, novelty)
        for face in sorted(nameless.values(), key=lambda face: -face.area):
            named[self._admit(face)] = face
        return dict(sorted(named.items()))

    def _admit(self, face: Face) -> int:
        if len(self._people) >= _PEOPLE_KEPT:
            oldest = min(self._people, key=lambda person: person.seen_at)
            if self._clock - oldest.seen_at > _BRIEF:
                self._people.remove(oldest)
        self._people.append(_Person(self._count, face, self._clock))
        self._count += 1
        return self._count - 1
