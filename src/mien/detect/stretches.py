"""Tracking one video on many cores, with the same result on any number of them.

Tracking is a chain, since each frame's crop comes from the frame before. So the video is cut into short
stretches, at places that depend on the video alone, and each passes through three steps:

1. In order: a scout finds the faces of the stretch's first frame, from those of the last stretch's first.
2. On any thread: those faces are followed through the stretch.
3. In order: a face that is on only one side of a cut is followed across it, forwards or backwards.
   That mends what the scout missed, and finds the very frame in which a face came into view.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from mien.detect.crop import Picture
from mien.detect.face import RESUMED, Face
from mien.detect.following import SEARCH_PERIOD, Follower, follow
from mien.detect.search import keep_largest
from mien.io.cores import map_ahead

_FRAMES = 6, 30  # in a stretch: at least, and at most
_STRETCH_PIXELS = 24_000_000  # which decide between those
_MOST_THREADS = 12  # the steps that run in order cannot feed more, and each holds a stretch in memory


@dataclass
class Shot:
    """A frame, and the faces found in it so far."""

    number: int
    time: float
    picture: Picture
    faces: Sequence[Face] = ()


Stretch = list[Shot]


def track(shots: Iterable[Shot], max_faces: int, threads: int) -> Iterator[Stretch]:
    """Yield the same shots, a stretch at a time, with their faces."""
    before: Stretch = []
    for stretch in map_ahead(_follow_through, _scouted(_cut(shots), max_faces), min(threads, _MOST_THREADS)):
        if before:
            _carry(before[-1].faces, stretch, max_faces, forwards=True)
            _carry(stretch[0].faces, before[::-1], max_faces, forwards=False)
            yield before
        before = stretch
    if before:
        yield before


def _cut(shots: Iterable[Shot]) -> Iterator[Stretch]:
    stretch: Stretch = []
    for shot in shots:
        late = len(stretch) >= _FRAMES[0] and shot.time - stretch[0].time >= SEARCH_PERIOD
        if late or len(stretch) >= min(
            max(_STRETCH_PIXELS // math.prod(shot.picture.shape[:2]), _FRAMES[0]), _FRAMES[1]
        ):
            yield stretch
            stretch = []
        stretch.append(shot)
    yield from filter(None, [stretch[:-1], stretch[-1:]])  # so that the scout sees the last frame too


def _scouted(stretches: Iterable[Stretch], max_faces: int) -> Iterator[tuple[Stretch, Follower]]:
    scout = Follower(max_faces)
    for stretch in stretches:
        first = stretch[0]
        scout.faces = follow(first.picture, scout.faces, RESUMED)
        scout.search(first.picture, first.time)
        first.faces = scout.faces
        yield stretch, replace(scout)


def _follow_through(start: tuple[Stretch, Follower]) -> Stretch:
    stretch, follower = start
    for shot in stretch[1:]:
        shot.faces = follower.step(shot.picture, shot.time)
    return stretch


def _carry(faces: Sequence[Face], shots: Sequence[Shot], max_faces: int, forwards: bool) -> None:
    """Follow `faces` into `shots`, each until it is lost or meets a face that is known there."""
    for shot in shots:
        strays = [face for face in faces if not face.is_among(shot.faces)]
        faces = [face for face in follow(shot.picture, strays) if not face.is_among(shot.faces)]
        if not faces:
            return
        earlier, later = (faces, shot.faces) if forwards else (shot.faces, faces)
        shot.faces = keep_largest(earlier, later, max_faces)
        faces = [face for face in faces if face.is_among(shot.faces)]
