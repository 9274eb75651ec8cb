"""Threads, forks, Ctrl-C and installs that cannot be written to."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import get_args, get_origin, get_type_hints

import numpy as np
import pytest
from numba.extending import is_jitted
from threadpoolctl import threadpool_info, threadpool_limits

from gridcrf import solve, warmup
from gridcrf._engine.threads import parallel_map
from gridcrf._process import serial_blas
from manual import ROOT
from models import random_model

PRELUDE = """
import numpy as np, gridcrf
crf = gridcrf.GridCRF(np.random.default_rng(0).random((300, 300, 4)), gridcrf.Potts(0.5))
"""


def python(script):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = {**os.environ, "NUMBA_NUM_THREADS": "3"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes)


def test_calls_from_several_threads(set_threads):
    set_threads(3)
    crf = random_model("potts", (200, 200), 4)

    def sample(seed):
        return solve(crf, "gibbs", max_iter=20, seed=seed).labels

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(sample, range(8)))
    np.testing.assert_array_equal(together, [sample(seed) for seed in range(8)])


def test_the_pool_runs_items_at_the_same_time_and_passes_errors_on(set_threads):
    set_threads(3)
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(5)) == [0, 0, 1, 3, 6]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, [3, 2, 0, 1])


def test_a_nested_call_gets_the_idle_threads(set_threads):
    set_threads(4)
    meeting = threading.Barrier(4, timeout=60)
    places = parallel_map(lambda _: parallel_map(lambda _: meeting.wait(), range(2)), range(2))
    assert sorted(np.ravel(places)) == [0, 1, 2, 3]


def test_without_the_compiler_a_kernel_refuses_in_one_line(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    script = "from gridcrf_apps.cli import main; print(main(['warmup', 'learn']))"
    out, said = python(script).communicate(timeout=300)
    assert out == "1\n" and "NUMBA_DISABLE_JIT" in said and said.count("\n") == 1


def test_overlapping_fits_leave_blas_as_they_found_it():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = counts()
        second.__exit__(None, None, None)
        assert 1 in during or not before
        assert counts() == before


def test_blas_is_put_back_when_the_first_thread_in_is_not_the_last_out():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before, second = threadpool_info(), serial_blas()
        with serial_blas():
            other.submit(second.__enter__).result()
        other.submit(second.__exit__, None, None, None).result()
        assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_a_first_call():
    script = """
import multiprocessing, threading
def work(_):
    return gridcrf.solve(crf, "icm").energy, threading.active_count() > 1
first = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(2)) == [first, first])
"""
    assert python(PRELUDE + script).communicate(timeout=300)[0] == "True\n"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_run():
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
before = gridcrf.solve(crf, "icm").energy
try:
    print("running", flush=True)
    gridcrf.solve(crf, "icm", max_iter=10**12, tol=0)
except KeyboardInterrupt:
    print(gridcrf.solve(crf, "icm").energy == before)
"""
    child = python(PRELUDE + script)
    assert child.stdout.readline() == "running\n"
    threading.Timer(0.2, child.send_signal, [signal.SIGINT]).start()
    assert child.communicate(timeout=300)[0] == "True\n"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_signal_that_waits_for_a_cuts_kernel_is_raised_after_it():
    script = """
import signal
crf = gridcrf.GridCRF(np.random.default_rng(0).random((300, 300, 2)), gridcrf.Potts(1))
before = gridcrf.solve(crf).energy
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in range(1, 11):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay / 200)
        while True:
            gridcrf.solve(crf)
    except KeyboardInterrupt:
        pass
print(gridcrf.solve(crf).energy == before)
"""
    assert python(PRELUDE + script).communicate(timeout=300)[0] == "True\n"


