"""Compile kernels in a child process, since Numba's compiler can stop every thread for seconds.

A job that meets a kernel that is not in the cache on disk is abandoned. The child compiles that
kernel into the cache, and the job starts again.
"""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TypeVar

from numba.core import event

Outcome = TypeVar("Outcome")


class Compiler:
    """`run` is for one thread, which is not the main one."""

    def __init__(self) -> None:
        self.busy = False
        self._child: subprocess.Popen[bytes] | None = None
        self._asked: set[tuple[object, ...]] = set()
        self._is_of_use = True
        self._starting = threading.Lock()

    def run(self, job: Callable[[], Outcome]) -> Outcome:
        try:
            while self._is_of_use:
                try:
                    with event.install_listener("numba:compile", _Refusal()):
                        return job()
                except _NotCached as missing:
                    self.busy = True
                    # A kernel that is missed twice shows that no cache can be written.
                    if missing.args in self._asked or not self._compile(missing.args):
                        self.close()
                    self._asked.add(missing.args)
            return job()
        finally:
            self.busy = False

    def close(self) -> None:
        """From now on, jobs compile for themselves."""
        with self._starting:
            self._is_of_use = False
            if self._child:
                self._child.kill()
                self._child.wait()

    def _compile(self, request: tuple[object, ...]) -> bool:
        with contextlib.suppress(OSError, pickle.PicklingError):
            with self._starting:
                if not self._is_of_use:
                    return False
                self._child = child = self._child or subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            assert child.stdin and child.stdout
            pickle.dump(request, child.stdin)
            return bool(child.stdout.read(1))
        return False


class _NotCached(BaseException):
    """Holds a kernel's name and signature. It is no `Exception`, so no job takes it for its own."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, started: event.Event) -> None:
        if threading.current_thread() is not threading.main_thread():
            function, types = started.data["dispatcher"].py_func, started.data["args"]
            raise _NotCached(f"{function.__module__}:{function.__qualname__}", tuple(types))

    def on_end(self, _: event.Event) -> None:
        """Only the start matters."""


def _serve() -> None:
    with contextlib.suppress(EOFError):
        while True:
            name, types = pickle.load(sys.stdin.buffer)
            resolve_name(name).compile(types)
            print(end=".", flush=True)


if __name__ == "__main__":
    _serve()
