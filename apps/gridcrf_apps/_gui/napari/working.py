"""Work off the GUI thread, with a progress bar, a way to cancel, and errors as notifications."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from magicgui.widgets import Container, Label, ProgressBar, PushButton
from napari.qt.threading import create_worker
from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import QCoreApplication, Qt, QTimer
from qtpy.QtWidgets import QSizePolicy

from gridcrf_apps._gui.painter.editor import explain

_EXPLAINED = ValueError, TypeError, OSError, ImportError, MemoryError
_TICK_MS = 100


class ViewerTask:
    """What the work and the GUI thread know of each other."""

    def __init__(self, title: str, work: "Work", show: Callable[[Any], str]) -> None:
        self.title, self.work, self.show = title, work, show
        self.cancelled = threading.Event()
        self.share: float | None = None

    def pause(self, seconds: float = 0) -> None:
        if self.cancelled.wait(seconds):
            raise CancelledError

    def progress(self, done: float, total: float) -> None:
        self.pause()
        self.share = done / max(total, 1)

    def part(self, index: int, count: int) -> Callable[[int, int], None]:
        """The progress of one of `count` equal steps."""
        return lambda done, total: self.progress(index + done / max(total, 1), count)

    def run(self) -> Iterator[Any]:
        # The worker would take a RuntimeError, such as PyTorch's, for its own deletion.
        try:
            yield from ((result, None) for result in self.work(self))
        except Exception as error:
            yield None, error


Work = Callable[[ViewerTask], Iterator[Any]]


class Runner(Container):
    """Runs one task at a time. A new one cancels the last, and starts when that has stopped."""

    def __init__(self, steady: bool = False) -> None:
        """A steady one keeps room for its bar, so that what lies below does not jump."""
        self.status, self._bar, self.stop = plain_label(), ProgressBar(), PushButton(text="Cancel")
        self._row = Container(widgets=[self._bar, self.stop], layout="horizontal", labels=False)
        super().__init__(widgets=[self._row, self.status], labels=False)
        self.margins = self._row.margins = 0, 0, 0, 0
        policy = self._row.native.sizePolicy()
        policy.setRetainSizeWhenHidden(steady)
        self._row.native.setSizePolicy(policy)
        self._row.hide()
        self._running: ViewerTask | None = None
        self._waiting: ViewerTask | None = None
        self._ticker = QTimer(self.native, interval=_TICK_MS, timeout=self._tick)
        self.stop.clicked.connect(self.cancel)
        QCoreApplication.instance().aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return self._running is not None

    def submit(self, title: str, work: Work, show: Callable[[Any], str]) -> None:
        """`show` gets all that `work` yields, in the GUI thread, and returns a line about it."""
        self.cancel()
        self._waiting = ViewerTask(title, work, show)
        self.status.value = f"{title}…"
        if not self.busy:
            self._next()

    def cancel(self) -> None:
        self._waiting = None
        if self._running:
            self._running.cancelled.set()
            self.status.value = "Cancelled."

    def _next(self) -> None:
        self._running, self._waiting = self._waiting, None
        self._row.visible = self.busy
        if self._running is None:
            self._ticker.stop()
            return
        self._tick()
        self._ticker.start()
        signals = {"yielded": self._deliver, "finished": self._next}
        self._worker = create_worker(self._running.run, _connect=signals)

    def _deliver(self, outcome: tuple[Any, Exception | None]) -> None:
        task, (result, error) = self._running, outcome
        if task is None or task.cancelled.is_set():
            return
        self.status.value = f"{task.title} failed."
        if error:
            _notify(error)
        else:
            self.status.value = task.show(result)

    def _tick(self) -> None:
        share = self._running and self._running.share
        self._bar.native.setRange(0, 0 if share is None else 100)  # An empty range means "busy".
        self._bar.native.setValue(round(100 * (share or 0)))


def plain_label() -> Label:
    """A label that wraps its text, and takes no layer's name for markup."""
    label = Label()
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
    return label


def notifying(method: Callable[[Any], None]) -> Callable[[Any], None]:
    """Show a slot's error as it is, where the signal would wrap it in a report of its own."""

    @functools.wraps(method)
    def slot(self: Any) -> None:
        try:
            method(self)
        except Exception as error:
            _notify(error)

    return slot


def _notify(error: Exception) -> None:
    if isinstance(error, _EXPLAINED):
        show_error(explain(error) or type(error).__name__)
    else:
        notification_manager.receive_error(type(error), error, error.__traceback__)
