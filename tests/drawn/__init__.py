"""Faces that mien drew, so that tests of behaviour need no data.

Each is drawn the first time that a test asks for it, which does need the data, and is then committed.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from mien.io.outputs import whole_file
from mien.io.photo import read_photo

FOLDER = Path(__file__).parent
PEOPLE = range(1, 9)
SMILE = {"AU12": 0.7, "AU06": 0.4, "teeth": 0.4}


def render(pose=(0, 0, 0), **actions):
    """Return a picture of the average face, at a yaw, pitch and roll, doing something."""
    return read_photo(_kept(0, 400, pose, actions))


def photo(person, label="neutral", yaw=0):
    """Return the file of a 500×500 photo of one of the imaginary `PEOPLE`: neutral, or with happiness."""
    return _kept(person, 500, (yaw, 0, 0), {"neutral": {}, "happiness": SMILE}[label])


def portrait(person=1, height=200, label="neutral", yaw=0):
    """Return such a photo, cut to the head and scaled to `height` pixels."""
    head = read_photo(photo(person, label, yaw))[:, 50:450]
    return cv2.resize(head, (height * 4 // 5, height), interpolation=cv2.INTER_AREA)


def manifest():
    """Return a manifest of everyone's two photos."""
    rows = [(photo(person, label), person, label) for person in PEOPLE for label in ("neutral", "happiness")]
    return pd.DataFrame(rows, columns=["path", "subject", "label"])


def _kept(person, side, pose, actions):
    words = [(f"person{person}", ()), *([("pose", pose)] if any(pose) else []), *actions.items()]
    name = " ".join("_".join([word, *map("{:.2g}".format, np.ravel(values))]) for word, values in words)
    path = FOLDER / f"{name.replace(' ', '+')}.jpg"
    if not path.exists():
        with whole_file(path) as draft:
            cv2.imwrite(draft, _draw(person, side, pose, actions)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
    return path


def _draw(number, side, pose, actions):
    from training.expressions import Act
    from training.people import everyone, someone
    from training.skins import skins
    from training.studio import Scene, photograph

    sources = skins("dev")
    if number:  # three skins each, so that nobody is a real person
        chosen = np.s_[number - 1 : 3 * len(PEOPLE) : len(PEOPLE)]
        blend = {n: np.stack([sources[n][chosen].mean(axis=0)] * 3) for n in ("skin", "weights", "detail")}
        person = someone(np.random.default_rng(number), blend)
    else:
        person = everyone(sources)
    return photograph(person, Act.of(**actions), np.array(pose), Scene.plain(side))[0]
