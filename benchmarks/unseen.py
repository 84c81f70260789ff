"""Renders of people whom no model was trained on: new heads, in the skins of the London `dev` people."""

import numpy as np

from mien.arrays import Floats
from mien.faces.facs import EXPRESSIONS
from training.cache import Arrays, cached, stack
from training.expressions import Act, emotion, enliven, free_actions
from training.people import Person, someone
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
        rng, sources = np.random.default_rng(SEED), skins("dev")
        records, neutrals = [], []
        for number in range(PEOPLE):
            person, sign = someone(rng, sources), (-1) ** number
            neutrals.append(_shoot(rng, person, Act.of(), np.zeros(3))["landmarks"])
            acts = [enliven(rng, emotion(rng, name, rng.uniform(0.7, 1)), 0, 0) for name in EXPRESSIONS]
            poses = [sign * np.array([*view, 0]) for view in VIEWS.values()]
            records += [_shoot(rng, person, act, pose) for pose in poses for act in acts]
        shape = (PEOPLE, len(VIEWS), len(EXPRESSIONS))
        arrays = {name: array.reshape(*shape, *array.shape[1:]) for name, array in stack(records).items()}
        return arrays | {"neutral": np.array(neutrals)}

    return cached("benchmarks/unseen-renders", make)


def unseen_actions() -> Arrays:
    """Return records shaped (PEOPLE, 9): a frontal neutral, then unrelated actions at any pose within 45°."""

    def make() -> Arrays:
        rng, sources = np.random.default_rng(SEED + 1), skins("dev")
        sittings = []
        for _ in range(PEOPLE):
            person = someone(rng, sources)
            shots = [(Act.of(), np.zeros(3))]
            shots += [
                (enliven(rng, free_actions(rng)), rng.uniform(-1, 1, 3) * (45, 20, 10)) for _ in range(8)
            ]
            sittings.append(stack([_shoot(rng, person, act, pose) for act, pose in shots]))
        return stack(sittings)

    return cached("benchmarks/unseen-actions", make)


def _shoot(rng: np.random.Generator, person: Person, act: Act, pose: Floats) -> Arrays:
    pose = pose + rng.normal(0, 2, 3)
    return record(rng, person, act, pose, Scene.random(rng), Flaws.random(rng, poor_share=0, cover_share=0))
