"""How registration errs: measured on scans of heads whose truth is known, then imitated at no cost."""

from dataclasses import dataclass

import numpy as np

from mien.arrays import Floats
from mien.errors import InputError
from mien.scans.registration import register_mesh
from training.cache import Arrays, cached
from training.expressions import Act
from training.scans.people import some_act
from training.scans.scanner import Scanner
from training.scans.sitters import Sitter
from training.scans.templates import control_points
from training.skins import skins

_SITTERS, _ACTS = 110, 3  # each sitter is also scanned at rest
_RIDGE = 1.0


@dataclass(frozen=True)
class Errors:
    """The error of a fit is that of its person, plus a part that follows the act, plus that of the scan."""

    of_people: Floats  # (people, 3 n)
    per_action: Floats  # (2 * actions, 3 n)
    of_scans: Floats  # (scans, 3 n)

    @classmethod
    def measured(cls) -> "Errors":
        sittings = cached("scans/errors", _measure)
        strengths, errors = sittings["strengths"], sittings["errors"]
        acts = strengths[:, 1:].reshape(-1, strengths.shape[-1])
        changes = (errors[:, 1:] - errors[:, :1]).reshape(len(acts), -1)
        per_action = np.linalg.solve(acts.T @ acts + _RIDGE * np.eye(acts.shape[1]), acts.T @ changes)
        return cls(
            errors[:, 0], per_action.astype(np.float32), (changes - acts @ per_action).astype(np.float32)
        )

    def draw(self, rng: np.random.Generator, strengths: Floats) -> Floats:
        """Return (len(strengths), 3 n) errors for scans of one person."""
        usual = self.of_people.mean(axis=0)
        person = rng.uniform(0.3, 1.3) * usual + _blend(rng, self.of_people, 1, usual)
        return (
            person
            + rng.uniform(0.3, 1.3) * strengths @ self.per_action
            + _blend(rng, self.of_scans, len(strengths), 0) * rng.uniform(0.3, 0.9)
        )


def _blend(rng: np.random.Generator, rows: Floats, count: int, centre: Floats | float) -> Floats:
    chosen = rows[rng.integers(len(rows), size=(count, 3))] - centre
    return (rng.normal(0, 3**-0.5, (count, 3, 1)).astype(np.float32) * chosen).sum(axis=1)


def _measure() -> Arrays:
    rng, portraits = np.random.default_rng(2), skins()
    strengths, errors = [], []
    while len(errors) < _SITTERS:
        sitter = Sitter.portrayed(rng, portraits) if len(errors) % 2 else Sitter.drawn(rng)
        scanner = Scanner(
            rng.uniform(1.6, 4), rng.uniform(0, 0.25), rng.uniform(0, 2), rng.integers(3), posed=False
        )
        acts = [Act.of(), *(some_act(rng) for _ in range(_ACTS))]
        try:
            errors.append([_error(rng, sitter, act, scanner) for act in acts])
        except InputError as error:
            print(error)
            continue
        strengths.append([act.strengths.ravel() for act in acts])
    return {"strengths": np.array(strengths, np.float32), "errors": np.array(errors, np.float32)}


def _error(rng: np.random.Generator, sitter: Sitter, act: Act, scanner: Scanner) -> Floats:
    head, truth = sitter.act(act)
    fitted = register_mesh(scanner.scan(rng, head)[0], "a training scan")
    return (fitted.control_points - control_points("default", truth)).ravel()
