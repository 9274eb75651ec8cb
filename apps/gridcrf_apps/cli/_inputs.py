"""Open a command's images: in memory, or in chunks for this machine's threads or a Dask cluster."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numba
import numpy as np

from gridcrf import io
from gridcrf.support import require_extra
from gridcrf_apps._terminal import note, progress_bar
from gridcrf_apps.cli._options import Reading

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Inputs:
    """How to read the images of one command. `client` is that of a Dask cluster."""

    reading: Reading
    client: Any = None

    def needs_chunks(self, *paths: Path) -> bool:
        return self.client is not None or any(map(io.is_large, paths))

    def open(self, path: Path, *companions: Path) -> io.Image:
        """As a viewer would show it. It is lazy if it, or a file that goes with it, is large."""
        lazy = self.needs_chunks(path, *companions)
        return io.read(path, **self.reading._asdict(), lazy=lazy).displayed()

    def open_all(self, path: Path) -> list[io.Image]:
        """Each run of pages that are alike, with its colours coded as the file codes them."""
        return io.read_all(path, **self.reading._asdict(), lazy=self.needs_chunks(path))

    def computing(self, title: str) -> Callable[[Any], None]:
        """The `compute` for `io.write`, with a progress bar."""
        if self.client is None:
            return functools.partial(_on_threads, title)
        return functools.partial(_on_cluster, self.client, title)


def is_lazy(image: io.Image) -> bool:
    return not isinstance(image.array, np.ndarray)


def require_memory_for(image: io.Image, **flags: object) -> None:
    """Refuse the `flags` that are set, if the image is worked on in chunks."""
    given = [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]
    if given and is_lazy(image):
        raise click.UsageError(
            f"{' and '.join(given)} cannot go with a file this large, or with --scheduler, which "
            "work in chunks"
        )


@contextmanager
def opening(reading: Reading, scheduler: str | None) -> Iterator[Inputs]:
    """Connect to the Dask `scheduler`, if there is one, for as long as the block runs."""
    if scheduler is None:
        yield Inputs(reading)
        return
    require_extra("dask", "--scheduler")
    from distributed import Client

    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise ConnectionError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        if not client.nthreads():
            note(f"Waiting for a worker to join {scheduler}.")
        yield Inputs(reading, client)


def _on_threads(title: str, collection: Any) -> None:
    from dask.callbacks import Callback

    # Leaving the pool waits for running tasks, so that none writes after a failure is cleared up.
    with (
        progress_bar(title) as progress,
        ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool,
    ):

        def show(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
            done, *left = (len(state[s]) for s in ("finished", "running", "ready", "waiting"))
            progress(done, done + sum(left))

        with Callback(posttask=show):
            collection.compute(scheduler="threads", pool=pool)


def _on_cluster(client: Any, title: str, collection: Any) -> None:
    from distributed import as_completed, futures_of

    futures = futures_of(client.persist(collection))
    with progress_bar(title) as progress:
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(done, len(futures))
