"""Progress of a task whose steps run on several threads."""

import threading
from typing import Any

from gridcrf._checks import Progress, checked_progress

_TOTAL = 1000


def stage(progress: Progress, start: float, stop: float) -> Progress:
    """Report a step's progress as the stretch of the whole from `start` to `stop`."""
    return lambda done, total: progress(
        round((start + (stop - start) * done / total) * _TOTAL), _TOTAL
    )


class Reporter:
    """Tells the user's `progress` how much is done: one call at a time, and never less than before.

    An exception that `progress` raises ends the task, which is how a front end cancels it.
    """

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress, self._lock, self._done = checked_progress(progress), threading.Lock(), 0.0

    def advance(self, share: float) -> None:
        """Report that a further share of the whole task is done."""
        with self._lock:
            self._done = min(self._done + share, 1)
            self._progress(round(self._done * _TOTAL), _TOTAL)

    def pulse(self, *_: object) -> None:
        """Report the same again, to give the user a chance to cancel during a long step."""
        self.advance(0)

    def finish(self) -> None:
        self.advance(1)

    @property
    def remaining(self) -> float:
        return 1 - self._done

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process reports to nobody."""
        return Reporter, ()
