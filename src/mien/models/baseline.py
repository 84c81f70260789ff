"""Finding a person's neutral face in a recording of them."""

from collections.abc import Callable

import numpy as np

from mien.arrays import Floats
from mien.faces.facs import EXPRESSIONS

Reader = Callable[[Floats, Floats | None], tuple[Floats, Floats, Floats]]


def resting_code(codes: Floats, read: Reader) -> Floats | None:
    """Return the code of the face at rest among `codes`, or None if it is never seen at rest."""
    if len(codes) < 5:
        return None
    probabilities, units, _ = read(codes, None)
    calmest = np.argsort(np.linalg.norm(units, axis=1), kind="stable")[: max(2, len(codes) // 10)]
    if probabilities[calmest, EXPRESSIONS.index("happiness")].mean() > 0.5:
        return None
    return np.asarray(codes[calmest].mean(axis=0))