def kernels():
    for path in sorted(ROOT.glob("gridcrf/**/*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        if "kernel\n" in path.read_text(encoding="utf-8"):
            for value in vars(import_module(module)).values():
                if is_jitted(value) and value.__module__ == module:
                    yield value


def test_no_kernel_runs_python_code_to_return():
    """Numba does that for a named tuple, or a tuple of arrays, and misses a Ctrl-C raised there."""

    def is_safe(kind):
        if get_origin(kind) is tuple:
            return set(get_args(kind)) <= {int, float, bool}
        return kind in (type(None), int, float, bool) or "ndarray" in str(get_origin(kind))

    returned = {each.__name__: get_type_hints(each.py_func)["return"] for each in kernels()}
    assert "_search" in returned
    assert not {name for name, kind in returned.items() if not is_safe(kind)}


def test_with_no_writable_folder_for_the_cache():
    """Permissions do not stop root, so the folders are made to fail as read-only ones do."""
    script = """
import os
def refuse(*_, **__):
    raise PermissionError
os.makedirs = refuse
"""
    child = python(script + PRELUDE + "print(crf.energy(np.zeros((300, 300), int)) > 0)")
    assert child.communicate(timeout=300) == ("True\n", "")


def test_the_cache_sees_an_edit_to_a_callee_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "caller.py").write_text(
        "from gridcrf._engine.jit import kernel\nfrom gridcrf.callee import value\n"
        "@kernel\ndef call():\n    return value()\n"
    )
    script = f"""
import sys, gridcrf
sys.dont_write_bytecode = True
gridcrf.__path__.append({str(tmp_path)!r})
from gridcrf.caller import call
print(call(), len(call.stats.cache_hits))
"""
    printed = []
    for value in (1, 1, 2):
        (tmp_path / "callee.py").write_text(
            f"from gridcrf._engine.jit import inline\n@inline\ndef value():\n    return {value}\n"
        )
        printed.append(python(script).communicate(timeout=300)[0])
    assert printed == ["1 0\n", "1 1\n", "2 0\n"]

    [entry] = tmp_path.rglob("*.nbc")
    whole = entry.read_bytes()
    for damaged in whole[:30], whole[:512] + bytes(1024) + whole[1536:]:
        entry.write_bytes(damaged)
        assert python(script).communicate(timeout=300) == ("2 0\n", "")
    assert python(script).communicate(timeout=300) == ("2 1\n", "")


@pytest.mark.parametrize(
    "change",
    ["del caching.FunctionCache", "caching.Cache.__init__ = None", "del caching.Cache._index_key"],
)
def test_kernels_compile_without_a_cache_when_numbas_private_classes_change(change):
    warm_up = "import numba\nfrom numba.core import caching\nnumba.njit(lambda: 0)()"
    script = f"{warm_up}\n{change}\n{PRELUDE}"
    child = python(script + "print(crf.energy(np.zeros((300, 300), int)) > 0)")
    assert child.communicate(timeout=300) == ("True\n", "")


def test_after_a_warmup_nothing_is_compiled_and_no_registry_is_loaded():
    warmup(["denoise"])
    script = """
import sys, numpy as np, gridcrf
gridcrf.denoise(np.random.default_rng(0).normal(size=(70, 90)))
print("numba.np.arraymath" in sys.modules)
"""
    assert python(script).communicate(timeout=300) == ("False\n", "")
    with pytest.raises(ValueError, match="jobs must be some of"):
        warmup("everything")


def test_a_second_warmup_starts_no_process(monkeypatch):
    warmup("denoise")
    monkeypatch.setattr(subprocess, "Popen", None)
    warmup("denoise", progress=lambda *_: pytest.fail("nothing is left to compile"))


def test_a_warmup_that_cannot_keep_its_kernels_says_so(tmp_path, monkeypatch):
    """A limit on the size of files stands in for a full disk."""
    pytest.importorskip("resource")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import resource, gridcrf
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
gridcrf.warmup("chain")
"""
    assert (
        "OSError: compiling for chain failed: the kernels were not kept"
        in python(script).communicate(timeout=300)[1]
    )


def test_an_exception_from_progress_ends_a_warmup(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import os, gridcrf
calls = iter(range(3))
try:
    gridcrf.warmup("solvers", progress=lambda done, total: next(calls))
except StopIteration:
    os.waitpid(-1, os.WNOHANG)
"""
    assert "ChildProcessError" in python(script).communicate(timeout=300)[1]
