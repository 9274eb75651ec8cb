"""Choose the two constants of the classic field, and the three of the Ising model, on a grid.

    PYTHONPATH=benchmarks python training/denoiser_constants.py DATA

DATA holds train400/. The results are the defaults of `ClassicField` and `Flips`.
"""

import argparse
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import denoising_cases as cases
from gridcrf._denoise.binary import Flips
from gridcrf._denoise.classic import ClassicField
from gridcrf._denoise.filters import WHITE
from gridcrf._denoise.inference import Inference
from gridcrf._denoise.noise.model import Noisy
from gridcrf.solvers import MeanField

INFERENCE = Inference(MeanField(), seed=0)


def in_white_noise(plane):
    ones, spans = np.ones_like(plane), np.array([[plane.min(), plane.max()]])
    return Noisy(
        plane[None], ones, ones[None, ::2, ::2], None, WHITE[None], np.ones(1), spans, True
    )


def classic(images):
    noisy = [(x / 25).astype(np.float32) for x in cases.damaged(images, cases.gaussian(25))]

    def quality(constants):
        field = ClassicField(INFERENCE, *constants)
        return cases.psnr([25 * field.denoise(in_white_noise(x))[0].mean for x in noisy], images)

    return max(product([1.0, 1.3, 1.6, 2.0], [1, 1.5, 2, 3]), key=quality)


def ising(images):
    rng = np.random.default_rng(0)
    truths = [*map(cases.shapes, images[:4]), *(cases.printed_page(rng)[:128] for _ in range(3))]
    pairs = [(x, cases.flips(rate)(x, rng)) for x, rate in product(truths, [0.02, 0.1, 0.25])]
    models = [Flips.of(noisy, np.ones_like(noisy)) for _, noisy in pairs]

    def log_errors(constants):
        total = 0
        for (truth, noisy), model in zip(pairs, models, strict=True):
            tried = model._replace(coupling=constants[:2], blurring=constants[2])
            restored, _ = tried.posterior(noisy, np.ones_like(noisy), None, 1, INFERENCE)
            total += np.log(np.mean(restored != truth))
        return total

    return min(product([0.2, 0.3, 0.4, 0.5], [0.04, 0.12, 0.2], [0.05, 0.1, 0.2]), key=log_errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    files = sorted(parser.parse_args().data.glob("train400/*.png"))[::40]
    images = [cv2.imread(str(file), 0)[26:154, 26:154].astype(float) for file in files]
    print("classic slope and cap:", classic(images))
    print("Ising coupling and blurring:", ising(images))
