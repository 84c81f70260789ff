"""The sample clip: the average face turns while it changes expression."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from training.expressions import Act
from training.people import everyone
from training.skins import skins
from training.studio import Scene, photograph

SECONDS = 12
RATE = 25  # frames a second
SIDE = 360  # pixels

# What the face does, and when it starts, peaks, starts to fade and is gone, in seconds.
SCRIPT = [
    (Act.of(AU43=1), (0.9, 1.0, 1.08, 1.2)),
    (Act.of(AU12=0.75, AU06=0.5, teeth=0.6, jaw=0.05), (3.0, 3.4, 4.8, 5.2)),
    (Act.of(AU01=0.9, AU02=0.9, AU05=0.6, jaw=0.45), (5.8, 6.1, 7.2, 7.6)),
    (Act.of(AU43=1), (7.9, 8.0, 8.08, 8.2)),
    (Act.of(AU04=0.9, AU07=0.5, AU23=0.7, AU24=0.6, AU17=0.3), (8.6, 9.0, 10.4, 10.8)),
]


def pose_at(time: float) -> np.ndarray:
    """Return the yaw, pitch and roll of the head, in degrees."""
    return np.array([40, 10, 3]) * np.sin(2 * np.pi * time / np.array([6, 4, 12]))


def draw_demo(path: Path) -> None:
    person, scene = everyone(skins()), Scene.plain(2 * SIDE)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"crf": "23", "threads": "1"}, width=SIDE, height=SIDE)
        for frame in range(SECONDS * RATE):
            time = frame / RATE
            strengths = sum(act.strengths * np.interp(time, times, [0, 1, 1, 0]) for act, times in SCRIPT)
            picture = photograph(person, Act(strengths.astype(np.float32)), pose_at(time), scene)[0]
            image = av.VideoFrame.from_ndarray(
                cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            )
            image.pts, image.time_base = frame, Fraction(1, RATE)
            container.mux(stream.encode(image))
        container.mux(stream.encode())
