"""What analysis asks of a model, be it a shipped one or one that a user trained."""

from dataclasses import dataclass
from typing import Protocol

from mien.arrays import Flags, Floats
from mien.faces import Layout


@dataclass(frozen=True)
class Scores:
    """A model's readings of n faces."""

    values: Floats  # (n, len(model.columns))
    in_range: Flags  # (n,); False where the face cannot be measured, and then its values mean nothing


class Model(Protocol):
    """Reads faces in two steps, so that a long recording is decoded once and its neutral found afterwards.

    `encode` turns landmarks into compact codes, which are all that analysis keeps. `score` reads them
    against a neutral. Both treat each row alone, unless the model `reads_clips`.
    """

    @property
    def name(self) -> str:
        """The name and version, for the table's `model` column."""

    @property
    def layout(self) -> Layout:
        """The layout that `encode` takes."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes. Each has a probability column `p_<label>`."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that `score` fills."""

    @property
    def reads_clips(self) -> bool:
        """Whether `score` needs all frames of one face at once, in order."""

    def encode(self, landmarks: Floats) -> Floats:
        """Return (n, d) float32 codes for (n, m, k) landmarks; NaN for a row that cannot be measured."""

    def given_neutral(self, codes: Floats) -> Floats:
        """Return one face's neutral from the finite codes of frames that the user says are neutral."""

    def estimate_neutral(self, codes: Floats) -> Floats | None:
        """Return one face's neutral from a sample of its finite codes, or None to use the population's."""

    def score(self, codes: Floats, neutral: Floats | None) -> Scores:
        """Read the finite `codes` of one face against its neutral, or against the population's if None."""
