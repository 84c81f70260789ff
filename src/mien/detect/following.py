"""Following faces from frame to frame, and searching for new ones no more often than is needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.detect.blaze import Candidate
from mien.detect.crop import Crop, Picture, sample
from mien.detect.face import FOLLOWED, Face, Standard, righted, settle
from mien.detect.search import Search, Window

SEARCH_PERIOD = 1.0  # seconds between searches while faces are in view
IDLE_SEARCH_PERIOD = 0.25  # while none is
EAGER_SEARCH_PERIOD = 0.1  # and when one has just been lost
_JUST_LOST = 2.0  # seconds
_TILES_A_SEARCH = 2
_GLANCE = 96  # pixels, the side of the thumbnail in which change is measured
_RESTLESSNESS = 0.5  # grey levels of change that a tile is given at each search, so that all get their turn


def follow(picture: Picture, faces: Sequence[Face], standard: Standard = FOLLOWED) -> list[Face]:
    """Return those `faces` of a neighbouring frame that are in this one too. Two that meet become one."""
    found = filter(None, (settle(picture, face.crop, standard) for face in faces))
    followed: list[Face] = []
    for face in sorted(found, key=lambda face: -face.confidence):
        if not face.is_among(followed):
            followed.append(face)
    return followed


@dataclass
class Follower:
    """The faces of the latest frame of a video. No field is changed in place, so a shallow copy is safe."""

    max_faces: int
    idle_period: float = IDLE_SEARCH_PERIOD  # seconds
    faces: Sequence[Face] = ()
    searches: int = 0
    searched_at: float = -math.inf  # seconds
    lost_at: float = -math.inf
    glance: Pixels | None = None  # at the last search
    changes: dict[Window, float] = field(default_factory=dict)  # of each tile, since it was searched
    doubted: dict[Candidate, float] = field(default_factory=dict)  # what proved to be no face, and when

    def step(self, picture: Picture, time: float) -> Sequence[Face]:
        """Move on to the next frame. A `time` that is unknown (NaN) or goes back brings on a search."""
        faces = follow(picture, self.faces)
        count, self.faces = len(self.faces), faces
        is_eager = len(faces) < count or time - self.lost_at < _JUST_LOST
        period = EAGER_SEARCH_PERIOD if is_eager else SEARCH_PERIOD if faces else self.idle_period
        if len(faces) < count or not 0 <= time - self.searched_at < period:
            self.search(picture, time, afresh=is_eager)
        if len(self.faces) != count:
            self.lost_at = time if len(self.faces) < count else -math.inf
        return self.faces

    def search(self, picture: Picture, time: float, afresh: bool = True) -> None:
        """Search all of the first frame. Of later ones, search the whole view and a few other windows.

        Unless `afresh`, what proved to be no face within the last second is not tried again.
        """
        doubted = {
            c: when for c, when in self.doubted.items() if not afresh and 0 <= time - when < SEARCH_PERIOD
        }
        search = Search(picture, self.max_faces, [righted(picture, face) for face in self.faces], doubted)
        plan = search.plan
        if self.searches:
            search.look(plan.whole)
            if search.saw_nothing:
                search.look([plan.last_resort[self.searches % len(plan.last_resort)]])
        else:
            search.everywhere()
        if tiles := list(filter(search.needs, plan.tiles)):
            search.look(self._most_changed(picture, plan.whole[0].crop, tiles))
        self.faces, self.searches, self.searched_at = search.faces, self.searches + 1, time
        self.doubted = doubted | dict.fromkeys(search.doubted, time)

    def _most_changed(self, picture: Picture, whole: Crop, tiles: Sequence[Window]) -> list[Window]:
        """Return the tiles where someone is most likely to have come in."""

        def cells(crop: Crop) -> tuple[slice, ...]:
            middles = np.array([[crop.y - whole.y], [crop.x - whole.x]]) + whole.size / 2
            edges = (middles + np.array([-0.5, 0.5]) * crop.size) * _GLANCE / whole.size
            return tuple(slice(max(round(low), 0), round(high)) for low, high in edges.tolist())

        before, self.glance = self.glance, sample(picture, whole, _GLANCE, black_border=True)
        change = cv2.absdiff(self.glance, self.glance if before is None else before)
        for face in self.faces:
            change[cells(face.crop)] = 0
        self.changes = {
            tile: self.changes.get(tile, 0) + cv2.mean(change[cells(tile.crop)])[1] + _RESTLESSNESS
            for tile in tiles
        }
        chosen = sorted(tiles, key=lambda tile: -self.changes[tile])[:_TILES_A_SEARCH]
        self.changes |= dict.fromkeys(chosen, 0)
        return chosen
