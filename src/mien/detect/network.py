"""Running a TensorFlow Lite network, or a part of one, on LiteRT."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from mien.arrays import Floats
from mien.errors import MienError

try:
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_litert.schema_py_generated import Model
except ImportError as error:
    raise MienError(
        f"Finding faces needs ai-edge-litert, which has no release for Intel Macs ({error}). "
        "Landmark files work without it."
    ) from error

_INPUTS, _OUTPUTS, _OPERATORS = 6, 8, 10  # where the schema puts these fields in a SubGraph's vtable

_first_network = threading.Lock()


class Network:
    """One network on one thread. It holds its own buffers, so each thread needs its own."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        with _without_greeting():
            self._interpreter.allocate_tensors()
        self._inputs = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        self._outputs = [tensor["index"] for tensor in self._interpreter.get_output_details()]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        for index, values in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(index, values[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


@contextmanager
def _without_greeting() -> Iterator[None]:
    """Hide the line that LiteRT prints on standard error with its first network. It has no switch."""
    if not _first_network.acquire(blocking=False):
        yield
        return
    standard_error = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


class Graph:
    """A network's file, from which to take parts. Operators and tensors go by their numbers in it."""

    def __init__(self, content: bytes) -> None:
        self._content, self._model = content, Model.GetRootAs(content)
        self._graph = self._model.Subgraphs(0)

    def options(self, operator: int) -> Any:
        """Return a custom operator's settings."""
        return flexbuffers.Loads(self._graph.Operators(operator).CustomOptionsAsNumpy().tobytes())

    def weights(self, *operators: int) -> list[Floats]:
        """Return the constants that `operators` take. Each comes from a DEQUANTIZE shortly before."""
        step = self._graph.Operators
        return [
            self._halves(next(step(k) for k in range(operator, -1, -1) if step(k).Outputs(0) == tensor))
            for operator in operators
            for tensor in step(operator).InputsAsNumpy()[1:]
        ]

    def _halves(self, dequantize: Any) -> Floats:
        tensor = self._graph.Tensors(dequantize.Inputs(0))
        halves = self._model.Buffers(tensor.Buffer()).DataAsNumpy().view("<f2")
        return np.asarray(halves.reshape(tensor.ShapeAsNumpy()), np.float32)

    def part(self, operators: Sequence[int], inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        """Return a network that runs only `operators`.

        A FlatBuffer's vector is a length and its items, and a reference is a distance forwards. Rewriting
        three vectors takes a millisecond, where unpacking and packing the file would take a hundred.
        """
        words, table = (
            np.frombuffer(self._content + bytes(-len(self._content) % 4), "<i4").copy(),
            self._graph._tab,
        )
        first = table.Vector(table.Offset(_OPERATORS)) // 4
        kept, places = first + np.array(operators), first + np.arange(len(operators))
        words[first - 1], words[places] = len(kept), words[kept] + 4 * (kept - places)
        for field, tensors in ((_INPUTS, inputs), (_OUTPUTS, outputs)):
            reference = (table.Pos + table.Offset(field)) // 4
            words[reference] = 4 * (len(words) - reference)
            words = np.append(words, np.array([len(tensors), *tensors], "<i4"))
        return words.tobytes()
