"""`GaussianCRF` on the random walker (Grady 2006), against scikit-image, and as the picture grows.

    python benchmarks/gaussian.py DATA [sections]

Needs pyamg, for scikit-image's fastest mode. Both sides go from the picture and the strokes to both
classes' probabilities, with the same weights. gridcrf runs until its residual is below the peer's.
"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from skimage import color, data, io
from skimage.segmentation import random_walker

import gridcrf
from common import print_table, run_sections, timed

BETA = 130  # scikit-image's default


def mirrored(picture: NDArray, side: int) -> NDArray:
    """A grey square of any size, at the picture's own sharpness."""
    grey = color.rgb2gray(picture)[:side, :side]
    return np.pad(grey, [(0, side - length) for length in grey.shape], mode="symmetric")


def strokes(side: int) -> NDArray:
    """A cross of class 1 in the middle, and three lines of class 2 near the borders."""
    marks, unit = np.zeros((side, side), np.int32), side // 16
    across, along = slice(8 * unit, 8 * unit + 5), slice(6 * unit, 10 * unit)
    marks[across, along] = marks[along, across] = 1
    marks[unit : unit + 5, unit:-unit] = marks[-unit : 5 - unit, 2 * unit : 9 * unit] = 2
    marks[4 * unit : 12 * unit, unit : unit + 5] = 2
    return marks


def field(grey: NDArray, marks: NDArray) -> gridcrf.GaussianCRF:
    """The system that scikit-image solves."""
    steps = np.zeros((2, *grey.shape))
    steps[0, :, :-1], steps[1, :-1] = np.diff(grey, axis=1), np.diff(grey, axis=0)
    weights = np.exp(-BETA / (10 * grey.std()) * steps**2) + 1e-10
    classes = np.stack([marks == 1, marks == 2], axis=-1)
    return gridcrf.GaussianCRF(classes, np.where(marks, np.inf, 0), weights)


def residual(crf: gridcrf.GaussianCRF, x: NDArray) -> float:
    """|b - A x| / |b| over the free pixels, as SciPy's conjugate gradients measure it."""

    def gradient_length(values: NDArray) -> float:
        pull = np.zeros_like(values)
        across = crf.weights[0, :, :-1, None] * np.diff(values, axis=1)
        down = crf.weights[1, :-1, :, None] * np.diff(values, axis=0)
        pull[:, :-1] += across
        pull[:, 1:] -= across
        pull[:-1] += down
        pull[1:] -= down
        return float(np.linalg.norm(pull[crf.precision == 0]))

    return gradient_length(x) / gradient_length(crf.mean)


def ours(grey: NDArray, marks: NDArray, **stop: float) -> gridcrf.Solution:
    return gridcrf.solve(field(grey, marks), **stop)


def compare(pictures: dict[str, NDArray], modes: list[tuple[str, float]]) -> None:
    def rows():
        for name, picture in pictures.items():
            grey, marks = mirrored(picture, 1024), strokes(1024)
            crf = field(grey, marks)
            reached = [
                residual(crf, s.labels) for s in gridcrf.iterate(crf, max_iter=60, tol=1e-13)
            ]
            for mode, tol in modes:
                peer = partial(random_walker, grey, marks, BETA, mode, tol, return_full_prob=True)
                with warnings.catch_warnings(action="ignore"):
                    theirs, x = timed(peer, 1)
                left = residual(crf, np.moveaxis(x, 0, -1))
                steps = next((i + 1 for i, r in enumerate(reached) if r <= left), len(reached))
                seconds, _ = timed(partial(ours, grey, marks, max_iter=steps, tol=0))
                yield [
                    *(name, mode, f"{theirs:.1f}", f"{left:.0e}"),
                    *(f"{seconds:.2f}", f"{reached[steps - 1]:.0e}", f"{theirs / seconds:.1f}x"),
                ]

    print_table(["Picture", "Mode", "s", "Residual", "gridcrf, s", "Residual", "Ratio"], rows())


def kodak(folder: Path) -> dict[str, NDArray]:
    return {path.stem: io.imread(path) for path in sorted((folder / "kodak24").iterdir())[:12:6]}


def walker(folder: Path) -> None:
    """The peer's fastest mode, at its default tolerance and at a tight one."""
    compare(kodak(folder), [("cg_mg", 1e-3), ("cg_mg", 1e-8)])


def other_modes(folder: Path) -> None:
    compare(dict([*kodak(folder).items()][:1]), [("bf", 0), ("cg_j", 1e-3), ("cg", 1e-3)])


def growth(_: Path) -> None:
    """The strokes grow with the picture, so the walks between them get longer."""

    def rows():
        for side in (1024, 2048, 4096):
            run = partial(ours, mirrored(data.astronaut(), side), strokes(side))
            seconds, found = timed(run, 3 if side == 1024 else 1)
            megapixels = side**2 / 2**20
            yield f"{megapixels:.0f}", found.iterations, f"{seconds / megapixels:.2f}"

    print_table(["Megapixels", "Iterations", "s per megapixel"], rows())


if __name__ == "__main__":
    run_sections(__doc__, [walker, growth], [other_modes])
