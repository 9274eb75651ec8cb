"""One pool of threads for every kernel.

Kernels are serial and release the GIL; they run side by side on bands of rows. Numba's own
threading layers either abort when two Python threads call in, or die in a forked child.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from queue import SimpleQueue
from typing import Generic, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def bands(length: int, shortest: int = 1) -> list[tuple[int, int]]:
    """Cut range(length) into a (start, stop) for each thread, none shorter than `shortest`."""
    count = max(1, min(thread_count(), length // max(shortest, 1)))
    return list(pairwise(length * i // count for i in range(count + 1)))


def row_bands(height: int, values_per_row: int) -> list[tuple[int, int]]:
    """Bands of rows, each with enough work to be worth waking a thread."""
    return bands(height, shortest=(1 << 16) // max(values_per_row, 1))


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, with free threads taking the next item.

    The caller works too, so it sees Ctrl-C between two items. Nested calls run serially,
    unless this one leaves threads idle.
    """
    items = list(items)
    helpers = min(thread_count(), len(items)) - 1
    if helpers < 1 or getattr(_this_thread, "is_working", False):
        return [function(item) for item in items]
    job = _Job(function, items)
    _pool.offer(job.work, helpers)
    return job.finish()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep `parallel_map` serial, where the caller has a task on each core already."""
    before = getattr(_this_thread, "is_working", False)
    try:
        _this_thread.is_working = True
        yield
    finally:
        _this_thread.is_working = before


class _Job(Generic[Item, Result]):
    """Items that any thread may take. The caller never waits for a helper that has not begun."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self._function = function
        self._fills_the_pool = len(items) >= thread_count()
        self._waiting = list(enumerate(items))[::-1]
        self._results: dict[int, Result] = {}
        self._errors: list[BaseException] = []
        self._helpers: list[threading.Lock] = []

    def work(self) -> None:
        running = threading.Lock()
        with running:
            self._helpers.append(running)
            try:
                self._take_items()
            except BaseException as error:
                self._errors.append(error)

    def finish(self) -> list[Result]:
        try:
            self._take_items()
        finally:
            for running in self._helpers:
                with running:
                    pass
        if self._errors:
            raise self._errors[0]
        return [self._results[index] for index in range(len(self._results))]

    def _take_items(self) -> None:
        try:
            _this_thread.is_working = self._fills_the_pool
            while True:
                try:
                    index, item = self._waiting.pop()
                except IndexError:
                    return
                self._results[index] = self._function(item)
        finally:
            self._waiting.clear()  # After an error or Ctrl-C, nobody starts another item.
            _this_thread.is_working = False


class _Pool:
    """A bare queue: `concurrent.futures` takes as long to hand over as a small sweep does."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def offer(self, task: Callable[[], None], helpers: int) -> None:
        with self._growing:
            while self._size < thread_count() - 1:
                threading.Thread(target=self._serve, name="gridcrf", daemon=True).start()
                self._size += 1
        for _ in range(helpers):
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


_this_thread = threading.local()
_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # A child inherits none of the threads.
