"""Small trained networks, run so that a row's result is the same to the bit in any batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mien.arrays import Floats
from mien.jit import kernel


def affine(x: Floats, weights: Floats) -> Floats:
    """Return `x @ weights[:-1] + weights[-1]` in single precision.

    BLAS would round a row differently from one batch size to another.
    """
    if weights.dtype != np.float32 or weights.shape[:-1] != (x.shape[1] + 1,):
        raise ValueError(
            f"expected {x.shape[1] + 1} rows of float32 weights, got {weights.shape} {weights.dtype}."
        )
    result = np.empty((len(x), weights.shape[1]), np.float32)
    _affine(np.ascontiguousarray(x, np.float32), weights, result)
    return result


@dataclass(frozen=True)
class Network:
    """Rectified layers, with a linear shortcut from the input to the output. Each ends in a row of biases."""

    layers: tuple[Floats, ...]
    shortcut: Floats

    @classmethod
    def named(cls, name: str, arrays: Mapping[str, Floats]) -> Self:
        """Return the network stored as `<name>.0`, `<name>.1`, ... and `<name>.shortcut`."""
        depth = sum(key.startswith(f"{name}.") for key in arrays) - 1
        return cls(tuple(arrays[f"{name}.{i}"] for i in range(depth)), arrays[f"{name}.shortcut"])

    def __call__(self, x: Floats) -> Floats:
        hidden = x
        for weights in self.layers[:-1]:
            hidden = affine(hidden, weights)
            np.maximum(hidden, 0, out=hidden)
        return affine(hidden, self.layers[-1]) + affine(x, self.shortcut)


@kernel
def _affine(x: Floats, weights: Floats, result: Floats) -> None:
    inputs, outputs = x.shape[1], result.shape[1]
    active = np.empty(inputs, np.intp)
    for row in range(len(x)):
        values, sums = x[row], result[row]
        count = 0
        for i in range(inputs):  # a rectifier leaves most inputs at zero
            active[count] = i
            count += values[i] != 0
        for j in range(outputs):
            sums[j] = weights[inputs, j]
        for n in range(0, count - 3, 4):
            a, b, c, d = active[n], active[n + 1], active[n + 2], active[n + 3]
            xa, xb, xc, xd = values[a], values[b], values[c], values[d]
            wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
            for j in range(outputs):
                sums[j] += xa * wa[j] + xb * wb[j] + xc * wc[j] + xd * wd[j]
        for a in active[count - count % 4 : count]:
            xa, wa = values[a], weights[a]
            for j in range(outputs):
                sums[j] += xa * wa[j]
