"""How Python becomes machine code here: a few decorators."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
from llvmlite import binding
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Everything that helps a loop to vectorise, but not "nnan" or "ninf": +inf forbids a label.
_ARITHMETIC = {"fastmath": {"contract", "nsz", "arcp", "reassoc", "afn"}, "error_model": "numpy"}
_OPTIONS: dict[str, Any] = {**_ARITHMETIC, "no_cfunc_wrapper": True}
if numba.version_info.short <= (0, 68):  # A newer Numba compiles in its own, slower way.
    from gridcrf._engine.compiler import Compiler

    _OPTIONS["pipeline_class"] = Compiler
_INLINED = {**_OPTIONS, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, to run without the GIL, and keep the code on disk."""
    return _cached(function, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that makes no arrays. It counts no references, and compiles much sooner."""
    return _cached(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def inline_methods(record: Class) -> Class:
    """Let kernels call the methods of a NamedTuple.

    A kernel is compiled once for each class that it is given, so the call costs nothing at run
    time. Methods of one name must have the same parameters in every class.
    """
    for name, method in inspect.getmembers(record, inspect.isfunction):
        if not name.startswith("_"):
            _implementations(name, inspect.signature(method))[record] = method
    return record


def has_wide_vectors() -> bool:
    """Whether kernels are compiled for AVX-512, whose 32 registers hold 16 floats each."""
    is_for_host = numba.config.CPU_NAME is None and numba.config.CPU_FEATURES is None
    return is_for_host and bool(binding.get_host_cpu_features().get("avx512f"))


def keeps_code() -> bool:
    """Whether compiled kernels can be kept on disk."""
    _require_compiler()
    return type(getattr(kernel(keeps_code), "_cache", None)).__name__ == "VerifiedCache"


class Stateless(NamedTuple):
    """The base of a class that has only methods. Numba cannot call those of an empty tuple."""

    unused: bool = False


def _require_compiler(*_: object) -> None:
    if numba.config.DISABLE_JIT:
        raise ValueError("gridcrf's kernels use vector instructions: unset NUMBA_DISABLE_JIT")


def _cached(function: Function, **options: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return cast(Function, _require_compiler)
    compiled = numba.njit(function, nogil=True, **_OPTIONS, **options)
    # With no writable folder, or a Numba whose private classes have changed, there is no cache,
    # and each process compiles for itself.
    with contextlib.suppress(Exception):
        from gridcrf._engine.cache import VerifiedCache

        compiled._cache = VerifiedCache(function)
    return cast(Function, compiled)


_METHODS: dict[str, dict[type, Callable[..., Any]]] = {}


def _implementations(name: str, signature: inspect.Signature) -> dict[type, Callable[..., Any]]:
    if name not in _METHODS:
        by_class = _METHODS[name] = {}

        def choose(self: Any, *_: Any) -> Callable[..., Any] | None:
            return by_class.get(self.instance_class)

        choose.__signature__ = signature  # type: ignore[attr-defined]
        register = overload_method(
            numba.types.BaseNamedTuple, name, strict=False, jit_options=_INLINED
        )
        register(choose)
    return _METHODS[name]
