"""Pictures and clips in which it is known who is where."""

import numpy as np

from mien.detect import Tracker, observe_video
from mien.faces import Observations
from mien.io.video.writing import write_video

FPS = 25


def scene(*placed, size=(360, 640)):
    """Return a plain wall with each `(picture, x, y)` centred there, the later ones in front."""
    wall = np.full((*size, 3), 215, np.uint8)
    for picture, x, y in placed:
        top, left = round(y) - picture.shape[0] // 2, round(x) - picture.shape[1] // 2
        part = picture[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
        wall[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]] = part
    return wall


def film(path, pictures):
    write_video(path, ((number / FPS, rgb) for number, rgb in enumerate(pictures)), FPS, preset="ultrafast")
    return path


def observed(path, **options):
    return Observations.join(list(observe_video(path, **options)))


def pushed(pictures, max_faces=None):
    tracker = Tracker(max_faces)
    return Observations.join([tracker.push(rgb, number / FPS) for number, rgb in enumerate(pictures)])


def centres(seen):
    return seen.boxes[:, :2] + seen.boxes[:, 2:] / 2
