"""Whether a cut to another person gives a new id, and whether one person keeps theirs.

python -m benchmarks.cuts [--split train]

The films are made from London Set photos, with a slight sway and noise, so the cuts are the hardest kind: the
same place, pose, backdrop and light. The thresholds were chosen on the training people and on the real clips.
"""

import argparse
import csv
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from mien.detect import observe_video
from mien.faces import Observations
from mien.io.photo import read_photo
from mien.io.video.reading import frame_rate, read_frames
from mien.io.video.writing import write_video
from training.paths import DATA

RATES = (5, 10, 15, 30)  # frames a second
SHOT = 1.4  # seconds
SIDE = 270  # pixels
ORDERS = 4  # of the people, at each rate
LIGHTS = (
    np.linspace(0.35, 1.1, SIDE)[:, None],
    (1, 0.8, 0.55),
    0.45,
    1.3,
)  # from one side, warm, dim, bright


def photo(person, view="neutral_front"):
    rgb = read_photo(DATA / "london" / "photos" / f"{person}_{view}.jpg")
    return cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def ids_in(frames, fps):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "film.mp4")
        write_video(path, ((number / fps, rgb) for number, rgb in enumerate(frames)), fps, preset="ultrafast")
        return Observations.join(list(observe_video(path, max_faces=1))).faces


def ids_by_shot(pictures, fps):
    """Film each picture for a shot, and return the id in the middle of each."""
    length, rng = round(SHOT * fps), np.random.default_rng(0)
    noise = rng.normal(0, 2, (5, SIDE, SIDE, 1)).astype(np.float32)

    def frames():
        for number in range(length * len(pictures)):
            sway = cv2.getRotationMatrix2D((SIDE / 2, SIDE), 1.5 * np.sin(2 * number / fps), 1)
            rgb = cv2.warpAffine(
                pictures[number // length], sway, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE
            )
            yield (rgb + noise[number % len(noise)]).clip(0, 255).astype(np.uint8)

    return ids_in(frames(), fps)[length // 2 :: length].tolist()


def count_cuts(split="dev"):
    """Return, for each kind of event and frame rate, how many were right and how many there were."""
    with (DATA / "london" / "labels.csv").open() as file:
        people = sorted({row["subject"] for row in csv.DictReader(file) if row["split"] == split})
    rng, right, total = np.random.default_rng(0), Counter(), Counter()

    def note(event, fps, is_right):
        right[event, fps] += bool(is_right)
        total[event, fps] += 1

    for fps in RATES:
        for _ in range(ORDERS):
            ids = ids_by_shot([photo(person) for person in rng.permutation(people)], fps)
            for shot in range(1, len(ids)):
                note("a cut changes the id", fps, 0 <= ids[shot] != ids[shot - 1])
                note("a cut gives an id that nobody had", fps, ids[shot] not in [-1, *ids[:shot]])
    for fps, (number, person) in itertools.product((5, 15), enumerate(people)):
        rest = photo(person)
        changes = {
            "a smile in one frame keeps the id": photo(person, "smiling_front"),
            "a switch of light keeps the id": (rest * LIGHTS[number % 4]).clip(0, 255).astype(np.uint8),
        }
        if fps == 5:  # at higher rates no head turns that far in a frame, so it is a cut to another camera
            side = ("left", "right")[number % 2]
            changes["a turn of 40° in one frame keeps the id"] = photo(person, f"neutral_{side}_3quarter")
        for event, changed in changes.items():
            note(event, fps, ids_by_shot([rest, changed], fps) == [0, 0])
    wall = [np.full((SIDE, SIDE, 3), 215, np.uint8)] * 2
    for _ in range(ORDERS):
        for one, other in itertools.pairwise(rng.permutation(people)):
            ids = ids_by_shot([photo(one), *wall, photo(other)], 5)
            note("after an absence, another person has a new id", 5, ids[0] != ids[-1] >= 0)
    for person in people:
        ids = ids_by_shot([photo(person), *wall, photo(person, "smiling_front")], 5)
        note("after an absence, the same person smiling has their id", 5, ids[0] == ids[-1] == 0)
    clips = [DATA / "media" / "talking.mp4", *sorted(DATA.glob("speech/*.mp*")), *DATA.glob("signing/*.mkv")]
    for clip, fps in itertools.product(clips, (5, 12)):
        step = round(frame_rate(clip) / fps)
        frames = (frame.picture.rgb() for frame in read_frames(clip, end=20) if frame.number % step == 0)
        note("a real clip of one person has one id", fps, ids_in(frames, frame_rate(clip) / step).max() == 0)
    return {key: (right[key], count) for key, count in total.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "train"], default="dev")
    for (event, fps), (right, total) in sorted(count_cuts(parser.parse_args().split).items()):
        print(f"{event}, at {fps} frames/s: {right} of {total} ({right / total:.3f})")


if __name__ == "__main__":
    main()
