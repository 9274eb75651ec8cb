"""Explain the wait when Numba compiles a kernel instead of loading it from its cache."""

from contextlib import AbstractContextManager

from numba.core import event

from gridcrf_apps._terminal import note


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            note("Compiling kernels for this machine. They are cached, so later runs start faster.")

    def on_end(self, _: event.Event) -> None:
        """Nothing more to say: the command goes on."""


def compilation_note() -> AbstractContextManager[object]:
    """Return a context in which the first compilation, if there is one, is announced."""
    listening: AbstractContextManager[object]
    listening = event.install_listener("numba:compile", _FirstCompilation())
    return listening
