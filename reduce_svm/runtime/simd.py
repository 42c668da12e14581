"""Explicit vectors for Numba code.

A `Vector` fills several machine registers, so each operation on one is several independent
instructions, which hides their latency. LLVM lowers them for whatever processor is present.
Arithmetic mixes vectors with scalars, and a scalar takes the vector's precision.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _vector_bytes() -> int:
    """As wide as lets four sums and their operands stay in registers."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 256 if "+avx512f" in features else 64


VECTOR_BYTES = _vector_bytes()
TAG_BITS = 12


def lanes_of(dtype: Any) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(size + 16, dtype)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64 // raw.itemsize
    return raw[start : start + size]


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class _Emitter:
    """Writes LLVM instructions for one vector type."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.builder, self.vector = context, builder, vector
        self.bits = vector.dtype.bitwidth
        self.floats = context.get_value_type(vector)
        self.integers = ir.VectorType(ir.IntType(self.bits), vector.lanes)

    def constant(self, value: float) -> Any:
        kind = self.integers if isinstance(value, int) else self.floats
        return ir.Constant(kind, [value] * self.vector.lanes)

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self.vector.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return self.shuffle(first, [0] * self.vector.lanes)

    def shuffle(self, value: Any, lanes: Any) -> Any:
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self.builder.shuffle_vector(value, value, order)

    def coerce(self, value: Any, kind: Any) -> Any:
        if not isinstance(kind, Vector):
            return self.broadcast(self.context.cast(self.builder, value, kind, self.vector.dtype))
        return self.builder.fpext(value, self.floats) if kind != self.vector else value

    def address(self, kind: Any, array: Any, offset: Any) -> Any:
        data = self.context.make_array(kind)(self.context, self.builder, array).data
        return self.builder.bitcast(self.builder.gep(data, [offset]), self.floats.as_pointer())

    def arithmetic(self, name: str, a: Any, b: Any) -> Any:
        return getattr(self.builder, name)(a, b, flags=("contract",))

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)


def _vector_among(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define_operator(function: Any, instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, signature.return_type)
        return emitter.arithmetic(instruction, *map(emitter.coerce, values, signature.args))

    type_callable(function)(lambda _: lambda a, b: _vector_among(a, b))
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(generate)


for _function, _instruction in {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.imul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define_operator(_function, _instruction)


def _chooser(comparison: str) -> Callable[..., Any]:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = _Emitter(context, builder, a)
            return emitter.pick(comparison, *map(emitter.coerce, values, signature.args))

        return a(a, b), generate

    return intrinsic(typer)


# Both give the second operand, a vector or a scalar, where the first is NaN.
maximum, minimum = _chooser(">"), _chooser("<")


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of this array's elements make a vector: a compile-time constant."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, at the precision of the array `like`."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _Emitter(context, builder, vector).coerce(values[1], signature.args[1])

    return vector(like, value), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at a flat offset. Bounds are not checked."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_Emitter(context, builder, vector).address(array, *values), align=1)

    return vector(array, types.intp), generate


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """The element at a flat offset, without the cost of allowing negative indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector at a flat offset. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _Emitter(context, builder, value).address(array, *values[:2])
        builder.store(values[2], address, align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def accumulate(_: Any, array: Any, offset: Any, value: Any, scale: Any) -> Any:
    """Add `scale * value` at a flat offset, at the array's precision, which may be the higher."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emitter = _Emitter(context, builder, Vector(array.dtype, value.lanes))
        address = emitter.address(array, *values[:2])
        term = emitter.arithmetic("fmul", *map(emitter.coerce, values[2:], (value, scale)))
        builder.store(emitter.arithmetic("fadd", term, builder.load(address, align=1)), address, 1)

    return types.void(array, types.intp, value, scale), generate


def _exp2_coefficients(bits: int) -> list[float]:
    """A polynomial for 2^x on [-1/2, 1/2], highest power first, that is exactly 1 at 0."""
    if bits == 64:
        return [math.log(2) ** power / math.factorial(power) for power in range(12, -1, -1)]
    x = 0.5 * np.cos(np.pi * (np.arange(64) + 0.5) / 64)
    terms = x[:, None] ** np.arange(5, 0, -1) / 2 ** x[:, None]
    return [*np.linalg.lstsq(terms, 1 - 2**-x)[0].tolist(), 1.0]


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2^x to about an ulp, for x up to 100. `np.exp` would not vectorise.

    Results stop falling far below rounding, but well above the slow denormal numbers.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, x)
        mantissa, floor = (23, -64.0) if emitter.bits == 32 else (52, -512.0)
        value = emitter.pick(">", values[0], emitter.constant(floor))
        # Adding this rounds to a whole number, which lands in the mantissa's low bits.
        rounder = emitter.constant(1.5 * 2**mantissa)
        rounded = builder.fadd(value, rounder)
        fraction = builder.fsub(value, builder.fsub(rounded, rounder))
        power = reduce(
            lambda total, coefficient: emitter.arithmetic(
                "fadd", emitter.arithmetic("fmul", total, fraction), coefficient
            ),
            map(emitter.constant, _exp2_coefficients(emitter.bits)),
        )
        exponent = builder.shl(
            builder.bitcast(rounded, emitter.integers), emitter.constant(mantissa)
        )
        scaled = builder.add(builder.bitcast(power, emitter.integers), exponent)
        return builder.bitcast(scaled, emitter.floats)

    return x(x), generate


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """NaN where `x` is negative."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = values[0].type, f"llvm.sqrt.v{x.lanes}f{x.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, values)

    return x(x), generate


@intrinsic
def tagged(_: Any, value: Any, offset: Any) -> Any:
    """Put each lane's position, from `offset`, in its lowest TAG_BITS bits.

    A plain maximum of tagged finite values then carries its own argument.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, value)
        start = values[1] if emitter.bits == 64 else builder.trunc(values[1], ir.IntType(32))
        ramp = ir.Constant(emitter.integers, list(range(value.lanes)))
        bits = builder.bitcast(values[0], emitter.integers)
        high = builder.and_(bits, emitter.constant(-(1 << TAG_BITS)))
        position = builder.add(emitter.broadcast(start), ramp)
        return builder.bitcast(builder.or_(high, position), emitter.floats)

    return value(value, types.intp), generate


@intrinsic
def largest_tag(_: Any, value: Any) -> Any:
    """The position held by the largest lane of a `tagged` vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, value)
        best, count = values[0], value.lanes
        while count > 1:
            count //= 2
            halves = (emitter.shuffle(best, range(start, start + count)) for start in (0, count))
            best = emitter.pick(">", *halves)
        bits = builder.bitcast(best, ir.IntType(emitter.bits))
        tag = builder.and_(bits, bits.type((1 << TAG_BITS) - 1))
        return tag if emitter.bits == 64 else builder.zext(tag, ir.IntType(64))

    return types.int64(value), generate


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Atomically add one to `counter[0]`, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, cgutils.intp_t(1), "monotonic")

    return types.int64(counter), generate
