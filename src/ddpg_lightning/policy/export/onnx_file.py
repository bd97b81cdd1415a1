"""A policy as an ONNX graph, from the environment's observation to its action."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from ddpg_lightning.envs.spaces.actions import (
    ActionAdapter,
    BoxActions,
    ChoiceActions,
    CompositeActions,
    DiscreteActions,
)
from ddpg_lightning.envs.spaces.images import Image
from ddpg_lightning.envs.spaces.masks import LEAST_ALLOWED, ActionMask
from ddpg_lightning.envs.spaces.observations import is_choice, label_of
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.export.agreement import Output
from ddpg_lightning.policy.export.description import (
    CAN_OVERFLOW,
    STATE,
    input_names,
    one_hot_columns,
    ranges_seen,
)
from ddpg_lightning.policy.export.onnx_graph import OnnxGraph, element_type, integers
from ddpg_lightning.policy.export.onnx_guard import vectors_of, verdict
from ddpg_lightning.policy.operations import GELU_A, GELU_B, Operation
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.policy.status import Status
from ddpg_lightning.policy.withheld import without_arguments
from ddpg_lightning.text import distinct_names
from ddpg_lightning.versions import VERSIONS

# The first with LayerNormalization, and the file version of its time, for older runtimes.
OPSET, IR_VERSION = 17, 8
# A normalisation sums squares in float32, and past this would give zeros with no NaN.
LARGEST_TO_SQUARE = 1e17
OUTPUTS = ("next_state", "lowest", "highest", "status", "valid")


def policy_to_onnx(policy: Policy) -> bytes:
    inputs = input_names(policy)
    actions, guard = policy.actions, policy.guard
    wanted = [*(label_of(("action", *part.path)) for part in actions.parts), *OUTPUTS]
    names = distinct_names(wanted, inputs)
    outputs = dict(zip([*range(len(actions.parts)), *OUTPUTS], names, strict=True))
    graph = OnnxGraph([*inputs, STATE, *names])
    precise = policy.observations.dtype
    leaves = dict(zip(inputs, (leaf for _, leaf in policy.observations.leaves), strict=False))
    images = dict(zip(inputs[len(leaves) :], policy.observations.images, strict=True))
    numbers = [flattened(graph, *item, precise) for item in leaves.items()]
    flat = graph.joined(numbers + [reduced(graph, *item, precise) for item in images.items()])
    takes, gives = [batch_of(name, leaf.dtype, leaf.shape) for name, leaf in leaves.items()], []
    takes += [batch_of(name, np.uint8, image.shape) for name, image in images.items()]

    def give(output: object, x: str, dtype: Any, shape: Any) -> None:
        graph("Reshape", graph.cast(x, dtype), integers([-1, *shape]), name=outputs[output])
        gives.append(batch_of(outputs[output], dtype, shape))

    if policy.mask:
        allowed = graph.cast(
            allowed_by(graph, policy.mask, flat, policy.observations.size, precise), np.float32
        )
        for options in policy.mask.actions.options:
            left = graph("ReduceMax", graph.columns(allowed, options.start, options.stop), axes=[1])
            graph.checks.append(graph.cast(left, bool))
    if policy.state_size:
        takes.append(batch_of(STATE, precise, [policy.state_size]))
        state, first_stacked = remembering(graph, policy, flat, precise), 1 + policy.actions.size
        vectors = graph.cast(graph.columns(state, 1, first_stacked), np.float32)
    else:
        vectors = actor(graph, policy, flat, precise)
    chosen = graph.cast(actions_of(graph, actions, vectors), actions.dtype)
    is_valid = graph.is_valid()
    falls_back = is_unfamiliar = graph("Xor", is_valid, is_valid)
    if guard:
        real = np.float32 if actions.dtype in (np.float16, np.float32) else np.float64
        low, high, falls_back = verdict(graph, guard, flat, falls_back, real)
        chosen = graph.clipped(graph.cast(chosen, real), low, high)
        if policy.state_size and guard.has_limits:
            held = vectors_of(graph, policy.actions, chosen, real, precise)
            stacked = graph.columns(state, first_stacked, policy.state_size)
            state = graph.joined([graph.columns(state, 0, 1), held, stacked])
    if policy.region:
        offsets = graph("Abs", network(graph, policy.region, graph.joined(numbers), precise))
        is_inside = graph.cast(graph("LessOrEqual", offsets, np.float32(1)), np.float32)
        is_unfamiliar = graph("Not", graph.cast(graph("ReduceMin", is_inside, axes=[1]), bool))
    status = graph("Where", is_unfamiliar, *integers([Status.UNFAMILIAR, Status.OK]))
    status = graph("Where", falls_back, integers(Status.FALLBACK), status)

    for index, (_, part, _, own) in enumerate(actions.parts):
        give(index, graph.columns(chosen, own.start, own.stop), part.dtype, part.space.shape)
    if policy.state_size:  # a row that is not valid keeps its state
        give("next_state", graph("Where", is_valid, state, STATE), precise, [policy.state_size])
    if guard:
        shape = guard.low.shape if isinstance(actions, CompositeActions) else actions.space.shape
        give("lowest", low, actions.dtype, shape)
        give("highest", high, actions.dtype, shape)
    give("status", graph("Where", is_valid, status, integers(Status.INVALID)), np.int64, [])
    give("valid", graph("And", is_valid, graph("Not", falls_back)), bool, [])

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
        "guard": json.dumps(policy.config.guard),
        "action_repeat": policy.config.action_repeat,
        "stack": policy.config.stack,
    }
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def batch_of(name: str, dtype: Any, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["batch", *map(int, shape)])


def flattened(graph: OnnxGraph, name: str, leaf: Any, precise: Any) -> str:
    x = graph("Reshape", name, integers([-1, np.prod(leaf.shape)]))
    if is_choice(leaf):
        components, values = one_hot_columns(leaf)
        spread = graph("Gather", graph.cast(x, np.int64), integers(components), axis=1)
        x = graph.cast(graph("Equal", spread, integers(values)), precise)
        matched = graph("ReduceSum", x, integers([1]))
        graph.checks.append(graph("Equal", matched, precise(components[-1] + 1)))
    graph.require_below(x := graph.cast(x, precise), precise(np.inf))
    return x


def reduced(graph: OnnxGraph, name: str, image: Image, precise: Any) -> str:
    """`Image.reduced`, as differences of running sums, in integers."""
    x = graph.cast(graph("Reshape", name, integers([-1, *image.full[1:]])), np.int64)
    for axis, edges in (1, image.rows), (2, image.columns):
        sums = graph("CumSum", x, integers(axis))
        ends, starts = (
            graph("Gather", each, integers(at), axis=axis)
            for each, at in [(sums, edges[1:] - 1), (graph("Sub", sums, x), edges[:-1])]
        )
        x = graph("Sub", ends, starts)
    x = graph("Div", graph("Add", x, integers(image.areas // 2)), integers(image.areas))
    return graph.cast(graph("Reshape", x, integers([-1, image.size])), precise)


def allowed_by(graph: OnnxGraph, mask: ActionMask, x: str, width: int, precise: Any) -> str:
    columns = mask.columns(width)
    return graph("Greater", graph.columns(x, columns.start, columns.stop), precise(0.5))


def actor(graph: OnnxGraph, policy: Policy, inputs: str, precise: Any) -> str:
    """`Policy.vectors`."""
    vectors = network(graph, policy.operations, inputs, precise)
    if not policy.mask:
        return vectors
    allowed = allowed_by(graph, policy.mask, inputs, policy.input_size, precise)
    return graph("Where", allowed, graph("Max", vectors, LEAST_ALLOWED), np.float32(-1))


def network(graph: OnnxGraph, operations: Sequence[Operation], x: str, precise: Any) -> str:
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


def convolution(graph: OnnxGraph, x: str, weight: Any, bias: Any, patches: np.ndarray) -> str:
    y = graph("Add", graph("MatMul", graph("Gather", x, patches, axis=1), weight), bias)
    return graph("Flatten", y)


def rms_norm(graph: OnnxGraph, x: str, gain: np.ndarray, epsilon: np.ndarray) -> str:
    mean_square = graph("ReduceMean", graph("Mul", x, x), axes=[1])
    return graph("Mul", graph("Div", x, graph("Sqrt", graph("Add", mean_square, epsilon))), gain)


def gelu(graph: OnnxGraph, x: str) -> str:
    erf = graph("Erf", graph("Div", x, np.float32(2**0.5)))
    return graph("Mul", graph("Mul", x, np.float32(0.5)), graph("Add", erf, np.float32(1)))


def gelu_tanh(graph: OnnxGraph, x: str) -> str:
    slope = graph("Add", graph("Mul", graph("Mul", x, x), np.float32(GELU_B)), np.float32(GELU_A))
    return graph("Mul", x, graph("Sigmoid", graph("Mul", x, slope)))


# By kind: ONNX's own operator, or a function that adds several to the graph.
OPERATORS: dict[str, str | Callable[..., str]] = {
    "linear": "Gemm",
    "convolution": convolution,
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


def remembering(graph: OnnxGraph, policy: Policy, flat: str, precise: Any) -> str:
    """`PolicyMemory.advance`: the next state."""
    first_stacked, end = 1 + policy.actions.size, policy.state_size
    left, one = graph.columns(STATE, 0, 1), precise(1)
    shifted = graph.columns(STATE, first_stacked + policy.memory.frame_size, end)
    begins, held = graph("Less", left, one), graph.columns(STATE, 1, first_stacked)
    if policy.memory.context_size:
        flat = frame(graph, policy, flat, held, begins, precise)
    stacked = graph(
        "Where", begins, graph.joined([flat] * policy.config.stack), graph.joined([shifted, flat])
    )
    vectors = graph.cast(actor(graph, policy, stacked, precise), precise)
    if (moves := policy.memory.moves) is not None:
        moved = graph("Add", held, graph("Mul", vectors, moves.astype(precise)))
        vectors = graph.clipped(moved, precise(-1), one)
    refilled = graph("Add", graph("Mul", left, precise(0)), precise(policy.config.action_repeat))
    decided = graph.joined([refilled, vectors, stacked])
    holding = graph.joined([graph("Sub", left, one), graph.columns(STATE, 1, end)])
    return graph("Where", graph("Greater", left, one), holding, decided)


def frame(graph: OnnxGraph, policy: Policy, flat: str, held: str, begins: str, precise: Any) -> str:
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
    if memory.sees_action and isinstance(adapter, DiscreteActions):
        chosen = actions_of(graph, adapter, graph.cast(held, np.float32))
        if isinstance(adapter, ChoiceActions):
            components, values = one_hot_columns(adapter.space)
            chosen = graph(
                "Equal", graph("Gather", chosen, integers(components), axis=1), integers(values)
            )
        held = graph("Where", begins, held, graph("Where", chosen, precise(1), precise(-1)))
    return graph.joined([*parts, *[held] * memory.sees_action, flat])


def actions_of(graph: OnnxGraph, adapter: ActionAdapter, vectors: str) -> str:
    if isinstance(adapter, CompositeActions):
        leaves = [
            actions_of(graph, each, graph.columns(vectors, own.start, own.stop))
            for _, each, own, _ in adapter.parts
        ]
        return graph.joined([graph.cast(each, adapter.dtype) for each in leaves])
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
    """Runs the file on the observations: as one batch, or as an episode if it has a memory."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    parts = policy.observations.unflatten(flat) + policy.observations.enlarged(flat)
    batch = dict(zip(input_names(policy), parts, strict=True))
    count = len(policy.actions.parts)

    def run(inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The actions' components, any next state, and the statuses."""
        outputs = session.run(None, inputs)
        refuse_invalid(statuses := outputs[-2])
        parts = [each.reshape(len(statuses), -1) for each in outputs[:count]]
        return np.hstack(parts).astype(policy.actions.dtype), outputs[count], statuses

    if not policy.state_size:
        return Output(*run(batch)[::2])
    precise = policy.observations.dtype
    actions, statuses, held, state = [], [], [], np.zeros((1, policy.state_size), precise)
    for step in range(len(flat)):
        inputs = {name: values[step : step + 1] for name, values in batch.items()}
        action, state, status = run(inputs | {STATE: state})
        statuses.append(status[0])
        actions.append(action[0])
        held.append(policy.memory.held(state[0]))
    return Output(np.array(actions), np.array(statuses), np.array(held))


def refuse_invalid(statuses: np.ndarray) -> None:
    if (statuses == Status.INVALID).any():
        raise RunError("the exported file overflows on an observation, so nothing was written")
