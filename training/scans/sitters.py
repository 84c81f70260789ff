"""Whole heads to put before the scanner: drawn from ICT, or made from the London portraits and coloured."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mien.arrays import Floats, Pixels
from mien.mesh.surface import Mesh
from training.cache import Arrays
from training.expressions import Act
from training.head import load_head
from training.people import someone, texels
from training.scans.chart import MM
from training.scans.people import heads


@dataclass(frozen=True)
class Sitter:
    _face: Callable[[Act], Floats]
    _texture: Pixels | None = None
    _bend: Floats | float = 0.0

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Sitter":
        person = heads().person(rng)
        return cls(lambda act: person.face(act.strengths))

    @classmethod
    def portrayed(cls, rng: np.random.Generator, portraits: Arrays) -> "Sitter":
        person, head = someone(rng, portraits), load_head()
        # These heads were bent to put ICT's landmarks under the detector's. What they all share of that bend
        # is a difference of convention and not of anatomy, so it is no part of the truth.
        bend = (
            head.person(portraits["weights"].mean(axis=0)) + portraits["detail"].mean(axis=0) - head.vertices
        )
        return cls(
            lambda act: MM * person.acting(act), np.ascontiguousarray(person.texture[..., :3]), MM * bend
        )

    def act(self, act: Act) -> tuple[Mesh, Floats]:
        """Return the head during `act`, in mm, and the places that its vertices truly stand for."""
        vertices, texture = self._face(act), self._texture
        paint = None if texture is None else (texels() + 0.5) / texture.shape[1::-1]
        return Mesh(vertices, load_head().triangles, paint, texture), vertices - self._bend
