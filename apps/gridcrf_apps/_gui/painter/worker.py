"""Jobs on a background thread, so that the brush never waits."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any


class Job:
    """What a piece of work and the screen know of each other."""

    future: Future[Any]

    def __init__(self, activity: str) -> None:
        self.activity = activity  # In words for the status line.
        self.began = time.monotonic()
        self.cancelled = False

    def progress(self, done: int = 0, total: int = 0) -> None:
        """The callback for the library's functions. It stops them once the job is cancelled."""
        if self.cancelled:
            raise CancelledError


class Worker:
    """Runs jobs one after another. `on_end` is called on its thread after each."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._thread = ThreadPoolExecutor(1, "gridcrf-painter")
        self._jobs: list[Job] = []

    @property
    def jobs(self) -> list[Job]:
        """Those that have not ended, the running one first."""
        return list(self._jobs)

    def submit(self, activity: str, work: Callable[[Job], Any]) -> Job:
        job = Job(activity)
        self._jobs.append(job)
        job.future = self._thread.submit(self._run, job, work)
        return job

    def wait(self) -> None:
        """Return once all the jobs that were submitted have ended."""
        wait([self._thread.submit(lambda: None)])

    def _run(self, job: Job, work: Callable[[Job], Any]) -> Any:
        try:
            job.progress()
            return work(job)
        finally:
            self._jobs.remove(job)
            self._on_end()
