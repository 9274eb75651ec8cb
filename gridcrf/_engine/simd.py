"""Arithmetic on 16 floats at a time, for use inside kernels.

A kernel written with these reads like the textbook loop for one pixel and runs on sixteen. Nothing
is left to the auto-vectoriser, which gives up silently and is slow to compile.

    cost = vectors(array)               # (K, 16) floats, seen as K vectors
    cost[k] = minimum(cost[k], cap) + 1  # numbers take the type of the vector beside them

Vectors have + - * /, abs, and comparisons, whose results combine with & and |. Indices count from
0 and do not wrap. The functions with empty bodies here are filled in by the compiler.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.jit import has_wide_vectors
from gridcrf._engine.vector_types import HALF_LANES as HALF_LANES
from gridcrf._engine.vector_types import LANES as LANES
from gridcrf._engine.vector_types import (
    VectorsType,
    VectorType,
    index_values,
    instruction,
    make_view,
)

Vector: TypeAlias = Any
Vectors: TypeAlias = Any

REGISTER = LANES if has_wide_vectors() else HALF_LANES  # The lanes of `load_register`.

_INT32 = ir.IntType(32)
_OPERANDS = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """`np.zeros` that starts on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(np.empty, shape, dtype)


def _aligned(make: Callable[..., Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw: NDArray[Any] = make(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def vectors(array: NDArray[Any]) -> Vectors:
    """A C-contiguous (..., 16) array as (...) vectors. The kernel's caller must own the array."""


def half_vectors(array: NDArray[Any]) -> Vectors:
    """The same for a (..., 8) array. Where the lanes are labels, fewer then stand empty."""


def load(array: NDArray[Any], index: int | tuple[int, ...]) -> Vector:
    """The 16 numbers from `array[index]` on, along the last axis of a C-contiguous array."""


def load_register(array: NDArray[Any], index: int | tuple[int, ...]) -> Vector:
    """Like `load`, but only `REGISTER` numbers, for a kernel that keeps many vectors in use.

    With AVX2, eight vectors of 16 floats fill all the registers.
    """


def store(array: NDArray[Any], index: int | tuple[int, ...], value: Vector) -> None:
    """The reverse of `load` and of `load_register`."""


def gather(row: NDArray[Any], indices: Vector) -> Vector:
    """`row[i]` for the whole number i in each lane."""


def prefetch(tile: Vectors, k: int) -> None:
    """Start bringing tile[k] into the cache. An index past the end is harmless."""


def full_like(like: Vector, value: float) -> Vector:
    """`value` in every lane, with the precision of `like`."""


def minimum(a: Vector, b: Vector) -> Vector:
    """The lesser in each lane, or `b` where either is NaN."""


def maximum(a: Vector, b: Vector) -> Vector:
    """The greater in each lane, or `b` where either is NaN."""


def where(condition: Vector, a: Vector, b: Vector) -> Vector:
    """`a` in the lanes where the condition holds, and `b` in the others."""


def floor(a: Vector) -> Vector:
    """Each lane rounded down."""


def lane_sum(a: Vector) -> float:  # type: ignore[empty-body]
    """The sum of the lanes, in float64."""


def lane_max(a: Vector) -> float:  # type: ignore[empty-body]
    """The greatest lane."""


def lane_min(a: Vector) -> float:  # type: ignore[empty-body]
    """The least lane."""


def any_lane(condition: Vector) -> bool:  # type: ignore[empty-body]
    """Whether the condition holds in some lane."""


def shift_up(a: Vector, rest: Vector) -> Vector:
    """Lane i takes a[i - 1]. The first lane keeps its value in `rest`."""


def shift_down(a: Vector, rest: Vector) -> Vector:
    """Lane i takes a[i + 1]. The last lane keeps its value in `rest`."""


def power_of_two(exponent: Vector) -> Vector:
    """2 ** exponent for whole exponents, and 0 below the range of normal numbers."""


def binary_exponent(a: Vector) -> Vector:
    """floor(log2(a)) for positive normal numbers."""


def _vector_among(*operands: Any) -> Any:
    """The one vector type among the operands. Mixing precisions is a typing error."""
    kinds = {operand for operand in operands if isinstance(operand, VectorType)}
    return kinds.pop() if len(kinds) == 1 else None


def _mask_among(*operands: Any) -> Any:
    vector = _vector_among(*operands)
    return vector and VectorType(types.boolean, vector.lanes)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    target = _vector_among(*kinds)

    def broadcast(kind: Any, value: Any) -> Any:
        if kind == target:
            return value
        blank = ir.Constant(context.get_value_type(target), None)
        number = context.cast(builder, value, kind, target.dtype)
        first = builder.insert_element(blank, number, _INT32(0))
        return _shuffle(builder, first, blank, [0] * target.lanes)

    return list(map(broadcast, kinds, values))


def _define_binary(
    functions: list[Any], emit: Callable[[Any, Any, Any], Any], result: Any = _vector_among
) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature.args, arguments))

    for function in functions:
        for operands in _OPERANDS:
            instruction(function, result, *operands)(generate)


def _define_unary(
    function: Any, emit: Callable[[Any, Any], Any], result: Any = _vector_among
) -> None:
    instruction(function, result, VectorType)(lambda _, builder, __, values: emit(builder, *values))


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    # Fusing a multiply with an add is the only liberty that the compiler may take.
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    compare = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, a, b: getattr(builder, compare)(symbol, a, b, flags=["contract"])


def _extreme(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


def _llvm_function(name: str) -> Callable[[Any, Any], Any]:
    def call(builder: Any, a: Any) -> Any:
        full_name = f"llvm.{name}.v{a.type.count}{a.type.element.intrinsic_name}"
        kind = ir.FunctionType(a.type, [a.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [a])

    return call


def _in_float64(builder: Any, a: Any) -> Any:
    wide = ir.VectorType(ir.DoubleType(), a.type.count)
    return a if a.type == wide else builder.fpext(a, wide)


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def reduce(builder: Any, a: Any) -> Any:
        while half := a.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            a = combine(builder, _shuffle(builder, a, a, low), _shuffle(builder, a, a, high))
        return builder.extract_element(_in_float64(builder, a), _INT32(0))

    return reduce


def _emit_lane_sum(builder: Any, a: Any) -> Any:
    return _reduction(_arithmetic("fadd"))(builder, _in_float64(builder, a))


def _emit_shift_up(builder: Any, a: Any, rest: Any) -> Any:
    return _shuffle(builder, a, rest, [a.type.count, *range(a.type.count - 1)])


def _emit_shift_down(builder: Any, a: Any, rest: Any) -> Any:
    return _shuffle(builder, a, rest, [*range(1, a.type.count), 2 * a.type.count - 1])


def _float_format(a: Any) -> tuple[Any, int, int]:
    """The integer vector of the same width, the bits of the mantissa, and the exponent's bias."""
    if a.type.element == ir.DoubleType():
        return ir.VectorType(ir.IntType(64), a.type.count), 52, 1023
    return ir.VectorType(_INT32, a.type.count), 23, 127


def _emit_power_of_two(builder: Any, exponent: Any) -> Any:
    bits, mantissa, bias = _float_format(exponent)
    exponent = _extreme(">")(builder, exponent, exponent.type(-bias))
    # Adding 2 ** mantissa leaves the biased exponent, as an integer, in the lowest bits.
    biased = _arithmetic("fadd")(builder, exponent, exponent.type(2.0**mantissa + bias))
    shifted = builder.shl(builder.bitcast(biased, bits), bits(mantissa))
    return builder.bitcast(shifted, exponent.type)


def _emit_any_lane(builder: Any, condition: Any) -> Any:
    bits = builder.bitcast(condition, ir.IntType(condition.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _emit_binary_exponent(builder: Any, a: Any) -> Any:
    bits, mantissa, bias = _float_format(a)
    biased = builder.lshr(builder.bitcast(a, bits), bits(mantissa))
    return builder.sitofp(builder.sub(biased, bits(bias)), a.type)


_define_binary([operator.add, operator.iadd], _arithmetic("fadd"))
_define_binary([operator.sub, operator.isub], _arithmetic("fsub"))
_define_binary([operator.mul, operator.imul], _arithmetic("fmul"))
_define_binary([operator.truediv, operator.itruediv], _arithmetic("fdiv"))
_define_binary([operator.and_, operator.iand], lambda builder, a, b: builder.and_(a, b))
_define_binary([operator.or_, operator.ior], lambda builder, a, b: builder.or_(a, b))
for _function, _symbol in [
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
    (operator.ne, "!="),
]:
    _define_binary([_function], _comparison(_symbol), _mask_among)
_define_binary([minimum], _extreme("<"))
_define_binary([maximum], _extreme(">"))
_define_binary([full_like], lambda _, __, value: value)
_define_binary([shift_up], _emit_shift_up)
_define_binary([shift_down], _emit_shift_down)
_define_unary(operator.neg, lambda builder, a: builder.fneg(a))
_define_unary(abs, _llvm_function("fabs"))
_define_unary(floor, _llvm_function("floor"))
_define_unary(power_of_two, _emit_power_of_two)
_define_unary(binary_exponent, _emit_binary_exponent)
_define_unary(lane_sum, _emit_lane_sum, lambda _: types.float64)
_define_unary(lane_max, _reduction(_extreme(">")), lambda _: types.float64)
_define_unary(lane_min, _reduction(_extreme("<")), lambda _: types.float64)
_define_unary(any_lane, _emit_any_lane, lambda _: types.boolean)


@instruction(where, lambda _, a, b: _vector_among(a, b), VectorType, types.Type, types.Type)
def _where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    a, b = _as_vectors(context, builder, signature.args[1:], arguments[1:])
    return builder.select(arguments[0], a, b)


def _vectors_type(lanes: int, array: Any) -> Any:
    return VectorsType(array.dtype, lanes, array.ndim - 1) if array.layout == "C" else None


@instruction(vectors, partial(_vectors_type, LANES), types.Array)
@instruction(half_vectors, partial(_vectors_type, HALF_LANES), types.Array)
def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    *shape, lanes = cgutils.unpack_tuple(builder, array.shape)
    if context.enable_boundscheck:
        last = cgutils.intp_t(signature.return_type.lanes - 1)
        cgutils.do_boundscheck(context, builder, last, lanes)
    return make_view(context, builder, signature.return_type, array.data, shape)


def _address_in_array(
    context: Any, builder: Any, signature: Any, arguments: Any, vector: Any
) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    indices = index_values(context, builder, signature.args[1], arguments[1])
    checked = context.enable_boundscheck
    if checked:
        last = builder.add(indices[-1], cgutils.intp_t(vector.lanes - 1))
        length = builder.extract_value(array.shape, kind.ndim - 1)
        cgutils.do_boundscheck(context, builder, last, length)
    first = cgutils.get_item_pointer(context, builder, kind, array, indices, boundscheck=checked)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _loaded_type(array: Any, _: Any, lanes: int = LANES) -> Any:
    return VectorType(array.dtype, lanes) if array.layout == "C" else None


@instruction(load_register, partial(_loaded_type, lanes=REGISTER), types.Array, types.Type)
@instruction(load, _loaded_type, types.Array, types.Type)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address_in_array(context, builder, signature, arguments, signature.return_type)
    return builder.load(address, align=4)


def _stored_type(array: Any, index: Any, value: Any) -> Any:
    return types.none if _loaded_type(array, index, value.lanes) == value else None


@instruction(store, _stored_type, types.Array, types.Type, VectorType)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address_in_array(context, builder, signature, arguments, signature.args[2])
    builder.store(arguments[2], address, align=4)
    return context.get_dummy_value()


@instruction(gather, _loaded_type, types.Array, VectorType)
def _gather(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    row = context.make_array(kind)(context, builder, arguments[0])
    indices = builder.fptosi(arguments[1], ir.VectorType(_INT32, LANES))
    result = ir.Constant(context.get_value_type(signature.return_type), None)
    for lane in map(_INT32, range(LANES)):
        index = builder.sext(builder.extract_element(indices, lane), cgutils.intp_t)
        address = cgutils.get_item_pointer(
            context, builder, kind, row, [index], boundscheck=context.enable_boundscheck
        )
        result = builder.insert_element(result, builder.load(address), lane)
    return result


@instruction(prefetch, lambda *_: types.none, VectorsType, types.Integer)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0])
    [k] = index_values(context, builder, signature.args[1], arguments[1])
    tile = signature.args[0]
    first = builder.gep(view.data, [builder.mul(k, cgutils.intp_t(tile.lanes))])
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, tile.lanes * tile.dtype.bitwidth // 8, 64):
        line = builder.gep(builder.bitcast(first, cgutils.voidptr_t), [_INT32(offset)])
        builder.call(function, [line, _INT32(0), _INT32(2), _INT32(1)])  # read, level 2, data
    return context.get_dummy_value()
