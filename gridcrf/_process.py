"""Settings of the whole process, changed for as long as some thread needs them."""

import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

Setting = Callable[[], AbstractContextManager[object]]

# For each setting: its number in mallopt(3), and a size that holds a tile's arrays.
_MALLOC_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 28),
    "MALLOC_TOP_PAD_": (-2, 1 << 26),
    "MALLOC_MMAP_THRESHOLD_": (-3, 1 << 25),
}
_GLIBC_DEFAULT = "131072"

_thread_pools = functools.cache(ThreadpoolController)


def _shared_between_threads(setting: Setting) -> Setting:
    """The first thread in applies the setting, and the last one out undoes it."""
    lock, applied, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    @functools.wraps(setting)
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                applied.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    applied.close()

    return shared


@_shared_between_threads
@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its own would fight ours, and reorder sums."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@_shared_between_threads
@contextmanager
def recycling_memory() -> Iterator[None]:
    """Let a task reuse the memory that it frees, and give that back afterwards.

    Dask starts its workers with MALLOC_TRIM_THRESHOLD_ set, so glibc returns every freed array to
    the system and faults the next one in page by page. That takes a third of the denoiser's time.
    """
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    before = {name: int(os.environ.get(name, _GLIBC_DEFAULT), 0) for name in _MALLOC_SETTINGS}
    for number, size in _MALLOC_SETTINGS.values():
        libc.mallopt(number, size)
    try:
        yield
    finally:
        for name, (number, _) in _MALLOC_SETTINGS.items():
            libc.mallopt(number, before[name])
        libc.malloc_trim(0)
