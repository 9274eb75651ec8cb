"""Settings of the whole process."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

Setting = Callable[[], AbstractContextManager[object]]

_thread_pools = functools.cache(ThreadpoolController)


def _shared_between_threads(setting: Setting) -> Setting:
    """The first thread in applies the setting, and undoes it when it leaves.

    The last one out could not do that, since threadpoolctl ignores all threads but the one that
    set a limit. Other threads go without the setting until the next one comes in.
    """
    lock, applied, owner, depth = threading.Lock(), ExitStack(), 0, 0

    @contextmanager
    @functools.wraps(setting)
    def shared() -> Iterator[None]:
        nonlocal owner, depth
        with lock:
            if not depth:
                applied.enter_context(setting())
                owner = threading.get_ident()
            is_owner = owner == threading.get_ident()
            depth += is_owner
        try:
            yield
        finally:
            with lock:
                depth -= is_owner
                if is_owner and not depth:
                    applied.close()

    return shared


@_shared_between_threads
@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its own would fight ours, and reorder sums."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def keep_freed_memory() -> None:
    """Spare the arrays of the next tile their page faults.

    glibc hands freed memory back to the system, beyond twice the largest block of up to 32 MiB that
    it has seen freed. This block is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)
