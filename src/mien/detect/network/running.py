"""Running a network's steps."""

from typing import Any

from mien.arrays import Floats, Pixels
from mien.detect.network.convolution import convolve
from mien.detect.network.lanes import LANES, add, between, larger, load, store
from mien.detect.network.steps import ENLARGE, POOL, Step, Steps
from mien.jit import inlined, kernel


@kernel
def run(steps: Steps, weights: Floats, memory: Floats, pixels: Pixels, black: float) -> None:
    """Run `steps`. A stem reads the contiguous RGB `pixels`, as levels from `black` to 1."""
    for step in steps:
        if step.kind == POOL:
            _pool(step, memory)
        elif step.kind == ENLARGE:
            _enlarge(step, memory)
        else:
            convolve(step, weights, memory, pixels, black)


@inlined
def _pool(step: Step, memory: Floats) -> None:
    source, target, side, n = step.source, step.target, step.side, step.width
    down = 2 * side * n
    for y in range(side):
        for c in range(0, n, LANES):
            for x in range(side):
                at = source + 2 * (y * down + x * n) + c
                upper = larger(load(memory, at), load(memory, at + n))
                lower = larger(load(memory, at + down), load(memory, at + down + n))
                store(memory, target + (y * side + x) * n + c, larger(upper, lower))


@inlined
def _enlarge(step: Step, memory: Floats) -> None:
    last = step.source_side - 1.0
    for y in range(step.side):
        for x in range(step.side):
            u, v = min(max(x / 2 - 0.25, 0.0), last), min(max(y / 2 - 0.25, 0.0), last)
            for c in range(0, step.width, LANES):
                at = (y * step.side + x) * step.width + c
                levels = interpolate(memory, step.source + c, step.source_side, step.width, u, v)
                store(memory, step.target + at, add(load(memory, step.residual + at), levels))


@inlined
def interpolate(memory: Floats, origin: int, side: int, width: int, x: float, y: float) -> Any:
    """Return a vector of a map's channels at a point within it. The first pixel has them at `origin`."""
    row, column = min(int(y), side - 2), min(int(x), side - 2)
    upper = origin + (row * side + column) * width
    lower = upper + side * width
    return between(
        between(load(memory, upper), load(memory, upper + width), x - column),
        between(load(memory, lower), load(memory, lower + width), x - column),
        y - row,
    )
