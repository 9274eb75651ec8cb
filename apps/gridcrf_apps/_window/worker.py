"""Solve and save on another thread, so that the brush never waits."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from gridcrf._segment import Preview
from gridcrf_apps._painting.painter import Painter


class Worker:
    """Runs jobs in order. Their callbacks run in the thread that calls `deliver`."""

    def __init__(self, painter: Painter, on_error: Callable[[Exception], None]) -> None:
        self._painter, self._on_error = painter, on_error
        self._thread = ThreadPoolExecutor(1, "gridcrf-window")
        self._jobs: list[tuple[Future[Any], Callable[[Any], None]]] = []
        self._newest = 0

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], Any], on_done: Callable[[Any], None]) -> None:
        self._jobs.append((self._thread.submit(job), on_done))

    def prepare(self, on_done: Callable[[None], None]) -> None:
        """Compile the kernels and compute the image's features while the first stroke is drawn."""

        def rehearse() -> None:
            _ = self._painter._scene
            noise = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
            Painter(noise, np.diag(np.arange(24) % 4)).preview()

        self.submit(rehearse, on_done)

    def preview(self, on_done: Callable[[Preview | None], None]) -> None:
        """Solve for the present marks, and give up on earlier ones. None means too few classes."""
        self._newest = ticket = self._newest + 1

        def outdated() -> bool:
            return self._newest != ticket

        def solve() -> Preview | None:
            if outdated():
                raise CancelledError
            try:
                return self._painter.preview(cancelled=outdated)
            except ValueError:
                if len(self._painter.classes) < 2 or outdated():
                    return None
                raise

        self.submit(solve, on_done)

    def deliver(self) -> None:
        while self._jobs and self._jobs[0][0].done():
            future, on_done = self._jobs.pop(0)
            try:
                outcome = future.result()
            except CancelledError:
                continue
            except Exception as error:
                self._on_error(error)
            else:
                on_done(outcome)

    def finish(self) -> None:
        """Drop the previews, but wait for any save."""
        self._newest += 1
        self._thread.shutdown()
        self.deliver()
