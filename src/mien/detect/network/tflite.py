"""Reading a TensorFlow Lite file: a FlatBuffer of operators, and of the tensors that pass between them."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import flexbuffers, number_types
from flatbuffers.table import Table
from numpy.typing import NDArray

from mien.arrays import Floats

# Where TensorFlow Lite's schema puts each field in its table's vtable.
_CODES, _GRAPHS, _BUFFERS = 6, 8, 12  # Model
_TENSORS, _OPERATORS = 4, 10  # SubGraph
_CODE, _INPUTS, _OUTPUTS, _OPTIONS, _CUSTOM_OPTIONS = 4, 6, 8, 12, 14  # Operator
_SHAPE, _BUFFER, _SPARSITY = 4, 8, 16  # Tensor
_DIMENSIONS = 8  # SparsityParameters
_ROW_ENDS, _COLUMNS = 10, 14  # DimensionMetadata; each follows the field that gives its type
_ACTIVATION = 10  # Conv2DOptions
_ONLY = 4  # OperatorCode, Buffer and the vectors of indices
_INDEX_TYPES = {1: "<i4", 2: "<u2", 3: "u1"}


class Code(IntEnum):
    """The operators that layers are made of."""

    ADD = 0
    CONVOLUTION = 3
    DEPTHWISE = 4
    MAX_POOL = 17
    RELU = 19
    RESIZE = 23
    PAD = 34
    PRELU = 54


class _Table(Table):  # type: ignore[misc]
    def number(self, field: int, kind: Any = number_types.Uint8Flags) -> int:
        return int(self.GetSlot(field, 0, kind))

    def array(self, field: int, kind: str = "<i4") -> NDArray[Any]:
        offset = self.Offset(field)
        return np.frombuffer(self.Bytes, kind, self.VectorLen(offset), self.Vector(offset))

    def child(self, field: int) -> "_Table":
        return _Table(self.Bytes, self.Indirect(self.Pos + self.Offset(field)))

    def children(self, field: int) -> list["_Table"]:
        first, distances = self.Vector(self.Offset(field)), self.array(field).tolist()
        return [_Table(self.Bytes, first + 4 * i + distance) for i, distance in enumerate(distances)]


class Operator(NamedTuple):
    code: int
    inputs: list[int]
    table: _Table

    @property
    def rectifies(self) -> bool:
        """Whether a ReLU is part of this convolution or sum."""
        field = _ACTIVATION if self.code == Code.CONVOLUTION else _ONLY
        return bool(self.table.Offset(_OPTIONS) and self.table.child(_OPTIONS).number(field))

    @property
    def custom_options(self) -> Any:
        return flexbuffers.Loads(self.table.array(_CUSTOM_OPTIONS, "u1").tobytes())


class Graph:
    """One of the detector's files, which its SHA-256 has vouched for. Tensors go by their numbers in it."""

    def __init__(self, content: bytes) -> None:
        model = _Table(content, int.from_bytes(content[:4], "little"))
        [graph] = model.children(_GRAPHS)
        codes = [code.number(_ONLY) for code in model.children(_CODES)]
        self._tensors, self._buffers = graph.children(_TENSORS), model.children(_BUFFERS)
        self.makers = {
            table.array(_OUTPUTS).item(): Operator(
                codes[table.number(_CODE)], table.array(_INPUTS).tolist(), table
            )
            for table in graph.children(_OPERATORS)
        }

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self._tensors[tensor].array(_SHAPE).tolist())

    def constant(self, tensor: int) -> Floats:
        """Return weights. They are stored in half precision, and some as compressed sparse rows."""
        while tensor in self.makers:
            [tensor] = self.makers[tensor].inputs
        table, shape = self._tensors[tensor], self.shape(tensor)
        values = self._buffers[table.number(_BUFFER, number_types.Uint32Flags)].array(_ONLY, "u1").view("<f2")
        if not table.Offset(_SPARSITY):
            return values.reshape(shape)
        last = table.child(_SPARSITY).children(_DIMENSIONS)[-1]
        ends, columns = (
            last.child(field).array(_ONLY, _INDEX_TYPES[last.number(field - 2)])
            for field in (_ROW_ENDS, _COLUMNS)
        )
        dense = np.zeros((len(ends) - 1, shape[-1]), values.dtype)
        dense[np.arange(len(dense)).repeat(np.diff(ends)), columns] = values
        return dense.reshape(shape)
