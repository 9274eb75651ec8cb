"""Tasks on a background thread, so that the brush never waits."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any


class Task:
    """What a piece of work and the screen know of each other."""

    future: Future[Any]

    def __init__(self, activity: str) -> None:
        self.activity = activity  # In words for the status line.
        self.began = time.monotonic()
        self.cancelled = False

    def progress(self, done: int = 0, total: int = 0) -> None:
        """The callback for the library's functions. It stops them once the task is cancelled."""
        if self.cancelled:
            raise CancelledError


class Worker:
    """Runs tasks one after another. `on_end` is called on its thread after each."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._thread = ThreadPoolExecutor(1, "gridcrf-painter")
        self._tasks: list[Task] = []

    @property
    def tasks(self) -> list[Task]:
        """Those that have not ended, the running one first."""
        return list(self._tasks)

    def submit(self, activity: str, work: Callable[[Task], Any]) -> Task:
        task = Task(activity)
        self._tasks.append(task)
        task.future = self._thread.submit(self._run, task, work)
        return task

    def wait(self) -> None:
        """Return once all the tasks that were submitted have ended."""
        wait([self._thread.submit(lambda: None)])

    def _run(self, task: Task, work: Callable[[Task], Any]) -> Any:
        try:
            task.progress()
            return work(task)
        finally:
            self._tasks.remove(task)
            self._on_end()
