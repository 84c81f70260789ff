"""Running a plan's steps. A convolution works a band of rows at a time, to stay in the nearest cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mien.arrays import Floats, Pixels
from mien.detect.network.lanes import (
    LANES,
    add,
    between,
    larger,
    load,
    multiply_add,
    rectify,
    registers,
    repeat,
    store,
)
from mien.detect.network.plan import (
    BAND,
    DEPTHWISE,
    ENLARGE,
    POINTWISE,
    POOL,
    STEM,
    TILE,
    WINDOW,
    ZEROS,
    Step,
    Steps,
)
from mien.jit import inlined, kernel

_BAND_PIXELS = 32  # at least, so that a weight which is fetched gets used
_ROOMY = LANES == 16  # AVX-512 has registers for sixteen sums; other processors for eight


@kernel
def run(steps: Steps, weights: Floats, memory: Floats, pixels: Pixels, black: float) -> None:
    """Run `steps`. A stem reads the contiguous RGB `pixels`, as levels from `black` to 1.

    Call this from Python. A kernel that called it would hold a copy, which takes a second to compile.
    """
    for step in steps:
        if step.kind == POOL:
            _pool(step, memory)
            continue
        if step.kind == ENLARGE:
            _enlarge(step, memory)
            continue
        # Fill one band of scratch with the next rows' inputs, then mix the other band into the target.
        side, height = step.side, 1
        while height < side and (height * side % TILE or height * side < _BAND_PIXELS):
            height += 1
        bands = -(-side // height)
        for band in range(bands + 1):  # a band is replaced only once the next has read its last row
            filling, filled = BAND * (1 + band % 2), BAND * (2 - band % 2)
            for y in range(band * height, min((band + 1) * height, side)):
                if step.kind == STEM:
                    _read_pixels(step, y, pixels, black, memory, filling)
                elif step.kind == DEPTHWISE:
                    _filter(step, y, weights, memory, filling + y % height * side * step.source_width)
                elif step.kind == WINDOW:
                    _gather(step, y, memory, filling + y % height * side * step.run)
            first, stop = (band - 1) * height * side, min(band * height, side) * side
            inputs = step.source + first * step.source_width if step.kind == POINTWISE else filled
            channel = np.intp(0)  # for a plain 0, Numba would compile each mixer a second time
            while band > 0 and channel < step.width:
                if _ROOMY and step.width - channel >= 4 * LANES:
                    channel += _mix_four(step, first, stop, channel, inputs, weights, memory)
                elif step.width - channel >= 2 * LANES:
                    channel += _mix_two(step, first, stop, channel, inputs, weights, memory)
                else:
                    channel += _mix_one(step, first, stop, channel, inputs, weights, memory)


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


@inlined
def _line(step: Step) -> int:
    """Return the numbers from one row of a stem's inputs to the next: a row of pixels, and zeros."""
    return 3 * step.source_side + 2 * LANES


@inlined
def _read_pixels(step: Step, y: int, pixels: Pixels, black: float, memory: Floats, out: int) -> None:
    """Put the rows that a stem reads for its row `y` at `out`, as levels from `black` to 1."""
    gain, shift, zero, length = repeat((1 - black) / 255), repeat(black), repeat(0), 3 * step.source_side
    for row in range(step.rows):
        line, at = out + row * _line(step), 2 * y + row - step.margin
        store(memory, line, zero)
        line, inside = line + 3 * step.margin, 0 <= at < step.source_side
        for i in range(0, length, LANES):
            levels = multiply_add(load(pixels, at * length + i), gain, shift) if inside else zero
            store(memory, line + i, levels)
        store(memory, line + length, zero)


@inlined
def _filter(step: Step, y: int, weights: Floats, memory: Floats, out: int) -> None:
    """Put a row of the depthwise convolution at `out`.

    A column of three pixels is loaded once, and added to the sum of each window that it lies in.
    """
    n, side, halves = step.source_width, step.side, step.side < step.source_side
    top, second = (2 * y if halves else y) - step.margin, 1 - step.margin
    rows = _row(step, top), _row(step, top + 1), _row(step, top + 2)
    for c in range(0, n, LANES):
        at = step.filters + 10 * c
        lines = at, at + 3 * LANES, at + 6 * LANES
        left, middle = _column(weights, lines, np.intp(0)), _column(weights, lines, np.intp(LANES))
        right, bias = _column(weights, lines, np.intp(2 * LANES)), load(weights, at + 9 * LANES)
        column = _column(memory, rows, c)
        begun = bias if halves and step.margin else _weigh(column, left, bias)
        if halves:
            for x in range(side):
                at = 2 * x + second
                total, begun = _weigh(_column(memory, rows, at * n + c), middle, begun), bias
                if at + 1 < 2 * side:
                    column = _column(memory, rows, (at + 1) * n + c)
                    total, begun = _weigh(column, right, total), _weigh(column, left, bias)
                store(memory, out + x * n + c, total)
        else:
            total = _weigh(column, middle, bias)
            for x in range(side - 1):
                column = _column(memory, rows, (x + 1) * n + c)
                store(memory, out + x * n + c, _weigh(column, right, total))
                total, begun = _weigh(column, middle, begun), _weigh(column, left, bias)
            store(memory, out + (side - 1) * n + c, total)


