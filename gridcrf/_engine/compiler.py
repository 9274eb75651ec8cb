"""Numba's compiler, without the work that lean kernels do not need.

Numba treats each function as a whole program: it optimises it, makes machine code, and does both
again inside every caller. Here an `inline` function is only translated to LLVM, once, and a kernel
is optimised once, with all its callees in place.

This rests on Numba's private classes, so `jit` uses it only with versions that it was tested on.
"""

import gc
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes, untyped_passes
from numba.extending import models, register_model

_INLINE_RESULTS: dict[Any, Any] = {}


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """The `pipeline_class` of every kernel and inline function."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        if self._is_inline():
            # Numba would compile it once for kernels, and again for other inline functions.
            key = function, tuple(self.state.args), self.state.flags.nrt
            if key not in _INLINE_RESULTS:
                _INLINE_RESULTS[key] = super().compile_extra(function)
            return _INLINE_RESULTS[key]._replace(metadata=None)  # Or Numba would time it twice.
        was_collecting = gc.isenabled()
        try:
            gc.disable()  # Compiling makes millions of objects, and keeps most of them.
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        if self.state.flags.nrt:  # It takes all of Numba's passes to prune reference counts.
            return [pipeline]
        library = _InlineLibrary if self._is_inline() else _KernelLibrary
        self.state.library = library(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        needless = (
            untyped_passes.InlineClosureLikes,
            typed_passes.NopythonRewrites,  # It fuses expressions of whole arrays.
            typed_passes.IRLegalization,  # It marks where each reference is dropped.
        )
        pipeline.passes = [
            (_LoweringPass if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in needless
        ]
        return [pipeline]

    def _is_inline(self) -> bool:
        return bool(self.state.flags.no_cpython_wrapper)


class _Lower(lowering.Lower):  # type: ignore[misc]
    """From Numba's form of a function to LLVM's."""

    def init(self) -> None:
        super().init()
        # Use arguments as they come. Numba would store each, and load all of it at every use.
        assignments = self.func_ir._definitions
        self._singly_assigned_vars |= {a for a in self.fndesc.args if len(assignments[a]) == 1}

    def post_lower(self) -> None:
        """Unroll only loops of a known length. The others are mostly short, and run no faster."""
        option = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        options = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        options.operands = options, option  # A loop's options begin with themselves.
        for block in self.function.blocks:
            if block.terminator and block.terminator.opname == "br":
                block.terminator.set_metadata("llvm.loop", options)
        super().post_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "gridcrf_lowering"
    lowering_class = _Lower


class _RecordModel(models.TupleModel):  # type: ignore[misc]
    """A named tuple that is passed whole. Numba would take it apart at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


@register_model(numba.types.NamedTuple)  # type: ignore[untyped-decorator]
def _model_of_named_tuple(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("gridcrf.")
    return (_RecordModel if is_ours else models.TupleModel)(manager, kind)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's LLVM code."""

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code, which may be copied into many callers."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class _InlineLibrary(_Library):
    """It never becomes machine code, so it also stands in for the engine that would run it."""

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> "_InlineLibrary":
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """An environment holds Python objects, which lean code does not use."""


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        # The linker drops a function that nothing calls yet, so callers must come first.
        self._linking_libraries = _callees_first(self, [])[::-1]
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _callees_first(caller: _Library, found: list[Any]) -> list[Any]:
    """Add the libraries that `caller` needs to `found`, each after those that it needs."""
    for callee in caller._linking_libraries:
        if callee not in found:
            if isinstance(callee, _InlineLibrary):
                _callees_first(callee, found)
            found.append(callee)
    return found
