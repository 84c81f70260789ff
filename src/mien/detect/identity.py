"""Keeping an id with its person: by where they were heading, and by how they look.

Some things show only in time: whether a newcomer is someone who was here before, and whether a sudden change
of look is a hand across the face or a cut to another person. So a `Person` can be marked the same as another,
or cease to be, for `PROBATION` seconds. A file's ids are given out after that; live ones at once.
"""

import math
import statistics
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from mien.arrays import Floats
from mien.detect.face import Face
from mien.faces import MESH_478

PROBATION = 2.0  # seconds

_BRIEF = 2.0  # seconds out of sight, for which a person's place still says who they are
_COAST = 0.5  # seconds out of sight, for which they are taken to keep moving
_NEXT_FRAME = 0.3  # seconds; after a longer step, a change of look is not sudden
_UNKNOWN_STEP = 0.1  # seconds, between frames that have no times
_LASTING = 1.0  # seconds, after which a sudden change of look is another person
_VELOCITY_MEMORY = 0.15  # seconds
_NEARBY = 0.7  # crop sides from where a person was expected
_TOUCHING = 0.75  # crop sides between two faces, within which one may cover part of the other

_NOTABLE_TURN = math.radians(20)  # between two frames; it changes a look as much as another person would
_FASTEST_TURN = math.radians(500)  # a second
_SAME_TONE = 0.085  # between the tones of one face at two angles

# A pattern is the part of the thumbnail that holds the face and some hair, in cells of 3×3 pixels.
_PATTERN_PIXELS, _PATTERN_CELLS = np.s_[3:42, 9:39], (10, 13)
_LIGHT_CELLS = 1.5  # the standard deviation of the blur that is taken for the light
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 8)  # the offset keeps down the noise of dark cells
_MOUTH_ROW, _MOUTH_WEIGHT = 8, 0.5  # from this row of cells down, expression outweighs identity

# Landmarks at which a sudden change is checked, since colours there move with the face.
_STEADY = np.setdiff1d(np.arange(468), MESH_478.regions["mouth"] + MESH_478.regions["eye"])
_HAIRLINE = [10, 109, 67, 103, 54, 21, 162, 127, 234, 338, 297, 332, 284, 251, 389, 356, 454]
_HALF_PIXEL = 0.375  # by which shrinking to a quarter moved the thumbnail's pixel centres
_NOSE_BRIDGE, _INTO_HAIR = 168, 0.2
_HAIR_WEIGHT, _TONE_WEIGHT, _BRIGHTNESS_WEIGHT = 2.5, 3.0, 0.3
_ANOTHER = 0.56  # that check's score for two people in consecutive frames
# The same after an absence. By pattern alone, 9% of London's pairs would be one person; by both, 1%.
_STRANGER = 0.7

# Distances between patterns. Among the London Set's training people, one person's neutral and smiling photos
# are about 0.25 apart and two people's 0.9, with 1 pair in 200 under 0.5.
_NOVEL, _ALIKE = 0.18, 0.5
_UNCHANGED = 0.42  # a larger leap is checked for a cut
_RETURNED = 0.62  # more lenient, as someone who comes back is seldom posed as they were
_CUT_BACK = 0.3  # stricter, as a cut back to someone shows them as they were
_LEAP = 2.5  # times the usual change of the last frames
_RECENT = 3  # steps between frames, which tell that usual change
_LOOK_WEIGHT = 1.7  # crop sides for a unit of that distance
_ABSENCE_WEIGHT = 0.2  # crop sides for the first second out of sight, so that ids do not flicker
_LOOKS_KEPT = 48  # of one person
_PEOPLE_KEPT = 100


