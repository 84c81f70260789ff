"""Following faces from frame to frame, and searching for new ones no more often than is needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mien.detect.crop import Picture
from mien.detect.face import FOLLOWED, Face, Standard, settle
from mien.detect.search import Search, Window

SEARCH_PERIOD = 1.0  # seconds between searches while faces are in view
_EMPTY_SEARCH_PERIOD = 0.1  # and while none is
_PIXELS_A_TILE = 700_000  # of the frame, for each tile that one search takes: a small part of decoding's cost


def follow(picture: Picture, faces: Sequence[Face], standard: Standard = FOLLOWED) -> list[Face]:
    """Return those `faces` of a neighbouring frame that are in this one too, each once."""
    followed: list[Face] = []
    for face in faces:
        found = settle(picture, face.crop, standard)
        if found is not None and not found.is_among(followed):
            followed.append(found)
    return followed


@dataclass
class Follower:
    """The faces of the latest frame of a video."""

    max_faces: int
    faces: Sequence[Face] = ()
    searches: int = 0
    searched_at: float = -math.inf  # seconds

    def step(self, picture: Picture, time: float) -> Sequence[Face]:
        """Move on to the next frame. A `time` that is unknown (NaN) or goes back brings on a search."""
        faces = follow(picture, self.faces)
        period = SEARCH_PERIOD if faces else _EMPTY_SEARCH_PERIOD
        lost_one, self.faces = len(faces) < len(self.faces), faces
        if lost_one or not 0 <= time - self.searched_at < period:
            self.search(picture, time)
        return self.faces

    def search(self, picture: Picture, time: float) -> None:
        """Search all of the first frame. Of later ones, search the whole view and a few windows in turn."""
        search = Search(picture, self.max_faces, self.faces)
        if not self.searches:
            search.everywhere()
        else:
            search.look(search.plan.whole)
            if search.saw_nothing:
                search.look(self._in_turn(search.plan.last_resort, 1))
            search.look(self._in_turn(search.plan.tiles, math.prod(picture.shape[:2]) // _PIXELS_A_TILE or 1))
        self.faces, self.searches, self.searched_at = search.faces, self.searches + 1, time

    def _in_turn(self, windows: Sequence[Window], count: int) -> list[Window]:
        first = self.searches * count
        return [windows[(first + k) % len(windows)] for k in range(min(count, len(windows)))]
