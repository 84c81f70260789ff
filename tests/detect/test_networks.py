"""mien's own kernels beside LiteRT, on the same files."""

import os
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest

from mien.detect.network import Graph, make_plan, run
from mien.detect.weights import FAR_DETECTOR, MESH, NEAR_DETECTOR, read_weights

Interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter  # it has no wheel for Intel Macs
ModelT = pytest.importorskip("ai_edge_litert.schema_py_generated").ModelT


def litert(name, inputs, outputs):
    """Return what LiteRT gives for the part of a network between those tensors."""
    model = ModelT.InitFromPackedBuf(read_weights(name), 0)
    [graph], needed, operators = model.subgraphs, set(outputs), []
    for operator in reversed(graph.operators):
        if operator.outputs[0] in needed - set(inputs):
            needed.update(operator.inputs)
            operators.insert(0, operator)
    graph.operators, graph.inputs, graph.outputs, model.signatureDefs = operators, [*inputs], outputs, None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    for tensor, values in inputs.items():
        interpreter.set_tensor(tensor, values[None].astype(np.float32))
    interpreter.invoke()
    return [interpreter.get_tensor(tensor) for tensor in outputs]


@pytest.mark.parametrize(
    ("name", "black", "given", "outputs"),
    [
        (NEAR_DETECTOR, -1.0, [], [160, 163, 166, 169]),
        (FAR_DETECTOR, -1.0, [], [559, 573]),
        (MESH, 0.0, [], [35, 186, 710]),
        (MESH, 0.0, [199, 200, 201], [684, 687, 690, 693, 696]),
    ],
    ids=["near", "far", "trunk", "heads"],
)
def test_a_network_computes_what_litert_does(portrait, name, black, given, outputs):
    graph, rng = Graph(read_weights(name)), np.random.default_rng(0)
    plan, side = make_plan(graph, outputs, given=given), graph.shape(0)[1]
    memory = plan.new_memory()
    face = np.ascontiguousarray(portrait(height=side * 5 // 4)[:side])
    for pixels in (rng.integers(0, 256, face.shape, np.uint8), face):  # the first must leave no trace
        inputs = {tensor: rng.normal(size=graph.shape(tensor)[1:]) for tensor in given}
        for tensor, values in inputs.items():
            memory[plan.maps[tensor].places] = values.reshape(-1, values.shape[-1])
        run(*plan.stages, plan.weights, memory, pixels, black)
        expected = litert(name, inputs or {0: black + pixels / 255 * (1 - black)}, outputs)
        for tensor, values in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(memory[plan.maps[tensor].places].ravel(), values.ravel(), atol=1e-3)


def test_the_networks_are_right_on_a_processor_without_wide_vectors(data):
    # `data` is asked for so that this is skipped where the tests that it runs would be.
    tests = f"{__file__}::{test_a_network_computes_what_litert_does.__name__}"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run([sys.executable, "-m", "pytest", "-q", tests], env=plain, capture_output=True)
    assert b"4 passed" in result.stdout, result.stdout.decode()
