"""A small noisy scene, and the command line, for the tests of files."""

import numpy as np
import pytest
from scipy import ndimage

from gridcrf import io
from gridcrf_apps.cli import main

# Those that need no extra.
PLAIN_SUFFIXES = [s for s in io.suffixes("image") if s not in (".zarr", ".heic", ".heif", ".hif")]
BALL = np.sum(np.square(np.mgrid[-4:4, -20:20, -24:24].T * (2.5, 1, 1)).T, axis=0) < 150
DISC = BALL[4]


def noisy(truth, dtype="u2", seed=0):
    return np.random.default_rng(seed).normal(60 + 120 * truth, 10).astype(dtype)


def rough(truth):
    """Like a network's probability of the object."""
    shifted = np.roll(truth, 2, -1).astype("f4")
    return ndimage.gaussian_filter(shifted, 2, axes=(-2, -1)).clip(0.01, 0.99)


def strokes_for(truth):
    """Class 1 on the object and 2 around it, on the middle slice of a volume."""
    strokes = np.zeros(truth.shape, "u1")
    page = strokes[len(strokes) // 2] if truth.ndim == 3 else strokes
    page[20, 17:31], page[[2, -3], 3:-3] = 1, 2
    return strokes


def run(arguments):
    return main(arguments.split())


def succeed(*commands):
    for command in commands:
        assert run(command) == 0, command


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
