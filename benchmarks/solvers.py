"""The five sweeping solvers against the textbook loops, the memory limit, threads and size.

python benchmarks/solvers.py baseline|sweeps|scaling|assembly
"""

import argparse
import re
import time
import tracemalloc
from functools import partial

import numba
import numpy as np

import gridcrf
import textbook
from common import print_table, timed
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf.solvers._registry import SOLVERS

NAMES = ["icm", "gibbs", "mean-field", "sum-product", "max-product"]
ITERATIONS = 50
MODELS = {
    "Potts, K = 2": (2, gridcrf.Potts(1.0)),
    "Potts, K = 8": (8, gridcrf.Potts(1.0)),
    "Potts, K = 21": (21, gridcrf.Potts(1.0)),
    "quadratic, K = 64": (64, gridcrf.TruncatedQuadratic(0.1, 25)),
}


def arrays(model, side=512):
    count, term = MODELS[model]
    rng = np.random.default_rng(0)
    return 3 * rng.random((side, side, count)), term, rng.uniform(0.2, 1.2, (2, side, side))


def ours(solver, unary, term, weights):
    return gridcrf.solve(gridcrf.GridCRF(unary, term, weights), solver, ITERATIONS, tol=0)


def baseline(models):
    def rows():
        for model in models:
            unary, term, weights = arrays(model)
            table, crf = term.table(unary.shape[2]), gridcrf.GridCRF(unary, term, weights)
            # The baseline takes minutes for 64 labels, so there it runs 2 sweeps and is scaled up.
            sweeps = ITERATIONS if unary.shape[2] <= 8 else 10 if unary.shape[2] <= 21 else 2
            for solver in NAMES:
                textbook.solve(solver, unary[:4, :4].copy(), table, weights[:, :4, :4].copy(), 1)
                plain = partial(textbook.solve, solver, unary, table, weights)
                set_up, _ = timed(partial(plain, 0), 1)
                theirs, labels = timed(partial(plain, sweeps), 1)
                theirs = set_up + (theirs - set_up) * ITERATIONS / sweeps
                seconds, found = timed(partial(ours, solver, unary, term, weights), 3)
                energies = (
                    f"{found.energy / crf.energy(labels):.3f}" if sweeps == ITERATIONS else ""
                )
                times = f"{1e3 * seconds:.0f}", f"{1e3 * theirs:.0f}", f"{theirs / seconds:.1f}"
                yield model, solver, *times, energies

    print_table(["model", "solver", "ms", "baseline ms", "times faster", "energy ratio"], rows())


def sweep_seconds(solver, crf):
    """The fastest early sweep, before any site has settled and can be skipped, and the state."""
    times = []
    for _ in range(5):
        method = SOLVERS[solver]()
        state = method.start(crf, None, 0)
        times.append(timed(partial(method.step, state), 1 if solver == "icm" else 3)[0])
    return min(times), state


def copy_seconds(size):
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    parts = [slice(*band) for band in row_bands(size, 1)]
    return timed(lambda: parallel_map(lambda at: np.copyto(target[at], source[at]), parts), 15)[0]


def sweeps(models):
    def rows():
        for model in models:
            crf = gridcrf.GridCRF(*arrays(model))
            for solver in NAMES:
                seconds, state = sweep_seconds(solver, crf)
                held = [*vars(state).values(), *state.lattice.sites[:2]]
                held += [state.messages.sent] if hasattr(state, "messages") else []
                size = sum(array.nbytes for array in held if isinstance(array, np.ndarray))
                times = f"{1e3 * seconds:.2f}", f"{1e3 * copy_seconds(size):.2f}"
                yield model, solver, f"{size / 2**20:.0f}", *times

    print_table(["model", "solver", "state, MiB", "sweep, ms", "one copy, ms"], rows())


def on_threads(count, function):
    before, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, count
    try:
        return function()
    finally:
        numba.config.NUMBA_NUM_THREADS = before


def two_threads_over_one(seconds, turns=21):
    """The two take turns, so that a change in the machine's load falls on both."""
    return np.median([on_threads(1, seconds) / on_threads(2, seconds) for _ in range(turns)])


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling(_):
    model = "Potts, K = 8"
    sizes = [arrays(model, side) for side in (512, 1620)]

    def rows():
        for solver in NAMES:
            small, large = (partial(ours, solver, *problem) for problem in sizes)
            ratios = (
                two_threads_over_one(lambda run=small: timed(run, 1)[0]),
                two_threads_over_one(lambda run=large: timed(run, 1)[0], turns=3),
                timed(large, 3)[0] / timed(small, 3)[0],
                peak_bytes(large) / peak_bytes(small),
            )
            yield solver, *(f"{ratio:.2f}" for ratio in ratios)
        copying = two_threads_over_one(partial(copy_seconds, 40 << 20))
        yield "a copy of 40 MiB", f"{copying:.2f}", "", "", ""

    larger = ["10x pixels: 2 threads over 1", "10x pixels: time", "10x pixels: memory"]
    print_table(["solver", "2 threads over 1", *larger], rows())


def assembly(_):
    """Count packed and scalar floating-point instructions in each solver's sweep, on x86."""
    crf = gridcrf.GridCRF(*arrays("Potts, K = 8", 64))

    def rows():
        for solver in NAMES:
            sweep = SOLVERS[solver].step.__globals__["_sweep"]
            sweep._cache.disable()  # Code from the cache cannot be inspected.
            start = time.perf_counter()
            gridcrf.solve(crf, solver, 1)
            seconds = time.perf_counter() - start
            [code] = sweep.inspect_asm().values()
            kinds = re.findall(r"\bv?(?:add|sub|mul|div|min|max|fn?m\w+?)([ps])[sd]\b", code)
            yield solver, kinds.count("p"), kinds.count("s"), f"{seconds:.1f}"

    print_table(["solver", "vector instructions", "scalar ones", "seconds to compile"], rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (baseline, sweeps, scaling, assembly)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--labels", type=int, nargs="+", default=[2, 8, 21, 64])
    options = parser.parse_args()
    parts[options.part]([name for name, (count, _) in MODELS.items() if count in options.labels])
