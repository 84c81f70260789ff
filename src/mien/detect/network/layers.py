"""Gathering a file's operators into layers, each of which runs as one step."""

from typing import NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.detect.network.steps import DEPTHWISE, ENLARGE, POINTWISE, POOL, STEM
from mien.detect.network.tflite import Code, Graph

PICTURE = 0  # the tensor that is a network's input


class Layer(NamedTuple):
    """A `Step` that has no places yet. Its source and residual are tensors."""

    kind: int
    source: int
    residual: int | None = None
    margin: int = 0
    filters: Floats | None = None  # (nine taps and a bias, inputs)
    mixers: Floats | None = None  # (taps and a bias and a slope, outputs)
    rows: int = 1


def layer_for(graph: Graph, tensor: int) -> Layer:
    """Return the layer that gives `tensor`. From its end, it is a ReLU, a sum, and two convolutions."""
    operator, residual = graph.makers[tensor], None
    slopes = np.ones(graph.shape(tensor)[-1], np.float16)  # of the ReLU, below zero
    if operator.code == Code.MAX_POOL:
        return Layer(POOL, operator.inputs[0])
    if operator.code in (Code.RELU, Code.PRELU):
        slopes[:] = graph.constant(operator.inputs[1]).ravel() if operator.code == Code.PRELU else 0
        operator = graph.makers[operator.inputs[0]]
    if operator.code == Code.ADD:
        slopes *= not operator.rectifies
        residual, operator = _unpadded(graph, operator.inputs[0]), graph.makers[operator.inputs[1]]
    if operator.code == Code.RESIZE:
        return Layer(ENLARGE, operator.inputs[0], residual)
    if operator.code == Code.CONVOLUTION:
        slopes *= not operator.rectifies
        source, (kernel, bias) = operator.inputs[0], map(graph.constant, operator.inputs[1:])
        mixers, rows = np.vstack([kernel.reshape(len(kernel), -1).T, bias, slopes]), kernel.shape[1]
        if _unpadded(graph, source) == PICTURE:
            margin = (rows - 2) // 2 if source == PICTURE else 1
            return Layer(STEM, PICTURE, margin=margin, mixers=mixers, rows=rows)
        operator = graph.makers[source]
        if operator.code != Code.DEPTHWISE:  # a kernel larger than a pixel covers its whole source
            return Layer(POINTWISE, source, residual, mixers=mixers)
    else:
        mixers = np.vstack([np.diag(slopes), 0 * slopes, slopes])  # which change nothing
    source, (kernel, bias) = _unpadded(graph, operator.inputs[0]), map(graph.constant, operator.inputs[1:])
    is_centred = source != operator.inputs[0] or graph.shape(source)[1] == graph.shape(tensor)[1]
    return Layer(DEPTHWISE, source, residual, is_centred, np.vstack([kernel.reshape(9, -1), bias]), mixers)


def _unpadded(graph: Graph, tensor: int) -> int:
    """Return what a PAD was given. A step reads zeros past a map's edges and channels without one."""
    maker = graph.makers.get(tensor)
    return maker.inputs[0] if maker and maker.code == Code.PAD else tensor
