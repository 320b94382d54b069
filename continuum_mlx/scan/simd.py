"""Vectors of float32 lanes for Numba.

LLVM maps them to AVX-512, AVX2 or NEON registers. Spelling the vectors out means that the kernels
never depend on the auto-vectoriser, which gives up in silence.

A vector has LANES lanes, and a block is MODES vectors side by side. One operation on a block is
several independent instructions, which keep the multipliers busy while each result is awaited.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

LANES = 16  # one cache line
# Without AVX-512 one vector already takes several registers, and more would not fit.
MODES = 4 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 1
BLOCK = MODES * LANES
FOLDED = LANES // MODES  # the lanes that `fold` leaves of each vector
FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
SUFFIX = f"v{LANES}f32"
FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"float32x{count}")


vector, block = Lanes(LANES), Lanes(BLOCK)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, ir.VectorType(FLOAT, numba_type.count))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _pick(builder: Any, value: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(value, value, ir.VectorType(INT, len(lanes))(lanes))


def _spread(builder: Any, scalar: Any, count: int = LANES) -> Any:
    alone = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT(0))
    return _pick(builder, alone, [0] * count)


def _lanewise(emit: Callable[..., Any], fewest: int = LANES) -> Any:
    """A function of lanes. A number, or a vector beside a block, is repeated to fill them."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = signature.return_type.count
        operands = [
            _pick(builder, value, (lane % kind.count for lane in range(count)))
            if isinstance(kind, Lanes)
            else _spread(builder, context.cast(builder, value, kind, types.float32), count)
            for value, kind in zip(
                cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True
            )
        ]
        return emit(builder, *operands)

    def typed(_: Any, *args: Any) -> Any:
        count = max([fewest, *(kind.count for kind in args if isinstance(kind, Lanes))])
        return Lanes(count)(types.StarArgTuple(args)), codegen

    return intrinsic(typed)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *v: _call(builder, f"llvm.{name}.v{v[0].type.count}f32", v[0].type, *v)


def _as_exponent(builder: Any, value: Any) -> Any:
    bits = ir.VectorType(INT, value.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(value, bits), bits(23)), value.type)


splat = _lanewise(lambda _, a: a)
splat_block = _lanewise(lambda _, a: a, BLOCK)
fma = _lanewise(_llvm("fmuladd"))
magnitude = _lanewise(_llvm("fabs"))
# if_less(a, b, x, y) is x where a < b, and y elsewhere, NaN included.
if_less = _lanewise(
    lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y)
)
# Moves the low 8 bits of each lane to where a float keeps its exponent.
low_bits_as_exponent = _lanewise(_as_exponent)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(
        lambda a, b: (lambda a, b: apply(a, b)) if Lanes in (type(a), type(b)) else None
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _call(builder, f"llvm.vector.reduce.fadd.{SUFFIX}", FLOAT, FLOAT(-0.0), args[0])
        result.fastmath.add("reassoc")
        return result

    return types.float32(value), codegen


@intrinsic
def add_products(_: Any, a: Any, b: Any, start: Any) -> Any:
    """A vector: `start` plus the products of two blocks' vectors."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[2]
        for first in range(0, BLOCK, LANES):
            pair = (_pick(builder, value, range(first, first + LANES)) for value in args[:2])
            result = _llvm("fmuladd")(builder, *pair, result)
        return result

    return vector(block, block, vector), codegen


def _add_halves(builder: Any, value: Any, run: int) -> Any:
    """Halve each `run` of lanes by adding its halves, until one vector is left."""
    while value.type.count > LANES:
        low = [lane for lane in range(value.type.count) if lane % run < run // 2]
        run //= 2
        high = [lane + run for lane in low]
        value = builder.fadd(_pick(builder, value, low), _pick(builder, value, high))
    return value


@intrinsic
def fold(_: Any, value: Any) -> Any:
    """A block in one vector: each of its vectors is summed down to FOLDED lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _add_halves(builder, args[0], LANES)

    return vector(block), codegen


def _address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of array[index], and how many elements its last axis has from there on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    return builder.bitcast(pointer, FLOATS.as_pointer()), left


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = INTS(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _spread(builder, builder.trunc(count, INT)))


def _loader(count: int, result: Lanes, finish: Callable[..., Any] = lambda _, v: v) -> Any:
    """Reads `count` values along the last axis, which must have that many from `index` on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args)[0]
        pointer = builder.bitcast(pointer, ir.VectorType(FLOAT, count).as_pointer())
        return finish(builder, builder.load(pointer, align=4))

    return intrinsic(lambda _, array, index: (result(array, index), codegen))


load, load_block = _loader(LANES, vector), _loader(BLOCK, block)
# Finishes what `fold` began: each lane is the sum of FOLDED values.
load_totals = _loader(LANES * FOLDED, vector, lambda builder, v: _add_halves(builder, v, FOLDED))


@intrinsic
def load_each(_: Any, array: Any, index: Any) -> Any:
    """A block whose vectors are each full of one value, from `index` on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(
            _address(context, builder, signature, args)[0], FLOAT.as_pointer()
        )
        result = ir.VectorType(FLOAT, BLOCK)(None)
        for mode in range(MODES):
            place = builder.gep(pointer, [INT(mode)])
            full = _spread(builder, builder.load(place), BLOCK)
            lanes = [lane + BLOCK * (lane // LANES == mode) for lane in range(BLOCK)]
            result = builder.shuffle_vector(result, full, ir.VectorType(INT, BLOCK)(lanes))
        return result

    return block(array, index), codegen


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """A vector or a block."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args)[0]
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=4)

    return types.void(array, index, value), codegen


@intrinsic
def load_edge(_: Any, array: Any, index: Any) -> Any:
    """Like `load`, with zeros in the lanes past the end of the last axis."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, left = _address(context, builder, signature, args)
        mask = _first_lanes(builder, left)
        name = f"llvm.masked.load.{SUFFIX}.p0"
        return _call(builder, name, FLOATS, pointer, INT(4), mask, FLOATS(None))

    return vector(array, index), codegen


@intrinsic
def store_edge(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Like `store`, dropping the lanes past the end of the last axis."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, left = _address(context, builder, signature, args)
        # A masked store is slow on AMD, so whole vectors avoid it.
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES))) as (whole, part):
            with whole:
                builder.store(args[2], pointer, align=4)
            with part:
                name, mask = f"llvm.masked.store.{SUFFIX}.p0", _first_lanes(builder, left)
                _call(builder, name, ir.VoidType(), args[2], pointer, INT(4), mask)

    return types.void(array, index, value), codegen


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] to be cached. An index out of range is harmless."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args)[0]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(2), INT(1))

    return types.void(array, index), codegen


@intrinsic
def swap_denormal_mode(_: Any, mode: Any) -> Any:
    """Set this thread's treatment of denormals to FLUSH_DENORMALS, or back to the mode returned.

    A decaying state passes through them, and x86 can take a hundred times longer on each.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine() not in ("x86_64", "AMD64"):
            return args[0]
        slot = cgutils.alloca_once(builder, INT)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, INT(~FLUSH_DENORMALS)), args[0]), slot)
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
        return builder.and_(old, INT(FLUSH_DENORMALS))

    return types.int32(types.int32), codegen
