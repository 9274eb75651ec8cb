"""Keep BLAS to one thread: its own would fight ours, and reorder sums."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's: the first thread in sets it, and the last out lifts it."""
    with _blas_lock:
        _blas_users.append(
            _blas_users[0] if _blas_users else _thread_pools().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_users.pop()
            if not _blas_users:
                limit.restore_original_limits()


_thread_pools = functools.cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_users: list[Any] = []
