"""The mesh's first layers, in Numba.

They are wide and have few channels, so LiteRT spends most of its time there, moving each operator's result
through memory. Here a block's five operators run together, a row at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, Integers, Pixels
from mien.detect.lanes import LANES, add, larger, load, multiply_add, rectify, spread, store
from mien.detect.network import Graph
from mien.jit import inlined, kernel

SIDE = 192  # pixels, of the crop that the mesh reads

# Operators, by their numbers in the file.
_STEM = 2, 4  # a convolution and its ReLU
_BLOCKS = (7, 10, 13), (16, 19, 22), (25, 29, 33), (36, 39, 42), (45, 48, 51)  # depthwise, pointwise, ReLU
_ATTENDED = 3  # the block whose source the heads sample
_CACHE_LINE = 16  # float32s
_ROW = 96 * 16  # float32s in a row of any map: channels double where the side halves


class _Mixing(NamedTuple):
    """A convolution across channels, and a parametric ReLU."""

    step: int  # in the input, from one pixel to the next
    taps: Integers  # where a pixel's inputs lie, from its first
    weights: Floats  # a row for each tap, then the bias, then the slopes


class _Block(NamedTuple):
    """`target = ReLU(source + pointwise(depthwise(source)))`, with `source` pooled if `target` is smaller."""

    source: Floats  # (side + 2, side + 2, channels), with a border of zeros
    depthwise: Floats  # (10, channels): nine taps, then the bias
    pointwise: _Mixing
    target: Floats  # where it can be, `source` itself, which then stays in the processor's cache


class EarlyLayers:
    """Call it on a crop for the map that the heads sample and the one that LiteRT carries on from."""

    def __init__(self, graph: Graph) -> None:
        kernel_, bias, slopes = graph.weights(*_STEM)
        taps = np.ravel(np.arange(3)[:, None] * _ROW + np.arange(9))  # three rows of three RGB pixels
        self._stem = _Mixing(6, taps, _stack(kernel_.reshape(len(bias), -1).T / 255, bias, slopes))
        source, blocks = _map(len(bias)), []
        for number, operators in enumerate(_BLOCKS):
            depthwise, depthwise_bias, pointwise, bias, slopes = graph.weights(*operators)
            inputs, outputs = len(depthwise_bias), len(bias)
            target = source if inputs == outputs and number != _ATTENDED else _map(outputs)
            mixing = _Mixing(
                inputs, np.arange(inputs), _stack(pointwise.reshape(outputs, -1).T, bias, slopes)
            )
            blocks.append(_Block(source, _stack(depthwise, depthwise_bias), mixing, target))
            source = target
        self._blocks, self._rows = tuple(blocks), _zeros(3, _ROW)

    def __call__(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Return both maps with their borders. They last until the next call."""
        _run(pixels.reshape(SIDE, 3 * SIDE), self._stem, self._blocks, self._rows)
        return self._blocks[_ATTENDED].source, self._blocks[-1].target


def _zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(math.prod(shape) + _CACHE_LINE, np.float32)
    skip = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[skip : skip + math.prod(shape)].reshape(shape)


