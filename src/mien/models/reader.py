"""What the shipped models' reader networks take and give, be they for landmarks or for scans."""

import numpy as np

from mien.arrays import Floats
from mien.faces.facs import EXPRESSIONS, GAZE, POSE, UNITS

COLUMNS = (*POSE, *GAZE, *(f"p_{label}" for label in EXPRESSIONS), *UNITS)


def reader_inputs(codes: Floats, neutrals: Floats | None) -> Floats:
    """Return the network's inputs: each code, its change from the neutral, and whether that is known."""
    known = neutrals is not None
    changes = np.zeros_like(codes) if neutrals is None else codes - neutrals
    return np.concatenate([codes, changes, np.full((len(codes), 1), known, np.float32)], axis=1)


# SciPy has both of these, but loading it would slow the start of every analysis.
def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def sigmoid(logits: Floats) -> Floats:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
