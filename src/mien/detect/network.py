"""Running a TensorFlow Lite network, or a part of one, on LiteRT."""

import copy
from collections.abc import Sequence

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from mien.arrays import Floats


class Network:
    """One network on one thread. It holds its own buffers, so each thread needs its own."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        self._inputs = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        self._outputs = [tensor["index"] for tensor in self._interpreter.get_output_details()]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        for index, values in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(index, values[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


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
