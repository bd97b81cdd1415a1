"""An ONNX graph that is built by calling its operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ddpg_lightning.text import distinct_names


def element_type(dtype: Any) -> Any:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


class OnnxGraph:
    """Collects ONNX nodes. Values are named by strings, and an array input becomes a constant."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self.reserved = reserved
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.checks: list[str] = []  # each [batch, n], and true throughout a valid row

    def new_name(self) -> str:
        return distinct_names([f"/{len(self.nodes) + len(self.constants)}"], self.reserved)[0]

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(array), self.new_name()))
        return str(self.constants[-1].name)

    def __call__(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        named = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or self.new_name()
        self.nodes.append(helper.make_node(kind, named, [name], **attributes))
        return name

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=element_type(dtype))

    def columns(self, x: str, start: int, stop: int) -> str:
        return self("Slice", x, *integers([[start], [stop], [1]]))

    def clipped(self, x: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", x, low), high)

    def joined(self, parts: Sequence[str]) -> str:
        return self("Concat", *parts, axis=1)

    def require_below(self, x: str, limit: np.floating) -> None:
        """Marks a row invalid unless |x| is below the limit, which NaN never is."""
        self.checks.append(self("Less", self("Abs", x), limit))

    def is_valid(self) -> str:
        """[batch, 1]: whether each row has passed every check so far."""
        passed = self.cast(self.joined(self.checks), np.float32)
        return self.cast(self("ReduceMin", passed, axes=[1]), bool)
