"""Solve and save on another thread, so that the brush never waits."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from gridcrf_apps._gui.window.compiler import Compiler

OnDone = Callable[[Any], None]
OnError = Callable[[Exception], None]


class Worker:
    """Runs jobs in order. Their callbacks run in the thread that calls `deliver`."""

    def __init__(self) -> None:
        self.compiler = Compiler()
        self._thread = ThreadPoolExecutor(1, "gridcrf-window")
        self._jobs: list[tuple[Future[Any], OnDone, OnError]] = []
        self._newest = 0

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], Any], on_done: OnDone, on_error: OnError) -> None:
        """A job may be started more than once: see `Compiler`."""
        self._jobs.append((self._thread.submit(self.compiler.run, job), on_done, on_error))

    def supersede(self) -> Callable[[], bool]:
        """Outdate all that came before. The answer says whether this has happened again since."""
        self._newest = ticket = self._newest + 1
        return lambda: self._newest != ticket

    def deliver(self) -> None:
        while self._jobs and self._jobs[0][0].done():
            future, on_done, on_error = self._jobs.pop(0)
            try:
                outcome = future.result()
            except CancelledError:
                continue
            except Exception as error:
                on_error(error)
            else:
                on_done(outcome)

    def finish(self) -> None:
        """Drop the previews, but wait for any save."""
        self.supersede()
        self.compiler.close()
        self._thread.shutdown()
        self.deliver()