class _Sighting(NamedTuple):
    """A face, with what tells it from another."""

    face: Face
    pattern: Floats  # a unit vector, which the light's strength, colour and direction hardly change

    @classmethod
    def from_face(cls, face: Face) -> Self:
        cells = cv2.resize(face.look[_PATTERN_PIXELS], _PATTERN_CELLS, interpolation=cv2.INTER_AREA)
        levels = _LOG_LEVELS.take(np.asarray(cells, np.uint8))
        detail = levels - np.asarray(cv2.GaussianBlur(levels, (0, 0), _LIGHT_CELLS), np.float32)
        detail[_MOUTH_ROW:] *= _MOUTH_WEIGHT
        return cls(face, _unit(detail))

    def is_someone_else(self, before: Self, seconds: float) -> bool:
        """Return whether a leap of the pattern is more than a movement or a turn of the same head."""
        turn = math.acos(min(max(float(self._facing() @ before._facing()), -1), 1))
        if _NOTABLE_TURN < turn < _FASTEST_TURN * seconds:
            return self._tone_gap(before) > _SAME_TONE
        return self.colour_gap(before) > _ANOTHER

    def colour_gap(self, other: Self) -> float:
        """Return how far two faces differ in their colours. This is slower and surer than their patterns."""
        return _distance(float(self._texture() @ other._texture())) + _TONE_WEIGHT * self._tone_gap(other)

    def _tone_gap(self, other: Self) -> float:
        return float(np.linalg.norm(self._tone() - other._tone()))

    def _facing(self) -> Floats:
        right, left, top, chin = self.face.landmarks[[234, 454, 10, 152]]
        normal = np.cross(left - right, chin - top)
        return np.asarray(normal / np.linalg.norm(normal))

    def _tone(self) -> Floats:
        """Return the mean log colour of the skin, which a turn changes little."""
        tone = np.log(self._colours(self.face.landmarks[_STEADY]) + 16).mean(axis=0)
        return np.asarray(tone - (1 - _BRIGHTNESS_WEIGHT) * tone.mean())

    def _texture(self) -> Floats:
        """Return the colours on the mesh and in the hair beside it, less their mean and slope."""
        mesh = self.face.landmarks
        hair = mesh[_HAIRLINE] + _INTO_HAIR * (mesh[_HAIRLINE] - mesh[_NOSE_BRIDGE])
        points = np.vstack([mesh[_STEADY], hair])
        plane = np.c_[points[:, :2] - mesh[_NOSE_BRIDGE, :2], np.ones(len(points))]
        colours = self._colours(points)
        detail = colours - plane @ np.linalg.lstsq(plane, colours)[0]
        detail[len(_STEADY) :] *= _HAIR_WEIGHT
        return _unit(detail)

    def _colours(self, points: Floats) -> Floats:
        look = self.face.look
        to_look = cv2.invertAffineTransform(self.face.crop.placement(len(look)))
        x, y = (to_look[:, :2] @ points[:, :2].T + to_look[:, 2:] - _HALF_PIXEL).astype(np.float32)
        return np.asarray(
            cv2.remap(look, x[None], y[None], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[0], float
        )


def _unit(values: Floats) -> Floats:
    vector = values.ravel()
    return np.asarray(vector / np.float32(math.sqrt(vector @ vector) or 1))


class Person:
    def __init__(self, seen: _Sighting, time: float, same_as: "Person | None" = None) -> None:
        self.first_seen = self.last_seen = time
        self.same_as = same_as
        self.double: Person | None = None  # who stands for them since their look changed suddenly
        self.number: int | None = None
        self.changed_suddenly = False  # in the latest frame
        self.was_cut_from = False  # then someone else has their place, which no longer says who they are
        self._latest, self._velocity = seen, 0j
        self._changes = deque[float](maxlen=_RECENT)  # of the look, in the last steps
        self._looks, self._stored = np.tile(seen.pattern, (_LOOKS_KEPT, 1)), 1
        self._sightings = [seen] * _LOOKS_KEPT  # that gave those looks

    def unlikeness(self, seen: _Sighting) -> float:
        """Return the distance of a face from the nearest of this person's looks."""
        return _distance(max((self._looks @ seen.pattern).tolist()))

    def has_colours_of(self, seen: _Sighting) -> bool:
        """Return whether the nearest of this person's looks has a face's colours too."""
        return seen.colour_gap(self._sightings[(self._looks @ seen.pattern).argmax()]) <= _STRANGER

    def offset(self, face: Face, time: float) -> float:
        """Return how far `face` is from where this person would be, in crop sides and at most 1."""
        away, moved = time - self.last_seen, _place(face) - _place(self._latest.face)
        coasted = abs(moved - self._velocity * min(away, _COAST)) / face.crop.size
        stopped = abs(moved) / face.crop.size + _NEARBY / 2
        return min(coasted, stopped, 1.0) if away <= _BRIEF else 1.0

    def move(self, seen: _Sighting, time: float) -> None:
        """Take in the next sighting, and note whether the look leapt to that of someone else."""
        before, step = self._latest, time - self.last_seen
        moved = _place(seen.face) - _place(before.face)
        self._velocity += (moved - self._velocity * step) / (step + _VELOCITY_MEMORY)
        change = _distance(float(before.pattern @ seen.pattern))
        self.changed_suddenly = (
            change > _UNCHANGED
            and step <= _NEXT_FRAME
            and change > _LEAP * statistics.median(self._changes or [math.inf])
            and seen.is_someone_else(before, step)
        )
        self._changes.append(change)
        self._latest, self.last_seen, self.was_cut_from = seen, time, False

    def remember(self, seen: _Sighting) -> None:
        """Keep a look. Once there is no room it replaces its nearest, so that rare poses stay."""
        place = self._stored if self._stored < _LOOKS_KEPT else (self._looks @ seen.pattern).argmax()
        self._looks[place], self._sightings[place] = seen.pattern, seen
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
        step, self._last_time, last_frame = time - self._last_time, time, self.clock
        self.clock += step if step >= 0 else _UNKNOWN_STEP
        matched: dict[Person, tuple[_Sighting, float]] = {}
        nameless = dict(enumerate(map(_Sighting.from_face, faces)))
        for _, unlikeness, place, person in self._matches(nameless):
            if place in nameless and person not in matched:
                matched[person] = nameless.pop(place), unlikeness
        back = [seen.face for person, (seen, _) in matched.items() if person.was_cut_from]
        for person in self._people:  # a cut back to someone is also a cut away from whoever had their place
            if person.last_seen == last_frame and person not in matched:
                person.was_cut_from |= any(person.offset(face, self.clock) <= _NEARBY for face in back)
        named = {}
        for person, (seen, unlikeness) in matched.items():
            person.move(seen, self.clock)
            crowded = sum(seen.face.crop.distance(other.crop) < _TOUCHING for other in faces) > 1
            named[self._see(person, seen, unlikeness, crowded)] = seen.face
        return named | {self._admit(seen): seen.face for seen in nameless.values()}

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

    def _matches(self, sightings: Mapping[int, _Sighting]) -> list[tuple[float, float, int, Person]]:
        """Return the possible matches, the cheapest first: the cost, the unlikeness, which face, and who."""
        matches = []
        for place, seen in sightings.items():
            for person in self._people:
                offset, unlikeness = person.offset(seen.face, self.clock), person.unlikeness(seen)
                if person.was_cut_from:
                    offset, is_possible = min(offset, _ABSENCE_WEIGHT), unlikeness <= _CUT_BACK
                else:
                    is_possible = offset <= _NEARBY or (unlikeness <= _ALIKE and person.has_colours_of(seen))
                if is_possible:
                    absence = _ABSENCE_WEIGHT * min(self.clock - person.last_seen, 1)
                    matches.append((offset + _LOOK_WEIGHT * unlikeness + absence, unlikeness, place, person))
        return sorted(matches, key=lambda match: match[0])

    def _see(self, person: Person, seen: _Sighting, unlikeness: float, crowded: bool) -> Person:
        """Learn from a face that matches `person`. Return them, or their double."""
        if unlikeness <= _UNCHANGED or crowded:
            person.double = None
        elif person.changed_suddenly:
            person.double = Person(seen, self.clock, same_as=person)
        if double := person.double:
            double.move(seen, self.clock)
            double.remember(seen)
            if self.clock - double.first_seen >= _LASTING:
                self._part(person)
            return double
        if unlikeness > _NOVEL and not crowded:
            person.remember(seen)
        if self.clock - person.first_seen < PROBATION:
            self._reconsider(person, seen)
        return person

    def _part(self, person: Person) -> None:
        """Make a person's double someone in their own right."""
        if double := person.double:
            person.double = double.same_as = None
            person.was_cut_from = True
            person.last_seen = math.nextafter(double.first_seen, -math.inf)
            self._people.append(double)

    def _reconsider(self, newcomer: Person, seen: _Sighting) -> None:
        """A face that comes back is at first turned, blurred or half hidden. See if it is known by now."""
        gone = [person for person in self._people if person.last_seen < newcomer.first_seen]
        if not gone:
            return
        person = min(gone, key=lambda person: person.unlikeness(seen))
        limit = _CUT_BACK if person.was_cut_from else _RETURNED
        if person.unlikeness(seen) <= limit and person.has_colours_of(seen):
            newcomer.same_as = person
            self._people.remove(newcomer)
            person.move(seen, self.clock)

    def _admit(self, seen: _Sighting) -> Person:
        if len(self._people) >= _PEOPLE_KEPT:
            oldest = min(self._people, key=lambda person: person.last_seen)
            if self.clock - oldest.last_seen > _BRIEF:
                self._people.remove(oldest)
        self._people.append(Person(seen, self.clock))
        return self._people[-1]
