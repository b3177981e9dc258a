"""An ONNX graph written as arithmetic. Only its last step needs the `onnx` package."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbfflow.data.errors import InputError

# Old versions, which most runtimes read.
_IR_VERSION = 8
_ML = "ai.onnx.ml"
_OPSETS = {"": 17, _ML: 2}


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. An operand is another tensor, or else is made a constant."""

    graph: "Graph"
    name: str

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def __mod__(self, period: float) -> "Tensor":
        """As numpy's, which is never negative. ONNX has only C's for floats."""
        rest = self.apply("Mod", float(period), fmod=1)
        return rest.apply("Less", 0.0).where(rest + float(period), rest)

    def where(self, chosen: Any, otherwise: Any) -> "Tensor":
        return self.apply("Where", chosen, otherwise)

    def cast(self, dtype: type) -> "Tensor":
        return self.apply("Cast", to=np.dtype(dtype))

    def columns(self, places: Iterable[int]) -> "Tensor":
        return self.apply("Gather", np.array(list(places), np.int64), axis=1)

    def mapped(self, codes: Mapping[str, int] | Mapping[int, int], default: int) -> "Tensor":
        keys = "keys_strings" if isinstance(next(iter(codes)), str) else "keys_int64s"
        mapping = {keys: list(codes), "values_int64s": list(codes.values())}
        return self.apply("LabelEncoder", domain=_ML, default_int64=default, **mapping)


class Graph:
    """Nodes and constants, under names that no input or output has."""

    def __init__(self, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"t{number}") not in taken)
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._inputs: list[tuple[str, np.dtype[Any], list[str | int]]] = []
        self._outputs: list[tuple[str, np.dtype[Any], list[str | int]]] = []

    def input(self, name: str, dtype: type) -> Tensor:
        self._inputs.append((name, np.dtype(dtype), ["N", 1]))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: Any, *width: int) -> None:
        self._nodes.append(("Identity", [value.name], name, {}))
        self._outputs.append((name, np.dtype(dtype), ["N", *width]))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        inputs, name = [self._name_of(operand) for operand in operands], next(self._names)
        self._nodes.append((operator, inputs, name, attributes))
        return Tensor(self, name)

    def serialized(self, metadata: Mapping[str, str]) -> bytes:
        try:
            from onnx import helper, numpy_helper
        except ImportError:
            raise InputError("Exporting needs the extra: pip install 'rbfflow[onnx]'") from None

        def typed(value: Any) -> Any:
            return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

        nodes = [
            helper.make_node(operator, inputs, [name], **{k: typed(v) for k, v in given.items()})
            for operator, inputs, name, given in self._nodes
        ]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, typed(kind), shape) for name, kind, shape in ends]
            for ends in (self._inputs, self._outputs)
        )
        constants = [numpy_helper.from_array(a, name) for name, a in self._constants.items()]
        proto = helper.make_model(
            helper.make_graph(nodes, "rbfflow", inputs, outputs, constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="rbfflow",
        )
        helper.set_model_props(proto, dict(metadata))
        return proto.SerializeToString()

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Tensor):
            return operand.name
        array, name = np.asarray(operand), next(self._names)
        self._constants[name] = array.astype(np.float64) if array.dtype.kind == "f" else array
        return name


def hstack(blocks: list[Tensor]) -> Tensor:
    return blocks[0].apply("Concat", *blocks[1:], axis=1) if len(blocks) > 1 else blocks[0]
