"""Renders of people whom no model was trained on: new heads, in the skins of the London `dev` people."""

import cv2
import numpy as np

from mien.faces.facs import EXPRESSIONS
from training.cache import Arrays, cached, stack
from training.expressions import Act, emotion, enliven
from training.people import someone
from training.renders import record
from training.skins import skins
from training.studio import Flaws, Scene

PEOPLE = 150
SEED = 1_000_003
# Each view's yaw and pitch in degrees, whose signs alternate from person to person.
VIEWS = {"frontal": (0, 0), "yaw 30°": (30, 0), "yaw 45°": (45, 0), "yaw 55°": (55, 0), "pitch 25°": (0, 25)}


def unseen_renders() -> Arrays:
    """Return records shaped (PEOPLE, VIEWS, EXPRESSIONS), and each person's frontal `neutral` landmarks.

    A person makes the same posed expressions (70% to 100% of full intensity) at every view. Each picture
    has a light and a camera of its own, and is sharp and uncovered, as in a laboratory.
    """

    def make() -> Arrays:
        cv2.setNumThreads(1)
        rng, sources = np.random.default_rng(SEED), skins("dev")
        records, neutrals = [], []
        for number in range(PEOPLE):
            person, sign = someone(rng, sources), (-1) ** number

            def shoot(act: Act, yaw: float, pitch: float, person=person) -> Arrays:
                pose = np.array([yaw, pitch, 0]) + rng.normal(0, 2, 3)
                return record(rng, person, act, pose, Scene.random(rng), Flaws.random(rng, 0, 0))

            neutrals.append(shoot(Act.of(), 0, 0)["landmarks"])
            acts = [enliven(rng, emotion(rng, name, rng.uniform(0.7, 1)), 0, 0) for name in EXPRESSIONS]
            records += [shoot(act, sign * yaw, sign * pitch) for yaw, pitch in VIEWS.values() for act in acts]
        shape = (PEOPLE, len(VIEWS), len(EXPRESSIONS))
        arrays = {name: array.reshape(*shape, *array.shape[1:]) for name, array in stack(records).items()}
        return arrays | {"neutral": np.array(neutrals)}

    return cached("benchmarks/unseen-renders", make)
