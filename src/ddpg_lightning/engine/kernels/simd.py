"""Vectors and pointers for Numba: the few machine operations that the kernels are written in.

The kernels state their vectors outright and use no fast-math, so the compiler may not reorder a
sum. That makes results independent of alignment and of the optimiser, and keeps NaN a NaN.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
    unbox,
)

# What Numba compiles for, which its variables, such as NUMBA_ENABLE_AVX, can change.
TRIPLE, CPU_NAME, FEATURES = cpu_target.target_context.codegen().magic_tuple()


def shape_of_tiles() -> tuple[int, int, int]:
    """Floats in a register, floats in a Vector, and the Vectors that a product sums at once.

    Those sums must stay in registers, and be enough to hide the latency of each addition.
    """
    if "+avx512f" in FEATURES:
        return 16, 64, 4
    if "+avx" in FEATURES:
        return 8, 16, 6
    has_32_registers = TRIPLE.startswith(("aarch64", "arm64"))
    return (4, 16, 4) if has_32_registers else (4, 8, 4)


LANES, WIDTH, TILE_ROWS = shape_of_tiles()

FLOAT, INDEX = ir.FloatType(), ir.IntType(32)
VECTOR, BITS = ir.VectorType(FLOAT, WIDTH), ir.VectorType(INDEX, WIDTH)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


class PointerType(types.Type):
    """An address of items. `p[i]` and `p + i` mean what they do in C. In Python it is an int."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Pointer({item})")


vector = VectorType()
floats, rows, doubles, integers = map(
    PointerType, [types.float32, vector, types.float64, types.int64]
)

Vector = Annotated[Any, vector]  # WIDTH floats, with elementwise + − * /
Rows = Annotated[Any, rows]
Floats = Annotated[Any, floats]
Doubles = Annotated[Any, doubles]
Integers = Annotated[Any, integers]


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, VECTOR)


@register_model(PointerType)
class PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: PointerType) -> None:
        item = manager.lookup(numba_type.item).get_value_type()
        super().__init__(manager, numba_type, item.as_pointer())


@unbox(PointerType)
def unbox_address(numba_type: PointerType, address: Any, unboxer: Any) -> NativeValue:
    untyped = unboxer.pyapi.long_as_voidptr(address)
    return NativeValue(unboxer.builder.bitcast(untyped, unboxer.context.get_value_type(numba_type)))


# Pointers. Loads and stores promise only a float's alignment.


@type_callable(operator.getitem)
def type_load(context: Any) -> Callable:
    return lambda pointer, index: pointer.item if isinstance(pointer, PointerType) else None


@lower_builtin(operator.getitem, PointerType, types.Integer)
def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(builder.gep(arguments[0], [arguments[1]]), align=4)


@type_callable(operator.setitem)
def type_store(context: Any) -> Callable:
    return lambda pointer, index, value: types.none if isinstance(pointer, PointerType) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, index, value = arguments
    value = context.cast(builder, value, signature.args[2], signature.args[0].item)
    builder.store(value, builder.gep(pointer, [index]), align=4)
    return context.get_dummy_value()


@type_callable(operator.add)
def type_offset(context: Any) -> Callable:
    return lambda pointer, count: pointer if isinstance(pointer, PointerType) else None


@lower_builtin(operator.add, PointerType, types.Integer)
def offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [arguments[1]])


def cast_to(pointer_type: PointerType) -> Any:
    """An intrinsic that reads a pointer, or an address in bytes, as this type."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convert = (
            builder.bitcast if isinstance(signature.args[0], PointerType) else builder.inttoptr
        )
        return convert(arguments[0], context.get_value_type(pointer_type))

    return intrinsic(lambda typing, source: (pointer_type(source), lower))


as_floats, as_rows, as_doubles, as_integers = map(cast_to, [floats, rows, doubles, integers])


# Arithmetic. A number beside a Vector is rounded to float32 and repeated.


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(lanes))(lanes))


def repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(VECTOR(None), number, INDEX(0))
    return shuffle(builder, first, first, [0] * WIDTH)


def as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    vectors = []
    for value, numba_type in zip(arguments, signature.args, strict=True):
        if numba_type != vector:
            value = repeated(builder, context.cast(builder, value, numba_type, types.float32))
        vectors.append(value)
    return vectors


def define_operator(operation: Callable, instruction: str) -> None:
    def typer(left: Any, right: Any) -> VectorType | None:
        return vector if vector in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*as_vectors(context, builder, signature, arguments))

    type_callable(operation)(lambda context: typer)
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(operation, *pair)(lower)


for operation, in_place, instruction in [
    (operator.add, operator.iadd, "fadd"),
    (operator.sub, operator.isub, "fsub"),
    (operator.mul, operator.imul, "fmul"),
    (operator.truediv, operator.itruediv, "fdiv"),
]:
    define_operator(operation, instruction)
    define_operator(in_place, instruction)


def elementwise(emit: Callable) -> Callable:
    return lambda context, builder, *rest: emit(builder, *as_vectors(context, builder, *rest))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def add_product(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{WIDTH}f32", VECTOR, a, b, c)


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    return vector(number), elementwise(lambda builder, lanes: lanes)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the CPU has it."""
    return vector(a, b, c), elementwise(add_product)


