"""Explain the wait when Numba compiles a kernel instead of loading it from its cache."""

from contextlib import AbstractContextManager

from numba.core import event

import gridcrf
from gridcrf_apps._terminal import note

# What a second core can compile meanwhile. The window sees to that itself.
_JOBS = {"denoise": "denoise", "compare": "solvers"}


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, command: str) -> None:
        self._command, self._announced = command, False

    def on_start(self, _: event.Event) -> None:
        if not self._announced:
            self._announced = True
            note("Compiling kernels for this machine. They are cached, so later runs start faster.")
            if self._command in _JOBS:
                gridcrf.warmup(_JOBS[self._command], wait=False)

    def on_end(self, _: event.Event) -> None:
        """Nothing more to say: the command goes on."""


def compilation_note(command: str) -> AbstractContextManager[object]:
    """Return a context in which the first compilation, if there is one, is announced."""
    listening: AbstractContextManager[object]
    listening = event.install_listener("numba:compile", _FirstCompilation(command))
    return listening
