"""The shipped 3-D face model: it splits registered faces into who they are and what they do.

A face is its neutral plus, for each side of each action, a strength times a movement. The movements are
bilinear: they depend on the identity. A small network reads the strengths off the face.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from mien.arrays import Floats
from mien.faces.facs import EXPRESSIONS, MAX_INTENSITY, UNITS
from mien.io.archive import read_archive
from mien.learn.network import Network, affine
from mien.mesh.similarity import Similarity, fit_similarity
from mien.models.reader import reader_inputs, sigmoid, softmax
from mien.scans.template import SHIPPED, Template, load_template

_STILLNESS = 3.0  # mm of possible movement at which a control point counts half in alignment


@cache
def _steadiness(template: Template) -> Floats:
    return np.asarray(1 / (1 + (template.actions**2).sum(axis=(0, 1, 3)) / _STILLNESS**2))


def upright(control_points: Floats) -> Similarity:
    """Return the map that lays a face over the average one, by the parts that expressions move least."""
    template = load_template()
    return fit_similarity(control_points, template.control_points, _steadiness(template))


@dataclass(frozen=True)
class Reading:
    """What n faces are doing."""

    probabilities: Floats  # (n, len(EXPRESSIONS))
    units: Floats  # (n, len(UNITS)), from 0 to 5
    strengths: Floats  # (n, 2 * actions), from 0 to 1


@dataclass(frozen=True)
class FaceModel:
    """A face's code is its `upright` control points, less the average face's, in the orthonormal `basis`.

    `identity` and `likeness` are affine maps of a neutral code, with the biases in their last rows.
    """

    name: str
    basis: Floats  # (d, 3 n)
    identity: Floats  # (d + 1, j): to the identity vector of the bilinear model
    movements: Floats  # (2 * actions, d, j): for each action, from an identity vector to a change of code
    likeness: Floats  # (d + 1, l): to where one person's faces lie about 1 apart, and two people's further
    reader: Network

    @classmethod
    def of(cls, name: str, stored: Mapping[str, Floats]) -> Self:
        """Return the model with the `stored` arrays."""
        arrays = {key: array.astype(np.float32) for key, array in stored.items()}
        linear = {key: arrays[key] for key in ("basis", "identity", "movements", "likeness")}
        return cls(name, reader=Network.named("reader", arrays), **linear)

    def encode(self, faces: Floats) -> Floats:
        """Return the (n, d) codes of (n, control points, 3) faces in any pose and unit."""
        average = load_template().control_points
        codes = [self.basis @ (upright(face)(face) - average).ravel().astype(np.float32) for face in faces]
        return np.array(codes, np.float32).reshape(len(faces), len(self.basis))

    def read(self, codes: Floats, neutral: Floats | None = None) -> Reading:
        """Return what faces do, against the code of their `neutral` if that is known."""
        outputs = self.reader(reader_inputs(codes, neutral))
        logits, levels = np.split(outputs, [len(EXPRESSIONS)], axis=1)
        units, strengths = np.split(sigmoid(levels), [len(UNITS)], axis=1)
        return Reading(softmax(logits), MAX_INTENSITY * units, strengths)

    def movement(self, strengths: Floats, neutrals: Floats) -> Floats:
        """Return the changes of code that (n, 2 * actions) `strengths` make on these `neutrals`."""
        identities = affine(neutrals, self.identity)
        pairs = (strengths[:, :, None] * identities[:, None]).reshape(len(strengths), -1)
        return np.asarray(pairs @ self.movements.mT.reshape(pairs.shape[1], -1))

    def neutralise(self, codes: Floats) -> Floats:
        """Return the codes of the same faces at rest."""
        strengths, neutrals = self.read(codes).strengths, codes
        for _ in range(2):  # the identity is better judged once the expression is off
            neutrals = codes - self.movement(strengths, neutrals)
        return neutrals

    def signatures(self, codes: Floats) -> Floats:
        """Return vectors that lie close for one person, whatever the expression."""
        return affine(self.neutralise(codes), self.likeness)


@cache
def face_model() -> FaceModel:
    """Return the model that ships."""
    header, arrays = read_archive(SHIPPED / "scan-model.mien")
    return FaceModel.of(header["name"], arrays)
