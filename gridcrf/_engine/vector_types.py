"""The two Numba types behind `simd`: a vector of numbers, and an array seen as vectors."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES, HALF_LANES = 16, 8


class VectorType(types.Type):  # type: ignore[misc]
    """An LLVM vector. The back end splits it to fit the registers of AVX-512, AVX2 or NEON."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


class VectorsType(types.Type):  # type: ignore[misc]
    """A pointer and a shape. Unlike an array view, it has no reference count to keep up."""

    def __init__(self, dtype: Any, lanes: int, ndim: int) -> None:
        self.dtype, self.lanes, self.ndim = dtype, lanes, ndim
        super().__init__(f"Vectors({dtype} x {lanes}, {ndim})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


@register_model(VectorsType)
class _VectorsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: VectorsType) -> None:
        shape = types.UniTuple(types.intp, view.ndim)
        super().__init__(manager, view, [("data", types.CPointer(view.dtype)), ("shape", shape)])


def instruction(
    function: Callable[..., Any], result_type: Callable[..., Any], *argument_types: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make the decorated code generator the meaning of `function` for these argument types.

    Unlike `numba.extending.overload`, this emits LLVM in place, with nothing more to compile.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            if len(arguments) == len(argument_types) and all(
                map(isinstance, arguments, argument_types)
            ):
                arguments = [types.unliteral(argument) for argument in arguments]
                result = result_type(*arguments)
                return None if result is None else result(*arguments)
            return None

    infer_global(function)(Template)
    return lower_builtin(function, *argument_types)  # type: ignore[no-any-return]


def index_values(context: Any, builder: Any, index_type: Any, index: Any) -> list[Any]:
    """An integer or a tuple of integers, as a list of machine words."""
    if isinstance(index_type, types.Integer):
        return [context.cast(builder, index, index_type, types.intp)]
    parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    return [context.cast(builder, value, kind, types.intp) for value, kind in parts]


def make_view(context: Any, builder: Any, view_type: Any, data: Any, shape: list[Any]) -> Any:
    view = cgutils.create_struct_proxy(view_type)(context, builder)
    view.data, view.shape = data, cgutils.pack_array(builder, shape)
    return view._getvalue()


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, list[Any]]:
    """The address of view[index], and the shape that remains there."""
    view = cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0])
    shape = cgutils.unpack_tuple(builder, view.shape)
    indices = index_values(context, builder, signature.args[1], arguments[1])
    offset = cgutils.intp_t(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length)
        if axis < len(indices):
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, indices[axis], length, axis)
            offset = builder.add(offset, indices[axis])
    offset = builder.mul(offset, cgutils.intp_t(signature.args[0].lanes))
    return builder.gep(view.data, [offset], inbounds=True), shape[len(indices) :]


def _item_type(view: VectorsType, index: Any) -> Any:
    remaining = view.ndim - (1 if isinstance(index, types.Integer) else len(index))
    if remaining < 0:
        return None
    if remaining == 0:
        return VectorType(view.dtype, view.lanes)
    return VectorsType(view.dtype, view.lanes, remaining)


@instruction(operator.getitem, _item_type, VectorsType, types.Integer)
@instruction(operator.getitem, _item_type, VectorsType, types.BaseTuple)
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, shape = _locate(context, builder, signature, arguments)
    if shape:
        return make_view(context, builder, signature.return_type, address, shape)
    vector = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)


def _set_type(view: VectorsType, index: Any, value: VectorType) -> Any:
    return types.none if _item_type(view, index) == value else None


@instruction(operator.setitem, _set_type, VectorsType, types.Integer, VectorType)
@instruction(operator.setitem, _set_type, VectorsType, types.BaseTuple, VectorType)
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, _ = _locate(context, builder, signature, arguments)
    value = arguments[2]
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)
    return context.get_dummy_value()


@instruction(len, lambda _: types.intp, VectorsType)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0])
    return builder.extract_value(view.shape, 0)
