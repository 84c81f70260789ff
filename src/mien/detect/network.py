"""Running a TensorFlow Lite network, or a part of one, on LiteRT."""

import copy
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from mien.arrays import Floats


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
    """Hide the line that LiteRT's C code prints on standard error with its first network. It has no switch."""
    if not _first_network.acquire(blocking=False):
        yield
        return
    standard_error = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def between(model, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
    """Return the part of `model` that computes the tensors `outputs` from the tensors `inputs`."""
    graph, part = copy.copy(model.subgraphs[0]), copy.copy(model)
    wanted, steps = set(outputs), []
    for step in reversed(graph.operators):
        if wanted.difference(inputs).intersection(step.outputs):
            steps.insert(0, copy.copy(step))
            wanted.update(step.inputs)
    kinds = sorted({step.opcodeIndex for step in steps})
    for step in steps:
        step.opcodeIndex = kinds.index(step.opcodeIndex)
    graph.operators, graph.inputs, graph.outputs = steps, list(inputs), list(outputs)
    part.subgraphs, part.operatorCodes = [graph], [model.operatorCodes[kind] for kind in kinds]
    part.signatureDefs = part.metadata = None
    builder = flatbuffers.Builder()
    builder.Finish(part.Pack(builder), b"TFL3")
    return bytes(builder.Output())
