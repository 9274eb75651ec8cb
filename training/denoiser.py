"""Learn the denoiser's potentials through the field's posterior mean.

    NUMBA_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python training/denoiser.py DATA grey colour gap

DATA holds train400/ and kodak24/. The results replace those in gridcrf/_denoise/weights/.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import denoiser_examples as examples
from denoiser_gradients import loss_and_gradients
from gridcrf._denoise.network import WEIGHTS

LEARNING_RATE = 4e-3


class Recipe(NamedTuple):
    example: object
    width: int
    coarse_layers: int
    steps: int


RECIPES = {
    "grey": Recipe(examples.grey, 32, 3, 11_000),
    "colour": Recipe(examples.colour, 16, 2, 4_000),
    "gap": Recipe(examples.gap, 32, 2, 2_000),
}


def shapes(recipe):
    """The size, inputs and outputs of each layer."""
    fine, coarse = recipe.width, 2 * recipe.width
    detour = [(1, 4 * fine, coarse), *[(3, coarse, coarse)] * recipe.coarse_layers]
    detour.append((1, coarse, 4 * fine))
    return [
        (3, 16, fine),
        (3, fine, fine),
        *detour,
        (3, fine, fine),
        (3, fine, fine),
        (3, fine, 32),
    ]


def initial_parameters(recipe, rng):
    parameters = []
    for size, inputs, outputs in shapes(recipe):
        filters = rng.normal(0, inputs**-0.5 / size, (size, size, inputs, outputs))
        parameters += [filters.astype(np.float32), np.zeros(outputs, np.float32)]
    parameters[-2] *= 0.1
    return parameters


class Soap:
    """Adam in the eigenvectors of the gradient's covariance along each axis (Vyas et al., 2024).

    A filter has three axes here: its rows, the taps of a row, and its outputs.
    """

    def __init__(self, shape):
        self.shape = (shape[0], shape[1] * shape[2], shape[3]) if shape[1:] else (1, 1, *shape)
        self.momentum, self.power = np.zeros((2, *self.shape), np.float32)
        self.covariances = [np.zeros((n, n), np.float32) for n in self.shape]
        self.bases = [np.eye(n, dtype=np.float32) for n in self.shape]

    def direction(self, gradient, step):
        tensor = gradient.reshape(self.shape)
        if step % 4 == 0:
            for axis, covariance in enumerate(self.covariances):
                side = tensor.swapaxes(0, axis).reshape(len(covariance), -1)
                covariance *= 0.985
                covariance += side @ side.T
        if step % 100 == 0 or step in (10, 20, 50):
            self._refresh_bases()
        rotated = _along_axes(self.bases, tensor)
        self.momentum += 0.05 * (rotated - self.momentum)
        self.power += max(0.01, 1 / (step + 1)) * (rotated**2 - self.power)
        scaled = np.clip(self.momentum / (np.sqrt(self.power) + 1e-9), -1, 1)
        return _along_axes([basis.T for basis in self.bases], scaled).reshape(gradient.shape)

    def _refresh_bases(self):
        old = self.bases
        self.bases = [np.linalg.eigh(covariance)[1].T for covariance in self.covariances]
        turns = [new @ basis.T for new, basis in zip(self.bases, old, strict=True)]
        self.momentum = _along_axes(turns, self.momentum)
        self.power = _along_axes([turn**2 for turn in turns], self.power)


def _along_axes(matrices, tensor):
    first, second, third = matrices
    return second @ (first @ tensor.reshape(len(first), -1)).reshape(tensor.shape) @ third.T


def train(recipe, photos, has_edges=True):
    rng = np.random.default_rng(0)
    parameters = initial_parameters(recipe, rng)
    optimisers = [Soap(array.shape) for array in parameters]
    batches = examples.batches(recipe.example, photos, rng)
    losses, usual_norm = [], np.inf
    for step in range(recipe.steps):
        loss, gradients = loss_and_gradients(parameters, next(batches), has_edges)
        norm = sum(float(np.vdot(gradient, gradient)) for gradient in gradients) ** 0.5
        damping = min(1, 2 * usual_norm / norm)  # One odd crop must not undo the rest.
        usual_norm = 0.98 * usual_norm + 0.02 * damping * norm if step else norm
        rate = LEARNING_RATE * min((step + 1) / 100, 1 - step / recipe.steps)
        for array, gradient, optimiser in zip(parameters, gradients, optimisers, strict=True):
            array -= rate * (optimiser.direction(damping * gradient, step) + 0.02 * array)
        losses.append(loss)
        if (step + 1) % 500 == 0:
            print(f"{step + 1}: loss {np.mean(losses[-500:]):.4f}, {time.process_time():.0f} s")
    return parameters


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="a folder")
    arguments = parser.parse_args()
    for name in arguments.names:
        learned = train(RECIPES[name], examples.Photos(arguments.data))
        halves = (array.astype(np.float16) for array in learned)
        np.savez_compressed(arguments.output / f"{name}.npz", *halves)
