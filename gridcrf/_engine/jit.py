"""How Python becomes machine code here: a few decorators, and a cache that can be trusted."""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Everything that helps a loop to vectorise, but not "nnan" or "ninf": +inf forbids a label.
_ARITHMETIC = {"fastmath": {"contract", "nsz", "arcp", "reassoc", "afn"}, "error_model": "numpy"}
_INLINED = {**_ARITHMETIC, "forceinline": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, to run without the GIL, and keep the code on disk."""
    return _cached(function, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that makes no arrays, and so need not count references in its inner loops."""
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


class Stateless(NamedTuple):
    """The base of a class that has only methods. Numba cannot call those of an empty tuple."""

    unused: bool = False


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_ARITHMETIC, **options)
    # With no writable folder anywhere there is no cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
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


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, mended in three ways.

    It sees edits to callees in other files. Each signature has an index of its own, so processes
    that compile at the same time cannot mix up their entries. A damaged entry or a full disk
    only means compiling again.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._select(signature)
        try:
            return super().load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select(signature)
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)

    def _select(self, signature: Any) -> None:
        variant = hashlib.sha256(f"{signature} {numba.config.BOUNDSCHECK}".encode()).hexdigest()
        self._cache_file = IndexDataCacheFile(
            self._cache_path,
            f"{self._impl.filename_base}-{variant[:12]}",
            _source_digest(sys.modules[self._py_func.__module__]),
        )


@functools.cache
def _source_digest(module: ModuleType) -> str:
    """A digest of `module` and of each module of this package that it imports, however deeply."""
    found, waiting = {module.__name__: module}, [module]
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if str(name).startswith("gridcrf.") and name not in found:
                found[name] = sys.modules[name]
                waiting.append(found[name])
    files = (found[name].__file__ for name in sorted(found))
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).hexdigest()
