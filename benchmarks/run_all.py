"""Run the benchmarks, and print their tables as Markdown.

    python benchmarks/run_all.py DATA                    all of them
    python benchmarks/run_all.py DATA --quick            without the slowest
    python benchmarks/run_all.py DATA solvers dense.py   some topics, or some scripts

docs/benchmarks.md says what DATA holds, and which peers to install. A benchmark that fails is
reported, the rest go on, and the exit status is then 1.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).resolve().parent
# Numba, BLAS and PyTorch, OpenCV, and scikit-learn's forests each have a setting of their own.
ONE_THREAD = dict.fromkeys(
    ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "LOKY_MAX_CPU_COUNT"], "1"
)


class Benchmark(NamedTuple):
    """One command of docs/benchmarks.md.

    Attributes
    ----------
    command
        A script in this folder and its arguments, among which DATA and PGMAX stand for paths.
    alone
        It measures speed on all cores, so it gets the machine to itself. The others measure
        quality, or speed on one core, and run side by side with a thread each.
    slow
        `--quick` leaves it out.
    """

    command: str
    alone: bool = False
    slow: bool = False

    @property
    def script(self) -> str:
        return self.command.split()[0]


TOPICS = {
    "denoising": [
        Benchmark("real_noise.py DATA real clean"),
        Benchmark("real_noise.py DATA simulated strength", slow=True),
        Benchmark("real_noise.py DATA bm3d", slow=True),
        Benchmark("real_noise.py DATA edges", slow=True),
        Benchmark("denoising_frames.py DATA"),
        Benchmark("denoising.py DATA gaussian parts uncertainty"),
        Benchmark("denoising.py DATA kinds binary"),
        Benchmark("denoising.py DATA bm3d", slow=True),
        Benchmark("denoising.py DATA speed convolution", alone=True),
        Benchmark("command_line.py", alone=True),
    ],
    "segmentation": [
        Benchmark("segmentation.py DATA quality"),
        Benchmark("segmentation.py DATA speed", alone=True),
        Benchmark("clicks.py DATA plain"),
        Benchmark("clicks.py DATA assisted", slow=True),
        Benchmark("everywhere.py DATA accuracy exposure"),
        Benchmark("everywhere.py DATA speed", alone=True, slow=True),
    ],
    "counting": [Benchmark("counting.py DATA")],
    "window": [Benchmark("window.py DATA strokes large", alone=True)],
    "refinement": [
        Benchmark("refinement.py DATA networks instances"),
        Benchmark("refinement.py DATA forms quality scientific", slow=True),
        Benchmark("refinement.py DATA speed", alone=True),
        Benchmark("dense.py DATA", alone=True),
        Benchmark("matting.py DATA quality real"),
        Benchmark("matting.py DATA wide fringe", slow=True),
    ],
    "solvers": [
        Benchmark("solvers.py baseline --labels 8", alone=True),
        Benchmark("solvers.py scaling", alone=True),
        Benchmark("against_pgmax.py PGMAX", alone=True, slow=True),
        Benchmark("middlebury.py DATA stereo", alone=True),
        Benchmark("middlebury.py DATA house", slow=True),
        Benchmark("cuts.py", alone=True),
        Benchmark("cuts.py --volumes", alone=True, slow=True),
    ],
    "gaussian": [
        Benchmark("gaussian.py DATA walker", alone=True),
        Benchmark("gaussian.py DATA growth other_modes", alone=True, slow=True),
    ],
    "torch": [
        Benchmark("torch_training.py DATA cost"),
        Benchmark("torch_training.py DATA masks", slow=True),
        Benchmark("torch_training.py DATA scribbles", slow=True),
    ],
    "learning": [
        Benchmark("learning.py DATA isbi2012 segmenter forest"),
        Benchmark("learning.py DATA msrc segmenter forest"),
        Benchmark("learning_on_networks.py DATA", slow=True),
    ],
    "chains": [
        Benchmark("chain.py DATA conll", alone=True),
        Benchmark("chain.py DATA ocr inference"),
        Benchmark("chain_side_by_side.py DATA", slow=True),
    ],
    "large-images": [
        Benchmark("large_images.py DATA agreement"),
        Benchmark("large_images.py DATA speed", alone=True, slow=True),
    ],
    "files": [Benchmark("files.py DATA")],
    "volumes": [
        Benchmark("denoising_volumes.py DATA quality photons bm4d"),
        Benchmark("denoising_volumes.py DATA size", alone=True, slow=True),
        Benchmark("volumes.py DATA strokes"),
        Benchmark("volumes.py DATA learning", slow=True),
        Benchmark("volumes.py DATA size", alone=True, slow=True),
        Benchmark("stencils.py volumes", slow=True),
    ],
}


class Outcome(NamedTuple):
    """What a benchmark printed, and if it failed, the last line of its errors."""

    benchmark: Benchmark
    tables: str
    seconds: float
    error: str | None

    def __str__(self) -> str:
        threads = "all cores" if self.benchmark.alone else "one thread"
        ending = "It took" if self.error is None else f"**Failed:** {self.error}\n\nIt ran for"
        parts = f"## {self.benchmark.command}", self.tables.strip()
        return "\n\n".join(filter(None, [*parts, f"{ending} {self.seconds:.0f} s on {threads}.\n"]))


def run(benchmark: Benchmark, paths: Mapping[str, object]) -> Outcome:
    script, *words = shlex.split(benchmark.command)
    command = [sys.executable, str(FOLDER / script), *(str(paths.get(w, w)) for w in words)]
    environment = os.environ | ({} if benchmark.alone else ONE_THREAD)
    began = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    last_words = process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
    error = last_words if process.returncode else None
    return Outcome(benchmark, process.stdout, time.perf_counter() - began, error)


def run_all(benchmarks: Sequence[Benchmark], paths: Mapping[str, object]) -> Iterator[Outcome]:
    """Those that run alone come last, when the others have compiled the kernels."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(lambda each: run(each, paths), [b for b in benchmarks if not b.alone])
    yield from (run(each, paths) for each in benchmarks if each.alone)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=f"scripts, or the topics {', '.join(TOPICS)}")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest benchmarks")
    parser.add_argument("--list", action="store_true", help="print the commands, and run none")
    parser.add_argument("--pgmax", default=sys.executable, help="a Python that has PGMax")
    options = parser.parse_intermixed_args(arguments)

    named = [({topic, each.script}, each) for topic, group in TOPICS.items() for each in group]
    if unknown := set(options.names).difference(*(names for names, _ in named)):
        parser.error(f"there is no topic or script {', '.join(sorted(unknown))}")
    chosen = [each for names, each in named if not options.names or names & set(options.names)]
    chosen = [each for each in chosen if not (options.quick and each.slow)]
    if options.list:
        print(*(each.command for each in chosen), sep="\n")
        return 0
    if not options.data.is_dir():
        parser.error(f"there is no folder {options.data}")

    began, failures = time.perf_counter(), []
    for outcome in run_all(chosen, {"DATA": options.data, "PGMAX": options.pgmax}):
        print(outcome, flush=True)
        if outcome.error:
            failures.append(f"- {outcome.benchmark.command}: {outcome.error}")
    minutes = (time.perf_counter() - began) / 60
    print(
        f"{len(failures)} of {len(chosen)} failed, in {minutes:.1f} minutes.", *failures, sep="\n"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
