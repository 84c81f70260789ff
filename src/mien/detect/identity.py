"""Keeping an id with its person: by where they were heading, and by how they look.

Some things show only in time: whether a newcomer is someone who was here before, and whether a sudden change
of look is a hand across the face or a cut to another person. So a `Person` can be marked the same as another,
or cease to be, for `PROBATION` seconds. A file's ids are given out after that; live ones at once.
"""

import math
from collections.abc import Sequence

import numpy as np

from mien.detect.face import Face

PROBATION = 2.0  # seconds

_BRIEF = 2.0  # seconds out of sight, for which a person's place still says who they are
_COAST = 0.5  # seconds out of sight, for which they are taken to keep moving
_NEXT_FRAME = 0.07  # seconds; over a longer step a head can turn enough to look like someone else
_UNKNOWN_STEP = 0.1  # seconds, between frames that have no times
_LASTING = 1.0  # seconds, after which a sudden change of look is another person
_VELOCITY_MEMORY = 0.15  # seconds
_NEARBY = 0.7  # crop sides from where a person was expected
_TOUCHING = 0.75  # crop sides between two faces, within which one may cover part of the other

# Distances between looks. On the London Set, one person's neutral and smiling photos are about 0.25 apart
# and two people's 0.8, with 1 pair in 10 under 0.52. Between video frames, a look moves by about 0.05.
_NOVEL, _ALIKE = 0.15, 0.45
_RETURNED = 0.5  # more lenient, as someone who comes back is seldom posed as they were
_LEAP = 4  # times the change of the frame before
_LOOK_WEIGHT = 2.0  # crop sides for a unit of that distance
_ABSENCE_WEIGHT = 0.2  # crop sides for the first second out of sight, so that ids do not flicker
_LOOKS_KEPT = 48  # of one person
_PEOPLE_KEPT = 100


class Person:
    def __init__(self, face: Face, time: float, same_as: "Person | None" = None) -> None:
        self.first_seen = self.last_seen = time
        self.same_as = same_as
        self.double: Person | None = None  # who stands for them since their look changed suddenly
        self.number: int | None = None
        self._latest, self._velocity = face, 0j
        self._changes = math.inf, math.inf  # of the look, in the last two steps
        self._looks, self._stored = np.tile(face.look, (_LOOKS_KEPT, 1)), 1

    def unlikeness(self, face: Face) -> float:
        """Return the distance of `face` from the nearest of this person's looks."""
        return _distance(max((self._looks @ face.look).tolist()))

    def offset(self, face: Face, time: float) -> float:
        """Return how far `face` is from where this person would be, in crop sides and at most 1."""
        away, moved = time - self.last_seen, _place(face) - _place(self._latest)
        coasted = abs(moved - self._velocity * min(away, _COAST)) / face.crop.size
        stopped = abs(moved) / face.crop.size + _NEARBY / 2
        return min(coasted, stopped, 1.0) if away <= _BRIEF else 1.0

    @property
    def changed_suddenly(self) -> bool:
        """Whether the look leapt in the latest frame. A quick movement is spread over several."""
        before, latest = self._changes
        return _ALIKE < latest < math.inf and latest > _LEAP * before

    def move(self, face: Face, time: float) -> None:
        step, moved = time - self.last_seen, _place(face) - _place(self._latest)
        self._velocity += (moved - self._velocity * step) / (step + _VELOCITY_MEMORY)
        change = _distance(float(self._latest.look @ face.look)) if step <= _NEXT_FRAME else math.inf
        self._latest, self.last_seen, self._changes = face, time, (self._changes[1], change)

    def remember(self, face: Face) -> None:
        """Keep a look. Once there is no room it replaces its nearest, so that rare poses stay."""
        place = self._stored if self._stored < _LOOKS_KEPT else (self._looks @ face.look).argmax()
        self._looks[place] = face.look
        self._stored += 1


def _place(face: Face) -> complex:
    return complex(face.crop.x, face.crop.y)


def _distance(cosine: float) -> float:
    return math.sqrt(max(2 - 2 * cosine, 0))


