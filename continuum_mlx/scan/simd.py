"""A vector of float32 lanes for Numba.

LLVM maps it to AVX-512, AVX2 or NEON registers. Spelling the vectors out means that the kernels
never depend on the auto-vectoriser, which gives up in silence.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16  # one cache line
FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
SUFFIX = f"v{LANES}f32"
FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register


class VectorType(types.Type):
    pass


vector = VectorType(f"float32x{LANES}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _spread(builder: Any, scalar: Any) -> Any:
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, scalar, INT(0)), blank, INTS(None))


def _lanewise(emit: Callable[..., Any]) -> Any:
    """A function of vectors, in which a number stands for a vector full of it."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            value
            if kind == vector
            else _spread(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(
                cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True
            )
        ]
        return emit(builder, *operands)

    return intrinsic(lambda _, *args: (vector(types.StarArgTuple(args)), codegen))


splat = _lanewise(lambda _, a: a)
fma = _lanewise(lambda builder, *abc: _call(builder, f"llvm.fmuladd.{SUFFIX}", FLOATS, *abc))
magnitude = _lanewise(lambda builder, a: _call(builder, f"llvm.fabs.{SUFFIX}", FLOATS, a))
# if_less(a, b, x, y) is x where a < b, and y elsewhere, NaN included.
if_less = _lanewise(
    lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y)
)
# Moves the low 8 bits of each lane to where a float keeps its exponent.
low_bits_as_exponent = _lanewise(
    lambda builder, a: builder.bitcast(builder.shl(builder.bitcast(a, INTS), INTS(23)), FLOATS)
)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)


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


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """LANES values along the last axis, which must have that many from `index` on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args)[0], align=4)

    return vector(array, index), codegen


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args)[0], align=4)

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
