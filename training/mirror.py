"""Networks that treat left and right alike by construction, so a mirrored face gives a mirrored reading."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from mien.arrays import Floats


def flips(signs: Sequence[float] | Floats) -> Tensor:
    """Return the reflection of numbers that each keep or change their sign in a mirror."""
    return torch.diag(torch.tensor(np.asarray(signs), dtype=torch.float32))


def swaps(size: int) -> Tensor:
    """Return the reflection of hidden units that come in left and right pairs."""
    return torch.eye(size).roll(size // 2, 0)


class MirrorLinear(nn.Module):
    """An affine map that commutes with the reflections (signed permutations) of its input and output."""

    def __init__(self, before: Tensor, after: Tensor, gain: float = 2.0) -> None:
        super().__init__()
        before = torch.block_diag(before, torch.ones(1, 1))
        self.rows, self.columns = before.abs().argmax(1), after.abs().argmax(1)
        self.signs = torch.outer(before.sum(1), after.sum(1))
        self.free = nn.Parameter(torch.randn(len(before), len(after)) * gain / len(before) ** 0.5)

    def weights(self) -> Tensor:
        """Return the weights, with the biases in the last row."""
        return (
            self.free + self.free.index_select(0, self.rows).index_select(1, self.columns) * self.signs
        ) / 2

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weights()
        return torch.addmm(weights[-1], x, weights[:-1])


class MirrorNetwork(nn.Module):
    """The trainable twin of `mien.learn.network.Network`."""

    def __init__(
        self,
        before: Tensor,
        widths: Sequence[int],
        after: Tensor,
        dropout: float = 0.0,
        shortcut: float = 0.1,
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        hidden = [before, *map(swaps, widths)]
        self.layers = nn.ModuleList(
            [*(MirrorLinear(a, b, 1.4) for a, b in pairwise(hidden)), MirrorLinear(hidden[-1], after, 0.3)]
        )
        self.shortcut = MirrorLinear(before, after, shortcut)

    def forward(self, x: Tensor) -> Tensor:
        hidden = x
        for layer in self.layers[:-1]:
            hidden = self.dropout(layer(hidden).relu())
        return self.layers[-1](hidden).float() + self.shortcut(x).float()

    def arrays(self, name: str, scale: Floats | float = 1.0) -> dict[str, Floats]:
        """Return the weights as a model file holds them, with the outputs multiplied by `scale`."""
        named = {
            **{f"{name}.{i}": layer for i, layer in enumerate(self.layers)},
            f"{name}.shortcut": self.shortcut,
        }
        arrays = {key: layer.weights().detach().numpy() for key, layer in named.items()}
        for key in list(arrays)[-2:]:
            arrays[key] *= scale
        return arrays
