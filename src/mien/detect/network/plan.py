"""Putting a network's layers in order, and finding places for their weights and their maps."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, Integers
from mien.detect.network.lanes import LANES, aligned
from mien.detect.network.layers import PICTURE, Layer, layer_for
from mien.detect.network.steps import DEPTHWISE, FIRST_MAP, TILE, Step, Steps
from mien.detect.network.tflite import Graph


class Map(NamedTuple):
    """Where a tensor lies in memory."""

    place: int
    side: int
    width: int
    channels: int

    @property
    def room(self) -> int:
        return _rounded(self.side**2, TILE) * self.width

    @property
    def places(self) -> Integers:
        """Of each channel of each pixel."""
        return self.place + self.width * np.arange(self.side**2)[:, None] + np.arange(self.channels)


class Plan(NamedTuple):
    """A network that is ready to run. Threads share it, each with a memory of its own."""

    stages: tuple[Steps, ...]
    weights: Floats
    maps: Mapping[int, Map]  # by tensor. Only those that were asked for outlast their stage
    size: int

    def new_memory(self) -> Floats:
        return aligned(self.size)


def make_plan(graph: Graph, *stages: Sequence[int], given: Sequence[int] = ()) -> Plan:
    """Return the plan that gives the tensors of each stage in turn, and runs nothing that they do not need.

    The caller fills the `given` tensors itself, before the stage that reads them.
    """
    layers: dict[int, Layer] = {}

    def include(tensors: Iterable[int | None]) -> int:
        for tensor in tensors:
            if not (tensor is None or tensor == PICTURE or tensor in given or tensor in layers):
                layer = layer_for(graph, tensor)
                include([layer.source, layer.residual])
                layers[tensor] = layer
        return len(layers)

    ends = list(map(include, stages))
    places = _Places(graph, layers.values(), [tensor for stage in stages for tensor in stage], given)
    steps = np.array(
        [places.step(*item) for item in layers.items()], [(name, np.intp) for name in Step._fields]
    )
    weights = np.concatenate(places.weights, out=aligned(sum(map(len, places.weights))))
    return Plan(tuple(np.split(steps, ends[:-1])), weights, places.maps, places.size)


class _Places:
    """Gives a map's place to another once its last reader has run, so that memory stays in the cache."""

    def __init__(
        self, graph: Graph, layers: Iterable[Layer], kept: Sequence[int], given: Sequence[int]
    ) -> None:
        self._graph, self._free = graph, defaultdict[int, list[int]](list)  # places, by their room
        self._readers = Counter([PICTURE, *kept, *(tensor for layer in layers for tensor in _read_by(layer))])
        self.weights: list[Floats] = []
        self.size = FIRST_MAP
        self.maps = {tensor: self._new_map(tensor) for tensor in given}
        self.maps[PICTURE] = Map(0, graph.shape(PICTURE)[1], 3, 3)

    def step(self, tensor: int, layer: Layer) -> Step:
        self._readers.subtract(_read_by(layer))
        source = self.maps[layer.source]
        spent = [self.maps[t] for t in _read_by(layer) if not self._readers[t]]
        target = self._new_map(tensor, [old for old in spent if old != source or layer.kind == DEPTHWISE])
        self.maps[tensor] = target
        for old in spent:
            if old.place != target.place:
                self._free[old.room].append(old.place)
        step = Step(layer.kind, *source[:3], *target[:3], margin=layer.margin, rows=layer.rows)
        if layer.residual is not None:
            residual = self.maps[layer.residual]
            step = step._replace(residual=residual.place, residual_width=residual.width)
        if layer.filters is not None:
            step = step._replace(filters=self._store(layer.filters))
        if layer.mixers is not None:
            step = step._replace(mixers=self._store(layer.mixers), run=(len(layer.mixers) - 2) // layer.rows)
        return step

    def _new_map(self, tensor: int, writable: Sequence[Map] = ()) -> Map:
        _, side, _, channels = self._graph.shape(tensor)
        new = Map(self.size, side, _rounded(channels, LANES), channels)
        for old in writable:
            if (old.side, old.width) == (new.side, new.width):
                return new._replace(place=old.place)
        if self._free[new.room]:
            return new._replace(place=self._free[new.room].pop())
        self.size += new.room
        return new

    def _store(self, table: Floats) -> int:
        """Keep `table` a vector of columns at a time, which is how it is read. Return its place."""
        place, (rows, columns) = sum(map(len, self.weights)), table.shape
        padded = np.zeros((rows, _rounded(columns, LANES)), table.dtype)
        padded[:, :columns] = table
        self.weights.append(padded.reshape(rows, -1, LANES).swapaxes(0, 1).ravel())
        return place


def _read_by(layer: Layer) -> list[int]:
    return [layer.source] if layer.residual in (None, layer.source) else [layer.residual, layer.source]


def _rounded(count: int, step: int) -> int:
    return math.ceil(count / step) * step
