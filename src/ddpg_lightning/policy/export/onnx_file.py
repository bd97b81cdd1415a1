"""A policy as an ONNX graph, from the environment's observation to its action."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ddpg_lightning.envs.spaces.actions import BoxActions, ChoiceActions
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.export.agreement import Output
from ddpg_lightning.policy.export.description import (
    CAN_OVERFLOW,
    STATE,
    input_names,
    is_choice,
    one_hot_columns,
    ranges_seen,
)
from ddpg_lightning.policy.operations import GELU_A, GELU_B, Operation
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.policy.withheld import without_arguments
from ddpg_lightning.text import distinct_names
from ddpg_lightning.versions import VERSIONS

# The first with LayerNormalization, and the file version of its time, for older runtimes.
OPSET, IR_VERSION = 17, 8
# A normalisation sums squares in float32, and past this would give zeros with no NaN.
LARGEST_TO_SQUARE = 1e17


def element_type(dtype: Any) -> Any:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


class Graph:
    """Values are named by texts. An array given as an input becomes a constant."""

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
        """NaN is below nothing."""
        self.checks.append(self("Less", self("Abs", x), limit))

    def is_valid(self) -> str:
        """[batch, 1]: whether each row has passed every check so far."""
        passed = self.cast(self.joined(self.checks), np.float32)
        return self.cast(self("ReduceMin", passed, axes=[1]), bool)


def policy_to_onnx(policy: Policy) -> bytes:
    inputs = input_names(policy)
    action, next_state, valid = distinct_names(["action", "next_state", "valid"], inputs)
    graph = Graph([*inputs, STATE, action, next_state, valid])
    precise = np.float64 if policy.observations.needs_float64 else np.float32
    leaves = dict(zip(inputs, (leaf for _, leaf in policy.observations.leaves), strict=True))
    flat = graph.joined([flattened(graph, *item, precise) for item in leaves.items()])
    takes = [batch_of(name, leaf.dtype, leaf.shape) for name, leaf in leaves.items()]
    gives = [batch_of(action, policy.action_space.dtype, policy.action_space.shape)]
    if policy.state_size:
        vectors = remembering(graph, policy, flat, precise, next_state)
        takes.append(batch_of(STATE, precise, [policy.state_size]))
        gives.append(batch_of(next_state, precise, [policy.state_size]))
    else:
        vectors = network(graph, policy.operations, flat, precise)
    chosen = graph.cast(actions_of(graph, policy, vectors), policy.action_space.dtype)
    graph("Reshape", chosen, integers([-1, *policy.action_space.shape]), name=action)
    graph("Reshape", graph.is_valid(), integers([-1]), name=valid)
    gives.append(batch_of(valid, bool, []))

    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", takes, gives, graph.constants),
        producer_name="ddpg-lightning",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        doc_string=" ".join(policy.cautions()),
    )
    metadata = {
        "version": VERSIONS["export"],
        "env": policy.env.id,
        "observation_ranges": json.dumps(ranges_seen(policy)),
        "wrappers": json.dumps(without_arguments(policy.env).wrappers),
        "factory_wrappers": json.dumps(policy.factory_wrappers),
        "observation_names": json.dumps(list(policy.observations.labels(policy.env.names))),
        "action_names": json.dumps(policy.action_names),
        "action_repeat": policy.config.action_repeat,
        "stack": policy.config.stack,
    }
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def batch_of(name: str, dtype: Any, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["batch", *map(int, shape)])


def flattened(graph: Graph, name: str, leaf: Any, precise: Any) -> str:
    x = graph("Reshape", name, integers([-1, np.prod(leaf.shape)]))
    if is_choice(leaf):
        components, values = one_hot_columns(leaf)
        spread = graph("Gather", graph.cast(x, np.int64), integers(components), axis=1)
        x = graph.cast(graph("Equal", spread, integers(values)), precise)
        matched = graph("ReduceSum", x, integers([1]))
        graph.checks.append(graph("Equal", matched, precise(components[-1] + 1)))
    graph.require_below(x := graph.cast(x, precise), precise(np.inf))
    return x


def network(graph: Graph, operations: Sequence[Operation], x: str, precise: Any) -> str:
    inputs = []
    for kind, arrays, source in operations:
        inputs.append(x)
        if kind in ("layer_norm", "rms_norm"):
            graph.require_below(x, np.float32(LARGEST_TO_SQUARE))
        if kind == "affine":
            centre, scale = (array.astype(precise) for array in arrays)
            x = graph.cast(graph("Mul", graph("Sub", x, centre), scale), np.float32)
        else:
            operands = (x, *arrays) if source is None else (inputs[source], x)
            operator = OPERATORS[kind]
            x = (
                graph(operator, *operands)
                if isinstance(operator, str)
                else operator(graph, *operands)
            )
        if kind in CAN_OVERFLOW:
            graph.require_below(x, np.float32(np.inf))
    return x


def rms_norm(graph: Graph, x: str, gain: np.ndarray, epsilon: np.ndarray) -> str:
    mean_square = graph("ReduceMean", graph("Mul", x, x), axes=[1])
    return graph("Mul", graph("Div", x, graph("Sqrt", graph("Add", mean_square, epsilon))), gain)


def gelu(graph: Graph, x: str) -> str:
    erf = graph("Erf", graph("Div", x, np.float32(2**0.5)))
    return graph("Mul", graph("Mul", x, np.float32(0.5)), graph("Add", erf, np.float32(1)))


def gelu_tanh(graph: Graph, x: str) -> str:
    slope = graph("Add", graph("Mul", graph("Mul", x, x), np.float32(GELU_B)), np.float32(GELU_A))
    return graph("Mul", x, graph("Sigmoid", graph("Mul", x, slope)))


# By kind: ONNX's own operator, or a function that adds several to the graph.
OPERATORS: dict[str, str | Callable[..., str]] = {
    "linear": "Gemm",
    "layer_norm": lambda graph, x, gain, shift, epsilon: graph(
        "LayerNormalization", x, gain, shift, epsilon=epsilon.item()
    ),
    "rms_norm": rms_norm,
    "scale": lambda graph, x, gain, shift: graph("Add", graph("Mul", x, gain), shift),
    "relu": "Relu",
    "leaky_relu": lambda graph, x, slope: graph("LeakyRelu", x, alpha=slope.item()),
    "elu": lambda graph, x, alpha: graph("Elu", x, alpha=alpha.item()),
    "silu": lambda graph, x: graph("Mul", x, graph("Sigmoid", x)),
    "gelu": gelu,
    "gelu_tanh": gelu_tanh,
    "mish": lambda graph, x: graph("Mul", x, graph("Tanh", graph("Softplus", x))),
    "softplus": lambda graph, x, beta: graph("Div", graph("Softplus", graph("Mul", x, beta)), beta),
    "sigmoid": "Sigmoid",
    "hardswish": "HardSwish",
    "tanh": "Tanh",
    "append": lambda graph, earlier, x: graph.joined([earlier, x]),
    "add": "Add",
    "multiply": "Mul",
    "recall": lambda graph, earlier, x: earlier,
}


def remembering(graph: Graph, policy: Policy, flat: str, precise: Any, next_state: str) -> str:
    """`PolicyMemory.advance`. A row that is not valid keeps its state."""
    first_stacked, end = 1 + policy.actions.size, policy.state_size
    left, one = graph.columns(STATE, 0, 1), precise(1)
    shifted = graph.columns(STATE, first_stacked + policy.memory.frame_size, end)
    begins, held = graph("Less", left, one), graph.columns(STATE, 1, first_stacked)
    if policy.memory.context_size:
        flat = frame(graph, policy, flat, held, begins, precise)
    stacked = graph(
        "Where", begins, graph.joined([flat] * policy.config.stack), graph.joined([shifted, flat])
    )
    vectors = graph.cast(network(graph, policy.operations, stacked, precise), precise)
    if (moves := policy.memory.moves) is not None:
        moved = graph("Add", held, graph("Mul", vectors, moves.astype(precise)))
        vectors = graph.clipped(moved, precise(-1), one)
    refilled = graph("Add", graph("Mul", left, precise(0)), precise(policy.config.action_repeat))
    decided = graph.joined([refilled, vectors, stacked])
    holding = graph.joined([graph("Sub", left, one), graph.columns(STATE, 1, end)])
    advanced = graph("Where", graph("Greater", left, one), holding, decided)
    graph("Where", graph.is_valid(), advanced, STATE, name=next_state)
    return graph.cast(graph.columns(next_state, 1, first_stacked), np.float32)


def frame(graph: Graph, policy: Policy, flat: str, held: str, begins: str, precise: Any) -> str:
    """`PolicyMemory.frame`."""
    memory, adapter, parts = policy.memory, policy.actions, []
    if count := len(memory.pairs):
        measured, wanted = (
            graph("Gather", flat, integers(each), axis=1) for each in memory.pairs.T
        )
        errors, bounds = graph("Sub", wanted, measured), memory.integral_bounds.astype(precise)
        start = memory.state_size - memory.frame_size + count
        integrals = graph("Add", graph.columns(STATE, start, start + count), errors)
        parts += [errors, graph.clipped(integrals, -bounds, bounds)]
    if memory.sees_action and not adapter.is_continuous:
        chosen = actions_of(graph, policy, graph.cast(held, np.float32))
        if isinstance(adapter, ChoiceActions):
            components, values = one_hot_columns(adapter.space)
            chosen = graph(
                "Equal", graph("Gather", chosen, integers(components), axis=1), integers(values)
            )
        held = graph("Where", begins, held, graph("Where", chosen, precise(1), precise(-1)))
    return graph.joined([*parts, *[held] * memory.sees_action, flat])


def actions_of(graph: Graph, policy: Policy, vectors: str) -> str:
    adapter = policy.actions
    if isinstance(adapter, BoxActions):
        dtype = np.float32 if adapter.space.dtype in (np.float16, np.float32) else np.float64
        x = graph("Mul", graph.cast(vectors, dtype), adapter.half_range.astype(dtype))
        x = graph("Add", x, adapter.middle.astype(dtype))
        x = graph("Floor", x) if adapter.is_integer else x
        return graph.clipped(x, adapter.low.astype(dtype), adapter.high.astype(dtype))
    if isinstance(adapter, ChoiceActions):
        parts = [graph.columns(vectors, each.start, each.stop) for each in adapter.options]
        choices = graph.joined([graph("ArgMax", part, axis=1) for part in parts])
        return graph("Add", choices, integers(adapter.starts))
    return graph("Greater", vectors, np.float32(0))


def run_onnx(content: bytes, policy: Policy, flat: np.ndarray) -> Output:
    """As one batch, or as one episode if the policy remembers."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batch = dict(zip(input_names(policy), policy.observations.unflatten(flat), strict=True))
    if not policy.state_size:
        actions, valid = session.run(None, batch)
        refuse_invalid(valid)
        return Output(actions)
    precise = np.float64 if policy.observations.needs_float64 else np.float32
    actions, held, state = [], [], np.zeros((1, policy.state_size), precise)
    for step in range(len(flat)):
        inputs = {name: values[step : step + 1] for name, values in batch.items()}
        action, state, valid = session.run(None, inputs | {STATE: state})
        refuse_invalid(valid)
        actions.append(action[0])
        held.append(policy.memory.held(state[0]))
    return Output(np.array(actions), np.array(held))


def refuse_invalid(valid: np.ndarray) -> None:
    if not valid.all():
        raise RunError("the exported file overflows on an observation, so nothing was written")