def llvm_function(name: str) -> Any:
    lower = elementwise(lambda builder, x: call(builder, f"llvm.{name}.v{WIDTH}f32", VECTOR, x))
    return intrinsic(lambda typing, x: (vector(x), lower))


def selection(comparison: str) -> Any:
    """An intrinsic that gives `then` in the lanes where a and b compare so, which no NaN does."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, a, b), then, otherwise)

    return intrinsic(lambda typing, a, b, x, y: (vector(a, b, x, y), elementwise(emit)))


sqrt, floor, absolute = map(llvm_function, ["sqrt", "floor", "fabs"])
if_less, if_at_most = selection("<"), selection("<=")


@intrinsic
def power_of_two(typing: Any, shifted: Any) -> Any:
    """2ⁿ, from n + 1.5 · 2²³, whose lowest bits are n."""

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.add(builder.bitcast(x, BITS), BITS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, BITS([23] * WIDTH)), VECTOR)

    return vector(shifted), elementwise(emit)


@intrinsic
def biased_exponent(typing: Any, x: Any) -> Any:
    """⌊log₂ x⌋ + 127, for x > 0."""

    def emit(builder: Any, x: Any) -> Any:
        return builder.sitofp(builder.lshr(builder.bitcast(x, BITS), BITS([23] * WIDTH)), VECTOR)

    return vector(x), elementwise(emit)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """(0, 1, 2, ...)"""
    return vector(), elementwise(lambda builder: VECTOR([float(lane) for lane in range(WIDTH)]))


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes, by halving."""

    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) >= 1:
            low = shuffle(builder, x, x, list(range(half)))
            x = builder.fadd(low, shuffle(builder, x, x, list(range(half, 2 * half))))
        return builder.extract_element(x, INDEX(0))

    return types.float32(vector), elementwise(emit)


@intrinsic
def transpose_square(
    typing: Any, source: Any, source_step: Any, destination: Any, step: Any
) -> Any:
    """Transpose LANES × LANES floats. Each step is from one row to the next."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(start: Any, step: Any, index: int) -> Any:
            address = builder.gep(start, [builder.mul(step, step.type(index))])
            return builder.bitcast(address, ir.VectorType(FLOAT, LANES).as_pointer())

        half = LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        square = [
            builder.load(row(arguments[0], arguments[1], index), align=4) for index in range(LANES)
        ]
        # log₂ LANES perfect shuffles of the rows swap an element's row and column bits.
        for _ in range(LANES.bit_length() - 1):
            square = [
                shuffle(builder, square[index], square[index + half], lanes)
                for index in range(half)
                for lanes in (zipped[:LANES], zipped[LANES:])
            ]
        for index, values in enumerate(square):
            builder.store(values, row(arguments[2], arguments[3], index), align=4)
        return context.get_dummy_value()

    return types.none(floats, types.int64, floats, types.int64), lower


def tile(count: int, add_product: Callable = add_product) -> Any:
    """An intrinsic for `count` rows of a `products.Product`, whose sums stay in registers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product, first = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]
        a, row_step, step, b, length, out, out_step, bias, bias_step, adds = product

        def starts(pointer: Any, stride: Any) -> list[Any]:
            numbers = (builder.add(first, first.type(row)) for row in range(count))
            return [builder.gep(pointer, [builder.mul(row, stride)]) for row in numbers]

        biases = (repeated(builder, builder.load(each)) for each in starts(bias, bias_step))
        sums = [cgutils.alloca_once_value(builder, each) for each in biases]
        sources = starts(a, row_step)
        with cgutils.for_range(builder, length) as loop:
            shared = builder.load(builder.gep(b, [loop.index]), align=4)
            for source, held in zip(sources, sums, strict=True):
                number = builder.load(builder.gep(source, [builder.mul(loop.index, step)]))
                terms = repeated(builder, number), shared, builder.load(held)
                builder.store(add_product(builder, *terms), held)
        targets = [builder.bitcast(each, b.type) for each in starts(out, out_step)]
        with builder.if_else(adds) as branches:
            for is_adding, branch in zip([True, False], branches, strict=True):
                with branch:  # row by row, since one may reach into the next
                    for target, held in zip(targets, sums, strict=True):
                        value = builder.load(held)
                        if is_adding:
                            value = builder.fadd(builder.load(target, align=4), value)
                        builder.store(value, target, align=4)
        return context.get_dummy_value()

    return intrinsic(lambda typing, product, first: (types.none(product, types.int64), lower))