@inlined
def _gather(step: Step, y: int, memory: Floats, out: int) -> None:
    """Put the windows of a row of pixels at `out`, one after another.

    A source of one channel is copied a whole vector at a time too, and the next copy overwrites the excess.
    """
    n, stride, source_side = step.source_width, step.source_side // step.side, step.source_side
    size, zero = stride + 2, repeat(0)
    for x in range(step.side):
        left = stride * x - 1
        start, stop = n * (left < 0), n * (min(left + size, source_side) - left)
        for row in range(size):
            source = _row(step, stride * y + row - 1) + left * n
            for i in range(0, start, LANES):
                store(memory, out + i, zero)
            for i in range(start, stop, LANES):
                store(memory, out + i, load(memory, source + i))
            for i in range(stop, size * n, LANES):
                store(memory, out + i, zero)
            out += size * n


@inlined
def _row(step: Step, y: int) -> int:
    return step.source + y * step.source_side * step.source_width if 0 <= y < step.source_side else ZEROS


@inlined
def _column(values: Floats, rows: tuple[int, int, int], at: int | np.intp) -> Any:
    return load(values, rows[0] + at), load(values, rows[1] + at), load(values, rows[2] + at)


@inlined
def _weigh(column: Any, taps: Any, total: Any) -> Any:
    total = multiply_add(column[0], taps[0], total)
    return multiply_add(column[2], taps[2], multiply_add(column[1], taps[1], total))


def _mixer(pixels: int, vectors: int) -> Callable[..., int]:
    """Return a function that mixes so many vectors of channels, and returns how many channels that is.

    It keeps the sums of several `pixels` in registers, so that each weight that it loads serves them all.
    """
    room = pixels * vectors * LANES

    @inlined
    def mix(
        step: Step, first: int, stop: int, channel: int, inputs: int, weights: Floats, memory: Floats
    ) -> int:
        # Read once, since the compiler must assume that any store could change the step.
        rows, run, line, width, target = step.rows, step.run, _line(step), step.width, step.target
        residual, residual_width = step.residual, step.residual_width
        pitch = run if step.kind == WINDOW else step.source_width * (2 if step.kind == STEM else 1)
        taps, block = step.mixers + channel * (rows * run + 2), (rows * run + 2) * LANES
        bias, sums = taps + block - 2 * LANES, registers(room)
        for pixel in range(first, stop, pixels):
            for v in range(vectors):
                c = channel + v * LANES
                at, skip = residual + pixel * residual_width + c, residual_width
                if c >= residual_width:
                    at, skip = ZEROS, 0
                for p in range(pixels):
                    total = add(load(weights, bias + v * block), load(memory, at + p * skip))
                    store(sums, (p * vectors + v) * LANES, total)
            tap = taps
            for row in range(rows):
                start = inputs + (pixel - first) * pitch + row * line
                for at in range(start, start + run):
                    for p in range(pixels):
                        level = repeat(memory[np.uintp(at + p * pitch)])  # unsigned, so not tested for < 0
                        for v in range(vectors):
                            place, weight = (p * vectors + v) * LANES, load(weights, tap + v * block)
                            store(sums, place, multiply_add(level, weight, load(sums, place)))
                    tap += LANES
            for v in range(vectors):
                slopes = load(weights, bias + v * block + LANES)
                for p in range(pixels):
                    at = target + (pixel + p) * width + channel + v * LANES
                    store(memory, at, rectify(load(sums, (p * vectors + v) * LANES), slopes))
        return vectors * LANES

    return mix


_mix_one, _mix_two, _mix_four = _mixer(8, 1), _mixer(8 if _ROOMY else 4, 2), _mixer(4, 4)
