"""Random facial actions, drawn from what FACS studies report for each emotion.

The forms follow Ekman and Friesen's prototypes and their major variants. Each action of a form has a
chance of taking part, and a range of strengths at full intensity, where 1 is the most a face can do.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mien.arrays import Floats
from mien.faces.facs import ACTION_UNITS, MAX_INTENSITY, SIDED_UNITS
from training.head import ACTIONS

Form = Mapping[str, tuple[float, float, float]]  # action: chance, least strength, greatest strength

# fmt: off
_SMILING_EYES: Form = {"AU06": (0.8, 0.2, 0.9), "AU07": (0.4, 0.1, 0.5), "AU01": (0.1, 0.1, 0.4), "AU02": (0.12, 0.1, 0.4)}
_SAD_BROW: Form = {"AU01": (0.9, 0.3, 0.9), "AU04": (0.9, 0.2, 0.7), "AU07": (0.3, 0.1, 0.5), "AU43": (0.4, 0.05, 0.35)}
_SAD_MOUTH: Form = {"AU15": (1, 0.3, 1), "AU17": (0.8, 0.2, 0.85), "AU24": (0.15, 0.1, 0.4), "AU18": (0.1, 0.1, 0.3)}
_FEAR_BROW: Form = {"AU01": (0.95, 0.35, 1), "AU02": (0.5, 0.15, 0.6), "AU04": (0.85, 0.2, 0.7), "AU05": (0.75, 0.25, 1), "AU07": (0.25, 0.1, 0.4)}
_FEAR_MOUTH: Form = {"AU20": (1, 0.35, 1), "AU16": (0.85, 0.15, 0.7), "jaw": (0.75, 0.03, 0.22), "AU10": (0.3, 0.1, 0.35), "AU15": (0.3, 0.1, 0.5), "AU12": (0.2, 0.05, 0.2)}
_ANGRY_BROW: Form = {"AU04": (0.97, 0.45, 1), "AU07": (0.7, 0.25, 0.9), "AU05": (0.3, 0.15, 0.6), "AU02": (0.1, 0.1, 0.4), "AU06": (0.15, 0.1, 0.4), "AU09": (0.15, 0.05, 0.25)}
_DISGUSTED_EYES: Form = {"AU04": (0.8, 0.25, 0.9), "AU07": (0.75, 0.3, 1), "AU06": (0.6, 0.2, 0.8), "AU43": (0.2, 0.05, 0.3)}
_RAISED_BROW: Form = {"AU01": (0.97, 0.4, 1), "AU02": (0.97, 0.4, 1), "AU05": (0.8, 0.25, 1)}

# Each emotion's forms, with their shares.
_FORMS: Mapping[str, list[tuple[float, Form]]] = {
    "neutral": [(1, {})],
    "happiness": [
        (0.3, {**_SMILING_EYES, "AU12": (1, 0.3, 0.85), "AU14": (0.3, 0.1, 0.4), "AU24": (0.2, 0.1, 0.4)}),
        (0.5, {**_SMILING_EYES, "AU12": (1, 0.45, 1), "teeth": (1, 0.3, 1), "jaw": (0.6, 0.01, 0.12), "AU10": (0.2, 0.1, 0.3), "AU20": (0.2, 0.05, 0.3)}),
        (0.2, {**_SMILING_EYES, "AU12": (1, 0.6, 1), "teeth": (1, 0.4, 1), "jaw": (1, 0.12, 0.5), "AU10": (0.2, 0.1, 0.3)}),
    ],
    "sadness": [
        (0.44, {**_SAD_BROW, **_SAD_MOUTH}),
        (0.15, {**_SAD_MOUTH, "AU01": (0.4, 0.1, 0.4), "AU43": (0.5, 0.05, 0.35)}),
        (0.1, {**_SAD_MOUTH, "AU15": (1, 0.5, 1), "AU04": (1, 0.2, 0.5), "AU01": (0.7, 0.15, 0.4), "AU06": (0.4, 0.1, 0.5)}),
        (0.17, {**_SAD_BROW, "AU01": (1, 0.35, 0.85), "AU04": (1, 0.3, 0.7), "AU43": (0.7, 0.1, 0.5), "AU15": (0.7, 0.1, 0.35), "AU17": (0.4, 0.1, 0.3)}),
        (0.14, {**_SAD_BROW, "AU06": (0.9, 0.3, 0.9), "AU07": (1, 0.4, 1), "AU43": (0.85, 0.2, 0.8), "AU15": (1, 0.3, 1), "AU20": (0.75, 0.2, 0.8), "AU17": (0.5, 0.2, 0.6), "AU10": (0.4, 0.1, 0.5), "AU12": (0.3, 0.1, 0.35), "jaw": (0.7, 0.03, 0.35)}),
    ],
    "fear": [
        (0.5, {**_FEAR_BROW, **_FEAR_MOUTH}),
        (0.25, {**_FEAR_BROW, "AU04": (1, 0.35, 0.8), "AU05": (1, 0.4, 1), "jaw": (0.8, 0.04, 0.3), "AU16": (0.4, 0.1, 0.5), "AU20": (0.6, 0.1, 0.4), "AU15": (0.3, 0.1, 0.4)}),
        (0.13, {**_FEAR_MOUTH, "AU05": (0.8, 0.3, 1), "AU04": (0.6, 0.2, 0.5), "AU01": (0.6, 0.15, 0.5)}),
        (0.12, {**_FEAR_BROW, **_FEAR_MOUTH, "AU05": (1, 0.5, 1), "jaw": (1, 0.25, 0.7)}),
    ],
    "anger": [
        (0.52, {**_ANGRY_BROW, "AU23": (0.75, 0.3, 1), "AU24": (0.75, 0.3, 1), "AU17": (0.75, 0.15, 0.75), "AU14": (0.12, 0.1, 0.4), "AU15": (0.2, 0.1, 0.35), "AU18": (0.2, 0.1, 0.35), "AU28": (0.1, 0.1, 0.4)}),
        (0.16, {**_ANGRY_BROW, "AU04": (1, 0.55, 1), "AU23": (0.5, 0.1, 0.4), "jaw_thrust": (0.2, 0.1, 0.5)}),
        (0.16, {**_ANGRY_BROW, "AU05": (0.6, 0.2, 0.7), "AU10": (0.9, 0.2, 0.7), "AU16": (1, 0.3, 0.9), "AU22": (0.5, 0.1, 0.5), "AU23": (0.4, 0.2, 0.6), "AU20": (0.5, 0.1, 0.6), "jaw": (0.6, 0.02, 0.2)}),
        (0.16, {**_ANGRY_BROW, "AU04": (0.9, 0.3, 1), "AU09": (0.6, 0.1, 0.7), "AU10": (0.9, 0.2, 0.8), "AU16": (0.7, 0.2, 0.7), "AU20": (0.6, 0.1, 0.6), "AU22": (0.3, 0.1, 0.4), "jaw": (1, 0.3, 1)}),
    ],
    "disgust": [
        (0.45, {**_DISGUSTED_EYES, "AU09": (1, 0.45, 1), "AU17": (0.8, 0.2, 0.8), "AU10": (0.35, 0.1, 0.5), "AU15": (0.35, 0.1, 0.6), "AU24": (0.2, 0.1, 0.5)}),
        (0.35, {**_DISGUSTED_EYES, "AU09": (1, 0.4, 1), "AU10": (0.9, 0.25, 0.9), "AU16": (0.6, 0.15, 0.7), "jaw": (0.7, 0.02, 0.3), "AU15": (0.5, 0.1, 0.7), "AU20": (0.45, 0.1, 0.6), "AU17": (0.3, 0.1, 0.5)}),
        (0.2, {**_DISGUSTED_EYES, "AU10": (1, 0.5, 1), "AU09": (0.6, 0.1, 0.4), "AU17": (0.55, 0.2, 0.8), "AU15": (0.5, 0.15, 0.7), "jaw": (0.3, 0.02, 0.15)}),
    ],
    "surprise": [
        (0.45, {**_RAISED_BROW, "jaw": (1, 0.12, 0.45), "AU22": (0.25, 0.1, 0.35), "AU18": (0.25, 0.1, 0.4), "AU12": (0.12, 0.05, 0.25)}),
        (0.37, {**_RAISED_BROW, "jaw": (1, 0.45, 0.95), "AU18": (0.35, 0.1, 0.4), "AU16": (0.2, 0.1, 0.4), "AU12": (0.12, 0.05, 0.3)}),
        (0.1, {**_RAISED_BROW, "AU01": (1, 0.6, 1), "AU02": (1, 0.6, 1), "jaw": (0.7, 0.02, 0.12)}),
        (0.08, {"AU05": (1, 0.4, 1), "AU01": (0.6, 0.1, 0.4), "AU02": (0.6, 0.1, 0.4), "jaw": (1, 0.25, 0.7), "AU18": (0.3, 0.1, 0.4)}),
    ],
}
_SPEECH: Form = {"jaw": (0.9, 0.02, 0.22), "AU16": (0.4, 0.05, 0.35), "AU10": (0.25, 0.05, 0.2), "AU18": (0.25, 0.1, 0.45), "AU22": (0.25, 0.1, 0.4)}
# fmt: on

_LIDS = ("lids_up", "lids_down")
_FREE = [action for action in ACTIONS if action not in (*_LIDS, "lips_hold", "teeth")]
_ONE_SIDED = sorted({name[:4] for name in SIDED_UNITS} | {"AU10", "cheek_puff"})
_WHOLE = ("jaw", "lips_hold", "jaw_thrust", "to_left", "to_right", *_LIDS)  # never lopsided
_ROW = {action: row for row, action in enumerate(ACTIONS)}


@dataclass(frozen=True)
class Act:
    """What a face is doing."""

    strengths: Floats  # (len(ACTIONS), 2), left and right
    gaze: tuple[float, float] = (0.0, 0.0)  # yaw and pitch in the head, degrees

    @classmethod
    def of(cls, gaze: tuple[float, float] = (0.0, 0.0), **actions: float | tuple[float, float]) -> "Act":
        """Return the act with the named actions, as in `Act.of(AU12=0.6, AU02=(0.8, 0))`."""
        strengths = np.zeros((len(ACTIONS), 2), np.float32)
        for action, strength in actions.items():
            strengths[_ROW[action]] = strength
        return cls(strengths, gaze)


def emotion(rng: np.random.Generator, name: str, intensity: float = 1.0) -> Act:
    """Return one of the forms of an emotion, a little lopsided, at an `intensity` from 0 to 1."""
    shares, forms = zip(*_FORMS[name], strict=True)
    return _lopsided(rng, _draw(rng, forms[rng.choice(len(forms), p=shares)]) * intensity)


def free_actions(rng: np.random.Generator) -> Act:
    """Return a few unrelated actions, so that a model cannot infer one action unit from another."""
    chosen = rng.choice(_FREE, rng.choice([1, 2, 3, 4, 5], p=[0.25, 0.25, 0.2, 0.2, 0.1]), replace=False)
    act = _lopsided(rng, _draw(rng, dict.fromkeys(chosen, (1, 0.15, 1))))
    for action in _ONE_SIDED:
        if rng.random() < 0.35:
            act.strengths[_ROW[action], rng.integers(2)] *= rng.uniform(0, 0.3)
    act.strengths[_ROW["teeth"]] = act.strengths[_ROW["AU12"]] * max(rng.uniform(-1, 1), 0)
    if rng.random() < 0.3:
        act.strengths[_ROW["jaw"]] = max(act.strengths[_ROW["jaw"], 0], rng.uniform(0, 0.4))
        act.strengths[_ROW["lips_hold"]] = min(act.strengths[_ROW["jaw"], 0], 0.3) * (rng.random() < 0.2)
    return act


def lone_action(rng: np.random.Generator) -> Act:
    """Return one clear action, most often on one side only, such as a wink or a smirk."""
    strength = rng.uniform(0.5, 1)
    if rng.random() < 0.3:
        return Act.of(**{rng.choice(_FREE): strength})
    action = rng.choice([*_ONE_SIDED, "AU43", "AU43"])
    return Act.of(**{action: tuple(rng.permutation([strength, 0]))})


def enliven(rng: np.random.Generator, act: Act, speech: float = 0.08, blink: float = 0.05) -> Act:
    """Add what live faces do besides: gaze, slight tension and, with the given chances, speech and a blink."""
    strengths = act.strengths.copy()
    slight = rng.exponential(0.03, len(ACTIONS)).clip(0, 0.12) * (rng.random(len(ACTIONS)) < 0.2)
    slight[[_ROW["jaw"], _ROW["lips_hold"]]] *= (0.3, 0)
    strengths += slight[:, None]
    if rng.random() < speech:
        strengths += _draw(rng, _SPEECH)[:, None]
    if rng.random() < blink:
        strengths[_ROW["AU43"]] = min(rng.uniform(0.4, 1.3), 1)
    yaw, pitch = (rng.normal(0, (16, 10)) if rng.random() < 0.5 else rng.normal(0, 3, 2)).clip(-35, 35)
    # The lids follow the eyes, and closing lids override whatever else holds them.
    strengths[[_ROW[lids] for lids in _LIDS]] = np.clip([[pitch / 45], [-pitch / 50]], 0, 1)
    for action in ("AU05", *_LIDS):
        strengths[_ROW[action]] *= 1 - strengths[_ROW["AU43"]].clip(0, 1)
    return Act(strengths.clip(0, 1), (float(yaw), float(pitch)))


def intensities(strengths: Floats, lip_gap: Floats) -> Floats:
    """Return the table's AU columns for (n, len(ACTIONS), 2) strengths and the lips' parting in cm."""
    sides = {action: strengths[:, row] * MAX_INTENSITY for action, row in _ROW.items()}
    # FACS scores a one-sided action by the side that acts.
    units = {action: both.max(axis=1) for action, both in sides.items()}
    jaw = strengths[:, _ROW["jaw"], 0]
    units["AU25"] = np.interp(lip_gap, [0.03, 0.17, 0.8, 2.5], [0, 1, 2.8, 5])
    units["AU26"] = np.interp(jaw, [0, 0.09, 0.55], [0, 1, 5])
    units["AU27"] = np.interp(jaw, [0.25, 0.45, 1], [0, 1, 5])
    units["AU43"] = units["AU45"] = sides["AU43"].min(axis=1)  # one closed eye is a wink
    sided = [sides[name[:4]][:, int(name.endswith("right"))] for name in SIDED_UNITS]
    return np.column_stack([*(units[name] for name in ACTION_UNITS), *sided]).astype(np.float32)


def _draw(rng: np.random.Generator, form: Form) -> Floats:
    strengths = np.zeros(len(ACTIONS), np.float32)
    for action, (chance, least, greatest) in form.items():
        strengths[_ROW[action]] = rng.uniform(least, greatest) * (rng.random() < chance)
    return strengths


def _lopsided(rng: np.random.Generator, strengths: Floats) -> Act:
    lean = rng.normal(0, 0.07) + rng.normal(0, rng.choice([0.04, 0.18], p=[0.7, 0.3]), len(ACTIONS))
    lean[[_ROW[action] for action in (*_WHOLE, "AU43")]] = 0
    return Act((strengths[:, None] * (1 + np.outer(lean, [1, -1]))).clip(0, 1).astype(np.float32))
