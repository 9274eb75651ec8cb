"""Make Ctrl-C and SIGTERM stop a command, wherever in Python, Numba or LLVM they land."""

import _thread
import signal
import sys
import threading
from types import FrameType

_received = threading.Event()


def stop_on_signals() -> None:
    """Turn both signals into a KeyboardInterrupt that cannot get lost."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # As it is for a script's background job.
        signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    sys.unraisablehook = _repeat_if_dropped


def interrupted() -> bool:
    """Say whether a signal came. Compiled code may pass it on as some other exception."""
    return _received.is_set()


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    _received.set()
    raise KeyboardInterrupt


def _repeat_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    # Python drops an exception raised in a callback or a finaliser, and LLVM runs many of those.
    if issubclass(dropped.exc_type, KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM]).start()
