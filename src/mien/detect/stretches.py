"""Tracking one video on many cores, with the same result on any number of them.

Tracking is a chain, since each frame's crop comes from the frame before. So the video is cut into short
stretches, at places that depend on the video alone, and each passes through three steps:

1. In order: a scout finds the faces of the stretch's first frame, from those of the last stretch's first.
2. On any thread: those faces are followed through the stretch.
3. In order: a face that is on only one side of a cut is followed across it, forwards or backwards.
   That mends what the scout missed, and finds the very frame in which a face came into view.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from queue import SimpleQueue

from mien.detect.crop import Picture
from mien.detect.face import RESUMED, Face
from mien.detect.following import SEARCH_PERIOD, Follower, follow
from mien.detect.search import keep_largest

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
    for stretch in _followed(iter(shots), max_faces, min(threads, _MOST_THREADS)):
        if before:
            _carry(before[-1].faces, stretch, max_faces, forwards=True)
            _carry(stretch[0].faces, before[::-1], max_faces, forwards=False)
            yield before
        before = stretch
    if before:
        yield before


def _numbered(shots: Iterator[Shot]) -> Iterator[tuple[int, Shot]]:
    """Yield each shot with the number of its stretch. The last is a stretch alone, so that it is scouted."""
    number, began, length, following = 0, math.nan, 0, next(shots, None)
    while shot := following:
        following = next(shots, None)
        most = min(max(_STRETCH_PIXELS // math.prod(shot.picture.shape[:2]), _FRAMES[0]), _FRAMES[1])
        late = length >= _FRAMES[0] and shot.time - began >= SEARCH_PERIOD
        if late or not 0 < length < most or not following:
            number, began, length = number + 1, shot.time, 0
        length += 1
        yield number, shot


def _followed(shots: Iterator[Shot], max_faces: int, threads: int) -> Iterator[Stretch]:
    """Yield each stretch with its faces. Its thread gets each shot at once, while that is in the cache."""
    scout, waiting = Follower(max_faces), deque[Future[Stretch]]()
    with ThreadPoolExecutor(threads) as pool:
        for _, numbered in groupby(_numbered(shots), itemgetter(0)):
            others = map(itemgetter(1), numbered)
            first = next(others)
            scout.faces = follow(first.picture, scout.faces, RESUMED)
            scout.search(first.picture, first.time)
            first.faces = scout.faces
            if threads == 1:
                yield _follow_through(first, others, replace(scout))
                continue
            decoded = SimpleQueue[Shot | None]()
            try:
                waiting.append(pool.submit(_follow_through, first, iter(decoded.get, None), replace(scout)))
                for shot in others:
                    decoded.put(shot)
            finally:
                decoded.put(None)
            while len(waiting) > threads or (waiting and waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _follow_through(first: Shot, others: Iterable[Shot], follower: Follower) -> Stretch:
    stretch = [first]
    for shot in others:
        shot.faces = follower.step(shot.picture, shot.time)
        stretch.append(shot)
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