class People:
    """Everyone seen so far in one video."""

    def __init__(self) -> None:
        self.clock = 0.0  # seconds; it runs on where the frames' times are unknown or go back
        self._last_time = math.nan
        self._people: list[Person] = []
        self._count = 0

    def identify(self, faces: Sequence[Face], time: float) -> dict[Person, Face]:
        """Return who the next frame's faces are."""
        step, self._last_time = time - self._last_time, time
        self.clock += step if step >= 0 else _UNKNOWN_STEP
        matched: dict[Person, tuple[Face, float]] = {}
        nameless = dict(enumerate(faces))
        for _, unlikeness, place, person in self._matches(faces):
            if place in nameless and person not in matched:
                matched[person] = nameless.pop(place), unlikeness
                person.move(faces[place], self.clock)
        named = {}
        for person, (face, unlikeness) in matched.items():
            crowded = sum(face.crop.distance(other.crop) < _TOUCHING for other in faces) > 1
            named[self._see(person, face, unlikeness, crowded)] = face
        return named | {self._admit(face): face for face in nameless.values()}

    def finish(self) -> None:
        """Take it that the video has ended: a change of look that is still there was another person."""
        for person in list(self._people):
            if person.double and person.last_seen == self.clock:
                self._part(person)

    def numbered(self, named: dict[Person, Face]) -> dict[int, Face]:
        """Return a frame's faces by id. Ids count from 0, by first sight and then by size."""
        faces = {}
        for person, face in sorted(named.items(), key=lambda pair: -pair[1].area):
            while person.same_as:
                person = person.same_as
            if person.number is None:
                person.number, self._count = self._count, self._count + 1
            faces[person.number] = face
        return dict(sorted(faces.items()))

    def _matches(self, faces: Sequence[Face]) -> list[tuple[float, float, int, Person]]:
        """Return the possible matches, the cheapest first: the cost, the unlikeness, which face, and who."""
        matches = []
        for place, face in enumerate(faces):
            for person in self._people:
                offset, unlikeness = person.offset(face, self.clock), person.unlikeness(face)
                if offset <= _NEARBY or unlikeness <= _ALIKE:
                    absence = _ABSENCE_WEIGHT * min(self.clock - person.last_seen, 1)
                    matches.append((offset + _LOOK_WEIGHT * unlikeness + absence, unlikeness, place, person))
        return sorted(matches, key=lambda match: match[0])

    def _see(self, person: Person, face: Face, unlikeness: float, crowded: bool) -> Person:
        """Learn from a face that matches `person`. Return them, or their double."""
        if unlikeness <= _ALIKE or crowded:
            person.double = None
        elif person.changed_suddenly:
            person.double = Person(face, self.clock, same_as=person)
        if double := person.double:
            double.move(face, self.clock)
            double.remember(face)
            if self.clock - double.first_seen >= _LASTING:
                self._part(person)
            return double
        if unlikeness > _NOVEL and not crowded:
            person.remember(face)
        if self.clock - person.first_seen < PROBATION:
            self._reconsider(person, face)
        return person

    def _part(self, person: Person) -> None:
        """Make a person's double someone in their own right."""
        if double := person.double:
            person.double = double.same_as = None
            person.last_seen = math.nextafter(double.first_seen, -math.inf)
            self._people.append(double)

    def _reconsider(self, newcomer: Person, face: Face) -> None:
        """A face that comes back is at first turned, blurred or half hidden. See if it is known by now."""
        gone = [person for person in self._people if person.last_seen < newcomer.first_seen]
        person = min(gone, key=lambda person: person.unlikeness(face), default=None)
        if person and person.unlikeness(face) <= _RETURNED:
            newcomer.same_as = person
            self._people.remove(newcomer)
            person.move(face, self.clock)

    def _admit(self, face: Face) -> Person:
        if len(self._people) >= _PEOPLE_KEPT:
            oldest = min(self._people, key=lambda person: person.last_seen)
            if self.clock - oldest.last_seen > _BRIEF:
                self._people.remove(oldest)
        self._people.append(Person(face, self.clock))
        return self._people[-1]
