"""The neutral, speech, blinks and ids in clips, with default settings: `python -m benchmarks.clips`.

All the real clips here guided the design. The rendered people were never trained on.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import binary_closing
from sklearn.metrics import roc_auc_score

import mien
from benchmarks import cuts
from mien.arrays import Flags, Floats, Pixels
from mien.faces.facs import EXPRESSIONS
from mien.io.video.writing import write_video
from mien.table.schema import SPEAKING
from training.expressions import Act, emotion
from training.paths import CACHE, DATA
from training.people import someone
from training.skins import skins
from training.studio import Flaws, Scene, photograph

SEED = 2_000_003
FPS = 25
HELD_CLIPS, HELD_FRAMES = 48, 60
EYE_CLIPS, EYE_FRAMES = 36, 150

# The frame of each blink, model-labelled from contact sheets of every frame's right eye.
# fmt: off
BLINKS = {
    "bbaf2n": [43, 51], "brbk7n": [21], "lrwp9a": [38], "address1": [131, 169],
    "address2": [12, 28, 36, 58, 82, 99, 112, 131, 152, 180, 210, 226],
    "address3": [
        15, 27, 52, 91, 100, 143, 187, 236, 275, 306, 322, 342, 391, 411, 430, 498, 521, 541, 574, 598, 657,
        704, 729, 745, 779, 809, 834, 859, 924, 1006, 1083, 1118, 1171, 1283, 1311, 1338, 1371, 1389, 1425,
        1453, 1497,
    ],
}
# fmt: on


def show(measure: str, figure: float, count: str) -> None:
    print(f"  {measure:<68}{figure:.3f}  {count}", flush=True)


def speech() -> None:
    table = mien.analyze(DATA / "speech")
    table["name"] = [Path(source).stem for source in table.source]
    sentences, episodes = table[table.source.str.endswith(".mpg")], mien.events(table)
    print("speech/, real clips")
    show(
        "sentences: frames read as neutral", (sentences.expression == "neutral").mean(), f"n={len(sentences)}"
    )
    show("all clips: frames read as neutral", (table.expression == "neutral").mean(), f"n={len(table)}")
    by_shape = mien.analyze(DATA / "speech", model="shape")
    is_neutral = by_shape.expression == "neutral"
    show(
        "sentences, --model shape: frames read as neutral",
        is_neutral[sentences.index].mean(),
        f"n={len(sentences)}",
    )
    show("all clips, --model shape: frames read as neutral", is_neutral.mean(), f"n={len(table)}")
    show("all clips: emotion episodes", (episodes.kind == "expression").sum(), f"in {len(table) / FPS:.0f} s")

    heard = [rows.assign(heard=_heard(source, rows.time)) for source, rows in table.groupby("source")]
    heard = pd.concat(heard).dropna(subset=["heard", "speaking"])
    for name, rows in [
        ("all clips with sound", heard),
        ("sentences", heard[heard.source.str.endswith(".mpg")]),
    ]:
        auc = roc_auc_score(rows.heard.astype(bool), rows.speaking)
        show(f"speaking against loudness, {name}: AUC", auc, f"n={len(rows)}")

    found = episodes[episodes.kind == "blink"]
    hits = [
        [frame for frame in BLINKS.get(name, []) if row.onset_frame - 1 <= frame <= row.offset_frame + 1][:1]
        for name, row in zip((Path(source).stem for source in found.source), found.itertuples(), strict=True)
    ]
    right = len({(source, *hit) for source, hit in zip(found.source, hits, strict=True) if hit})
    total = sum(map(len, BLINKS.values()))
    show("blinks: recall", right / total, f"n={total}")
    show("blinks: precision", right / len(found), f"n={len(found)}")


def _heard(path: str, times: pd.Series) -> Flags | None:
    """Return which frames are loud, or lie in a pause of under half a second."""
    with av.open(path) as container:
        if not container.streams.audio:
            return None
        resampler = av.AudioResampler("flt", "mono", 8000)
        parts = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    sound = np.concatenate([part.to_ndarray()[0] for part in parts])
    sound = np.pad(sound, (0, 8000))
    loudness = np.array([sound[round(8000 * time) :][: 8000 // FPS].std() for time in times])
    quiet, loud = np.percentile(loudness, [10, 95])
    return binary_closing(np.pad(loudness > quiet + 0.12 * (loud - quiet), FPS), np.ones(12))[FPS:-FPS]


def signs() -> None:
    folder = DATA / "buhmap"
    table = mien.analyze(manifest=folder / "labels.csv").query("status == 'ok'")
    resting = table.query("label == 'neutral'")
    print("buhmap/, real silent clips in the 68-point layout")
    worst = (resting.expression == "neutral").groupby(resting.subject).mean().min()
    show("by subject: the worst person's neutral takes read as neutral", worst, "8 people")
    show("frames flagged as speech", (table.speaking >= SPEAKING).mean(), f"n={len(table)}")

    # Each excerpt is the half second in which AU02, against the subject's neutral, stays highest.
    excerpts = []
    for source, rows in table.query("label == 'head-up'").groupby("source"):
        held = rows.AU02.rolling(15).min()
        if held.max() >= 1:
            end = rows.time[held.idxmax()]
            excerpts.append((folder / source, max(end - 0.48, 0), end + 0.01))
    manifest = pd.DataFrame(excerpts, columns=["path", "start", "end"])
    for name, baseline in [("", None), (", against the population", "population")]:
        kept = mien.analyze(manifest=manifest, baseline=baseline).groupby("recording").AU02.median() >= 1
        show(f"half-second excerpts: held brow raises kept{name}", kept.mean(), f"n={len(kept)}")


def held_emotions() -> None:
    labels = [EXPRESSIONS[1 + number % 6] for number in range(HELD_CLIPS)]
    paths = [_clip(f"held-{n}", lambda n=n: _holding(n, labels[n])) for n in range(HELD_CLIPS)]
    manifest = pd.DataFrame({"path": paths, "label": labels})
    print("Synthetic: unseen people who hold an emotion and talk")
    variants = {
        "": {},
        ", against the population": {"baseline": "population"},
        ", --model shape": {"model": "shape"},
    }
    for name, options in variants.items():
        table = mien.analyze(manifest=manifest, **options)
        show(f"frames right{name}", (table.expression == table.label).mean(), f"{HELD_CLIPS} clips")


def _holding(number: int, label: str) -> Iterator[Pixels]:
    rng = np.random.default_rng([SEED, number])
    person, scene = someone(rng, skins("dev")), Scene.random(rng)
    flaws, held = Flaws.random(rng, poor_share=0, cover_share=0), emotion(rng, label, rng.uniform(0.7, 1))
    times = np.arange(HELD_FRAMES) / FPS

    def wandering(step: float) -> Floats:
        knots = np.arange(0, times[-1] + 2 * step, step)
        return np.interp(times, knots, rng.random(len(knots)))

    jaw = 0.25 * wandering(0.25) * np.sin(np.pi * rng.uniform(3, 5) * times) ** 2
    lips = {action: 0.35 * wandering(0.15) ** 3 for action in ("AU16", "AU18", "AU22")}
    level, centre = 1 - 0.2 * wandering(0.8), rng.normal(0, (10, 5, 2))
    poses = centre + np.column_stack([(wandering(0.7) - 0.5) * reach for reach in (20, 10, 6)])
    for frame in range(HELD_FRAMES):
        talk = Act.of(jaw=jaw[frame], **{action: strength[frame] for action, strength in lips.items()})
        act = Act((level[frame] * held.strengths + talk.strengths).clip(0, 1).astype(np.float32))
        yield flaws.spoil(photograph(person, act, poses[frame], scene)[0], rng)


def false_blinks() -> None:
    table = mien.analyze([_clip(f"eyes-{n}", lambda n=n: _not_blinking(n)) for n in range(EYE_CLIPS)])
    minutes = table.AU45.notna().sum() / FPS / 60
    print("Synthetic: turned, lowered and narrowed eyes, with camera noise")
    show(
        "false blinks a minute",
        (mien.events(table).kind == "blink").sum() / minutes,
        f"in {minutes:.1f} minutes",
    )


def _not_blinking(number: int) -> Iterator[Pixels]:
    rng = np.random.default_rng([SEED, 1, number])
    pose, act = [
        ((rng.choice([-1, 1]) * rng.uniform(35, 55), 0, 0), Act.of()),
        ((0, rng.uniform(-30, -10), 0), Act.of(gaze=(0, -30), lids_down=rng.uniform(0.5, 0.8))),
        ((0, 0, 0), Act.of(AU07=rng.uniform(0.6, 1), AU06=rng.uniform(0.3, 1), AU43=rng.uniform(0, 0.4))),
    ][number % 3]
    picture = photograph(someone(rng, skins("dev")), act, pose + rng.normal(0, 5, 3), Scene.random(rng))[0]
    side, noise = 2 * rng.integers(70, 136), rng.uniform(2, 7)
    picture = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    for frame in range(EYE_FRAMES):
        shift = np.float32([[1, 0, 2 * np.sin(frame / 7)], [0, 1, 2 * np.cos(frame / 9)]])
        moved = cv2.warpAffine(picture, shift, (side, side), borderMode=cv2.BORDER_REPLICATE)
        yield (moved + noise * rng.standard_normal(moved.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _clip(name: str, pictures: Callable[[], Iterator[Pixels]]) -> Path:
    path = CACHE / "benchmarks" / "clips" / f"{name}.mp4"
    if not path.exists():
        write_video(path, ((frame / FPS, rgb) for frame, rgb in enumerate(pictures())), FPS, crf=16)
    return path


if __name__ == "__main__":
    for part in (speech, signs, held_emotions, false_blinks, cuts.main):
        part()