def _map(channels: int) -> Floats:
    return _zeros(_ROW // channels + 2, _ROW // channels + 2, channels)


def _stack(*parts: Floats) -> Floats:
    rows = [part.reshape(-1, part.shape[-1]) for part in parts]
    return np.concatenate(rows, out=_zeros(sum(map(len, rows)), rows[0].shape[1]))


@kernel
def _run(pixels: Pixels, stem: _Mixing, blocks: tuple[_Block, ...], rows: Floats) -> None:
    for y in range(SIDE // 2):
        for row in range(3):
            line, filled = pixels[min(2 * y + row, SIDE - 1)], 3 * SIDE if 2 * y + row < SIDE else 0
            for i in range(filled):
                rows[row, i] = line[i]
            rows[row, filled : 3 * SIDE + 3] = 0
        _clear(blocks[0].source, y)
        _mix(rows[0], stem, blocks[0].source, y)
    for number in range(len(blocks)):
        source, depthwise, pointwise, target = blocks[number]
        side = len(target) - 2
        for y in range(side + 1):  # a row is replaced only once the next has read it
            if y < side:
                _filter(source, y, side, depthwise, rows[y % 2])
            if y > 0:
                if source is not target:
                    _clear(target, y - 1)
                    _pool(source, target, y - 1)
                _mix(rows[1 - y % 2], pointwise, target, y - 1)


@inlined
def _at(features: Floats, y: int, x: int) -> int:
    return int(((y + 1) * features.shape[1] + x + 1) * features.shape[2])


@inlined
def _clear(features: Floats, y: int) -> None:
    zeros = load(features, 0)  # from the border
    for at in range(_at(features, y, 0), _at(features, y, 0) + _ROW, LANES):
        store(features, at, zeros)


@inlined
def _pool(source: Floats, target: Floats, y: int) -> None:
    """Fill a row of `target` with the largest of the pixels of `source` that each pixel covers."""
    stride = (len(source) - 2) // (len(target) - 2)
    right, down = (stride - 1) * source.shape[2], (stride - 1) * source.shape[1] * source.shape[2]
    for c in range(0, source.shape[2], LANES):
        for x in range(len(target) - 2):
            at = _at(source, y * stride, x * stride) + c
            upper = larger(load(source, at), load(source, at + right))
            lower = larger(load(source, at + down), load(source, at + down + right))
            store(target, _at(target, y, x) + c, larger(upper, lower))


@inlined
def _filter(source: Floats, y: int, side: int, weights: Floats, out: Floats) -> None:
    """Fill `out` with a row of the 3×3 depthwise convolution. A stride of 2 pads the far edges only."""
    stride, n = (len(source) - 2) // side, source.shape[2]
    for c in range(0, n, LANES):
        above = load(weights, c), load(weights, n + c), load(weights, 2 * n + c)
        level = load(weights, 3 * n + c), load(weights, 4 * n + c), load(weights, 5 * n + c)
        below = load(weights, 6 * n + c), load(weights, 7 * n + c), load(weights, 8 * n + c)
        bias = load(weights, 9 * n + c)
        for x in range(side):
            at, total = _at(source, (y + 1) * stride - 2, (x + 1) * stride - 2) + c, bias
            for row in range(3):
                left, middle, right = (above, level, below)[row]
                total = multiply_add(load(source, at), left, total)
                total = multiply_add(load(source, at + n), middle, total)
                total = multiply_add(load(source, at + 2 * n), right, total)
                at += source.shape[1] * n
            store(out, x * n + c, total)


@inlined
def _mix(row: Floats, mixing: _Mixing, target: Floats, y: int) -> None:
    """Add the mixed `row` to a row of `target` and rectify it. Eight sums at once fill the pipeline."""
    step, taps, weights = mixing
    n = target.shape[2]
    for x in range(0, len(target) - 2, 8):
        for c in range(0, n, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(weights, len(taps) * n + c)
            for k in range(len(taps)):
                weight, at = load(weights, k * n + c), x * step + taps[k]
                s0 = multiply_add(spread(row, at), weight, s0)
                s1 = multiply_add(spread(row, at + step), weight, s1)
                s2 = multiply_add(spread(row, at + 2 * step), weight, s2)
                s3 = multiply_add(spread(row, at + 3 * step), weight, s3)
                s4 = multiply_add(spread(row, at + 4 * step), weight, s4)
                s5 = multiply_add(spread(row, at + 5 * step), weight, s5)
                s6 = multiply_add(spread(row, at + 6 * step), weight, s6)
                s7 = multiply_add(spread(row, at + 7 * step), weight, s7)
            slopes = load(weights, (len(taps) + 1) * n + c)
            for pixel in range(8):
                at, total = _at(target, y, x + pixel) + c, (s0, s1, s2, s3, s4, s5, s6, s7)[pixel]
                store(target, at, rectify(add(load(target, at), total), slopes))
