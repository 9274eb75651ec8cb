"""Run a Dask graph on this machine's threads or on a cluster, with a progress bar."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import dask
import numba
from dask.callbacks import Callback

from gridcrf_apps._terminal import note, progress_bar

_CONNECT_SECONDS = 10


@contextmanager
def scheduling(address: str | None, title: str) -> Iterator[Callable[[Any], None]]:
    """Make Dask use the scheduler at `address`, or threads, and yield a function that computes."""
    if address is None:
        with dask.config.set(scheduler="threads", num_workers=numba.config.NUMBA_NUM_THREADS):
            yield functools.partial(_on_threads, title=title)
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():
            note(f"Waiting for a worker to join {address}.")
        yield functools.partial(_on_cluster, client, title=title)


def _on_threads(collection: Any, title: str) -> None:
    # Leaving the pool waits for running tasks, so that none writes after a failure is cleared up.
    with (
        progress_bar(title) as progress,
        ThreadPoolExecutor(dask.config.get("num_workers")) as pool,
    ):

        def show(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
            done, *left = (len(state[s]) for s in ("finished", "running", "ready", "waiting"))
            progress(done, done + sum(left))

        with Callback(posttask=show):
            collection.compute(pool=pool)


def _on_cluster(client: Any, collection: Any, title: str) -> None:
    from distributed import as_completed, futures_of

    futures = futures_of(client.persist(collection))
    with progress_bar(title) as progress:
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(done, len(futures))
