"""Fill the cache of compiled kernels, in several processes: Numba compiles on one core."""

import hashlib
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numba
from llvmlite import binding

from gridcrf._atomic import atomic_write
from gridcrf._checks import ArgumentError, Progress, checked_progress
from gridcrf._engine.jit import keeps_code, kernel
from gridcrf._engine.threads import thread_count
from gridcrf._rehearsals import JOBS

Step = tuple[str, int]

_PACKAGE = Path(__file__).parent
_CHILD = "import sys; sys.path.insert(0, {!r}); from gridcrf._rehearsals import {} as f; f({!r})"
_INTERVAL = 0.2  # Seconds between calls of `progress`.


def warmup(
    jobs: str | Iterable[str] | None = None, *, wait: bool = True, progress: Progress | None = None
) -> None:
    """Compile kernels now, so that first runs need not: for a container image or a cluster.

    It returns at once for jobs that it has done before.

    Parameters
    ----------
    jobs : "denoise", "segment", "learn", "solvers", "chain", or a list of them
        By default, all.
    wait : bool
        If false, return at once, and let a spare core compile what the jobs need last while the
        caller goes on to what they need first.
    progress : callable, optional
        Called with `(done, total)` several times a second. To cancel, raise an exception from it.

    Raises
    ------
    OSError
        If the compiled kernels could not be kept on disk.
    """

    names = list(JOBS) if jobs is None else [jobs] if isinstance(jobs, str) else list(jobs)
    if not names or not set(names) <= set(JOBS):
        raise ArgumentError("jobs", f"must be some of {', '.join(JOBS)}, got {jobs!r}")
    report = checked_progress(progress)
    if not wait:
        if thread_count() > 1 and keeps_code():
            steps = [(name, at) for name in names for at in JOBS[name].on_a_spare_core]
            child = _start("rehearse", steps, subprocess.DEVNULL)
            threading.Thread(target=child.wait, daemon=True).start()
        return
    if not keeps_code():
        raise OSError("compiled kernels cannot be kept: set NUMBA_CACHE_DIR to a writable folder")

    digest = _digest()
    names = [name for name in names if _read_stamp(name) != digest]
    steps = [(name, at) for name in names for at in range(len(JOBS[name].steps))]
    if not steps:
        return
    total = len(steps) + 1
    _run_all("rehearse", [[step] for step in steps], lambda done: report(done, total))
    # Saving a kernel fails in silence, so only a fresh process shows whether all were kept.
    _run_all("verify", [steps], lambda done: report(len(steps) + done, total))
    for name in names:
        with atomic_write(_stamp(name)) as stream:
            stream.write(digest)


class _Child(NamedTuple):
    process: "subprocess.Popen[bytes]"
    errors: IO[bytes]
    job: str

    def has_finished(self, timeout: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        if self.process.returncode:
            self.errors.seek(0)
            said = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"compiling for {self.job} failed: {said or self.process.returncode}")
        return self.process.returncode == 0


def _run_all(function: str, tasks: list[list[Step]], report: Callable[[int], object]) -> None:
    """A process for each task, on as many cores as there are. Any error ends them all."""
    waiting, running = tasks[::-1], list[_Child]()
    with ExitStack() as children:
        while waiting or running:
            report(len(tasks) - len(waiting) - len(running))
            while waiting and len(running) < thread_count():
                running.append(children.enter_context(_child(function, waiting.pop())))
            running = [each for each in running if not each.has_finished(_INTERVAL / len(running))]
    report(len(tasks))


@contextmanager
def _child(function: str, steps: list[Step]) -> Iterator[_Child]:
    with tempfile.TemporaryFile() as errors, _start(function, steps, errors) as process:
        try:
            yield _Child(process, errors, steps[0][0])
        finally:
            process.kill()


def _start(function: str, steps: list[Step], errors: Any) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-c", _CHILD.format(str(_PACKAGE.parent), function, steps)]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
    )


def _stamp(job: str) -> Path:
    """A file beside the cached kernels, which says for what the job was last compiled."""
    cached: Any = kernel(_stamp)
    return Path(cached.stats.cache_path, f"warmup-{job}")


def _read_stamp(job: str) -> bytes | None:
    with suppress(OSError):
        return _stamp(job).read_bytes()
    return None


def _digest() -> bytes:
    """Of what makes compiled code stale: the sources, Python, Numba and the processor."""
    processor = numba.config.CPU_NAME, binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {processor}".encode())
    for source in sorted(_PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()
