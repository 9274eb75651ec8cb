"""Reporting progress and cancelling, however long a tile takes.

The work runs on a thread of its own. The caller's thread calls `progress` several times a second,
and if that raises, the work stops at its next step of a solver.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from queue import Empty, SimpleQueue
from typing import TypeVar

from gridcrf._checks import Progress

Result = TypeVar("Result")

_INTERVAL = 0.25  # Seconds.


class Watch:
    """What the work sees of its caller. Any thread may use it."""

    def __init__(self) -> None:
        self.reports: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
        self.is_cancelled, self._lock, self._done, self._total = False, threading.Lock(), 0, 0

    def begin(self, total: int) -> None:
        self._total = total
        self.reports.put((0, total))

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            self.reports.put((self._done, self._total))

    def check(self, *_: int) -> None:
        if self.is_cancelled:
            raise CancelledError


def watched(work: Callable[[Watch], Result], progress: Progress | None) -> Result:
    watch = Watch()
    if progress is None:
        return work(watch)
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(watch))
        except BaseException as error:
            outcome.set_exception(error)
        watch.reports.put(None)

    threading.Thread(target=run, name="gridcrf denoise", daemon=True).start()
    latest: tuple[int, int] | None = 0, 1
    try:
        while latest:
            progress(*latest)
            try:
                latest = watch.reports.get(timeout=_INTERVAL)
            except Empty:
                continue
    finally:
        watch.is_cancelled = True
    return outcome.result()
