"""The ICT head, with its animation shapes recomposed into FACS action units. Lengths are in centimetres."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mien.arrays import Floats, Integers
from training.paths import DATA


class Part(IntEnum):
    SKIN = 0
    MOUTH = 1  # socket, gums and tongue
    TEETH = 2
    EYE_SOCKET = 3
    EYEBALL = 4


# ICT's vertex ranges. The left eyeball comes first. The eyes' inner shells and the lashes are not drawn.
FACE_VERTICES = 9409
SKIN_VERTICES = 11248
EYEBALLS = (slice(21451, 22221), slice(23021, 23791))
_PARTS = [
    (slice(0, SKIN_VERTICES), Part.SKIN),
    (slice(SKIN_VERTICES, 13294), Part.MOUTH),
    (slice(13294, 14062), Part.EYE_SOCKET),
    (slice(14062, 17039), Part.MOUTH),
    (slice(17039, 21451), Part.TEETH),
    *((eyeball, Part.EYEBALL) for eyeball in EYEBALLS),
]
_VERTICES = EYEBALLS[1].stop

# Each action at its greatest strength, as a mix of ICT's shapes and of the `_PULLS` below.
_RECIPES = {
    "AU01": {"browInnerUp": 1.3, "innerBrowLift": 0.3},
    "AU02": {"browOuterUp": 1.15},
    "AU04": {"browDown": 0.9, "browKnit": 1.0, "browDrop": 0.36},
    "AU05": {"eyeWide": 1.55, "lowerLidLift": -0.8},
    "AU06": {
        "cheekRaiser": 0.6,
        "cheekSquint": 0.35,
        "eyeSquint": 0.3,
        "lowerLidLift": 0.4,
        "browDrop": 0.1,
        "eyeBlink": 0.08,
    },
    "AU07": {"eyeSquint": 0.8, "eyeBlink": 0.15, "lowerLidLift": 1.3},
    "AU09": {"noseSneer": 0.8, "mouthUpperUp": -0.3, "browDrop": 0.15},
    "AU10": {"mouthUpperUp": 0.8},
    "AU12": {"mouthSmile": 1.15, "mouthStretch": 0.3, "cornerDraw": -1.0},
    "AU14": {"mouthDimple": 1.0, "cornerDrop": 0.3, "cornerDraw": -1.8, "mouthPress": 0.3},
    "AU15": {"mouthFrown": 1.2, "cornerDrop": 0.4},
    "AU16": {"mouthLowerDown": 1.4},
    "AU17": {"mouthShrugLower": 0.7, "mouthShrugUpper": 0.35},
    "AU18": {"mouthPucker": 1.0},
    "AU20": {"mouthStretch": 1.1},
    "AU22": {"mouthFunnel": 0.9},
    "AU23": {"mouthRollLower": 0.3, "mouthRollUpper": 0.35, "mouthPucker": 0.15, "cornerDraw": 1.0},
    "AU24": {"mouthPress": 1.0, "mouthRollLower": 0.25, "mouthRollUpper": 0.25},
    "AU28": {"mouthRollLower": 0.9, "mouthRollUpper": 0.9, "jawOpen": 0.1, "mouthClose": 0.1},
    "AU43": {"eyeBlink": 1.0},
    "jaw": {"jawOpen": 1.0},
    # Movements that no reported action unit describes. A model must see them in order to ignore them.
    "teeth": {"mouthUpperUp": 0.7, "mouthLowerDown": 0.7},  # as a smile parts the lips
    "lips_hold": {"mouthClose": 1.0},
    "cheek_puff": {"cheekPuff": 1.0},
    "jaw_thrust": {"jawForward": 1.0},
    "to_left": {"jawLeft": 0.6, "mouthLeft": 0.5},
    "to_right": {"jawRight": 0.6, "mouthRight": 0.5},
    "lids_up": {"eyeLookUp": 1.0},
    "lids_down": {"eyeLookDown": 1.0},
}
ACTIONS = tuple(_RECIPES)

# What ICT has no shape for, on the left side: the centre of a patch of skin, its radii, and its displacement.
_PULLS = {
    "innerBrowLift": ((1.3, 6.0, 10.7), (1.4, 1.3, 2.0), (0.0, 1.0, 0.0)),
    "browDrop": ((3.2, 6.1, 10.0), (2.0, 1.1, 2.0), (0.0, -1.0, 0.1)),
    "browKnit": ((1.6, 5.9, 10.7), (1.5, 1.1, 2.0), (-0.3, -0.3, 0.1)),
    "lowerLidLift": ((3.2, 2.8, 9.4), (1.0, 0.45, 1.0), (0.0, 0.17, 0.03)),
    "cornerDrop": ((2.6, -3.6, 10.2), (1.0, 1.2, 1.5), (0.0, -0.6, 0.0)),
    "cornerDraw": ((2.5, -3.5, 10.2), (1.2, 1.2, 1.5), (-0.25, 0.0, 0.1)),
}


@dataclass(frozen=True)
class Head:
    """An average head and the ways it varies. +x is the subject's left, +y up, +z out of the face."""

    vertices: Floats  # (v, 3)
    triangles: Integers  # (t, 3)
    parts: Integers  # (v,): a Part, or -1 where no triangle uses the vertex
    landmarks: Integers  # (68,) vertices, in iBUG order
    identities: Floats  # (100, v, 3), for N(0, 1) weights
    actions: Floats  # (len(ACTIONS), 2, v, 3), for the left and the right side

    def person(self, weights: Floats) -> Floats:
        """Return the neutral vertices for weights of the first identity modes."""
        return self.vertices + np.tensordot(weights.astype(np.float32), self.identities[: len(weights)], 1)

    def displacement(self, strengths: Floats) -> Floats:
        """Return (..., v, 3) movement for (..., len(ACTIONS), 2) strengths from 0 to 1."""
        return np.tensordot(strengths.astype(np.float32), self.actions, 2)


