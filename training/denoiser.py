"""Learn the denoiser's potentials through the field's posterior mean.

    NUMBA_NUM_THREADS=1 python training/denoiser.py DATA grey|colour|gap

DATA holds train400/ and kodak24/. The result replaces gridcrf/_denoise/weights/NAME.npz.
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
    "grey": Recipe(examples.grey, 32, 3, 36_000),
    "colour": Recipe(examples.colour, 16, 2, 10_000),
    "gap": Recipe(examples.gap, 32, 2, 6_000),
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
        taps = size * size * inputs
        filters = rng.normal(0, taps**-0.5, (taps, outputs))
        parameters.append(np.vstack([filters, np.zeros(outputs)]).astype(np.float32))
    parameters[-1] *= 0.1
    return parameters


class Soap:
    """Adam in the eigenvectors of a matrix's gradient covariances (SOAP: Vyas et al., 2024)."""

    def __init__(self, shape):
        self.momentum, self.power = np.zeros((2, *shape), np.float32)
        self.covariances = [np.zeros((n, n), np.float32) for n in shape]
        self.bases = [np.eye(n, dtype=np.float32) for n in shape]

    def direction(self, gradient, step):
        if step % 4 == 0:
            for covariance, side in zip(self.covariances, (gradient, gradient.T), strict=True):
                covariance *= 0.985
                covariance += side @ side.T
        if step % 200 == 0 or step in (10, 20, 50, 100):
            self._refresh_bases()
        left, right = self.bases
        rotated = left.T @ gradient @ right
        self.momentum += 0.05 * (rotated - self.momentum)
        self.power += max(0.01, 1 / (step + 1)) * (rotated**2 - self.power)
        scaled = self.momentum / (np.sqrt(self.power) + 1e-9)
        return left @ np.clip(scaled, -1, 1) @ right.T

    def _refresh_bases(self):
        old = self.bases
        self.bases = [np.linalg.eigh(covariance)[1] for covariance in self.covariances]
        left, right = (new.T @ basis for new, basis in zip(self.bases, old, strict=True))
        self.momentum = left @ self.momentum @ right.T
        self.power = left**2 @ self.power @ right.T**2


def save(parameters, recipe, file):
    arrays = []
    for matrix, (size, inputs, outputs) in zip(parameters, shapes(recipe), strict=True):
        arrays += [matrix[:-1].reshape(size, size, inputs, outputs), matrix[-1]]
    np.savez_compressed(file, *(array.astype(np.float16) for array in arrays))


def train(recipe, photos, file):
    rng = np.random.default_rng(0)
    parameters = initial_parameters(recipe, rng)
    optimisers = [Soap(matrix.shape) for matrix in parameters]
    batches = examples.batches(recipe.example, photos, rng)
    losses, usual_norm = [], np.inf
    for step in range(recipe.steps):
        loss, gradients = loss_and_gradients(parameters, next(batches))
        norm = sum(float(np.vdot(gradient, gradient)) for gradient in gradients) ** 0.5
        damping = min(1, 2 * usual_norm / norm)  # One odd crop must not undo the rest.
        usual_norm = 0.98 * usual_norm + 0.02 * damping * norm if step else norm
        rate = LEARNING_RATE * min((step + 1) / 100, 1 - step / recipe.steps)
        for matrix, gradient, optimiser in zip(parameters, gradients, optimisers, strict=True):
            matrix -= rate * (optimiser.direction(damping * gradient, step) + 0.02 * matrix)
        losses.append(loss)
        if (step + 1) % 500 == 0 or step + 1 == recipe.steps:
            print(
                f"step {step + 1}: loss {np.mean(losses[-500:]):.4f}, {time.process_time():.0f} s"
            )
            save(parameters, recipe, file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()
    recipe = RECIPES[arguments.name]
    train(
        recipe._replace(steps=arguments.steps or recipe.steps),
        examples.Photos(arguments.data),
        arguments.output or WEIGHTS / f"{arguments.name}.npz",
    )