@cache
def load_head() -> Head:
    """Return the ICT head."""
    with np.load(DATA / "ict" / "ict_facekit.npz") as ict:
        vertices, triangles = ict["neutral"][:_VERTICES], ict["triangles_all"]
        shapes = dict(zip(ict["expression_names"], ict["expression"][:, :_VERTICES], strict=True))
        landmarks, identities = ict["landmarks68"], np.ascontiguousarray(ict["identity"][:, :_VERTICES])
    parts = np.full(_VERTICES, -1, np.int8)
    for span, part in _PARTS:
        parts[span] = part
    triangles = triangles[np.isin(triangles, np.flatnonzero(parts >= 0)).all(axis=1)]
    soft = np.isin(parts, [Part.SKIN, Part.EYE_SOCKET]) | (np.arange(_VERTICES) < 13294)
    left = 1 / (1 + np.exp(-vertices[:, :1] / 0.5))

    def sides(name: str) -> Floats:
        if name in _PULLS:
            centre, radii, pull = map(np.array, _PULLS[name])
            flips = np.array([[1, 1, 1], [-1, 1, 1]])[:, None]
            reach = np.exp(-0.5 * (((vertices * flips - centre) / radii) ** 2).sum(axis=-1)) * soft
            return reach[..., None] * pull * flips
        if name in shapes:
            return np.stack([shapes[name] * left, shapes[name] * (1 - left)])
        return np.stack([shapes[f"{name}_L"], shapes[f"{name}_R"]])

    actions = [sum(share * sides(name) for name, share in recipe.items()) for recipe in _RECIPES.values()]
    return Head(vertices, triangles, parts, landmarks, identities, np.array(actions, np.float32))


def lip_gap(vertices: Floats) -> float:
    """Return how far the lips are parted."""
    heights = vertices[load_head().landmarks[61:68], 1]
    return float((heights[:3] - heights[:3:-1]).mean())


def rotation(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike = 0.0) -> Floats:
    """Return the matrices of poses in the table's convention, for points in the head's axes."""
    angles = np.stack(np.broadcast_arrays(yaw, np.negative(pitch), roll), axis=-1)
    return Rotation.from_euler("yxz", angles, degrees=True).as_matrix().astype(np.float32)
